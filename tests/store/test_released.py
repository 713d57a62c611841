"""What released versions stored, from simulated data: see record.py. Every later release must give the same results."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markets import NO_HIDDEN_COSTS, ended_flat
from safetensors.numpy import load_file

import foxhunt
from foxhunt.config import read_toml
from foxhunt.data.series import MINUTE
from foxhunt.data.views import head
from foxhunt.evidence.study.folder import Study
from foxhunt.store.models import open_model
from foxhunt.training.trainer import Trainer

RELEASED = Path(__file__).parent / "released"
TRADED = sorted(str(card.parents[1].relative_to(RELEASED)) for card in RELEASED.rglob("run/model/model.json"))
TRADED += sorted(str(card.parents[1].relative_to(RELEASED)) for card in RELEASED.glob("*/sweep/*/*/model/model.json"))
TRADED += [f"3-stocks/{name}" for name in ("trend", "ridge", "column")]
TABLES = {"2-sessions": {"join": "flow.parquet"}, "2-portfolio": {"fx": "fx.parquet", "join": "survey.parquet"}}
TABLES["3-sessions"] = TABLES["2-sessions"]
FIGURES = ("net_return", "gross_return", "costs", "sharpe", "max_drawdown", "trades", "turnover", "drift_return")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of one fixture's folder, made the working directory."""

    def copy(name):
        monkeypatch.chdir(shutil.copytree(RELEASED / name, tmp_path / name))
        return Path()

    return copy


def stop(*_):
    raise KeyboardInterrupt


def assert_same_table(now, stored, exact, money):
    """Orders are equal and money differs by rounding alone. The rest is float32, which differs between processors."""
    assert list(now[stored.columns].dtypes) == list(stored.dtypes)
    pd.testing.assert_frame_equal(now[exact], stored[exact], check_exact=True)
    np.testing.assert_allclose(now[money], stored[money], rtol=1e-10, atol=1e-13)
    for name in stored.columns.drop([*exact, *money]):
        np.testing.assert_allclose(now[name], stored[name], rtol=0, atol=1e-4 * stored[name].abs().max(), err_msg=name)


def is_in_proportion_to_a_forecast(stored):
    """Such a target is float32. Only a trader, which picks from a few levels, has quantiles beside its forecasts."""
    return stored.columns.str.startswith("move_").any() and "q05" not in stored


def assert_same_decisions(now, stored):
    exact, money = ["row", "time", "fold", "price", "target", "rest"], ["exposure", "net", "carry"]
    if "symbol" in stored:
        exact, money = [*exact, "symbol"], [*money, "units", "lot", "fx"]
    if "weight" in stored:  # A target that is worked out from a weight is money too.
        exact, money = [name for name in exact if name != "target"], [*money, "target"]
    if "from_model" in stored:  # A blend's exposure is made of float32 values, and so is all that follows from it.
        money = []
    elif is_in_proportion_to_a_forecast(stored):
        money.remove("target")
    assert_same_table(now, stored, exact, money)


def assert_same_prediction(now, stored):
    """A prediction's last lines now show what is held, and showed nothing."""
    assert now.units[now.time == now.time.max()].any()
    assert_same_decisions(ended_flat(now), stored)


def assert_same_trading(now, stored):
    assert_same_decisions(now.decisions, stored.decisions)
    exact = stored.fills.columns.intersection(["row", "time", "symbol", "contract", "reason"])
    assert_same_table(now.fills, stored.fills, list(exact), ["units", "price", "fee"])
    # The drift of a portfolio is now that of the instruments that it traded, and was that of all.
    expected = stored.summary | {"costs": dict.fromkeys(now.summary["costs"], 0) | stored.summary["costs"]}
    for name in set(FIGURES) - ({"drift_return"} if "symbol" in stored.fills else set()):
        assert now.summary[name] == pytest.approx(expected[name], rel=1e-9, abs=1e-13), name


def test_the_fixtures_use_every_part_of_a_model_and_of_the_account():
    assert len(TRADED) >= 9
    futures, depth = (foxhunt.open_run(RELEASED / name / "run") for name in ("1-futures", "1-depth"))
    for run in (futures, depth):
        assert load_file(run.folder / "model" / "weights.safetensors")["forecaster.trust"].max() > 0.5
    assert min(futures.summary["costs"].values()) > 0
    assert {"spread", "user:signal", "user:sparse"} <= set(futures.summary["features"])
    assert "roll" in set(futures.fills.reason)
    assert (futures.decisions.exposure != futures.decisions.target)[:-1].any(), "the volume limit binds"
    assert pd.read_parquet(RELEASED / "1-futures" / "answers.parquet").stopped.any()
    assert "far_flow_2" in depth.summary["features"]
    assert {"cross", "rest"} <= set(depth.fills.reason)
    assert depth.fills.row.duplicated().any(), "orders walk the book"


def test_the_fixtures_of_format_2_use_what_it_added():
    sessions, portfolio, queue = (RELEASED / f"2-{name}" for name in ("sessions", "portfolio", "queue"))
    for home in (sessions, portfolio, queue):
        assert load_file(home / "run" / "model" / "weights.safetensors")["forecaster.trust"].max() > 0.5
    weights = load_file(sessions / "run" / "model" / "weights.safetensors")
    terms = {name: weights[f"forecaster.sparse.terms.{name}"] for name in ("slope", "inside", "outside")}
    used = weights["forecaster.sparse.weights"][:, 0] != 0
    assert terms["slope"][used].any() and (terms["inside"] != terms["outside"])[used].any()
    assert (
        "user:flow and user:mood=eager" in foxhunt.open_run(sessions / "run").summary["forecast"]["terms"][0]["reads"]
    )
    run = foxhunt.open_run(portfolio / "run")
    assert set(run.fills.symbol) >= {"S001", "S003", "S004"}
    assert run.decisions.groupby("symbol").fx.std()[["S003", "S004"]].all()
    assert any("survey" in name for name in run.summary["features"])
    assert pd.read_parquet(queue / "answers.parquet").keep.any()
    assert (foxhunt.open_run(queue / "run").fills.reason == "rest").sum() > 20


def test_the_fixtures_of_format_3_use_what_it_added():
    run, trend = (foxhunt.open_run(RELEASED / "3-stocks" / name) for name in ("run", "trend"))
    strategy = open_model(run.folder).strategy
    assert strategy.forecaster.ranker.trust.all() and min(strategy.policy.blend.weights) > 0
    assert strategy.rules.sizing.optimised and "information_ratio" in trend.summary
    assert min(run.summary["costs"][name] for name in ("impact", "borrow")) > 0
    assert open_model(RELEASED / "3-sessions" / "run").strategy.forecaster.readout.weights.any()


@pytest.mark.parametrize("name", TRADED)
def test_a_stored_run_opens_whole_and_its_model_trades_as_it_did(name, copy):
    home, _, folder = name.partition("/")
    run = foxhunt.open_run(copy(home) / folder)
    assert run.decisions.net.sum() == pytest.approx(run.summary["net_return"])
    assert len(run.fills) >= run.summary["trades"] > 5
    assert f": {run.verdict} · foxhunt</title>" in run.report().read_text(encoding="utf-8")

    data = pd.read_parquet("data.parquet")
    data = data[data.time < "2024-03-04"] if home == "1-futures" else data[: run.summary["data"]["rows"]]
    foxhunt.predict(run, data, start=run.decisions.row[0], report="again", **TABLES.get(home, {}))
    assert_same_trading(foxhunt.open_run("again"), run)


@pytest.mark.parametrize("name", ["1-futures", "1-depth"])
def test_an_agent_goes_on_from_a_stored_state_as_it_did(name, copy):
    copy(name)
    stored, agent, answers = pd.read_parquet("answers.parquet"), foxhunt.Agent("run", state="agent.state"), []
    for number, row in enumerate(pd.read_parquet("data.parquet").loc[stored.row].to_dict("records")):
        if number == 3:
            agent.save("agent.state")
            agent = foxhunt.Agent("run", state="agent.state")
        answer = asdict(agent.step(row))
        answers.append(answer | answer["forecasts"] | answer["quantiles"])
    exact, money = ["time", "decided", "target", "execution", "stopped"], ["units", "position", "profit"]
    assert_same_table(pd.DataFrame(answers), stored.drop(columns="row"), exact, money)
    assert stored.units.any()
    with pytest.raises(foxhunt.StoreError, match="not a state of this model"):
        foxhunt.Agent("run", state=RELEASED / name / "agent.state", max_units=2)


@pytest.mark.parametrize(
    ("name", "run"),
    [(name, "run") for name in ("2-sessions", "2-queue", "2-portfolio", "3-sessions", "3-stocks")]
    + [("3-stocks", "ridge"), ("3-stocks", "column")],
)
def test_an_agent_goes_on_from_a_state_of_a_later_format_as_it_did(name, run, copy):
    copy(name)
    prefix = "" if run == "run" else f"{run}-"
    stored, data = pd.read_parquet(f"{prefix}answers.parquet"), pd.read_parquet("data.parquet")
    agent, answers = foxhunt.Agent(run, state=f"{prefix}agent.state", **TABLES.get(name, {})), []
    for number, row in enumerate(stored.row.unique()):
        if number == 3:
            agent.save("agent.state")
            agent = foxhunt.Agent(run, state="agent.state", **TABLES.get(name, {}))
        if "symbol" in data:
            decisions = agent.step(data[data.time == data.time[row]])
        else:
            decisions = {"": agent.step(data[row : row + 1].to_dict("records")[0])}
        for symbol, decision in decisions.items():
            answer = asdict(decision) | {"symbol": symbol, "faults": json.dumps(decision.faults)}
            answers.append(answer | decision.forecasts | decision.quantiles)
    exact = ["time", "symbol", "decided", "target", "execution", "stopped", "keep", "faults", "suspended"]
    if is_in_proportion_to_a_forecast(stored):
        exact.remove("target")
    assert_same_table(pd.DataFrame(answers), stored.drop(columns="row"), exact, ["units", "position", "profit"])
    assert np.count_nonzero(stored.units) > 5


def test_a_stored_order_keeps_its_place_in_the_queue(copy):
    copy("2-queue")
    stored, data = pd.read_parquet("answers.parquet").set_index("row"), pd.read_parquet("data.parquet")
    states = sorted(Path().glob("[0-9]*.state"))
    assert len(states) == 5
    for state in states:
        agent, rows = foxhunt.Agent("run", state=state), int(state.stem) + np.arange(1, 140)
        positions = [agent.step(row).position for row in data.loc[rows].to_dict("records")]
        assert positions == stored.position[rows].tolist()


def test_a_stored_update_opens_whole_and_both_its_models_trade_as_they_did(copy):
    copy("2-portfolio")
    run, data, tables = foxhunt.open_run("updated"), pd.read_parquet("data.parquet"), TABLES["2-portfolio"]
    assert run.summary["trial"] == foxhunt.open_run("run").summary["trial"]
    assert run.decisions.net.sum() == pytest.approx(run.summary["net_return"])
    assert f": {run.verdict} · foxhunt</title>" in run.report().read_text(encoding="utf-8")

    added = run.decisions[run.decisions.fold == 1].reset_index(drop=True)
    again = foxhunt.predict("run", data[: run.summary["data"]["rows"]], start=added.row[0], **tables)
    assert_same_prediction(again.assign(fold=1), added)
    later = pd.read_parquet("predicted.parquet")
    assert later.units.any()
    assert_same_prediction(foxhunt.predict(run, data, start=later.row[0], **tables), later)
    watched = foxhunt.monitor(run, data)
    assert watched["net_return"] == pytest.approx(added.net.sum() + later.net.sum())


def test_stored_positions_are_judged_again_as_the_same_trial(copy):
    copy("2-sessions")
    stored = foxhunt.open_run("judged")
    assert f": {stored.verdict} · foxhunt</title>" in stored.report().read_text(encoding="utf-8")
    again = foxhunt.judge("data.parquet", "again", positions="positions.parquet", config="judged/config.toml")
    # The run, these positions and the unfinished run.
    assert (again.summary["trial"], again.summary["trials"]) == (stored.summary["trial"], 3)
    given = {"positions": "positions.parquet", "config": "judged/config.toml", **NO_HIDDEN_COSTS}
    assert_same_trading(foxhunt.judge("data.parquet", "as it was", **given), stored)


def test_a_study_of_format_2_keeps_its_holdout_and_its_trials(copy):
    copy("2-sessions")
    stored, trials = foxhunt.open_run("holdout"), sorted(Path(".foxhunt-study/trials").iterdir())
    foxhunt.predict("run", "data.parquet", holdout=True, report="again", **TABLES["2-sessions"])
    again = foxhunt.open_run("again")
    assert_same_trading(again, stored)
    assert "score 1 model." in again.summary["assumptions"][0]
    resumed = foxhunt.run("data.parquet", "run", config="run/config.toml", resume=True)
    assert resumed.summary == foxhunt.open_run(RELEASED / "2-sessions" / "run").summary
    assert sorted(Path(".foxhunt-study/trials").iterdir()) == trials


@pytest.mark.parametrize(("name", "folder"), [("2-sessions", "run"), ("2-sessions", "stopped"), ("2-portfolio", "run")])
def test_the_settings_and_data_of_a_stored_run_are_still_its_trial(name, folder, copy, monkeypatch):
    copy(name)
    trials, rows = sorted(Path(".foxhunt-study/trials").iterdir()), json.loads(Path(folder, "job.json").read_text())
    data = pd.read_parquet("data.parquet")[: rows["job"]["rows"] if name == "2-portfolio" else None]
    # A trial is counted before its training begins.
    monkeypatch.setattr(Trainer, "precompile", stop)
    with pytest.raises(KeyboardInterrupt):
        foxhunt.run(data, "again", config=f"{folder}/config.toml")
    assert sorted(Path(".foxhunt-study/trials").iterdir()) == trials
    with pytest.raises(KeyboardInterrupt):
        foxhunt.run(data, "another", config=f"{folder}/config.toml", seed=7)
    assert len(list(Path(".foxhunt-study/trials").iterdir())) == len(trials) + 1


def test_a_stored_model_and_state_hold_orders_up_at_stale_prices(copy):
    assert open_model(RELEASED / "1-depth" / "run").strategy.rules.fills.pause == 5 * MINUTE
    copy("1-futures")
    stored, agent = pd.read_parquet("answers.parquet"), foxhunt.Agent("run", state="agent.state")
    rows = iter(pd.read_parquet("data.parquet").loc[stored.row].to_dict("records"))
    order = next(decision for decision in map(agent.step, rows) if decision.units and decision.execution == "cross")
    assert agent.step(next(rows) | {"volume": 0}).position == order.position
    assert agent.step(next(rows)).position == pytest.approx(order.position + order.units)


def test_a_stored_study_keeps_its_holdout_and_its_count(copy):
    copy("1-futures")
    stored = foxhunt.open_run("holdout")
    foxhunt.predict("run", "data.parquet", holdout=True, report="again")
    again = foxhunt.open_run("again")
    assert_same_trading(again, stored)
    assert "score 1 model." in again.summary["assumptions"][0]
    # That release took the honest column "signal" for a leak.
    assert (stored.verdict, again.verdict, again.summary["trials"]) == ("inconclusive", "edge", 1)

    settings = read_toml("run/config.toml")
    assert foxhunt.run("data.parquet", "run", config=settings, resume=True).summary == foxhunt.open_run("run").summary
    study, series = Study(".foxhunt-study"), foxhunt.load("data.parquet", config=settings)
    first = study.holdout(series).first_row
    assert first == stored.decisions.row[0]
    (rival,) = study.rivals(study.begin(head(series, first), {"seed": 1}))
    assert (rival.key, rival.verdict) == tuple(foxhunt.open_run("run").summary[name] for name in ("trial", "verdict"))


def test_a_stored_sweep_is_resumed_with_nothing_left_to_run(copy, capsys):
    stored = json.loads((copy("1-sweep") / "sweep" / "sweep.json").read_text())
    again = foxhunt.sweep("plan.toml", "sweep", resume=True, progress=True)
    assert "2 trials, 0 to run" in capsys.readouterr().err
    assert (again.verdict, again.summary["counted"]) == (stored["verdict"], 2)
    for now, before in zip(again.summary["trials"], stored["trials"], strict=True):
        assert now.pop("varied") == before.pop("varied")
        assert {name: now[name] for name in before} == pytest.approx(before)
    assert len(again.chosen) == 1


def test_a_stored_forecast_opens_whole(copy):
    run = foxhunt.forecast(copy("1-forecast") / "data.parquet", "run", config="run/config.toml", resume=True)
    assert run.verdict is None
    pd.testing.assert_frame_equal(run.forecasts, pd.read_parquet(RELEASED / "1-forecast" / "run" / "forecasts.parquet"))
    assert ": forecast · foxhunt</title>" in run.report().read_text(encoding="utf-8")


@pytest.mark.long
def test_an_unfinished_run_of_format_1_says_so_and_trains_todays_model_under_its_stored_name(tmp_path):
    stored = RELEASED / "1-bars"
    folder, unbroken = shutil.copytree(stored / "stopped", tmp_path / "run"), foxhunt.open_run(stored / "run")
    given = {"config": folder / "config.toml", "resume": True, "device": "cpu"}
    with pytest.raises(foxhunt.ConfigError, match=r"settings: mixed_precision was at its default and is now False\."):
        foxhunt.run(stored / "data.parquet", folder, mixed_precision=False, **given)
    with pytest.warns(foxhunt.DataWarning, match="begun by an earlier release, so its training starts again"):
        run = foxhunt.run(stored / "data.parquet", folder, **given)
    assert run.summary["trial"] == unbroken.summary["trial"]
    assert len((folder / "health.jsonl").read_text().splitlines()) == 3 + 5
    assert "forecaster.sparse.weights" in load_file(folder / "model" / "weights.safetensors")
    assert json.loads((folder / "model" / "model.json").read_text())["trader_form"]["smooth_pasting"]


def test_an_unfinished_run_of_format_2_starts_again_once_as_the_same_trial(copy, monkeypatch, recwarn):
    copy("2-sessions")
    trials = sorted(Path(".foxhunt-study/trials").iterdir())
    monkeypatch.setattr(Trainer, "precompile", stop)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            foxhunt.run("data.parquet", "stopped", config="stopped/config.toml", resume=True)
    assert sum("earlier release" in str(warning.message) for warning in recwarn) == 1
    assert not Path("stopped/checkpoint").exists()
    assert sorted(Path(".foxhunt-study/trials").iterdir()) == trials
