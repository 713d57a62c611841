"""Time to earn 75% of the best strategy's profit on a planted market, beside sb3-contrib's QR-DQN.

    python benchmarks/race.py [--patience 10]

Both get the same features, cost input and scaled rewards on the same training rows, and are scored on the same test
rows by expected profit. foxhunt's time is that of one trader of the quick preset, its compilation included. The peer is
scored as it goes, off the clock, until it gets there or has had `patience` times as long.
"""

import argparse
import time

import gymnasium as gym
import jax
import numpy as np
from planted import FEES_ONLY
from sb3_contrib import QRDQN

from foxhunt.config import configure
from foxhunt.data.synthetic.bars import BarMarket
from foxhunt.features.feature_set import WARM_UP, Features
from foxhunt.market.backtest import Backtest
from foxhunt.market.portfolio import Portfolio
from foxhunt.market.resolve import resolve_rules
from foxhunt.market.venue import Venue
from foxhunt.trader import committee
from foxhunt.trader.inputs import raw_inputs, standardise, touch_cost
from foxhunt.trader.policy import choose
from foxhunt.trader.training_set import blank_training_set
from foxhunt.training.splits import walk_forward
from foxhunt.training.trainer import Trainer

FEE, GOAL = 5e-4, 0.75


class ScaledMarket(gym.Env):
    def __init__(self, inputs, move, cost, levels, last):
        self.inputs, self.move, self.cost, self.levels, self.last = inputs, move, cost, levels, last
        self.observation_space = gym.spaces.Box(-8, 8, (inputs.shape[1] + 1,))
        self.action_space = gym.spaces.Discrete(len(levels))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.held = self.np_random.integers(WARM_UP, self.last - 1000), 0.0
        self.end = self.row + 1000
        return self._seen(), {}

    def step(self, action):
        target = self.levels[action]
        reward = target * self.move[self.row] - abs(target - self.held) * self.cost[self.row]
        self.row, self.held = self.row + 1, target
        return self._seen(), float(reward), False, self.row == self.end, {}

    def _seen(self):
        return np.append(self.inputs[self.row], np.float32(self.held))


def peer_targets(agent, inputs, levels):
    held = [np.column_stack([inputs, np.full(len(inputs), level, np.float32)]) for level in levels]
    action, targets = levels.index(0), []
    for choices in np.transpose([agent.predict(seen, deterministic=True)[0] for seen in held]):
        action = choices[action]
        targets.append(levels[action])
    return np.array(targets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patience", type=float, default=10)
    patience = parser.parse_args().patience
    market = BarMarket(rows=200_000, seed=1000)
    config = configure(preset="quick", folds=1, seeds=1, fee_bps=FEE * 1e4, **FEES_ONLY)
    series, cpu = market.series(), jax.local_devices(backend="cpu")
    (fold,), features, best = (
        walk_forward(len(series), config.split, 100),
        Features.of(series),
        market.best_strategy(series, FEE),
    )
    observed, rules = features.history(series), resolve_rules(config.market, config.risk, series, fold.train.stop)[0]
    venue, none = Venue(series, rules), np.zeros((1, len(series), 0), np.float32)

    def expected(target):
        return target @ best.drift[fold.test] - FEE * np.abs(np.diff(target)).sum()

    began = time.perf_counter()
    training_set = blank_training_set(
        config.trader, Portfolio.of_one(series, rules), features, observed, 0, [fold], 0, "float32"
    ).given(none)
    (trained,), data = committee.fit(training_set, Trainer(cpu)), training_set.data
    ours, most = time.perf_counter() - began, expected(best.target[fold.test])
    cost = touch_cost(data.transitions.seen.cost) * data.inverse_volatility
    raw = raw_inputs(observed.x, none[0], cost)
    values = committee.opinions(config.trader, trained, raw[fold.test], cpu[0]).values
    target = Backtest(venue, fold.test, 1.0).trade(choose, (values, data.inverse_volatility[fold.test])).target
    print(f"foxhunt: {expected(target) / most:.0%} of the best after {ours:.0f} s")

    inputs, levels = standardise(raw, trained.scales, np), list(rules.grid.levels)
    env = ScaledMarket(inputs, data.transitions.move * data.inverse_volatility, cost, levels, fold.train.stop - 2)
    agent = QRDQN(
        "MlpPolicy",
        env,
        batch_size=256,
        policy_kwargs={"n_quantiles": 8},
        device="cpu",
        seed=0,
        learning_rate=3e-4,
        target_update_interval=1000,
        exploration_fraction=1e-9,
        exploration_final_eps=0.1,
    )
    spent, shares = 0.0, []
    while spent < patience * ours and max(shares, default=0) < GOAL:
        began = time.perf_counter()
        agent.learn(20_000, reset_num_timesteps=False)
        spent += time.perf_counter() - began
        shares.append(expected(peer_targets(agent, inputs[fold.test], levels)) / most)
    print(
        f"QR-DQN: {shares[-1]:.0%} after {spent:.0f} s and {agent.num_timesteps:,} steps; at its best {max(shares):.0%}"
    )
