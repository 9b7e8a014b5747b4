"""Says whether two traced programs compute the same, without lowering either. In doubt, they do not."""

import copy
import functools
import hashlib
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from jaxeval._arguments import is_concrete
from jaxeval._jax_versions import jaxpr_and_constants
from jaxeval._tracing.spelling import Speller, digest_of_array, is_program

# They say nothing about what is computed. A checkpoint's policy only says what a derivative keeps in memory.
_LABELS = ("name", "weak_type")
_CHECKPOINTS = ("checkpoint", "remat2", "RematTraced")
# Beside their programs, these hold Python functions that every trace makes anew.
_WITH_OWN_DERIVATIVE = (
    "custom_jvp_call",
    "custom_vjp_call",
    "custom_vjp_call_jaxpr",
    "CustomJVPTraced",
    "CustomVJPTraced",
)
_WITH_SPARE_FUNCTIONS = (*_WITH_OWN_DERIVATIVE, "reduce")


class Signature(NamedTuple):
    """It is equal only for programs that compute the same, so it is a key for compiling.

    Attributes:
        digest: of the operations, their wiring and their numbers. It is the same in every process, and so goes into
            the record of a result's origin.
        is_opaque: whether the digest leaves out something that decides the outputs, such as a callback's function.
        details: a digest of what else a compiled program depends on: weak types, JAX's options and derivatives.
        objects: what no text stands for, each with the name of its operation.
    """

    digest: bytes
    is_opaque: bool
    details: bytes
    objects: tuple[tuple[str, Any], ...]


# JAX hands out one object for each trace of an inner `jit`, so large parts of a program are read only once.
_of_inner_programs: weakref.WeakKeyDictionary[Any, dict[int, Signature]] = weakref.WeakKeyDictionary()


def signature_of(jaxpr: Any, fixed_constants: Sequence[Any], num_derivatives: int = 0) -> Signature:
    """Reads `jaxpr`, and gives it its own copy of each NumPy array in it, so that the signature stays true.

    Args:
        jaxpr: the operations.
        fixed_constants: for each array that it closes over, the array; or None if only its shape counts.
        num_derivatives: how many times it may be differentiated. Custom derivatives count up to that order.
    """
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    names = {variable: f"input {index}" for index, variable in enumerate(inputs)}
    lines = [f"{variable.aval.dtype}{variable.aval.shape}" for variable in inputs if hasattr(variable.aval, "dtype")]
    lines += [str(None if constant is None else digest_of_array(constant)) for constant in fixed_constants]
    details, objects, is_opaque = [_weak_types(inputs)], list[tuple[str, Any]](), False
    of_inner = functools.partial(_of_inner_program, num_derivatives=num_derivatives)
    contexts = {id(equation.ctx): equation.ctx for equation in jaxpr.eqns}
    options_by_context = {identity: repr(context) for identity, context in contexts.items()}

    def name_of(operand: Any) -> str:
        if not isinstance(operand, Literal):
            return names[operand]
        aval: Any = operand.aval
        operand.val = own_copy(operand.val)
        if aval.shape or jnp.issubdtype(aval.dtype, jax.dtypes.extended):
            return digest_of_array(operand.val)
        return f"{aval.dtype} {np.asarray(operand.val, aval.dtype).tobytes().hex()}"

    for equation in jaxpr.eqns:
        operation, settings = _operation_of(equation)
        operands, speller = [name_of(operand) for operand in equation.invars], Speller(operation, of_inner)
        line = f"{operation}{[f'{name}={speller.spell(value)}' for name, value in settings]}{operands}"
        options = options_by_context[id(equation.ctx)]
        details += [line, _weak_types([*equation.invars, *equation.outvars]), options, *speller.details]
        objects += [(operation, equation.primitive), *speller.objects]
        if num_derivatives and operation in _WITH_OWN_DERIVATIVE:
            derivative = _of_derivative(jaxpr, equation, num_derivatives - 1)
            details.append(derivative.details.hex())
            objects += derivative.objects

        if _changes_only_weak_type(equation):  # So that 1.0 and np.float32(1) have one origin.
            names[equation.outvars[0]] = operands[0]
        elif not operation.startswith("debug_"):
            names.update({variable: f"{len(lines)}.{index}" for index, variable in enumerate(equation.outvars)})
            lines.append(f"{line}{'partitionable=True' in options}")
            is_opaque |= speller.is_opaque
    lines += map(name_of, jaxpr.outvars)
    details += [*lines, _weak_types(jaxpr.outvars)]
    return Signature(_digest(lines), is_opaque, _digest(details), tuple(objects))


def own_copy(value: Any) -> Any:
    """The owner of a NumPy array may write to it while a program that holds it is still to run, or to be compiled."""
    if isinstance(value, int | float | complex):  # Older versions of jax keep an `IntEnum` as a constant.
        return np.asarray(value, jax.typeof(value).dtype)
    is_numpy = is_concrete(value) and isinstance(getattr(value, "val", value), np.ndarray)
    return copy.deepcopy(value) if is_numpy else value


def shape_of(abstract: Any, skip_axes: int = 0) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(abstract.shape[skip_axes:], abstract.dtype, weak_type=abstract.weak_type)


def _of_inner_program(program: Any, num_derivatives: int) -> Signature:
    known = _of_inner_programs.setdefault(program, {})
    if num_derivatives not in known:
        jaxpr, constants = jaxpr_and_constants(program)
        constants[:] = map(own_copy, constants)
        known[num_derivatives] = signature_of(jaxpr, constants, num_derivatives)
    return known[num_derivatives]


def _of_derivative(jaxpr: Any, equation: Any, num_derivatives: int) -> Signature:
    """Returns the signature of an operation's custom derivative, or one that equals no other."""
    variables = list(dict.fromkeys(one for one in equation.invars if not isinstance(one, Literal)))
    alone = jaxpr.replace(constvars=[], invars=variables, outvars=equation.outvars, eqns=[equation])
    closed_over = equation.invars[: equation.params.get("num_consts", 0)]
    varied = [one for one in variables if _is_float(one) and one not in closed_over]
    is_forward = "jvp" in _operation_of(equation)[0].lower()

    def derivative(values: list[Any], tangents: list[Any]) -> Any:
        given = dict(zip(variables, values, strict=True))

        def operation(*floats: Any) -> list[Any]:
            outputs = jax.core.eval_jaxpr(alone, [], *(given | dict(zip(varied, floats, strict=True))).values())
            return [value for one, value in zip(alone.outvars, outputs, strict=True) if _is_float(one)]

        primals = [given[one] for one in varied]
        return jax.jvp(operation, primals, tangents) if is_forward else jax.vjp(operation, *primals)[1](tangents)

    try:
        with_tangents = varied if is_forward else filter(_is_float, alone.outvars)
        shapes = [[shape_of(one.aval) for one in some] for some in (variables, with_tangents)]
        return _of_inner_program(jax.make_jaxpr(derivative)(*shapes), num_derivatives)
    except Exception:  # The rule is the user's, and may fail in any way, as long as nobody differentiates.
        return Signature(b"", True, b"", (("custom derivative", object()),))


def _operation_of(equation: Any) -> tuple[str, list[tuple[str, Any]]]:
    """Returns its name, and the settings that decide what it computes."""
    operation, settings = equation.primitive.name, equation.params
    if operation == "call_hi_primitive":
        high = settings["_prim"]
        operation, settings = type(high).__name__, high.params | {"class": type(high)}
        settings |= {name: one.jaxpr for name, one in settings.items() if isinstance(one, jax.stages.Traced)}
    left_out = (*_LABELS, "policy") if operation in _CHECKPOINTS else _LABELS
    settings = {name: value for name, value in settings.items() if name not in left_out}
    if operation in _WITH_SPARE_FUNCTIONS:
        settings = {name: value for name, value in settings.items() if is_program(value) or name == "dimensions"}
    # A rule for vmap calls its Python function again. That is the same function unless it closes over arrays.
    if operation == "custom_vmap_call" and not settings["in_tree"].children()[0].num_leaves:
        settings["rule"] = getattr(settings["rule"], "rule", settings["rule"])
    return operation, sorted(settings.items())


def _changes_only_weak_type(equation: Any) -> bool:
    is_cast = equation.primitive.name == "convert_element_type"
    return is_cast and equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype


def _weak_types(operands: Sequence[Any]) -> str:
    return "".join("w" if getattr(operand.aval, "weak_type", False) else "s" for operand in operands)


def _is_float(variable: Any) -> bool:
    return jnp.issubdtype(variable.aval.dtype, jnp.inexact)


def _digest(lines: list[str]) -> bytes:
    return hashlib.sha256("\n".join(lines).encode()).digest()
