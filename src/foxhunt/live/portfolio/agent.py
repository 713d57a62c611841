"""The agent of a portfolio, a moment at a time."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from foxhunt.core.devices import exact_on_host
from foxhunt.core.errors import DataError
from foxhunt.data.load import unjoined
from foxhunt.data.notes import listed, quoted
from foxhunt.data.panel import MOST_STAMPS, Panel, Spec
from foxhunt.data.series import Bars, Series, Source, wall_clock
from foxhunt.live.base import BaseAgent
from foxhunt.live.decision import Decision, stamp
from foxhunt.live.fields import FAULTS, Status
from foxhunt.live.guard import Guard
from foxhunt.live.guard.history import refusals, screen_panel
from foxhunt.live.portfolio import history
from foxhunt.live.portfolio.listings import ContractTerms, Listing
from foxhunt.live.portfolio.moment import Moment, MomentReader, held_units
from foxhunt.live.portfolio.rates import ExchangeRates
from foxhunt.live.portfolio.step import Checks, MomentRows, PortfolioStep, Slots, slots_for
from foxhunt.live.scale import PriceScale
from foxhunt.live.step import AgentState, Answer
from foxhunt.market.instrument import stacked
from foxhunt.store.formats import FORMAT
from foxhunt.store.models import Opened
from foxhunt.store.tensors import TensorFile
from foxhunt.strategy.strategy import as_modelled


class PortfolioAgent(BaseAgent):
    """An instrument's slot is its place among the listings."""

    def __init__(
        self, opened: Opened, guard: Guard, state: TensorFile | None, instruments: object, fx: object, join: object
    ) -> None:
        super().__init__(opened, guard, "portfolio agent", join)
        (strategy, settings, identities), reader = opened, self._reader
        assert strategy.universe is not None
        self._program = PortfolioStep(identities[FORMAT], strategy.rules, guard, strategy)
        self._tables, self._terms = (
            (instruments, fx),
            ContractTerms(strategy.universe, instruments, settings, reader.warn),
        )
        self._rates = ExchangeRates(fx, settings, strategy.origin.interval, reader.warn)
        self._moments = MomentReader(
            strategy.features, settings, reader, self._terms, self._rates, self._joined, strategy.origin.interval
        )
        self._latest_times = deque[int](maxlen=MOST_STAMPS + 1)
        self._listings: dict[str, Listing] = {}
        self._slots: tuple[object, Slots] | None = None
        with exact_on_host():
            if state is None:
                self._state = self._program.start(slots_for(len(strategy.known_terms)))
            else:
                self._restore(state)
            self._compile()

    def warm_up(self, data: Any) -> None:
        known = self._terms.known | {symbol: listing.spec for symbol, listing in self._listings.items()}
        panel = self._joined.onto(history.read_history(data, unjoined(self._settings), known, *self._tables))
        panel, scales = self._on_our_scale(as_modelled(self._strategy, panel))
        self._strategy.features.require_columns(panel.series[0])
        self._reader.check_pace(max(panel.series, key=len).time)
        self._rates.refresh()
        with exact_on_host():
            state, listings, cold = self._state, self._listings, self._cold
            past = None if self._time is None else panel.between(None, self._time + 1)
            if past is not None and past.series and (cold or not set(past.symbols) <= set(listings)):
                state, listings, cold = *self._caught_up(past), []
            self._state, listings, self._time = self._watch(state, listings, self._time, panel)
            self._listings = {name: replace(own, scale=scales.get(name, own.scale)) for name, own in listings.items()}
            self._cold = cold
            self._compile()

    def step(self, row: Any, position: Any = None, *, rows_carry_positions: bool = False) -> dict[str, Decision]:
        moment = self._moments.read(row, self._listings, self._time, self._volatility, self.position_key)
        units = held_units(moment.positions if rows_carry_positions else {} if position is None else position, moment)
        with exact_on_host():
            listings, state, slots, places = self._with(self._state, self._listings, moment.listings)
            grid, held = np.full(len(state.volatility), -1), np.full(len(state.volatility), np.nan)
            grid[places], held[places] = np.arange(len(places)), units
            time, clock = np.int64(moment.time), wall_clock(np.array([moment.time]), self._settings.timezone)[0]
            state, answer, checks = self._program.step(state, slots, time, clock, moment.rows.in_slots(grid), held)
        at = np.array(places)
        answer = Answer._make(np.asarray(part)[at].tolist() for part in answer)
        self._require_sound(moment, answer.status, checks, units)
        held_symbols = () if position is None else (str(symbol) for symbol, own in position.items() if own)
        if strangers := [symbol for symbol in held_symbols if symbol not in listings]:
            self._reader.warn(f"The position holds {listed(strangers)}, of which the agent has seen no row.")

        decisions, when = {}, stamp(moment.time, moment.zoned)
        each = zip(
            moment.listings, map(Answer._make, zip(*answer, strict=True)), moment.rows.bars.roll_gap, strict=True
        )
        for symbol, said, gap in each:
            decisions[symbol] = self._decision(when, said)
            if said.status:
                listings[symbol] = _refused(self._listings[symbol], listings[symbol], gap)
                decisions[symbol] = replace(decisions[symbol], faults={"price": "absurd"}, suspended=False)
        self._state, self._listings = state, listings
        self._accept(moment.time, shows_pace=0 in places)
        self._check_moments(moment.time)
        return decisions

    def snapshot(self) -> TensorFile:
        listings = [[symbol, listing.stored()] for symbol, listing in self._listings.items()]
        return self._store.snapshot(self._state, slots=len(self._state.volatility), listings=listings, **self._facts())

    def _check_moments(self, time: int) -> None:
        times, interval = self._latest_times, self._strategy.origin.interval
        times.append(time)
        if interval and len(times) > MOST_STAMPS and time // interval == times[0] // interval:
            self._reader.warn(
                f"Over {MOST_STAMPS} moments came within one bar's time. To get the decisions of the backtest, give "
                "the rows of each 32nd of a bar in one call."
            )

    def _restore(self, file: TensorFile) -> None:
        self._state, self._cold = self._store.restore(file, lambda: self._program.start(file.facts.get("slots", 1)))
        self._time = file.facts["time"]
        self._joined.restore(file.facts)
        self._listings = {symbol: self._terms.restored(symbol, stored) for symbol, stored in file.facts["listings"]}

    def _on_our_scale(self, panel: Panel) -> tuple[Panel, dict[str, PriceScale]]:
        """The history as the agent counts prices, and each instrument's scale after it."""
        before = (self._listings.get(symbol) or Listing(Spec()) for symbol in panel.symbols)
        each = zip(before, panel.series, strict=True)
        scales, series = zip(*(own.scale.next_rows(one, own.time, self._reader.warn) for own, one in each), strict=True)
        return replace(panel, series=series), dict(zip(panel.symbols, scales, strict=True))

    def _caught_up(self, past: Panel) -> tuple[AgentState, dict[str, Listing]]:
        """Rows that are not later than the last one seen warm up a new model, and any instrument that is new."""
        blank = {symbol: Listing(listing.spec) for symbol, listing in self._listings.items()}
        warm, found, _ = self._watch(self._program.start(len(self._state.volatility)), blank, None, past)
        new = {symbol: listing for symbol, listing in found.items() if symbol not in blank}
        listings, state, _, places = self._with(self._state, self._listings, new)
        return self._store.warmed(self._program.with_slots_of(state, warm, places), warm, self._cold), listings

    def _watch(
        self, state: AgentState, listings: dict[str, Listing], last: int | None, given: Panel
    ) -> tuple[AgentState, dict[str, Listing], int | None]:
        """These three after the moments of `given` that are later than `last`."""
        guard = jax.tree.map(np.array, state.guard)
        memories = {symbol: jax.tree.map(itemgetter(slot), guard) for slot, symbol in enumerate(listings)}
        panel, screened, clock = screen_panel(self._guard, given, last, state.clock, memories)
        for note in refusals(given.series, screened):
            self._reader.warn(note)
        changed, each, times = {}, [], []
        for symbol, series, spec in zip(panel.symbols, panel.series, panel.specs, strict=True):
            first = 0 if last is None else int(np.searchsorted(series.time, last, "right"))
            if first < len(series):
                before = listings.get(symbol) or self._terms.new(symbol, spec, series)
                changed[symbol], rows = history.follow(self._strategy.features, self._rates, before, series, first)
                each.append(rows)
                times.append(panel.time[panel.time.searchsorted(series.time[first:])])
        if not changed:
            return state, listings, last
        listings, state, slots, places = self._with(state, listings, changed)
        for time, rows, count in history.chunks(each, times, places, len(state.volatility)):
            state, finite = self._program.watch(state, slots, time, rows, count)
        if not finite:
            raise DataError("The history holds values too large to compute with. Nothing of it was taken in.")
        memories |= {symbol: one.memory for symbol, one in zip(given.symbols, screened, strict=True)}
        spare = [jax.device_get(self._guard.start())] * (len(state.volatility) - len(listings))
        guard = jax.tree.map(lambda *leaves: np.stack(leaves), *(memories[symbol] for symbol in listings), *spare)
        return state._replace(clock=clock, guard=guard), listings, int(panel.time[-1])

    def _require_sound(self, moment: Moment, each: list[int], checks: Checks, units: list[float]) -> None:
        """Of a moment whose stamp is refused, the clock keeps the doubt."""
        symbols, last, advice = list(moment.listings), self._time, ""
        if last is not None and moment.time <= last and not checks.stamp.rewinds:
            symbol, status = symbols[0], Status.LATE if moment.time < last else Status.REPEATED
            advice = " Give all the rows of a stamp together, and the stamps in order."
        elif not checks.finite:
            symbol, status = _largest(moment, units), Status.NOT_FINITE
        elif spoiling := {Status.NOT_FINITE, Status.ABSURD_POSITION} & set(each):
            symbol, status = symbols[each.index(min(spoiling))], Status(min(spoiling))
        elif checks.stamp.ahead:
            symbol, status = symbols[0], Status.ABSURD_STAMP
        else:
            return
        if status in (Status.LATE, Status.ABSURD_STAMP):
            self._state = self._state._replace(clock=checks.doubting)
        fault = FAULTS[status].format(last=stamp(last or 0, moment.zoned))
        raise DataError(f"{quoted(symbol)}: The row at {stamp(moment.time, moment.zoned)} {fault}.{advice}")

    def _compile(self) -> None:
        """Run a moment without rows, so that the first real one waits no longer than the others."""
        features, zero = self._strategy.features, np.zeros(1)
        _, state, slots, _ = self._with(self._state, self._listings, {})
        extra, grid = dict.fromkeys(features.extra, zero), np.full(len(state.volatility), -1)
        blank = Series(np.zeros(1, np.int64), zero, Source("live", 1), bars=Bars(zero, zero, zero), extra=extra)
        rows = MomentRows.of(features, blank, blank.rolls(), zero).in_slots(grid)
        self._program.step(state, slots, np.int64(0), np.int64(0), rows, np.full(len(grid), np.nan))

    def _with(
        self, state: AgentState, before: Mapping[str, Listing], changed: Mapping[str, Listing]
    ) -> tuple[dict[str, Listing], AgentState, Slots, list[int]]:
        """All listings once these have `changed`, a state and slots that hold them, and the places of the changed."""
        listings = {**before, **changed}
        if len(listings) > len(state.volatility):
            state = self._program.grown(state, slots_for(len(listings)))
        every = [*listings.values(), *[Listing(Spec())] * (len(state.volatility) - len(listings))]
        basis = len(listings), [listing.basis for listing in every]
        if self._slots is None or self._slots[0] != basis:
            labels = self._strategy.features.labels([listing.spec.asset_class for listing in every])
            sizer = self._strategy.sizer.among([*listings, *[""] * (len(every) - len(listings))])
            self._slots = basis, jax.device_put(Slots(stacked(list(map(self._terms.instrument, every))), labels, sizer))
        place = {symbol: slot for slot, symbol in enumerate(listings)}
        return listings, state, self._slots[1], [place[symbol] for symbol in changed]

    def _volatility(self, symbol: str) -> float:
        return float(np.asarray(self._state.volatility)[list(self._listings).index(symbol)])


def _refused(before: Listing, after: Listing, gap: float) -> Listing:
    """`before`, since the bar that led to `after` was refused. A roll that it announced is kept for the next."""
    if before.contract in (None, after.contract):
        return before
    return replace(before, refused_roll=[after.contract, float(gap) - (after.offset - before.offset)])


def _largest(moment: Moment, units: list[float]) -> str:
    """The symbol whose row holds the largest number."""
    values = np.column_stack([*jax.tree.leaves(moment.rows), units])
    return list(moment.listings)[int(np.nanmax(abs(values), 1).argmax())]
