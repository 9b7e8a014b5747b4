"""The contract of an agent, for the evaluated one and its opponents alike."""

import contextvars
from typing import TYPE_CHECKING, Any

import jax
from flax import struct

from jaxeval._errors import Unsupported
from jaxeval.core import spaces
from jaxeval.core.env import Env
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.spaces import Space
from jaxeval.core.static_fields import settle_class, settle_fields
from jaxeval.core.trees import PyTree

looks_at_seat: contextvars.ContextVar[list[str]] = contextvars.ContextVar("looks_at_seat")


class TimeStep(struct.PyTreeNode):
    """What an agent is given when it acts, and once more when its episode ends.

    Attributes:
        obs: its observation.
        legal_actions: `[n]` flags of the actions that it may play; None for a `Box`. As `Env.legal_actions` has them.
        prev_action: its last action in this episode. Before the first: -1, or zeros for a `Box`.
        prev_reward: all that it has earned since `act` last ran, or since the episode began.
        seat: its seat, a Python int.
        step: the decisions that it has made in this episode.
        episode: the index of this episode in the run.
        history: the history that the evaluator keeps for it, or None.
        state: the state of the game if the agent sets `sees_state`, else None.
        action_space: the actions of its seat.
        summary: that of the history's current episode so far, if the agent defines `extend_summary`; else None.
    """

    obs: PyTree
    legal_actions: Any
    prev_action: Any
    prev_reward: jax.Array
    seat: int = struct.field(pytree_node=False)
    step: jax.Array
    episode: jax.Array
    history: History | None = None
    state: PyTree = None
    action_space: Space = None
    summary: PyTree = None
    _site: Any = None  # For a policy in Python: whether this call counts, and where it comes from.

    @property
    def _site_for_python(self) -> Any:
        """To read it so tells the evaluator that the agent's policy runs on the host."""
        return self._site

    def __getattribute__(self, name: str) -> Any:
        # An agent that never looks at its seat is traced once for all seats.
        if name in ("seat", "__dict__", "_site_for_python") and (looks := looks_at_seat.get(None)) is not None:
            looks.append(name)
        return object.__getattribute__(self, name)


class Decision(struct.PyTreeNode):
    """An action, with `extras` such as latents, logits or values, which are kept only when recording."""

    action: Any
    extras: dict[str, Any] = struct.field(default_factory=dict)


class Agent(struct.PyTreeNode):
    """A policy as pure functions of one game. Weights are leaves, so agents stack and new ones never recompile.

    Attributes:
        memory_span: "episode" if memory starts afresh in each episode, "run" if it lasts across them.
        history_spec: the history that the evaluator keeps for this agent in any seat, or None.
        sees_state: whether `timestep.state` holds the state of the game, as scripted peers and searches may need.
        steps_off_turn: whether `act` also runs while others move. Its memory is then kept, and its action ignored.
            None is refused wherever the choice matters.

    Example:
        ```python
        import jaxeval as je
        from jaxeval.envs import kuhn
        from jaxeval.testing import check_agent


        class Alternating(je.Agent):
            memory_span = "run"

            def init(self, key):
                return 0

            def act(self, key, memory, timestep):
                return je.Decision(memory % 2), memory + 1


        check_agent(kuhn.KuhnPoker(), Alternating())
        ```
    """

    if TYPE_CHECKING:

        @property
        def memory_span(self) -> str: ...
        @property
        def history_spec(self) -> HistorySpec | None: ...
        @property
        def sees_state(self) -> bool: ...
        @property
        def steps_off_turn(self) -> bool | None: ...
    else:
        memory_span = "episode"
        history_spec = None
        sees_state = False
        steps_off_turn = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        settle_fields(cls, "memory_span", "history_spec", "sees_state", "steps_off_turn")
        super().__init_subclass__(**kwargs)
        settle_class(cls)

    def _in_seat(self, seat: int) -> "Agent":
        """Returns the agent that plays there."""
        return self

    @property
    def _is_memoryless(self) -> bool:
        """Whether it is known without a trace that `init` gives no arrays, and that `finish` does nothing."""
        return type(self).init is Agent.init and type(self).finish is Agent.finish

    def check_game(self, env: Env) -> None:
        """May raise for a game that the agent is not made for, before anything plays. By default, any will do.

        It is asked about each game that it will meet, as that was passed. It must not depend on the agent's arrays.
        """

    def init(self, key: jax.Array) -> PyTree:
        """Returns fresh memory; by default, none. Declare it as `init(self, key, seat)` to be told the seat."""
        return ()

    def act(self, key: jax.Array, memory: PyTree, timestep: TimeStep) -> tuple[Decision, PyTree]:
        """Decides in one game. It is the only method that a subclass must define.

        Args:
            key: for this decision's random draws.
            memory: what `init` or the last call gave.
            timestep: the observation, the legal actions and all else that the agent may know.

        Returns:
            A `Decision`, and the new memory with the same structure, shapes and dtypes.
        """
        raise Unsupported(f"{type(self).__name__} must define act(key, memory, timestep).")

    def finish(self, memory: PyTree, timestep: TimeStep) -> PyTree:
        """Returns the memory after seeing the last observation and reward of an episode. By default, unchanged."""
        return memory

    def summarize(self, records: PyTree, valid: jax.Array) -> PyTree:
        """Reduces one finished episode of the history to what the history caches for it. By default, nothing.

        `timestep.history.summary_total` adds up the summaries of the visible episodes at a cost that does not
        depend on the capacity.

        Args:
            records: `[record, ...]` the episode, padded.
            valid: `[record]` true where a record is not padding.
        """
        return ()

    def extend_summary(self, summary: PyTree, record: PyTree, count: jax.Array) -> PyTree:
        """Returns what `summarize` would give with one more `record`, from its `summary` of the `count` before.

        If it is defined, the evaluator reads each record only once, and `timestep.summary` follows the current episode.
        """
        raise Unsupported(f"{type(self).__name__} does not define extend_summary(summary, record, count).")


class RandomAgent(Agent):
    """Plays uniformly among the legal actions, in any game."""

    def act(self, key: jax.Array, memory: PyTree, timestep: TimeStep) -> tuple[Decision, PyTree]:
        return Decision(spaces.sample(timestep.action_space, key, timestep.legal_actions)), memory
