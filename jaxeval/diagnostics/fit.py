"""How well predictions fit their targets. `valid` has the first axes of the arrays, and padding may hold anything."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxeval._errors import BadValue

_NO_VARIANCE = 1e-8


@jax.jit
def explained_variance(predicted: ArrayLike, target: ArrayLike, *, valid: ArrayLike = True) -> jax.Array:
    """Returns `1 - Var(target - predicted) / Var(target)`. Constant targets give 1 for constant predictions, else 0.

    Args:
        predicted: the predictions, of any shape.
        target: the true values, of the same shape.
        valid: flags of the entries that count. By default, all.
    """
    predicted, target, mask = _aligned(predicted, target, valid)
    variance, unexplained = _variance(target, mask), _variance(target - predicted, mask)
    constant = jnp.max(predicted, where=mask, initial=-jnp.inf) == jnp.min(predicted, where=mask, initial=jnp.inf)
    degenerate = (variance <= _NO_VARIANCE) & ~jnp.isnan(unexplained)
    return jnp.where(degenerate, constant.astype(float), 1 - unexplained / (variance + _NO_VARIANCE))


@jax.jit
def rrse(predicted: ArrayLike, target: ArrayLike, *, valid: ArrayLike = True) -> jax.Array:
    """Returns the root of the squared error over that of predicting the one mean of all targets.

    Args:
        predicted: the predictions, of any shape.
        target: the true values, of the same shape.
        valid: flags of the entries that count. By default, all.
    """
    predicted, target, mask = _aligned(predicted, target, valid)
    return jnp.sqrt(jnp.mean(jnp.square(target - predicted), where=mask) / _variance(target, mask))


def _aligned(predicted: ArrayLike, target: ArrayLike, valid: ArrayLike) -> tuple[jax.Array, jax.Array, jax.Array]:
    predicted, target, mask = jnp.asarray(predicted, float), jnp.asarray(target, float), jnp.asarray(valid, bool)
    if predicted.shape != target.shape or mask.shape != target.shape[: mask.ndim]:
        raise BadValue(
            f"predicted and target need one shape, and valid its first axes. Got {predicted.shape}, {target.shape} "
            f"and {mask.shape}."
        )
    return predicted, target, jnp.broadcast_to(jnp.expand_dims(mask, range(mask.ndim, target.ndim)), target.shape)


def _variance(values: jax.Array, mask: jax.Array) -> jax.Array:
    # Measured from one of the values, a constant sample has exactly no variance, however large it is.
    offsets = values - jnp.max(values, where=mask, initial=-jnp.inf)
    return jnp.mean(jnp.square(offsets - jnp.mean(offsets, where=mask)), where=mask)
