"""The ledger against `bt`, an independent backtesting engine, given the same orders on real bars.

    pip install bt    # for this check only
    python benchmarks/crosscheck.py DATA/bars/BTCUSDT-5m-2025.csv.gz [--rows 5000] [--bt-python OTHER/bin/python]
    python benchmarks/crosscheck.py DATA/panels/FILE --portfolio [--rows 1000]

`bt` gets the bars and the target exposures, and nothing that foxhunt worked out. It knows one price at a time, so each
bar becomes two: the open, where the order of the bar before is filled, and the close, where equity is compared.
For a portfolio, `bt` gets each instrument's bars and the units ordered, and works out the fills, costs and equity.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from planted import FEES_ONLY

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


def portfolio_equity_by_bt(instruments, fee_bps, slippage_bps, fee_per_unit, multiplier):
    """Each instrument has its own `time`, `open`, `close`, `spread` and `units`, and ends flat at its last close."""
    import bt

    stamps = np.unique(np.concatenate([own["time"] for own in instruments.values()]))
    times = pd.date_range("2000", periods=2 * len(stamps), freq="min")
    prices, orders, halves = (pd.DataFrame(np.nan, times, list(instruments)) for _ in range(3))
    for symbol, own in instruments.items():
        at = times[(2 * np.searchsorted(stamps, own["time"])[:, None] + [0, 1]).ravel()]
        price = np.stack([own["open"], own["close"]], 1).ravel()
        units = np.append([0.0, 0.0], np.repeat(own["units"][:-1], 2))
        units[-1] = 0.0
        order, half = np.diff(units, prepend=0.0), np.repeat(own["spread"], 2) / 2
        prices.loc[at, symbol], orders.loc[at, symbol] = price, order
        halves.loc[at, symbol] = half + 1e-4 * slippage_bps * (price + np.sign(order) * half)
    orders, halves, trading = orders.fillna(0), halves.fillna(0), {}

    class Follow(bt.Algo):
        def __call__(self, strategy):
            for symbol, order in orders.loc[strategy.now].items():
                if order:
                    trading["half"] = halves.at[strategy.now, symbol]
                    strategy[symbol].transact(order)
            return True

    def commission(quantity, value):
        paid = value + np.sign(quantity) * trading["half"] * multiplier
        return abs(quantity) * (1e-4 * fee_bps * paid + fee_per_unit)

    test = bt.Backtest(
        bt.Strategy("follow", [Follow()], [bt.Security(symbol, multiplier=multiplier) for symbol in instruments]),
        prices.ffill(),
        initial_capital=CAPITAL,
        commissions=commission,
        integer_positions=False,
        additional_data={"bidoffer": 2 * halves},
    )
    test.run()
    return test.strategy.values.loc[times[1::2]].tolist()


def random_exposures(rows):
    rng = np.random.default_rng(0)
    return np.repeat(rng.choice([-1, -0.5, 0, 0.5, 1], rows), rng.geometric(0.05, rows))[:rows]


def columns_of(series, **more):
    spread = np.zeros(len(series)) if series.bars.spread is None else series.bars.spread
    columns = {"open": series.bars.open, "close": series.price, "spread": spread, **more}
    return {name: values.tolist() for name, values in columns.items()}


def single_cases(file, rows):
    """For each of `CASES`, the ledger and what bt is told."""
    from foxhunt.data.load import load
    from foxhunt.market.backtest import Backtest
    from foxhunt.market.resolve import resolve_rules
    from foxhunt.market.settings import MarketSettings, RiskSettings
    from foxhunt.market.venue import Venue

    series = load(file)
    # bt knows nothing of rolls, so stop before the first.
    rows = min(rows, len(series), *np.flatnonzero(series.rolls()))
    target = random_exposures(rows)
    for costs in CASES.values():
        rules, _ = resolve_rules(MarketSettings(capital=CAPITAL, **FEES_ONLY | costs), RiskSettings(), series, rows)
        ledger = Backtest(Venue(series, rules), range(rows), rules.lot(series.price[0])).follow(target)
        yield ledger, columns_of(series.take(slice(rows)), target=target) | costs


def portfolio_cases(file, rows):
    """Over the last `rows` moments. bt knows nothing of rolls, funding or currencies, so the bars go without them."""
    import foxhunt
    from foxhunt.data.panel import Spec
    from foxhunt.data.pool import Pool
    from foxhunt.data.series import Series
    from foxhunt.evidence.baselines import crossing
    from foxhunt.market.portfolio import PortfolioBacktest
    from foxhunt.market.resolve import resolve_portfolio
    from foxhunt.market.settings import MarketSettings, RiskSettings

    panel = foxhunt.load(file, portfolio=True)
    panel = panel.between(panel.time[-rows:][0], None)
    plain = tuple(Series(one.time, one.price, one.source, one.zone, one.bars) for one in panel.series)
    pool = Pool(replace(panel, series=plain, specs=(Spec(),) * len(plain)))
    volatility = pool.joined(lambda one: pd.Series(one.price).diff().rolling(30).std().fillna(0).to_numpy())
    for costs in CASES.values():
        market = MarketSettings(capital=CAPITAL, target_volatility=0.05, **FEES_ONLY | costs)
        portfolio, _ = resolve_portfolio(market, RiskSettings(max_leverage=1.0), pool, len(pool.time))
        ledger = crossing(PortfolioBacktest(portfolio, range(len(pool.time)), volatility), random_exposures(len(pool)))
        pairs = zip(plain, ledger.legs, strict=True)
        told = {one.source.symbol: columns_of(one, time=one.time, units=leg.units) for one, leg in pairs}
        yield ledger, {"instruments": told} | costs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", help="files of bars, each checked on its own")
    parser.add_argument("--portfolio", action="store_true", help="each file holds many instruments")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--bt-python", default=sys.executable, help="the Python that has bt")
    arguments = parser.parse_args()

    worst, cases = 0.0, portfolio_cases if arguments.portfolio else single_cases
    for file in arguments.files:
        for name, (ledger, job) in zip(CASES, cases(file, arguments.rows), strict=True):
            command = [arguments.bt_python, __file__, "--peer"]
            theirs = np.array(json.loads(subprocess.check_output(command, input=json.dumps(job), text=True))) / CAPITAL
            ours = 1 + np.cumsum(ledger.net)
            worst = np.maximum(worst, gap := np.abs(ours - theirs).max())
            print(f"{file}, {name}: {ledger.trades} trades, equity {ours[-1]:.9f} and {theirs[-1]:.9f}, gap {gap:.1e}")
    print(f"largest gap at any close: {worst:.1e} of capital")
    sys.exit(int(not worst < 1e-6))


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        job = json.load(sys.stdin)
        print(json.dumps((portfolio_equity_by_bt if "instruments" in job else equity_by_bt)(**job)))
    else:
        main()
