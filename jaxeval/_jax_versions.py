"""What differs between the supported versions of jax: a few spellings, and what an old one cannot do."""

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.experimental
from jax.sharding import Mesh, PartitionSpec

from jaxeval._errors import BadValue, Unsupported

enable_x64 = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64  # type: ignore[attr-defined]

# Spares `.at[].get` the handling of negative indices, where it has that option.
WITHOUT_WRAPPING: dict[str, Any] = {"wrap_negative_indices": False} if jax.__version_info__ >= (0, 7) else {}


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
