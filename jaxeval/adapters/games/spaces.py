"""Translates the action spaces of gymnax and JaxMARL, which follow Gym's."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxeval import Box, Discrete, MultiDiscrete
from jaxeval._errors import BadType


def as_space(space: Any) -> Any:
    kind, parts = type(space).__name__, getattr(space, "spaces", space)
    if isinstance(parts, Mapping):
        return {name: as_space(part) for name, part in parts.items()}
    if isinstance(parts, tuple | list):
        return tuple(map(as_space, parts))
    if np.any(getattr(space, "start", 0)):
        kind += f" that starts at {space.start}"
    elif hasattr(space, "n") and not getattr(space, "shape", ()):
        return Discrete(int(space.n))
    elif (sizes := getattr(space, "nvec", getattr(space, "num_categories", None))) is not None:
        return MultiDiscrete(np.asarray(sizes).tolist())
    elif hasattr(space, "low"):
        shape = tuple(np.atleast_1d(np.array(space.shape, int)).tolist())
        return Box(space.low, space.high, shape, getattr(space, "dtype", None))
    raise BadType(
        f"The action space is a {kind}, but jaxeval takes Discrete and MultiDiscrete from 0, Box, and dicts or tuples "
        "of those. In a subclass of the game, number the actions as one Discrete and decode them in step_env."
    )


def as_action(space: Any, action: Any) -> Any:
    """Returns what the library's `space` takes for an action: for a box of integers, the nearest in its dtype."""
    parts = getattr(space, "spaces", space)
    if isinstance(parts, Mapping):
        return {name: as_action(part, action[name]) for name, part in parts.items()}
    if isinstance(parts, tuple | list):
        return tuple(map(as_action, parts, action))
    takes_integers = hasattr(space, "low") and not jnp.issubdtype(getattr(space, "dtype", float), jnp.inexact)
    return jnp.round(action).astype(space.dtype) if takes_integers else action


def as_masks(space: Any, flags: Any) -> Any:
    """Takes a library's masks for a jaxeval space. Those of a `MultiDiscrete` may be padded rows, or end to end."""
    if isinstance(space, dict):
        return {name: as_masks(part, flags.get(name)) for name, part in space.items()}
    if isinstance(space, tuple):
        return tuple(map(as_masks, space, flags))
    if isinstance(space, MultiDiscrete) and (shape := getattr(flags, "shape", None)) != space.sizes:
        if shape == (len(space.sizes), max(space.sizes)):
            return tuple(row[:size] for row, size in zip(flags, space.sizes, strict=True))
        if shape == (sum(space.sizes),):
            return tuple(jnp.split(flags, np.cumsum(space.sizes[:-1])))
    return None if isinstance(space, Box) else flags


def zero_action(space: Any) -> Any:
    """Returns zeros in the form of the actions of a jaxeval space."""
    if isinstance(space, dict):
        return {name: zero_action(part) for name, part in space.items()}
    return tuple(map(zero_action, space)) if isinstance(space, tuple) else jnp.zeros(space.shape, space.dtype)
