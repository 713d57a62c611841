"""The Gymnasium environment is the backtest."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from markets import backtest, cash_of

import foxhunt
from foxhunt import ConfigError
from foxhunt.live.environment import make_env

COSTS = {"fee_bps": 1.0, "slippage_bps": 0.5}
BOOK = {"fee_bps": 0.1, "decide_every": 5, "latency_ms": 600.0}


@pytest.fixture(scope="module")
def markets():
    return {"bars": (foxhunt.simulate(rows=400), COSTS), "book": (foxhunt.simulate(edge="sweeps", rows=1500), BOOK)}


def play(env, seed=0):
    rng, over, steps = np.random.default_rng(seed), False, []
    observation, info = env.reset(seed=seed)
    while not over:
        action, row = rng.integers(env.action_space.n), info["row"]
        following, reward, terminated, over, info = env.step(action)
        assert not terminated
        assert following in env.observation_space
        steps.append({"row": row, "action": action, "seen": observation, "reward": reward, "net": info["net"]})
        observation = following
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}, info["fills"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["bars", "book"])
def test_gymnasium_accepts_it(kind, markets):
    data, options = markets[kind]
    check_env(make_env(data, episode_length=20, **options), skip_render_check=True)


@pytest.mark.parametrize("kind", ["bars", "book"])
def test_an_episode_earns_what_the_backtest_of_its_orders_does(kind, markets):
    data, options = markets[kind]
    env = make_env(data, start=100, max_units=50.0, capital=1.0, **options)
    steps, fills = play(env)
    same = backtest(foxhunt.load(data), 50.0, rows=range(100, len(data)), **options)
    chosen = steps["action"][np.searchsorted(steps["row"], same.rows, side="right") - 1]
    target, execution = zip(*(env.actions[action] for action in chosen), strict=True)
    ledger = same.follow(np.array(target), np.array(execution) == "rest")

    assert steps["net"].sum() == pytest.approx(ledger.net.sum()) == cash_of(fills)
    assert (np.sign(steps["reward"]) == np.sign(steps["net"])).all()
    if kind == "bars":
        np.testing.assert_allclose(steps["net"], ledger.net[1:], atol=1e-9)
    else:
        assert len(steps["row"]) < len(same.decision_rows) - 1, "no decision while an order is under way"
        assert "rest" in set(fills.reason)


def test_later_rows_change_nothing_that_was_seen(markets):
    data, options = markets["bars"]
    whole, short = play(make_env(data, **options))[0], play(make_env(data, stop=300, **options))[0]
    count = len(short["row"])
    assert short["row"][-1] == 298
    np.testing.assert_array_equal(whole["seen"][:count], short["seen"])
    np.testing.assert_array_equal(whole["reward"][: count - 1], short["reward"][:-1])


def test_episodes_of_a_set_length_start_where_the_seed_says(markets):
    env = make_env(markets["bars"][0], episode_length=10, **COSTS)
    rows = [play(env, seed)[0]["row"] for seed in (1, 2, 1)]
    assert [len(part) for part in rows] == [10] * 3
    assert rows[0][0] == rows[2][0] != rows[1][0]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(ConfigError, match="below 5"):
        env.step(5)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"episode_length": 1000}, "from 1 to 367"), ({"stop": 20}, "nothing to trade"), ({"fee": 1}, "no option")],
)
def test_bad_settings_are_refused(options, message, markets):
    with pytest.raises(ConfigError, match=message):
        make_env(markets["bars"][0], **options)
