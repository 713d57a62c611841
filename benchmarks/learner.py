"""Updates a second of foxhunt's real learner, beside sb3-contrib's QR-DQN on gym-trading-env.

    python benchmarks/learner.py [--agents 1 32] [--updates 500] [--no-peer]

The reference workload: 64 inputs, a trunk 256 wide, 8 quantiles, batches of 256, 256 market steps an update, a replay
of 2**18, and every mechanism at its default. Each epoch's validation is in the time. The peer has a 2 x 256 MLP, the
same inputs, quantiles, batch and replay, and takes one market step an update.
"""

import argparse
import time
from dataclasses import replace

import jax
import numpy as np
import pandas as pd

from foxhunt.data.simulate import BarMarket
from foxhunt.devices import compiler_options, find_devices
from foxhunt.evidence.splits import SplitSettings, walk_forward
from foxhunt.features.stream import Features
from foxhunt.market.settings import MarketSettings, RiskSettings
from foxhunt.market.terms import settle
from foxhunt.market.venue import Venue
from foxhunt.trader import committee
from foxhunt.trader.settings import TraderSettings
from foxhunt.training import compiled

ROWS, INPUTS, FORECASTS = 200_000, 64, 9


def workload(agents, updates):
    rng, series = np.random.default_rng(0), BarMarket(rows=ROWS).series()
    lacking = INPUTS - FORECASTS - 1 - len(Features.of(series).names)
    series = replace(series, extra={f"noise{index}": rng.normal(size=ROWS) for index in range(lacking)})
    features, folds = Features.of(series), walk_forward(ROWS, SplitSettings(folds=1), 100)
    venue = Venue(series, settle(MarketSettings(), RiskSettings(), series, folds[0].train.stop)[0])
    settings = TraderSettings(seeds=agents, updates_per_epoch=updates, width=256, replay=2**18)
    forecasts = rng.normal(size=(1, ROWS, FORECASTS)).astype(np.float32)
    return committee.prepare(settings, venue, features.names, features.history(series), forecasts, folds, 0)


def foxhunt_rate(agents, updates, device):
    learner, *inputs = workload(agents, updates)
    inputs = jax.device_put(inputs, device)
    start, epoch, _ = compiled(learner)
    state = start(*inputs)
    program, times = epoch.lower(state, *inputs).compile(compiler_options(device, learner.small_kernels)), []
    for _ in range(6):
        began = time.perf_counter()
        state, health = jax.block_until_ready(program(state, *inputs))
        times.append(time.perf_counter() - began)
    assert all(np.isfinite(values).all() for values in health.values())
    return agents * updates / np.median(times[1:])


def peer_rate(updates):
    from gym_trading_env.environments import TradingEnv
    from sb3_contrib import QRDQN

    series = BarMarket(rows=20_000).series()
    inputs = np.random.default_rng(0).normal(size=(len(series), INPUTS - 2))
    table = pd.DataFrame(inputs, series.stamps()).add_prefix("feature_").assign(close=series.price)
    market = TradingEnv(table, positions=[-1, -0.5, 0, 0.5, 1], trading_fees=1e-6, verbose=0)
    shape = {"net_arch": [256, 256], "n_quantiles": 8}
    agent = QRDQN("MlpPolicy", market, buffer_size=2**18, batch_size=256, train_freq=1, policy_kwargs=shape, seed=0)
    agent.learn(400)
    began = time.perf_counter()
    agent.learn(updates, reset_num_timesteps=False)
    return updates / (time.perf_counter() - began), agent.device


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--updates", type=int, default=500)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    device = find_devices("auto")[0]
    print(f"{device.device_kind}, JAX {jax.__version__}")
    for agents in arguments.agents:
        print(f"foxhunt, {agents} agent(s): {foxhunt_rate(agents, arguments.updates, device):,.0f} updates/s in all")
    if not arguments.no_peer:
        rate, where = peer_rate(2 * arguments.updates)
        print(f"sb3-contrib QR-DQN on {where}: {rate:,.0f} updates/s")
