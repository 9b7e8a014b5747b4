"""Checks tables, and computes with them in float64."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._devices import host_device
from jaxeval._errors import BadValue
from jaxeval._jax_versions import enable_x64, require_local_x64, require_sound_cache

MOST_PLAYERS = 2500


def checked(name: str, given: Any, *, square: bool = True, counts: bool = False) -> Any:
    """Returns a `[row, column]` table. The diagonal of `counts` is never read."""
    table: Any = np.asarray(given, float) if all(map(is_concrete, jax.tree.leaves(given))) else jnp.asarray(given)
    if table.ndim != 2 or not table.size or (square and table.shape[0] != table.shape[1]):
        wanted = "[player, player], with the same players both ways" if square else "[row, column]"
        raise BadValue(f"{name} must be a table {wanted}, got shape {table.shape}.")
    if square and len(table) > MOST_PLAYERS:
        raise BadValue(f"{name} has {len(table):,} players, and the limit is {MOST_PLAYERS:,}. Rate a part of them.")
    if counts:
        library: Any = np if is_concrete(table) else jnp
        table = library.where(np.eye(len(table), dtype=bool), library.zeros_like(table), table)
    if is_concrete(table) and len(bad := np.argwhere(~np.isfinite(table) | (counts & (table < 0)))):
        way_out = "Count 0 for a pair that has not met" if counts else "Play every pair: none can be taken for a draw"
        raise BadValue(f"{name}{bad[0].tolist()} is {table[tuple(bad[0])]}. {way_out}.")
    return table


def checked_number(name: str, value: Any, least: float = 0) -> Any:
    if np.shape(value) or (is_concrete(value) and not value >= least):
        raise BadValue(f"{name} must be one number of {least} or more, got {value!r}.")
    return value


def in_float64(solve: Callable[..., Any], *arguments: Any) -> Any:
    """Returns `solve(*arguments)` in JAX's default dtypes.

    In float32 these solvers cannot tell a rare strategy from an unplayed one.
    """
    floats, integers = jnp.result_type(float), jnp.result_type(int)

    def narrowed(leaf: jax.Array) -> jax.Array:
        return leaf.astype({"f": floats, "i": integers}.get(leaf.dtype.kind, leaf.dtype))

    # One table at a time: a batch would be traced again outside this setting, and would wait for its slowest.
    @jax.custom_batching.sequential_vmap
    def solve_one(*given: Any) -> Any:
        with enable_x64(True):
            return jax.tree.map(narrowed, solve(*(jnp.asarray(one, jnp.float64) for one in given)))

    if all(map(is_concrete, arguments)):
        require_sound_cache("cpu")
        with on_the_host():
            return solve_one.fun(*jax.device_get(arguments))
    require_local_x64("Ratings")
    return solve_one(*arguments)


def on_the_host() -> contextlib.AbstractContextManager[Any]:
    """These are many small steps in float64, each of which a GPU would launch apart, and a TPU would only imitate."""
    return jax.default_device(host_device())


def unless_bad(is_bad: jax.Array, values: jax.Array) -> jax.Array:
    return jnp.where(is_bad, jnp.nan, values)
