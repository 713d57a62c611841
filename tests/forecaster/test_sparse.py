"""The sparse regression, on tables of features whose outcome is made to order."""

import numpy as np
import pytest
from scipy.signal import lfilter

from foxhunt.core.devices import find_devices, host
from foxhunt.features.feature import Feature
from foxhunt.forecaster.settings import ForecasterSettings
from foxhunt.forecaster.sparse.effects import single_effects
from foxhunt.forecaster.sparse.fit import fit_sparse
from foxhunt.forecaster.sparse.model import cross_fitted, describe_terms, history
from foxhunt.forecaster.sparse.search import Search
from foxhunt.forecaster.sparse.sums import Candidates, DeviceSums
from foxhunt.stats.significance import t_statistic
from foxhunt.training.splits import Fold

ROWS, PERSISTENCE = 16_000, 0.9
FEATURES = (Feature("earned", -1, outcome=True), Feature("hour", calendar=True), *(Feature(n, -1) for n in "abcdef"))
NAMES = tuple(feature.name for feature in FEATURES)
FOLD = Fold(range(8000), range(8100, 10_000), range(10_100, ROWS))
TIME = np.arange(ROWS)


def market(rule, seed=0, noise=None):
    """The features, and the true expected move."""
    rng = np.random.default_rng(seed)
    slow = lfilter([np.sqrt(1 - PERSISTENCE**2)], [1, -PERSISTENCE], rng.standard_normal((6, ROWS)))
    expected = rule(TIME % 24, *slow[:2]) + np.zeros(ROWS)
    earned = np.roll(expected, 2) + (rng.standard_normal(ROWS) if noise is None else noise(rng))
    return np.column_stack([earned, TIME % 24 / 10, *slow]).astype(np.float32), expected


def fitted(x, **settings):
    sparse = fit_sparse(ForecasterSettings(**settings), x, FEATURES, FOLD, find_devices("auto")[0])
    return sparse, history(sparse, x)[0]


@pytest.mark.parametrize(
    ("rule", "reads"),
    [
        (lambda hour, a, b: 0.15 * a, {"a"}),
        (lambda hour, a, b: 0.15 * a * b, {"a", "b"}),
        (lambda hour, a, b: 0.15 * a * np.sign(b), {"a", "b"}),
        (lambda hour, a, b: 0.5 * (hour // 2 == 4), {"hour"}),
        (lambda hour, a, b: 0.4 * b * (hour >= 20), {"b", "hour"}),
    ],
)
def test_it_finds_a_planted_term_and_names_it(rule, reads):
    x, expected = market(rule)
    sparse, moves = fitted(x)
    assert np.mean((moves[FOLD.test, 0] - expected[FOLD.test]) ** 2) < 0.15 * np.mean(expected**2)
    assert set(describe_terms(sparse, NAMES)["reads"][0].split(" and ")) == reads


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("rows", [range(ROWS), range(4096, 8192), range(5001, 15_999), range(7, 8)])
def test_the_devices_sums_are_the_hosts_and_their_bits_repeat(platform, rows, monkeypatch):
    monkeypatch.setattr("foxhunt.forecaster.sparse.sums._BLOCK", 4096)
    x, move = market(lambda hour, a, b: 0.15 * a * np.sign(b))[0], np.random.default_rng(1).normal(size=ROWS)
    x[:, 5] = 3
    search = Search(x, FEATURES, host())
    terms = search.shortlist(*(search.sums.carried(range(ROWS), move**power, power) for power in (1, 2))).terms
    twin = DeviceSums(
        x, Candidates(search.carriers, search.centres, search.gates, search.edges), find_devices(platform)[0]
    )

    def all_of(sums):
        carried = (*sums.carried(rows, move, 1), *sums.carried(rows, move**2, 2))
        return *carried, *sums.moments(rows, terms, move), sums.expected(rows, terms, move[: len(terms.gate)])

    for wanted, found, again in zip(all_of(search.sums), all_of(twin), all_of(twin), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5 * abs(wanted).max(), rtol=0)
        np.testing.assert_array_equal(found, again)


def test_a_horizons_move_is_the_sum_of_the_coming_ones():
    moves = fitted(market(lambda hour, a, b: 0.15 * a)[0])[1]
    slope = moves[:, 0] @ moves[:, 1] / (moves[:, 0] @ moves[:, 0])
    assert slope == pytest.approx(sum(PERSISTENCE**row for row in range(10)) / np.sqrt(10), rel=0.05)


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng: rng.standard_t(3, ROWS) / 1.7,
        lambda rng: rng.standard_normal(ROWS) * np.where(TIME % 24 == 5, 5, 1),
        lambda rng: 0.1 - 7.5 * (rng.random(ROWS) < 0.1 / 7.5),
    ],
    ids=["fat tails", "a wild hour", "rare crashes"],
)
def test_it_finds_nothing_in_noise(noise):
    assert sum(bool(fitted(market(lambda *_: 0, seed, noise)[0])[0].rows) for seed in range(12)) <= 1


@pytest.mark.parametrize("turn", [4000, 6500, 9000, 11_000])
def test_an_edge_that_turns_is_followed_wherever_that_happens(turn):
    x, expected = market(lambda hour, a, b: 0.2 * a * np.sign(TIME - turn))
    late = slice(12_000, None)
    assert np.corrcoef(fitted(x)[1][late, 0], expected[late])[0, 1] > 0.9


def test_an_edge_that_dies_is_let_go_unless_forgetting_is_off():
    x, _ = market(lambda hour, a, b: 0.2 * a * (TIME < 11_000))
    assert fitted(x)[1][13_000:, 0].std() < 0.03
    assert fitted(x, forgetting=0)[1][13_000:, 0].std() > 0.15


def test_a_term_that_one_lucky_stretch_got_admitted_earns_nothing_once_cross_fitted():
    x, _ = market(lambda hour, a, b: 0.8 * a * (TIME // 900 == 8) * (TIME < 7990))
    x[:, 0] += 0.1 * np.roll(x[:, 2], 2) * (TIME > 8100)  # So that validation lets it pass.
    sparse, moves = fitted(x, forgetting=0)

    def t(moves):
        return t_statistic(moves[:7998, 0] * x[2:8000, 0])

    assert t(moves) > 5
    assert t(cross_fitted(sparse, x)) < 2


def test_cross_fitting_keeps_a_steady_edge_and_leaves_later_rows_alone():
    x, _ = market(lambda hour, a, b: 0.15 * a)
    sparse, moves = fitted(x)
    crossed, later = cross_fitted(sparse, x), slice(FOLD.train.stop, None)
    np.testing.assert_array_equal(crossed[later], moves[later])
    assert ((crossed - moves)[FOLD.train].std(0) / moves[FOLD.train].std(0) > 0).all()
    assert ((crossed - moves)[FOLD.train].std(0) < 0.1 * moves[FOLD.train].std(0)).all()


def test_the_test_rows_change_no_fit_and_no_earlier_forecast():
    x, _ = market(lambda hour, a, b: 0.15 * a)
    other = np.where(TIME[:, None] < FOLD.validation.stop, x, -x[::-1])
    np.testing.assert_array_equal(fitted(other)[1][: FOLD.validation.stop], fitted(x)[1][: FOLD.validation.stop])


def test_an_effect_is_shared_by_terms_that_fit_alike_and_needs_its_bar():
    gram, bars = 100 * np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1.0]]), np.full(3, 4.0)
    weights, evidence = single_effects(gram, np.array([60, 60, 39.0]), np.full(3, 100.0), bars)
    assert weights == pytest.approx([0.3, 0.3, 0])
    assert evidence == pytest.approx((6**2 - 4**2) / 2)
