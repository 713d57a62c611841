"""From the user's settings to the rules, with every default settled from the training rows."""

import numpy as np
import pandas as pd

from foxhunt.core.errors import ConfigError, DataError
from foxhunt.data.hours import daily_close, rows_per_year, typical_step
from foxhunt.data.panel import Panel, Spec
from foxhunt.data.pool import Pool
from foxhunt.data.series import DAY, MINUTE, Series
from foxhunt.data.stale import long_gap
from foxhunt.market.fill_models import AfterLatency, FillModel, NextOpen, Queue
from foxhunt.market.limits import with_limits
from foxhunt.market.portfolio import Portfolio
from foxhunt.market.rules import AccountLimits, Grid, Sizing, TradingRules, row_volume
from foxhunt.market.settings import MarketSettings, RiskSettings
from foxhunt.market.terms import financing_of, instrument_of, instruments_of

_TARGET_VOLATILITY, _TRACKING_ERROR = 0.15, 0.03
_STALE_DAYS, _STALE_ROWS = 14, 5


def resolve_portfolio(
    market: MarketSettings, risk: RiskSettings, pool: Pool, train: int
) -> tuple[Portfolio, list[str]]:
    """The portfolio of `pool`, of which only the first `train` moments are looked at, and what had to be assumed."""
    if not isinstance(pool.data, Panel):
        rules, notes = resolve_rules(market, risk, pool.data, train)
        return Portfolio(pool, rules), notes
    if market.max_units is not None:
        raise ConfigError("A portfolio is sized by risk, so --max-units means nothing to it. Use --target-volatility.")
    if market.resting or market.decide_every not in (None, 1):
        raise ConfigError(
            "A portfolio decides on every bar, and its orders cross. Leave out market.resting and market.decide_every; "
            "to decide less often, join the bars with --resample."
        )
    spells = [(pool.instrument[own.start], own) for own in pool.spells(range(train)) if len(own) > 1]
    if not spells:
        raise DataError("No instrument is a member in the training rows. Check the column of members.")
    seen = [pool.series[n].take(slice(own.start - pool.starts[n], own.stop - pool.starts[n])) for n, own in spells]
    if risk.volume_share is not None and (silent := [s.source.symbol for s in seen if not row_volume(s).any()]):
        raise ConfigError(f"risk.volume_share needs traded volume, and {silent[0]} has none. Remove the limit.")
    longest = max(seen, key=len)
    benchmark = pool.data.benchmark is not None
    # Against a benchmark, a negative exposure is a weight below the benchmark's.
    levels = market.model_copy(update={"long_only": False}) if benchmark else market
    rules, notes = _rules(levels, risk, longest, len(longest))
    pace = np.average([rows_per_year(series.time) for series in seen], weights=[len(series) for series in seen])
    stale = max(_STALE_DAYS * DAY, _STALE_ROWS * (typical_step(longest.time) or 0))
    target = market.target_volatility or (_TRACKING_ERROR if benchmark else _TARGET_VOLATILITY)
    latest = max(series.time[-1] for series in seen) - stale
    count = float(sum(series.time[-1] >= latest for series in seen))
    sizing = Sizing(target, market.buffer, risk.max_leverage, risk.max_weight, float(pace), stale, count)
    instruments, assumed = instruments_of(market, pool)
    sizing = with_limits(sizing._replace(benchmark=benchmark), market, risk, pool, instruments, train)
    if sizing.optimised and not (benchmark or risk.neutral or risk.max_net is not None or market.optimise):
        notes.append(
            "Whole units are large for this capital, so the optimiser holds what best stands in for the ideal."
        )
    financing, on_interest = financing_of(market, pool, instruments)
    rules = rules._replace(sizing=sizing, financing=financing)
    return Portfolio(pool, rules, instruments), assumed + on_interest + notes


def resolve_rules(
    market: MarketSettings, risk: RiskSettings, series: Series, train_rows: int
) -> tuple[TradingRules, list[str]]:
    """The rules for one instrument, of which only the first `train_rows` are looked at, and what had to be assumed."""
    sizes = {
        "target-volatility": market.target_volatility,
        "max-leverage": risk.max_leverage,
        "max-weight": risk.max_weight,
        "max-net": risk.max_net,
        "neutral": risk.neutral or None,
    }
    for flag in (flag for flag, value in sizes.items() if value is not None):
        raise ConfigError(
            f"--{flag} is a setting of portfolios. Add --portfolio, or size one instrument with --max-units."
        )
    for term, value in series.source.terms.items():
        if getattr(market, term) == MarketSettings.model_fields[term].default != value:
            raise ConfigError(
                f"A column of the data gives the {term} as {value:g}, but one instrument's terms come from the "
                f"settings. Pass --{term.replace('_', '-')} {value:.12g}, or --instrument-columns 'ignore=NAME'."
            )
    if risk.volume_share is not None and not row_volume(series)[:train_rows].any():
        raise ConfigError("risk.volume_share needs traded volume, and the data has none. Remove the limit.")
    rules, notes = _rules(market, risk, series, train_rows)
    instruments, assumed = instruments_of(market, pool := Pool(series))
    financing, on_interest = financing_of(market, pool, instruments)
    return rules._replace(financing=financing), assumed + on_interest + notes


def _rules(
    market: MarketSettings, risk: RiskSettings, series: Series, train_rows: int
) -> tuple[TradingRules, list[str]]:
    book, notes = series.book is not None, []
    every = market.decide_every or (100 if book else 1)
    close, flat_lead = _hours(risk, series, train_rows, every)
    if close is not None and risk.close_time is None:
        notes.append(f"The day's last row is taken to be at {pd.Timestamp(close):%H:%M}.")
    levels = np.clip(market.levels, 0 if market.long_only else -risk.max_exposure, risk.max_exposure)
    stops = (risk.daily_loss, risk.max_drawdown)
    limits = AccountLimits(market.capital, market.max_units, risk.volume_share, *stops, close, flat_lead)
    resting = book if market.resting is None else market.resting
    grid = Grid(tuple(float(level) + 0.0 for level in np.unique(levels)), every, resting)
    instrument = instrument_of(market, Spec(), series)[0]
    fills, said = _fills(market, series.take(slice(train_rows)), resting)
    if instrument.inverse and isinstance(fills, Queue):
        raise ConfigError('An inverse contract cannot wait in a queue. Set market.queue to "through".')
    return TradingRules(instrument, limits, grid, fills), notes + said


def _fills(market: MarketSettings, series: Series, resting: bool) -> tuple[FillModel, list[str]]:
    book, wanted = series.book, market.queue
    trades = bool(book and book.trade_size is not None and book.trade_size.any())
    ids = bool(book and book.cancel_age is not None and book.cancel_age.any())
    if wanted not in ("auto", "through") and not (trades and (ids or wanted != "exact")):
        needed = "an order-by-order feed" if trades else "a book with signed trades"
        raise ConfigError(f'market.queue is "{wanted}", which needs {needed}. Leave it out, or give such data.')
    if book is None:
        return NextOpen(), []
    timing = (round(market.latency_ms * 10**6), long_gap(typical_step(series.time)))
    if wanted == "through" or not resting:
        return AfterLatency(*timing), []
    if not trades:
        return AfterLatency(*timing), [
            "The book has no signed trades, so there is no queue: a resting order fills only if the price goes "
            "through it, and loses its place at each decision."
        ]
    return Queue(*timing, wanted if wanted != "auto" else "exact" if ids else "pessimistic"), []


def _hours(risk: RiskSettings, series: Series, train_rows: int, every: int) -> tuple[int | None, int | None]:
    if risk.close_time is not None:
        close: int | None = pd.Timestamp(f"1970-01-01 {risk.close_time}").value
    elif risk.flat_before_close is not None or risk.daily_loss is not None:
        close = daily_close(series, train_rows)
    else:
        close = None
    if risk.flat_before_close is None:
        return close, None
    if close is None:
        raise ConfigError(
            "risk.flat_before_close needs a daily close, and the training rows show none. "
            'Give it with risk.close_time, such as "15:59".'
        )
    # One more decision must fit in before the last row, or its order would fill the next morning.
    interval = int(np.median(np.diff(series.time[:train_rows])))
    return close, round(risk.flat_before_close * MINUTE) + every * interval
