"""Action spaces, and dicts or tuples of them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._arguments import positive_int
from jaxeval._dtypes import promoted
from jaxeval._errors import BadType
from jaxeval._random import below


class Discrete(struct.PyTreeNode):
    """The actions `0` to `n - 1`. Unless it is `strict`, a masked action is played too, and the game deals with it."""

    n: int = struct.field(pytree_node=False)
    strict: bool = struct.field(pytree_node=False, default=True, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", positive_int("Discrete.n", self.n))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one action."""
        return ()

    @property
    def dtype(self) -> Any:
        """That of an action."""
        return jnp.dtype(jnp.int32)

    def no_action(self) -> jax.Array:
        """Stands for an action that was not taken: -1, which `jax.nn.one_hot` turns into zeros."""
        return jnp.int32(-1)

    def contains(self, action: jax.Array, legal_actions: jax.Array | None = None) -> jax.Array:
        """Says whether `action` is in range and, given a `[n]` mask, allowed by it."""
        if legal_actions is None:
            return (action >= 0) & (action < self.n)
        return jnp.any(legal_actions & jnp.equal(*promoted(jnp.arange(self.n), action)))

    def sample(self, key: jax.Array, legal_actions: jax.Array | None = None) -> jax.Array:
        """Draws uniformly, from the actions that the `[n]` mask allows if one is given."""
        allowed = jnp.ones(self.n, bool) if legal_actions is None else legal_actions
        # With 64 bits, randint draws other words.
        has_64_bits = jnp.result_type(int) == jnp.int64
        rank = jax.random.randint(key, (), 0, allowed.sum()) if has_64_bits else below(key, allowed.sum())
        return jnp.sum(jnp.cumsum(allowed) <= rank, dtype=self.dtype)


class MultiDiscrete(struct.PyTreeNode):
    """One choice for each of `sizes`, as a `[choice]` array.

    A mask is a tuple with the `[size]` flags of each choice. Where choices depend on each other, as a row and a column
    do, it is one array of shape `sizes`. `strict` is as for `Discrete`.
    """

    sizes: tuple[int, ...] = struct.field(pytree_node=False)
    strict: bool = struct.field(pytree_node=False, default=True, kw_only=True)

    def __post_init__(self) -> None:
        if np.ndim(self.sizes) != 1 or not len(self.sizes):
            raise BadType(f"MultiDiscrete takes the size of each choice, such as (3, 4), got {self.sizes!r}.")
        object.__setattr__(self, "sizes", tuple(positive_int("Each of MultiDiscrete.sizes", n) for n in self.sizes))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one action."""
        return (len(self.sizes),)

    @property
    def dtype(self) -> Any:
        """That of an action."""
        return jnp.dtype(jnp.int32)

    def no_action(self) -> jax.Array:
        """Stands for an action that was not taken: -1 for each choice."""
        return jnp.full(self.shape, -1, self.dtype)

    def contains(self, action: jax.Array, legal_actions: Any = None) -> jax.Array:
        """Says whether every choice is in range and, given a mask, allowed by it."""
        if isinstance(legal_actions, tuple):
            return jnp.stack([*map(Discrete.contains, map(Discrete, self.sizes), action, legal_actions)]).all()
        in_range = jnp.all((action >= 0) & (action < np.array(self.sizes)))
        return in_range if legal_actions is None else in_range & jnp.asarray(legal_actions)[tuple(action)]

    def sample(self, key: jax.Array, legal_actions: Any = None) -> jax.Array:
        """Draws uniformly, from the actions that the mask allows if one is given."""
        if isinstance(legal_actions, tuple | None):
            keys, masks = jax.random.split(key, len(self.sizes)), legal_actions or itertools.repeat(None)
            return jnp.stack([*map(Discrete.sample, map(Discrete, self.sizes), keys, masks)])
        flat = Discrete(legal_actions.size).sample(key, legal_actions.ravel())
        return jnp.stack(jnp.unravel_index(flat, self.sizes)).astype(self.dtype)


class Box(struct.PyTreeNode):
    """Arrays of `shape` with finite entries between `low` and `high`, which broadcast to it and may be infinite.

    With a `dtype` of integers, the entries are int32, and both bounds are included. Else they are JAX's default floats.
    Unless it is `strict`, any finite action is played, and the game deals with those beyond the bounds.
    """

    low: Any
    high: Any
    shape: tuple[int, ...] = struct.field(pytree_node=False)
    dtype: Any = struct.field(pytree_node=False, default=None)
    strict: bool = struct.field(pytree_node=False, default=True, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.shape, tuple | list):
            raise BadType(f"Box.shape must be a tuple such as (2,), got {self.shape!r}.")
        object.__setattr__(self, "shape", tuple(self.shape))
        is_float = self.dtype is None or jnp.issubdtype(self.dtype, jnp.inexact)
        object.__setattr__(self, "dtype", jnp.result_type(float if is_float else jnp.int32))

    def no_action(self) -> jax.Array:
        """Stands for an action that was not taken: zeros."""
        return jnp.zeros(self.shape, self.dtype)

    def contains(self, action: jax.Array, legal_actions: None = None) -> jax.Array:
        """Says whether every entry of `action` is finite and within the bounds."""
        # Compared in float32, so that an action clipped to a bound such as 0.1 in that precision is inside.
        value, low, high = self._with_bounds(action, jnp.float32)
        is_number = action != _NOT_A_NUMBER if self.dtype == jnp.int32 else jnp.isfinite(action)
        return jnp.all(is_number & (value >= low) & (value <= high))

    def clip(self, action: jax.Array) -> jax.Array:
        """Returns the nearest action within the bounds."""
        return _cast(self, jnp.clip(*self._with_bounds(action, float)))

    def sample(self, key: jax.Array, legal_actions: None = None) -> jax.Array:
        """Draws uniformly where both bounds are finite, and from a clipped standard normal elsewhere."""
        low, high = (jnp.broadcast_to(jnp.asarray(bound), self.shape) for bound in (self.low, self.high))
        if self.dtype == jnp.int32:
            # So that the ends are drawn as often as the rest.
            low, high = low.astype(float) - 0.5, high.astype(float) + 0.5
        width = jnp.subtract(*promoted(high, low)).astype(float)
        normal = jax.random.normal(jax.random.clone(key), self.shape)  # Each entry keeps only one of its two draws.
        uniform = low.astype(float) + jax.random.uniform(key, self.shape) * width
        return self.clip(jnp.where(jnp.isfinite(width), uniform, normal))

    def _with_bounds(self, action: jax.Array, dtype: Any) -> Sequence[jax.Array]:
        return jnp.broadcast_arrays(*(jnp.asarray(x, dtype) for x in (action, self.low, self.high)))


Space: TypeAlias = Any
"""A `Discrete`, a `MultiDiscrete` or a `Box`; or a dict or a tuple of spaces, whose actions and masks nest alike."""

_NOT_A_NUMBER = np.iinfo(np.int32).min


def is_simple(space: Space) -> bool:
    return isinstance(space, Discrete | MultiDiscrete | Box)


def map_parts(function: Callable[..., Any], space: Space, *alike: Any) -> Any:
    """Calls `function` on each simple space in `space`, with what the trees `alike` hold in its place."""
    return jax.tree.map(function, space, *alike, is_leaf=is_simple)


def parts_of(space: Space) -> list[Any]:
    return jax.tree.leaves(space, is_leaf=is_simple)


def no_action(space: Space) -> Any:
    return map_parts(lambda part: part.no_action(), space)


def all_legal(space: Space) -> Any:
    """Returns NumPy masks, which are known even under a trace, so that the loop need not check actions against them."""

    def of_part(part: Any) -> Any:
        if isinstance(part, MultiDiscrete):
            return tuple(np.ones(size, bool) for size in part.sizes)
        return np.ones(part.n, bool) if isinstance(part, Discrete) else None

    return map_parts(of_part, space)


def as_masks(space: Space, legal_actions: Any) -> Any:
    """Returns what a game gave as arrays. A None for the whole is a None for each part."""

    def of_part(part: Any, legal: Any) -> Any:
        if isinstance(part, MultiDiscrete) and isinstance(legal, tuple | list):
            return tuple(map(jnp.asarray, legal))
        return None if legal is None else jnp.asarray(legal)

    return map_parts(lambda _: None, space) if legal_actions is None else map_parts(of_part, space, legal_actions)


def as_action(space: Space, action: Any) -> Any:
    """Returns what an agent gave as arrays of the space's dtypes."""
    return map_parts(_cast, space, action)


def accepts(space: Space, action: Any, legal_actions: Any) -> jax.Array:
    """Says whether `action` may be played."""

    def of_part(part: Any, own: Any, legal: Any) -> jax.Array:
        if part.strict:
            return part.contains(own, legal)
        return (part.replace(low=-jnp.inf, high=jnp.inf) if isinstance(part, Box) else part).contains(own)

    found = map_parts(of_part, space, action, as_masks(space, legal_actions))
    return found if is_simple(space) else jnp.stack(jax.tree.leaves(found)).all()


def sample(space: Space, key: jax.Array, legal_actions: Any) -> Any:
    if is_simple(space):
        return space.sample(key, legal_actions)
    keys = iter(jax.random.split(key, len(parts_of(space))))
    return map_parts(lambda part, legal: part.sample(next(keys), legal), space, as_masks(space, legal_actions))


def _cast(part: Any, action: Any) -> jax.Array:
    if part.dtype == jnp.int32 and jnp.issubdtype((action := jnp.asarray(action)).dtype, jnp.inexact):
        return jnp.where(jnp.isfinite(action), jnp.round(action).astype(jnp.int32), _NOT_A_NUMBER)
    return jnp.asarray(action, part.dtype)
