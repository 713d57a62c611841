"""A walk-forward, extended: the saved strategy trades the new rows as one more fold, and a fresh one is fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foxhunt.config import Config
from foxhunt.core import progress
from foxhunt.core.errors import ConfigError
from foxhunt.core.text import counted, percent
from foxhunt.data.describe import fingerprint
from foxhunt.data.panel import Data
from foxhunt.data.pool import join, rows_of
from foxhunt.evidence.study.folder import Study
from foxhunt.evidence.study.trial import Trial
from foxhunt.evidence.summary import Summary
from foxhunt.evidence.warnings import with_warnings
from foxhunt.forecaster.ensemble import Forecast
from foxhunt.forecaster.skill import CLASSES
from foxhunt.forecaster.sparse.model import describe_terms
from foxhunt.market.backtest import as_given
from foxhunt.market.ledger import Ledger
from foxhunt.market.portfolio import AnyBacktest, PortfolioBacktest
from foxhunt.strategy.forecasts import Networks, Recorded
from foxhunt.strategy.market import Market
from foxhunt.strategy.policies import Trader
from foxhunt.strategy.stages import expected_move
from foxhunt.strategy.strategy import Strategy
from foxhunt.strategy.trading import Trading
from foxhunt.workflows.fitting import Fitted, fit_networks, fit_rules, training_for
from foxhunt.workflows.history import FinishedRun
from foxhunt.workflows.job import Job, extend
from foxhunt.workflows.lifecycle import HELD_OUT, Request, Results, conclude, execute, resumable_trainer, study_of
from foxhunt.workflows.results import Run
from foxhunt.workflows.tables import by_instrument, decision_table, fill_table
from foxhunt.workflows.testing import FoldTest, Tester
from foxhunt.workflows.training import NetworkTraining

_OF_THE_ORDERS = ["target", "exposure", "net", "carry", "rest", "units", "lot", "fx", "weight"]
_ROUNDING = 1e-9
_MATERIAL = 0.005
"""Both are shares of capital."""


def execute_update(history: FinishedRun, data: Data, request: Request) -> Run:
    """Write the extended run's folder, or go on with doing so. The study changes only once training is over."""
    folder, before, old = request.folder, history.summary, _numbered(history.strategy, len(history.folds))
    if folder.resolve().is_relative_to(home := history.run.folder.resolve()):
        raise ConfigError(f"--out is {folder}, but an update leaves the run in {home} as it is. Choose another folder.")
    # A table that cannot be read must stop the update before its training, and not after.
    _ = history.run.decisions, history.run.fills
    data, (study, config) = history.extended_by(data), _study_and_settings(history, request)
    job = extend(old, data, config, [*history.folds, history.next_fold(len(data.time))])
    training = training_for(job, old.recipe)
    # An earlier release's strategy decides on the features that it had.
    market = job.market if job.market.features == old.features else replace(job.market, features=old.features)

    def work() -> Results:
        progress.say(f"{counted(len(data) - before['data']['rows'], 'new row')} after {before['data']['last_time']}.")
        before_now = Fitted.on(market, old)
        if training:
            with resumable_trainer(job, folder) as trainer:
                (fresh,) = fit_networks(training, trainer, old.recipe)
        else:
            (fresh,) = fit_rules(job, old.recipe) if old.recipe.kind == "rule" else [_same_column(job, old)]
        fresh = fresh._replace(strategy=_numbered(fresh.strategy, len(job.folds)))
        results = _extended(history, job, market, before_now, fresh, study, folder.name)
        if training and training.with_traders:
            decisions = results.tables["decisions"]
            results.summary |= _of_the_networks(before, training, market, old, fresh.strategy, decisions)
        return results

    identity = {"command": "update", "data": fingerprint(data), "rows": len(data)}
    return execute(request, config, identity | {"trial": before["trial"], "extends": before["data_hash"]}, work)


def _study_and_settings(history: FinishedRun, request: Request) -> tuple[Study, Config]:
    """The new run stays in the study that knows its trial, wherever its folder is."""
    config = history.config.model_copy(update={"study": None, "holdout": None, "refit": True})
    config = config.model_copy(update={"split": config.split.model_copy(update={"end": None})})
    study, beside = study_of(history.config, history.run.folder), study_of(config, request.folder)
    if not study.knows(history.summary["trial"]) or study.folder.resolve() == beside.folder:
        return beside, config
    return study, config.model_copy(update={"study": str(study.folder.resolve())})


def _extended(
    history: FinishedRun, job: Job, market: Market, old: Fitted, fresh: Fitted, study: Study, label: str
) -> Results:
    """The verdict on the earlier folds and on the `old` strategy's new one, which is traded on `market`."""
    before, count, tester = history.summary, len(history.folds), Tester(job.config, market, old.strategy)
    new = tester.test(old, job.folds[-1])
    earlier, rebooked = zip(*(_replay(history, tester, number) for number in range(count)), strict=True)
    tested = [*earlier, new._replace(result=replace(new.result, seed_ledgers=()))]

    key, notes = before["trial"], _end_holdout(study, job.data, before["trial"])
    study.extend(key, job.data, label)
    rivals = study.rivals(key)
    # A run that was moved away from its study keeps its count.
    rivals += [Trial()] * (before["trials"] - 1 - len(rivals))
    results = conclude("update", job.config, market, tested, fresh.strategy, rivals)
    study.record(key, results.trial)

    record: dict[str, Any] = {"fold": count, "net_return": float(new.result.ledger.net.sum())}
    if fresh.validation:
        record["comparison"] = _compare(job, (market, old), (job.market, fresh))
    notes += _describe(record, len(new.decisions))
    updates = [*before.get("updates", []), record | {"validation": fresh.validation, "notes": notes}]
    assumptions = [*_settled_before(before), *notes]
    summary = results.summary | {"assumptions": assumptions, "trial": key, "updates": updates}
    if "strategy" in before:
        summary["strategy"] = before["strategy"]
    for now, then in zip(summary["folds"], before["folds"], strict=False):
        now.update({"seed_returns": then["seed_returns"], "in_sample_sharpe": then["in_sample_sharpe"]})
    summary["folds"][-1]["seed_returns"] = [float(ledger.net.sum()) for ledger in new.result.seed_ledgers]
    if "trusted" in summary:
        summary["trusted"] = [*before.get("trusted", [None] * count), summary["trusted"][-1]]
    if any(rebooked):
        summary = with_warnings(summary, [("rebooked", _rebooked(history, results.tables["decisions"]))])
    return replace(results, summary=summary)


def _numbered(strategy: Strategy, fold: int) -> Strategy:
    return replace(strategy, origin=replace(strategy.origin, fold=fold))


def _same_column(job: Job, old: Strategy) -> Fitted:
    """Positions need no fitting. Only a lot that goes by the price is renewed."""
    fresh = job.strategy(0, old.forecaster, old.policy, old.recipe)
    fresh = replace(fresh, origin=replace(fresh.origin, on_paper_from=old.origin.on_paper_from))
    return Fitted.on(job.market, replace(fresh, sizer=old.sizer) if old.sets_units else fresh)


def _replay(history: FinishedRun, tester: Tester, number: int) -> tuple[FoldTest, bool]:
    """An earlier fold's orders through the account again, since its strategy is gone, and whether they fare otherwise.

    They do if the account has been corrected since. The orders and forecasts then stay, and the money is today's.
    """
    fold, market, run, strategy = history.folds[number], tester.market, history.run, history.strategy
    stored, fills = run.decisions[run.decisions.fold == number].reset_index(drop=True), run.fills
    lines, lot = by_instrument(stored, market.pool), history.summary["folds"][number]["lot"]
    sizer = strategy.sizer if lot is None else replace(strategy.sizer, lot=lot)  # type: ignore[type-var]
    backtest, orders = market.backtest(fold.test, sizer), lines.iloc[:: strategy.rules.grid.decide_every]

    def booked(backtest: AnyBacktest) -> Ledger:
        if isinstance(backtest, PortfolioBacktest):
            return backtest.holding(*(orders[name].to_numpy(np.float64) for name in ("target", "units", "lot")))
        return backtest.trade(as_given, (orders.target.to_numpy(np.float64), orders.rest.to_numpy()))

    ledger, then = booked(backtest), replace(backtest, until=fold.test.stop)
    # A position that was stuck at the end of the data keeps its assumed exit, unless later rows show a material loss.
    if abs(missed := ledger.net.sum() - lines.net.sum()) > _ROUNDING and missed > -_MATERIAL:
        backtest, ledger = then, booked(then)

    horizons, rows = strategy.forecaster.horizons, backtest.decision_rows
    move = np.zeros((len(market.pool), len(horizons)))
    for place, horizon in enumerate(horizons):
        unit = expected_move(1.0, market.observed.volatility[rows] / market.portfolio.shares[rows], horizon)
        move[rows, place] = orders[f"move_{horizon}"] / np.where(unit > 0, unit, np.inf)
    if isinstance(policy := strategy.policy, Trader):
        aside = np.bool_("aside" in history.summary["warning_kinds"] and not ledger.trades)
        policy = replace(policy, committee=policy.committee._replace(aside=aside))
    strategy = replace(strategy, forecaster=Recorded(horizons, move), policy=policy, sizer=sizer)
    score = np.full(len(market.pool), np.nan)
    score[rows] = orders.get("score", np.nan)
    result = tester.baselines.compared(strategy, Forecast(None, move, score=score), backtest, ledger, fold)
    result = replace(result, parts={name[5:]: own.to_numpy() for name, own in orders.filter(regex="^from_").items()})

    unchanged = lines.drop(columns=_OF_THE_ORDERS, errors="ignore")
    again = decision_table(market.portfolio, unchanged, ledger, pd.DataFrame())
    if not np.allclose(join(leg.net for leg in ledger.legs), lines.net, rtol=0, atol=_ROUNDING):
        return FoldTest(strategy, result, again, fill_table(backtest, ledger)), True
    # An earlier release wrote fewer columns.
    again = again.assign(**stored)
    return FoldTest(strategy, result, again, fills[fills.row.between(fold.test[0], fold.test[-1])]), False


def _of_the_networks(
    before: Summary,
    training: NetworkTraining,
    market: Market,
    old: Strategy,
    fresh: Strategy,
    decisions: pd.DataFrame,
) -> Summary:
    """Every fold's forecasts are scored as they were made, beside the class frequencies of its own training rows."""
    assert isinstance(old.forecaster, Networks)
    assert isinstance(fresh.forecaster, Networks)
    horizons, folds, pool = old.forecaster.horizons, training.job.folds, market.pool
    rows = rows_of(pool.parts(range(folds[0].test.start, folds[-1].test.stop)))
    said = by_instrument(decisions, pool)[[f"p_{name}_{h}" for h in horizons for name in CLASSES]].to_numpy()
    probabilities = np.zeros((len(pool), len(horizons), len(CLASSES)), np.float32)
    probabilities[rows] = said.reshape(len(said), len(horizons), -1)
    scores = training.scores([], [Forecast(probabilities, None)] * len(folds))
    if terms := before["forecast"].get("terms"):
        latest = ((old.forecaster.ensemble.sparse, old.features), (fresh.forecaster.ensemble.sparse, fresh.features))
        scores["terms"] = terms[: len(folds) - 1] + [describe_terms(own, seen.names) for own, seen in latest if own]
    # A run keeps the validation figures of its tested strategies only.
    validation = [*before["validation"], before["updates"][-1]["validation"] if "updates" in before else None]
    return {"forecast": scores, "precision": training.precision, "validation": validation}


def _compare(job: Job, *pairs: tuple[Market, Fitted]) -> dict[str, Any]:
    """The old and the fresh strategy on the latest rows, which neither was trained on, at the same lot."""
    rows, sizer = job.to_fit[0].validation, pairs[-1][1].strategy.sizer
    old, fresh = (
        Trading(replace(one.strategy, sizer=sizer), market, one.forecast, rows).ledger() for market, one in pairs
    )
    sides = [np.sign(join(leg.target for leg in ledger.legs)) for ledger in (old, fresh)]
    return {
        "first_time": job.data.stamps()[rows.start].isoformat(),
        "rows": len(sides[0]),
        "old": {"net_return": float(old.net.sum()), "trades": old.trades},
        "fresh": {"net_return": float(fresh.net.sum()), "trades": fresh.trades},
        "agreement": float(np.mean(sides[0] == sides[1])),
    }


def _end_holdout(study: Study, series: Data, trial: str) -> list[str]:
    holdout = study.holdout(series)
    if holdout is None or holdout.first_row >= len(series.time):
        return []
    study.score_holdout(series, trial)
    study.release(series)
    rest = "Its later rows stay held out." if study.holdout(series) else "It has ended, and later runs use all rows."
    return [f"The new rows reach into the holdout from {holdout.time} on, and the fresh model has seen them. {rest}"]


def _settled_before(before: Summary) -> list[str]:
    """What the first run had to assume, without what it or the last update said of itself."""
    own = before["updates"][-1]["notes"] if "updates" in before else []
    return [note for note in before["assumptions"] if note not in own and not note.endswith(HELD_OUT)]


def _describe(record: dict[str, Any], rows: int) -> list[str]:
    where, made = f"The {rows:,} new rows are fold {record['fold']}.", percent(record["net_return"])
    if not (both := record.get("comparison")):
        return [f"{where} The strategy made {made} there."]
    old, fresh = (percent(both[name]["net_return"]) for name in ("old", "fresh"))
    return [
        f"{where} The old model, which never saw them, made {made} there.",
        f"No test has judged the fresh model. On the latest {both['rows']:,} rows it makes {fresh} and the old one "
        f"{old}, and they take the same side on {both['agreement']:.0%}. Those rows chose its checkpoints, which "
        "favours it.",
    ]


def _rebooked(history: FinishedRun, decisions: pd.DataFrame) -> str:
    now, then = decisions.net[decisions.fold < len(history.folds)].sum(), history.summary["net_return"]
    return (
        f"The earlier folds' orders now make {percent(now)}, and not the {percent(then)} that their run reported. "
        "Their last bar has been completed since, a halt has ended with a loss, or this "
        "version of foxhunt fills them otherwise."
    )
