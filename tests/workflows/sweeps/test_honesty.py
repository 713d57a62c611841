"""Choosing and counting, with no training."""

import numpy as np
import pytest
from judged import QUICK, judged, planted, walk
from markets import TINY, tiny_bars

from foxhunt.evidence.study.folder import Study
from foxhunt.evidence.study.recount import recount
from foxhunt.evidence.study.trial import Trial, common_returns
from foxhunt.workflows.sweeps.judgement import choose, contests
from foxhunt.workflows.sweeps.plan import read_plan
from foxhunt.workflows.sweeps.trials import check, enrol, prepare


def tasks_of(grid, folder, sources=None, **settings):
    instruments = {name: {"source": source} for name, source in (sources or {"a": tiny_bars()}).items()}
    plan = {"settings": TINY | settings, "instruments": instruments, "grid": grid}
    return prepare(check(read_plan(plan), here=True), folder, Study(folder / "study"))


def test_only_the_first_folds_validation_chooses(tmp_path):
    tasks = tasks_of({"seed": [0, 1, 2, 3, 3]}, tmp_path)
    assert len(tasks) == 4
    scores = {1: (0.5, 99), 2: (1.0, -99), 3: (1.0, 0)}
    summaries = {
        tasks[index].key: {"validation": [{"t_statistic": t} for t in both], "net_return": both[1]}
        for index, both in scores.items()
    }
    assert choose(tasks, summaries) is tasks[2]
    assert choose(tasks, {}) is None


def test_no_trial_competes_with_one_that_validates_on_its_test_rows(tmp_path):
    grid = {"split.test_fraction": [0.2, 0.4], "split.folds": [1, 7], "data.resample": ["5min", "15min"]}
    groups = list(contests(tasks_of(grid, tmp_path)))
    assert [[task.varied["split.test_fraction"] for task in group] for group in groups] == [[0.4] * 4, [0.2] * 4]
    for group in groups:
        validated = max(task.series.time[task.first_fold.validation[-1]] for task in group)
        assert validated < min(task.series.time[task.first_fold.test[0]] for task in group)


def test_every_trial_counts_before_any_has_run(tmp_path):
    study, sources = Study(tmp_path / "study"), {"a": tiny_bars(), "b": tiny_bars(seed=1)}
    tasks = tasks_of({"seed": [0, 1, 2]}, tmp_path, sources)
    earlier = study.begin(tasks[-1].series, {"an earlier": "run on b"})
    enrol(tasks, study)
    assert [len(study.rivals(task.key)) for task in tasks] == [6] * 6
    assert len(study.rivals(earlier)) == 3


def test_a_holdout_is_the_same_for_every_bar_size_in_any_order(tmp_path):
    found = []
    for sizes in (["5min", "35min"], ["35min", "5min"]):
        tasks = tasks_of({"data.resample": sizes}, tmp_path / sizes[0], {"a": tiny_bars(rows=20_003)}, holdout=0.2)
        assert all(task.rows < 0.81 * len(task.series) for task in tasks)
        found.append({task.key: task.rows for task in tasks})
    assert found[0] == found[1]


@pytest.mark.parametrize(("rivals", "verdict"), [(3, "edge"), (5000, "inconclusive")])
def test_a_recount_is_what_the_run_would_have_said_among_those_trials(rivals, verdict):
    moves, signal = planted(0.07)
    series = walk(moves)
    others = [judged(series, np.sign(np.roll(signal, 500))).trial, *[Trial()] * (rivals - 1)]
    alone, among = judged(series, np.sign(signal)), judged(series, np.sign(signal), others).summary
    returns = np.diff(alone.curves.trader)
    again = recount(QUICK, alone.summary, returns, [alone.trial, *others])

    assert (alone.summary["verdict"], again["verdict"]) == ("edge", verdict)
    for name in ("verdict", "reasons", "checks", "trials", "warnings"):
        assert again[name] == among[name]
    for name in ("net_return_interval", "timing_return_interval", "deflated_sharpe", "overfitting_probability"):
        assert again[name] == pytest.approx(among[name])
    assert recount(QUICK, among, returns, [alone.trial, *others]) == again


def test_an_edge_on_another_instrument_does_not_hide_an_overfitted_choice():
    moves, signal = planted(0.0)
    series = walk(moves)
    own, peer = (judged(series, side * np.sign(signal)) for side in (1, -1))
    moves, signal = planted(0.3, seed=1)
    trials = [own.trial, peer.trial, judged(walk(moves), np.sign(signal)).trial]
    pooled, honest = (
        recount(QUICK, own.summary, np.diff(own.curves.trader), trials, peers)["overfitting_probability"]
        for peers in ([], [peer.trial])
    )
    assert pooled == 0 and honest > 0.2


def test_trials_of_other_times_enter_the_probability_of_overfitting():
    time, returns = np.arange(101), np.random.default_rng(0).standard_normal((2, 100))
    trials = [Trial.of("edge", 0, time, returns[0]), Trial(), Trial.of("edge", 0, 7 * time + 1000, returns[1])]
    assert common_returns(trials) is None
    np.testing.assert_allclose(common_returns(trials, whenever=True), returns.T, atol=1e-9)
