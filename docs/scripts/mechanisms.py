"""Print the table of audits in docs/gallery/mechanisms.md."""

import warnings

from fedmarket.sim import MarketWarning, audit, load_scenario, run

MONEY_ALONE = {"devices.all.payoff": "none"}
ALIKE = (
    *("Did play settle?", "Is it an equilibrium?", "Is it individually rational?"),
    *("Can a group gain?", "Does a longer plan gain?"),
)
"""The text says that these are answered with yes in every row."""
LEFT_OUT = "Would a group break away?"
CASES = {
    "`equal_share`": {"mechanism": "equal_share"},
    "`realfm`": {"mechanism": "realfm"},
    "`posted_price`": {"mechanism": "posted_price"},
    "`auction`": {"mechanism": {"name": "auction", "budget": 1.5}} | MONEY_ALONE,
    "`penalty`": {"mechanism": "penalty"},
    "`cost_sharing`": {"mechanism": "cost_sharing"},
    "`shared_pot`": {"mechanism": {"name": "shared_pot", "pot": 1.5}},
    "`reputation_auction`": {"mechanism": {"name": "reputation_auction", "budget": 1.5}}
    | MONEY_ALONE,
    "`contract`": {"mechanism": "contract", "curve": "none"} | MONEY_ALONE,
    "`uniform`": {"mechanism": {"name": "uniform", "budget": 1.5}, "curve": "none"} | MONEY_ALONE,
}


def table() -> str:
    """One row per mechanism, on the eight devices of the preset `cost_sharing`."""
    audits = {
        name: audit(run(load_scenario("cost_sharing", keys | {"rounds": 60})))
        for name, keys in CASES.items()
    }
    questions = [it for it, _, _ in audits["`realfm`"].answers() if it not in (*ALIKE, LEFT_OUT)]
    rows = [["mechanism", *questions], ["---"] * (len(questions) + 1)]
    for name, found in audits.items():
        short = {question: answer for question, answer, _ in found.answers()}
        assert {short[it] for it in ALIKE} <= {"yes", "for one round"}
        rows.append([name, *map(short.get, questions)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", MarketWarning)
    print(table())
