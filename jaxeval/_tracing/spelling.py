"""Spells out the settings of a traced operation, and collects those for which no text can stand."""

import dataclasses
import enum
import functools
import hashlib
import types
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.export
import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, enum.Enum, np.dtype, np.generic)
# Where arrays lie changes no number.
_PLACEMENTS = (jax.sharding.Sharding, jax.sharding.Mesh, jax.sharding.AbstractMesh, jax.sharding.PartitionSpec)
_LIBRARIES = ("jax", "jaxlib", "numpy", "ml_dtypes", "jaxeval")


class Speller:
    """Spells the settings of one operation.

    Attributes:
        is_opaque: whether it holds code that cannot be read, such as a callback.
        details: lines for its digest of details.
        objects: those of the settings so far.
    """

    def __init__(self, operation: str, signature_of_program: Callable[[Any], Any]) -> None:
        self._operation, self._signature_of_program = operation, signature_of_program
        self.is_opaque, self.details, self.objects = False, list[str](), list[tuple[str, Any]]()

    def spell(self, value: Any) -> str:
        """Returns a text that is the same in every process."""
        if isinstance(value, _PLAIN):
            return repr(value)
        if is_program(value):
            inner = self._signature_of_program(value)
            self.is_opaque |= inner.is_opaque
            self.details.append(inner.details.hex())
            self.objects.append((self._operation, inner.objects))
            return inner.digest.hex()
        if isinstance(value, tuple | list):
            return f"({', '.join(map(self.spell, value))})"
        if isinstance(value, Mapping):
            return self.spell(list(value.items()))
        if isinstance(value, jax.Array | np.ndarray):
            return digest_of_array(value)
        if isinstance(value, _PLACEMENTS):
            self.objects.append((self._operation, value))
            return ""
        if isinstance(value, types.FunctionType | types.MethodType | functools.partial | type):
            return self._of_function(value)
        if not _is_a_librarys(type(value)) or isinstance(value, jax.export.Exported):
            return self._by_identity(value)
        if dataclasses.is_dataclass(value):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value) if field.name != "debug_info"]
            return type(value).__name__ + self.spell(fields)
        self.objects.append((self._operation, value))
        text = repr(value)
        if " at 0x" not in text:
            return text
        self.is_opaque |= bool(getattr(value, "__dict__", True))
        return type(value).__name__

    def _of_function(self, function: Any) -> str:
        """A lambda that is made anew counts as the same if it has the same code and the very same variables."""
        if isinstance(function, functools.partial):
            return self.spell((function.func, function.args, function.keywords))
        if isinstance(function, types.MethodType):
            return self._of_function(function.__func__) + self._by_identity(function.__self__)
        if isinstance(function, type):
            return function.__qualname__ if _is_a_librarys(function) else self._by_identity(function)
        cells = function.__closure__ or ()
        if _is_a_librarys(function) and function.__globals__["__name__"] == function.__module__:
            contents = [cell.cell_contents for cell in cells]
            if not any(isinstance(one, types.FunctionType) and _is_a_librarys(one) for one in contents):
                self.objects.append((self._operation, function.__code__))
                return function.__qualname__ + self.spell((contents, function.__defaults__))
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        return self._by_identity(function.__code__, function.__globals__, *cells, *defaults)

    def _by_identity(self, *values: Any) -> str:
        """A compiled program calls the first object that it was made with, and one that equals it now may change."""
        self.is_opaque = True
        self.objects += [(self._operation, _Itself(value)) for value in values]
        return "?"


class _Itself:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and self._value is other._value

    def __hash__(self) -> int:
        return id(self._value)


def digest_of_array(array: Any) -> str:
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            array = jax.random.key_data(array)
    return f"{array.dtype}{array.shape}{hashlib.sha256(np.asarray(array).tobytes()).hexdigest()}"


def is_program(value: Any) -> bool:
    return hasattr(value, "eqns")


def _is_a_librarys(function_or_class: Any) -> bool:
    return str(function_or_class.__module__).partition(".")[0] in _LIBRARIES
