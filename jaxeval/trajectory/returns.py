"""Returns and advantages along a last axis of steps. Steps that are not valid are skipped, and give 0."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxeval._dtypes import promoted
from jaxeval._errors import BadValue


@jax.jit
def discounted_returns(rewards: ArrayLike, discount: ArrayLike, *, valid: ArrayLike = True) -> jax.Array:
    """Returns the `[..., step]` discounted sum of the rewards from each step on. Nothing is bootstrapped.

    Args:
        rewards: `[..., step]` in the order of time.
        discount: the factor per step.
        valid: `[..., step]` false on padding, which then earns nothing.
    """
    return gae(rewards, jnp.zeros_like(jnp.asarray(rewards, float)), discount=discount, gae_lambda=1.0, valid=valid)[0]


@jax.jit
def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    *,
    discount: ArrayLike,
    gae_lambda: ArrayLike,
    ends: ArrayLike = False,
    terminated: ArrayLike = False,
    next_values: ArrayLike | None = None,
    valid: ArrayLike = True,
) -> tuple[jax.Array, jax.Array]:
    """Returns the advantages of Schulman et al. (2016) and the value targets, each `[..., step]`.

    Args:
        rewards: `[..., step]`. The other arrays have this shape, or are one value.
        values: the critic's value at each step.
        discount: the discount factor.
        gae_lambda: the decay of the advantage.
        ends: the steps after which the next one does not follow: a truncation, or a cut. The last step is one.
        terminated: the steps after which nothing is left to earn.
        next_values: the critic's value of the next observation, read at `ends` that are not terminated. Without
            it, they count as terminated.
        valid: the steps that are not padding.
    """
    rewards, values = jnp.asarray(rewards, float), jnp.asarray(values, float)
    others = [jnp.asarray(0.0 if next_values is None else next_values, float)]
    others += [jnp.asarray(flags, bool) for flags in (ends, terminated, valid)]
    if not rewards.ndim or values.shape != rewards.shape or any(x.shape not in ((), rewards.shape) for x in others):
        shapes = [array.shape for array in (values, *others)]
        raise BadValue(f"Every array needs the shape of rewards, {rewards.shape}, with steps last. Got {shapes}.")
    decay = jnp.multiply(*promoted(discount, gae_lambda)).astype(float)
    discount = jnp.asarray(discount, float)

    def back(later: Any, step: tuple[jax.Array, ...]) -> tuple[Any, jax.Array]:
        (advantage, value_after, is_last), (reward, value, bootstrap, end, dead, counts) = later, step
        cut = end | dead | is_last
        after = jnp.where(dead, 0, jnp.where(cut, bootstrap, value_after))
        new = reward + discount * after - value + jnp.where(cut, 0, decay * advantage)
        carried = jnp.where(counts, new, advantage), jnp.where(counts, value, value_after), is_last & ~counts
        return carried, jnp.where(counts, new, 0)

    steps = tuple(jnp.moveaxis(array, -1, 0) for array in jnp.broadcast_arrays(rewards, values, *others))
    zero = jnp.zeros(rewards.shape[:-1], rewards.dtype)
    advantages = jnp.moveaxis(jax.lax.scan(back, (zero, zero, zero == 0), steps, reverse=True)[1], 0, -1)
    return advantages, jnp.where(others[-1], advantages + values, 0)
