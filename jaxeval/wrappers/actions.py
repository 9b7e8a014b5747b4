"""Changes to what the seats play."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Box, Env, Outcome, WrappedState, Wrapper
from jaxeval._arguments import is_concrete, positive_int
from jaxeval._errors import BadType, BadValue
from jaxeval.wrappers import common
from jaxeval.wrappers.common import Games, Seats, map_parts, select

_USUAL_ROOM = 32  # Steps of delay.


def action_noise(env: Games, std: Any, *, seats: Seats = None) -> Games:
    """Adds fresh normal noise to a `Box` action.

    The sum is clipped to a strict box. A library's game gets it as it is, as it gets any action.

    Args:
        env: a game, or a pool of games.
        std: the standard deviation: a number, or shaped like the action.
        seats: a seat, a list of them, or "all". By default, those of the evaluated agent.
    """
    std = common.as_deviations(std)

    def wrap(game: Env) -> Env:
        def check(seat: int) -> None:
            action = common.zero_action(game, seat)
            if not any(map(common.is_float, jax.tree.leaves(action))):
                raise BadType(
                    f"action_noise needs a Box of floats, but seat {seat} has {game.action_space(seat)}. Use "
                    "random_actions or sticky_actions."
                )
            common.deviations_like(std, action, "the action")

        return ActionNoise.of(game, seats, std, check=check)

    return common.for_each_game(env, wrap)


def random_actions(env: Games, chance: Any, *, seats: Seats = None) -> Games:
    """With this chance at each decision, plays a random legal action in place of the chosen one.

    Args:
        env: a game, or a pool of games.
        chance: from 0 to 1.
        seats: a seat, a list of them, or "all". By default, those of the evaluated agent.
    """
    chance = common.as_one_strength("chance", chance, most=1)
    return common.for_each_game(env, lambda game: RandomActions.of(game, seats, chance))


def sticky_actions(env: Games, chance: Any, *, seats: Seats = None) -> Games:
    """With this chance, plays the seat's last played action again, if that is legal (Machado et al., 2018).

    Args:
        env: a game, or a pool of games.
        chance: from 0 to 1.
        seats: a seat, a list of them, or "all". By default, those of the evaluated agent.
    """
    chance = common.as_one_strength("chance", chance, most=1)
    return common.for_each_game(env, lambda game: StickyActions.of(game, seats, chance))


def action_delay(env: Games, steps: Any, *, seats: Seats = None, longest: int | None = None) -> Games:
    """Has each action take effect that many steps later.

    Until then, zeros are played; or where zero is outside a `Box`, the first action.

    Args:
        env: a game without turns or masks, or a pool of such games.
        steps: the delay.
        seats: a seat, a list of them, or "all". By default, those of the evaluated agent.
        longest: the delay that there is room for. Delays with the same room compile once. By default it is 32, or the
            next power of 2 that suffices. A traced delay beyond it makes the episodes invalid.
    """
    steps = common.as_count("steps", steps)
    needed = int(steps) if is_concrete(steps) else 0
    room = max(_USUAL_ROOM, 1 << (needed - 1).bit_length()) if longest is None else positive_int("longest", longest)
    if needed > room:
        raise BadValue(f"steps={needed} is above longest={room}. Raise that, or leave it out.")

    def wrap(game: Env) -> Env:
        def check(seat: int) -> None:
            if _restricts_moves(game, seat):
                raise BadValue(
                    "action_delay needs a game without turns or masks, since an action may be illegal by the time that "
                    "it is played. Use sticky_actions or random_actions."
                )

        return ActionDelay.of(game, seats, steps, min(room, int(game.max_steps)), check=check)

    return common.for_each_game(env, wrap)


def lenient(env: Games) -> Games:
    """Hands masked actions to the game, which decides what they do. Else they make the episode invalid."""
    return common.for_each_game(env, Lenient)


class Lenient(Wrapper):
    def action_space(self, seat: int) -> Any:
        def lenient_part(part: Any) -> Any:
            return part if isinstance(part, Box) else part.replace(strict=False)

        return map_parts(lenient_part, self.env.action_space(seat))


class _Kept(NamedTuple):
    """`[player]` flags of the seats whose episode has ended, and a memory for each disturbed seat."""

    ended: jax.Array
    memories: tuple[Any, ...]


class _ChangesActions(common.OfSeats):
    """A subclass says what one seat plays. A seat that is not to move goes on sending zeros, and keeps its memory."""

    return_bounds = Wrapper.return_bounds

    def first_memory(self, seat: int) -> Any:
        return ()

    def played(self, key: jax.Array, state: Any, seat: int, action: Any, memory: Any) -> tuple[Any, Any]:
        """Returns the action to play in a state of `env`, and the new memory."""
        raise NotImplementedError

    def reset(self, key: jax.Array) -> WrappedState:
        kept = _Kept(jnp.zeros(self.num_players, bool), tuple(map(self.first_memory, self.disturbed)))
        return self.wrap(self.env.reset(key), kept)

    def step(self, key: jax.Array, state: WrappedState, actions: tuple[Any, ...]) -> tuple[WrappedState, Outcome]:
        moves, played, memories = self.env.to_move(state.inner) & ~state.own.ended, list(actions), []
        for seat, memory in zip(self.disturbed, state.own.memories, strict=True):
            changed = self.played(self.own_key(key, seat), state.inner, seat, actions[seat], memory)
            played[seat], memory = select(moves[seat], changed, (actions[seat], memory))
            memories.append(memory)
        inner, outcome = self.env.step(key, state.inner, tuple(played))
        ended = state.own.ended | outcome.terminated | outcome.truncated
        return self.wrap(inner, _Kept(ended, tuple(memories))), outcome


class ActionNoise(_ChangesActions):
    std: Any

    def played(self, key: jax.Array, state: Any, seat: int, action: Any, memory: Any) -> tuple[Any, Any]:
        deviations = common.deviations_like(self.std, common.zero_action(self, seat), "the action")
        draws = zip(deviations, jax.random.split(key, len(deviations)) if len(deviations) > 1 else [key], strict=True)

        def noisy(part: Any, value: jax.Array) -> jax.Array:
            std, key = next(draws)
            if not common.is_float(value):
                return value
            value = value + jnp.broadcast_to(std, part.shape) * jax.random.normal(key, part.shape, part.dtype)
            return part.clip(value) if part.strict else value

        return map_parts(noisy, self.action_space(seat), action), memory


class RandomActions(_ChangesActions):
    chance: Any

    def played(self, key: jax.Array, state: Any, seat: int, action: Any, memory: Any) -> tuple[Any, Any]:
        whether_key, which_key = jax.random.split(key)
        instead = common.random_action(self.env, which_key, state, seat)
        return select(jax.random.uniform(whether_key) < self.chance, instead, action), memory


class StickyActions(_ChangesActions):
    chance: Any

    def first_memory(self, seat: int) -> Any:
        return common.zero_action(self, seat), jnp.bool_(False)

    def played(self, key: jax.Array, state: Any, seat: int, action: Any, memory: Any) -> tuple[Any, Any]:
        last, has_played = memory
        sticks = has_played & (jax.random.uniform(key) < self.chance) & self._is_legal(state, seat, last)
        action = select(sticks, last, action)
        return action, (action, jnp.bool_(True))

    def _is_legal(self, state: Any, seat: int, action: Any) -> Any:
        masks = self.env.legal_actions(state, seat)
        if masks is None:
            return True

        def allows(part: Any, own: Any, mask: Any) -> Any:
            return (
                True if isinstance(part, Box) else part.contains(own, tuple(mask) if isinstance(mask, list) else mask)
            )

        return jnp.array(jax.tree.leaves(map_parts(allows, self.action_space(seat), action, masks))).all()


class ActionDelay(_ChangesActions):
    """A seat's memory is its last `room` actions, the latest first, and whether it has played any."""

    steps: Any
    room: int = struct.field(pytree_node=False)
    return_bounds = Wrapper.return_bounds

    def first_memory(self, seat: int) -> Any:
        zeros = common.zero_action(self, seat)
        return jax.tree.map(lambda zero: jnp.zeros((self.room, *zero.shape), zero.dtype), zeros), jnp.bool_(False)

    def played(self, key: jax.Array, state: Any, seat: int, action: Any, memory: Any) -> tuple[Any, Any]:
        waiting, has_played = memory

        def with_new(part: Any, new: Any, old: jax.Array) -> jax.Array:
            new = jnp.asarray(new, old.dtype)[None]
            if isinstance(part, Box):
                holds_zero = jnp.all(jnp.asarray(part.low) <= 0) & jnp.all(jnp.asarray(part.high) >= 0)
                old = jnp.where(has_played | holds_zero, old, new)
            return jnp.concatenate([new, old])

        queue = map_parts(with_new, self.action_space(seat), action, waiting)
        due = jax.tree.map(lambda actions: actions[jnp.clip(self.steps, 0, self.room)], queue)
        return due, (jax.tree.map(lambda actions: actions[:-1], queue), jnp.bool_(True))

    def step(self, key: jax.Array, state: WrappedState, actions: tuple[Any, ...]) -> tuple[WrappedState, Outcome]:
        state, outcome = super().step(key, state, actions)
        fits = (self.steps <= self.room) | (self.room >= self.max_steps)
        return state, outcome.replace(reward=common.invalid_if(jnp.logical_not(fits), outcome.reward))


def _restricts_moves(env: Env, seat: int) -> bool:
    """Says whether the seat may have to wait, or have an action masked."""

    def flags(state: Any) -> list[Any]:
        return jax.tree.leaves((env.to_move(state)[seat], env.legal_actions(state, seat)))

    states = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), common.start_of(env))
    for_all_states = jax.vmap(flags, out_axes=None, axis_size=1)
    try:
        jax.eval_shape(for_all_states, states)
    except ValueError:  # They depend on the state.
        return True
    constant = for_all_states(jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), states))
    return any(is_concrete(one) and not np.all(one) for one in constant)
