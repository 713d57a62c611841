"""The ledger against `bt`, an independent backtesting engine, given the same orders on real bars.

    pip install bt    # for this check only
    python benchmarks/crosscheck.py DATA/bars/BTCUSDT-5m-2025.csv.gz [--rows 5000] [--bt-python OTHER/bin/python]

`bt` gets the bars and the target exposures, and nothing that foxhunt worked out. It knows one price at a time, so each
bar becomes two: the open, where the order of the bar before is filled, and the close, where equity is compared.
"""

import argparse
import json
import subprocess
import sys

import numpy as np
import pandas as pd

CAPITAL = 100_000.0
CASES = {
    "no costs": {"fee_bps": 0.0, "slippage_bps": 0.0, "fee_per_unit": 0.0, "multiplier": 1.0},
    "fee and slippage": {"fee_bps": 2.0, "slippage_bps": 1.0, "fee_per_unit": 0.0, "multiplier": 1.0},
    "fee per unit, multiplier": {"fee_bps": 0.0, "slippage_bps": 0.5, "fee_per_unit": 0.02, "multiplier": 20.0},
}


def equity_by_bt(open, close, spread, target, fee_bps, slippage_bps, fee_per_unit, multiplier):
    import bt

    times = pd.date_range("2000", periods=2 * len(close), freq="min")
    price = np.stack([open, close], 1).ravel()
    units = np.append([0.0, 0.0], np.repeat(target[:-1], 2)) * CAPITAL / (close[0] * multiplier)
    units[-1] = 0.0
    order = np.diff(units, prepend=0.0)
    # Slippage is a share of the quote that is crossed. bt charges half of `bidoffer` on a trade.
    half = np.repeat(spread, 2) / 2
    half = half + 1e-4 * slippage_bps * (price + np.sign(order) * half)

    class Follow(bt.Algo):
        def __call__(self, strategy):
            strategy["asset"].transact(order[times.get_loc(strategy.now)])
            return True

    def commission(quantity, value):
        paid = value + np.sign(quantity) * half[times.get_loc(test.strategy.now)] * multiplier
        return abs(quantity) * (1e-4 * fee_bps * paid + fee_per_unit)

    test = bt.Backtest(
        bt.Strategy("follow", [Follow()], [bt.Security("asset", multiplier=multiplier)]),
        pd.DataFrame({"asset": price}, times),
        initial_capital=CAPITAL,
        commissions=commission,
        integer_positions=False,
        additional_data={"bidoffer": pd.DataFrame({"asset": 2 * half}, times)},
    )
    test.run()
    return test.strategy.values.loc[times[1::2]].tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", help="files of bars, each checked on its own")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--bt-python", default=sys.executable, help="the Python that has bt")
    arguments = parser.parse_args()

    from foxhunt.data.load import load
    from foxhunt.market.backtest import Backtest
    from foxhunt.market.resolve import resolve_rules
    from foxhunt.market.settings import MarketSettings, RiskSettings
    from foxhunt.market.venue import Venue

    worst = 0.0
    for file in arguments.files:
        series, rng = load(file), np.random.default_rng(0)
        # bt knows nothing of rolls, so stop before the first.
        rows = min(arguments.rows, len(series), *np.flatnonzero(series.rolls()))
        target = np.repeat(rng.choice([-1, -0.5, 0, 0.5, 1], rows), rng.geometric(0.05, rows))[:rows]
        spread = np.zeros(rows) if series.bars.spread is None else series.bars.spread
        columns = {"open": series.bars.open, "close": series.price, "spread": spread, "target": target}
        for name, costs in CASES.items():
            rules, _ = resolve_rules(MarketSettings(capital=CAPITAL, **costs), RiskSettings(), series, rows)
            ledger = Backtest(Venue(series, rules), range(rows), rules.lot(series.price[0])).follow(target)
            job = json.dumps({key: values[:rows].tolist() for key, values in columns.items()} | costs)
            command = [arguments.bt_python, __file__, "--peer"]
            theirs = np.array(json.loads(subprocess.check_output(command, input=job, text=True))) / CAPITAL
            ours = 1 + np.cumsum(ledger.net)
            worst = max(worst, gap := np.abs(ours - theirs).max())
            print(f"{file}, {name}: {ledger.trades} trades, equity {ours[-1]:.9f} and {theirs[-1]:.9f}, gap {gap:.1e}")
    print(f"largest gap at any close: {worst:.1e} of capital")
    sys.exit(int(not worst < 1e-6))


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        print(json.dumps(equity_by_bt(**json.load(sys.stdin))))
    else:
        main()
