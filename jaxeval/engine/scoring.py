"""Adds up an episode: the return of each seat, the metrics, and what only some evaluations ask for."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.core import trees
from jaxeval.core.traced_game import OTHERS_WON, WON, TracedGame
from jaxeval.core.trees import PyTree
from jaxeval.engine import totals
from jaxeval.engine.job import DISCOUNTED
from jaxeval.engine.totals import Total

Team: TypeAlias = tuple[int, ...]


class Score(struct.PyTreeNode):
    """The totals of an episode so far.

    Attributes:
        returns: by seat.
        discounted: the discounted returns of the seats of the teams; empty without a discount.
        team_steps: by team of several seats, the steps on which any of them decided.
        metrics: by name.
    """

    returns: tuple[Total, ...]
    discounted: dict[int, Total]
    team_steps: dict[Team, jax.Array]
    metrics: dict[str, Total]


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Keeps the `Score` of the evaluated team, which is the one at the index `chosen` among `teams`."""

    env: TracedGame
    teams: tuple[Team, ...]
    chosen: Any
    discount: Any

    def start(self) -> Score:
        env, blank = self.env, trees.zeros(self.env.shapes.outcome)
        returns = tuple(totals.start(zero, env.max_steps) for zero in blank.reward)
        metrics = {
            name: totals.start_metric(how, blank.metrics[name], env.max_steps, name in env.shapes.flag_metrics)
            for name, how in env.reductions.items()
        }
        return Score(
            returns=returns,
            discounted={} if self.discount is None else {seat: returns[seat] for team in self.teams for seat in team},
            team_steps={team: jnp.int32(0) for team in self.teams if len(team) > 1},
            metrics=metrics,
        )

    def add(
        self,
        score: Score,
        rewards: list[jax.Array],
        metrics: dict[str, jax.Array],
        is_played: jax.Array,
        moves: list[jax.Array],
        num_decisions: dict[int, jax.Array],
    ) -> Score:
        """Takes in one step. `rewards`, `moves` and `num_decisions` are by seat."""
        how = self.env.reductions
        new_metrics = {name: totals.take_in(how[name], total, metrics[name]) for name, total in score.metrics.items()}

        def discounted(seat: int) -> jax.Array:
            """A reward belongs to the seat's latest decision."""
            return rewards[seat] * self.discount ** jnp.maximum(num_decisions[seat] - 1.0, 0)

        def has_moved(team: Team) -> jax.Array:
            return functools.reduce(jnp.logical_or, (moves[seat] for seat in team))

        return Score(
            returns=tuple(map(totals.add, score.returns, rewards)),
            discounted={seat: totals.add(total, discounted(seat)) for seat, total in score.discounted.items()},
            team_steps={team: count + has_moved(team) for team, count in score.team_steps.items()},
            metrics=trees.select(is_played, new_metrics, score.metrics),
        )

    def final_metrics(self, score: Score, num_steps: jax.Array) -> dict[str, jax.Array]:
        """Returns the game's metrics, with the team's share of any win and its discounted return."""
        how = self.env.reductions
        metrics = {name: totals.final(how[name], total, num_steps) for name, total in score.metrics.items()}

        def of_team(team: Team) -> dict[str, jax.Array]:
            own = {}
            if self.env.shapes.settings.names_winners:
                winners = metrics[WON]
                others = [won for seat, won in enumerate(winners) if seat not in team]
                own[OTHERS_WON] = mean_of(others) if others else jnp.zeros_like(winners[0])
                own[WON] = mean_of([winners[seat] for seat in team])
            if score.discounted:
                own[DISCOUNTED] = mean_of([score.discounted[seat][0] for seat in team])
            return own

        return metrics | self.for_chosen_team(of_team)

    def for_chosen_team(self, function: Callable[[Team], PyTree]) -> PyTree:
        values = [function(team) for team in self.teams]
        if len(values) == 1:
            return values[0]
        return jax.tree.map(lambda *leaves: jax.lax.select_n(self.chosen, *leaves), *values)


def mean_of(values: list[jax.Array]) -> jax.Array:
    """Measured from the first value, so that a reward that all share comes out as it is."""
    first, *others = values
    return first + sum(value - first for value in others) / len(values) if others else first
