"""Simple traders and stressed copies of the policy, all through the backtest that the policy used."""

import numpy as np

from foxhunt.data.series import Floats
from foxhunt.evidence.metrics import COSTS
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import WARM_UP
from foxhunt.features.labels import reachable
from foxhunt.market.backtest import Backtest, as_given
from foxhunt.market.fills import offers
from foxhunt.market.ledger import Ledger
from foxhunt.training.splits import Fold

_MOST_FIT_ROWS = 100_000
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_LARGEST_LABEL = 5.0
_CHUNK = 65_536


def buy_and_hold(backtest: Backtest) -> Ledger:
    return backtest.follow(np.ones(len(backtest.rows)))


def no_trade_band(backtest: Backtest, expected_move: Floats) -> Ledger:
    """Take the side of a forecast that is larger than a round trip's cost, and else keep the position.

    `expected_move` has a value for each decision, in price units. Nothing is tuned.
    """
    rows, venue = backtest.decision_rows, backtest.venue
    chunks = (rows[first : first + _CHUNK] for first in range(0, len(rows), _CHUNK))
    round_trip = np.concatenate(
        [offers(venue.rules.instrument, venue.seen(chunk)).cost[:, :, 0].sum(1) for chunk in chunks]
    )
    target = _carried(np.sign(expected_move), np.abs(expected_move) > round_trip)
    return backtest.trade(as_given, (target.astype(np.float64), np.zeros(len(rows), bool)))


def linear_forecast(backtest: Backtest, fold: Fold, observed: Observation, horizon: int) -> Floats | None:
    """Ridge regression's expected move at each decision: fitted on the training rows, its penalty chosen on validation.

    None if the fold has too few of either.
    """
    venue, x, volatility = backtest.venue, np.asarray(observed.x), np.asarray(observed.volatility)
    usable = reachable(venue.rules.limits.boundaries(venue.series), horizon) & (volatility > 0)

    def examples(part: range) -> tuple[Floats, Floats]:
        rows = np.arange(max(part.start, WARM_UP), part.stop - horizon, 1 + len(part) // _MOST_FIT_ROWS)
        rows = rows[usable[rows]]
        label = (venue.level[rows + horizon] - venue.level[rows]) / (volatility[rows] * np.sqrt(horizon))
        return x[rows].astype(np.float64), np.clip(label, -_LARGEST_LABEL, _LARGEST_LABEL)

    (inputs, label), (held_inputs, held_label) = examples(fold.train), examples(fold.validation)
    if len(label) < 2 * x.shape[1] or not len(held_label):
        return None
    gram, pull = inputs.T @ inputs / len(label), inputs.T @ label / len(label)
    fits = [np.linalg.solve(gram + penalty * np.eye(len(gram)), pull) for penalty in _PENALTIES]
    weights = min(fits, key=lambda fit: float(np.sum((held_inputs @ fit - held_label) ** 2)))
    rows = slice(backtest.rows.start, backtest.rows.stop, venue.rules.grid.decide_every)
    return x[rows] @ weights.astype(np.float32) * volatility[rows] * np.sqrt(horizon)


def random_trader(backtest: Backtest, ledger: Ledger, rng: np.random.Generator) -> Ledger:
    """The policy's own orders, rotated in time: the same turnover and exposures, with no knowledge of the market."""
    orders = _orders(backtest, ledger)
    count = len(orders[0])
    shift = rng.integers(count // 10, count - count // 10)
    return backtest.trade(as_given, tuple(np.roll(part, shift) for part in orders))


def one_row_late(backtest: Backtest, ledger: Ledger) -> Ledger:
    return backtest.trade(as_given, _orders(backtest, ledger), late=1)


def doubled_costs(ledger: Ledger) -> Floats:
    """Net profit by row if every cost were paid twice. Rebates, funding received and spread earned stay as they are."""
    return ledger.net - sum(np.maximum(getattr(ledger, name), 0) for name in COSTS)


def _orders(backtest: Backtest, ledger: Ledger) -> tuple[Floats, np.ndarray]:
    """Each decision's target, and whether the latest order up to it rested, so that a miss is retried alike."""
    every = backtest.venue.rules.grid.decide_every
    target, rest, exposure = ledger.target[::every], ledger.rest[::every], ledger.exposure[::every]
    return target, _carried(rest, rest | (np.diff(exposure, prepend=0.0) != 0))


def _carried(values: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    """At each place the latest of `values` where `fresh` held, and zero before the first."""
    return np.concatenate([np.zeros(1, values.dtype), values[fresh]])[np.cumsum(fresh)]
