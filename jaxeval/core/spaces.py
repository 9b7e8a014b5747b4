"""Action spaces."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval._arguments import positive_int
from jaxeval._random import below


class Discrete(struct.PyTreeNode):
    """The actions `0` to `n - 1`."""

    n: int = struct.field(pytree_node=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", positive_int("Discrete.n", self.n))

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> Any:
        return jnp.dtype(jnp.int32)

    def no_action(self) -> jax.Array:
        """Stands for an action that was not taken: -1, which `jax.nn.one_hot` turns into zeros."""
        return jnp.int32(-1)

    def contains(self, action: jax.Array, legal_actions: jax.Array | None = None) -> jax.Array:
        """Says whether `action` is in range and, given a `[n]` mask, allowed by it."""
        if legal_actions is None:
            return (action >= 0) & (action < self.n)
        return jnp.any(legal_actions & (jnp.arange(self.n) == action))

    def sample(self, key: jax.Array, legal_actions: jax.Array | None = None) -> jax.Array:
        """Draws uniformly, from the actions that the `[n]` mask allows if one is given."""
        allowed = jnp.ones(self.n, bool) if legal_actions is None else legal_actions
        # With 64 bits, randint draws other words.
        rank = jax.random.randint(key, (), 0, allowed.sum()) if jax.enable_x64.value else below(key, allowed.sum())
        return jnp.sum(jnp.cumsum(allowed) <= rank, dtype=self.dtype)


class Box(struct.PyTreeNode):
    """Arrays of `shape` with finite entries between `low` and `high`, which broadcast to it and may be infinite."""

    low: Any
    high: Any
    shape: tuple[int, ...] = struct.field(pytree_node=False)

    def __post_init__(self) -> None:
        if not isinstance(self.shape, tuple | list):
            raise TypeError(f"Box.shape must be a tuple such as (2,), got {self.shape!r}.")
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def dtype(self) -> Any:
        return jnp.result_type(float)

    def no_action(self) -> jax.Array:
        """Stands for an action that was not taken: zeros."""
        return jnp.zeros(self.shape, self.dtype)

    def contains(self, action: jax.Array, legal_actions: None = None) -> jax.Array:
        """Says whether every entry of `action` is finite and within the bounds."""
        # Compared in float32, so that an action clipped to a bound such as 0.1 in that precision is inside.
        value, low, high = (jnp.asarray(x, jnp.float32) for x in (action, self.low, self.high))
        return jnp.all(jnp.isfinite(action) & (value >= low) & (value <= high))

    def clip(self, action: jax.Array) -> jax.Array:
        """Returns the nearest action within the bounds."""
        return jnp.clip(*(jnp.asarray(x, self.dtype) for x in (action, self.low, self.high)))

    def sample(self, key: jax.Array, legal_actions: None = None) -> jax.Array:
        """Draws uniformly where both bounds are finite, and from a clipped standard normal elsewhere."""
        low, high = jnp.asarray(self.low), jnp.asarray(self.high)
        uniform = low + jax.random.uniform(key, self.shape) * (high - low)
        return self.clip(jnp.where(jnp.isfinite(high - low), uniform, jax.random.normal(key, self.shape)))


Space: TypeAlias = Discrete | Box
