"""foxhunt beside boosted trees and ridge regression, on the zoo of planted edges.

    python benchmarks/zoo.py [--kinds K ...] [--off SWITCH ...] [--paths N] [--folds N] [--preset P] [--workers N]

Each market has 200,000 bars and a fee of 0.15 volatilities. The figures are shares of the expected profit of the best
no-trade band on the true expected move, over the test rows. The two peers get foxhunt's features, folds and ledger.
Each is fitted for three horizons, and its horizon and band are those that earn most on validation. They need
scikit-learn. With --off, the runs are repeated with each named mechanism switched off, and the peers are left out.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from planted import FEES_ONLY, FIRST_SEED, coverage, in_workers, interval

import foxhunt
from foxhunt.config import configure
from foxhunt.data.synthetic.bars import hold_outside
from foxhunt.data.synthetic.edges import EDGES
from foxhunt.data.synthetic.zoo import ZooMarket
from foxhunt.evidence.baselines import crossing
from foxhunt.workflows.job import plan

UNSEEN = ("turn_of_month", "overnight", "volume_shock", "two_speeds", "gap_fade")
"""These were not run until the design was settled."""
FEE = 1.5e-4
HORIZONS = (1, 10, 30)
CONTROLLERS = ("end_when_settled", "route_buckets", "clamp_taus", "balance_heads", "revive_buckets")
SWITCHES = {
    "nothing": {},
    "forecasts": {"trader": {"forecasts": False}},
    "terms": {"forecaster": {"terms": 0}},
    "banks": {"forecaster": {"filter_banks": False}},
    "forgetting": {"forecaster": {"forgetting": 0}},
    "controllers": {"forecaster": dict.fromkeys(CONTROLLERS, False)},
    "hindsight": {"trader": {"hindsight_fraction": 0}},
}


def trees(x, y, x_validation, y_validation):
    from sklearn.ensemble import HistGradientBoostingRegressor

    shape = {"learning_rate": 0.05, "max_leaf_nodes": 8, "min_samples_leaf": 500, "max_iter": 300, "max_bins": 63}
    model = HistGradientBoostingRegressor(**shape, early_stopping=True, n_iter_no_change=15, random_state=0)
    return model.fit(x, y, X_val=x_validation, y_val=y_validation)


def ridge(x, y, x_validation, y_validation):
    from sklearn.linear_model import Ridge

    fits = (Ridge(penalty * len(y)).fit(x, y) for penalty in (0.01, 0.1, 1, 10))
    return max(fits, key=lambda fit: fit.score(x_validation, y_validation))


def peer_targets(fit, job, fold):
    """The test rows' targets, of the horizon and band that earn most on validation."""
    x, volatility, opens = job.market.observed.x, job.market.observed.volatility, job.data.bars.open
    backtest = job.market.backtest(fold.validation, job.market.portfolio.sizer(fold.validation.start))
    best, most = np.zeros(len(fold.test)), 0
    for horizon in HORIZONS:
        examples = []
        for part in (fold.train[32:], fold.validation):
            rows = np.asarray(part[: -horizon - 1 : 1 + horizon // 5])
            examples += [x[rows], (opens[rows + 1 + horizon] - opens[rows + 1]) / volatility[rows]]
        model = fit(*examples)
        checked, tested = model.predict(x[fold.validation]), model.predict(x[fold.test])
        for band in checked.std() * np.array([0.1, 0.3, 0.6, 1, 1.5]):
            if (net := crossing(backtest, hold_outside(checked, band)).net.sum()) > most:
                best, most = hold_outside(tested, band), net
    return best


def market_result(options, kind, switch, seed):
    market, options = (
        ZooMarket(rows=200_000, edge=kind, seed=seed),
        {"fee_bps": FEE * 1e4, **FEES_ONLY, **options},
    )
    series = market.series()
    best = market.best_strategy(series, FEE)

    def expected(target):
        rows = slice(len(series) - len(target), None)
        return target @ best.drift[rows] - FEE * np.abs(np.diff(target, prepend=0)).sum()

    if switch == "peers":
        job = plan(series, configure(**options | {"device": "cpu"}))
        targets = {fit.__name__: np.hstack([peer_targets(fit, job, f) for f in job.folds]) for fit in (trees, ridge)}
        shares = {name: expected(own) / expected(best.target[-len(own) :]) for name, own in targets.items()}
        return {"kind": kind, "seed": seed, "off": "nothing", **shares}
    with tempfile.TemporaryDirectory() as folder:
        run = foxhunt.run(series, Path(folder) / "run", config=SWITCHES[switch], **options)
        target, held = run.decisions.target.to_numpy(), coverage(run)
    skill = {name: run.summary["forecast"]["horizons"][0][name]["skill"] for name in ("forecaster", "linear")}
    share = expected(target) / expected(best.target[-len(target) :])
    return {
        "kind": kind,
        "seed": seed,
        "off": switch,
        "foxhunt": share,
        "edge": run.verdict == "edge",
        "held": held,
        **skill,
    }


def conclude(table):
    table = table.groupby(["kind", "seed", "off"], sort=False).first().astype(float).reset_index()
    if table.off.nunique() > 1:
        shares = table.pivot(index=["kind", "seed"], columns="off", values="foxhunt")
        return f"{shares.groupby('kind').mean().round(3)}\n{shares.sub(shares.nothing, axis=0).apply(interval)}"
    by_kind = table.drop(columns=["seed", "off"]).groupby("kind", sort=False).mean()
    unseen = by_kind.index.isin(UNSEEN)
    means = pd.DataFrame({"seen": by_kind[~unseen].mean(), "unseen": by_kind[unseen].mean(), "all": by_kind.mean()})
    return pd.concat([by_kind, means.T]).round(4).to_string()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kinds", nargs="+", choices=EDGES, default=list(EDGES))
    parser.add_argument("--off", nargs="+", choices=SWITCHES, default=[])
    parser.add_argument("--only", choices=("foxhunt", "peers"))
    parser.add_argument("--paths", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--folds", type=int)
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    options = {name: getattr(arguments, name) for name in ("preset", "device", "folds")}
    switches = {"foxhunt": ["nothing"], "peers": ["peers"], None: ["nothing", "peers"]}[arguments.only]
    switches = ["nothing", *arguments.off] if arguments.off else switches
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.paths)
    tasks = [(options, kind, switch, seed) for seed in seeds for kind in arguments.kinds for switch in switches]
    print(conclude(in_workers(market_result, tasks, arguments.workers)))
