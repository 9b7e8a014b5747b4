"""Digests that are the same in every process, to tell whether two jobs are the same."""

import dataclasses
import functools
import hashlib
import inspect
import re
import types
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from flax import struct

_DEEPEST = 12
_PLAIN = (bool, int, float, complex, str, bytes, tuple, np.ndarray, np.generic, jax.Array)


def fingerprint(program: Callable[[], Any], *settings: Any) -> str:
    """Returns a digest of a JAX program and of some pytrees, which is the same in every process.

    The program shows what the pytrees hide, such as changed code and the settings inside another library's game.
    """
    leaves, structure = jax.tree.flatten(settings)
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", str(structure)).encode())
    digest.update(jax.jit(program).lower().as_text().encode())
    for leaf in leaves:
        digest.update(_as_bytes(leaf))
    return digest.hexdigest()


def settings_digest(member: Any) -> int:
    """Returns 32 bits for all of a game or an agent but its traced arrays.

    Static fields count by value, also inside functions and other libraries' objects. So does the code of the user's
    own classes, while that of jaxeval's may be rewritten. A field at its default is left out, so one can be added.
    """
    known: dict[tuple[int, int], tuple[Any, int]] = {}

    def digest(value: Any, depth: int) -> int:
        if (place := (id(value), depth)) not in known:
            label, parts = _opened(value)
            below = [digest(part, depth + 1) for part in parts if depth < _DEEPEST]
            known[place] = value, zlib.crc32(label + repr(below).encode())  # Holding it keeps its id from reuse.
        return known[place][1]

    return digest(member, 0)


def _opened(value: Any) -> tuple[bytes, list[Any]]:
    """Returns what a value is, and the values within it."""
    name = type(value).__name__.encode()
    match value:
        case jax.core.Tracer():
            return b"traced", []
        case np.ndarray() | jax.Array() if value.dtype != object:
            return _as_bytes(value), []
        case np.number() | np.bool_():
            return _opened(value.item())
        case type() | types.ModuleType():
            return value.__name__.encode(), []
        case tuple() | list():
            return b"sequence", list(value)
        case Mapping():
            return b"mapping", sorted(value.items(), key=lambda item: repr(item[0]))
        case set() | frozenset():
            return name, sorted(value, key=repr)
        case functools.partial():
            return name, [value.func, value.args, value.keywords]
        case types.MethodType():
            return name, [value.__func__, value.__self__]
        case property():
            return name, [value.fget]
        case types.CodeType():
            return value.co_code, [value.co_consts, value.co_names]
        case types.FunctionType():
            return name, _behind_function(value)
    if dataclasses.is_dataclass(value):
        fields = ((one, getattr(value, one.name, None)) for one in dataclasses.fields(value) if one.compare)
        changed = {
            one.name: own for one, own in fields if not (isinstance(own, str | int | None) and own == one.default)
        }
        return name, [changed, *_own_classes(value)]
    if isinstance(attributes := getattr(value, "__dict__", None), dict):
        return name, [attributes]
    return re.sub(r" at 0x\w+", "", repr(value)).encode(), []


def _behind_function(function: types.FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or () if not repr(cell).endswith("empty>")]
    read = (function.__globals__.get(name) for name in function.__code__.co_names)
    constants = [value for value in read if isinstance(value, _PLAIN)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, constants]


def _own_classes(value: Any) -> list[dict[str, Any]]:
    classes = inspect.getmro(type(value)) if isinstance(value, struct.PyTreeNode) else ()
    own = (cls for cls in classes if cls.__module__.partition(".")[0] not in ("jaxeval", "flax", "builtins"))
    return [{name: x for name, x in vars(cls).items() if name != "replace" and name[:2] != "__"} for cls in own]


def _as_bytes(leaf: Any) -> bytes:
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            leaf = jax.random.key_data(leaf)
    array = np.asarray(leaf)
    return f"{array.dtype}{array.shape}".encode() + array.tobytes()
