"""Totals over the steps of an episode. A total is a tuple: the sum, and in a long game what rounding took from it."""

from typing import TypeAlias

import jax
import jax.numpy as jnp

Total: TypeAlias = tuple[jax.Array, ...]

# Up to here, a plain float32 sum is off by less than 1 part in 100,000 of its largest value, and costs nothing more.
_SHORT_GAME = 128
_EXACT_COUNT = 2**24


def start(zero: jax.Array, max_steps: int, *, of_flags: bool = False) -> Total:
    return (zero,) if max_steps <= (_EXACT_COUNT if of_flags else _SHORT_GAME) else (zero, zero)


def add(total: Total, value: jax.Array) -> Total:
    rounded = total[0] + value
    if len(total) == 1:
        return (rounded,)
    # Knuth's two-sum finds the error of that addition exactly. Putting it back at once keeps the remainder small.
    taken = rounded - total[0]
    lost = jnp.where(jnp.isfinite(rounded), total[1] + ((total[0] - (rounded - taken)) + (value - taken)), 0)
    corrected = rounded + lost
    return corrected, lost - (corrected - rounded)


def start_metric(how: str, zero: jax.Array, max_steps: int, of_flags: bool) -> Total:
    if how in ("sum", "mean"):
        return start(zero, max_steps, of_flags=of_flags)
    return (jnp.full_like(zero, -jnp.inf),)


def take_in(how: str, total: Total, value: jax.Array) -> Total:
    if how in ("sum", "mean"):
        return add(total, value)
    return (jnp.maximum(total[0], value) if how == "max" else value,)


def final(how: str, total: Total, num_steps: jax.Array) -> jax.Array:
    return total[0] / num_steps if how == "mean" else total[0]
