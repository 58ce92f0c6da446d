"""Mesa's own tools, on a market."""

import mesa
import pandas as pd
import pytest
from fedmarket.sim import Market, MarketWarning, ScenarioError, run
from markets import four, stepped, trained


class Reporting(Market):
    def __init__(self, **keys):
        super().__init__(four("equal_share", rounds=4), **keys)
        self.datacollector = mesa.DataCollector(
            model_reporters={"round": "round"},
            agent_reporters={
                "number": lambda agent: getattr(agent, "number", None),
                "utility": lambda agent: getattr(agent, "utility", None),
            },
        )


@pytest.mark.parametrize("period", [1, -1])
def test_batch_run_pairs_each_round_with_its_own_agents(period):
    rows = mesa.batch_run(
        Reporting, {"seed": [1]}, data_collection_period=period, display_progress=False
    )
    found = pd.DataFrame(rows).dropna(subset="number")
    logged = run(Reporting(seed=1)).agents
    logged = logged if period == 1 else logged.tail(4)
    assert found[["round", "number", "utility"]].to_numpy().tolist() == (
        logged[["round", "device", "utility"]].to_numpy().tolist()
    )


def test_a_collector_outside_batch_run_numbers_its_steps_by_round():
    market = Reporting()
    logged = run(market).agents
    collected = market.datacollector.get_agent_vars_dataframe().dropna().reset_index()
    assert collected["Step"].tolist() == logged["round"].tolist()
    assert collected["utility"].tolist() == logged["utility"].tolist()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_iterations_of_one_seed_get_a_warning():
    with pytest.warns(MarketWarning, match="iterations repeat one seed"):
        mesa.batch_run(Market, {"scenario": "penalty", "rounds": 1}, iterations=2)


def test_solaraviz_shows_steps_and_resets_a_market():
    solara = pytest.importorskip("solara")
    import ipyvuetify
    from mesa.visualization import SolaraViz

    market = solara.reactive(Market("penalty", seed=3))
    first = market.value
    _, page = solara.render(solara.AppLayout(children=[SolaraViz(market)]), handle_error=False)
    page.find(ipyvuetify.Btn, children=["Step"]).widget.click()
    assert first.round == 1
    page.find(ipyvuetify.Btn, children=["Reset"]).widget.click()
    assert market.value is not first
    assert (market.value.round, market.value.settings) == (0, first.settings)
    page.close()


def test_a_market_needs_a_scenario():
    with pytest.raises(ScenarioError, match="needs a scenario"):
        Market()


def test_the_collector_fills_a_later_column_as_the_log_does():
    market = stepped(trained(rounds=2), 1)
    market.settings = trained(
        rounds=2, events=[{"round": 2, "devices": {"all": {"tests_on": "own"}}}]
    )
    market.step()
    collected, logged = market.datacollector.get_model_vars_dataframe(), run(market).rounds
    assert logged.iloc[0].isna().any()
    assert collected[list(logged)].isna().to_numpy().tolist() == logged.isna().to_numpy().tolist()
