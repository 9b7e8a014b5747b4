"""Turns what a policy returns into a legal action."""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Box, Decision, Discrete, TimeStep
from jaxeval._random import uniform

_FEW_ACTIONS = 24


class Gaussian(NamedTuple):
    """A diagonal Gaussian over the actions of a `Box`. `log_std` broadcasts to the shape of `mean`.

    With `squashed`, the action is the tanh of the draw, which is not rescaled to the bounds.
    """

    mean: Any
    log_std: Any
    squashed: bool = False


def decide(key: jax.Array, output: Any, timestep: TimeStep, greedy: bool) -> Decision:
    """Reads `output` as logits, a `Gaussian` or an action; or as a `Decision` that holds one of those and extras."""
    if isinstance(output, Decision):
        decision = decide(key, output.action, timestep, greedy)
        return decision.replace(extras=decision.extras | output.extras)
    space = timestep.action_space
    if isinstance(output, Gaussian) and isinstance(space, Box):
        noise = 0 if greedy else jnp.exp(output.log_std) * jax.random.normal(key, space.shape)
        draw = _require_shape("a mean", output.mean, space.shape) + noise
        return _clipped(jnp.where(output.squashed, jnp.tanh(draw), draw), space)
    if not isinstance(output, jax.Array | np.ndarray | np.generic | int | float):
        raise TypeError(
            f"The policy returned a {type(output).__name__}, where one array was expected. "
            f"Pick the logits or the action with outputs=, as in outputs=lambda out: out{_first_part(output)}."
        )
    if isinstance(space, Box):
        return _clipped(_require_shape("an action", output, space.shape), space)
    assert isinstance(space, Discrete)
    if jnp.ndim(output) == 0 and not jnp.issubdtype(jnp.result_type(output), jnp.floating):
        return Decision(output)
    logits = _require_shape("logits", output, (space.n,))
    logits = logits.astype(jnp.promote_types(logits.dtype, jnp.float32))
    masked = jnp.where(timestep.legal_actions, logits, -jnp.inf)
    action = jnp.argmax(masked) if greedy else _sample(key, masked)
    # argmax would quietly pick some action. An impossible one makes the episode invalid instead.
    usable = ~jnp.any(jnp.isnan(logits)) & jnp.any(masked > -jnp.inf)
    return Decision(jnp.where(usable, action, -1), {"logits": masked})


def _first_part(output: Any) -> str:
    if hasattr(output, "logits"):
        return ".logits"
    paths = [path for path, _ in jax.tree.leaves_with_path(output)]
    return jax.tree_util.keystr(paths[0]) if paths else ""


def _sample(key: jax.Array, logits: jax.Array) -> jax.Array:
    """Draws from the softmax of `[n]` logits; for few actions, with one random number in place of `n`."""
    if len(logits) > _FEW_ACTIONS:
        return jax.random.categorical(key, logits)
    # Scalars, one action at a time: under vmap, the work then runs along the games, which vectorises.
    top = functools.reduce(jnp.maximum, logits)
    sums = list(itertools.accumulate(jnp.where(logit == top, 1, jnp.exp(logit - top)) for logit in logits))
    # The draw is above 0 and at most the total, so an action without probability is never reached.
    draw = (1 - uniform(key, logits.dtype)) * sums[-1]
    return sum(((partial < draw).astype(jnp.int32) for partial in sums[:-1]), jnp.int32(0))


def _clipped(action: jax.Array, space: Box) -> Decision:
    return Decision(jnp.where(jnp.isfinite(action), space.clip(action), jnp.nan), {"unclipped_action": action})


def _require_shape(what: str, output: Any, shape: tuple[int, ...]) -> jax.Array:
    if jnp.shape(output) != shape:
        raise ValueError(
            f"The policy returned {what} of shape {jnp.shape(output)}, but the action space needs shape {shape}. "
            "It is called for one game, without a batch axis; adjust it with inputs= and outputs=."
        )
    return jnp.asarray(output)
