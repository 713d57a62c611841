"""Portfolios end to end, with default settings: real panels, planted edges, noise, and growth with the instruments.

    python benchmarks/portfolios.py real DATA [--markets futures crypto etfs treasuries] [--seeds 3]
    python benchmarks/portfolios.py planted [--seeds 3]
    python benchmarks/portfolios.py noise [--seeds 20] [--preset quick]
    python benchmarks/portfolios.py scaling [--instruments 50 500]

Every run is the command itself, in a study of its own, with nothing compiled reused. `--jobs` runs several at once,
which spoils their times. "futures-early" is the futures before 1995, on which the design was chosen. "Alone" is the
t-statistic that the best causal strategy, knowing the market's model, has in the median instrument by itself.
"crypto-funding-cost" pays each funding rate, and "crypto-funding" also gives the rates to the models.
"""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from commands import measure

from foxhunt.data.synthetic.panel import PanelMarket

FUTURES = "{0}/futures-daily.parquet --instruments {0}/futures-instruments.csv --fx {0}/futures-fx-daily.parquet"
CRYPTO = "{0}/crypto-daily.parquet --fee-bps 5 --slippage-bps 2"
NO_OTHER_COSTS = "--impact 0 --borrow-rate 0 --financing-rate 0"
FUNDING = "--join {0}/crypto-funding.parquet"
MARKETS = {
    "futures": f"{FUTURES} --features roll_yield --test-from 1995-01-01",
    "futures-early": f"{FUTURES} --features roll_yield --test-from 1978-01-01 --end 1994-12-31 --folds 4",
    "crypto": CRYPTO,
    "crypto-funding-cost": f"{CRYPTO} {FUNDING} --join-funding cost",
    "crypto-funding": f"{CRYPTO} {FUNDING}",
    "etfs": "{0}/etf-daily.parquet --fee-bps 0.5 --slippage-bps 1.5",
    "treasuries": "{0}/treasuries-1m.parquet --instruments {1}",
}
# A fee of $1.50 and half a tick of spread.
TREASURIES = (
    "symbol,multiplier,fee_per_unit,slippage_bps\nZT,2000,5.41,0\nZF,1000,5.41,0\nZN,1000,9.31,0\nZB,1000,17.13,0\n"
)


def run(name, flags, seed=0):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        given = ["--portfolio", "--out", out, "--seed", seed, "--preset", arguments.preset]
        seconds, gigabytes = measure("run", *flags, *given, "--device", arguments.device)
        summary = json.loads((out / "summary.json").read_text())
    others = {key: value["sharpe"] for key, value in summary["baselines"].items() if key not in ("flat", "random")}
    print(
        f"{name}, seed {seed}: {summary['verdict']}, Sharpe ratio {summary['sharpe']:.2f} a {summary['sharpe_period']}",
        f"(t {summary['t_statistic']:.1f}, timing {summary['timing_t_statistic']:.1f}), {summary['trades']:,} trades,",
        f"volatility {summary['portfolio']['volatility']:.1%};",
        ", ".join(f"{key} {value:.2f}" for key, value in others.items()),
        f"; {seconds:.0f} s, {gigabytes:.1f} GB",
        flush=True,
    )
    return summary["verdict"]


def real(name, seed):
    with tempfile.TemporaryDirectory() as folder:
        (terms := Path(folder) / "treasuries.csv").write_text(TREASURIES)
        return run(name, [word.format(arguments.data / "panels", terms) for word in MARKETS[name].split()], seed)


def simulated(market, costs):
    panel, name = market.panel(), f"{market.instruments} x {market.rows:,}, {market.edge}, path {market.seed}"
    if market.edge != "none":
        tested, alone = slice(-int(0.4 * market.rows), None), []
        for series, expected in zip(panel.series, market.expected(), strict=True):
            profit = (expected[:-2] * (series.price[2:] / series.price[1:-1] - 1))[tested]
            alone.append(profit.sum() / np.sqrt(profit @ profit + 1e-300))
        name += f", alone {np.median(alone):.1f}"
    with tempfile.TemporaryDirectory() as folder:
        panel.to_frame().to_parquet(data := Path(folder) / "panel.parquet")
        return run(name, [data, "--fee-bps", costs, "--slippage-bps", costs, *NO_OTHER_COSTS.split()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["real", "planted", "noise", "scaling"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--markets", nargs="+", choices=MARKETS, default=["futures", "crypto", "etfs", "treasuries"])
    parser.add_argument("--instruments", type=int, nargs="+", default=[50, 500])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    # Paths from 100 on had no part in the design.
    seeds, edges = range(arguments.seeds), ("momentum", "ranking", "leader")
    jobs = {
        "real": [(real, name, seed) for name in arguments.markets for seed in seeds],
        "planted": [(simulated, PanelMarket(edge=edge, seed=100 + seed), 0.5) for edge in edges for seed in seeds],
        "noise": [
            (simulated, PanelMarket(edge="none", ragged=True, instruments=30, seed=100 + seed), 0) for seed in seeds
        ],
        "scaling": [(simulated, PanelMarket(instruments=count, rows=5040), 0.5) for count in arguments.instruments],
    }[arguments.what]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = list(pool.map(lambda job: job[0](*job[1:]), jobs))
    print(f"{verdicts.count('edge')} of {len(verdicts)} were called edge.")
