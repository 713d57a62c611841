"""A model on disk: `model.json` says what it is, and `weights.safetensors` holds its tensors."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from foxhunt._version import __version__
from foxhunt.core.errors import StoreError
from foxhunt.core.files import FORMAT, read_json, write_json
from foxhunt.data.settings import DataSettings
from foxhunt.features.feature_set import Features
from foxhunt.forecaster import ensemble
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.market.rules import TradingRules
from foxhunt.model.inference import Model, Origin, forecast_width
from foxhunt.store.folder import explain_absence
from foxhunt.store.tensors import digest, layout_fingerprint, load_tree, save_tree
from foxhunt.trader import committee
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.training_set import shape_of

_WEIGHTS = "weights.safetensors"
_CARD = "model.json"


def save_model(folder: Path, model: Model) -> None:
    tensors = {"forecaster": model.ensemble, "trader": model.committee}
    card = {
        "format_version": FORMAT,
        "written_by": __version__,
        "layout_fingerprint": layout_fingerprint(tensors, model.features.names),
        "weights_checksum": save_tree(folder / _WEIGHTS, tensors, {}),
        "features": {**asdict(model.features), "names": model.features.names},
        "lot": model.lot,
        "terms": asdict(model.rules),
        "origin": {**vars(model.origin), "reading": model.origin.reading.model_dump(mode="json")},
        "forecaster": model.forecaster.model_dump(mode="json"),
        "trader": model.trader.model_dump(mode="json"),
    }
    write_json(folder / _CARD, {**card, "checksum": digest(card)})


def load_model(path: Path) -> Model:
    """`path` is a run folder or its `model` folder. The tensors stay on the host, whatever device trained them."""
    folder = path if (path / _CARD).exists() else path / "model"
    if not (folder / _CARD).is_file():
        raise StoreError(f"{path} holds no model: there is no model/{_CARD}.{explain_absence(path)}")
    card = read_json(folder / _CARD)
    try:
        model, checksum = _build(folder, card)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise StoreError(f"{folder / _CARD} is damaged: {error!r}.") from None
    if card.get("checksum") != digest({name: value for name, value in card.items() if name != "checksum"}):
        raise StoreError(f"{folder / _CARD} is damaged or was edited: it does not match its checksum.")
    if checksum != card["weights_checksum"]:
        raise StoreError(f"{folder / _WEIGHTS} belongs to another model: its checksum is not the one in {_CARD}.")
    return model


def _build(folder: Path, card: dict[str, Any]) -> tuple[Model, str]:
    stored = card["features"]
    features = Features(stored["kind"], stored["levels"], tuple(stored["extra"]))
    if list(features.names) != stored["names"]:
        odd = sorted(set(features.names) ^ set(stored["names"])) or ["their order"]
        raise StoreError(f"The model in {folder} has other features than this foxhunt computes: {', '.join(odd)}.")
    forecaster, trader = ForecasterSettings(**card["forecaster"]), TraderSettings(**card["trader"])
    rules = TradingRules(**{**card["terms"], "levels": tuple(card["terms"]["levels"])})
    like = {
        "forecaster": ensemble.blank(forecaster, len(features.names)),
        "trader": committee.blank(trader, shape_of(features.names, forecast_width(forecaster, trader), rules)),
    }
    tensors, _, checksum = load_tree(folder / _WEIGHTS, like)
    if layout_fingerprint(tensors, features.names) != card["layout_fingerprint"]:
        raise StoreError(
            f"{folder / _CARD} is damaged: its layout fingerprint is not that of its tensors and features."
        )
    origin = Origin(**{**card["origin"], "reading": DataSettings(**card["origin"]["reading"])})
    return Model(
        features, forecaster, trader, rules, card["lot"], tensors["forecaster"], tensors["trader"], origin
    ), checksum
