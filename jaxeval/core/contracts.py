"""What the tracing of games and of agents shares: a member's methods as programs, and the checks of what they carry."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._errors import BadType, BadValue
from jaxeval._tracing.memo import cannot_change, class_attributes, remembered
from jaxeval._tracing.programs import Outline, Program, traced
from jaxeval._tracing.purity import Watch
from jaxeval.core import trees
from jaxeval.core.trees import Shapes


@dataclasses.dataclass(frozen=True)
class Subject:
    """A game or an agent whose methods are to be traced, without its values.

    Attributes:
        outline: its structure, and the shapes of its weights.
        name: of its class.
        version: None if it may compute something else at every call. Else all that could still change it.
        watch: checks the purity of such code; else None.
    """

    outline: Outline
    name: str
    version: tuple[Any, ...] | None
    watch: Watch | None

    @classmethod
    def of(cls, member: Any, is_stacked: bool = False) -> "Subject":
        outline = Outline.of(member, skip_axes=int(is_stacked))
        if cannot_change(outline.structure):
            return cls(outline, type(member).__name__, class_attributes(member), None)
        return cls(outline, type(member).__name__, None, Watch(member))

    def inspect(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns `function(self, *arguments)`, and remembers that where it cannot change."""
        return function(self, *arguments) if self.version is None else remembered(function, self, *arguments)

    def trace(self, method: Callable[..., Any], *shapes: Shapes) -> Program:
        """Returns `method(member, *arguments)` as a program, whose first argument is the list of weights."""

        def of_weights(weights: list[Any], *arguments: Any) -> Any:
            return method(self.outline.filled(weights), *arguments)

        if self.watch is None:
            return traced(of_weights, self.outline.leaves, *shapes, keep_numpy=True)
        name = f"{self.name}.{getattr(method, 'func', method).__name__}"
        return self.watch.checked(lambda: traced(of_weights, self.outline.leaves, *shapes), name)


def settle(
    what: str, origin: str, shapes: Shapes, updates: Mapping[str, Callable[[Shapes], tuple[Program, Shapes]]]
) -> tuple[Shapes, list[Program]]:
    """Finds the shapes that a carried value keeps, once its weakly typed leaves are promoted.

    Each of the `updates` traces a method for the value's shapes, and returns the program and the value's new shapes.
    Their programs for the final shapes are returned too.
    """
    while True:
        before, programs = shapes, []
        for method, update in updates.items():
            program, updated = update(shapes)
            shapes = _promote(what, origin, method, shapes, updated)
            programs.append(program)
        if jax.tree.leaves(shapes) == jax.tree.leaves(before):
            if not any(leaf.weak_type for leaf in jax.tree.leaves(shapes)):
                return shapes, programs
            return strong(shapes), [update(strong(shapes))[0] for update in updates.values()]


def strong(shapes: Shapes) -> Shapes:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), shapes)


def require_pair(returned: Any, position: int, cls: type, demand: str) -> None:
    if not (isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[position], cls)):
        parts = returned if isinstance(returned, tuple) else (returned,)
        kinds = ("array" if isinstance(part, jax.Array) else type(part).__name__ for part in parts)
        raise BadType(f"{demand}, got ({', '.join(kinds)}).")


def _promote(what: str, origin: str, method: str, old: Shapes, new: Shapes) -> Shapes:
    if not trees.same_structure(old, new):
        raise BadValue(
            f"{method} returned {what} with the structure {trees.describe(new)}, but {origin} gave "
            f"{trees.describe(old)}. The {what} must keep its structure: create every part of it in {origin}."
        )

    def promote_leaf(path: Any, a: Any, b: Any) -> Any:
        got = f"{method} returned {what}{jax.tree_util.keystr(path)} with"
        if a.shape != b.shape:
            raise BadValue(
                f"{got} shape {b.shape}, but {origin} gave {a.shape}. "
                f"The {what} must keep its shape: allocate it in full in {origin}."
            )
        if a.dtype == b.dtype and not a.weak_type:
            return a
        if a.weak_type or b.weak_type:
            with jax.numpy_dtype_promotion("standard"):  # Only asks which dtype would hold both.
                joined = traced(jnp.add, a, b).shapes
            if a.weak_type or joined.dtype == a.dtype:
                return joined
        raise BadValue(
            f"{got} dtype {b.dtype}, but {origin} gave {a.dtype}. The {what} must keep its dtype: cast one of the two."
        )

    return jax.tree.map_with_path(promote_leaf, old, new)
