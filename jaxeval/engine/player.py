"""One agent in one seat: what it is shown, and what is kept for it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval._tracing import host_calls
from jaxeval.core import spaces, trees
from jaxeval.core.agent import Decision, TimeStep
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.records import first_history
from jaxeval.core.traced_agent import AgentSettings, TracedAgent
from jaxeval.core.traced_game import TracedGame
from jaxeval.core.trees import PyTree
from jaxeval.core.wrapper import bare_state
from jaxeval.engine.records import Draft, RecordWriter
from jaxeval.engine.sharing import AnyOf


class PlayerState(struct.PyTreeNode):
    """What a player takes from one step to the next. Only the memory and the history outlive an episode."""

    memory: PyTree
    history: History | None
    draft: Draft | None
    prev_action: PyTree
    prev_reward: jax.Array
    step: jax.Array


@dataclasses.dataclass(frozen=True)
class Player:
    """An agent in a seat.

    Attributes:
        kind: the index of the agent's kind in its party.
        active: whether it plays this episode. When opponents switch across kinds, a seat has a player of each.
    """

    env: TracedGame
    agent: TracedAgent | AnyOf
    seat: int
    kind: int
    active: Any = True

    @property
    def settings(self) -> AgentSettings:
        return self.agent.settings

    @property
    def spec(self) -> HistorySpec | None:
        """That of its history; None without one."""
        return self.settings.history_spec

    @property
    def remembers(self) -> bool:
        return self.spec is not None or (
            self.settings.memory_span == "run" and bool(jax.tree.leaves(self.agent.shapes.memory))
        )

    @property
    def reads_end(self) -> bool:
        """Whether the last observation of an episode can matter to it."""
        return self.spec is not None or (self.settings.memory_span == "run" and self.agent.shapes.finishes)

    def kept(self, own: PlayerState) -> PyTree:
        return own.memory if self.settings.memory_span == "run" else (), own.history

    def skip_to(self, fresh: PlayerState, episode: Any, kept: PyTree, given_history: bool) -> PlayerState:
        """Returns the state before `episode`, from what was `kept` after the one before; or zeros before the first."""
        memory, history = kept
        start = fresh.history
        if start is not None and not start.frozen:
            history = trees.select(episode == 0, start, history) if given_history else history  # An empty one is zeros.
            # Worked out afresh, the slot stays the same in all lanes, and so the history is written by slices.
            start = history.replace(slot=(start.slot + episode) % start.spec.num_episodes)
        return fresh.replace(memory=memory if self.settings.memory_span == "run" else fresh.memory, history=start)

    def begin_run(self, history: History | HistorySpec | None) -> PlayerState:
        """Starts from `history` if that is a filled one. The memory stays blank until the first episode."""
        start = None
        if self.spec is not None:
            given, summary = history if isinstance(history, History) else None, self.agent.shapes.summary
            start = first_history(self.env.shapes, self.seat, self.spec, given, self.agent.summarize, summary)
        return self._before_any_step(trees.zeros(self.agent.shapes.memory), start)

    def begin_episode(self, key: jax.Array, own: PlayerState, arrives: jax.Array, given_history: bool) -> PlayerState:
        """Starts the memory afresh if it spans an episode, or if the player `arrives` in this one."""
        fresh = self.agent.init(key)
        memory = fresh if self.settings.memory_span == "episode" else trees.select(arrives, fresh, own.memory)
        own = self._before_any_step(memory, own.history)
        return own if self._writer is None else own.replace(draft=self._writer.start(own.history, given_history))

    def timestep(self, own: PlayerState, state: PyTree, episode: jax.Array, site: Any = None) -> TimeStep:
        return TimeStep(
            obs=self.env.observe(state, self.seat),
            legal_actions=self.env.legal_actions(state, self.seat),
            prev_action=own.prev_action,
            prev_reward=own.prev_reward,
            seat=self.seat,
            step=own.step,
            episode=episode,
            history=own.history,
            state=bare_state(state) if self.settings.sees_state else None,
            action_space=self.env.action_space(self.seat),
            summary=None if own.draft is None else own.draft.summary,
            _site=host_calls.ANYWHERE if site is None else site,
        )

    def before_step(self, own: PlayerState, moves: list[jax.Array]) -> PlayerState:
        if self._writer is None or own.history is None or own.draft is None:
            return own
        history, draft = self._writer.before_step(own.history, own.draft, moves)
        return own.replace(history=history, draft=draft)

    def idle(self, own: PlayerState) -> tuple[Decision, PyTree]:
        return Decision(*trees.zeros((self.env.shapes.actions[self.seat], self.agent.shapes.extras))), own.memory

    def after_step(
        self,
        own: PlayerState,
        moves: list[jax.Array],
        observe: Callable[[int], PyTree],
        actions: tuple[PyTree, ...],
        reward: jax.Array,
        alive: jax.Array,
    ) -> PlayerState:
        acted = moves[self.seat]
        if self._writer is not None and own.draft is not None:
            own = own.replace(draft=self._writer.after_step(own.draft, moves, observe, actions, reward))
        return own.replace(
            prev_action=trees.select(acted, actions[self.seat], own.prev_action),
            prev_reward=jnp.where(alive if self.settings.steps_off_turn else acted, 0, own.prev_reward) + reward,
            step=own.step + acted,
        )

    def end_episode(
        self,
        own: PlayerState,
        state: PyTree,
        episode: jax.Array,
        returns: jax.Array,
        metrics: dict[str, jax.Array],
        site: Any,
    ) -> PlayerState:
        """Ends an episode in order: the last records, the agent's `finish`, overflow, the reward-drop rule."""
        if self._writer is not None and own.history is not None and own.draft is not None:
            last_obs = self.env.observe(state, self.seat)
            ended, draft = self._writer.end(own.history, own.draft, last_obs)
            own = own.replace(history=ended, draft=draft)
        seen = self.timestep(own, state, episode, site)
        memory, history = self.agent.finish(own.memory, seen), own.history
        if history is not None:
            score = returns[self.seat] if history.spec.drop_metric is None else metrics[history.spec.drop_metric]
            summary = seen.summary if self.settings.extends_summary else self.agent.summarize(*history.current())
            history = history.finish(score, summary=summary)
        return self._before_any_step(memory, history)

    @property
    def _writer(self) -> RecordWriter | None:
        return None if self.spec is None else RecordWriter(self.env.shapes, self.seat, self.spec, self.agent)

    def _before_any_step(self, memory: PyTree, history: History | None) -> PlayerState:
        return PlayerState(
            memory=memory,
            history=history,
            draft=None if self._writer is None else self._writer.start(),
            prev_action=spaces.no_action(self.env.action_space(self.seat)),
            prev_reward=jnp.zeros((), self.env.shapes.outcome.reward.dtype),
            step=jnp.int32(0),
        )
