"""Checks of plain arguments."""

import numbers
from typing import Any

import jax


def is_int(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def is_concrete(value: Any) -> bool:
    return not isinstance(value, jax.core.Tracer)


def positive_int(name: str, value: Any) -> int:
    """Returns `value`, which must be a count that is known before tracing."""
    if not is_concrete(value):
        raise TypeError(
            f"{name} sets array shapes, so it cannot be traced. Pass a Python int: a static argument under jit, "
            "or a field declared with flax.struct.field(pytree_node=False)."
        )
    if not is_int(value):
        raise TypeError(f"{name} must be a positive integer, got {value!r}.")
    if value < 1:
        raise ValueError(f"{name} must be a positive integer, got {value}.")
    return int(value)
