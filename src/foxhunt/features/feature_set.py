"""Features as one fixed-state step, `(state, row) -> (state, observation)`, and that step over a whole history."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from foxhunt.core import progress
from foxhunt.core.arrays import gathered, in_chunks, pick, scattered, zeros_of
from foxhunt.core.devices import Device, exact_on_host, host, tuned
from foxhunt.core.errors import DataError
from foxhunt.data.categories import commonest, indicator_name, with_indicators
from foxhunt.data.hours import day_start, trading_hours, typical_step
from foxhunt.data.panel import BENCHMARK
from foxhunt.data.pool import Pool, join
from foxhunt.data.roles import BOOK_FIELDS
from foxhunt.data.series import Ints, Series, wall_clock
from foxhunt.features.blocks import BLOCKS, factors, filter_banks
from foxhunt.features.blocks.volatility import BLENDED_WARM_UP
from foxhunt.features.feature import BlockState, Feature, FeatureSpec, Observation, Row

WARM_UP = 32
"""Rows before the volatility estimate is fit to scale a label or a reward."""

_BASIC = {
    "bars": ("floored_volatility", "bars", "volatility_ratios", "day_cycle", "columns"),
    # A book seldom covers enough days to learn a daily pattern: there the time would only name the row.
    "book": ("floored_volatility", "book", "volatility_ratios", "columns"),
}
_OF_PORTFOLIOS = ("blended_volatility", "membership", "slow_trends")
_IN_PAIRS, _OF_WIDE_PANELS = ("cross_section", "leaders", "crowding"), ("wide_cross_section", "wide_leaders")
_MOST_PAIRED = 128
"""Of more instruments in training, no pairs are looked at, so that the cost stays in proportion to their number."""
_LIMIT = 8.0
_DEEPEST = 10
_CHUNK = 8192


class Features(FeatureSpec):
    """The blocks in their order, of which the first is a volatility. Its steps need `exact_on_host`."""

    @classmethod
    def of(cls, series: Series, train: range | None = None) -> "Features":
        """The basic ones, which need to know nothing of the market's hours."""
        levels = 0 if series.book is None else min(series.book.bid_price.shape[1], _DEEPEST)
        return cls(_BASIC[series.kind], series.kind, levels, **_users([series], [train or range(len(series))]))

    @classmethod
    def latest(cls, series: Series, train: range) -> "Features":
        """Those that one instrument is trained on. The market's hours are found from the rows `train` alone."""
        basic, seen = cls.of(series, train), series.take(slice(train.stop))
        if series.kind == "book":
            return basic
        hours, interval = trading_hours(seen), typical_step(seen.time) or 0
        blocks = (*basic.blocks, "moves", "calendar", *["session"] * bool(hours), "filter_banks")
        return replace(
            basic, blocks=blocks, zone=series.zone, interval=interval, day_start=day_start(seen), hours=hours
        )

    @classmethod
    def of_portfolio(cls, pool: Pool, train: range, stale: int, ranked: bool = False) -> "Features":
        """Only the groups that the moments `train` show get a feature, so that no later listing changes the model."""
        parts = pool.parts(train)
        trained = {
            pool.specs[pool.instrument[own.start]].asset_class
            for own in pool.spells(train)
            if len(own) > BLENDED_WARM_UP
        }
        groups = sorted(trained - {""}) if len(trained) > 1 else ()
        rows = [range(part.stop - start) for part, start in zip(parts, pool.starts, strict=False)]
        across = _IN_PAIRS if sum(map(bool, parts)) <= _MOST_PAIRED else _OF_WIDE_PANELS
        blocks = (*_OF_PORTFOLIOS, *across, "groups", "risk", *["factors"] * ranked)
        return cls(blocks, "portfolio", groups=tuple(groups), stale=stale, **_users(pool.series, rows))

    def volatility_only(self, *extra: str) -> "Features":
        """No features at all, for a strategy that reads the prices and these columns by itself."""
        blocks = (self.blocks[0], *(name for name in self.blocks if name in ("membership", "risk")))
        return Features(blocks, self.kind, min(self.levels, 1), extra, stale=self.stale)

    def with_signals(self, names: Sequence[str]) -> "Features":
        if lacking := [name for name in names if name not in self.extra]:
            raise DataError(f"--signals names {lacking[0]!r}, which is not a column of numbers in the data.")
        if "model" in names:
            raise DataError(
                "--signals names 'model', which is what the trader's own part is called. Rename the column."
            )
        return replace(self, blocks=(*self.blocks, "signals"), signals=tuple(dict.fromkeys(names))) if names else self

    def require_columns(self, series: Series) -> None:
        have = with_indicators(series, self.categories).extra
        columns = {indicator_name(pair): pair[0] for pair in self.categories}
        if missing := dict.fromkeys(columns.get(name, name) for name in self.extra if name not in have):
            raise DataError(f"The model reads the column(s) {', '.join(missing)}, which the data lacks.")

    @property
    def described(self) -> tuple[Feature, ...]:
        return tuple(feature for name in self.blocks for feature in BLOCKS[name].describe(self))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.described)

    @property
    def families(self) -> dict[tuple[str, bool], list[int]]:
        """The columns of each family, by its name and whether that is a user's column. Categories go together."""
        words = {indicator_name(pair): pair[0] for pair in self.categories}
        found: dict[tuple[str, bool], list[int]] = {}
        for column, feature in enumerate(self.described):
            name = words.get(feature.family, feature.family) if feature.users else feature.family
            found.setdefault((name, feature.users), []).append(column)
        return found

    @property
    def regime(self) -> tuple[int, ...]:
        """The columns that describe the market's state, in their own order."""
        places = {feature.regime: column for column, feature in enumerate(self.described) if feature.regime is not None}
        return tuple(places[place] for place in sorted(places))

    @property
    def factors(self) -> int:
        """How many an observation has."""
        if self.ranked:
            return factors.COUNT + 3 * len(self.learned)
        return 1 + max(taps.max() for _, taps in filter_banks.banks(self)) if "filter_banks" in self.blocks else 0

    @property
    def ranked(self) -> bool:
        """Whether they are those of a portfolio whose instruments are ranked by networks."""
        return "factors" in self.blocks

    @property
    def warm_up(self) -> int:
        return BLENDED_WARM_UP if "blended_volatility" in self.blocks else WARM_UP

    def columns(self, series: Series) -> dict[str, np.ndarray]:
        """One instrument's rows as `step` takes them, but for the `time`. An optional field that it lacks is 0."""
        given: dict[str, Any] = {"price": series.price, "roll_gap": series.roll_gap}
        if series.book is None:
            given |= vars(series.bars)
        else:
            given |= {name: getattr(series.book, name)[:, : self.levels] for name in BOOK_FIELDS}
            given["trade_size"] = series.book.trade_size
        if "membership" in self.blocks:
            given["member"] = np.broadcast_to(1.0, len(series)) if series.member is None else series.member * 1.0
        extra = with_indicators(series, self.categories).extra
        given["extra"] = np.array([extra[name] for name in self.extra]).reshape(-1, len(series)).T
        return {name: np.broadcast_to(0.0, len(series)) if values is None else values for name, values in given.items()}

    def labels(self, groups: list[str]) -> dict[str, np.ndarray]:
        """For instruments of these `groups`: which share one, and whether training knew it."""
        known = np.array([[group == name for name in self.groups] for group in groups], float).reshape(len(groups), -1)
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        return {"group": first[group], "known_group": known, "benchmark": np.equal(groups, BENCHMARK)}

    def start(self, *instruments: int) -> BlockState:
        """For one instrument, or with a leading axis of that many `instruments`."""
        state: BlockState = {}
        for block in map(BLOCKS.__getitem__, self.blocks):
            own = zeros_of(partial(block.start, self, *instruments * block.across))
            state |= own if block.across else {k: np.tile(v, instruments + (1,) * v.ndim) for k, v in own.items()}  # type: ignore[misc]
        return state

    def step(self, state: BlockState, row: Row) -> tuple[BlockState, Observation]:
        """Take in a row, or a moment's rows with their `labels` and whether each is `present`.

        There, an instrument without a row keeps its state. One that is not yet warmed up, or has gone quiet, is not
        `active`: it has no part in the features of the others, and a volatility of 0.
        """
        xs: list[jax.Array] = []
        many, row = "present" in row, row | {"time": jnp.broadcast_to(row["time"], row["price"].shape)}
        if self.signals:
            for name, names in (("signals", self.signals), ("extra", self.learned)):
                row[name] = row["extra"][..., np.array([self.extra.index(own) for own in names], int)]
        for block in map(BLOCKS.__getitem__, self.blocks):
            own = state if block.across else {name: state[name] for name in block.start(self)}
            if block.across or not many:
                new, x, shared = block.step(self, own, row)
            else:
                new, x, shared = jax.vmap(partial(block.step, self))(own, row)
                new = jax.vmap(pick)(row["present"], new, own)
            state, row = state | new, row | shared
            if many and not xs:
                row["active"] = (state["count"] > self.warm_up) & (row["time"] - state["time"] <= self.stale)
            xs.append(x)
        x = jnp.clip(jnp.concatenate([x for x in xs if x.size] or xs[:1], -1), -_LIMIT, _LIMIT).astype(jnp.float32)
        volatility = row["volatility"] * row["active"] if many else row["volatility"]
        return state, Observation(x, volatility, row["gap"], *map(row.get, ("factors", "risk", "exposures")))

    def history(self, data: Series | Pool, device: Device | None = None) -> Observation:
        """`step` over every moment. One instrument takes a faster path, and its features can stay on `device`."""
        pool = data if isinstance(data, Pool) else Pool(data)
        each = [self.columns(series) | {"clock": self._clock(series)} for series in pool.series]
        columns = {name: join(one[name] for one in each) for name in each[0]}

        scan = tuned(_scan, host(), 1, plain_sums=True)

        def chunk(state: BlockState, rows: Ints) -> tuple[BlockState, Observation]:
            count_up(len(rows))
            return scan(self, state, {"time": pool.time[rows]} | {name: own[rows] for name, own in columns.items()})

        with exact_on_host(), progress.task("Computing the features", len(pool.time)) as count_up:
            if self.kind == "portfolio":
                return self._over_moments(pool, columns, count_up)
            return in_chunks(chunk, self.start(), len(pool), _CHUNK, device)[1]

    def _clock(self, series: Series) -> Ints:
        return wall_clock(series.time, self.zone or series.zone) if self.interval else series.time

    def _over_moments(self, pool: Pool, columns: dict[str, np.ndarray], count_up: Callable[[int], None]) -> Observation:
        def pieces() -> Iterator[tuple[Ints, Observation]]:
            state, labels = self.start(len(pool.series)), self.labels([spec.asset_class for spec in pool.specs])
            for time, grid in pool.grids(range(len(pool.time))):
                rows = {"time": time, "present": grid >= 0} | {
                    name: gathered(grid, own) for name, own in columns.items()
                }
                state, observed = tuned(_scan, host(), 1)(self, state, rows, labels)
                count_up(len(time))
                yield grid, observed

        return scattered(len(pool), pieces())


def _users(each: Sequence[Series], train: Sequence[range]) -> dict[str, Any]:
    """Only the categories that each instrument's rows `train` show get a feature, so no later one changes the model."""
    kept = commonest(series.take(slice(rows.stop)).categories for series, rows in zip(each, train, strict=True))
    return {"extra": (*each[0].extra, *map(indicator_name, kept)), "categories": kept}


def _scan(features: Features, state: BlockState, rows: Row, fixed: Row | None = None) -> tuple[BlockState, Observation]:
    return jax.lax.scan(lambda state, row: features.step(state, row | (fixed or {})), state, rows)
