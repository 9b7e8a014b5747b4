"""Lets cohorts share one compiled loop, so that a mixed pool compiles each game once and each agent once.

A batch still holds one cohort. So the loop branches on a value that is the same in all its games, and runs only the
agents that play.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._errors import BadType
from jaxeval.core import trees
from jaxeval.core.agent import Decision, TimeStep
from jaxeval.core.traced_agent import AgentSettings, AgentShapes, TracedAgent
from jaxeval.core.trees import PyTree
from jaxeval.engine import tuning
from jaxeval.engine.job import Cohort, Job
from jaxeval.engine.parties import Party

SIMPLE = "simple"


def families_of(party: Party) -> list[int | str]:
    """Returns for each kind a label that is the same for kinds which can share a loop."""
    return [SIMPLE if _is_simple(party, kind) else kind for kind in range(len(party.kinds))]


def can_share(job: Job) -> bool:
    """A recording differs in shape between kinds. On an accelerator, each branch is a round trip to the host."""
    return not job.costs.branch_bytes and not job.records and job.switching is None


def cohorts_by_loop(job: Job) -> list[tuple[int, ...]]:
    """Returns, for each loop that has to be compiled, the indices of the cohorts that it plays."""
    if not can_share(job):
        return [(index,) for index in range(len(job.cohorts))]
    agent_families, opponent_families = families_of(job.agents), families_of(job.opponents)
    loops: dict[Any, list[int]] = {}
    for index, cohort in enumerate(job.cohorts):
        agents, opponents = agent_families[cohort.agent_kinds[0]], opponent_families[cohort.opponent_kinds[0]]
        is_one_game = len(job.tasks.kinds[cohort.env_kind].roles) == 1
        seats = None if agents == opponents == SIMPLE and is_one_game else cohort.seats
        loops.setdefault((cohort.env_kind, agents, opponents, seats), []).append(index)
    return [tuple(indices) for indices in loops.values()]


def joined(job: Job, indices: tuple[int, ...]) -> Cohort:
    """Returns these cohorts as one, which has their cases in turn and all their kinds and seats."""
    cohorts = [job.cohorts[index] for index in indices]
    if len(cohorts) == 1:
        return cohorts[0]
    return Cohort(
        cases=jnp.concatenate([cohort.cases for cohort in cohorts]),
        seats=tuple(dict.fromkeys(seat for cohort in cohorts for seat in cohort.seats)),
        env_kind=cohorts[0].env_kind,
        agent_kinds=tuple(sorted({kind for cohort in cohorts for kind in cohort.agent_kinds})),
        opponent_kinds=tuple(sorted({kind for cohort in cohorts for kind in cohort.opponent_kinds})),
    )


def weight_bytes(party: Party, kind: int) -> int:
    """Returns what is fetched for one case. A member that all cases share is not."""
    stack = party.kinds[kind]
    if party.row_of is None:
        return 0
    stacked = jax.tree.leaves((stack.weights, () if stack.origin is None else stack.roles))
    return sum(trees.num_bytes(leaf) // len(leaf) for leaf in stacked)


@dataclasses.dataclass(frozen=True)
class AnyOf:
    """Stands in for a `TracedAgent`, and plays as the one of `agents` at the index `chosen`. All are simple."""

    agents: tuple[TracedAgent, ...]
    chosen: jax.Array

    @property
    def settings(self) -> AgentSettings:
        sees_state = any(agent.settings.sees_state for agent in self.agents)
        return AgentSettings(type(self).__name__, "episode", None, sees_state, steps_off_turn=False)

    @property
    def shapes(self) -> AgentShapes:
        memories = tuple(agent.shapes.memory for agent in self.agents)
        return AgentShapes(memories, extras={}, summary=(), finishes=False, knows_seat=True)

    @property
    def working_bytes(self) -> int:
        return max(agent.working_bytes for agent in self.agents)

    @property
    def bytes_in_acting(self) -> int:
        return self.working_bytes

    def init(self, key: jax.Array) -> PyTree:
        return tuple(agent.init(key) for agent in self.agents)

    def act(self, key: jax.Array, memories: PyTree, timestep: TimeStep) -> tuple[Decision, PyTree]:
        def act_as(index: int) -> tuple[Decision, PyTree]:
            agent = self.agents[index]
            seen = timestep if agent.settings.sees_state else timestep.replace(state=None)
            decision, memory = agent.act(key, memories[index], seen)
            return Decision(decision.action), (*memories[:index], memory, *memories[index + 1 :])

        return jax.lax.switch(self.chosen, [functools.partial(act_as, index) for index in range(len(self.agents))])

    def finish(self, memories: PyTree, timestep: TimeStep) -> PyTree:
        """No memory outlives the episode, so there is nothing to learn from its end."""
        return memories

    def summarize(self, records: PyTree, valid: jax.Array) -> PyTree:
        raise BadType("A simple agent has no history.")


def _is_simple(party: Party, kind: int) -> bool:
    """A simple agent is small, acts only on its own turns, and keeps nothing from one episode to the next."""

    def is_simple(agent: TracedAgent) -> bool:
        settings, memory = agent.settings, agent.shapes.memory
        keeps_memory = settings.memory_span == "run" and bool(jax.tree.leaves(memory))
        is_small = trees.num_bytes(memory) <= tuning.LARGE_MEMORY_BYTES
        return is_small and not (keeps_memory or settings.history_spec is not None or settings.steps_off_turn)

    has_small_weights = weight_bytes(party, kind) <= tuning.SMALL_WEIGHTS_BYTES
    return has_small_weights and all(map(is_simple, party.kinds[kind].roles.values()))
