"""A game that changes a part of another."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax import struct

from jaxeval._errors import BadValue
from jaxeval.core.env import Env, Outcome
from jaxeval.core.spaces import Space
from jaxeval.core.trees import PyTree


class WrappedState(struct.PyTreeNode):
    """The state of a wrapper that keeps something for itself. Make it with `Wrapper.wrap`.

    Agents and recordings never see it: they get the state of the game inside all wrappers.

    Attributes:
        inner: the state of the wrapper's `env`.
        own: any pytree.
        depth: tells whose it is, since a wrapper without a state of its own passes on that of the one inside.
    """

    inner: Any
    own: Any
    depth: int = struct.field(pytree_node=False)


def bare_state(state: PyTree) -> PyTree:
    while isinstance(state, WrappedState):
        state = state.inner
    return state


class Wrapper(Env):
    """Holds a game as `env`, and hands every member on to it. A subclass overrides what it changes.

    To keep something from step to step, return `self.wrap(inner, own)` from `reset`. The methods that you leave alone
    unwrap it. `reset` starts every episode, also in a game that defines `next_episode`.

    Attributes:
        env: the game inside.
    """

    env: Env

    def __init_subclass__(cls, **kwargs: Any) -> None:
        own_replace = vars(cls).get("replace")
        super().__init_subclass__(**kwargs)
        cls.replace = own_replace or _replace  # type: ignore[method-assign, assignment]  # flax gives each class a plain one.

    @property
    def num_players(self) -> int:
        return self.env.num_players

    @property
    def max_steps(self) -> int:
        return self.env.max_steps

    @property
    def max_metrics(self) -> tuple[str, ...]:
        return self.env.max_metrics

    @property
    def mean_metrics(self) -> tuple[str, ...]:
        return self.env.mean_metrics

    @property
    def last_metrics(self) -> tuple[str, ...]:
        return self.env.last_metrics

    @property
    def return_bounds(self) -> tuple[Any, Any] | None:
        return self.env.return_bounds

    @property
    def bounds_hold_midway(self) -> bool:  # type: ignore[override]
        return self.env.bounds_hold_midway

    @property
    def carries_over(self) -> bool:
        return self.env.carries_over or type(self).next_episode is not Wrapper.next_episode

    @property
    def agent_seats(self) -> tuple[int, ...]:
        """The seats of the evaluated agent or team, in the case that is being played. Outside an evaluation, all."""
        game: Env = self
        while game._agent_seats is None and isinstance(game, Wrapper):  # It may have been made during a step.
            game = game.env
        if game._agent_seats == ():
            raise BadValue(
                f"{type(self).__name__} follows the evaluated agent, but a league has no one such agent. Name the "
                "seats, as with seats='all' or seats=0."
            )
        return game._agent_seats or tuple(range(self.num_players))

    @property
    def depth(self) -> int:
        """1 for a wrapper around a bare game, 2 for one around that, and so on."""
        return 1 + (self.env.depth if isinstance(self.env, Wrapper) else 0)

    def wrap(self, inner: PyTree, own: PyTree) -> WrappedState:
        """Returns a state of this wrapper, from one of `env` and whatever it keeps for itself."""
        return WrappedState(inner, own, self.depth)

    def unwrap(self, state: PyTree) -> PyTree:
        """Returns the state of `env`."""
        return state.inner if self._is_own(state) else state

    def reset(self, key: jax.Array) -> PyTree:
        return self.env.reset(key)

    def next_episode(self, key: jax.Array, state: PyTree, episode: jax.Array) -> PyTree:
        if not self.env.carries_over:
            return self.reset(key)
        return self.replace(env=_Continued(self.env, self.unwrap(state), episode)).reset(key)

    def step(self, key: jax.Array, state: PyTree, actions: tuple[Any, ...]) -> tuple[PyTree, Outcome]:
        inner, outcome = self.env.step(key, self.unwrap(state), actions)
        return state.replace(inner=inner) if self._is_own(state) else inner, outcome

    def observe(self, state: PyTree, seat: int) -> PyTree:
        return self.env.observe(self.unwrap(state), seat)

    def action_space(self, seat: int) -> Space:
        return self.env.action_space(seat)

    def to_move(self, state: PyTree) -> jax.Array:
        return self.env.to_move(self.unwrap(state))

    def legal_actions(self, state: PyTree, seat: int) -> Any:
        return self.env.legal_actions(self.unwrap(state), seat)

    def render_text(self, state: PyTree) -> str:
        return self.env.render_text(self.unwrap(state))

    def render_rgb(self, state: PyTree) -> np.ndarray:
        return self.env.render_rgb(self.unwrap(state))

    def library_state(self, state: PyTree) -> PyTree:
        """For an adapted game, returns what its library's own `step` takes."""
        return self.env.library_state(self.unwrap(state))  # type: ignore[attr-defined]

    def __getattr__(self, name: str) -> Any:
        """Hands on what a game has beyond `Env`, such as an adapter's `params`."""
        if name.startswith("_") or name == "env":
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.env, name)

    def _is_own(self, state: PyTree) -> bool:
        return isinstance(state, WrappedState) and state.depth == self.depth


def _replace(wrapper: Any, **changes: Any) -> Any:
    """Hands on the changes that name no field of the wrapper, such as `max_steps`, to the game inside."""
    own = {field.name: changes.pop(field.name) for field in dataclasses.fields(wrapper) if field.name in changes}
    if changes:
        own["env"] = own.get("env", wrapper.env).replace(**changes)
    return dataclasses.replace(wrapper, **own)


def with_agent_seats(game: Env, seats: tuple[int, ...], is_wrapped: bool = False) -> Env:
    """Tells every wrapper in a game the seats of the evaluated agent. A game without any is returned as it is."""
    is_wrapped = is_wrapped or isinstance(game, Wrapper)
    parts, structure = jax.tree.flatten(game, is_leaf=lambda node: isinstance(node, Env) and node is not game)
    told = [with_agent_seats(part, seats, is_wrapped) if isinstance(part, Env) else part for part in parts]
    if any(new is not old for new, old in zip(told, parts, strict=True)):
        game = jax.tree.unflatten(structure, told)
    return dataclasses.replace(game, _agent_seats=seats) if is_wrapped else game


class _Continued(Wrapper):
    """Stands in for a game between two of its episodes, so that a wrapper's `reset` starts the next."""

    last_state: Any
    episode: Any

    @property
    def depth(self) -> int:
        return super().depth - 1

    def reset(self, key: jax.Array) -> PyTree:
        return self.env.next_episode(key, self.last_state, self.episode)

    def _is_own(self, state: PyTree) -> bool:
        return False
