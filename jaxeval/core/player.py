"""One agent in one seat: what it is shown, and what is kept for it."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.core import trees
from jaxeval.core.agent import Agent, Decision, TimeStep
from jaxeval.core.contracts import AgentShapes, GameShapes, agent_shapes, check_settings
from jaxeval.core.env import Env
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.records import Draft, RecordWriter
from jaxeval.core.trees import PyTree


class Knowledge(struct.PyTreeNode):
    """What a player takes from one episode to the next."""

    memory: PyTree
    history: History | None


class PlayerState(struct.PyTreeNode):
    """What a player takes from one step to the next."""

    memory: PyTree
    history: History | None
    draft: Draft | None
    prev_action: jax.Array
    prev_reward: jax.Array
    step: jax.Array


@dataclasses.dataclass(frozen=True)
class Player:
    """An agent in a seat.

    Attributes:
        kind: the index of the agent's kind in its pool.
        active: whether it plays this episode. When opponents switch across kinds, a seat has a player of each.
        writer: keeps its history; None without one.
    """

    env: Env
    game: GameShapes
    agent: Agent
    seat: int
    kind: int
    writer: RecordWriter | None
    shapes: AgentShapes
    active: Any = True

    @classmethod
    def join(
        cls,
        key: jax.Array,
        env: Env,
        game: GameShapes,
        agent: Agent,
        seat: int,
        kind: int = 0,
        history: History | HistorySpec | None = None,
    ) -> tuple[Self, Knowledge]:
        """Checks `agent` against its seat. Returns the player and its knowledge, with the memory still blank."""
        check_settings(agent)
        spec = history.spec if isinstance(history, History) else history or agent.history_spec
        writer = None if spec is None else RecordWriter(env, game, seat, spec)
        if writer is None:
            start = None
        elif isinstance(history, History):
            writer.check_given(history)
            false = jnp.bool_(False)
            start = history.summarized(agent.summarize).replace(cleared=false, reward_dropped=false)
        else:
            start = writer.empty_history(agent.summarize)
        unchecked = cls(env, game, agent, seat, kind, writer, AgentShapes((), ()))
        timestep = unchecked.timestep(unchecked.start(Knowledge((), start)), trees.zeros(game.state), jnp.int32(0))
        shapes = agent_shapes(agent, key, timestep)
        return dataclasses.replace(unchecked, shapes=shapes), Knowledge(trees.zeros(shapes.memory), start)

    def refresh(self, key: jax.Array, knowledge: Knowledge, arrives: jax.Array) -> Knowledge:
        """Starts the memory afresh if it spans an episode, or if the player `arrives` in this one."""
        fresh = trees.cast(self.agent.init(key), self.shapes.memory)
        if self.agent.memory_span == "episode":
            return knowledge.replace(memory=fresh)
        return knowledge.replace(memory=trees.select(arrives, fresh, knowledge.memory))

    def start(self, knowledge: Knowledge) -> PlayerState:
        return PlayerState(
            memory=knowledge.memory,
            history=knowledge.history,
            draft=None if self.writer is None else self.writer.start(),
            prev_action=self.env.action_space(self.seat).no_action(),
            prev_reward=jnp.zeros((), self.game.outcome.reward.dtype),
            step=jnp.int32(0),
        )

    def observe(self, state: PyTree) -> PyTree:
        return trees.cast(self.env.observe(state, self.seat), self.game.obs[self.seat])

    def legal_actions(self, state: PyTree) -> jax.Array | None:
        legal = self.env.legal_actions(state, self.seat)
        return None if legal is None else jnp.asarray(legal)

    def timestep(self, own: PlayerState, state: PyTree, episode: jax.Array) -> TimeStep:
        return TimeStep(
            obs=self.observe(state),
            legal_actions=self.legal_actions(state),
            prev_action=own.prev_action,
            prev_reward=own.prev_reward,
            seat=self.seat,
            step=own.step,
            episode=episode,
            history=own.history,
            state=state if self.agent.sees_state else None,
            action_space=self.env.action_space(self.seat),
        )

    def before_step(self, own: PlayerState, moves: list[jax.Array]) -> PlayerState:
        if self.writer is None or own.history is None or own.draft is None:
            return own
        history, draft = self.writer.before_step(own.history, own.draft, moves)
        return own.replace(history=history, draft=draft)

    def decide(
        self, key: jax.Array, own: PlayerState, state: PyTree, episode: jax.Array, moves: jax.Array
    ) -> tuple[Decision, PyTree]:
        """Returns the decision and the new memory, or what `idle` gives if the player is not one that `moves`."""
        decision, memory = self.agent.act(key, own.memory, self.timestep(own, state, episode))
        action = jnp.asarray(decision.action, self.game.actions[self.seat].dtype)
        decided = (
            Decision(action, trees.cast(decision.extras, self.shapes.extras)),
            trees.cast(memory, self.shapes.memory),
        )
        return trees.select(moves, decided, self.idle(own))

    def idle(self, own: PlayerState) -> tuple[Decision, PyTree]:
        return Decision(*trees.zeros((self.game.actions[self.seat], self.shapes.extras))), own.memory

    def after_step(
        self,
        own: PlayerState,
        moves: list[jax.Array],
        observe: Callable[[int], PyTree],
        actions: tuple[jax.Array, ...],
        reward: jax.Array,
    ) -> PlayerState:
        acted = moves[self.seat]
        if self.writer is not None and own.draft is not None:
            own = own.replace(draft=self.writer.after_step(own.draft, moves, observe, actions, reward))
        return own.replace(
            prev_action=jnp.where(acted, actions[self.seat], own.prev_action),
            prev_reward=jnp.where(acted, 0, own.prev_reward) + reward,
            step=own.step + acted,
        )

    def finish(
        self, own: PlayerState, state: PyTree, episode: jax.Array, returns: jax.Array, metrics: dict[str, jax.Array]
    ) -> Knowledge:
        """Ends an episode in order: the last records, the agent's `finish`, overflow, the reward-drop rule."""
        if self.writer is not None and own.history is not None and own.draft is not None:
            own = own.replace(history=self.writer.end(own.history, own.draft, self.observe(state)))
        memory = trees.cast(self.agent.finish(own.memory, self.timestep(own, state, episode)), self.shapes.memory)
        if (history := own.history) is None:
            return Knowledge(memory, None)
        metric = history.spec.drop_metric
        score = returns[self.seat] if metric is None else metrics[metric]
        return Knowledge(memory, history.finish(score, summary=self.agent.summarize(*history.current())))
