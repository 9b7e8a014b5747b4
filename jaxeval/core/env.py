"""The contract of an environment."""

import inspect
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._errors import Unsupported
from jaxeval.core.spaces import Space, all_legal
from jaxeval.core.static_fields import settle_class, settle_fields
from jaxeval.core.trees import PyTree


class Outcome(struct.PyTreeNode):
    """What one step of a game gives.

    Attributes:
        reward: `[players]` reward of each seat.
        terminated: one flag, or `[players]` flags: the rules of the game have ended it.
        truncated: one flag, or `[players]` flags: it is cut short. The evaluator cuts at `max_steps` by itself.
        metrics: arrays by name, summed over the episode unless the `Env` names another way.
        winners: for a game that names them, `[players]` flags of the seats that have won. Those of the last step become
            the metrics `won` and `others_won`, and decide a cross-play's wins and ratings in place of the returns.
    """

    reward: Any
    terminated: Any
    truncated: Any = False
    metrics: dict[str, Any] = struct.field(default_factory=dict)
    winners: Any = None


class Env(struct.PyTreeNode):
    """A game as pure functions of one state. Numbers are leaves, so tasks stack and new values never recompile.

    A subclass defines `num_players`, `max_steps`, `reset`, `step`, `observe` and `action_space`. The rest is optional.

    Attributes:
        num_players: the number of seats. A class attribute, a property or a field.
        max_steps: the calls of `step` after which the evaluator truncates an episode. It may be a field too.
        max_metrics: the metrics to report as their maximum over an episode, such as success on any step.
        mean_metrics: those to report as their mean over its steps.
        last_metrics: those to report as their value on its last step.
        return_bounds: the least and the greatest return that any seat can earn in an episode, or None. They give an
            interval to runs that never varied, and make stopping rules exact. They may depend on the fields. A subclass
            that overrides `reset` or `step` does not inherit them.
        bounds_hold_midway: whether they also hold for what is earned after any step, as where no reward is negative or
            only the last step pays. `wrappers.random_openings` keeps them only then. A class attribute.
        seat_names: optional. What tables and pages call each seat, beside its number.
        action_names: optional. What pages call the actions of a `Discrete`.

    Example:
        ```python
        import jax.numpy as jnp
        import jaxeval as je
        from jaxeval.testing import check_env


        class Corridor(je.Env):
            length: int = 5
            num_players = 1
            max_steps = 20

            def reset(self, key):
                return 0

            def step(self, key, state, actions):
                position = state + actions[0]
                return position, je.Outcome(reward=jnp.array([-1.0]), terminated=position == self.length)

            def observe(self, state, seat):
                return state

            def action_space(self, seat):
                return je.Discrete(2)


        check_env(Corridor())
        ```
    """

    if TYPE_CHECKING:

        @property
        def num_players(self) -> int: ...
        @property
        def max_steps(self) -> int: ...
        @property
        def max_metrics(self) -> tuple[str, ...]: ...
        @property
        def mean_metrics(self) -> tuple[str, ...]: ...
        @property
        def last_metrics(self) -> tuple[str, ...]: ...
        @property
        def return_bounds(self) -> tuple[Any, Any] | None: ...
    else:
        max_metrics = mean_metrics = last_metrics = ()
        return_bounds = None

    bounds_hold_midway = False

    # An evaluation sets it on wrappers and on the games inside them, for `Wrapper.agent_seats`.
    _agent_seats: tuple[int, ...] | None = struct.field(pytree_node=False, default=None, kw_only=True, repr=False)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if _has_newer_rules_than_bounds(cls):
            cls.return_bounds = None  # type: ignore[assignment, method-assign]
        settle_fields(cls, "num_players", "max_steps", "max_metrics", "mean_metrics", "last_metrics")
        super().__init_subclass__(**kwargs)
        settle_class(cls)

    @property
    def carries_over(self) -> bool:
        """Whether the game defines `next_episode`, so that an episode may depend on the one before."""
        return type(self).next_episode is not Env.next_episode

    def reset(self, key: jax.Array) -> PyTree:
        """Returns the state in which an episode starts."""
        raise Unsupported(f"{type(self).__name__} must define reset(key).")

    def step(self, key: jax.Array, state: PyTree, actions: tuple[Any, ...]) -> tuple[PyTree, Outcome]:
        """Plays one step, and never resets.

        Args:
            key: for this step's chance events.
            state: what `reset` or the last step gave.
            actions: a tuple with the action of each seat. A seat that is not to move sends zeros.

        Returns:
            The next state, with the same structure, shapes and dtypes, and the `Outcome` of the step.
        """
        raise Unsupported(f"{type(self).__name__} must define step(key, state, actions).")

    def observe(self, state: PyTree, seat: int) -> PyTree:
        """Returns what `seat` sees, as any pytree of arrays."""
        raise Unsupported(f"{type(self).__name__} must define observe(state, seat).")

    def action_space(self, seat: int) -> Space:
        """Returns the actions of `seat`: a `Discrete`, a `MultiDiscrete` or a `Box`, or a dict or a tuple of those."""
        raise Unsupported(f"{type(self).__name__} must define action_space(seat).")

    def to_move(self, state: PyTree) -> jax.Array:
        """Returns `[players]` flags of the seats that act now. By default, everyone."""
        return jnp.ones(self.num_players, bool)

    def legal_actions(self, state: PyTree, seat: int) -> Any:
        """Returns `[n]` flags of the actions that `seat` may play, or None for a `Box`. By default, all.

        `MultiDiscrete` describes its own masks. A dict or a tuple of spaces has a dict or a tuple of masks.
        """
        return all_legal(self.action_space(seat))

    def next_episode(self, key: jax.Array, state: PyTree, episode: jax.Array) -> PyTree:
        """Returns the start of `episode` (1, 2, ...) from the last `state` of the one before. By default, a reset."""
        return self.reset(key)

    def render_text(self, state: PyTree) -> str:
        """Returns a picture of `state` in text. Optional; it runs on the host, with NumPy leaves."""
        raise Unsupported(f"{type(self).__name__} has no text picture. Define render_text(state).")

    def render_rgb(self, state: PyTree) -> np.ndarray:
        """Returns a `[row, column, 3]` uint8 picture of `state`. Optional; it runs on the host, with NumPy leaves."""
        raise Unsupported(f"{type(self).__name__} has no RGB picture. Define render_rgb(state).")


def _has_newer_rules_than_bounds(cls: type) -> bool:
    for base in cls.__mro__:
        defined = {*vars(base), *inspect.get_annotations(base)}
        if defined & {"return_bounds", "reset", "step"}:
            return "return_bounds" not in defined
    return False
