import time

import pytest

from foxhunt.core import progress


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    for name, seconds in (("_TICK", 0.01), ("_SOON", 0.02), ("_QUIET", 0.05)):
        monkeypatch.setattr(progress, name, seconds)


def wait_for(text, capsys):
    said, deadline = "", time.monotonic() + 30
    while text not in said and time.monotonic() < deadline:
        time.sleep(0.01)
        said += capsys.readouterr().err
    return said


def test_a_log_names_the_innermost_task_that_lasts_and_says_something_between_tasks(capsys):
    with progress.showing(True):
        with progress.task("Outer"), progress.task("Inner", 4) as count_up:
            count_up(1)
            assert "Inner: 25% after 0:00:" in wait_for("Inner: 25%", capsys)
        assert "Working: 0:00:" in wait_for("Working", capsys)


def test_the_outermost_job_decides_and_an_error_leaves_nothing_showing(capsys):
    with progress.showing(False), progress.showing(True), progress.task("Hidden"):
        progress.say("hidden")
        time.sleep(0.2)
    assert not capsys.readouterr().err
    with pytest.raises(ZeroDivisionError), progress.showing(True), progress.task("Failing"):
        progress.say("[bold]\x1b[2J")
        _ = 1 / 0
    progress.say("hidden")
    said = capsys.readouterr().err
    assert "[bold] [2J" in said and "hidden" not in said
