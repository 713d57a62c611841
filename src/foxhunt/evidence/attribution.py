"""Where the profit came from, and the risk that was taken for it. Each table adds up to the net return."""

import numpy as np
import pandas as pd

from foxhunt.data.panel import Panel
from foxhunt.data.series import DAY, HOUR, Floats
from foxhunt.evidence.metrics import Periods, brief
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.summary import Attribution
from foxhunt.market.backtest import Backtest
from foxhunt.market.ledger import COSTS, Leg

_TRAILING_SHARE = 0.05
"""Of the test period, over which the curve of realised volatility is measured."""
_SIDES = {"long": 1, "short": -1}


def profit_by(record: TrackRecord) -> dict[str, dict[str, float]]:
    """By year, month and hour of each row's stamp on the market's clock, and by side."""

    def by(keys: np.ndarray) -> dict[str, float]:
        names, index = np.unique(keys, return_inverse=True)
        return dict(zip(map(str, names), np.bincount(index, record.net), strict=True))

    sides, clock = {"long": 0.0, "short": 0.0}, record.clock
    for leg in (leg.ledger for leg in record.legs):
        # The row of a reversal goes to the new position, and that of an exit to the old one.
        side = np.where(leg.held != 0, leg.held, np.append(0.0, leg.held[:-1]))
        sides["long"] += leg.net[side >= 0].sum()
        sides["short"] += leg.net[side < 0].sum()
    months = clock.astype("M8[ns]").astype("M8[M]")
    return {"year": by(months.astype("M8[Y]")), "month": by(months), "hour": by(clock % DAY // HOUR), "side": sides}


def attribute(record: TrackRecord, periods: Periods) -> tuple[Attribution, dict[str, Floats]] | None:
    """The summary's `portfolio` and the curves of its risk. None for one instrument, which has no volatility target."""
    panel, sizing = record.data, record.rules.sizing
    if not isinstance(panel, Panel) or sizing is None:
        return None
    group_of = {symbol: spec.asset_class for symbol, spec in zip(panel.symbols, panel.specs, strict=True)}
    lines = [
        {
            "symbol": backtest.data.source.symbol,
            "group": group_of[backtest.data.source.symbol],
            "net_return": leg.net.sum(),
            "costs": sum(getattr(leg, name).sum() for name in COSTS),
            **_by_side(backtest, leg),
            "trades": leg.trades,
            "rows": len(leg.rows),
        }
        for _, backtest, leg, _ in record.legs
    ]
    instruments = pd.DataFrame(lines).groupby(["symbol", "group"], as_index=False).sum()
    instruments = instruments.sort_values("net_return", ascending=False, kind="stable")
    groups = instruments.drop(columns="symbol").assign(instruments=1).groupby("group", as_index=False).sum()
    years, best = pd.Series(record.net).groupby(pd.DatetimeIndex(record.clock).year).sum(), instruments.symbol.iloc[0]
    of_best = record.by_moment(leg.ledger.net * (leg.backtest.data.source.symbol == best) for leg in record.legs)
    returns = periods.sums(record.net)
    # A target is yearly even where the test is too short to annualise anything else.
    per_year = len(returns) / (periods.span.years or len(record.net) / sizing.rows_per_year)
    figures: Attribution = {
        "target_volatility": sizing.target_volatility,
        "volatility": returns.std() * np.sqrt(per_year),
        "mean_leverage": record.column("leverage").mean(),
        "long_return": instruments.long.sum(),
        "short_return": instruments.short.sum(),
        "without_best": {"symbol": best, **brief(record.net - of_best, periods)},
        "delisted": sum(
            panel.time[-1] - one.time[-1] > sizing.stale and (one.member is None or one.member[-1])
            for one in panel.series
        ),
        "instruments": instruments.to_dict("records"),
        "groups": groups.sort_values("net_return", ascending=False, kind="stable").to_dict("records"),
        "years": [{"year": year, "net_return": value} for year, value in years.items()],
    }
    window = max(round(_TRAILING_SHARE * len(returns)), 10)
    variance = pd.Series(returns**2).rolling(window, min_periods=window // 2).mean() * per_year
    curves = {f"{name}_leverage": _value_held(record, side)[periods.ends] for name, side in _SIDES.items()}
    return figures, curves | {"volatility": np.append(np.nan, np.sqrt(variance.clip(lower=0)))}


def _by_side(backtest: Backtest, leg: Leg) -> dict[str, float]:
    """A row's profit up to its open is the old position's, and the rest the new one's. They share its costs by size."""
    venue, rows = backtest.venue, np.array(leg.rows)
    old, new = np.append(0.0, leg.held[:-1]), leg.held
    fx = venue.fx[rows] * backtest.worth
    overnight = backtest.rules.share(old * (venue.arrival_level(rows) - venue.level[rows - 1]) * fx)
    share = np.divide(abs(old), abs(old) + abs(new), out=np.zeros(len(rows)), where=old != 0)
    trading_costs = leg.fees + leg.spread + leg.slippage + leg.impact
    before = overnight - leg.carry - leg.borrow - leg.financing - share * trading_costs
    return {name: before @ (side * old > 0) + (leg.net - before) @ (side * new > 0) for name, side in _SIDES.items()}


def _value_held(record: TrackRecord, side: int) -> Floats:
    """On one side, over the capital. The side goes by the units, since a price may be below zero."""
    values = (np.abs(leg.ledger.leverage) * (side * leg.ledger.held > 0) for leg in record.legs)
    return np.cumsum(record.by_moment(np.diff(own, prepend=0) for own in values)).round(12)
