"""Buckets and the four controllers, on cases small enough to work out on paper."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from foxhunt.forecaster import controllers
from foxhunt.forecaster.buckets import PADDING, form_buckets
from foxhunt.forecaster.controllers import NEVER, Settling, Vitals
from foxhunt.forecaster.ensemble import blank
from foxhunt.forecaster.settings import ForecasterSettings

buckets_of = jax.jit(form_buckets, static_argnums=1)
ON, OFF = jnp.array(True), jnp.array(False)


def network_of(value, channels=6):
    settings = ForecasterSettings(channels=channels, embedding=2, head_width=2)
    return jax.tree.map(lambda leaf: np.full_like(leaf[0], value), blank(settings, 3).networks)


@pytest.mark.parametrize(("channels", "sizes"), [(128, [43, 43, 42]), (10, [3, 3, 2, 2]), (2, [1, 1]), (5, [5])])
def test_buckets_are_equal_shares_in_order_of_tau(channels, sizes):
    log_tau = np.random.default_rng(0).normal(size=channels).astype(np.float32)
    bucket_of, table, _ = jax.device_get(buckets_of(log_tau, len(sizes)))
    assert np.bincount(bucket_of).tolist() == sizes
    assert table[table != PADDING].tolist() == np.argsort(log_tau).tolist()
    for bucket, row in enumerate(table):
        assert sorted(row[: sizes[bucket]]) == np.flatnonzero(bucket_of == bucket).tolist()


def test_ties_go_by_index():
    assert buckets_of(jnp.zeros(128), 3).bucket_of.tolist() == [0] * 43 + [1] * 43 + [2] * 42
    assert buckets_of(jnp.array([1.0, 0, 1, 1, 0, 1]), 3).bucket_of.tolist() == [1, 0, 1, 2, 0, 2]


def test_bounds_are_the_quartiles_with_slack():
    # With tau = 1 ... 128 the quartiles are the 11th and 33rd of a bucket of 43, and the 11th and 32nd of one of 42.
    log_tau = np.log(np.random.default_rng(0).permutation(128) + 1)
    buckets = buckets_of(log_tau, 3)
    q1, q3 = np.array([11, 54, 97]), np.array([33, 76, 118])
    slack = np.sqrt(q3 / q1)
    np.testing.assert_allclose(np.exp(buckets.bounds), np.stack([q1 / slack, q3 * slack], 1), rtol=1e-5)
    np.testing.assert_allclose(np.exp(buckets.spread(log_tau)), [[1, 22, 43], [44, 65, 86], [87, 108, 128]], rtol=1e-5)


def settled_after(moves, rates):
    """The first window after which Controller A fires, or None."""
    position, direction = np.zeros(4, np.float32), np.array([1, -1, 1, 0.5], np.float32)
    settling, advance = Settling.start(position), jax.jit(Settling.after_window)
    for window, (move, rate) in enumerate(zip(moves, rates, strict=True), 1):
        position = position + np.float32(move) * direction
        settling = advance(settling, position, np.float32(rate))
        if settling.settled:
            return window
    return None


def test_a_fires_on_a_settling_series_after_two_quiet_windows():
    # The signal halves once motion stops: 1, 1, 1, 0.5, 0.25, 0.125. The last two are below 1/e.
    assert settled_after([1, 1, 1, 0, 0, 0, 0], [1] * 7) == 6
    assert settled_after(0.8 ** np.arange(20), [1] * 20) is not None


def test_a_holds_on_a_moving_series_a_short_pause_and_a_falling_schedule():
    assert settled_after(1 + 0.1 * np.random.default_rng(0).normal(size=40), [1] * 40) is None
    assert settled_after([1, 1, 0, 0, 1, 1, 0, 0, 1], [1] * 9) is None
    assert settled_after(0.8 ** np.arange(20), 0.8 ** np.arange(20)) is None


def test_b_clamps_each_tau_to_its_own_bucket_and_leaves_a_nan():
    buckets = buckets_of(jnp.arange(6.0), 3)
    np.testing.assert_array_equal(buckets.bounds, [[-0.5, 1.5], [1.5, 3.5], [3.5, 5.5]])
    wild = eqx.tree_at(lambda n: n.cell.log_tau, network_of(1), jnp.array([-9, 9, -9, 2.5, np.nan, 9]))
    clamped, count = controllers.clamp_taus(wild, buckets, ON)
    np.testing.assert_array_equal(clamped.cell.log_tau, [-0.5, 1.5, 1.5, 2.5, np.nan, 5.5])
    assert count == 4
    assert np.isnan(buckets.spread(clamped.cell.log_tau)[2, 2])
    np.testing.assert_array_equal(controllers.clamp_taus(wild, buckets, OFF)[0].cell.log_tau, wild.cell.log_tau)


def test_c_compares_each_heads_signal_to_noise_with_their_mean():
    def per_head(*values):
        return jax.tree.map(lambda leaf: (leaf.T * np.float32(values)).T, network_of(1).heads)

    # A mean of 1 and a mean square of 1 + variance, with variances 1, 4 and 16.
    np.testing.assert_allclose(controllers.signal_to_noise(per_head(1, 1, 1), per_head(2, 5, 17)), [1, 0.5, 0.25])
    np.testing.assert_allclose(controllers.head_scales(jnp.array([0.3, 0.2, 0.1])), [1.5, 1, 0.5], rtol=1e-6)
    np.testing.assert_allclose(controllers.head_scales(jnp.array([1.0, 0, 0])), [2, 0.5, 0.5])
    np.testing.assert_allclose(controllers.head_scales(jnp.zeros(3)), [1, 1, 1])


def test_d_averages_every_channel_of_a_bucket():
    buckets = buckets_of(np.random.default_rng(1).normal(size=128), 3)
    weights = jax.jit(jax.vmap(buckets.mean))(np.eye(128, dtype=np.float32))
    np.testing.assert_allclose(weights, np.eye(3)[buckets.bucket_of] / [43, 43, 42], rtol=1e-6)


@jax.jit
def watch(magnitudes):
    """Controller D over windows of 10 steps."""
    buckets = form_buckets(jnp.arange(6.0), 3)

    def window(vitals, inputs):
        number, magnitude = inputs
        vitals = jax.lax.fori_loop(0, 10, lambda _, v: v.after_step(buckets, magnitude), vitals)
        return vitals.prescribe(10, 10 * number)[0], None

    return jax.lax.scan(window, Vitals.start(3), (1 + jnp.arange(len(magnitudes)), magnitudes))[0].event_steps


def test_d_widens_then_revives_then_warns_once_and_only_the_dead_bucket():
    magnitudes = np.ones((9, 6), np.float32)
    magnitudes[1:, 2:4] = 0
    # Half of the last bucket falls silent, which leaves it above 1/e.
    magnitudes[1:, 4] = 0
    assert watch(magnitudes).tolist() == [[NEVER] * 3, [30, 40, 50], [NEVER] * 3]
    magnitudes[3:, 2:4] = 5
    assert watch(magnitudes)[1].tolist() == [30, NEVER, NEVER]


def test_widening_halves_the_lower_bound_and_doubles_the_upper():
    buckets = buckets_of(jnp.arange(6.0), 3)
    wider = controllers.widen(buckets, jnp.array([False, True, False]))
    np.testing.assert_allclose(np.exp(wider.bounds - buckets.bounds), [[1, 1], [0.5, 2], [1, 1]], rtol=1e-6)
