"""Costs and risk limits that are set when a stored model is launched, in place of those that it was trained with."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from foxhunt.config import Config, checked, configure
from foxhunt.core.errors import ConfigError, DataWarning
from foxhunt.data.series import MINUTE
from foxhunt.market.instrument import Instrument
from foxhunt.market.limits import required
from foxhunt.market.rules import AccountLimits
from foxhunt.market.terms import given_financing
from foxhunt.strategy.strategy import Strategy

GuardMode = Literal["flat", "warn", "off"]

_COSTS = (
    "fee_bps",
    "fee_per_unit",
    "maker_fee_bps",
    "maker_fee_per_unit",
    "slippage_bps",
    "carry_rate",
    "impact",
    "borrow_rate",
    "financing_rate",
    "kind",
)
_LIMITS = ("volume_share", "daily_loss", "max_drawdown")
_SIZING = ("target_volatility", "max_leverage", "max_weight")
_TABLES = {
    "market": (*_COSTS, _SIZING[0], "capital"),
    "risk": (*_LIMITS, "flat_before_close", "close_time", *_SIZING[1:]),
}
NAMES = frozenset(name for names in _TABLES.values() for name in names)
_BP = 1e-4
ASIDE = (
    "This model stands aside, because it lost money both on its latest training rows and on validation. It will hold "
    "no position, and closes any that it is given."
)


def warn_if_aside(strategy: Strategy) -> None:
    if strategy.stands_aside:
        warnings.warn(ASIDE, DataWarning, stacklevel=4)


def tables(options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Those of `options` that are costs and limits, laid out as in a settings file."""
    return {table: {n: options[n] for n in names if options.get(n) is not None} for table, names in _TABLES.items()}


def launched(strategy: Strategy, max_units: float | None, options: Mapping[str, Any]) -> Strategy:
    """`strategy` with this lot, and the costs and limits among `options`. Whatever they leave out stays as it was."""
    if max_units is not None:
        if strategy.universe:
            raise ConfigError("A portfolio is sized by risk, so --max-units means nothing to it. Leave it out.")
        _require_own_sizing(strategy, "max_units")
        strategy = with_lot(strategy, configure(max_units=max_units).market.max_units)
    if options.get("max_exposure") is not None:
        raise ConfigError(
            "max_exposure is part of what the trader learned, and cannot be set at launch. "
            "To hold less, use --max-units, or --target-volatility for a portfolio."
        )
    chosen = tables(options)
    config = checked(Config, chosen)
    given = {name: getattr(getattr(config, table), name) for table, names in chosen.items() for name in names}
    rules, sizing = strategy.rules, {name: given[name] for name in _SIZING if name in given}
    if rules.fills.idealised and given.keys() & {"borrow_rate", "financing_rate"} and "kind" not in given:
        # Such a model took everything for a future, which would pay neither.
        given["kind"] = None if strategy.universe else "share" if rules.instrument.multiplier == 1 else "future"
    if "financing_rate" in given:
        rules = rules._replace(financing=given_financing(given["financing_rate"]))
    if strategy.features.kind == "book":
        given.pop("impact", None)
    rules = rules._replace(instrument=_instrument(rules.instrument, given), limits=_limits(strategy, given))
    if strategy.universe is None or rules.sizing is None:
        if "capital" in given and max_units is None and rules.limits.max_units is None and not strategy.sets_units:
            strategy = with_lot(strategy, strategy.sizer.lot * given["capital"] / strategy.rules.limits.capital)
        for name in sizing:
            raise ConfigError(f"--{name.replace('_', '-')} is a setting of portfolios. Size one with --max-units.")
        return replace(strategy, rules=rules)
    if "target_volatility" in sizing:
        _require_own_sizing(strategy, "target_volatility")
    of_market = {name: value for name, value in given.items() if name in _TABLES["market"]}
    market = strategy.universe.market.model_copy(update=of_market)
    specs = {name: replace(spec, kind=given.get("kind", spec.kind)) for name, spec in strategy.universe.specs.items()}
    rules = rules._replace(sizing=required(rules.sizing._replace(**sizing)))
    return replace(strategy, rules=rules, universe=replace(strategy.universe, specs=specs, market=market))


def with_lot(strategy: Strategy, units: float | None) -> Strategy:
    """`strategy` of one instrument with a lot of these `units`, in whole steps."""
    rules = strategy.rules._replace(limits=strategy.rules.limits._replace(max_units=units))
    return replace(strategy, sizer=replace(strategy.sizer, lot=rules.lot(0)))  # type: ignore[type-var]


def _require_own_sizing(strategy: Strategy, option: str) -> None:
    if strategy.sets_units:
        raise ConfigError(
            f"The column {strategy.recipe.name!r} gives the size of each position, so --{option.replace('_', '-')} "
            "would change nothing. Scale the column instead."
        )


def _instrument(old: Instrument, given: Mapping[str, Any]) -> Instrument:
    per_unit = 1 / old.multiplier
    places = {
        "fee_bps": ("taker_rate", _BP),
        "fee_per_unit": ("taker_per_unit", per_unit),
        "maker_fee_bps": ("maker_rate", _BP),
        "maker_fee_per_unit": ("maker_per_unit", per_unit),
        "slippage_bps": ("slippage_rate", _BP),
        **{name: (name, 1.0) for name in ("carry_rate", "impact", "borrow_rate")},
    }
    new = {field: given[name] * scale for name, (field, scale) in places.items() if name in given}
    if given.get("kind"):
        new |= {kind: float(given["kind"] == kind) for kind in ("share", "inverse")}
    # A maker's fee that was only the taker's by default goes on following it.
    for maker, taker in (("maker_rate", "taker_rate"), ("maker_per_unit", "taker_per_unit")):
        if taker in new and getattr(old, maker) == getattr(old, taker):
            new.setdefault(maker, new[taker])
    return old._replace(**new)


def _limits(strategy: Strategy, given: Mapping[str, Any]) -> AccountLimits:
    limits = strategy.rules.limits._replace(**{name: given[name] for name in (*_LIMITS, "capital") if name in given})
    if "volume_share" in given and not {"volume", "trade_size"} & set(strategy.origin.fields):
        raise ConfigError("volume_share needs traded volume, and the model was trained without. Remove the limit.")
    if "close_time" in given:
        limits = limits._replace(close=pd.Timestamp(f"1970-01-01 {given['close_time']}").value)
    if "flat_before_close" not in given:
        return limits
    if limits.close is None:
        raise ConfigError('flat_before_close needs the daily close. Give it with --close-time, such as "15:59".')
    # One more decision must fit in before the last row, or its order would fill the next morning.
    decision = strategy.rules.grid.decide_every * (strategy.origin.interval or 0)
    return limits._replace(flat_lead=round(given["flat_before_close"] * MINUTE) + decision)
