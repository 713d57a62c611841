"""Training a job's networks, and its traders on their forecasts."""

from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from foxhunt.core import progress
from foxhunt.core.devices import find_devices
from foxhunt.core.long_tables import derived
from foxhunt.core.memory import release_memory
from foxhunt.core.threads import after, parallel_map, workers
from foxhunt.data.health.defects import find_defects
from foxhunt.evidence.leaks import find_leaks
from foxhunt.features.blocks.filter_banks import banks
from foxhunt.features.feature import Observation
from foxhunt.forecaster import ensemble
from foxhunt.forecaster.ensemble import Forecast, Prepared
from foxhunt.forecaster.labels import Examples
from foxhunt.forecaster.linear import LinearModel
from foxhunt.forecaster.ranking import ensemble as ranking
from foxhunt.forecaster.ranking.ensemble import Ranker, Ranking
from foxhunt.forecaster.ranking.labels import HORIZONS, TRADED, Outcome, cross_sectional_labels
from foxhunt.forecaster.readout import Readout, fit_readout, has_readout
from foxhunt.forecaster.skill import fit_linear, score_forecasts
from foxhunt.forecaster.sparse.fit import fit_sparse
from foxhunt.forecaster.sparse.model import DELAY, Sparse, describe_terms, history
from foxhunt.nn.precision import fastest_precision
from foxhunt.strategy.forecasts import Networks
from foxhunt.strategy.policies import Trader, forecast_width, trader_forecasts
from foxhunt.trader import committee
from foxhunt.trader.training_set import TrainingSet, blank_training_set, require_steps
from foxhunt.training.splits import Fold
from foxhunt.training.trainer import Trainer
from foxhunt.workflows import resources
from foxhunt.workflows.job import Job


class Trained(NamedTuple):
    """One of each for every fold that the job fits."""

    forecasters: list[Networks]
    forecasts: list[Forecast]
    """From row 0 to the fold's end, cross-fitted on the training rows."""
    traders: list[Trader]


class FirstStage(NamedTuple):
    """What is fitted before a fold's networks, and the moves that it expects, so that they can learn the rest."""

    known: np.ndarray | None = None
    sparse: Sparse | None = None
    readout: Readout | None = None
    ranker: Ranker | None = None
    ranking: Ranking | None = None


class NetworkTraining:
    """Making one checks all that can be checked before training."""

    def __init__(self, job: Job, with_traders: bool) -> None:
        self.job, self.with_traders, self.devices = job, with_traders, find_devices(job.config.device)
        self._linear: list[list[LinearModel]] = []
        resources.require_room(job)
        self.recurrence = ensemble.recurrence_used(job.config.forecaster, self.devices[0])
        self.precision = fastest_precision(self.devices[0]) if job.config.mixed_precision else "float32"
        if with_traders:
            for fold in job.to_fit:
                job.market.portfolio.sizer(fold.test.start)
            require_steps(job.market.portfolio, job.market.features, job.to_fit)

    def run(self, trainer: Trainer) -> Trained:
        """Steps that keep the interpreter busy slow each other down, so each runs beside one that XLA is busy with."""
        release_memory()
        job, market, settings = self.job, self.job.market, self.job.config.forecaster
        with_terms = ensemble.has_sparse(settings, market.features.described)
        with workers(1 if market.long else None) as meanwhile:
            regressions = meanwhile.submit(self._all_regressions, with_terms)
            compiling = self._precompile_networks(trainer, with_terms, meanwhile)
            preparing = meanwhile.submit(after, regressions, lambda: self._prepare(market.observed))
            blank = meanwhile.submit(after, regressions, lambda: self._blank_training_set(trainer))
            inference = meanwhile.submit(lambda: resources.precompile_inference(job, blank.result()))
            linear = meanwhile.submit(after, blank, self._fit_linear)
            ahead = [inference, linear, meanwhile.submit(after, linear, self._check_data)]
            first = regressions.result()
            first = self._rankers(trainer) if market.features.ranked else first
            for started in compiling:
                started.result()
            moment = market.pool.moment if len(market.pool.series) > 1 else None
            known = [own.known for own in first if own.known is not None]
            trained = ensemble.train(preparing.result(), trainer, known, moment)
            del preparing, known
            first = [own._replace(known=None) for own in first]
            forecasters = [
                Networks(settings, one._replace(sparse=own.sparse), own.ranker, own.readout)
                for one, own in zip(trained, first, strict=True)
            ]
            forecasts = parallel_map(
                lambda networks, fold, own: networks.history(market, fold.test.stop, fold, own.ranking),
                *(forecasters, job.to_fit, first),
                threads=market.pool.threads,
            )
            del first
            training_set = blank.result()
            release_memory()
            traders = self._fit_traders(training_set, forecasts, trainer) if training_set else []
            with progress.task("Checking the data"):
                for started in ahead:
                    started.result()
        release_memory()
        return Trained(forecasters, forecasts, traders)

    def scores(self, forecasters: list[Networks], forecasts: list[Forecast]) -> dict[str, Any]:
        """The summary's `forecast`."""
        job, market = self.job, self.job.market
        tested = [forecast.probabilities for forecast in forecasts[: len(job.folds)]]
        scores = score_forecasts(
            job.config.forecaster, self._examples(market.observed), job.folds, tested, self._linear
        )
        if regressions := [own.ensemble.sparse for own in forecasters if own.ensemble.sparse]:
            scores["terms"] = [describe_terms(own, market.features.names) for own in regressions]
        return scores

    @progress.task("Tracing the networks")
    def _precompile_networks(self, trainer: Trainer, with_terms: bool, meanwhile: Executor) -> list[Future[None]]:
        """Those that train first are traced at once, and the others `meanwhile`."""
        job, settings, market = self.job, self.job.config.forecaster, self.job.market
        forecasters = partial(resources.precompile_forecasters, job, trainer, self._prepare)
        if market.features.ranked:
            ranking.precompile(settings, market.pool, market.features.factors, job.to_fit, trainer)
            inference = partial(ranking.precompile_inference, settings, market.features.factors, market.device)
            return [second := meanwhile.submit(forecasters, True), meanwhile.submit(after, second, inference)]
        if not market.long:
            forecasters(with_terms)
        return []

    def _all_regressions(self, with_terms: bool) -> list[FirstStage]:
        """It first computes the features, which all later steps wait for."""
        market, folds = self.job.market, self.job.to_fit
        if len(market.observed.x) and with_terms and not market.features.ranked:
            return parallel_map(self._regressions, folds)
        return [FirstStage()] * len(folds)

    def _rankers(self, trainer: Trainer) -> list[FirstStage]:
        job, market, settings = self.job, self.job.market, self.job.config.forecaster
        pool, portfolio = market.pool, market.portfolio

        def outcome(head: int) -> Outcome:
            if head in TRADED:
                return Outcome(*portfolio.coming_moves(HORIZONS[head]))
            close, after = (np.minimum(np.arange(len(pool)) + n, pool.starts[1:][pool.instrument] - 1) for n in (1, 2))
            return Outcome(np.where(after > close, portfolio.level[after] - portfolio.level[close], np.nan), after)

        with progress.task("Ranking the coming moves"):
            labels = cross_sectional_labels(pool, market.observed.volatility, outcome)
        each = ranking.train(settings, pool, market.observed, labels, job.to_fit, job.config.seed, trainer)
        market.forget_factors()
        del labels
        release_memory()
        return [FirstStage(own.moves(settings.learned_horizons), ranker=ranker, ranking=own) for ranker, own in each]

    @progress.task("Searching for terms")
    def _regressions(self, fold: Fold) -> FirstStage:
        settings, features, observed = self.job.config.forecaster, self.job.market.features, self.job.market.observed
        sparse = fit_sparse(settings, observed.x, features.described, fold, self.devices[0])
        known = history(sparse, observed.x)[0]
        if not has_readout(settings, features):
            return FirstStage(known, sparse)
        earned = np.roll(observed.x[:, [own.outcome for own in features.described].index(True)], -DELAY)
        groups = [taps for _, taps in banks(features)]
        readout = fit_readout(observed.factors, groups, earned - known[:, 0], settings.learned_horizons, fold)
        return FirstStage(known + readout.history(observed.factors), sparse, readout)

    def _examples(self, observed: Observation) -> Examples:
        portfolio = self.job.market.portfolio
        return Examples(observed._replace(factors=None), portfolio.level, portfolio.boundary, portfolio.pool)

    def _prepare(self, observed: Observation) -> Prepared:
        job, config, market = self.job, self.job.config, self.job.market
        # The worth of the mirror image is measured on books only.
        mirrored = market.features.described if job.data.kind == "book" else ()
        examples = self._examples(observed)
        return ensemble.prepare(config.forecaster, examples, job.to_fit, config.seed, market.device, mirrored)

    def _fit_linear(self) -> None:
        self._linear = fit_linear(self.job.config.forecaster, self._examples(self.job.market.observed), self.job.folds)

    def _check_data(self) -> None:
        """Run the data checks now. Their results are cached, and the verdict reads them later."""
        for series in (*self.job.market.pool.given, *self.job.market.pool.series):
            find_defects(series)
        if self.with_traders:
            find_leaks(self.job.data, self.job.config.forecaster.horizons, len(self.job.data.time))

    def _blank_training_set(self, trainer: Trainer) -> TrainingSet | None:
        """Lay out what the traders will train on, but for the forecasts, and start compiling them."""
        if not self.with_traders:
            return None
        config, market = self.job.config, self.job.market
        width = forecast_width(config.forecaster, config.trader, market.features)
        seen = (market.portfolio, market.features, market.observed._replace(factors=None))
        given = (config.trader, *seen, width, self.job.to_fit, config.seed, self.precision)
        training_set = blank_training_set(*given, trainer.precompile)
        release_memory()
        return training_set

    def _fit_traders(self, training_set: TrainingSet, forecasts: list[Forecast], trainer: Trainer) -> list[Trader]:
        settings = self.job.config.trader
        forgetting = self.job.config.forecaster.forgetting * (len(self.job.market.pool.series) > 1)
        inputs = [derived(partial(trader_forecasts, settings), own, lazily=True) for own in forecasts]
        with progress.task("Scaling the trader's inputs"):
            training_set = training_set.given(inputs, forgetting)
        return [Trader(settings, own) for own in committee.fit(training_set, trainer)]
