import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from markets import MINUTE, bars

from foxhunt.core.errors import ConfigError, StoreError
from foxhunt.evidence.study.folder import Study
from foxhunt.evidence.study.trial import Trial


def market(rows=slice(10_000), seed=0, scale=1.0, symbol="", **more):
    price = scale * (1000 + np.cumsum(np.random.default_rng(seed).standard_normal(30_000)))
    series = bars(price[rows], time=(28_000_000 + np.arange(30_000))[rows] * MINUTE, **more)
    return replace(series, source=replace(series.source, symbol=symbol))


def test_a_repeat_is_no_new_trial_and_an_unfinished_one_counts(tmp_path):
    study = Study(tmp_path / "study")
    first = study.begin(market(), {"seed": 0, "a": 1}, "first")
    result = Trial(verdict="edge", net_return=0.1, t=2.0, time=(1, 2), result=(0.0, 0.1))
    study.record(first, result)
    assert study.begin(market(), {"a": 1, "seed": 0}, "again") == first
    assert study.rivals(first) == []
    second = study.begin(market(), {"seed": 1, "a": 1}, "second")
    assert study.rivals(first) == [Trial(second, "second")]
    assert Study(tmp_path / "study").rivals(second) == [replace(result, key=first, label="first")]


@pytest.mark.parametrize(
    ("other", "same"),
    [
        (market(slice(10_050)), True),
        (market(slice(4000, 30_000)), True),
        (market(slice(4, 10_000, 5)), True),
        (market(scale=0.25), True),
        (market(extra={"mine": np.ones(10_000)}), True),
        (market(slice(5000, 5020), symbol="A"), True),
        (market(slice(10_000, 20_000), symbol="A"), False),
        (market(seed=1), False),
        (market(seed=1, symbol="A"), False),
    ],
)
def test_the_same_market_is_known_in_another_form(tmp_path, other, same):
    study = Study(tmp_path)
    keys = [study.begin(series, {}) for series in (market(symbol="A"), other)]
    assert [len(study.rivals(key)) for key in keys] == [same, same]


def test_a_holdout_is_remembered_and_only_grows(tmp_path):
    study = Study(tmp_path)
    assert study.holdout(market()) is None
    assert study.holdout(market(), 0.2).first_row == 8000
    assert study.holdout(market()).first_row == 8000
    assert study.holdout(market(), 0.1).first_row == 8000
    assert study.holdout(market(slice(1000, 20_000))).first_row == 7000
    assert study.holdout(market(slice(8500, 10_000))).first_row == 0
    assert study.holdout(market(slice(5000))).first_row == 5000
    assert study.holdout(market(seed=1)) is None
    assert study.holdout(market(), 0.3).first_row == 7000


def test_every_look_at_the_holdout_is_recorded(tmp_path):
    study = Study(tmp_path)
    with pytest.raises(ConfigError, match="no holdout"):
        study.score_holdout(market(), "a")
    study.begin(market(), {})
    study.begin(market(slice(7000)), {})
    assert study.holdout(market(), 0.2)[2:] == (1, 0)
    assert [study.score_holdout(market(), model).scored for model in "aab"] == [1, 1, 2]
    assert study.holdout(market(), 0.4).scored == 2
    with pytest.raises(ConfigError, match="between 0 and 1"):
        study.holdout(market(), 1.0)


def test_a_damaged_or_unusable_study_is_named(tmp_path):
    study = Study(tmp_path)
    first, second = (study.begin(market(), {"seed": seed}) for seed in (0, 1))
    (tmp_path / "trials" / f"{first}.json").write_text("{")
    with pytest.raises(StoreError, match=first):
        study.rivals(second)
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot be used"):
        Study(tmp_path / "file").begin(market(), {})


WRITER = """
import sys
import numpy as np
from foxhunt.data.series import Series, Source
from foxhunt.evidence.study.folder import Study
study, price = Study(sys.argv[1]), np.random.default_rng(0).standard_normal(999).cumsum()
print(flush=True)
input()
for seed in range(10):
    rows = 900 + 10 * int(sys.argv[2]) + seed
    key = study.begin(Series(np.arange(rows) * 10**9, price[:rows], Source("test", rows)), {})
print(key)
"""


def test_processes_share_a_study_and_lose_no_trial(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(tmp_path), str(n)], **pipes) for n in range(2)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    keys = [writer.communicate(timeout=120)[0].strip() for writer in writers]
    assert [len(Study(tmp_path).rivals(key)) for key in keys] == [19, 19]
