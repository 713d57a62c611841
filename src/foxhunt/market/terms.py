"""Each instrument's kind and costs, from its line of terms, else from the settings, else from the data or a default."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foxhunt.data.cleaning.symbols import outright
from foxhunt.data.fx import is_currency_pair
from foxhunt.data.interest import cash_yield
from foxhunt.data.panel import Kind, Spec
from foxhunt.data.pool import Pool, join
from foxhunt.data.series import DAY, Series
from foxhunt.market.financing import Financing
from foxhunt.market.instrument import Instrument
from foxhunt.market.settings import MarketSettings

_PLACEHOLDER_BPS = 0.5
_BORROW_RATE, _FINANCING_RATE, _IMPACT = 0.01, 0.04, 1.0
_BP = 1e-4
_MONTH = 30 * DAY
_FUTURES = re.compile(r"(?i)PERP|SWAP$|=[FX]$|\d!$|\.[cnv]\.\d+$|^[/@]")
_INVERSE = re.compile(r"(?i)USD_(PERP|\d{6})$|^XBTUSD$|-USD-(SWAP|\d{6})$|^(BTC|ETH)-PERPETUAL$")
_ON_MARGIN = re.compile(r"(?i)^(futures?|perpetuals?|cfds?|fx|forex)$")


def instruments_of(market: MarketSettings, pool: Pool) -> tuple[list[Instrument], list[str]]:
    """Each instrument's terms, and what had to be assumed for any."""
    each = [instrument_of(market, spec, series) for spec, series in zip(pool.specs, pool.series, strict=True)]
    return [instrument for instrument, _ in each], list(dict.fromkeys(note for _, notes in each for note in notes))


def settled(market: MarketSettings, spec: Spec, series: Series) -> Spec:
    """`spec`, with what only a history can show: the kind, and that a volume of ticks gives no impact."""
    own = _with(market, spec)
    kind = own.kind or _kind(own, spec, series)
    return replace(spec, kind=kind, impact=0.0 if _counts_ticks(series) else spec.impact)


def instrument_of(market: MarketSettings, spec: Spec, series: Series) -> tuple[Instrument, list[str]]:
    given, market = _with(market, spec), _with(market, settled(market, spec, series))
    fee_bps, slippage_bps, notes = market.fee_bps, market.slippage_bps, []
    if fee_bps is None:
        fee_bps = 0.0 if market.fee_per_unit or spec.fee_per_unit is not None else _PLACEHOLDER_BPS
        if fee_bps:
            notes.append(f"The fee of {fee_bps} bp is a placeholder: give your own with --fee-bps or market.fee_bps.")
    if slippage_bps is None:
        slippage_bps = 0.0 if series.bars is None or series.bars.spread is not None else _PLACEHOLDER_BPS
        if slippage_bps:
            notes.append(
                f"The data has no spread, and the slippage of {slippage_bps} bp is a placeholder: "
                "give your own with --slippage-bps or market.slippage_bps."
            )
    maker_per_unit = market.fee_per_unit if market.maker_fee_per_unit is None else market.maker_fee_per_unit
    instrument = Instrument(
        multiplier=market.multiplier,
        quantity_step=market.quantity_step,
        taker_rate=fee_bps * _BP,
        taker_per_unit=market.fee_per_unit / market.multiplier,
        maker_rate=(fee_bps if market.maker_fee_bps is None else market.maker_fee_bps) * _BP,
        maker_per_unit=maker_per_unit / market.multiplier,
        slippage_rate=slippage_bps * _BP,
        carry_rate=market.carry_rate,
        rolls_per_year=market.rolls_per_year if len(series.contracts) < 2 else 0.0,
        share=float(market.kind == "share"),
        inverse=float(market.kind == "inverse"),
        impact=0.0 if series.bars is None else _IMPACT if market.impact is None else market.impact,
        borrow_rate=_BORROW_RATE if market.borrow_rate is None else market.borrow_rate,
        margin=market.margin or 0.0,
    )
    return instrument, notes + _assumed(given, market, series)


def financing_of(market: MarketSettings, pool: Pool, instruments: list[Instrument]) -> tuple[Financing, list[str]]:
    """Nobody lends for less than cash yields, so the default rate rises to that yield, month by month."""
    if isinstance(given := market.financing_rate, tuple | float):
        return given_financing(given), []
    shares = [series for series, one in zip(pool.series, instruments, strict=True) if one.share]
    if not shares:
        return Financing((_FINANCING_RATE,)), []
    note = f"Money borrowed beyond the capital pays {_FINANCING_RATE:.0%} a year"
    yields = {series.source.symbol: (series.time, own) for series in shares if (own := cash_yield(series)).any()}
    times, rates = (join(own) for own in zip(*yields.values(), strict=True)) if yields else (np.zeros(1), np.zeros(1))
    if rates.max() <= _FINANCING_RATE:
        return Financing((_FINANCING_RATE,)), [f"{note}: see --financing-rate."]
    months = pd.Series(rates).groupby((times // _MONTH + 1) * _MONTH).max().clip(_FINANCING_RATE).round(4)
    financing = Financing((_FINANCING_RATE, *months.tolist()), tuple(months.index.tolist()))
    return financing, [f"{note}, or the yield of {next(iter(yields)) or 'the instrument'}: see --financing-rate."]


def given_financing(given: float | tuple[tuple[str, float], ...]) -> Financing:
    if not isinstance(given, tuple):
        return Financing((given,))
    times, rates = zip(*sorted((pd.Timestamp(time).as_unit("ns").value, rate) for time, rate in given), strict=True)
    return Financing(rates, times[1:])


def _with(market: MarketSettings, spec: Spec) -> MarketSettings:
    terms = {name: value for name, value in spec.stated().items() if name in MarketSettings.model_fields}
    return market.model_copy(update=terms)


def _kind(market: MarketSettings, spec: Spec, series: Series) -> Kind:
    symbol = series.source.symbol
    if market.multiplier != 1 and _INVERSE.search(symbol):
        return "inverse"
    by_terms = market.multiplier != 1 or market.rolls_per_year or _ON_MARGIN.match(spec.asset_class)
    by_name = outright(series.contracts[-1] or symbol) or _FUTURES.search(symbol) or _is_pair(series)
    by_rows = any(own is not None for own in (series.contract, series.unadjusted, series.funding))
    return "future" if by_terms or by_name or by_rows or series.price.min(initial=1) <= 0 else "share"


def _is_pair(series: Series) -> bool:
    """By its symbol, or without one by its file's name."""
    names = [series.source.symbol] if series.source.symbol else [Path(file).name for file in series.source.files[:1]]
    return any(is_currency_pair(word) for name in names for word in (name, *re.findall("[A-Za-z]+", name)))


def _counts_ticks(series: Series) -> bool:
    """Currencies have no central volume, so whatever comes with them is one dealer's."""
    return series.source.tick_counts or _is_pair(series)


def _assumed(given: MarketSettings, market: MarketSettings, series: Series) -> list[str]:
    notes = [] if given.kind else [f"Took the kind to be {market.kind} where the terms do not say: see --kind."]
    if market.kind == "share" and market.borrow_rate is None and series.borrow_rate is None and not market.long_only:
        notes.append(
            f"Shorts pay {_BORROW_RATE:.0%} a year to borrow, a placeholder: give your own with --borrow-rate."
        )
    if series.bars is None or given.impact == 0:
        return notes
    if series.bars.volume is None or _counts_ticks(series):
        return [*notes, "Where the data has no volume in the instrument's own units, orders pay no impact."]
    if not given.impact:
        notes.append("Orders pay impact by the square-root law, with volume in units: see --impact.")
    return notes
