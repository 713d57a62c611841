"""The forecaster as a whole. All data here has one shape and one set of settings, so that it compiles once."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from markets import book, examples
from scipy.signal import lfilter

from foxhunt.core.errors import ConfigError, TrainingError
from foxhunt.data.load import load
from foxhunt.data.series import Book, Series
from foxhunt.features.feature import Observation
from foxhunt.features.feature_set import Features
from foxhunt.forecaster import ensemble as forecaster
from foxhunt.forecaster.batches import gather, held_out, training_rows
from foxhunt.forecaster.controllers import NEVER
from foxhunt.forecaster.learner import ForecastLearner
from foxhunt.forecaster.network import elapsed
from foxhunt.forecaster.phases import REASONS
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.forecaster.skill import score_forecasts
from foxhunt.training.compilation import Placement, compile_programs
from foxhunt.training.splits import SplitSettings, walk_forward
from foxhunt.training.trainer import Trainer, Watcher

ROWS = 20_000
SETTINGS = ForecasterSettings(
    horizons=(2, 5, 12), members=2, channels=14, embedding=8, knots=2, head_width=4, streams=32, sequence=8, epochs=20,
    steps_per_epoch=25, tau_range=(0.3, 100), ample_rows=0,
)  # fmt: skip
FEATURES = Features(("floored_volatility", "book", "volatility_ratios"), "book", levels=1)
FOLDS = walk_forward(ROWS, SplitSettings(folds=2), 12)
DEVICE = jax.devices()[0]


class Recorder(Watcher):
    def epoch(self, stage, done, epochs, health, group, states):
        self.health = health


def fit(observed, price, seed=0):
    recorder = Recorder()
    trainer = Trainer([DEVICE], recorder, group=1)
    prepared = forecaster.prepare(SETTINGS, examples(observed, price), FOLDS, seed, DEVICE, FEATURES.described)
    return forecaster.train(prepared, trainer), recorder.health


def forecast(ensemble, observed, stop=ROWS, cross_fit=None):
    return forecaster.forecast(SETTINGS, ensemble, observed, stop, DEVICE, cross_fit)


def scores(ensembles, observed, price):
    parts = [forecast(e, observed).probabilities for e in ensembles]
    return score_forecasts(SETTINGS, examples(observed, price), FOLDS, parts)["horizons"]


def planted(seed=0):
    """The drift is a fading memory of the first feature, so one row's features tell little of it."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, len(FEATURES.names))).astype(np.float32)
    price = np.cumsum(lfilter([0, 0.2], [1, -0.9], x[:, 0]) + rng.normal(size=ROWS))
    return Observation(x, np.ones(ROWS), rng.choice([0, 0.5, 0.7], ROWS)), price


def assert_identical(a, b):
    jax.tree.map(np.testing.assert_array_equal, a, b)


@pytest.fixture(scope="module")
def trained():
    return fit(*planted())


class OneMember:
    """The first member, driven epoch by epoch."""

    def __init__(self, observed, price):
        self.learner, members, data = forecaster.prepare(
            SETTINGS, examples(observed, price), FOLDS, 0, DEVICE, FEATURES.described
        )
        placement = Placement((DEVICE,), 1)
        self.member, self.data = (
            placement.shard(jax.tree.map(lambda leaf: leaf[:1], members)),
            placement.replicate(data),
        )
        start, self.program = (future.result() for future in compile_programs(self.learner, members, data, placement))
        self.state = start(self.member, self.data)

    def epoch(self):
        with jax.transfer_guard("disallow"):
            self.state, health = self.program(self.state, self.member, self.data)
        return only(health)

    def reach_phase_two(self):
        while self.epoch()["phase"] == 1:
            pass
        return self

    def change(self, where, how):
        self.state = jax.device_put(eqx.tree_at(where, self.state, replace_fn=how), DEVICE)


def only(tree):
    return jax.tree.map(lambda leaf: np.array(leaf)[0], tree)


def test_it_learns_what_takes_memory(trained):
    for entry in scores(trained[0], *planted()):
        assert entry["forecaster"]["skill_interval"][0] > entry["linear"]["skill_interval"][1] > 0
        assert entry["forecaster"]["calibration_error"] < 0.03


def test_the_expected_move_has_the_right_size(trained):
    observed, price = planted()
    rows = np.array(FOLDS[1].test)[:-5]
    said, came = forecast(trained[0][1], observed).move[rows, 1], (price[rows + 5] - price[rows]) / 5**0.5
    assert said @ came / (said @ said) == pytest.approx(1, abs=0.2)


def test_a_random_walk_gives_no_skill_and_the_class_frequencies():
    rng = np.random.default_rng(0)
    bid = 1000 + np.cumsum(np.round(0.6 * rng.standard_t(3, ROWS)))
    series = book(bid, bid + 1, rng.integers(1, 99, (ROWS, 1)), np.cumsum(rng.integers(0, 10**9, ROWS)))
    observed = FEATURES.history(series)
    ensembles, _ = fit(observed, series.price)
    for entry in scores(ensembles, observed, series.price):
        low, high = entry["forecaster"]["skill_interval"]
        assert low <= 0 <= high
    for ensemble in ensembles:
        assert np.abs(forecast(ensemble, observed).probabilities - ensemble.frequencies).mean() < 0.003


def test_a_fold_learns_nothing_from_its_test_rows_on_and_repeats_its_bits(trained):
    (observed, price), (other, other_price), cut = planted(), planted(seed=1), FOLDS[0].test.start
    observed.x[cut:], observed.gap[cut:], observed.volatility[cut:] = other.x[cut:], 50, 9
    price[cut:] = other_price[cut:]
    first, second = fit(observed, price)[0]
    assert_identical(first, trained[0][0])
    assert not np.array_equal(second.networks.w_in, trained[0][1].networks.w_in)


def test_a_forecast_does_not_depend_on_later_rows_or_on_the_length(trained):
    ensemble, observed = trained[0][0], planted()[0]
    whole = forecast(ensemble, observed)
    observed.x[1501:], observed.gap[1501:] = 8, 1e4
    for stop in (1, 1024, 1501, ROWS):
        same = min(stop, 1501)
        assert_identical(*([part[:same] for part in one[:2]] for one in (forecast(ensemble, observed, stop), whole)))


def test_step_is_forecast_row_by_row(trained):
    ensemble, observed = trained[0][0], planted()[0]
    step, rows = partial(forecaster.step, SETTINGS, ensemble), (observed.x, observed.gap)
    stepped = jax.lax.scan(lambda state, row: step(state, *row), forecaster.start(ensemble), rows)[1]
    for ours, expected in zip(stepped[:2], forecast(ensemble, observed)[:2], strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-5)
    np.testing.assert_allclose(stepped.probabilities.sum(-1), 1, atol=1e-6)


def test_cross_fitting_gives_each_training_row_to_the_member_that_left_it_out(trained):
    ensemble, observed, fold = trained[0][0], planted()[0], FOLDS[0]
    crossed = forecast(ensemble, observed, cross_fit=fold).move
    np.testing.assert_array_equal(crossed[fold.train.stop :], forecast(ensemble, observed).move[fold.train.stop :])
    for member in range(2):
        twice = jax.tree.map(lambda leaf, member=member: leaf[[member, member]], ensemble.networks)
        alone, block = forecast(ensemble._replace(networks=twice), observed).move, held_out(fold, member, 2)
        np.testing.assert_allclose(crossed[block], alone[block], atol=1e-6)


def test_a_member_learns_every_label_but_those_that_touch_its_block_or_leave_the_part():
    settings, fold = SETTINGS.model_copy(update={"members": 3}), FOLDS[0]
    _, members, data = forecaster.prepare(settings, examples(*planted()), [fold], 0, DEVICE)

    @jax.jit
    @partial(jax.vmap, in_axes=(0, None, None))
    @partial(jax.vmap, in_axes=(None, 0, None))
    def visit(member, step, data):
        rows, limit, _ = training_rows(settings, member, step)
        return rows, gather(settings, member, data, rows, limit).targets.known[..., 2, 0]

    for index, (rows, known) in enumerate(zip(*jax.device_get(visit(members, jnp.arange(200), data)), strict=True)):
        block, row = held_out(fold, index, 3), np.arange(32, fold.train.stop - 12)
        allowed, learned = set(row[(row + 12 < block.start) | (row >= block.stop + 12)]), set(rows[:, 1::2][known > 0])
        assert not set(rows.ravel()) & set(block)
        assert learned <= allowed
        assert len(learned) > 0.99 * len(allowed)


def test_blank_has_the_shape_of_a_trained_ensemble(trained):
    def layout(tree):
        return jax.tree.map(lambda leaf: (type(leaf), leaf.shape, leaf.dtype), tree)

    assert layout(forecaster.blank(SETTINGS, len(FEATURES.names))) == layout(trained[0][0])


def test_what_ships_is_from_phase_two(trained):
    ensembles, health = trained
    assert (health["checkpoint_step"] > health["transition_step"]).all()
    assert len(set(health["transition_step"])) > 1
    for ensemble in ensembles:
        own = ensemble.bucket_of[:, None, :] == np.arange(3)[:, None]
        np.testing.assert_array_equal(ensemble.networks.heads.w_skip.any(-1), own)


def test_off_bucket_weights_stay_zero_and_taus_in_bounds_despite_momentum():
    one = OneMember(*planted())
    one.epoch()
    assert only(one.state.adam.mu.heads.w_skip)[..., 1:].all()
    at_transition = only(one.reach_phase_two().state.buckets)
    off, clamped = ~np.asarray(at_transition.own), 0
    for _ in range(16):
        state = only(one.state)
        for tree in (state.network, state.average, state.adam.mu, state.adam.nu):
            np.testing.assert_array_equal(tree.heads.w_skip.any(-1), ~off)
        low, high = state.buckets.bounds[at_transition.bucket_of].T
        assert ((low <= state.network.cell.log_tau) & (state.network.cell.log_tau <= high)).all()
        clamped += one.epoch()["taus_clamped"]
    assert clamped > 0


def test_c_scales_the_update_itself():
    one = OneMember(*planted()).reach_phase_two()
    state, member = jax.device_put(only((one.state, one.member)))

    @jax.jit
    def update(ratios, data):
        batch = gather(SETTINGS, member, data, *training_rows(SETTINGS, member, state.step)[:2])
        after, record = one.learner.step(
            state._replace(head_ratios=state.head_ratios._replace(value=ratios)), member, batch
        )
        return jax.tree.map(jnp.subtract, after.network, state.network), record["head_scale"]

    (even, ones), (uneven, scales) = (update(jnp.array(r), one.data) for r in ([1e4, 1e4, 1e4], [3e4, 2e4, 1e4]))
    np.testing.assert_allclose([ones, scales], [[1, 1, 1], [1.5, 1, 0.5]], rtol=1e-3)
    for a, b in zip(jax.tree.leaves(uneven.heads), jax.tree.leaves(even.heads), strict=True):
        assert np.abs(b).max() > 1e-5
        np.testing.assert_allclose(a.T, b.T * scales / ones, atol=3e-7)
    assert_identical((uneven.w_in, uneven.cell), (even.w_in, even.cell))


def test_d_finds_a_dead_bucket_widens_it_and_revives_it():
    one = OneMember(*planted()).reach_phase_two()
    before = one.epoch()
    dead = only(one.state.buckets.bucket_of) == 1
    # With no input, and Adam's steps brought to nothing by a huge second moment, the channels cannot recover alone.
    for part in (lambda n: n.w_in, lambda n: n.cell.w_rec, lambda n: n.cell.bias):
        one.change(lambda state, part=part: part(state.network), lambda leaf: leaf * ~dead)
        one.change(lambda state, part=part: part(state.adam.nu), lambda leaf: leaf + np.float32(1e12) * dead)
    for _ in range(5):
        if (health := one.epoch())["revived_step"][1] != NEVER:
            break
    assert health["widened_step"].tolist() == [NEVER, health["step"] - 25, NEVER]
    assert health["revived_step"].tolist() == [NEVER, health["step"], NEVER]
    np.testing.assert_allclose(health["tau_bounds"] / before["tau_bounds"], [[1, 1], [0.5, 2], [1, 1]], rtol=1e-5)
    state = only(one.state)
    for moment in (state.adam.mu, state.adam.nu):
        np.testing.assert_array_equal(moment.w_in.any(0), ~dead)
    assert np.abs(state.network.w_in[:, dead]).mean() > 0.1
    for _ in range(2):
        health = one.epoch()
    assert health["bucket_activity"][1] > 0.5 * before["bucket_activity"][1]
    assert (health["warned_step"] == NEVER).all()


def test_a_value_that_is_not_finite_stops_training_and_is_named():
    observed, price = planted()
    observed.x[::50] = np.nan
    with pytest.raises(TrainingError, match=r"forecaster stopped in epoch 1.*loss.*tau"):
        fit(observed, price)


@pytest.mark.long
def test_on_a_real_book_a_fires_and_d_raises_no_alarm(market_data):
    series = load(next((market_data / "books").glob("GOOG_2012*message*")))
    price, levels = series.price[:ROWS], Book(*(field[:ROWS] for field in vars(series.book).values()))
    observed = FEATURES.history(Series(series.time[:ROWS], price, series.source, book=levels))
    ensembles, health = fit(observed, price)
    assert {REASONS[reason] for reason in health["transition_reason"]} <= {"settled", "stalled"}
    assert (health["widened_step"] == NEVER).all()
    assert scores(ensembles, observed, price)[0]["forecaster"]["skill_interval"][0] > 0


@pytest.mark.parametrize(("kind", "dt"), [("log", [1, 1 + np.log(2), 1 + np.log(4)]), ("raw", [0, 1, 3]), ("unit", 1)])
def test_elapsed_time(kind, dt):
    np.testing.assert_allclose(elapsed(ForecasterSettings(elapsed=kind), jnp.array([0.0, 2, 6]), 2), dt, rtol=1e-6)


def test_the_cpu_scans_and_refuses_the_fused_kernel():
    cpu = jax.devices("cpu")[0]
    assert forecaster.recurrence_used(SETTINGS, cpu) == "scan"
    with pytest.raises(ConfigError, match="NVIDIA"):
        forecaster.recurrence_used(ForecasterSettings(kernel="fused"), cpu)


@pytest.mark.gpu
def test_a_gpu_takes_the_fused_kernel():
    assert forecaster.recurrence_used(SETTINGS, DEVICE) == "fused"


@pytest.mark.parametrize("horizons", [(1,), (2, 3, 5, 8, 13)])
def test_any_count_of_horizons_traces_with_every_switch_off(horizons):
    off = {name: False for name, value in SETTINGS if value is True}
    bare = {"embedding": 0, "dropout": 0, "averaging": 0, "auxiliary_horizons": (), "tau_rate": 0}
    settings = ForecasterSettings(horizons=horizons, **off, **bare)
    learner, members, data = forecaster.prepare(settings, examples(*planted()), FOLDS, 0, DEVICE, FEATURES.described)
    member = only(members)
    health = jax.eval_shape(lambda *given: learner.epoch(learner.start(*given), *given)[1], member, data)
    assert health["validation_skill"].shape == health["tau"].shape[:1] == (len(horizons),)


@pytest.mark.parametrize(
    ("changes", "stops"),
    [
        ({}, True),
        ({"phase": [1, 2, 2, 2]}, False),
        ({"stalled_epochs": [9, 9, 3, 4]}, False),
        ({"validation_skill": [[-1, -1]] * 2 + [[2, -9], [-1, -9]]}, False),
    ],
)
def test_training_stops_early_only_if_every_fold_has_long_had_no_skill_at_any_horizon(changes, stops):
    health = {"phase": [2] * 4, "stalled_epochs": [9, 9, 3, 5], "validation_skill": [[-1, -1]] * 3 + [[0.5, -1]]}
    health = {name: np.array(values) for name, values in (health | changes).items()}
    for allowed in (True, False):
        learner = ForecastLearner(ForecasterSettings(members=2, epochs=16, stop_early=allowed), "scan", 16, None)
        assert learner.is_finished(health) == (stops and allowed)
