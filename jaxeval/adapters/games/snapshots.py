"""Takes a library's game as it is when it is adapted, so that it is traced once and not at every evaluation."""

import argparse
import contextlib
import copy
import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._tracing.checks import without_checks
from jaxeval._tracing.memo import Unchanging, remembered
from jaxeval._tracing.programs import Outline, Program, traced
from jaxeval._tracing.purity import Watch
from jaxeval._tracing.spelling import digest_of_array
from jaxeval.adapters.games.libraries import FRAMEWORKS, is_a_librarys


class _Identity:
    """Shared by the copies of a game that compute the same."""


_identities: weakref.WeakValueDictionary[Any, _Identity] = weakref.WeakValueDictionary()


class Snapshot(Unchanging):
    """A copy of a game. What it equals never changes: JAX's caches crash if two of their keys become equal.

    Attributes:
        known: what `known_by` has returned, or None.
    """

    def __init__(self, game: Any, identity: _Identity | None = None) -> None:
        self.game, self._identity = game, identity or _Identity()
        self.known: Snapshot | None = None if identity is None else self

    def known_by(self, program: Program) -> "Snapshot":
        """Returns a snapshot of this game that equals those of other copies with the same trace."""
        if not all(map(is_concrete, program.constants)):
            return self
        behaviour = type(self.game), program.code, *map(digest_of_array, program.constants)
        self.known = Snapshot(self.game, _identities.setdefault(behaviour, self._identity))
        return self.known

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._identity is other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return repr(self.game)


def copied(game: Any) -> Any:
    """Returns a copy of a game, with its configuration and the games that it wraps, which later changes do not reach.

    A library's own `jit` knows a game by its identity, so it traces the copy afresh too. `copy.deepcopy` would also
    copy device arrays, and recurses without end on a game that hands unknown attributes on to another.
    """
    copies: dict[int, Any] = {}

    def own(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if isinstance(value, np.ndarray):
            return value.copy()
        if isinstance(value, types.MethodType):
            return types.MethodType(value.__func__, own(value.__self__))
        if type(value) is tuple:
            return tuple(map(own, value))
        if isinstance(value, dict | list):
            clone = copies[id(value)] = copy.copy(value)
            if isinstance(clone, dict):
                dict.update(clone, {name: own(entry) for name, entry in clone.items()})  # A subclass may be frozen.
            else:
                clone[:] = map(own, value)
            return clone
        if value is not game and not _is_configurable(value):
            return value
        clone = copies[id(value)] = value.__new__(type(value)) if _is_namespace(value) else object.__new__(type(value))
        vars(clone).update({name: own(entry) for name, entry in vars(value).items()})
        return clone

    return own(game) if hasattr(game, "__dict__") else game


def _is_namespace(value: Any) -> bool:
    return type(value) in (types.SimpleNamespace, argparse.Namespace)


def _is_configurable(value: Any) -> bool:
    """Says whether `value` is a plain Python object that is all in its attributes, and not part of a framework."""
    classes = type(value).__mro__[:-1]
    is_plain = type(value).__new__ is object.__new__ and not any(vars(cls).get("__slots__") for cls in classes)
    is_a_frameworks = str(type(value).__module__).partition(".")[0] in FRAMEWORKS
    return _is_namespace(value) or (is_plain and bool(getattr(value, "__dict__", None)) and not is_a_frameworks)


def running(game: Any) -> contextlib.AbstractContextManager[None]:
    """For a call into `game`. JAX's optional checks hold for the user's own, and not for a library's."""
    return without_checks() if is_a_librarys(type(game)) else contextlib.nullcontext()


def traced_once(method: Callable[..., Any]) -> Callable[..., Any]:
    """Has an adapted game's method of arrays run its library's Python only once for each set of shapes."""

    @functools.wraps(method)
    def from_trace(env: Any, *arguments: Any) -> Any:
        return remembered(_trace, method, Outline.of((env, *arguments)))(env, *arguments)

    return from_trace


def _trace(method: Callable[..., Any], outline: Outline) -> Program:
    game = outline.filled(outline.leaves)[0].game

    def of_leaves(*leaves: jax.Array) -> Any:
        with running(game):
            return method(*outline.filled(leaves))

    def trace(function: Callable[..., Any] = of_leaves) -> Program:
        return traced(function, *outline.leaves, keep_numpy=True)

    if not is_a_librarys(type(game)):
        return Watch(game).checked(trace, type(game).__name__)
    try:
        return trace()
    except jax.errors.KeyReuseError:
        # Every jit around the library's code would report it again, but none looks inside a custom derivative.
        closed = jax.custom_jvp(of_leaves)
        closed.defjvp(functools.partial(jax.jvp, of_leaves))
        return trace(closed)
