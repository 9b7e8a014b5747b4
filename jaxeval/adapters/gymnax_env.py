"""gymnax's environments as environments of one player."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Box, Discrete, Env, Outcome
from jaxeval._io.extras import import_extra
from jaxeval.adapters.libraries import as_metrics, as_space

_NO_LIMIT = 2**30


def from_gymnax(game: Any, params: Any = None, **changes: Any) -> Env:
    """Adapts a gymnax environment, or makes one by name. Its parameters are leaves, so a sweep compiles once.

    Args:
        game: an environment or its id.
        params: by default, the environment's own.
        **changes: fields of `params` to replace, such as `gravity=5.0`.
    """
    game = _make(game) if isinstance(game, str) else game
    if not hasattr(type(game), "step_env"):
        raise TypeError(f"from_gymnax steps the bare game, so it takes no wrapper. Got a {type(game).__name__}.")
    params = (game.default_params if params is None else params).replace(**changes)
    if isinstance(params.max_steps_in_episode, jax.core.Tracer):
        raise TypeError("max_steps_in_episode sets array shapes. Adapt outside jit, and pass the adapted game in.")
    return GymnaxEnv(game, params, int(np.max(params.max_steps_in_episode)))


@functools.cache
def _make(name: str) -> Any:
    """Environments compare by identity, so one for each name lets tasks stack and share their compilation."""
    return import_extra("gymnax", "gymnax").make(name)[0]


class GymnaxState(NamedTuple):
    inner: Any
    obs: Any


class GymnaxEnv(Env):
    game: Any = struct.field(pytree_node=False)
    params: Any
    max_steps: int
    num_players = 1

    @property
    def library_name(self) -> str:
        return self.game.name

    def reset(self, key: jax.Array) -> GymnaxState:
        obs, inner = self.game.reset_env(key, self.params)
        return GymnaxState(inner, obs)

    def step(self, key: jax.Array, state: GymnaxState, actions: tuple[jax.Array, ...]) -> tuple[GymnaxState, Outcome]:
        obs, inner, reward, terminated, info = self.game.step_env(key, state.inner, actions[0], self.params)
        if hasattr(self.game, "is_truncated"):
            truncated = self.game.is_truncated(inner, self.params)
        else:
            # Before gymnax 1.1, one flag stands for both. Asking again without the limit tells them apart.
            truncated = jnp.logical_and(terminated, inner.time >= self.params.max_steps_in_episode)
            by_rules = self.game.is_terminal(inner, self.params.replace(max_steps_in_episode=_NO_LIMIT))
            terminated = jnp.where(truncated, by_rules, terminated)
        flags = (jnp.asarray(flag, bool).reshape(()) for flag in (terminated, truncated))
        return GymnaxState(inner, obs), Outcome(jnp.reshape(reward, 1), next(flags), next(flags), as_metrics(info))

    def observe(self, state: GymnaxState, seat: int) -> Any:
        return state.obs

    def action_space(self, seat: int) -> Discrete | Box:
        return as_space(self.game.action_space(self.params))
