"""One agent with a policy for each seat."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax

from jaxeval import Agent, Decision, TimeStep
from jaxeval._arguments import is_int
from jaxeval._errors import BadType, BadValue


def by_seat(agents: Mapping[int, Agent] | Sequence[Agent]) -> Agent:
    """Makes one agent that plays each seat with a policy of its own, as for a speaker and a listener.

    They may differ in every way, such as their memory and their observations. `agent.agents[seat]` gives one back.

    Args:
        agents: by seat; or a list with one for each.
    """
    given = dict(agents) if isinstance(agents, Mapping) else dict(enumerate(agents))
    if not given or not all(is_int(seat) and seat >= 0 and isinstance(one, Agent) for seat, one in given.items()):
        raise BadType("by_seat takes a dict of agents by seat, as in {0: speaker, 1: listener}.")
    return BySeat(tuple(given.get(seat) for seat in range(max(given) + 1)))


class BySeat(Agent):
    """The evaluator asks for the agent of a seat, and uses that one's settings and methods."""

    agents: tuple[Any, ...]

    @property
    def library_name(self) -> str:
        names = (getattr(one, "library_name", type(one).__name__) for one in self.agents if one is not None)
        return " and ".join(dict.fromkeys(names))

    def _in_seat(self, seat: int) -> Agent:
        if seat >= len(self.agents) or self.agents[seat] is None:
            seats = [place for place, one in enumerate(self.agents) if one is not None]
            raise BadValue(f"The agent has policies for the seats {seats}, but has to play seat {seat}. Add one.")
        return self.agents[seat]._in_seat(seat)

    def init(self, key: jax.Array, seat: int = 0) -> Any:
        return self._in_seat(seat).init(key)

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        return self._in_seat(timestep.seat).act(key, memory, timestep)

    def finish(self, memory: Any, timestep: TimeStep) -> Any:
        return self._in_seat(timestep.seat).finish(memory, timestep)
