"""Train on the earlier rows of a market, read the verdict, and apply the saved model to the rest.

python examples/python_api.py OUT [DATA] [--config FILE.toml] [--rows N]

Without DATA the market is simulated.
"""

import argparse

import pandas as pd

import foxhunt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", help="the run folder to write")
parser.add_argument("data", nargs="?", help="a CSV file of bars")
parser.add_argument("--config", default={"preset": "quick"}, help="a TOML file of settings")
parser.add_argument("--rows", type=int, default=80_000, help="how many rows to train and test on")
arguments = parser.parse_args()

bars = pd.read_csv(arguments.data) if arguments.data else foxhunt.simulate(rows=100_000)
run = foxhunt.run(bars[: arguments.rows], arguments.out, config=arguments.config)
print(f"Verdict: {run.verdict}. Net return out of sample: {run.summary['net_return']:+.2%} of capital.")

later = foxhunt.predict(run, bars, start=arguments.rows)
print(f"On the {len(later):,} later rows: {later.net.sum():+.2%}.")
