"""Pytree operations that the loop shares."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

PyTree: TypeAlias = Any
Shapes: TypeAlias = Any
"""A pytree of `jax.ShapeDtypeStruct`."""


def select(flag: ArrayLike, new: PyTree, old: PyTree) -> PyTree:
    """Returns `new` where the scalar `flag` holds, else `old`. A leaf that both share costs nothing."""
    if flag is True:
        return new
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(flag, a, b), new, old)


def take(tree: PyTree, index: Any) -> PyTree:
    """Indexes the leading axes of every leaf."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], tree)


def zeros(shapes: Shapes, *leading: int) -> PyTree:
    """Allocates zeros like `shapes`, with `leading` axes in front."""
    return jax.tree.map(lambda leaf: jnp.zeros((*leading, *leaf.shape), leaf.dtype), shapes)


def keep_if(flag: ArrayLike, tree: PyTree) -> PyTree:
    """Returns `tree` where the scalar `flag` holds, else zeros."""
    return select(flag, tree, zeros(tree))


def cast(tree: PyTree, shapes: Shapes) -> PyTree:
    """Turns Python scalars and weakly typed leaves into arrays with the dtypes of `shapes`."""

    def cast_leaf(leaf: Any, like: Any) -> jax.Array:
        # Handing back the same object lets `select` see that the leaf has not changed.
        settled = isinstance(leaf, jax.Array) and leaf.dtype == like.dtype and not jax.typeof(leaf).weak_type
        return leaf if settled else jnp.asarray(leaf, like.dtype)

    return jax.tree.map(cast_leaf, tree, shapes)


def shapes_of(tree: PyTree) -> Shapes:
    return jax.eval_shape(lambda: tree)


def same_structure(first: PyTree, second: PyTree) -> bool:
    structures: list[Any] = [jax.tree.structure(tree) for tree in (first, second)]
    return structures[0] == structures[1]


def alike(first: Shapes, second: Shapes) -> bool:
    """Says whether two pytrees have the same structure, shapes and dtypes."""
    try:
        chex.assert_trees_all_equal_shapes_and_dtypes(first, second)
    except AssertionError:
        return False
    return True


def map_over(function: Callable[[PyTree], PyTree], indices: PyTree) -> PyTree:
    """`vmap`, but a lone index adds no axis to the computation, where it would hinder vectorisation."""
    if len(jax.tree.leaves(indices)[0]) == 1:
        return jax.tree.map(lambda leaf: leaf[None], function(take(indices, 0)))
    return jax.vmap(function)(indices)


def merge(combine: Callable[[Any, Any], Any], first: PyTree, second: PyTree) -> PyTree:
    """Maps `combine` over two pytrees whose dicts may have different keys. An entry that only one has is kept."""

    def merge_node(a: Any, b: Any) -> Any:
        if not (isinstance(a, dict) and isinstance(b, dict)):
            return combine(a, b)
        return a | b | {key: merge(combine, a[key], b[key]) for key in a if key in b}

    return jax.tree.map(merge_node, first, second, is_leaf=lambda node: isinstance(node, dict))


def num_bytes(shapes: Shapes) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def describe(shapes: Shapes) -> str:
    """Spells out a pytree for an error message, as in `{'x': float32[3]}`."""
    return repr(jax.tree.map(lambda leaf: _Verbatim(f"{leaf.dtype}{list(leaf.shape)}"), shapes))


class _Verbatim(str):
    __repr__ = str.__str__


@jax.custom_batching.custom_vmap
def in_any_game(flag: jax.Array) -> jax.Array:
    """Says whether `flag` holds in any game of every enclosing `vmap`, the caller's own included.

    The answer is not batched, so a `cond` or `while_loop` on it stays a real branch in code written for one game.
    """
    return jnp.any(flag)


@in_any_game.def_vmap
def _in_any_game_of_batch(axis_size: int, in_batched: list[bool], flag: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_game(flag), False
