"""A saved strategy's results since its backtest, held against what that promised."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from foxhunt.core.devices import find_devices
from foxhunt.core.errors import ConfigError, DataError
from foxhunt.core.text import counted, percent, strict
from foxhunt.data.panel import Data
from foxhunt.data.series import Floats
from foxhunt.data.views import without_columns
from foxhunt.evidence import departures
from foxhunt.evidence.decay import LIMIT, STRICT_LIMIT, DecayStatus, DecayTest, Expectation, watch
from foxhunt.evidence.span import measure
from foxhunt.evidence.study.holdout import look_from
from foxhunt.live.guard import Guard
from foxhunt.report.monitor import write_monitor
from foxhunt.stats.significance import standard_error
from foxhunt.store.launch import ASIDE
from foxhunt.strategy.market import Market
from foxhunt.strategy.trading import Trading
from foxhunt.workflows.fitting import Fitted
from foxhunt.workflows.history import FinishedRun
from foxhunt.workflows.lifecycle import study_of
from foxhunt.workflows.predict import screened
from foxhunt.workflows.real_fills import extra_costs, read_fills
from foxhunt.workflows.testing import tables

_TURNOVER_WINDOWS = 8
"""In a test period."""
_INPUT_MOMENTS = 250
_INPUT_WINDOWS = 4
"""The fewest earlier stretches that show what is usual for an input."""
_COSTLY_SHARE = 0.5
"""Real fills that take this share of the promised profit are an alarm of their own."""
_SURE = 3.0


class HealthCheck(NamedTuple):
    status: DecayStatus | Literal["unusual"]
    text: str
    figures: dict[str, Any] = {}  # noqa: RUF012


class _NewTrading(NamedTuple):
    """The saved model on the rows after its run's."""

    market: Market
    start: int
    decisions: pd.DataFrame
    fills: pd.DataFrame


def execute_monitor(history: FinishedRun, given: Data, fills: Any, report: Path | None) -> dict[str, Any]:
    """The watch begins where the first run's backtest ended, so an update does not wipe the slate."""
    if report is not None and (report.suffix != ".html" or report.resolve().parent == history.run.folder.resolve()):
        raise ConfigError(f"--report is {report}, but must name an .html file outside the run's folder.")
    # As the agent saw it, except that a broken input is left for the check on inputs to find.
    series = screened(Guard.of(history.strategy, "warn"), given, 0)[0]
    real = None if fills is None else read_fills(fills, series)
    summary, stored, live = history.summary, history.run.decisions, _trade(history, series)
    updates = [update["fold"] for update in summary.get("updates", [])]
    backtest, new = stored[~stored.fold.isin(updates)], stored[stored.fold.isin(updates)]
    # Rows are numbered by the data that they came in, and this need not start where the run's did.
    later = live.decisions.assign(row=live.decisions.row - live.start + history.folds[-1].test.stop) if live else None
    new = pd.concat([new, later], ignore_index=True)
    promise = Expectation.of(departures.profit(backtest), summary["trials"])
    notes = _look(history, without_columns(given, history.strategy.position_columns)) + history.revisions
    if refused := len(given) - len(series):
        notes.append(f"Left out {counted(refused, 'row')} with an absurd stamp or price, as the live agent does.")
    new = _since_last_repair(new, promise, updates, notes)

    costs = None if real is None or live is None else extra_costs(real, live.fills, live.market.portfolio)
    net, times = departures.profit(new), new.drop_duplicates("row").time
    if costs is not None:
        np.subtract.at(net, np.maximum(costs.moment.to_numpy() - len(series.time), -len(net)), costs.extra)
    watched = watch(promise, net) if len(net) else None
    findings = {"profit": _profit(history, promise, watched, times)}
    if len(net) and history.strategy.forecaster.horizons:
        hits = Expectation.of(departures.direction_hits(backtest), 1)
        findings["forecast"] = _forecast(hits, watch(hits, departures.direction_hits(new), STRICT_LIMIT), times)
    if len(net):
        before, now = map(departures.lots_ordered, (backtest, new))
        findings["turnover"] = _turnover(before, now, earns=findings["profit"].status == "healthy")
    if live and history.strategy.features.names:
        findings["inputs"] = _inputs(history, live)
    if live and real is not None and costs is not None:
        findings["fills"] = _fills(costs, len(real), promise.expected(len(series.time) - live.start)[0][-1])

    alarms = [finding.text for finding in findings.values() if finding.status == "decayed"]
    answer = {
        "status": "decayed" if alarms else findings["profit"].status,
        "reasons": (alarms or [findings["profit"].text]) + [f.text for f in findings.values() if f.status == "unusual"],
        "checks": [{"name": name, "status": f.status, "text": f.text, **f.figures} for name, f in findings.items()],
        "notes": notes,
        "rows": len(new),
        "first_time": times.iloc[0].isoformat() if len(new) else None,
        "last_time": times.iloc[-1].isoformat() if len(new) else None,
        "net_return": net.sum(),
        "backtest_verdict": summary["verdict"],
    }
    if report is not None:
        write_monitor(report, answer, summary, promise, watched, times)
    return strict(answer)


def _trade(history: FinishedRun, series: Data) -> _NewTrading | None:
    strategy, start, stop = history.strategy, history.first_new(series), len(series.time)
    if series.time[-1] < history.last_time:
        raise DataError(
            f"The data ends at {series.stamps()[-1]}, before the run's did at {history.summary['data']['last_time']}. "
            "Give the rows since then."
        )
    if start == stop:
        return None
    market = strategy.market(series, find_devices(history.config.device)[0])
    fitted = Fitted.on(market, strategy)
    trading = Trading(strategy, market, fitted.forecast, range(start, stop))
    decisions, fills = tables(market, fitted, trading, trading.ledger())
    return _NewTrading(market, start, decisions.assign(fold=len(history.folds)), fills)


def _look(history: FinishedRun, series: Data) -> list[str]:
    """Like a prediction, it scores a holdout that its rows reach into. A study with none is left alone."""
    study, start, notes = study_of(history.config, history.run.folder), history.first_new(series), list[str]()
    if start < len(series.time) and study.holds_any_out():
        notes += filter(None, [look_from(study, series, history.summary["trial"], start).note])
    warm = min(history.strategy.features.warm_up + _INPUT_MOMENTS, history.folds[-1].test.stop)
    if not history.strategy.position_columns and start < warm:
        notes.append("The data has few of the run's rows, so the model starts cold. Give those rows too.")
    if history.strategy.stands_aside:
        notes.append(ASIDE)
    if history.summary["verdict"] != "edge":
        notes.append(f'The run\'s own verdict is "{history.summary["verdict"]}", and no status here improves on that.')
    return notes


def _since_last_repair(new: pd.DataFrame, promise: Expectation, updates: list[int], notes: list[str]) -> pd.DataFrame:
    """An alarm stands until a fresh model is shipped after it. The watch then begins again."""
    while len(new) and (alarm := watch(promise, departures.profit(new)).alarm) is not None:
        line = new.drop_duplicates("row").iloc[alarm]
        if line.fold not in updates:
            break
        notes.append(f"The edge had decayed by {line.time}. The watch began again with the update after that.")
        new = new[new.fold > line.fold]
    return new


def _profit(history: FinishedRun, promise: Expectation, watched: DecayTest | None, times: pd.Series) -> HealthCheck:
    figures: dict[str, Any] = {"promised_t_statistic": promise.t, "share_of_test_period": len(times) / promise.rows}
    if watched is None:
        return HealthCheck("too early", "There are no new rows to judge yet.", figures)
    if not promise.error:
        text = "The backtest never traded, so there is no promise to hold results to."
        return HealthCheck("too early", text, figures)
    promised, alarm = promise.expected(len(times))[0][-1], watched.alarm
    figures |= {"promised_return": promised, "shortfall": watched.shortfall[-1], "limit": watched.limit[-1]}
    text = f"The new rows made {percent(watched.result[-1])}, where the backtest promised {percent(promised)}."
    if alarm is not None:
        text += f" By {times.iloc[alarm]} they had fallen further behind than luck can explain."
        return HealthCheck("decayed", text, figures | {"since": times.iloc[alarm].isoformat()})
    days = measure(pd.DatetimeIndex(times).as_unit("ns").asi8, np.inf).days
    if watched.status == "healthy" and (days >= history.config.evidence.min_days or len(times) >= promise.rows):
        return HealthCheck("healthy", f"{text} That fits a living edge.", figures)
    text += f" After {len(times) / promise.rows:.0%} of a test period, that could be a living edge or a dead one."
    if promise.t < LIMIT:
        text += f" Its t-statistic, after allowing for trials, is only {promise.t:.1f}, so this test can show little."
    return HealthCheck("too early", text, figures)


def _forecast(promise: Expectation, watched: DecayTest, times: pd.Series) -> HealthCheck:
    if not promise.t:
        text = "The backtest's forecasts did not call the next row, so they have no skill to lose."
        return HealthCheck("too early", text)
    promised = promise.expected(len(times))[0][-1]
    text = (
        f"Right calls of the next row's direction outnumber wrong ones by {watched.result[-1]:,.0f}, where the "
        f"backtest promised {promised:,.0f}."
    )
    if watched.alarm is not None:
        text += f" By {times.iloc[watched.alarm]} the forecaster had lost its skill."
    return HealthCheck(watched.status, text, {"shortfall": watched.shortfall[-1], "limit": watched.limit[-1]})


def _turnover(before: Floats, now: Floats, earns: bool) -> HealthCheck:
    """A model that trades quite otherwise is not the one that was tested, unless its profit vouches for it."""
    window = max(len(before) // _TURNOVER_WINDOWS, 1)
    (least, most), latest = departures.usual_range(before, window), now[-window:]
    if not most:
        return HealthCheck("too early", "The backtest never changed its position, so it shows no usual turnover.")
    ratio = latest.mean() / before.mean()
    text = f"Of late the model has traded {ratio:.2f} times as much as in the backtest."
    if latest.sum() > most or (len(latest) == window and latest.sum() < least):
        text += " No stretch of the backtest came near that."
        return HealthCheck("unusual" if earns else "decayed", text, {"ratio": ratio})
    return HealthCheck("healthy" if len(latest) == window else "too early", text, {"ratio": ratio})


def _inputs(history: FinishedRun, live: _NewTrading) -> HealthCheck:
    """A user's column that is unlike its past is a broken feed. Any other input may show a new regime."""
    features, moment = history.strategy.features, live.market.pool.moment
    window = min(_INPUT_MOMENTS, history.folds[0].test.start // (2 * _INPUT_WINDOWS))
    if live.start - features.warm_up < _INPUT_WINDOWS * window:
        return HealthCheck("too early", "The inputs cannot be compared with their past. Give the run's rows too.")
    warm = moment >= live.start - (live.start - features.warm_up) // window * window
    unlike = departures.unlike_inputs(live.market.observed.x[warm], moment[warm], live.start, window)
    odd = [feature for feature, found in zip(features.described, unlike, strict=True) if found]
    odd = [feature for feature in odd if not (feature.calendar or feature.daily)]
    if not odd:
        return HealthCheck("healthy", "The inputs are like those that the model has seen.", {"unlike": []})
    names = [feature.name for feature in odd]
    text = f"In the latest {window:,} rows, these inputs are unlike any earlier stretch: {', '.join(names)}."
    if any(feature.users for feature in odd):
        return HealthCheck("decayed", f"{text} Check the feed of your own columns.", {"unlike": names})
    text += " Check the feed, or expect a market that the model has not met."
    return HealthCheck("unusual", text, {"unlike": names})


def _fills(costs: pd.DataFrame, count: int, promised: float) -> HealthCheck:
    figures = {"matched": len(costs), "unmatched": count - len(costs)}
    if not costs.value.sum():
        return HealthCheck("too early", f"None of the {counted(count, 'real fill')} matches a modelled one.", figures)
    extra, error = costs.extra.sum(), standard_error(costs.extra.to_numpy())
    figures |= {"extra_cost": extra, "extra_bps": 1e4 * extra / costs.value.sum()}
    text = (
        f"{len(costs):,} of {counted(count, 'real fill')} match modelled ones. They cost "
        f"{figures['extra_bps']:+.2f} bp more, or {percent(extra)} of capital, which is taken off the profit."
    )
    if extra > max(_SURE * error, _COSTLY_SHARE * promised, 1e-9):
        return HealthCheck("decayed", f"{text} That is more than half of what the backtest promised.", figures)
    return HealthCheck("healthy", text, figures)
