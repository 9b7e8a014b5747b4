"""The rows of `result.trajectory`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxeval.core import trees
from jaxeval.core.agent import Decision
from jaxeval.core.env import Outcome
from jaxeval.core.step import Step
from jaxeval.core.trees import PyTree
from jaxeval.engine.job import Cohort, Job
from jaxeval.engine.player import Player, PlayerState


def row(
    job: Job,
    cohort: Cohort,
    players: Sequence[Player],
    owns: Sequence[PlayerState],
    game: PyTree,
    views: Sequence[PyTree],
    valid: jax.Array,
    moves: jax.Array,
    actions: tuple[jax.Array, ...],
    decisions: Sequence[Decision],
    outcome: Outcome,
) -> PyTree:
    """Returns what `job.record` keeps of a step. `views` has the state of the game as each seat last saw it."""

    def of_opponents(values: list[PyTree]) -> PyTree:
        by_kind: dict[int, tuple[PyTree, ...]] = {}
        for player, value in zip(players[1:], values[1:], strict=True):
            by_kind[player.kind] = (*by_kind.get(player.kind, ()), trees.keep_if(player.active, value))
        return by_kind if len(job.opponents.kinds) > 1 else by_kind.get(0, ())

    env, shapes = players[0].env, players[0].game
    memories, extras = [own.memory for own in owns], [decision.extras for decision in decisions]
    step = Step(
        valid=valid,
        state=job.tasks.by_kind(cohort.env_kind, game),
        obs=tuple(shapes.observe(env, view, seat) for seat, view in enumerate(views)),
        legal_actions=tuple(shapes.legal_actions(env, view, seat) for seat, view in enumerate(views)),
        acted=moves,
        actions=actions,
        rewards=outcome.reward,
        terminated=jnp.broadcast_to(outcome.terminated, moves.shape),
        truncated=jnp.broadcast_to(outcome.truncated, moves.shape),
        metrics=outcome.metrics,
        memory=job.agents.by_kind(cohort.agent_kind, memories[0]),
        extras=job.agents.by_kind(cohort.agent_kind, extras[0]),
        opponent_memory=of_opponents(memories),
        opponent_extras=of_opponents(extras),
    )
    assert job.record is not None
    return jax.tree.map(jnp.asarray, job.record(step))


def written(trajectory: PyTree, index: jax.Array, row: PyTree) -> PyTree:
    return jax.tree.map(lambda column, value: column.at[index].set(value), trajectory, row)
