"""What became of the resting orders, and where the profit came from."""

from collections.abc import Iterable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.data.series import SECOND, Floats
from foxhunt.evidence.baselines import replayed
from foxhunt.evidence.record import TrackRecord
from foxhunt.evidence.summary import RestingOrders, Result
from foxhunt.market.backtest import Backtest
from foxhunt.market.fill_models import AfterLatency, Queue
from foxhunt.market.fills import Offers, maker_fee
from foxhunt.market.ledger import Ledger, Leg
from foxhunt.market.rules import TradingRules
from foxhunt.market.venue import Venue

MARKOUT_SECONDS = (0.1, 1, 10, 60)


def resting_orders(record: TrackRecord) -> RestingOrders | None:
    """None if no order rested in a book."""
    fills, traded = record.rules.fills, [(leg.backtest, leg.ledger) for leg in record.legs]
    if not isinstance(fills, AfterLatency) or not any(ledger.orders_rested for ledger in record.ledgers):
        return None
    waits, parts = np.concatenate([_seconds_to_fill(*pair) for pair in traded]), [_split(*pair) for pair in traded]
    return {
        "queue": fills.cancels if isinstance(fills, Queue) else "through",
        "seconds_to_fill": {"median": np.median(waits), "q90": np.quantile(waits, 0.9)} if len(waits) else None,
        "markouts": [{"seconds": seconds, "bps": _markout(record, seconds)} for seconds in MARKOUT_SECONDS],
        "profit": {name: sum(part[name] for part in parts) for name in parts[0]},
        "harsh_queue": _total(replayed(_harsher(backtest, fills), ledger) for backtest, ledger in traded),
        "always_join": _total(always_join(backtest) for backtest, _ in traded),
    }


def always_join(backtest: Backtest) -> Leg:
    """A trader that foresees nothing: it always has an order resting, to buy when it is not long and else to sell."""
    return backtest.trade(_join, np.zeros(len(backtest.decision_rows)))


def _join(rules: TradingRules, signal: Array, seen: Offers, units: Array, lot: Array) -> tuple[Array, Array]:
    left, levels = 0.0 if seen.standing is None else seen.standing.left, rules.grid.levels
    return jnp.where(jnp.where(left != 0, left > 0, units <= 0), levels[-1], levels[0]), jnp.ones((), bool)


def _harsher(backtest: Backtest, fills: AfterLatency) -> Backtest:
    fills = replace(fills, cancels="pessimistic") if isinstance(fills, Queue) else fills
    rules = backtest.rules._replace(fills=replace(fills, latency=2 * fills.latency))
    return replace(backtest, venue=Venue(backtest.data, rules))


def _total(ledgers: Iterable[Ledger]) -> Result:
    figures = map(lambda one: (one.net.sum(), one.trades, one.orders_rested, one.rested_filled), ledgers)  # noqa: C417
    net, trades, rested, filled = map(sum, zip(*figures, strict=True))
    return {"net_return": net, "trades": trades, "fill_rate": filled / rested if rested else None}


def _seconds_to_fill(backtest: Backtest, ledger: Leg) -> Floats:
    """From the book that each order joined to its first fill."""
    arrival, first = np.unique(ledger.rested.arrival, return_index=True)
    return (backtest.data.time[ledger.rested.row[first]] - backtest.data.time[arrival]) / SECOND


def _markout(record: TrackRecord, seconds: float) -> float | None:
    """The mid that long after each resting fill, against its price, in basis points of the value filled.

    Fills too near their fold's end are left out.
    """
    gained = value = 0.0
    for _, backtest, ledger, _ in record.legs:
        fills, series, level = ledger.rested, backtest.data, backtest.venue.level
        then = series.time[fills.row] + round(seconds * SECOND)
        later = np.searchsorted(series.time, then, side="right") - 1
        units = fills.units * (then <= series.time[ledger.rows[-1]])
        gained += units @ (series.price[fills.row] - fills.price + level[later] - level[fills.row])
        value += np.abs(units) @ np.abs(fills.price)
    return 1e4 * gained / value if value else None


def _split(backtest: Backtest, ledger: Leg) -> dict[str, float]:
    """Shares of capital that add up to the net return."""
    fills, rules = ledger.rested, backtest.rules
    earned = rules.share(fills.units @ (fills.reference - fills.price))
    rebates = rules.share(np.abs(fills.units) @ np.maximum(-maker_fee(rules.instrument, fills.price), 0))
    costs = (ledger.fees + ledger.slippage + ledger.impact + ledger.carry + ledger.borrow + ledger.financing).sum()
    parts = {
        "spread_earned": earned,
        "spread_paid": -ledger.spread.sum() - earned,
        "rebates": rebates,
        "other_costs": -costs - rebates,
    }
    return parts | {"direction": ledger.net.sum() - sum(parts.values())}
