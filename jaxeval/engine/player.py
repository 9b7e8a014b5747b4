"""One agent in one seat: what it is shown, and what is kept for it."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.core import spaces, trees
from jaxeval.core.agent import Agent, Decision, TimeStep
from jaxeval.core.contracts import AgentShapes, GameShapes, agent_shapes, check_settings
from jaxeval.core.env import Env
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.tracing import calling, trace
from jaxeval.core.trees import PyTree, Shapes
from jaxeval.engine.records import Draft, RecordWriter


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
        kind: the index of the agent's kind in its pool.
        spec: of its history; None without one.
        summary: the shapes that its history caches for an episode.
        active: whether it plays this episode. When opponents switch across kinds, a seat has a player of each.
    """

    env: Env
    game: GameShapes
    agent: Agent
    seat: int
    kind: int
    spec: HistorySpec | None
    shapes: AgentShapes
    summary: Shapes = ()
    active: Any = True

    @classmethod
    def checked(
        cls,
        key: jax.Array,
        env: Env,
        game: GameShapes,
        agent: Agent,
        seat: int,
        kind: int = 0,
        history: History | HistorySpec | None = None,
    ) -> Self:
        """Checks `agent` against its seat. A `history` takes the place of the one that the agent asks for."""
        check_settings(agent)
        spec = history.spec if isinstance(history, History) else history or agent.history_spec
        player, encoding_bytes = cls(env, game, agent, seat, kind, spec, AgentShapes((), (), False, 0)), 0
        if (writer := player._writer) is not None:
            if isinstance(history, History):
                writer.check_given(history)
            length = history.max_records if isinstance(history, History) else env.max_steps + 1
            episode = trees.zeros((writer.blank(), jnp.bool_(False)), length)
            with calling(f"{type(agent).__name__}.summarize", records=episode[0]):
                summarized = trace(agent.summarize, *episode)
            player, encoding_bytes = dataclasses.replace(player, summary=summarized.shapes), summarized.working_bytes
        timestep = player.timestep(player.begin_run(history), trees.zeros(game.state), jnp.int32(0))
        shapes = agent_shapes(agent, key, timestep)
        shapes = dataclasses.replace(shapes, working_bytes=max(shapes.working_bytes, encoding_bytes))
        return dataclasses.replace(player, shapes=shapes)

    def playing(self, env: Any, agent: Any) -> Self:
        """Returns the same player in another game of the same kind, with other weights."""
        return dataclasses.replace(self, env=env, agent=agent)

    @property
    def remembers(self) -> bool:
        return self.spec is not None or (self.agent.memory_span == "run" and bool(jax.tree.leaves(self.shapes.memory)))

    @property
    def reads_end(self) -> bool:
        """Whether the last observation of an episode can matter to it."""
        return self.spec is not None or (self.agent.memory_span == "run" and self.shapes.finishes)

    def kept(self, own: PlayerState) -> PyTree:
        return own.memory if self.agent.memory_span == "run" else (), own.history

    def skip_to(self, fresh: PlayerState, episode: Any, kept: PyTree, given_history: bool) -> PlayerState:
        """Returns the state before `episode`, from what was `kept` after the one before; or zeros before the first."""
        memory, history = kept
        if (start := fresh.history) is not None and not start.frozen:
            history = trees.select(episode == 0, start, history) if given_history else history  # An empty one is zeros.
            # Worked out afresh, the slot stays the same in all lanes, and so the history is written by slices.
            start = history.replace(slot=(start.slot + episode) % start.spec.num_episodes)
        return fresh.replace(memory=memory if self.agent.memory_span == "run" else fresh.memory, history=start)

    def begin_run(self, history: History | HistorySpec | None) -> PlayerState:
        """Starts from `history` if that is a filled one. The memory stays blank until the first episode."""
        if isinstance(history, History):
            false = jnp.bool_(False)
            start = history.summarized(self.agent.summarize).replace(cleared=false, reward_dropped=false)
        elif (writer := self._writer) is not None:
            summary = trees.zeros(self.summary)
            start = History.empty(writer.spec, writer.blank(), self.env.max_steps + 1, summary=summary)
        else:
            start = None
        return self._before_any_step(trees.zeros(self.shapes.memory), start)

    def begin_episode(self, key: jax.Array, own: PlayerState, arrives: jax.Array) -> PlayerState:
        """Starts the memory afresh if it spans an episode, or if the player `arrives` in this one."""
        fresh = trees.cast(self.agent.init(key), self.shapes.memory)
        memory = fresh if self.agent.memory_span == "episode" else trees.select(arrives, fresh, own.memory)
        return self._before_any_step(memory, own.history)

    def timestep(self, own: PlayerState, state: PyTree, episode: jax.Array) -> TimeStep:
        with jax.ensure_compile_time_eval():  # So that an agent can look at bounds that are constants.
            action_space = self.env.action_space(self.seat)
        return TimeStep(
            obs=self.game.observe(self.env, state, self.seat),
            legal_actions=self.game.legal_actions(self.env, state, self.seat),
            prev_action=own.prev_action,
            prev_reward=own.prev_reward,
            seat=self.seat,
            step=own.step,
            episode=episode,
            history=own.history,
            state=state if self.agent.sees_state else None,
            action_space=action_space,
        )

    def before_step(self, own: PlayerState, moves: list[jax.Array]) -> PlayerState:
        if self._writer is None or own.history is None or own.draft is None:
            return own
        history, draft = self._writer.before_step(own.history, own.draft, moves)
        return own.replace(history=history, draft=draft)

    def act(self, key: jax.Array, memory: PyTree, timestep: TimeStep) -> tuple[Decision, PyTree]:
        decision, memory = self.agent.act(key, memory, timestep)
        action = spaces.as_action(self.env.action_space(self.seat), decision.action)
        return Decision(action, trees.cast(decision.extras, self.shapes.extras)), trees.cast(memory, self.shapes.memory)

    def idle(self, own: PlayerState) -> tuple[Decision, PyTree]:
        return Decision(*trees.zeros((self.game.actions[self.seat], self.shapes.extras))), own.memory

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
            prev_reward=jnp.where(alive if self.agent.steps_off_turn else acted, 0, own.prev_reward) + reward,
            step=own.step + acted,
        )

    def end_episode(
        self, own: PlayerState, state: PyTree, episode: jax.Array, returns: jax.Array, metrics: dict[str, jax.Array]
    ) -> PlayerState:
        """Ends an episode in order: the last records, the agent's `finish`, overflow, the reward-drop rule."""
        if self._writer is not None and own.history is not None and own.draft is not None:
            last_obs = self.game.observe(self.env, state, self.seat)
            own = own.replace(history=self._writer.end(own.history, own.draft, last_obs))
        memory = trees.cast(self.agent.finish(own.memory, self.timestep(own, state, episode)), self.shapes.memory)
        if (history := own.history) is not None:
            score = returns[self.seat] if history.spec.drop_metric is None else metrics[history.spec.drop_metric]
            history = history.finish(score, summary=self.agent.summarize(*history.current()))
        return self._before_any_step(memory, history)

    @property
    def _writer(self) -> RecordWriter | None:
        return None if self.spec is None else RecordWriter(self.env, self.game, self.seat, self.spec)

    def _before_any_step(self, memory: PyTree, history: History | None) -> PlayerState:
        return PlayerState(
            memory=memory,
            history=history,
            draft=None if self._writer is None else self._writer.start(),
            prev_action=spaces.no_action(self.env.action_space(self.seat)),
            prev_reward=jnp.zeros((), self.game.outcome.reward.dtype),
            step=jnp.int32(0),
        )
