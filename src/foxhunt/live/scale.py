"""One instrument's scale of prices, kept steady while its vendor adjusts them for dividends, splits and rolls."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foxhunt.data.real_prices import actions, as_traded
from foxhunt.data.revisions import compare_prices
from foxhunt.data.roles import PRICES
from foxhunt.data.series import Series, stamps

SCALED = (*PRICES, "volume", "spread", "shares", "adjustment")
"""The fields of a bar that `PriceScale.next_row` reads or sets."""
_RECENT = 8


@dataclass(frozen=True)
class PriceScale:
    """An agent counts in units that no split changes, at prices `as_traded`. This leads from a row's own to those."""

    factor: float = 1.0
    """The last row's adjusted price over its real one."""
    shares: float = 1.0
    """The real shares that a unit is."""
    shift: float = 0.0
    """By how much the vendor has moved the last price since it was seen."""
    recent: tuple[float, ...] = ()
    """The latest closes, as the agent counts them."""
    times: tuple[int, ...] = ()
    """Of those."""

    def next_row(self, bar: dict[str, float], time: int, factor: float) -> "PriceScale":
        """Change `bar` to the agent's scale. `factor` is its own, or NaN if its prices are real."""
        split, dividend = (1.0, 0.0) if factor != factor else map(float, actions(np.array(factor / self.factor)))
        shares = self.shares * split
        if (scale := shares / (factor if factor == factor else 1)) != 1:
            bar |= {name: bar[name] * scale for name in PRICES}
            bar |= {"volume": bar["volume"] / shares, "spread": bar["spread"] * shares}
        bar["shares"], bar["adjustment"] = shares, self.shift - dividend * sum(self.recent[-1:])
        latest = (*self.recent[1 - _RECENT :], bar["close"]), (*self.times[1 - _RECENT :], time)
        return PriceScale(factor if factor == factor else self.factor, shares, 0.0, *latest)

    def next_rows(self, given: Series, last: int | None, warn: Callable[[str], None]) -> tuple["PriceScale", Series]:
        """A history on the agent's scale, which may overlap the rows that it has seen, up to the time `last`."""
        if given.bars is None:
            return self, given
        series = given if given.factor is None else as_traded(given)
        first = 0 if last is None else int(given.time.searchsorted(last, "right"))
        shares = np.ones(len(series)) if series.shares is None else series.shares
        factor = np.ones(len(series)) if given.factor is None else given.factor
        scale, shift = self.shares / shares[max(first - 1, 0)], self.shift
        _, then, now = np.intersect1d(np.array(self.times, np.int64), given.time[:first], return_indices=True)
        if len(now):
            change = compare_prices(np.array(self.recent)[then], series.price[now] * scale, given.unadjusted is None)
            scale, shift = scale / change.ratio, change.shift
            if change.revised is not None:
                when = stamps(series.time[now[[change.revised]]], series.zone)[0]
                warn(f"The move of {given.source.symbol or 'the price'} at {when} was revised. The old one is kept.")
        elif self.recent and not first and given.factor is not None:
            split, dividend = map(float, actions(factor[0] / self.factor))
            scale, shift = scale * split, shift - dividend * self.recent[-1]
        series = _scaled(series, shares, scale)
        if first == len(series):
            return replace(self, factor=float(factor[-1]), shares=float(scale * shares[-1]), shift=float(shift)), series
        if shift and given.unadjusted is None:
            gap = np.zeros(len(series)) if series.roll_gap is None else series.roll_gap.copy()
            gap[first] += shift
            series = replace(series, roll_gap=gap)
        latest = (tuple(own[-_RECENT:].tolist()) for own in (series.price, series.time))
        return PriceScale(float(factor[-1]), float(scale * shares[-1]), 0.0, *latest), series


def _scaled(series: Series, shares: np.ndarray, scale: float) -> Series:
    if scale == 1 or series.bars is None:
        return series
    powers = {name: -1 if name == "volume" else 1 for name, values in vars(series.bars).items() if values is not None}
    bars = replace(series.bars, **{name: getattr(series.bars, name) * scale**power for name, power in powers.items()})
    gap = None if series.roll_gap is None else series.roll_gap * scale
    return replace(series, price=series.price * scale, bars=bars, roll_gap=gap, shares=shares * scale)
