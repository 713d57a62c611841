"""Dealing the channels among the horizons by their time constants."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

PADDING = -1


class Buckets(NamedTuple):
    """Bucket 0 holds the fastest channels and serves the shortest horizon. No channel is ever moved."""

    bucket_of: Int[Array, " channels"]
    channels_in_bucket: Int[Array, "buckets widest"]
    """Each bucket's channels, fastest first, then PADDING."""
    bounds: Float[Array, "buckets 2"]
    """The lowest and highest log tau."""

    @property
    def own(self) -> Bool[Array, "buckets channels"]:
        return self.bucket_of == jnp.arange(len(self.bounds))[:, None]

    def mean(self, values: Float[Array, " channels"]) -> Float[Array, " buckets"]:
        """The mean over all the channels of each bucket."""
        real = self.channels_in_bucket != PADDING
        return jnp.where(real, values[self.channels_in_bucket], 0).sum(1) / real.sum(1)

    def spread(self, values: Float[Array, " channels"]) -> Float[Array, "buckets 3"]:
        """The least, median and greatest value of each bucket."""
        real = self.channels_in_bucket != PADDING
        table = values[self.channels_in_bucket]
        rising = jnp.sort(jnp.where(real, table, jnp.inf), 1)
        median = jnp.take_along_axis(rising, real.sum(1, keepdims=True) // 2, 1)[:, 0]
        return jnp.stack([rising[:, 0], median, jnp.where(real, table, -jnp.inf).max(1)], 1)


def form_buckets(log_tau: Float[Array, " channels"], count: int) -> Buckets:
    """Equal shares of the channels in order of tau, ties by index; the first buckets take what is left over.

    With Q1 and Q3 a bucket's quartiles and slack = sqrt(Q3 / Q1), its bounds are Q1 / slack and Q3 * slack.
    """
    channels = len(log_tau)
    sizes = channels // count + (np.arange(count) < channels % count)
    first = np.cumsum(sizes) - sizes
    order = jnp.argsort(log_tau, stable=True)
    place = np.arange(sizes[0])
    table = jnp.where(place < sizes[:, None], order[np.minimum(first[:, None] + place, channels - 1)], PADDING)
    bucket_of = jnp.asarray(np.repeat(np.arange(count, dtype=np.int32), sizes))[jnp.argsort(order)]
    q1, q3 = log_tau[order[first + sizes // 4]], log_tau[order[first + 3 * sizes // 4]]
    slack = (q3 - q1) / 2
    return Buckets(bucket_of, table, jnp.stack([q1 - slack, q3 + slack], 1))
