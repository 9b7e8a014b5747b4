"""What differs between the supported versions of jax: a few spellings, and what an old one cannot do."""

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.experimental
import jax.extend.core
from jax.sharding import Mesh, PartitionSpec

from jaxeval._errors import BadValue, Unsupported

enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64  # type: ignore[attr-defined]

# Spares `.at[].get` the handling of negative indices, where it has that option.
WITHOUT_WRAPPING: dict[str, Any] = {"wrap_negative_indices": False} if jax.__version_info__ >= (0, 7) else {}


def jaxpr_and_constants(program: Any) -> tuple[Any, list[Any]]:
    """Takes a jaxpr, with or without the arrays that it closes over. The list is the program's own."""
    is_wrapped = not hasattr(program, "with_consts") and hasattr(program, "consts")
    return program.jaxpr if is_wrapped else program, getattr(program, "consts", [])


def without_constants(program: Any) -> Any:
    """Returns the jaxpr of what `make_jaxpr` gave, so that it does not keep those arrays alive."""
    return program.with_consts([None] * len(program.consts)) if hasattr(program, "with_consts") else program.jaxpr


def used_inputs(program: Any) -> list[bool]:
    """Says on which inputs of what `make_jaxpr` gave its outputs depend."""
    jaxpr, _ = jaxpr_and_constants(program)
    partial_eval = importlib.import_module("jax.interpreters.partial_eval")
    return partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][-len(jaxpr.invars) :]


def is_transformed() -> bool:
    """Says whether the caller is inside `jit`, `vmap`, `grad` or the like."""
    name = "get_opaque_trace_state"
    state_of = getattr(jax.extend.core if hasattr(jax.extend.core, name) else jax.core, name)
    now = state_of(convention="nnx")
    with jax.core.eval_context():
        return now != state_of(convention="nnx")


def is_ref(value: Any) -> bool:
    return isinstance(value, getattr(jax, "Ref", ()))


def shard_map(function: Callable[..., Any], mesh: Mesh, out_specs: PartitionSpec) -> Callable[..., Any]:
    """Gives each device all of the arguments, and does not track which values differ between devices."""
    if hasattr(jax, "shard_map"):
        return jax.shard_map(function, mesh=mesh, in_specs=PartitionSpec(), out_specs=out_specs, check_vma=False)
    experimental = importlib.import_module("jax.experimental.shard_map")
    return experimental.shard_map(function, mesh, PartitionSpec(), out_specs, check_rep=False)


def current_mesh(mesh: Mesh | None) -> contextlib.AbstractContextManager[Any]:
    """Has programs traced for `mesh`, or for none, whichever one the caller has made current."""
    if hasattr(jax.sharding, "use_abstract_mesh"):
        return jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ()) if mesh is None else mesh.abstract_mesh)
    if not jax.sharding.get_abstract_mesh().empty:
        raise Unsupported(
            f"mesh= within use_mesh needs jax 0.7.2 or later, and this is {jax.__version__}. Call evaluate outside it."
        )
    return contextlib.nullcontext()


def can_cache_on_disk(platform: str) -> bool:
    """Before jax 0.6.1, a CPU skips every `while_loop` of a program that it has read from the persistent cache."""
    return platform != "cpu" or jax.__version_info__ >= (0, 6, 1)


def require_sound_cache(platform: str) -> None:
    options = jax.config.values
    if (
        not can_cache_on_disk(platform)
        and options["jax_compilation_cache_dir"]
        and options["jax_enable_compilation_cache"]
    ):
        raise BadValue(
            f"On a CPU, jax {jax.__version__} skips the loops of a program that it reads from its persistent cache, so "
            "the results would be wrong. Unset jax_compilation_cache_dir, or install jax 0.6.1 or later."
        )


def require_local_x64(what: str) -> None:
    """Refuses to trace a part of a program in float64, where jax would lose that setting before it compiles."""
    if jax.__version_info__ < (0, 8) and jax.numpy.result_type(float) != jax.numpy.float64:
        raise Unsupported(
            f"{what} inside jit or vmap need jax 0.8 or later, and this is {jax.__version__}. Call them outside, or "
            "set jax_enable_x64."
        )
