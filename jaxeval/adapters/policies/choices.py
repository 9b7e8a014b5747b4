"""Turns logits or values into a legal choice, or into one for each part of a `MultiDiscrete`."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Decision, Discrete, MultiDiscrete
from jaxeval._dtypes import promoted
from jaxeval._errors import BadValue
from jaxeval._random import uniform

_FEW_ACTIONS = 24


# Every evaluation traces its policies again, but not this.
@functools.partial(jax.jit, static_argnames=("greedy", "draws_ties"))
def choose(
    key: jax.Array, logits: jax.Array, legal_actions: Any, greedy: bool, epsilon: Any, draws_ties: bool = False
) -> Decision:
    """Takes `[n]` logits. With an `epsilon`, it plays the best action, or with that chance any legal one.

    Of equal best ones it takes the first, as `argmax` does; or if it `draws_ties`, any, as distrax does.
    """
    logits = logits.astype(jnp.float64 if logits.dtype == jnp.float64 else jnp.float32)
    masked = jnp.where(legal_actions, logits, -jnp.inf)
    action = jnp.argmax(masked) if greedy or epsilon is not None else _sample(key, masked)
    # argmax would quietly pick some action. An impossible one makes the episode invalid instead.
    usable = _greatest(jnp.where(jnp.isnan(logits), logits, masked)) > -jnp.inf
    if epsilon is not None:
        if draws_ties:
            action = Discrete(len(logits)).sample(jax.random.fold_in(key, 2), masked == masked.max())
        explores = uniform(jax.random.fold_in(key, 0), jnp.float32) < epsilon
        action = jnp.where(explores, Discrete(len(logits)).sample(key, legal_actions), action)
        usable &= (epsilon >= 0) & (epsilon <= 1)
    return Decision(jnp.where(usable, action, -1), {"logits": masked})


def choose_each(
    key: jax.Array,
    logits: Any,
    space: MultiDiscrete,
    legal_actions: Any,
    greedy: bool,
    epsilon: Any,
    draws_ties: bool = False,
) -> Decision:
    """Takes the logits of each choice, as a sequence, as rows or end to end; or those of all combinations."""
    sizes, is_joint = space.sizes, not isinstance(legal_actions, tuple)
    shapes = [jnp.shape(one) for one in logits] if isinstance(logits, tuple | list) else jnp.shape(logits)
    if is_joint and shapes in (sizes, (math.prod(sizes),)):
        each = None
    elif shapes == [(size,) for size in sizes] or (shapes == (len(sizes), sizes[0]) and len(set(sizes)) == 1):
        each = list(map(jnp.asarray, logits))
    elif shapes == (sum(sizes),):
        each = jnp.split(jnp.asarray(logits), np.cumsum(sizes[:-1]))
    elif shapes in (sizes, (math.prod(sizes),)):
        each = None
    else:
        raise BadValue(
            f"The policy returned logits of shape {shapes}, but the choices have the sizes {sizes}. Return a tuple "
            "with the logits of each, or one array for all their combinations, or the action as integers."
        )
    if each is not None and not is_joint:
        keys = jax.random.split(key, len(sizes))
        epsilons = epsilon if isinstance(epsilon, list) else [epsilon] * len(sizes)
        apart = [
            choose(own_key, own, legal, greedy, own_epsilon, draws_ties)
            for own_key, own, legal, own_epsilon in zip(keys, each, legal_actions, epsilons, strict=True)
        ]
        return Decision(
            jnp.stack([one.action for one in apart]), {"logits": tuple(one.extras["logits"] for one in apart)}
        )
    if isinstance(epsilon, list):
        raise BadValue("The game masks combinations of choices, so it needs one epsilon-greedy choice among those.")
    table = logits if each is None else _combined(jnp.add, each)
    legal = legal_actions if is_joint else _combined(jnp.logical_and, legal_actions)
    made = choose(key, jnp.ravel(table), legal.ravel(), greedy, epsilon, draws_ties)
    action = jnp.where(made.action < 0, -1, jnp.stack(jnp.unravel_index(made.action, sizes)))
    return Decision(action, {"logits": made.extras["logits"].reshape(sizes)})


def _combined(operation: Callable[..., jax.Array], rows: Sequence[Any]) -> jax.Array:
    """Returns a table with an axis for each of `rows`, and `operation` of their entries in each cell."""
    return functools.reduce(lambda a, b: operation(*jnp.broadcast_arrays(*promoted(a[..., None], b))), rows)


def _greatest(logits: jax.Array) -> jax.Array:
    """It is NaN if any is. Few are taken one at a time, which fuses with the work around it."""
    return logits.max() if len(logits) > _FEW_ACTIONS else functools.reduce(jnp.maximum, logits)


def _sample(key: jax.Array, logits: jax.Array) -> jax.Array:
    """Draws from the softmax of `[n]` logits; for few actions, with one random number in place of `n`."""
    if len(logits) > _FEW_ACTIONS:
        return jax.random.categorical(key, logits)
    # Scalars, one action at a time: under vmap, the work then runs along the games, which vectorises.
    top = _greatest(logits)
    sums = list(itertools.accumulate(jnp.where(logit == top, 1, jnp.exp(logit - top)) for logit in logits))
    # The draw is above 0 and at most the total, so an action without probability is never reached.
    draw = (1 - uniform(key, logits.dtype)) * sums[-1]
    return sum(((partial < draw).astype(jnp.int32) for partial in sums[:-1]), jnp.int32(0))
