"""The market as training sees it: for every row, what would follow a decision there. It goes to the device once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.market.fills import Offers, execute, offers, on_side
from foxhunt.market.venue import Venue

_CHUNK = 2**18


class Transitions(NamedTuple):
    """float32 in price units, with a leading axis of rows. A step runs from one order's arrival to the next one's."""

    move: Any
    holding: Any
    """(sides,): carry and roll costs of a unit held short or long through the step."""
    closing: Any
    """Whether the order must be for flat."""
    seen: Offers
    """What the decision at this row knows of its costs."""
    met: Offers | None
    """What its order finds on arrival. None on books, where that is `seen` at the row `arrival`."""
    arrival: Any
    through: Any
    """(sides,): whether a resting order fills."""
    waiting: Any
    """(order's sides, position's sides): the part of `holding` that passes before a resting order fills."""


def record(venue: Venue) -> Transitions:
    """Steps that would run past the end are cut short there. Training never draws them: see `last_step`."""
    rules, count = venue.rules, len(venue.series)
    transitions = None
    for first in range(0, count, _CHUNK):
        rows = np.arange(first, min(first + _CHUNK, count))
        following = np.minimum(rows + rules.decide_every, count - 1)
        arrival, end = (np.minimum(venue.arrival(at), count - 1) for at in (rows, following))
        fill = venue.resting_fill(arrival, following) if rules.resting else np.full((len(rows), 2), -1)
        waiting = (venue.holding[fill] - venue.holding[arrival, None]) * (fill >= 0)[..., None]
        part = Transitions(
            move=venue.arrival_level(end) - venue.arrival_level(arrival),
            holding=venue.holding[end] - venue.holding[arrival],
            closing=rules.closing(venue.clock[rows]),
            seen=offers(rules, venue.seen(rows)),
            met=None if venue.series.book else offers(rules, venue.met(arrival)),
            arrival=arrival,
            through=fill >= 0,
            waiting=waiting,
        )
        narrow = {"f": np.float32, "i": np.int32, "b": np.bool_}
        transitions = transitions or jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), narrow[a.dtype.kind]), part)  # noqa: B023
        for whole, values in zip(jax.tree.leaves(transitions), jax.tree.leaves(part), strict=True):
            whole[first : first + _CHUNK] = values
    assert transitions is not None
    return transitions


def last_step(venue: Venue, stop: int) -> int:
    """The last row whose step, and the decision after it, need no row from `stop` on."""
    time, rules = venue.series.time, venue.rules
    if venue.series.book is None:
        return stop - 2 - rules.decide_every
    return int(np.searchsorted(time, time[stop - 1] - rules.latency)) - 1 - rules.decide_every


def offers_at(table: Offers, row: Array, lot: Array) -> Offers:
    """One row's offers, with sizes in lots. No order is larger than 2, so the cap changes no fill."""
    return Offers(table.cost[row], jnp.minimum(table.size[row], 4 * lot) / lot, table.maker[row])


def holding_cost(exposure: Array, holding: Array) -> Array:
    return abs(exposure) * on_side(exposure, holding)


def step(
    transitions: Transitions, row: Array, lot: Array, held: Array, target: Array, rest: Array
) -> tuple[Array, Array]:
    """The exposure after an order at `row`, and the step's reward in price units per unit of lot."""
    met = (
        offers_at(transitions.seen, transitions.arrival[row], lot)
        if transitions.met is None
        else offers_at(transitions.met, row, lot)
    )
    filled, cost = execute(target - held, rest, met, transitions.through[row])
    after = held + filled
    waiting = jnp.where(rest, on_side(filled, transitions.waiting[row]), 0.0)
    carried = holding_cost(held, waiting) + holding_cost(after, transitions.holding[row] - waiting)
    return after, after * transitions.move[row] - cost - carried
