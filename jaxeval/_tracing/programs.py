"""A function as it is at one moment: its code, and apart from that the arrays that it closes over.

`jax.jit` finds a compiled function by which object it is. So it compiles again for each new closure, and keeps an old
one's values after they have changed. A `Program` is found by its code, and takes its arrays as arguments.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from flax import struct
from jax.extend.core import Literal

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval._jax_versions import is_ref, is_transformed, without_constants
from jaxeval._tracing.convolutions import with_fast_convolutions
from jaxeval._tracing.signatures import Signature, own_copy, shape_of, signature_of

# Under a transformation, custom derivatives tell programs apart up to this order.
_NUM_DERIVATIVES = 2


@dataclasses.dataclass(frozen=True)
class Code:
    """A traced function, without the arrays that were lifted out of it.

    Attributes:
        signature: what it computes.
        returned: the structure of its result.
        jaxpr: its operations.
        fixed_constants: for each array that it closes over, the array; or None if that was lifted out.
    """

    signature: Signature
    returned: Any
    jaxpr: Any = dataclasses.field(compare=False, repr=False)
    fixed_constants: tuple[Any, ...] = dataclasses.field(compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(self.signature.digest)


class Program(struct.PyTreeNode):
    """Call it with arguments like those that it was traced for."""

    constants: tuple[Any, ...]
    code: Code = struct.field(pytree_node=False)

    def __call__(self, *arguments: Any) -> Any:
        leaves, jaxpr = jax.tree.leaves(arguments), self.code.jaxpr
        # A leaf that passes through stays the same object, so that a caller can see that it has not changed.
        given = dict(zip(jaxpr.invars, leaves, strict=True))
        passes = [_is_among(output, given) for output in jaxpr.outvars]
        computed = iter(() if all(passes) and not jaxpr.effects else _run(self.code, self.constants, leaves))
        outputs = [
            given[one] if is_given else next(computed) for one, is_given in zip(jaxpr.outvars, passes, strict=True)
        ]
        return jax.tree.unflatten(self.code.returned, outputs)

    @property
    def shapes(self) -> Any:
        """Those of its result, with their weak types."""
        return jax.tree.unflatten(self.code.returned, [shape_of(output.aval) for output in self.code.jaxpr.outvars])


def traced(function: Callable[..., Any], *arguments: Any, keep_numpy: bool = False) -> Program:
    """Traces `function` for arguments with these shapes.

    With `keep_numpy`, the NumPy arrays that it closes over stay part of its code, where the compiler can use their
    values. That suits tables which never change.
    """
    structures = []

    def flat_function(*given: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(function(*given))
        structures.append(structure)
        return leaves

    with jax.disable_jit(False):  # Else inner loops would be unrolled, and the code would look like another.
        closed = jax.make_jaxpr(flat_function)(*arguments)
        if any(map(is_ref, closed.consts)):
            closed = _with_refs_read(closed)
        found, jaxpr = list(map(own_copy, closed.consts)), without_constants(closed)
        fixed = tuple(value if _stays_in_code(value, keep_numpy) else None for value in found)
        lifted = tuple(_as_array(value) for value, kept in zip(found, fixed, strict=True) if kept is None)
        signature = signature_of(jaxpr, fixed, _NUM_DERIVATIVES if is_transformed() else 0)
    return Program(lifted, Code(signature, structures[0], jaxpr, fixed))


def call_as_it_is(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function` as one compiled program. Unlike `jax.jit`, it traces every time."""
    return traced(function, *arguments)(*arguments)


class Outline(NamedTuple):
    """A pytree without its values. Unlike a pytree of shapes, it hashes."""

    structure: Any
    leaves: tuple[jax.ShapeDtypeStruct, ...]

    @classmethod
    def of(cls, tree: Any, skip_axes: int = 0) -> Self:
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(shape_of(jax.typeof(leaf), skip_axes) for leaf in leaves))

    def filled(self, leaves: Sequence[Any]) -> Any:
        return jax.tree.unflatten(self.structure, leaves)


@functools.partial(jax.jit, static_argnums=0)
def _run(code: Code, lifted: Sequence[Any], leaves: Sequence[Any]) -> list[Any]:
    """Returns the outputs that are not inputs."""
    remaining = iter(lifted)
    constants = [next(remaining) if kept is None else kept for kept in code.fixed_constants]
    inputs, values = set(code.jaxpr.invars), jax.core.eval_jaxpr(with_fast_convolutions(code.jaxpr), constants, *leaves)
    return [value for output, value in zip(code.jaxpr.outvars, values, strict=True) if not _is_among(output, inputs)]


def _is_among(output: Any, inputs: Any) -> bool:
    return not isinstance(output, Literal) and output in inputs


def _stays_in_code(constant: Any, keep_numpy: bool) -> bool:
    # A float64 table from a local `enable_x64` would be rounded on its way in as an argument.
    is_too_wide = constant.dtype != jax.dtypes.canonicalize_dtype(constant.dtype, allow_extended_dtype=True)
    return is_concrete(constant) and (is_too_wide or (keep_numpy and not isinstance(constant, jax.Array)))


def _as_array(constant: Any) -> Any:
    return constant if isinstance(constant, jax.Array) else np.asarray(constant)


def _with_refs_read(closed: Any) -> Any:
    """Returns the trace with what each `jax.Ref` that it closes over holds now, in place of the ref."""
    if any(type(effect).__name__ in ("WriteEffect", "AccumEffect") for effect in closed.effects):
        raise BadValue(
            "The code writes to a jax.Ref that it closes over, which all games of a batch would share. Keep what "
            "changes in the agent's memory or in the game's state."
        )
    contents = [value[...] if is_ref(value) else value for value in closed.consts]

    def with_own_refs(*arguments: Any) -> list[Any]:
        pairs = zip(closed.consts, contents, strict=True)
        constants = [jax.new_ref(content) if is_ref(value) else content for value, content in pairs]
        return jax.core.eval_jaxpr(without_constants(closed), constants, *arguments)

    return jax.make_jaxpr(with_own_refs)(*map(shape_of, closed.in_avals))
