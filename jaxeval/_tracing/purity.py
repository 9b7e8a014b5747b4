"""Refuses code that a trace would freeze: code that draws from Python's generators, or keeps state between calls."""

import collections
import gc
import random
import time
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval._tracing.programs import Program
from jaxeval._tracing.spelling import digest_of_array

_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, np.random.BitGenerator)
_HOLD_NO_CODE = (jax.Array, np.ndarray, np.generic, int, float, str, bytes, type(None), types.ModuleType)
_FRAMEWORKS = {"abc", "builtins", "chex", "equinox", "flax", "haiku", "jax", "jaxeval", "jaxlib", "numpy", "typing"}
_MOST_OBJECTS = 2000

_traced_twice = set[int]()


class Watch:
    """Traces the code of one game, agent or function, and checks that it is pure."""

    def __init__(self, owner: Any) -> None:
        found = list(_reachable(owner))
        self._code = frozenset(one.__code__ for one in found if isinstance(one, types.FunctionType))
        self._generators = [random, np.random, *(one for one in found if isinstance(one, _GENERATORS))]

    def checked(self, trace: Callable[[], Program], name: str) -> Program:
        """Returns `trace()`. Code that is new to this process, or that seems to have drawn, is traced once more."""
        program, has_drawn = self._watching(trace)
        identity = hash((self._code, program.code.signature.digest))
        if identity in _traced_twice and not has_drawn:
            return program
        start = time.monotonic()
        again, has_drawn_again = self._watching(trace)
        # A first call may draw as it imports something, and another thread may draw at any time.
        if has_drawn and has_drawn_again and not self._watching(lambda: time.sleep(time.monotonic() - start))[1]:
            raise BadValue(f"{name} is not pure: it draws from a generator of Python's or NumPy's. {_WAYS_OUT}")
        if program.code.signature.digest != again.code.signature.digest or not _have_same_constants(program, again):
            raise BadValue(f"{name} is not pure: two calls with equal arguments gave different programs. {_WAYS_OUT}")
        if program.code != again.code:
            warnings.warn(
                f"{name} compiles again at every evaluation, since its {_culprit(program, again)} holds an object that "
                "each call makes anew, such as a function with local variables. Make that once, outside the method.",
                stacklevel=1,
            )
        _traced_twice.add(identity)
        return program

    def _watching(self, function: Callable[[], Any]) -> tuple[Any, bool]:
        before = list(map(_state_of, self._generators))
        return function(), before != list(map(_state_of, self._generators))


_WAYS_OUT = (
    "It is traced, not run at each step, so every game would get the outcome of that one call. Draw from the JAX key, "
    "which from_function passes with takes_key=True, and keep counters in the memory or the state. For a policy that "
    "has to run in Python, use jaxeval.adapters.from_python."
)


def _reachable(root: Any) -> Iterator[Any]:
    """Yields the objects nearest to `root`: the user's functions, their closures and the globals that they name."""
    seen, waiting = dict[int, Any](), collections.deque([root])
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if id(value) in seen or issubclass(type(value), _HOLD_NO_CODE):
            continue
        seen[id(value)] = value
        yield value
        if not isinstance(value, type | types.FunctionType):
            waiting += gc.get_referents(value)[:_MOST_OBJECTS]
        elif isinstance(value, type):
            waiting += [] if _is_a_frameworks(value.__module__) else [*vars(value).values(), *value.__bases__]
        elif _is_a_frameworks(value.__globals__.get("__name__")):
            waiting.append(vars(value).get("__wrapped__"))
        else:
            waiting += [value.__closure__, value.__defaults__, value.__kwdefaults__]
            waiting += map(value.__globals__.get, _names_in(value.__code__))


def _names_in(code: types.CodeType) -> list[str]:
    inner = (one for one in code.co_consts if isinstance(one, types.CodeType))
    return [*code.co_names, *(name for one in inner for name in _names_in(one))]


def _is_a_frameworks(module: Any) -> bool:
    return str(module).partition(".")[0] in _FRAMEWORKS


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return None
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        state = generator.get_state(legacy=False)
    else:
        state = getattr(generator, "bit_generator", generator).state
    return [np.asarray(leaf).tobytes() if np.ndim(leaf) else leaf for leaf in jax.tree.leaves(state)]


def _have_same_constants(first: Program, second: Program) -> bool:
    pairs = zip(first.constants, second.constants, strict=True)
    known = [(a, b) for a, b in pairs if a is not b and is_concrete(a) and is_concrete(b)]
    return all(digest_of_array(a) == digest_of_array(b) for a, b in known)


def _culprit(first: Program, second: Program) -> str:
    """Returns the innermost operation whose objects differ."""
    operation, objects = "program", (first.code.signature.objects, second.code.signature.objects)
    while all(isinstance(one, tuple) for one in objects):
        differing = [(ours, theirs) for ours, theirs in zip(*objects, strict=False) if ours != theirs]
        if not differing:
            break
        (operation, ours), (_, theirs) = differing[0]
        objects = ours, theirs
    return operation
