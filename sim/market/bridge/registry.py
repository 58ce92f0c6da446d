"""Mesa's own lists of a model's agents."""

from typing import Any

import mesa

from ....agents import Device, Server


class Registry:
    """Keeps `model.agents` and `model.agents_by_type`, past the market's overrides of them."""

    def __init__(self, model: mesa.Model) -> None:
        self._model = model
        self._shown: set[mesa.Agent] = set()
        self._in_order = True

    def show(self, agent: mesa.Agent, shown: bool) -> None:
        """List an agent, or take it off the lists."""
        if shown == (agent in self._shown):
            return
        if shown:
            unique_id = agent.unique_id
            mesa.Model.register_agent(self._model, agent)
            agent.unique_id = unique_id  # Mesa 3.5 numbers agents as it lists them
            # Mesa 3.3 counts them in a table on the class, which would keep every model alive.
            getattr(mesa.Agent, "_ids", {}).pop(self._model, None)
            self._shown.add(agent)
            self._in_order = False
        else:
            self._shown.remove(agent)
            for agents in (self._all, self._by_type[type(agent)]):
                agents.add(agent)  # Mesa expects it there, and the user may have taken it out
            mesa.Model.deregister_agent(self._model, agent)

    def put_in_order(self) -> None:
        """The server, the devices by number, then the rest, whichever was asked for first."""
        if not self._in_order:
            self._in_order = True
            for agents in (self._all, *self._by_type.values()):
                agents.sort(_place, ascending=True, inplace=True)

    def was_tampered_with(self) -> bool:
        """Whether agents were put in the lists, or taken out, by hand."""
        return not len(self._shown) == len(self._all) == sum(map(len, self._by_type.values()))

    @property
    def _all(self) -> Any:
        return vars(mesa.Model)["agents"].fget(self._model)

    @property
    def _by_type(self) -> dict[type, Any]:
        return vars(mesa.Model)["agents_by_type"].fget(self._model)


def _place(agent: mesa.Agent) -> tuple[int, int]:
    if isinstance(agent, Server):
        return 0, 0
    return (1, agent.number) if isinstance(agent, Device) else (2, 0)
