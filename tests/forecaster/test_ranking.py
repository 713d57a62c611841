"""Wide panels: the ranking networks, their labels, and what a run says of them."""

import numpy as np
import pandas as pd
import pytest
from markets import TINY, assert_same_orders, live_orders
from scipy import stats

import foxhunt
from foxhunt.core.devices import exact_on_host, host
from foxhunt.data.pool import Pool
from foxhunt.data.synthetic.panel import PanelMarket
from foxhunt.features.feature_set import Features
from foxhunt.forecaster.ranking.labels import RANK, SIZE, Outcome, cross_sectional_labels
from foxhunt.stats.cross_section import ranks
from foxhunt.store.models import open_model

pytestmark = pytest.mark.filterwarnings("ignore::foxhunt.DataWarning")

WIDE = TINY | {
    "split": {"folds": 1},
    "data": {"portfolio": True},
    "forecaster": TINY["forecaster"] | {"ranking_channels": 16, "ranking_steps": 200, "epochs": 1},
}


def panel(**changes):
    return foxhunt.simulate(**{"instruments": 56, "rows": 900, "edge": "heavy_volume", "strength": 0.2} | changes)


@pytest.fixture(scope="module")
def ranked(once):
    return foxhunt.open_run(once("ranked", lambda at: foxhunt.run(panel(), at / "run", config=WIDE)) / "run")


@pytest.mark.long
def test_an_edge_that_no_linear_rule_sees_is_ranked_and_traded(ranked):
    summary = ranked.summary
    assert summary["rank_ic"] > 0.04 and summary["ranking"]["by_horizon"][0]["t_statistic"] > 4
    assert summary["sharpe"] > summary["baselines"]["ridge"]["sharpe"] + 2
    held = ranked.decisions.pivot(index="time", columns="symbol", values="weight")
    assert held.sum(axis=1).abs().mean() < 0.1 * held.abs().sum(axis=1).mean()
    assert summary["ranking"]["by_quantile"][0] < 0 < summary["ranking"]["by_quantile"][-1]


@pytest.mark.long
def test_the_rank_ic_is_that_of_the_score_with_the_return_that_an_order_could_catch(ranked):
    score, price = (ranked.decisions.pivot(index="time", columns="symbol", values=name) for name in ("score", "price"))
    caught = (price.shift(-2) - price.shift(-1)) / price
    expected = score[:-2].corrwith(caught[:-2], axis=1, method="spearman").mean()
    assert ranked.summary["rank_ic"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.long
def test_live_orders_are_the_backtests(ranked):
    assert_same_orders(live_orders(ranked, panel()), trades=50)


@pytest.mark.long
def test_no_instruments_future_changes_an_earlier_score(ranked, tmp_path):
    data, cut = panel(), ranked.decisions.time.unique()[100]
    later = (data.time > cut) & data.symbol.isin(["S003", "S017"])
    data.loc[later, ["close", "volume"]] *= np.random.default_rng(0).uniform(0.9, 1.1, (later.sum(), 2))
    changed = foxhunt.run(data, tmp_path / "run", config=WIDE).decisions
    early = changed.time <= cut
    pd.testing.assert_frame_equal(changed[early], ranked.decisions[early])
    assert (changed.score != ranked.decisions.score)[~early & (changed.symbol == "S005")].mean() > 0.9


@pytest.mark.long
def test_a_wide_panel_of_noise_has_no_edge(tmp_path):
    run = foxhunt.run(panel(strength=0), tmp_path / "run", config=WIDE)
    assert run.verdict != "edge" and abs(run.summary["ranking"]["by_horizon"][0]["t_statistic"]) < 3


def test_labels_leave_out_what_the_members_share():
    pool, rng = Pool(PanelMarket(instruments=6, rows=50).panel()), np.random.default_rng(0)
    price, own = pool.joined(lambda series: series.price), rng.normal(0, 0.002, len(pool))

    def labels(returns):
        return cross_sectional_labels(pool, price / 100, lambda _: Outcome(returns * price, np.arange(len(pool))))

    alone, shared = labels(own), labels(own + rng.normal(0, 0.01, 50)[pool.moment])
    np.testing.assert_allclose(shared, alone, atol=2e-3)
    by_day = own.reshape(6, 50)
    np.testing.assert_allclose(alone[:, 0, SIZE].reshape(6, 50), 100 * (by_day - by_day.mean(0)), atol=2e-3)
    np.testing.assert_allclose(
        alone[:, 0, RANK].reshape(6, 50), stats.zscore(stats.rankdata(by_day, axis=0)), atol=2e-3
    )


def test_ranks_share_ties_within_each_group():
    rng = np.random.default_rng(0)
    values, group = rng.integers(5, size=200) * 1.0, rng.integers(7, size=200)
    grouped = pd.Series(values).groupby(group)
    np.testing.assert_allclose(ranks(values, group), (grouped.rank() - 0.5) / grouped.transform("size"))


def test_the_features_of_a_wide_panel_keep_nothing_for_pairs_of_instruments():
    features = Features.of_portfolio(Pool(PanelMarket(instruments=130, rows=80).panel()), range(80), 0, ranked=True)
    with exact_on_host():
        few, many = (sum(leaf.size for leaf in features.start(count).values()) for count in (130, 1300))
    assert many <= 10 * few


@pytest.mark.long
def test_what_the_ranking_networks_expect_is_no_bet_on_the_market(ranked):
    strategy = open_model(ranked).strategy
    market = strategy.market(foxhunt.load(panel(), portfolio=True), host())
    moves = strategy.forecaster.history(market, 900).relative[:, 0].reshape(56, 900)[:, 100:]
    assert moves.mean(0).std() < 0.01 * moves.std()
