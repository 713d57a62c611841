"""An agent's state on disk, and what of it carries over to another model or other limits."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from foxhunt.core.errors import StoreError
from foxhunt.data.cleaning.symbols import outright
from foxhunt.data.series import wall_clock
from foxhunt.live.instrument.packing import unpack
from foxhunt.store.formats import FORMAT, v1, v3
from foxhunt.store.formats.v1 import digest
from foxhunt.store.models import Opened, stored_stage
from foxhunt.store.tensors import TensorFile, as_tree, named, stored_names
from foxhunt.strategy.forecasts import Networks
from foxhunt.strategy.stages import Forecaster, Policy

_PARTS = {
    "features": ("rows", "volatility", "features.", "guard.inputs."),
    "forecaster": ("memory",),
    "policy": ("policy",),
}
"""The tensors that belong to a model. The rest are of the market and the account."""
_RESULTS = ("result", "day_start", "peak")
UNWARMED = (
    "The new model has not been warmed up, so its first decisions rest on unsettled averages. Give it history that "
    "reaches up to the last row seen."
)


class StateStore:
    """Takes and restores the states of an agent of this model. `kind` names their tensors."""

    def __init__(self, opened: Opened, kind: str, warn: Callable[[str], None]) -> None:
        strategy, reading, self._identities = opened
        self._kind, self._warn, self._limits, self._zone = kind, warn, strategy.rules.limits, reading.timezone
        self._portfolio = strategy.universe is not None
        if not self._portfolio and self._limits.daily_loss is None and self._limits.flat_lead is None:
            self._zone = None
        features = v3.features_identity(asdict(strategy.features), reading.timezone)
        contract = outright(strategy.origin.symbol)
        symbol = contract["root"] if contract else strategy.origin.symbol
        self._terms: dict[str, Any] = {
            "market": {
                "kind of data": strategy.features.kind,
                "symbol": None if self._portfolio else symbol or None,
                "multiplier": None if self._portfolio else strategy.rules.instrument.multiplier,
                "currency": reading.currency,
                "clock": "that of the stamps" if (reading.timezone or strategy.origin.zone) is None else "UTC",
            },
            "features": features,
            "forecaster": digest([features, _fingerprint(strategy.forecaster)]),
            "policy": _layout_of_memory(strategy.policy),
            "capital": self._limits.capital,
            "lot": strategy.sizer.lot,
            "day": [self._limits.close, self._zone],
        }

    def snapshot(self, state: PyTree, **facts: Any) -> TensorFile:
        facts = {"model": self._identities[FORMAT], "terms": self._terms, **facts}
        return TensorFile(Path("The agent's state"), FORMAT, named(state, self._kind), facts, "")

    def restore(self, file: TensorFile, start: Callable[[], PyTree]) -> tuple[PyTree, list[str]]:
        """The state, and its parts that were another model's and start afresh. `start` gives that before any row."""
        if file.version == 1:
            return self._from_format_1(file, start()), []
        self._require_same_market(file)
        fresh, terms = start(), file.facts["terms"]
        lost = [part for part in _PARTS if terms.get(part) != self._terms[part]]
        if lost and file.checksum:
            self._warn(f"{file.path} is the state of another model. Its position, profit and stops carry over.")
        blank = named(fresh, self._kind)
        newer = set(blank) - set(stored_names(fresh, self._kind, file.version))
        tensors = _with_parts({name: blank[name] for name in newer} | file.tensors, blank, lost)
        self._convert(tensors, blank, file.facts)
        cold = [part for part in _PARTS if part in lost or part in file.facts["cold"]]
        return as_tree(file._replace(tensors=tensors, version=FORMAT), fresh, self._kind), cold

    def warmed(self, state: PyTree, source: PyTree, parts: list[str]) -> PyTree:
        """`state`, with these `parts` of `source`."""
        file = self.snapshot(state)
        tensors = _with_parts(file.tensors, named(source, self._kind), parts)
        return as_tree(file._replace(tensors=tensors), state, self._kind)

    def _require_same_market(self, file: TensorFile) -> None:
        if "terms" not in file.facts:
            raise StoreError(f"{file.path} is not a state of this model, or of any agent. Choose another file.")
        for name, now in self._terms["market"].items():
            if None not in (then := file.facts["terms"]["market"][name], now) and then != now:
                raise StoreError(
                    f"{file.path} is not a state of this model's market: its {name} is {then!r}, and the model's is "
                    f"{now!r}. Start without it, warm the agent up from history, and give it your position."
                )

    def _convert(self, tensors: dict[str, np.ndarray], blank: dict[str, np.ndarray], facts: dict[str, Any]) -> None:
        """Money and units stay as they are, so whatever counts in capital or in lots must follow a change of those."""
        terms, stops = facts["terms"], "account.stops" if self._portfolio else "account.risk"
        leg = "account.legs" if self._portfolio else "account"
        shares = [f"{stops}.{name}" for name in _RESULTS] + ["account.profit"] * self._portfolio
        for unit, names in (("capital", shares), ("lot", [f"{leg}.order.target"])):
            tensors |= {name: np.asarray(tensors[name] * (terms[unit] / self._terms[unit])) for name in names}
        tensors[f"{leg}.volumes"] = np.resize(tensors[f"{leg}.volumes"], blank[f"{leg}.volumes"].shape)
        if terms["day"] != self._terms["day"] and facts["time"] is not None:
            tensors[f"{stops}.day"] = self._limits.day(wall_clock(np.array([facts["time"]]), self._zone)).reshape(())

    def _from_format_1(self, file: TensorFile, start: PyTree) -> PyTree:
        """One vector, which only its own model can take apart. It has nothing of the guard's."""
        if file.facts.get("model", "") != self._identities.get(1):
            raise StoreError(
                f"{file.path} is not a state of this model with this lot and time zone. To carry it over, open it once "
                "with its own model and save it again."
            )
        leaves = dict(zip(stored_names(start, "agent", 1), jax.tree.leaves(start), strict=True))
        order = [name for part in v1.TENSORS["agent"] for name in leaves if f"{name}.".startswith(f"{part}.")]
        size = sum(leaves[name].size * (1 + (leaves[name].dtype == np.int64)) for name in order if name != "volumes")
        leaves["volumes"] = np.zeros(len(file.tensors["state"]) - size)
        tensors = dict(zip(map(str, order), unpack([leaves[n] for n in order], file.tensors["state"]), strict=True))
        tensors["volumes"] = np.resize(tensors["volumes"], start.account.volumes.shape)
        state = as_tree(file._replace(tensors=tensors), start, "agent")
        time = state.time * 1e-9
        price = state.guard.price._replace(
            time=time, price=state.account.price, moves=state.rows, variance=state.volatility**2
        )
        return state._replace(clock=state.clock._replace(time=time), guard=state.guard._replace(price=price))


def _fingerprint(forecaster: Forecaster) -> object:
    if not isinstance(forecaster, Networks):
        return stored_stage(forecaster)
    weights = jax.tree.leaves([forecaster.ensemble, forecaster.ranker, forecaster.readout])
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in weights)).hexdigest()


def _layout_of_memory(policy: Policy) -> list[Any] | None:
    """A policy's memory carries over to any other that has the same, such as the one that an update fits."""
    shapes = [list(leaf.shape) for leaf in jax.tree.leaves(jax.eval_shape(policy.start))]
    return [stored_stage(policy)["kind"], shapes] if shapes else None


def _with_parts(into: dict[str, np.ndarray], source: dict[str, np.ndarray], parts: list[str]) -> dict[str, np.ndarray]:
    starts = tuple(start for part in parts for start in _PARTS[part])
    kept = {name: tensor for name, tensor in into.items() if not name.startswith(starts)}
    return kept | {name: tensor for name, tensor in source.items() if name.startswith(starts)}
