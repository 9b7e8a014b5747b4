"""Spares the tracing of what cannot have changed: jaxeval's own classes, and games that were copied when adapted."""

import dataclasses
import enum
import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxeval._tracing.checks import is_own
from jaxeval._tracing.programs import Outline, Program, traced

_PLAIN = (type(None), bool, int, float, str, bytes, enum.Enum, np.dtype, np.generic)
_CONTAINERS = (tuple, list, dict, type(None))


class Unchanging:
    """Marks the value of a static field. A pytree that has such a field promises to compute the same for ever."""


def cannot_change(structure: Any) -> bool:
    """Says whether a pytree with this structure reaches none of the user's code or objects."""
    if (node := structure.node_data()) is None:
        return True
    cls, static = node
    if is_own(cls) and isinstance(static, tuple) and any(isinstance(value, Unchanging) for value in static):
        return True
    return (cls in _CONTAINERS or is_own(cls)) and _is_plain(static) and all(map(cannot_change, structure.children()))


def remembered(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns `function(*arguments)`, which is worked out once for all equal ones. They must all hash.

    JAX's cache keeps the answer, since it knows which of JAX's options change a trace.
    """
    return _answer.eval_shape(_Call(function, arguments)).value


def class_attributes(member: Any) -> tuple[Any, ...]:
    """Returns the numbers and methods of an own class, which even so may have been patched."""
    classes = filter(is_own, type(member).__mro__)
    values = (value for cls in classes for name, value in vars(cls).items() if not name.startswith("__"))
    return tuple(value for value in values if type(value).__hash__ is not None)


class JitForNow:
    """Calls jitted functions that run the methods of `member`.

    JAX would keep their first trace, whatever became of a user's class. Here it lasts as long as this object.
    """

    def __init__(self, member: Any) -> None:
        self._cannot_change = cannot_change(jax.tree.structure(member))
        self._programs: dict[Any, Program] = {}

    def __call__(self, jitted: Any, *arguments: Any, **static: Any) -> Any:
        if self._cannot_change:
            return jitted(*arguments, **static)
        call = jitted, Outline.of(arguments), *static.items()
        if call not in self._programs:
            self._programs[call] = traced(functools.partial(jitted.__wrapped__, **static), *arguments)
        return self._programs[call](*arguments)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class _Answer:
    value: Any


@jax.jit
def _answer(call: _Call) -> _Answer:
    return _Answer(call.function(*call.arguments))


def _is_plain(value: Any) -> bool:
    if isinstance(value, _PLAIN):
        return True
    if isinstance(value, tuple | list | frozenset):
        return all(map(_is_plain, value))
    if isinstance(value, types.FunctionType):
        return is_own(value) and value.__closure__ is None
    if dataclasses.is_dataclass(value) and is_own(type(value)):
        return all(_is_plain(getattr(value, field.name)) for field in dataclasses.fields(value))
    return False
