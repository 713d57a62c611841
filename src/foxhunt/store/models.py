"""A strategy on disk: `model.json` says what it is, and `weights.safetensors` holds its tensors."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from foxhunt._version import __version__
from foxhunt.config import data_settings
from foxhunt.core.devices import host
from foxhunt.core.errors import StoreError
from foxhunt.core.files import write_json
from foxhunt.data.joins.rules import Joins
from foxhunt.data.panel import Spec
from foxhunt.data.settings import DataSettings
from foxhunt.data.stale import long_gap
from foxhunt.features.blocks import BLOCKS
from foxhunt.features.feature_set import Features
from foxhunt.forecaster import ensemble, readout
from foxhunt.forecaster.ranking import ensemble as ranking
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.market.fill_models import AfterLatency, FillModel, NextOpen, Queue
from foxhunt.market.financing import Financing
from foxhunt.market.instrument import Instrument
from foxhunt.market.rules import AccountLimits, Grid, Sizing, TradingRules
from foxhunt.market.settings import MarketSettings
from foxhunt.market.sizing import FixedLots, VolatilityTarget
from foxhunt.store import launch
from foxhunt.store.folder import explain_absence
from foxhunt.store.formats import FORMAT, VERSIONS, read_json, v3
from foxhunt.store.formats.v1 import digest, layout
from foxhunt.store.identity import with_implied
from foxhunt.store.tensors import TensorFile, as_tree, named, read_tensors, save_tensors
from foxhunt.strategy.blend import Blend
from foxhunt.strategy.classic import Constant, Trend, YearSign
from foxhunt.strategy.forecasts import Linear, Networks, PositionColumn
from foxhunt.strategy.policies import Band, Follow, Proportional, Trader, forecast_width
from foxhunt.strategy.strategy import Origin, Recipe, Strategy, Universe
from foxhunt.trader import committee
from foxhunt.trader.network import Form
from foxhunt.trader.settings import TraderSettings
from foxhunt.trader.training_set import shape_of

_WEIGHTS = "weights.safetensors"
_CARD = "model.json"
_OF_NETWORKS = ("ensemble", "ranker", "readout")
_FILL_MODELS = {NextOpen: "next open", AfterLatency: "after latency", Queue: "queue"}
_FORECASTS = {
    "linear": Linear,
    "column": PositionColumn,
    "constant": Constant,
    "twelve month sign": YearSign,
    "trend": Trend,
}
_POLICIES = {"band": Band, "proportional": Proportional, "follow": Follow}
_SIZERS = {"fixed lots": FixedLots, "volatility target": VolatilityTarget}
"""The stages that are stored as their fields, by their stored names. The networks and the trader have tensors."""
_KINDS = {kind: name for name, kind in (_FORECASTS | _POLICIES | _SIZERS).items()}


class Opened(NamedTuple):
    """A stored strategy, ready for new data."""

    strategy: Strategy
    reading: DataSettings
    identities: dict[int, str]
    """What an agent's state of each format version calls this model, with this lot and zone."""


def save_model(folder: Path, strategy: Strategy) -> None:
    forecaster, policy, rules, origin = strategy.forecaster, strategy.policy, strategy.rules, strategy.origin
    committee = policy.committee if isinstance(policy, Trader) else None
    trees = {name: getattr(forecaster, name, None) for name in _OF_NETWORKS}
    tensors = named(trees | {"committee": committee}, "model")
    card = v3.Card.model_validate(
        {
            "format_version": FORMAT,
            "written_by": __version__,
            "layout_fingerprint": digest([layout(tensors), strategy.features.names]),
            "weights_checksum": save_tensors(folder / _WEIGHTS, tensors, {}),
            "recipe": strategy.recipe._asdict(),
            "features": {**asdict(strategy.features), "names": strategy.features.names},
            "forecast": stored_stage(forecaster),
            "policy": stored_stage(policy),
            "trader_form": committee and committee.networks.shape.form._asdict(),
            "blend": asdict(policy.blend) if isinstance(policy, Trader) and policy.blend else None,
            "sizer": stored_stage(strategy.sizer),
            **{table: getattr(rules, table)._asdict() for table in ("instrument", "limits", "grid", "financing")},
            "fills": {"model": _FILL_MODELS[type(rules.fills)], **asdict(rules.fills)},
            "origin": {
                **vars(origin),
                "reading": origin.reading.model_dump(),
                "joins": origin.joins and origin.joins.model_dump(),
            },
            "portfolio": _portfolio_card(strategy),
        }
    ).model_dump(mode="json", exclude={"checksum"})
    write_json(folder / _CARD, {**card, "checksum": digest(card)})


def open_model(run: str | os.PathLike[str], max_units: float | None = None, **options: Any) -> Opened:
    """`run` is a run folder or its `model` folder. `max_units` replaces the lot, and `options` are of reading,
    or the costs and limits that may be set at launch.

    The tensors stay on the host, whatever device trained them.
    """
    path = Path(run)
    folder = path if (path / _CARD).exists() else path / "model"
    if not (folder / _CARD).is_file():
        raise StoreError(f"{path} holds no model: there is no model/{_CARD}.{explain_absence(path)}")
    card, weights = read_json(folder / _CARD), read_tensors(folder / _WEIGHTS)
    host()  # JAX must start with foxhunt's flags, and with the CPU among its platforms.
    try:
        strategy = _build(v3.read_card(card), weights)
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise StoreError(f"{folder / _CARD} is damaged: {faults}.") from None
    if digest([layout(weights.tensors), strategy.features.names]) != card["layout_fingerprint"]:
        raise StoreError(f"{folder / _CARD} is damaged: its layout fingerprint is not that of its tensors.")
    if card.get("checksum") != digest({name: value for name, value in card.items() if name != "checksum"}):
        raise StoreError(f"{folder / _CARD} is damaged or was edited: it does not match its checksum.")
    if weights.checksum != card["weights_checksum"]:
        raise StoreError(f"{weights.path} belongs to another model: its checksum is not the one in {_CARD}.")

    strategy = launch.launched(strategy, max_units, options)
    of_reading = {name: value for name, value in options.items() if name not in launch.NAMES}
    reading = data_settings({"data": strategy.origin.carried_over()}, of_reading)
    facts = (card, weights.tensors, strategy.sizer.lot, reading.timezone)
    identities = {number: VERSIONS[number].agent_identity(*facts) for number in {card["format_version"], FORMAT}}
    return Opened(strategy, reading, identities)


def stored_stage(stage: Any) -> dict[str, Any]:
    """A forecaster, a policy or a sizer as the card holds it, without its tensors."""
    if isinstance(stage, Networks | Trader):
        kind = "networks" if isinstance(stage, Networks) else "trader"
        return {"kind": kind, "settings": stage.settings.model_dump()}
    return {"kind": _KINDS[type(stage)], "settings": asdict(stage)}


def _portfolio_card(strategy: Strategy) -> dict[str, Any] | None:
    if strategy.universe is None or strategy.rules.sizing is None:
        return None
    specs = {symbol: asdict(spec) for symbol, spec in strategy.universe.specs.items()}
    return {"sizing": strategy.rules.sizing._asdict(), "specs": specs, "market": strategy.universe.market.model_dump()}


def _build(card: v3.Card, weights: TensorFile) -> Strategy:
    features, folder = Features(**card.features.model_dump(exclude={"names"})), weights.path.parent
    ours = features.names if BLOCKS.keys() >= set(features.blocks) else ()
    if ours != card.features.names:
        odd = ", ".join(sorted(set(ours) ^ set(card.features.names))) or "their order"
        raise StoreError(f"The model in {folder} has other features than this foxhunt computes: {odd}.")
    rules, universe = _rules(card), None
    if stored := card.portfolio:
        specs = {symbol: Spec(**dict(spec)) for symbol, spec in stored.specs.items()}
        universe = Universe(specs, MarketSettings(**with_implied("market", stored.market)))

    like: dict[str, Any] = {}
    if card.forecast.kind == "networks":
        networks = ForecasterSettings(**with_implied("forecaster", card.forecast.settings))
        like["ensemble"] = ensemble.blank(networks, len(ours), ensemble.has_sparse(networks, features.described))
        like["ranker"] = ranking.blank(networks, features.factors) if features.ranked else None
        if readout.has_readout(networks, features):
            like["readout"] = readout.blank(features.factors, len(networks.learned_horizons))
        if card.policy.kind == "trader" and card.trader_form:
            trader = TraderSettings(**with_implied("trader", card.policy.settings))
            shape = shape_of(features, forecast_width(networks, trader, features), rules)
            like["committee"] = committee.blank(trader, shape._replace(form=Form(**dict(card.trader_form))))
    trees = as_tree(weights, like, "model")

    def plain(stage: v3.Stage, kinds: dict[str, Any]) -> Any:
        if stage.kind not in kinds:
            raise StoreError(f"{folder / _CARD} is damaged: {stage.kind!r:.40} is none of {', '.join(kinds)}.")
        return TypeAdapter(kinds[stage.kind]).validate_python(stage.settings)

    forecaster = (
        Networks(networks, *map(trees.get, _OF_NETWORKS)) if "ensemble" in trees else plain(card.forecast, _FORECASTS)
    )
    blend = Blend(**dict(card.blend)) if card.blend else None
    policy = Trader(trader, trees["committee"], blend) if "committee" in trees else plain(card.policy, _POLICIES)
    origin = Origin(
        **card.origin.model_dump(exclude={"reading", "joins", "fields"}),
        # A model that does not say how adjustment factors apply was trained on prices without them.
        reading=DataSettings(**{"factors": "none"} | with_implied("data", card.origin.reading)),
        joins=None if card.origin.joins is None else Joins.model_validate(card.origin.joins),
        fields=_fields_seen(features, policy) if card.origin.fields is None else card.origin.fields,
    )
    sizer, recipe = plain(card.sizer, _SIZERS), Recipe(**dict(card.recipe))
    return Strategy(features, forecaster, policy, sizer, rules, origin, universe, recipe)


def _rules(card: v3.Card) -> TradingRules:
    pause = card.fills.pause or long_gap(card.origin.interval)
    each: list[FillModel] = [NextOpen(card.fills.idealised), AfterLatency(card.fills.latency, pause)]
    each.append(Queue(card.fills.latency, pause, card.fills.cancels))
    fills = {_FILL_MODELS[type(one)]: one for one in each}.get(card.fills.model, each[1])
    tables = (Instrument(**dict(card.instrument)), AccountLimits(**dict(card.limits)), Grid(**dict(card.grid)))
    sizing = Sizing(**dict(card.portfolio.sizing)) if card.portfolio else None
    return TradingRules(*tables, fills, sizing, Financing(**dict(card.financing)))


def _fields_seen(features: Features, trader: Trader) -> tuple[str, ...]:
    pairs = zip(features.described, trader.committee.scales.mean, strict=False)
    return tuple(sorted({feature.needs for feature, mean in pairs if feature.needs and mean != 0}))
