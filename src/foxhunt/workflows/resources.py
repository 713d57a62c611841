"""The memory that training needs, and compiling its programs before it needs them."""

from collections.abc import Callable

import jax
import numpy as np

from foxhunt.core.memory import require_memory
from foxhunt.evidence.baselines import as_a_rule
from foxhunt.features.feature import Observation
from foxhunt.forecaster import ensemble
from foxhunt.forecaster.ensemble import Prepared
from foxhunt.market.backtest import as_given
from foxhunt.trader import committee
from foxhunt.trader.policy import choose
from foxhunt.trader.training_set import TrainingSet
from foxhunt.training.trainer import Trainer
from foxhunt.workflows.job import Job


def require_room(job: Job) -> None:
    """Features and transitions on the host and again for training, each fold's forecasts, ledgers and tables."""
    config, market, book = job.config, job.market, job.market.pool.series[0].book
    levels = 1 if book is None else book.bid_price.shape[1]
    horizons, members = len(config.forecaster.horizons), len(job.to_fit) * config.trader.seeds
    for_training = 8 * (len(market.features.names) + 4 * levels + 20) + 52 * horizons * len(job.to_fit)
    # Of long tables there is one copy, on the device.
    copies = 1 if not market.long else 0.5 * (market.device.platform == "cpu")
    per_row = copies * for_training + 4 * market.features.factors + 300 + 4 * config.trader.seeds
    needed = 2**29 + len(job.data) * per_row + members * (80 * config.trader.replay + 800 * config.trader.width**2)
    advice = "Use fewer rows (--resample), --folds or --seeds, or a machine with more memory."
    require_memory(needed, f"Training on {len(job.data):,} rows", advice)


def precompile_forecasters(
    job: Job, trainer: Trainer, prepare: Callable[[Observation], Prepared], with_known: bool
) -> None:
    """Only shapes matter to the compiler, so it need not wait for the features or what is fitted first."""
    features, zeros = job.market.features, np.broadcast_to(0.0, len(job.data))
    blank = prepare(Observation(np.broadcast_to(np.float32(0), (len(zeros), len(features.names))), zeros, zeros))
    trainer.precompile(*(blank.awaiting_known(len(job.to_fit)) if with_known else blank))


def precompile_inference(job: Job, training_set: TrainingSet | None) -> None:
    """Run blank models over one row, so that their programs are compiled by the time the trained ones need them."""
    settings, market, features = job.config.forecaster, job.market, job.market.features
    blank = ensemble.blank(settings, len(features.names), ensemble.has_sparse(settings, features.described))
    shape = (len(job.data), 1 + len(settings.learned_horizons))
    known = np.broadcast_to(np.float32(0), shape) if features.ranked else None
    ensemble.forecast(settings, blank, market.observed, 1, market.device, None, market.pool.parts, known)
    if training_set:
        trader, network = training_set.learner.settings, training_set.learner.shape
        traders = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), committee.blank(trader, network))
        first = job.folds[0].test.start
        backtest = market.backtest(range(first, first + 2), market.portfolio.sizer(first))
        zeros = np.zeros(len(backtest.decision_rows))
        values = committee.opinions(trader, traders, np.zeros((len(zeros), network.inputs)), market.device).values
        for policy, signals in ((choose, (values, zeros)), as_a_rule(zeros), (as_given, as_a_rule(zeros)[1])):
            backtest.brief(policy, signals)
