"""JaxMARL's games as environments."""

import contextlib
import io
import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Box, Discrete, Env, Outcome
from jaxeval._io.extras import import_extra
from jaxeval.adapters.libraries import UNKNOWN_LIMIT, as_metrics, as_space


def from_jaxmarl(game: Any, **options: Any) -> Env:
    """Adapts a JaxMARL game, or makes one by name with `options`. Seat `i` is `game.agents[i]`.

    In Hanabi, seats follow the order of play. A game without a time limit is truncated after 10,000 steps; shorten
    its recordings and histories with `.replace(max_steps=...)`. Adapt once: each game object compiles anew.
    """
    if isinstance(game, str):
        game = _make(game, options)
    elif options:
        raise TypeError(f"The options {list(options)} are for making a game by name. Pass them to jaxmarl.make.")
    if not hasattr(type(game), "step_env"):
        raise TypeError(f"from_jaxmarl steps the bare game, so it takes no wrapper. Got a {type(game).__name__}.")
    if hasattr(game, "get_legal_moves") and hasattr(game, "deck_size"):
        # Each card is played or discarded once and may buy a hint, beside the first hints and the last round.
        return HanabiEnv(game, len(game.agents), 2 * game.deck_size + game.max_info_tokens + len(game.agents))
    if hasattr(game, "num_inner_steps"):
        return JaxmarlEnv(game, len(game.agents), game.num_inner_steps * getattr(game, "num_outer_steps", 1))
    # Most games check their limit before they count the step, and so last one step longer.
    extra = 0 if "overcooked" in type(game).__module__ else 1
    return JaxmarlEnv(
        game, len(game.agents), int(game.max_steps) + extra if hasattr(game, "max_steps") else UNKNOWN_LIMIT
    )


def _make(name: str, options: dict[str, Any]) -> Any:
    # Importing it prints, and puts the process's first streams back in place of the current ones.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(sys.stderr):
        jaxmarl = import_extra("jaxmarl", "jaxmarl")
    if name == "overcooked" and isinstance(layout := options.get("layout"), str):
        layouts = import_extra("jaxmarl.environments.overcooked", "jaxmarl").overcooked_layouts
        if layout not in layouts:
            raise ValueError(f"JaxMARL has no layout {layout!r}. Choose from {', '.join(layouts)}.")
        options = options | {"layout": layouts[layout]}
    return jaxmarl.make(name, **options)


class JaxmarlState(NamedTuple):
    inner: Any
    obs: tuple[Any, ...]
    time: jax.Array


class JaxmarlEnv(Env):
    game: Any = struct.field(pytree_node=False)
    num_players: int
    max_steps: int

    @property
    def library_name(self) -> str:
        return type(self.game).__name__

    def reset(self, key: jax.Array) -> JaxmarlState:
        obs, inner = self.game.reset(key)
        return JaxmarlState(inner, self._by_seat(inner, obs), jnp.int32(0))

    def step(self, key: jax.Array, state: JaxmarlState, actions: tuple[jax.Array, ...]) -> tuple[JaxmarlState, Outcome]:
        obs, inner, rewards, dones, info = self.game.step_env(key, state.inner, self._by_agent(actions))
        # Only the end of the whole game counts: an agent that is done may still share the team's rewards.
        done, timed_out = (
            jnp.asarray(dones["__all__"], bool),
            state.time + 1 >= getattr(self.game, "max_steps", self.max_steps),
        )
        reward = jnp.stack([jnp.reshape(one, ()) for one in self._by_seat(inner, rewards)])
        outcome = Outcome(reward, done & ~timed_out, done & timed_out, as_metrics(info, self.game.agents))
        return JaxmarlState(inner, self._by_seat(inner, obs), state.time + 1), outcome

    def observe(self, state: JaxmarlState, seat: int) -> Any:
        return state.obs[seat]

    def action_space(self, seat: int) -> Discrete | Box:
        return as_space(self.game.action_space(self.game.agents[seat]))

    def legal_actions(self, state: JaxmarlState, seat: int) -> jax.Array | None:
        if isinstance(self.action_space(seat), Discrete):
            with contextlib.suppress(NotImplementedError):
                return self._by_seat(state.inner, self._masks(state.inner))[seat] > 0
        return super().legal_actions(state, seat)

    def _masks(self, inner: Any) -> dict[str, jax.Array]:
        return self.game.get_avail_actions(inner)

    def _by_seat(self, inner: Any, by_agent: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(by_agent[agent] for agent in self.game.agents)

    def _by_agent(self, actions: tuple[jax.Array, ...]) -> dict[str, jax.Array]:
        return dict(zip(self.game.agents, actions, strict=True))


class HanabiEnv(JaxmarlEnv):
    def to_move(self, state: JaxmarlState) -> jax.Array:
        return state.inner.cur_player_idx > 0

    def _masks(self, inner: Any) -> dict[str, jax.Array]:
        return self.game.get_legal_moves(inner)

    def _by_seat(self, inner: Any, by_agent: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(jnp.stack(super()._by_seat(inner, by_agent))[inner.seat_order])

    def _by_agent(self, actions: tuple[jax.Array, ...]) -> dict[str, jax.Array]:
        return dict.fromkeys(self.game.agents, jnp.stack(actions).sum())  # It reads the mover's; idle seats send 0.
