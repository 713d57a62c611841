"""The guard on the feed, in the agents, the ONNX graph and `predict`."""

import json

import equinox as eqx
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from markets import MINUTE, bars, tiny_panel, with_committee, with_ensemble

import foxhunt
from foxhunt import Agent, DataError, DataWarning
from foxhunt.data.hours import typical_step
from foxhunt.live.guard import Fault, Guard
from foxhunt.live.guard.history import screen, screen_panel
from foxhunt.live.guard.reliance import relied_on
from foxhunt.store.models import open_model

pytestmark = pytest.mark.filterwarnings("ignore::foxhunt.DataWarning")

PRICES, START, DAY = ["open", "high", "low", "close"], 500, pd.Timedelta("1D")


def scaled(row, factor, names=PRICES):
    return row | {name: row[name] * factor for name in names if name in row}


def later(row, days):
    return row | {"time": row["time"] + days * DAY}


def answers(agent, rows):
    """None for a row that is refused."""

    def answer(row):
        try:
            return agent.step(row)
        except DataError:
            return None

    return [answer(row) for row in rows]


def refused(decisions):
    return [number for number, decision in enumerate(decisions) if decision is None]


@pytest.fixture
def warm(plain, fresh_bars):
    def make(**options):
        agent = Agent(plain.folder, **options)
        agent.warm_up(fresh_bars[:START])
        return agent

    return make


@pytest.fixture
def rows(fresh_bars):
    return fresh_bars[START : START + 200].to_dict("records")


ABSURD = {
    "a hundred times": lambda row: scaled(row, 100),
    "a tenth": lambda row: scaled(row, 0.1),
    "a fifth more": lambda row: scaled(row, 1.2),
    "negative": lambda row: scaled(row, -1),
    "only the high": lambda row: scaled(row, 100, ["high"]),
    "spread": lambda row: row | {"spread": 1e4},
    "roll": lambda row: row | {"roll_gap": 1e4},
    "nine years ahead": lambda row: later(row, 9 * 365),
    "thirty days ahead": lambda row: later(row, 30),
}


@pytest.mark.parametrize("fault", ABSURD)
def test_after_an_absurd_row_every_decision_is_that_of_a_clean_feed(fault, warm, rows, plain, tmp_path):
    agent, bad = warm(), ABSURD[fault](rows[20])
    before = answers(agent, rows[:20])
    for _ in range(4):
        with pytest.raises(DataError, match="absurd"):
            agent.step(bad)
    agent.save(tmp_path / "state")
    assert before + answers(Agent(plain.folder, state=tmp_path / "state"), rows[20:]) == answers(warm(), rows)


def test_an_absurd_position_is_never_believed(warm, rows):
    agent = warm()
    for row in rows[:5]:
        with pytest.raises(DataError, match="position far larger"):
            agent.step(row, 1e9)
    assert answers(agent, rows) == answers(warm(), rows)


@pytest.mark.parametrize(("factor", "days"), [(0.5, 0), (-0.3, 0), (100, 0), (1, 30), (0.02, 400)])
def test_a_real_crash_or_close_is_accepted_at_the_third_row(factor, days, warm, rows, plain, tmp_path):
    """With a process for each row, as under cron."""
    agent, decisions = warm(), []
    for row in rows[:3] + [later(scaled(row, factor), days) for row in rows[3:8]]:
        decisions += answers(agent, [row])
        agent.save(tmp_path / "state")
        agent = Agent(plain.folder, state=tmp_path / "state")
    assert refused(decisions) == [3, 4]
    assert decisions[5].faults == {"time": "gap"} if days else decisions[5].faults == {}
    assert not refused(answers(agent, [later(scaled(row, factor), days) for row in rows[8:]]))


def test_a_crash_on_heavy_volume_and_a_weekend_need_no_confirming(warm, rows):
    agent = warm()
    assert agent.step(scaled(scaled(rows[0], 0.7), 30, ["volume"])).faults == {}
    assert agent.step(later(scaled(rows[1], 0.7), 4)).faults == {"time": "gap"}


@pytest.mark.parametrize(("days", "wrong", "expected"), [(2, 1, [11, 12]), (3000, 30, [10, 11, 40, 41])])
def test_a_wrong_clock_that_was_believed_locks_nobody_out(days, wrong, expected, warm, rows):
    feed = rows[:10] + [later(row, days) for row in rows[10 : 10 + wrong]] + rows[10 + wrong :]
    assert refused(answers(warm(), feed)) == expected


def test_rows_that_a_feed_sends_again_are_never_traded_twice(warm, rows):
    feed = rows[:50] + [later(row, 2) for row in rows[50:60]]
    assert refused(answers(warm(), feed + feed)) == list(range(60, 120))


def test_a_roll_on_a_refused_row_is_kept_for_the_next(warm, rows):
    agent, twin = warm(), warm()
    agent.step(rows[0] | {"symbol": "H5"}), twin.step(rows[0] | {"symbol": "H5"})
    roll = {"symbol": "M5", "roll_gap": 0.5}
    assert answers(agent, [scaled(rows[1], 100) | roll, rows[2] | {"symbol": "M5"}]) == [
        None,
        twin.step(rows[2] | roll),
    ]


@pytest.mark.long
def test_an_absurd_book_is_refused_and_costs_no_order_its_place(restless):
    books = foxhunt.simulate(edge="queues", rows=2000).to_dict("records")
    clean = answers(Agent(restless.folder), books)
    at = max(number for number, one in enumerate(clean) if one.keep)
    bad = scaled(books[at], 100, [name for name in books[0] if "price" in name])
    decisions = answers(Agent(restless.folder), [*books[:at], bad, *books[at:]])
    assert decisions.pop(at) is None and decisions == clean


def test_the_agent_the_graph_and_predict_agree_on_a_bad_feed(plain, fresh_bars):
    table = fresh_bars[:1100].copy()
    table.loc[[300, 550], PRICES] *= 100
    table.loc[600:, PRICES] *= 0.5
    table.loc[650:, "time"] += 30 * DAY
    table.loc[750:850, "volume"] = 0
    with pytest.warns(DataWarning, match="refused 6 rows"), pytest.warns(DataWarning, match="volume was dead"):
        expected = foxhunt.predict(plain.folder, table, start=START)
    assert len(foxhunt.predict(plain.folder, table, start=START, guard="off")) == 600
    assert sorted({*range(START, 1100)} - {*expected.row}) == [550, 600, 601, 650, 651]

    agent = Agent(plain.folder)
    agent.warm_up(table[:START])
    live = [one for one in answers(agent, table[START:].to_dict("records")) if one]
    assert [(one.time, one.target) for one in live] == list(zip(expected.time, expected.target, strict=True))
    assert live[-2].profit == pytest.approx(expected.net[:-1].sum())
    assert 90 < sum(one.faults == {"volume": "dead"} for one in live) <= 101

    session = onnxruntime.InferenceSession(plain.graph)
    facts = json.loads(session.get_modelmeta().custom_metadata_map["foxhunt"])
    inputs, graph = {"state": np.array(facts["initial_state"]), "held": np.array(np.nan)}, []
    for number, row in enumerate(table.to_dict("records")):
        inputs["row"] = np.array([row.get(name, default) for name, default in facts["fields"].items()], float)
        inputs |= {"time": np.array(row["time"].value), "trading": np.array(number >= START)}
        inputs["state"], status, *out = session.run(["next_state", "status", "target", "suspended", "gap"], inputs)
        graph += [tuple(round(part.item(), 9) for part in out)] * (number >= START and not status)
    assert graph == [(one.target, one.suspended, "time" in one.faults) for one in live]


def test_a_row_from_years_before_is_left_out_of_a_table_as_it_is_of_a_stream(plain, fresh_bars, rows, warm):
    table, start = fresh_bars[:700], fresh_bars.time[START]
    wrong = pd.concat([table, table[300:301].assign(time=start - 3000 * DAY)])
    found, expected = (foxhunt.predict(plain.folder, one, start=start).drop(columns="row") for one in (wrong, table))
    pd.testing.assert_frame_equal(found, expected)
    agent = Agent(plain.folder)
    agent.warm_up(wrong[wrong.time < start])
    assert answers(agent, rows) == answers(warm(), rows)


def test_a_loop_over_ccxts_lists_skips_a_wrong_price_and_confirms_a_crash(plain, fresh_bars):
    table = fresh_bars[: START + 60].copy()
    table.loc[START + 10, PRICES] *= 100
    table.loc[START + 30 :, PRICES] *= 0.5
    listed = [[time.value // 10**6, *bar] for time, *bar in table[["time", *PRICES, "volume"]].itertuples(index=False)]
    agent, live = Agent(plain.folder), []
    for now in range(START, len(table)):
        agent.warm_up(listed[now - START : now])
        live += filter(None, answers(agent, [listed[now]]))
    expected = foxhunt.predict(plain.folder, table, start=START)
    assert len(live) == 57 and [one.target for one in live] == expected.target.tolist()
    assert live[-2].profit == pytest.approx(expected.net[:-1].sum())


def watched(values, mode="flat"):
    """The faults of a user's column, and the column as a model sees it."""
    series = bars(100 + np.arange(len(values)) % 2, extra={"x": np.asarray(values, float)})
    screened = screen(Guard(mode, MINUTE, ("x", "volume"), (True, False), True, False), series)
    np.testing.assert_array_equal(screened.suspended, (screened.faults[:, 0] > 0) & (mode == "flat"))
    return screened.faults[:, 0], screened.series.extra["x"]


def wandering(pole=0.97, rows=8000, seed=0):
    return (
        pd.Series(np.random.default_rng(seed).normal(size=rows)).ewm(alpha=1 - pole, adjust=False).mean()[500:].values
    )


BREAKS = {
    "null": (lambda x: x * np.nan, Fault.DEAD),
    "frozen": (lambda x: x * 0 + x[0], Fault.DEAD),
    "zero": (lambda x: x * 0, Fault.DEAD),
    "a hundred times": (lambda x: x * 100, Fault.SHIFTED),
    "ten times": (lambda x: x * 10, Fault.SHIFTED),
    "a hundredth": (lambda x: x / 100, Fault.SHIFTED),
    "offset": (lambda x: x + 30 * x.std(), Fault.SHIFTED),
}


@pytest.mark.parametrize("pole", [0, 0.97])
@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_input_is_found_soon_and_forgiven_once_mended(name, pole):
    (spoil, fault), values = BREAKS[name], wandering(pole).copy()
    values[2000:3000] = spoil(values[2000:3000])
    faults, seen = watched(values)
    assert not faults[:2000].any() and not faults[3060:].any()
    assert (faults[2040:3000] == fault).all()
    assert np.isnan(seen[faults == Fault.SHIFTED]).all()


HABITS = {
    "heavy tails": lambda rng: rng.standard_t(3, 8000),
    "a random walk": lambda rng: rng.normal(size=8000).cumsum(),
    "a trend": lambda rng: np.arange(8000.0) ** 2,
    "new once a day": lambda rng: rng.normal(size=8000 // 288).repeat(288),
    "mostly blank": lambda rng: np.where(rng.random(8000) < 0.02, rng.normal(size=8000), np.nan),
    "a rare flag": lambda rng: rng.random(8000) < 0.01,
    "blank at night": lambda rng: np.where(np.arange(8000) % 288 < 80, rng.normal(size=8000), np.nan),
    "constant": lambda rng: np.ones(8000),
    "new once a day, but for rounding": lambda rng: (
        rng.normal(size=8000 // 288).repeat(288) * (1 + rng.integers(2, size=8000 // 288 * 288) * 2.0**-52)
    ),
}


@pytest.mark.parametrize("name", HABITS)
def test_an_inputs_own_habits_are_no_fault(name):
    assert np.mean([watched(HABITS[name](np.random.default_rng(seed)))[0][1000:] > 0 for seed in range(5)]) < 0.003


def test_a_lasting_shift_becomes_the_new_normal():
    values = wandering() * np.where(np.arange(7500) < 1000, 1, 100)
    faults, seen = watched(values)
    assert faults[1010:4990].all() and not faults[5020:].any()
    np.testing.assert_array_equal(seen[3020:], values[3020:])


def test_a_guard_that_only_warns_hides_nothing():
    values = wandering() * np.where(np.arange(7500) < 7000, 1, 100)
    faults, seen = watched(values, "warn")
    assert faults[7010:].all()
    np.testing.assert_array_equal(seen, values)


def test_a_model_relies_on_what_its_direction_or_its_forecasts_read(portfolio_run):
    model = open_model(portfolio_run.run.folder).strategy

    def reading(name, trust=0.0):
        networks, scales, _ = model.policy.committee
        basis = np.diag(np.arange(len(scales.basis)) == model.features.names.index(name))
        networks = eqx.tree_at(lambda network: network.direction, networks, np.ones_like(networks.direction))
        changed = with_committee(model, networks=networks, scales=scales._replace(basis=basis))
        return relied_on(with_ensemble(changed, trust=np.array(trust)))

    assert reading("rank_user:carry") == (True, False)
    assert reading("activity") == (False, True)
    assert reading("rank_trend_4") == (False, False)
    assert reading("rank_trend_4", trust=0.5) == (True, True)


@pytest.mark.long
def test_a_portfolio_leaves_out_only_what_is_wrong_and_predict_agrees(next_portfolio):
    data, tables = tiny_panel(rows=340, seed=3)
    days, own = np.sort(data.time.unique()), data.symbol == "S000"
    wrong = own & data.time.isin(days[[100, 210]])
    data.loc[wrong, ["close", "unadjusted"]] *= 100
    data.loc[own & data.time.between(days[230], days[270]), "carry"] = np.nan
    data.loc[data.time >= days[300], "time"] += 40 * DAY

    def trade(data):
        agent = Agent(next_portfolio, **tables)
        agent.warm_up(data[data.time < days[200]])
        moments = [frame.to_dict("records") for _, frame in data[data.time >= days[200]].groupby("time")]
        with pytest.raises(DataError, match="far ahead"):
            agent.step([later(row, 3000) for row in moments[0]])
        with pytest.raises(DataError, match="position far larger"):
            agent.step(moments[0], {moments[0][0]["symbol"]: 1e9})
        return answers(agent, moments)

    live = trade(data)
    left_out = live[10].pop("S000")
    assert (left_out.faults, left_out.decided, left_out.units) == ({"price": "absurd"}, False, 0)
    assert refused(live) == [100, 101] and live == trade(data[~wrong])

    dead = [moment["S000"] for moment in live[45:70] if "S000" in moment]
    assert {(one.suspended, one.faults["carry"], one.position + one.units) for one in dead} == {(True, "dead", 0)}

    data = pd.concat([data, data[own][:1].assign(time=days[0] - 3000 * DAY)])
    expected = foxhunt.predict(next_portfolio, data, start=pd.Timestamp(days[200]), **tables)
    targets = {(one.time, symbol): one.target for moment in filter(None, live) for symbol, one in moment.items()}
    assert targets == expected.set_index(["time", "symbol"]).target.to_dict()


@pytest.mark.parametrize("name", ["bars/SPY*", "books/SGX_CN_2014-02*", "panels/crypto-daily.parquet"])
def test_real_crashes_and_closes_pass(name, market_data):
    data = foxhunt.load(str(market_data / name), portfolio=name.startswith("panels"))
    guard = Guard("flat", typical_step(data.time) or 0, ("volume",), (True,), False, data.kind == "bars")
    each = screen_panel(guard, data)[1] if name.startswith("panels") else [screen(guard, data)]
    assert sum((~one.kept).sum() for one in each) < 1e-4 * len(data)
