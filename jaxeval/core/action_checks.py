"""Refuses action spaces, masks and actions that do not fit each other."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._errors import BadType, BadValue
from jaxeval.core.spaces import Box, Discrete, MultiDiscrete, Space, as_masks, is_simple, map_parts, parts_of


def check_space(method: str, space: Space) -> None:
    parts = parts_of(space)
    if not parts or not all(map(is_simple, parts)) or not (is_simple(space) or isinstance(space, dict | tuple)):
        raise BadType(
            f"{method} must return a jaxeval.Discrete, MultiDiscrete or Box, or a dict or a tuple of those, "
            f"got {space!r}."
        )
    for box in (part for part in parts if isinstance(part, Box)):
        for bound in (jnp.asarray(box.low), jnp.asarray(box.high)):
            padded = (1,) * (len(box.shape) - bound.ndim) + bound.shape
            if bound.ndim > len(box.shape) or any(a not in (1, b) for a, b in zip(padded, box.shape, strict=True)):
                raise BadValue(f"{method} has a bound of shape {bound.shape}, which must broadcast to {box.shape}.")


def check_masks(method: str, space: Space, legal_actions: Any, seat: int) -> None:
    given = as_masks(space, None) if legal_actions is None else legal_actions
    for place, part, legal in _side_by_side(method, "masks", space, given):
        name, meaning = method + place, f"one flag per action of seat {seat}"
        if isinstance(part, Discrete):
            require_flags(name, legal, [(part.n,)], meaning)
        elif isinstance(part, MultiDiscrete):
            if isinstance(legal, tuple | list) and len(legal) == len(part.sizes):
                for index, (flags, size) in enumerate(zip(legal, part.sizes, strict=True)):
                    require_flags(f"{name}[{index}]", flags, [(size,)], meaning)
            else:
                meaning = f"a tuple with a mask for each of the {len(part.sizes)} choices, or one for them together"
                require_flags(name, None if isinstance(legal, tuple | list) else legal, [part.sizes], meaning)
        elif legal is not None:
            raise BadValue(f"{name} must return None for seat {seat}, whose space is a Box.")


def check_action(method: str, space: Space, action: Any, seat: int) -> None:
    for place, part, given in _side_by_side(method, "an action", space, action):
        array = jnp.asarray(given)
        if array.shape != part.shape or (jnp.issubdtype(array.dtype, jnp.inexact) and not isinstance(part, Box)):
            wanted = f"integers of shape {part.shape}" if isinstance(part, MultiDiscrete) else f"shape {part.shape}"
            wanted = f"one integer below {part.n}" if isinstance(part, Discrete) else wanted
            raise BadValue(
                f"{method} returned an action{place} of dtype {array.dtype} and shape {array.shape}, but seat "
                f"{seat} takes {wanted}. Return the action of one game, without a batch axis."
            )


def require_flags(method: str, value: Any, shapes: list[tuple[int, ...]], meaning: str) -> None:
    flags = None if value is None else jnp.asarray(value)
    if flags is None or flags.dtype != bool or flags.shape not in shapes:
        got = "None" if flags is None else f"dtype {flags.dtype} and shape {flags.shape}"
        wanted = " or ".join(map(str, shapes))
        raise BadValue(f"{method} returned {got}. Give {meaning}: dtype bool and shape {wanted}.")


def _side_by_side(method: str, what: str, space: Space, given: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yields the path of each simple space, the space, and what `given` has in its place."""
    parts, structure = jax.tree.flatten_with_path(space, is_leaf=is_simple)
    try:
        values = structure.flatten_up_to(given)  # type: ignore[attr-defined]
    except ValueError:
        wanted = map_parts(lambda part: type(part).__name__, space)
        raise BadValue(
            f"{method} returned {what} with the shapes {jax.tree.map(jnp.shape, given)}, but the action space is "
            f"{wanted}. Nest them alike."
        ) from None
    return ((jax.tree_util.keystr(path), part, value) for (path, part), value in zip(parts, values, strict=True))
