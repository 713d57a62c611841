"""The sums over all training rows that the search for terms needs. NumPy makes them on a CPU, and JAX on a GPU."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.sparse import csc_array

from foxhunt.core.devices import Device, tuned
from foxhunt.core.threads import map_slices
from foxhunt.data.series import Floats, Ints
from foxhunt.forecaster.sparse.terms import RegressionTerms

CHUNK = 8192
_BLOCK = 2**15
_BINS_AT_ONCE, _TERMS_AT_ONCE = 2048, 192
"""Their numbers are filled up to multiples of these, so that all folds share one compiled program."""


class Candidates(NamedTuple):
    """What terms can be made of."""

    carriers: Ints
    """Columns of the features. The last is `CONSTANT`."""
    centres: Floats
    gates: list[int]
    edges: list[np.ndarray]
    """Of each gate's bins."""

    @property
    def firsts(self) -> Ints:
        """Bins are numbered through all the gates. This is each gate's first, and then their count."""
        return np.cumsum([0, *(len(edges) - 1 for edges in self.edges)])


class CarrierSums(NamedTuple):
    """Of some value of each row and carrier. The last axis is of carriers."""

    by_bin: Floats
    by_slope: Floats
    """Weighted by each carrier in turn."""

    def __add__(self, other: "CarrierSums") -> "CarrierSums":  # type: ignore[override]
        return CarrierSums(self.by_bin + other.by_bin, self.by_slope + other.by_slope)


class Moments(NamedTuple):
    gram: Floats
    """The terms' sums of products with each other."""
    link: Floats
    """And with the move."""
    variance: Floats
    """Of `link`."""


class HostSums:
    """Over rows of the features `x`. Every `value` and `move` has an entry for each row of `x`."""

    def __init__(self, x: np.ndarray, candidates: Candidates) -> None:
        self.x, self.candidates, self.firsts = x, candidates, candidates.firsts
        self.bins = np.concatenate([*map_slices(self._bins, range(len(x)), 4 * CHUNK)])

    def _bins(self, part: slice) -> np.ndarray:
        """For each row and gate, the bin that it falls in."""
        gated = zip(self.x[part].T[self.candidates.gates], self.candidates.edges, strict=True)
        own = np.array([(values > edges[1:-1, None]).sum(0, np.uint8) for values, edges in gated])
        return np.add(own.T, self.firsts[:-1], dtype=np.int16, order="C")

    def carried(self, rows: range, value: Floats, power: int) -> CarrierSums:
        """Of `value` times each carrier to this `power`."""

        def own(part: slice) -> tuple[np.ndarray, ...]:
            carried = self.x[part].take(self.candidates.carriers, 1)
            carried[:, -1] = 1
            carried -= self.candidates.centres.astype(np.float32)
            carried **= power
            weighted, bins = carried * value[part, None].astype(np.float32), self.bins[part].ravel()
            starts = self.bins.shape[1] * np.arange(len(carried) + 1, dtype=np.int32)
            member = csc_array((np.ones(len(bins), np.float32), bins, starts), (self.firsts[-1], len(carried)))
            return member @ weighted, carried.T @ weighted

        return CarrierSums(*added(map_slices(own, rows, CHUNK)))

    def moments(self, rows: range, terms: RegressionTerms, move: Floats) -> Moments:
        def own(part: slice) -> tuple[np.ndarray, ...]:
            values, moves = terms.columns(self.x[part]), move[part].astype(np.float32)
            return values @ values.T, values @ moves, values**2 @ moves**2

        return Moments(*added(map_slices(own, rows, CHUNK)))

    def expected(self, rows: range, terms: RegressionTerms, weights: Floats) -> np.ndarray:
        """At each row, the terms' sum by `weights`."""
        own = weights.astype(np.float32)
        return np.concatenate([*map_slices(lambda part: own @ terms.columns(self.x[part]), rows, CHUNK)])


class DeviceSums:
    """The twin of `HostSums`. It sums over bins with a dense product, which is slower on a CPU and far faster here."""

    def __init__(self, x: np.ndarray, candidates: Candidates, device: Device) -> None:
        self.candidates, self.device = candidates, device
        self.blocks = [
            jax.device_put(_filled(x[first:][:_BLOCK], _BLOCK), device) for first in range(0, len(x), _BLOCK)
        ]
        centres = np.zeros(x.shape[1] + 1, np.float32)
        centres[candidates.carriers] = candidates.centres
        low = np.concatenate([np.append(-np.inf, edges[1:-1]) for edges in candidates.edges], dtype=np.float32)
        high = np.concatenate([np.append(edges[1:-1], np.inf) for edges in candidates.edges], dtype=np.float32)
        gate = np.repeat(np.array(candidates.gates, np.int32), np.diff(candidates.firsts))
        self.layout = jax.device_put((centres, *(_filled(own, _BINS_AT_ONCE) for own in (gate, low, high))), device)

    def carried(self, rows: range, value: Floats, power: int) -> CarrierSums:
        by_bin, by_slope = added(self._each(_carried, rows, value, np.bool_(power == 2), *self.layout))
        own = self.candidates.carriers
        return CarrierSums(by_bin[: self.candidates.firsts[-1], own], by_slope[np.ix_(own, own)])

    def moments(self, rows: range, terms: RegressionTerms, move: Floats) -> Moments:
        gram, link, variance = added(self._each(_moments, rows, move, self._sent(terms)))
        own = slice(len(terms.gate))
        return Moments(gram[own, own], link[own], variance[own])

    def expected(self, rows: range, terms: RegressionTerms, weights: Floats) -> np.ndarray:
        given, expect = self._sent((terms, weights.astype(np.float32))), tuned(_expected, self.device, 0)
        return np.concatenate(jax.device_get([expect(x, *given) for x in self.blocks]))[rows.start : rows.stop]

    def _sent(self, by_term: Any) -> Any:
        return jax.device_put(jax.tree.map(lambda own: _filled(own, _TERMS_AT_ONCE), by_term), self.device)

    def _each(self, function: Callable[..., Any], rows: range, value: Floats, *given: Any) -> list[Any]:
        """`function` of each block that `rows` reach into, with the value and the weight 0 at its other rows."""
        marks = np.zeros((2, len(self.blocks) * _BLOCK), np.float32)
        marks[0, rows.start : rows.stop], marks[1, rows.start : rows.stop] = value[rows.start : rows.stop], 1
        own, compiled = marks.reshape(2, -1, _BLOCK), tuned(function, self.device, 0)
        reached = range(rows.start // _BLOCK, -(-rows.stop // _BLOCK))
        with jax.default_matmul_precision("highest"):
            return jax.device_get([compiled(self.blocks[block], *own[:, block], *given) for block in reached])


def added(parts: Iterable[Sequence[np.ndarray]]) -> list[Floats]:
    """The float64 sum of all parts' first arrays, that of their second ones, and so on."""
    totals: Iterable[Any] = repeat(np.float64(0))
    for part in parts:
        totals = list(map(np.add, totals, part))
    return list(totals)


def _filled(array: np.ndarray, multiple: int) -> np.ndarray:
    lacking = -len(array) % multiple
    return np.concatenate([array, np.zeros((lacking, *array.shape[1:]), array.dtype)]) if lacking else array


def _carried(
    x: Array, value: Array, _: Array, squared: Array, centres: Array, gate: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    carried = jnp.column_stack([x, jnp.ones(len(x), x.dtype)]) - centres
    carried = jnp.where(squared, carried**2, carried)
    weighted, member = carried * value[:, None], (x[:, gate] > low) & (x[:, gate] <= high)
    return member.T.astype(x.dtype) @ weighted, carried.T @ weighted


def _moments(x: Array, move: Array, weight: Array, terms: RegressionTerms) -> tuple[Array, Array, Array]:
    values = terms.values(x, jnp) * weight[:, None]
    return values.T @ values, move @ values, move**2 @ values**2


def _expected(x: Array, terms: RegressionTerms, weights: Array) -> Array:
    return (terms.values(x, jnp) * weights).sum(1)
