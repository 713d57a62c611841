"""The market as training sees it: for every row, what would follow a decision there. It goes to the device once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from foxhunt.market.fills import Offers, execute, offers, on_side
from foxhunt.market.venue import Venue

_CHUNK = 2**18


class Tape(NamedTuple):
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


def record(venue: Venue) -> Tape:
    """Steps that would run past the end are cut short there. Training never draws them: see `last_step`."""
    terms, count = venue.terms, len(venue.series)
    tape = None
    for first in range(0, count, _CHUNK):
        rows = np.arange(first, min(first + _CHUNK, count))
        following = np.minimum(rows + terms.decide_every, count - 1)
        arrival, end = (np.minimum(venue.arrival(at), count - 1) for at in (rows, following))
        fill = venue.resting_fill(arrival, following) if terms.resting else np.full((len(rows), 2), -1)
        waiting = (venue.holding[fill] - venue.holding[arrival, None]) * (fill >= 0)[..., None]
        part = Tape(
            move=venue.arrival_level(end) - venue.arrival_level(arrival),
            holding=venue.holding[end] - venue.holding[arrival],
            closing=terms.closing(venue.clock[rows]),
            seen=offers(terms, venue.seen(rows)),
            met=None if venue.series.book else offers(terms, venue.met(arrival)),
            arrival=arrival,
            through=fill >= 0,
            waiting=waiting,
        )
        narrow = {"f": np.float32, "i": np.int32, "b": np.bool_}
        tape = tape or jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), narrow[a.dtype.kind]), part)  # noqa: B023
        for whole, values in zip(jax.tree.leaves(tape), jax.tree.leaves(part), strict=True):
            whole[first : first + _CHUNK] = values
    assert tape is not None
    return tape


def last_step(venue: Venue, stop: int) -> int:
    """The last row whose step, and the decision after it, need no row from `stop` on."""
    time, terms = venue.series.time, venue.terms
    if venue.series.book is None:
        return stop - 2 - terms.decide_every
    return int(np.searchsorted(time, time[stop - 1] - terms.latency)) - 1 - terms.decide_every


def offers_at(table: Offers, row: Array, lot: Array) -> Offers:
    """One row's offers, with sizes in lots. No order is larger than 2, so the cap changes no fill."""
    return Offers(table.cost[row], jnp.minimum(table.size[row], 4 * lot) / lot, table.maker[row])


def holding_cost(exposure: Array, holding: Array) -> Array:
    return abs(exposure) * on_side(exposure, holding)


def step(tape: Tape, row: Array, lot: Array, held: Array, target: Array, rest: Array) -> tuple[Array, Array]:
    """The exposure after an order at `row`, and the step's reward in price units per unit of lot."""
    met = offers_at(tape.seen, tape.arrival[row], lot) if tape.met is None else offers_at(tape.met, row, lot)
    filled, cost = execute(target - held, rest, met, tape.through[row])
    after = held + filled
    waiting = jnp.where(rest, on_side(filled, tape.waiting[row]), 0.0)
    carried = holding_cost(held, waiting) + holding_cost(after, tape.holding[row] - waiting)
    return after, after * tape.move[row] - cost - carried
