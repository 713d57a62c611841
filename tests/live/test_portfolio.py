"""A portfolio's agent and stream, against its backtest."""

import io
import json
import sys
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from markets import tiny_panel

import foxhunt
from foxhunt import Agent, DataError, DataWarning
from foxhunt.cli import main
from foxhunt.store.models import open_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore::foxhunt.DataWarning")

OUTLOOK = ["p_up_10", "p_down_60", "move_30", "disagreement", "q05", "q95"]


class Market:
    """A panel that training never saw, cut into history and the moments after it."""

    def __init__(self, run, data, tables, history=150):
        self.run, self.data, self.tables = run, data, tables
        self.start = np.sort(data.time.unique())[history]
        self.history = data[data.time < self.start]
        self.frames = [frame for _, frame in data[data.time >= self.start].groupby("time")]
        self.moments = [frame.to_dict("records") for frame in self.frames]

    def agent(self, **options):
        agent = Agent(self.run, **self.tables | options)
        agent.warm_up(self.history)
        return agent

    def backtest(self):
        return foxhunt.predict(self.run, self.data, start=pd.Timestamp(self.start), **self.tables)


def table(answers):
    lines = [
        {"symbol": symbol, **{name: getattr(one, name) for name in one.__slots__}, **one.forecasts, **one.quantiles}
        for answer in answers
        for symbol, one in answer.items()
    ]
    return pd.DataFrame(lines).drop(columns=["forecasts", "quantiles"])


def assert_repeats(live, backtest):
    """The backtest closes a position at an instrument's last row, which the agent cannot know to be the last."""
    both = backtest.merge(live, on=["time", "symbol"], suffixes=("", "_live"), validate="1:1")
    assert len(both) == len(backtest) == len(live)
    last = both.time == both.groupby("symbol").time.transform("max")
    assert (both.units_live != 0).sum() > 20
    np.testing.assert_array_equal(both.target_live, both.target)
    np.testing.assert_allclose(both.groupby("symbol").position.shift(-1)[~last], both.units[~last], 1e-9, 1e-6)
    for name in OUTLOOK:
        np.testing.assert_allclose(both[f"{name}_live"], both[name], rtol=1e-3, atol=1e-4, err_msg=name)
    profit, net = both.groupby("time").profit.first(), both.groupby("time").net.sum()
    closing = profit.index.isin(both.time[last])
    np.testing.assert_allclose(np.diff(profit, prepend=0)[~closing], net[~closing], atol=1e-11)


@pytest.fixture(scope="module")
def market(portfolio_run):
    return Market(portfolio_run.run.folder, *tiny_panel(rows=400, seed=3))


@pytest.fixture(scope="module")
def answers(market):
    agent = market.agent()
    return [agent.step(rows) for rows in market.moments]


def test_the_agent_repeats_the_backtest_on_a_ragged_panel(market, answers):
    live, spans = table(answers), market.data.groupby("symbol").time.agg(["min", "max"])
    assert (spans["min"] > market.start).any() and (spans["max"] < spans["max"].max() - pd.Timedelta(days=20)).any()
    assert (market.data.close < 0).any()
    assert_repeats(live, market.backtest())
    futures = live[live.symbol.isin(["S001", "S003"])]
    assert (futures.units % 1 == 0).all() and futures.groupby("symbol").units.any().all()


@pytest.mark.long
def test_the_agent_repeats_the_backtest_where_many_stamps_share_moments(portfolio_run):
    bars = foxhunt.simulate(instruments=70, rows=130, edge="none").assign(carry=0.0)
    seconds = np.random.default_rng(0).choice(86_400, 70, replace=False)[pd.factorize(bars.symbol)[0]]
    start, bars["symbol"] = np.sort(bars.time.unique())[120], "new " + bars.symbol
    bars["time"] += pd.to_timedelta(seconds, unit="s")
    agent, later = Agent(portfolio_run.run.folder), bars[bars.time >= start]
    agent.warm_up(bars[bars.time < start])
    parts = [rows for _, rows in later.groupby(later.time.dt.floor("45min"))]
    with pytest.raises(DataError, match="each 32nd of a bar in a call of their own"):
        agent.step(pd.concat(parts[:2]))
    live = table(map(agent.step, parts))
    backtest = foxhunt.predict(portfolio_run.run.folder, bars, start=pd.Timestamp(start))
    both = backtest.merge(live, on=["time", "symbol"], suffixes=("", "_live"))
    held = both.groupby("symbol").position.shift(-1).dropna()
    assert len(both) == len(later) and (held != 0).sum() > 100
    np.testing.assert_allclose(both.units[held.index], held, 1e-9, 1e-6)
    np.testing.assert_array_equal(both.target_live, both.target)

    tomorrow = later.groupby("symbol").tail(1).assign(time=lambda rows: rows.time + pd.Timedelta(days=1))
    with pytest.warns(DataWarning, match="Over 64 moments came within one bar's time"):
        for row in tomorrow.sort_values("time").to_dict("records"):
            agent.step([row])


def test_orders_wait_through_halts_as_in_the_backtest_and_the_run_counts_them(market, tmp_path):
    data, rng = market.data.copy(), np.random.default_rng(0)
    missing = (rng.random(len(data)) < 0.2) & data.duplicated("symbol") & data.duplicated("symbol", keep="last")
    prices = data.columns.intersection(["open", "high", "low", "close", "unadjusted", "volume"])
    data[prices] = data[prices].mask(missing).groupby(data.symbol).ffill()
    filled = Market(market.run, data, market.tables)
    agent = filled.agent()
    answers = [agent.step(rows) for rows in filled.moments[:100]]
    agent.save(tmp_path / "state")
    agent = Agent(market.run, state=tmp_path / "state", **market.tables)
    live = table([*answers, *map(agent.step, filled.moments[100:])])
    start, folder = pd.Timestamp(filled.start), tmp_path / "report"
    assert_repeats(live, foxhunt.predict(market.run, data, start=start, report=folder, **market.tables))

    run, waited = (
        foxhunt.open_run(folder),
        (live.units != 0) & ~live.groupby("symbol").decided.shift(-1, fill_value=True),
    )
    summary, sides = run.summary, run.summary["portfolio"]
    assert not live.units[~live.decided].any()
    assert summary["orders_held_up"] >= waited.sum() > 10
    assert run.fills.merge(data[missing], on=["time", "symbol"]).empty
    assert 0 < summary["assumed_exits"] <= sides["delisted"]
    assert {"held_up", "assumed_exit"} <= set(summary["warning_kinds"])
    assert sides["long_return"] + sides["short_return"] == pytest.approx(summary["net_return"])


@pytest.mark.long
def test_caps_and_stops_hold_as_in_the_backtest(market, answers, tmp_path):
    model, profit = open_model(market.run).strategy, table(answers).profit
    drawdown = float((profit.cummax() - profit).max())
    rules = model.rules._replace(
        sizing=model.rules.sizing._replace(max_leverage=1.5, max_weight=0.4),
        limits=model.rules.limits._replace(daily_loss=0.008, max_drawdown=0.6 * drawdown),
    )
    save_model(tmp_path / "model", replace(model, rules=rules))
    limited = Market(tmp_path, market.data, market.tables)
    agent = limited.agent()
    live = table(map(agent.step, limited.moments))
    assert_repeats(live, limited.backtest())
    stopped = live.groupby("time").stopped.first()
    assert stopped.iloc[-1] and (stopped.astype(int).diff() < 0).any()
    assert not (live.position + live.units)[live.stopped].any()


@pytest.mark.long
def test_instruments_that_training_never_saw_join_until_the_universe_outgrows_its_slots(market):
    data, tables = tiny_panel(instruments=18, rows=330, seed=3)
    days = np.sort(data.time.unique())
    data = data[(data.symbol < "S015") | (data.time > days[170])]
    wider = Market(market.run, data, tables)
    agent = wider.agent()
    live = table(map(agent.step, wider.moments))
    assert_repeats(live, wider.backtest())
    late = live[live.symbol == "S016"]
    assert not late.units[:64].any() and late.units.any()


def test_bars_with_spreads_rolls_and_their_own_rates_repeat_the_backtest(market):
    data, rng = market.data.drop(columns="unadjusted").assign(close=market.data.unadjusted), np.random.default_rng(0)
    rolls = (data.symbol == "S003") & (np.arange(len(data)) % 31 == 0)
    data["roll_gap"] = np.where(rolls, 2.0, np.nan)
    data["close"] += data.roll_gap.fillna(0).groupby(data.symbol).cumsum()
    opened = (data.close * (1 + rng.normal(0, 0.002, len(data)))).where(data.symbol != "S002")
    data = data.assign(open=opened, high=np.maximum(opened, data.close) + 0.1, low=np.minimum(opened, data.close) - 0.1)
    data["spread"] = np.where(data.symbol == "S000", 0.02, np.nan)
    data["funding"] = np.where(data.symbol == "S004", 1e-4, np.nan)
    data["fx_to_account"] = data.time.map(market.tables["fx"].set_index("time").EURUSD).where(data.symbol == "S003")
    data["time"] = data.time.dt.tz_localize("UTC")
    rich = Market(market.run, data, {})
    agent = rich.agent()
    assert rolls[data.time >= rich.start].any()
    assert_repeats(table(map(agent.step, rich.moments)), rich.backtest())


def test_the_state_keeps_its_types_so_that_no_moment_waits_for_a_compilation(market):
    agent = market.agent()
    for rows in market.moments[:3]:
        agent.step(rows)
        assert not any(leaf.weak_type for leaf in jax.tree.leaves(agent._agent._state))


def test_a_restart_changes_nothing(market, answers, tmp_path):
    agent = market.agent()
    before = [agent.step(rows) for rows in market.moments[:60]]
    agent.save(tmp_path / "state")
    agent = Agent(market.run, state=tmp_path / "state", **market.tables)
    agent.warm_up(market.history)
    agent.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "state").read_bytes()
    assert before + [agent.step(rows) for rows in market.moments[60:120]] == answers[:120]


@pytest.mark.parametrize("overlap", [0, 5])
def test_catching_up_marks_what_is_held_and_sends_nothing(market, answers, overlap):
    agent = market.agent()
    for rows in market.moments[:20]:
        agent.step(rows)
    missed = pd.concat(market.frames[20 - overlap : 21])
    agent.warm_up(missed)
    after, expected = agent.step(market.moments[21]), answers[21]
    assert {s: one.position for s, one in after.items()} == {s: answers[20][s].position for s in after}
    for symbol, one in after.items():
        assert one.forecasts == pytest.approx(expected[symbol].forecasts, abs=1e-5)


def test_given_positions_are_the_truth(market, answers):
    agent, held = market.agent(), {}
    for rows, expected in zip(market.moments[:60], answers, strict=False):
        answer = agent.step(rows, position={row["symbol"]: 0.0 for row in rows} | held)
        pd.testing.assert_frame_equal(table([answer]), table([expected]), rtol=1e-12, atol=1e-9)
        held |= {symbol: one.position + one.units for symbol, one in answer.items()}
    stray = agent.step(market.moments[60], position=pd.Series({"S000": 1e6}))
    assert stray["S000"].position == 1e6 and stray["S000"].units < -5e5
    assert stray["S001"].position == answers[60]["S001"].position


def test_a_moment_may_be_a_dict_a_list_or_a_frame(market, answers):
    forms = [
        lambda frame: frame,
        lambda frame: frame[::-1].set_index("symbol"),
        lambda frame: frame.set_index("symbol").rename_axis(None),
        lambda frame: frame.set_index(["time", "symbol"]),
        lambda frame: frame.set_index("time").rename_axis(None).convert_dtypes(),
        lambda frame: frame.set_index("symbol").to_dict("index"),
        lambda frame: list(frame.itertuples(index=False)),
        lambda frame: frame.rename(columns={"symbol": "Ticker", "close": "Close"}).astype(str).to_dict("records"),
    ]
    agent = market.agent()
    for form, frame, expected in zip(forms, market.frames, answers, strict=False):
        pd.testing.assert_frame_equal(
            table([agent.step(form(frame))]).sort_values("symbol", ignore_index=True), table([expected]), rtol=1e-6
        )


def test_a_bad_moment_names_its_symbol_and_changes_nothing(market, answers):
    agent, (done, rows) = market.agent(), market.moments[:2]
    agent.step(done)
    *good, last = rows
    name, day = last["symbol"], pd.Timedelta(days=1)
    faults = [
        ([*good, last | {"close": np.nan}], None, f"{name}.*not finite"),
        ([*good, last | {"close": "dear"}], None, name),
        ([*good, last | {"close": 10**400}], None, f"{name}.*too large"),
        ([*good, last | {"close": 1.7e308, "unadjusted": -1.7e308}], None, f"{name}.*too large"),
        ([*good, last | {"spread": -1}], None, f"{name}.*crossed"),
        ([*good, last | {"fx_to_account": 0}], None, f"{name}.*above 0"),
        ([*good, last | {"time": last["time"] + day}], None, f"{name}.*stamped"),
        ([*rows, last | {"symbol": "NEW"}, last], None, f"{name}.*two rows"),
        ([*good, last | {"symbol": None}], None, f"Row {len(rows)} does not say"),
        (done, None, "S000.*repeats the stamp"),
        ([last | {"time": done[0]["time"] - day}], None, f"{name}.*late"),
        (rows, {name: "long"}, f"position of '{name}'"),
        (rows, 3.0, "map symbols"),
        (last, None, "a dict of rows by symbol"),
        ([], None, "no rows"),
    ]
    for given, position, message in faults:
        with pytest.raises(DataError, match=message), np.errstate(all="ignore"):
            agent.step(given, position)
    assert agent.step(rows) == answers[1]


def test_a_zero_is_no_price_and_a_new_contract_needs_its_gap(market):
    agent, row = Agent(market.run), {"symbol": "ESH4", "time": "2024-03-01", "close": 5000.0, "carry": None}
    agent.step({"ES": row})
    row["time"] = "2024-03-04"
    with pytest.raises(DataError, match=r"'ES'.*price of 0"):
        agent.step([row | {"close": 0}])
    with pytest.raises(DataError, match=r"'ES'.*roll_gap"):
        agent.step([row | {"symbol": "ESM4"}])
    assert list(agent.step([row | {"symbol": "ESM4", "roll_gap": 60}])) == ["ES"]


def test_what_lacks_terms_or_a_rate_is_named(market):
    renamed = Market(market.run, market.data.replace({"symbol": {"S000": "NEW"}}), {})
    with pytest.warns(DataWarning, match="terms of 'NEW' are not known"):
        agent = renamed.agent()
    with pytest.warns(DataWarning, match="'S003' is in EUR, and is not traded"):
        live = table(map(agent.step, renamed.moments[:100]))
    traded = live.groupby("symbol").units.any()
    assert traded["NEW"] and not traded["S003"]
    agent.step([row | {"fx_to_account": 1.2} for row in renamed.moments[100] if row["symbol"] == "S003"])
    assert table(map(agent.step, renamed.moments[101:130])).query("symbol == 'S003'").units.any()


def test_a_file_of_rates_is_read_again_when_it_grows(market, answers, tmp_path):
    rates, path = market.tables["fx"], tmp_path / "fx.parquet"
    rates[rates.time < market.start].to_parquet(path)
    agent = market.agent(fx=path)
    rates.to_parquet(path)
    assert [agent.step(rows) for rows in market.moments[:30]] == answers[:30]


def test_a_stream_with_bad_lines_and_a_restart_gives_the_agents_orders(market, answers, tmp_path, monkeypatch, capsys):
    flags = ["--state", tmp_path / "state"]
    for flag, frame in {"warm-up": market.history, **market.tables}.items():
        frame.to_parquet(tmp_path / f"{flag}.parquet")
        flags += [f"--{flag}", tmp_path / f"{flag}.parquet"]

    def stream(moments):
        text = "".join(json.dumps(moment, default=str) + "\n" for moment in moments)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        main(["stream", str(market.run), *map(str, flags)])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    frames = market.frames
    by_symbol = [frame.set_index("symbol").to_dict("index") for frame in frames[10:20]]
    timed = [{"time": f.time.iloc[0], "rows": f.drop(columns="time").to_dict("records")} for f in frames[20:30]]
    bad = [7, [], {"close": 1}, market.moments[0], timed[0] | {"position": {}}]
    first = stream([*market.moments[:10], *bad, *by_symbol])
    assert [line["line"] for line in first if "error" in line] == [11, 12, 13, 14, 15]
    *second, held = stream([*timed, [market.moments[30][0] | {"position": 123.0}]])
    for line, expected in zip([*first[:10], *first[15:], *second], answers[:30], strict=True):
        assert list(line) == ["line", "time", "orders"] and pd.Timestamp(line["time"]) == expected["S000"].time
        got = {symbol: (order["units"], order["profit"], order["q50"]) for symbol, order in line["orders"].items()}
        assert got == {symbol: (one.units, one.profit, one.quantiles["q50"]) for symbol, one in expected.items()}
    assert held["orders"]["S000"]["position"] == 123
