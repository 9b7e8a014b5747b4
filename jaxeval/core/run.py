"""One run: consecutive episodes of one case, from a fresh agent."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import Mesh

from jaxeval.core import trees
from jaxeval.core.contracts import GameShapes, game_shapes
from jaxeval.core.env import Env, overrides
from jaxeval.core.episode import Episode
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.keys import Purpose, RunKeys
from jaxeval.core.pairing import Cohort, Party, line_up
from jaxeval.core.player import Knowledge, Player
from jaxeval.core.step import Step
from jaxeval.core.switching import Switching, opponents_met
from jaxeval.core.trees import PyTree


class Job(struct.PyTreeNode):
    """An evaluation, checked and without names. Its static part is all that decides whether it compiles anew."""

    key: jax.Array
    tasks: Party
    agents: Party
    opponents: Party
    cohorts: tuple[Cohort, ...]
    history: History | HistorySpec | None
    switching: Switching | None
    first_run: Any
    num_members: int = struct.field(pytree_node=False)
    num_runs: int = struct.field(pytree_node=False)
    num_episodes: int = struct.field(pytree_node=False)
    share_randomness: bool = struct.field(pytree_node=False)
    record: Callable[[Step], PyTree] | None = struct.field(pytree_node=False)
    return_history: bool = struct.field(pytree_node=False)
    batch_size: int | None = struct.field(pytree_node=False)
    on_progress: Callable[[Any], None] | None = struct.field(pytree_node=False)
    platform: str = struct.field(pytree_node=False)
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)

    @property
    def num_cases(self) -> int:
        return sum(len(cohort.cases) for cohort in self.cohorts)


class Run:
    """One run, set up and checked. `case` and `run` are global indices, and all that differs between games.

    What is looked up by `case` alone, such as weights, is therefore batched once per case and never per game.
    """

    def __init__(self, job: Job, cohort: Cohort, case: jax.Array, run: jax.Array) -> None:
        self.job, self.cohort, self.member = job, cohort, case % job.num_members
        self.env: Env = job.tasks.member(cohort.env_kind, self.member)
        keyed_case = None if job.share_randomness else case
        self.keys = RunKeys.derive(job.key, keyed_case, job.first_run + run, self.env.num_players)
        self.shapes: GameShapes = game_shapes(self.env, job.key)
        self.met = None
        if job.switching is not None:
            self.met = opponents_met(job.switching, self.keys, case, run, job.num_episodes, job.num_members)

        history = job.history
        if isinstance(history, History):
            history = trees.take(history, (case, run)[: history.num_finished.ndim])
        agent = job.agents.member(cohort.agent_kind, self.member)
        joined = [Player.join(job.key, self.env, self.shapes, agent, cohort.seat, history=history)]
        for kind, seat, peer in self._opponents(self.member):
            joined.append(Player.join(job.key, self.env, self.shapes, peer, seat, kind))
        self.players, self.knowledge = zip(*joined, strict=True)
        if job.return_history and self.knowledge[0].history is None:
            raise ValueError(f"return_history is set, but {type(agent).__name__} has no history. Pass a HistorySpec.")

    def carried(self) -> PyTree:
        """Returns an example of what one game holds while it is played."""
        return trees.zeros((self.shapes.state, self.shapes.obs)), self.knowledge

    def play(self, after_episode: Callable[[jax.Array], None]) -> dict[str, Any]:
        """Returns the entries of the result, each `[episode, ...]`, and the final history on request."""

        def play_episode(carry: PyTree, index: jax.Array) -> tuple[PyTree, dict[str, Any]]:
            state, knowledge, entries = self._episode(carry[0], carry[1], index)
            after_episode(index)
            return (state, knowledge), entries

        start = trees.zeros(self.shapes.state), self.knowledge
        (_, knowledge), entries = jax.lax.scan(play_episode, start, jnp.arange(self.job.num_episodes, dtype=jnp.int32))
        if self.met is not None:
            entries["switches"] = self.met
        if self.job.return_history:
            entries["history"] = knowledge[0].history
        return entries

    def _opponents(self, index: jax.Array) -> list[tuple[int, int, Any]]:
        """Lists (kind, seat, agent) for every kind that may play. The member at `index` is among them."""
        party, kind = self.job.opponents, self.cohort.opponent_kind
        seats = [seat for seat in range(self.env.num_players) if seat != self.cohort.seat]
        return [
            (kind, seat, peer)
            for kind in (range(len(party.kinds)) if kind is None else [kind])
            for seat, peer in zip(seats, line_up(party.member(kind, index), self.env.num_players), strict=True)
        ]

    def _episode(
        self, state: PyTree, knowledge: tuple[Knowledge, ...], index: jax.Array
    ) -> tuple[PyTree, tuple[Knowledge, ...], dict[str, Any]]:
        players, known, first = list(self.players), list(knowledge), index == 0
        arrives, unknown_opponent = [first] * len(players), jnp.bool_(False)
        if self.met is not None:
            party, met = self.job.opponents, self.met[index]
            # Indices made under jit cannot be refused, so one outside the pool spoils its episode.
            unknown_opponent = (met < 0) | (met >= self.job.num_members)
            switched = first | (met != self.met[index - 1])
            for i, (kind, _, peer) in enumerate(self._opponents(met), start=1):
                active = len(party.kinds) == 1 or party.kind_of[met] == kind
                players[i], arrives[i] = dataclasses.replace(players[i], agent=peer, active=active), switched
                if (history := known[i].history) is not None:
                    known[i] = known[i].replace(history=trees.select(switched, history.clear(), history))
        for i, player in enumerate(players):
            known[i] = player.refresh(self.keys(Purpose.INIT, index, seat=player.seat), known[i], arrives[i])

        record = None if self.job.record is None else self._record
        num_rows = 1 + max(task.max_steps for task in self.job.tasks.kinds)
        episode = Episode(
            self.env, self.shapes, players, self.keys, index, record, num_rows, self.job.platform == "cpu"
        )
        state, knowledge, entries = episode.play(self._first_state(state, index), known, unknown_opponent)
        if (history := knowledge[0].history) is not None:
            entries |= {"history_cleared": history.cleared, "reward_dropped": history.reward_dropped}
        return state, knowledge, entries

    def _first_state(self, last_state: PyTree, index: jax.Array) -> PyTree:
        key = self.keys(Purpose.RESET, index)

        def reset() -> PyTree:
            return trees.cast(self.env.reset(key), self.shapes.state)

        def carry_on() -> PyTree:
            return trees.cast(self.env.next_episode(key, last_state, index), self.shapes.state)

        return jax.lax.cond(index == 0, reset, carry_on) if overrides(self.env, "next_episode") else reset()

    def _record(self, step: Step) -> PyTree:
        job, cohort = self.job, self.cohort
        step = step.replace(
            state=job.tasks.by_kind(cohort.env_kind, step.state),
            memory=job.agents.by_kind(cohort.agent_kind, step.memory),
            extras=job.agents.by_kind(cohort.agent_kind, step.extras),
        )
        if len(job.opponents.kinds) == 1:
            step = step.replace(
                opponent_memory=step.opponent_memory.get(0, ()), opponent_extras=step.opponent_extras.get(0, ())
            )
        assert job.record is not None
        return job.record(step)
