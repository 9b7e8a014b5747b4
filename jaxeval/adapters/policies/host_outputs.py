"""Brings what a Python policy returns into a form that follows from the action space alone.

A callback has to declare its shapes beforehand, and a trial call would show the policy a game that never happened.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Box, Decision, Discrete, MultiDiscrete
from jaxeval._arguments import is_concrete
from jaxeval._errors import BadType, BadValue
from jaxeval._libraries import derives_from
from jaxeval.adapters.policies.policy import Gaussian

_NO_ACTION = np.iinfo(np.int32).min


@dataclasses.dataclass(frozen=True)
class Choices:
    """The form for a `Discrete` or a `MultiDiscrete`: logits, and an action that overrules them if it is given.

    The logits are end to end, or if the game masks combinations, those of all combinations.
    """

    sizes: tuple[int, ...]
    shape: tuple[int, ...]
    is_joint: bool

    @property
    def blank(self) -> tuple[np.ndarray, ...]:
        return np.zeros(self.sizes if self.is_joint else sum(self.sizes), np.float32), np.zeros(self.shape, np.int32)

    def filled(self, output: Any, count: int) -> tuple[np.ndarray, ...]:
        logits, action = (np.zeros((count, *one.shape), one.dtype) for one in self.blank)
        if isinstance(output, tuple | list) and self.shape and len(output) == len(self.sizes):
            parts = [np.asarray(one).reshape(len(one), -1) for one in output if np.ndim(one)]
            output = np.hstack(parts) if {len(one) for one in parts} == {count} else output
        values = _numbers(output)
        if values.dtype.kind != "f" and values.shape in (action.shape, (*action.shape, 1)):
            # One that is too large must stay illegal.
            return logits, np.clip(values.reshape(action.shape).astype(float), -(2**30), 2**30).astype(np.int32)
        size = values.size // count if values.shape[:1] == (count,) else -1
        if self.is_joint and size == sum(self.sizes) != math.prod(self.sizes):
            for axis, part in enumerate(np.split(values.reshape(count, -1), np.cumsum(self.sizes[:-1]), 1)):
                logits += np.expand_dims(part, [other + 1 for other in range(len(self.sizes)) if other != axis])
        elif size == logits[0].size and (self.shape or values.shape[-1] == size):
            logits[...] = values.reshape(logits.shape)
        else:
            raise BadValue(
                f"The policy returned {values.dtype} of shape {values.shape}, but needs logits of shape "
                f"{logits.shape}, or integers of shape {action.shape}. The first axis is for the games."
            )
        return logits, action + _NO_ACTION

    def for_deciding(self, logits: jax.Array, action: jax.Array) -> Any:
        return logits

    def action(self, decided: jax.Array, logits: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.where(action == _NO_ACTION, decided, action)


@dataclasses.dataclass(frozen=True)
class Reals:
    """The form for a `Box`: a Gaussian, of which an action is one without spread."""

    shape: tuple[int, ...]
    may_be_squashed: bool

    @property
    def blank(self) -> tuple[np.ndarray, ...]:
        return np.zeros(self.shape, np.float32), np.zeros(self.shape, np.float32), np.zeros((), bool)

    def filled(self, output: Any, count: int) -> tuple[np.ndarray, ...]:
        mean, log_std, squashed = output if isinstance(output, Gaussian) else (output, -np.inf, False)
        mean, shape = _numbers(mean).astype(np.float32), (count, *self.shape)
        if mean.shape != shape and not (mean.shape == (count,) and self.shape == (1,)):
            raise BadValue(
                f"The policy returned an action of shape {mean.shape}, but needs {shape}. "
                "The first axis is for the games."
            )
        if np.any(squashed) and not self.may_be_squashed:
            raise BadValue(
                "The policy's actions are squashed to between -1 and 1, and the Box is not known to have those bounds. "
                "Give its adapter rescale=True to scale them to the Box, or rescale=False to play them as they are."
            )
        log_std = np.broadcast_to(_numbers(log_std).astype(np.float32), mean.shape)
        return mean.reshape(shape), log_std.reshape(shape), np.broadcast_to(squashed, count)

    def for_deciding(self, *parts: jax.Array) -> Gaussian:
        return Gaussian(*parts)  # type: ignore[arg-type]

    def action(self, decided: jax.Array, *parts: jax.Array) -> jax.Array:
        return decided


def form_of(space: Any, legal_actions: Any, rescale: bool | None) -> Any:
    """Returns `Choices` or `Reals`, or a dict or a tuple of those like the space."""
    if isinstance(space, Discrete):
        return Choices((space.n,), (), is_joint=False)
    if isinstance(space, MultiDiscrete):
        return Choices(space.sizes, space.shape, is_joint=not isinstance(legal_actions, tuple))
    if isinstance(space, Box):
        is_unit = all(is_concrete(one) and np.all(one == end) for one, end in ((space.low, -1), (space.high, 1)))
        return Reals(space.shape, rescale is not None or is_unit)
    if isinstance(space, Mapping):
        return {name: form_of(part, legal_actions[name], rescale) for name, part in space.items()}
    return tuple(form_of(part, legal, rescale) for part, legal in zip(space, legal_actions, strict=True))


def in_form(form: Any, output: Any, count: int) -> Any:
    """Takes NumPy's output for so many games. Returns the arrays of each part of `form`."""
    if isinstance(form, Choices | Reals):
        return form.filled(output, count)
    places = list(form) if isinstance(form, dict) else range(len(form))
    if not isinstance(output, Mapping if isinstance(form, dict) else tuple | list) or len(output) != len(form):
        raise BadType(f"The policy returned a {type(output).__name__}, but the action space has the parts {[*places]}.")
    parts = [in_form(form[place], output[place], count) for place in places]
    return dict(zip(places, parts, strict=True)) if isinstance(form, dict) else tuple(parts)


def without_torch(output: Any) -> Any:
    """Turns tensors into NumPy's arrays, and a distribution of torch into logits or a `Gaussian`."""
    if derives_from(output, "torch.distributions"):
        return _of_distribution(output)
    if derives_from(output, "torch"):
        return (output.float() if output.is_floating_point() else output).detach().cpu().numpy()
    if isinstance(output, Gaussian):
        return Gaussian(*map(without_torch, output))
    if type(output) is tuple and sum(derives_from(one, "torch.distributions") for one in output) == 1 < len(output):
        return next(without_torch(one) for one in output if derives_from(one, "torch.distributions"))
    if isinstance(output, tuple | list):
        return (tuple if isinstance(output, tuple) else list)(map(without_torch, output))
    return {name: without_torch(one) for name, one in output.items()} if isinstance(output, Mapping) else output


def _of_distribution(distribution: Any) -> Any:
    name, transforms = type(distribution).__name__, getattr(distribution, "transforms", ())
    if name in ("Categorical", "OneHotCategorical"):
        return without_torch(distribution.logits)
    if name == "Normal":
        return Gaussian(without_torch(distribution.loc), without_torch(distribution.scale.log()))
    if name == "Independent":
        return _of_distribution(distribution.base_dist)
    if [type(one).__name__ for one in transforms] == ["TanhTransform"]:
        inner = _of_distribution(distribution.base_dist)
        if isinstance(inner, Gaussian) and not inner.squashed:
            return inner._replace(squashed=True)
    raise BadType(
        f"The policy returned a {name}, which jaxeval cannot draw from with its own keys. Return a Categorical, a "
        "Normal, logits or an action, as with outputs=lambda pi: pi.mean."
    )


def _numbers(output: Any) -> np.ndarray:
    values = None if isinstance(output, tuple | Mapping | Decision) else np.asarray(output)
    if values is None or values.dtype.kind not in "biuf":
        raise BadType(
            f"The policy returned a {type(output).__name__}, where one array of numbers was expected. Pick the logits "
            "or the action with outputs=, as in outputs=lambda out: out[0]."
        )
    return values
