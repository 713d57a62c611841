"""Making the Gymnasium environment, without needing Gymnasium until then."""

from typing import TYPE_CHECKING, Any

from foxhunt.config import ConfigSource, configure
from foxhunt.core.extras import require
from foxhunt.data.load import load
from foxhunt.data.views import RowOrTime

if TYPE_CHECKING:
    from foxhunt.live.episodes import TradingEnv


def make_env(
    data: Any,
    *,
    config: ConfigSource = None,
    start: RowOrTime = None,
    stop: RowOrTime = None,
    episode_length: int | None = None,
    **options: Any,
) -> "TradingEnv":
    """A Gymnasium environment on `data`, with the features, fills, costs and risk limits of foxhunt's own backtest.

    It trades the rows from `start` up to `stop`, each a row number or a time; earlier rows warm the features up. An
    episode covers them all, or `episode_length` decisions from a random row. `config` and `options` are those of `run`.
    """
    require("gymnasium", "gym", "The environment")
    from foxhunt.live.episodes import TradingEnv

    settings = configure(config, **options)
    return TradingEnv(load(data, settings.data), settings, start, stop, episode_length)
