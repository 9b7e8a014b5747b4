"""What the wrappers share: taking pools, checking strengths, keys of their own, and working on nested spaces."""

import math
from collections.abc import Callable, Sequence, Sized
from typing import Any, Literal, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Box, Discrete, Env, MultiDiscrete, Pool, RandomAgent, TimeStep, Wrapper
from jaxeval._arguments import is_concrete, is_int
from jaxeval._errors import BadType, BadValue, Refusal
from jaxeval._random import fold_in

Games: TypeAlias = Any
"""A game, or a pool, a list or a dict of games."""

Seats: TypeAlias = int | Sequence[int] | Literal["all"] | None

# Far above the numbers that a game folds into its key, or splits it by.
_FIRST_STREAM, _STREAMS_A_WRAPPER = 0xA0000000, 2**20


def for_each_game(games: Games, wrap: Callable[[Env], Env]) -> Games:
    if isinstance(games, Env):
        return wrap(games)
    if isinstance(games, list):
        return [for_each_game(game, wrap) for game in games]
    if isinstance(games, dict):
        return {name: for_each_game(game, wrap) for name, game in games.items()}
    if not isinstance(games, Pool):
        raise BadType(
            f"A wrapper takes a jaxeval.Env or a pool of them, got a {type(games).__name__}. "
            "Adapt a library's game first."
        )
    has_names = games.names != tuple(map(str, range(len(games))))
    names, groups = games.names if has_names else None, games.groups if any(games.groups) else None
    return Pool.of(for_each_game(list(games), wrap), names=names, group=groups, labels=games.labels)


def checked_seats(env: Env, seats: Seats) -> tuple[int, ...] | None:
    listed: Any = (
        range(env.num_players) if isinstance(seats, str) and seats == "all" else [seats] if is_int(seats) else seats
    )
    if listed is None:
        return None
    is_a_list = isinstance(listed, Sized) and not isinstance(listed, str) and len(listed)
    if not (is_a_list and all(is_int(one) and 0 <= one < env.num_players for one in listed)):
        raise BadValue(f"seats must be 'all', or one or more of the seats 0 to {env.num_players - 1}. Got {seats!r}.")
    return tuple(sorted(set(map(int, listed))))


def as_strength(name: str, value: Any, most: float = math.inf) -> Any:
    """Returns an array of floats, so that 0 and 0.1 are of one kind."""
    if not is_concrete(value):
        return value.astype(np.float32)
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not np.all(np.isfinite(array) & (array >= 0) & (array <= most)):
        allowed = "finite and 0 or more" if math.isinf(most) else f"from 0 to {most:g}"
        raise BadValue(f"{name} must be {allowed}, got {value!r}.")
    return array.astype(np.float32)


def as_one_strength(name: str, value: Any, most: float = math.inf) -> Any:
    if np.shape(value):
        raise BadValue(
            f"{name} must be one number, got the shape {np.shape(value)}. For a sweep, wrap the game once for each."
        )
    return as_strength(name, value, most)


def as_count(name: str, value: Any) -> Any:
    """A traced number is rounded, so that a search can propose any."""
    count = as_one_strength(name, value)
    if is_concrete(count) and count != np.round(count):
        raise BadValue(f"{name} must be a whole number, got {value!r}.")
    return count.round().astype(np.int32)


def deviations_like(std: Any, tree: Any, what: str) -> list[Any]:
    """Returns a deviation for each leaf of `tree`, from one for all or from a tree like it."""
    leaves, structure = jax.tree.flatten(tree)
    found = [std] * len(leaves) if jax.tree_util.all_leaves([std]) else jax.tree.leaves(std)
    fits = jax.tree_util.all_leaves([std]) or jax.tree.structure(std) == structure  # type: ignore[operator]
    floats = [(one, leaf) for one, leaf in zip(found, leaves, strict=False) if is_float(leaf)]
    if not fits or not all(_broadcasts_to(one.shape, leaf.shape) for one, leaf in floats):
        raise BadValue(
            f"std must be one number, or be shaped like {what}: {jax.tree.map(np.shape, tree)}. Got "
            f"{jax.tree.map(np.shape, std)}. For a sweep, wrap the game once for each strength."
        )
    return found


def as_deviations(std: Any) -> Any:
    def is_list_of_numbers(node: Any) -> bool:
        return isinstance(node, list) and all(isinstance(one, int | float | list) for one in node)

    return jax.tree.map(lambda leaf: as_strength("std", leaf), std, is_leaf=is_list_of_numbers)


def is_float(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def invalid_if(flag: Any, reward: Any) -> jax.Array:
    """Returns NaN rewards, which make the episode invalid, where `flag` holds."""
    reward = jnp.asarray(reward)
    return jnp.where(flag, jnp.nan, reward if is_float(reward) else reward.astype(float))


class Disturbance(Wrapper):
    """A wrapper that may draw random numbers. The game gets each key as it is."""

    def own_key(self, key: jax.Array, stream: int = 0) -> jax.Array:
        """Returns a key that neither the game nor another wrapper draws from.

        Only disturbances are counted, so that adding a metric changes no episode.
        """
        game, place = self.env, 1
        while isinstance(game, Wrapper):
            game, place = game.env, place + isinstance(game, Disturbance)
        return fold_in(key, np.uint32(_FIRST_STREAM + _STREAMS_A_WRAPPER * place + stream))


class OfSeats(Disturbance):
    """Disturbs some seats.

    Attributes:
        seats: those that the user named; None to follow the evaluated agent.
        refusals: by seat, the class and the text of the error if it cannot be disturbed; else None.
    """

    seats: tuple[int, ...] | None = struct.field(pytree_node=False, kw_only=True)
    refusals: tuple[tuple[type[Exception], str] | None, ...] = struct.field(pytree_node=False, kw_only=True)

    @classmethod
    def of(cls, game: Env, seats: Seats, *fields: Any, check: Callable[[int], object] = lambda seat: None) -> Self:
        """`check` refuses a seat. Whether the evaluated agent will have that one may not be known yet."""
        named, refusals = checked_seats(game, seats), dict[int, Any]()
        for seat in named or range(game.num_players):
            try:
                check(seat)
            except Refusal as refusal:
                refusals[seat] = type(refusal), str(refusal)
                if named or len(refusals) == game.num_players:
                    raise
        return cls(game, *fields, seats=named, refusals=tuple(map(refusals.get, range(game.num_players))))

    @property
    def disturbed(self) -> tuple[int, ...]:
        """The seats, in this case. An agent that has all seats is disturbed in those that can be."""
        seats = tuple(sorted(self.seats or self.agent_seats))
        for kind, text in filter(None, (self.refusals[seat] for seat in seats if len(seats) < self.num_players)):
            raise kind(text)
        return tuple(seat for seat in seats if self.refusals[seat] is None)

    @property
    def _follows_agent(self) -> bool:
        return self.seats is None

    @property
    def _note(self) -> str | None:
        """What the table of a result says of it."""
        if self.num_players == 1:
            return None
        whom = "the evaluated agent alone" if self.seats is None else "every seat"
        if self.seats is not None and len(self.seats) < self.num_players:
            whom = f"whoever has seat {' or '.join(map(str, self.seats))}"
        return f"{type(self).__name__} disturbs {whom}."


def start_of(env: Env) -> Any:
    """Returns the shapes of a state."""
    return jax.eval_shape(env.reset, jax.random.key(0))


def map_parts(function: Callable[..., Any], space: Any, *alike: Any) -> Any:
    return jax.tree.map(function, space, *alike, is_leaf=lambda node: isinstance(node, Box | Discrete | MultiDiscrete))


def zero_action(env: Env, seat: int) -> Any:
    return map_parts(lambda part: jnp.zeros(part.shape, part.dtype), env.action_space(seat))


def random_action(env: Env, key: jax.Array, state: Any, seat: int) -> Any:
    """Returns what `RandomAgent` would play."""
    unused: Any = dict.fromkeys(TimeStep.__dataclass_fields__)
    timestep = TimeStep(
        **unused | {"action_space": env.action_space(seat), "legal_actions": env.legal_actions(state, seat)}
    )
    return RandomAgent().act(key, (), timestep)[0].action


def select(flag: Any, if_true: Any, if_false: Any) -> Any:
    def of_leaves(one: Any, other: Any) -> jax.Array:
        if not jnp.issubdtype(jax.typeof(one).dtype, jax.dtypes.prng_key):
            return jnp.where(flag, one, other)
        # JAX's check for reused keys would count choosing between two as using them.
        words = jnp.where(flag, jax.random.key_data(one), jax.random.key_data(other))
        return jax.random.wrap_key_data(words, impl=jax.random.key_impl(one))

    return jax.tree.map(of_leaves, if_true, if_false)


def _broadcasts_to(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    return len(shape) <= len(target) and all(
        one in (1, other) for one, other in zip(shape[::-1], target[::-1], strict=False)
    )
