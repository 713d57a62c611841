"""Scoring every possible term at once, from sums over the bins of each feature, to draw up a shortlist."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from foxhunt.core.devices import Device
from foxhunt.core.threads import parallel_map
from foxhunt.data.series import Floats
from foxhunt.features.feature import Feature
from foxhunt.forecaster.sparse.sums import Candidates, CarrierSums, DeviceSums, HostSums
from foxhunt.forecaster.sparse.terms import CONSTANT, RegressionTerms

_QUANTILES = (0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)
_CALENDAR_BINS = 144
_SAMPLE = 20_000
_SHORTLIST = 160
_STEPS = 5
"""How many independent tests a feature's steps amount to. Its stretches with two ends count as twice its bins."""
_LEAST_DIFFERENCE = 4.0
"""The squared t-statistic that the two sides of a gate would need to differ by, if it were the only one tried."""
_FAR = 100.0
"""Beyond any feature's value."""


class Shortlist(NamedTuple):
    terms: RegressionTerms
    rivals: Floats
    """For each term, about how many independent ones of its family were tried."""
    t: Floats


class Search:
    """The terms that can be made of the features `x`. The calendar only gates, and a constant feature does nothing."""

    def __init__(self, x: np.ndarray, features: Sequence[Feature], device: Device) -> None:
        sample = x[np.random.default_rng(0).permutation(len(x))[:_SAMPLE]]
        self.x, self.gates = x, np.flatnonzero(np.ptp(sample, axis=0) > 0).tolist()
        columns = np.array([gate for gate in self.gates if not features[gate].calendar], np.intp)
        centres = sample.mean(0) * [feature.sign > 0 for feature in features]
        self.carriers, self.centres = np.append(columns, CONSTANT), np.append(centres[columns], 0)
        ordered = np.sort(sample.T)
        self.edges = [_edges(ordered[gate], features[gate].calendar) for gate in self.gates]
        candidates = Candidates(self.carriers, self.centres, self.gates, self.edges)
        self.sums = HostSums(x, candidates) if device.platform == "cpu" else DeviceSums(x, candidates, device)
        self.firsts, sizes = candidates.firsts, np.diff(candidates.firsts)
        self.alike = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
        """The places of gates with equally many bins, which are scored together."""

    def shortlist(self, link: CarrierSums, noise: CarrierSums) -> Shortlist:
        """The terms with the most evidence. `link` sums the moves, and `noise` their variances, with power 2."""
        count = len(self.carriers)
        t = link.by_slope / np.sqrt(noise.by_slope + 1e-30)
        alone = RegressionTerms.of(carrier=self.carriers, centre=self.centres, inside=1, outside=1)
        one, other = np.triu_indices(count - 1)
        level = -self.centres[other]
        pairs = {"carrier": self.carriers[one], "centre": self.centres[one], "gate": self.carriers[other]}
        products = RegressionTerms.of(**pairs, inside=level, outside=level, slope=1)
        lists = [
            Shortlist(alone, np.full(count, count), t[-1]),
            Shortlist(products, np.full(len(one), len(one)), t[one, other]),
            *parallel_map(partial(self._best_steps, link.by_bin, noise.by_bin), self.alike),
        ]
        return best_of(lists, _SHORTLIST)

    def _best_steps(self, link: np.ndarray, noise: np.ndarray, places: np.ndarray) -> Shortlist:
        """For each gate and carrier, the best stretch of bins: to keep, to leave out, or to set against the rest."""
        edges, count = np.array([self.edges[place] for place in places]), len(self.carriers)
        bins = edges.shape[1] - 1
        own, (low, high) = self.firsts[places, None] + np.arange(bins), _stretches(bins)
        link, noise = (np.pad(sums[own].cumsum(1).mT.reshape(-1, bins), ((0, 0), (1, 0))) for sums in (link, noise))
        total = noise[:, -1:] + 1e-30
        link, noise = (link / np.sqrt(total)).astype(np.float32), (noise / total).astype(np.float32)
        within, share = (sums.take(high, 1) - sums.take(low, 1) for sums in (link, noise))
        tests = len(self.gates) * np.where(low == 0, _STEPS, 2 * (bins + 1))
        chance = 2 * np.log(tests, dtype=np.float32)
        lead = (within - share * link[:, -1:]) ** 2 / (share * (1 - share) + 1e-5) - chance

        # A gate must make a difference itself, or one good carrier would pass behind any that is nearly always open.
        kinds, at = np.full(lead.shape, 2, np.int8), np.divmod(np.flatnonzero(lead > _LEAST_DIFFERENCE), len(low))
        kept, left = within[at] ** 2 / (share[at] + 1e-5), (link[at[0], -1] - within[at]) ** 2 / (1 - share[at] + 1e-5)
        leads = np.stack([kept - chance[at[1]], left - chance[at[1]], lead[at]])
        kinds[at], lead[at] = leads.argmax(0), leads.max(0)
        stretch, each = lead.argmax(1), np.arange(len(lead))
        kind, (of, by) = kinds[each, stretch], np.divmod(each, count)
        outside = np.choose(kind, [0, 1, -share[each, stretch]])
        gate = {
            "gate": np.take(self.gates, places[of]),
            "low": edges[of, low[stretch]],
            "high": edges[of, high[stretch]],
        }
        inside = np.choose(kind, [1, 0, 1 + outside])
        terms = RegressionTerms.of(
            carrier=self.carriers[by], centre=self.centres[by], **gate, inside=inside, outside=outside
        )
        rivals = tests[stretch] * np.where(terms.carrier == CONSTANT, 1, count)
        return Shortlist(terms, rivals, np.sqrt(np.maximum(lead[each, stretch] + chance[stretch], 0)))


def best_of(lists: Sequence[Shortlist], count: int) -> Shortlist:
    rivals, t = (np.concatenate(parts) for parts in zip(*(each[1:] for each in lists), strict=True))
    best = np.argsort(2 * np.log(rivals) - t**2, kind="stable")[:count]
    return Shortlist(RegressionTerms.joined(*(each.terms for each in lists)).take(best), rivals[best], t[best])


def _edges(ordered: np.ndarray, calendar: bool) -> np.ndarray:
    """Each lies halfway between two values that occur, so that rounding does not decide which side one is on."""
    values = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if calendar:
        cuts = np.arange(0, len(values), -(-len(values) // _CALENDAR_BINS))[1:]
    else:
        cuts = np.unique(np.clip(values.searchsorted(np.quantile(ordered, _QUANTILES)), 1, len(values) - 1))
    return np.concatenate([[-_FAR], (values[cuts - 1] + values[cuts]) / 2, [_FAR]]).astype(np.float32)


@cache
def _stretches(bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Those that reach the last bin are left out, since they are the rest of one that starts at the first."""
    return np.triu_indices(bins, 1)  # type: ignore[return-value]
