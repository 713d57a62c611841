"""Wide panels: the time and the host's memory of whole jobs, from the command to the report, with nothing compiled.

    python benchmarks/wide.py judge [--stocks 300 3000] [--years 5] [--own-stamps] [--beside SRC]
    python benchmarks/wide.py run [--stocks 3000] [--years 10]

The stocks are simulated daily bars with a planted reversal. `judge` is given weights that follow each one's own trend.
With `--own-stamps` each stock's bars are stamped at a time of day of its own. SRC is as for jobs.py.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from commands import measure

import foxhunt


def stocks(count, years, own_stamps):
    bars = foxhunt.simulate(instruments=count, rows=252 * years, edge="reversal").drop(columns="asset_class")
    rng, closes = np.random.default_rng(0), bars.groupby("symbol").close
    bars["open"] = closes.shift().fillna(bars.close) * np.exp(rng.normal(0, 0.004, len(bars)))
    bars["high"] = np.maximum(bars.open, bars.close) * rng.uniform(1, 1.004, len(bars))
    bars["low"] = np.minimum(bars.open, bars.close) * rng.uniform(0.996, 1, len(bars))
    if own_stamps:
        bars["time"] += pd.to_timedelta(rng.integers(86_400, size=count)[pd.factorize(bars.symbol)[0]], unit="s")
    return bars.assign(weight=np.tanh(5 * np.log(bars.close / closes.shift(60))).fillna(0) * 2 / count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["judge", "run"])
    parser.add_argument("--stocks", type=int, nargs="+", default=[3000])
    parser.add_argument("--years", type=int)
    parser.add_argument("--own-stamps", action="store_true")
    parser.add_argument("--beside", type=Path)
    given = parser.parse_args()
    judged = given.job == "judge"
    for count in given.stocks:
        with tempfile.TemporaryDirectory() as folder:
            bars, file = (
                stocks(count, given.years or (5 if judged else 10), given.own_stamps),
                Path(folder, "s.parquet"),
            )
            (bars if judged else bars.drop(columns="weight")).to_parquet(file)
            del bars
            flags = [given.job, file, "--portfolio", "--capital", 10**7, *["--positions", "weight"] * judged]
            for name, source in ({"this": None} | ({"beside": given.beside.resolve()} if given.beside else {})).items():
                seconds, gigabytes = measure(*flags, "--out", Path(folder, name, "run"), source=source)
                print(f"{given.job}, {count:,} stocks, {name}: {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)
