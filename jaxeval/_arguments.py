"""Checks of plain arguments."""

import operator
from typing import Any

import jax

from jaxeval._errors import BadType, BadValue

HIGHER_IS_BETTER = (None, "return", "returns", "discounted_return", "success", "won")
"""The metrics whose direction need not be stated. None is the return."""


def is_concrete(value: Any) -> bool:
    return not isinstance(value, jax.core.Tracer)


def runs_on_host(key: jax.Array, *arguments: Any) -> bool:
    """Says whether a call is outside `jit` and `vmap`. Under `jit`, even what is made from a known key is traced."""
    return all(map(is_concrete, jax.tree.leaves((jax.random.fold_in(key, 0), arguments))))


def is_int(value: Any) -> bool:
    """Says whether `value` is one known integer: Python's, NumPy's, or an array without axes. A flag is none."""
    try:
        operator.index(value)
    except TypeError:
        return False
    return not isinstance(value, bool)


def positive_int(name: str, value: Any, least: int = 1) -> int:
    """Returns `value` as a Python int. It must be a count of `least` or more that is known before tracing."""
    if not is_concrete(value):
        raise BadType(
            f"{name} sets array shapes, so it cannot be traced. Pass a Python int: a static argument under jit, "
            "or a field declared with flax.struct.field(pytree_node=False)."
        )
    wanted = "a positive integer" if least == 1 else f"an integer of {least} or more"
    if not is_int(value):
        raise BadType(f"{name} must be {wanted}, got {value!r}.")
    if value < least:
        raise BadValue(f"{name} must be {wanted}, got {value}.")
    return int(value)


class MadeUpLimit(int):
    """A `max_steps` that an adapter chose, since the game showed none. An episode that it cuts short has no score."""
