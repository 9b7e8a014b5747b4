"""Reads the distributions of distrax and TensorFlow Probability, by their class names, so that neither is imported."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._dtypes import promoted
from jaxeval._errors import BadType
from jaxeval._libraries import derives_from
from jaxeval._tracing.checks import without_checks


def is_distribution(value: Any) -> bool:
    return (derives_from(value, "distrax") or derives_from(value, "tensorflow_probability")) and hasattr(
        value, "sample"
    )


@without_checks()
def logits_of(distribution: Any) -> jax.Array | None:
    """Returns the `[..., action]` logits of a choice among actions; None for any other distribution."""
    if _is(distribution, "Independent"):
        return logits_of(distribution.distribution)
    if not _is(distribution, "Categorical", "OneHotCategorical", "Bernoulli"):
        return None
    logits = distribution.logits_parameter() if hasattr(distribution, "logits_parameter") else distribution.logits
    return (
        jnp.stack([jnp.minimum(-logits, 0), jnp.minimum(logits, 0)], -1) if _is(distribution, "Bernoulli") else logits
    )


def logits_over(distribution: Any, num_actions: int) -> jax.Array:
    """Returns the `[..., action]` logits that any distribution over whole numbers gives the actions."""
    if (logits := logits_of(distribution)) is not None:
        return logits
    actions = jnp.arange(num_actions)
    if (listed := _outcomes_and_logits(distribution)) is not None:
        outcomes, logits = listed
        matches = jnp.equal(*jnp.broadcast_arrays(*promoted(outcomes[..., None, :], actions[:, None])))
        return jax.nn.logsumexp(jnp.where(matches, logits[..., None, :], -jnp.inf), -1)
    if _is_continuous(distribution):
        raise BadType(
            f"The policy returned a {type(distribution).__name__} over real numbers, but the actions are integers. "
            "Return a distribution over those, or pick the action with outputs=."
        )
    with without_checks():
        logits = jax.vmap(distribution.log_prob, out_axes=-1)(actions.astype(distribution.dtype))
    return jnp.where(jnp.isnan(logits), -jnp.inf, logits)  # Some give NaN outside their support.


@without_checks()
def _outcomes_and_logits(distribution: Any) -> tuple[jax.Array, jax.Array] | None:
    """Lists a finite distribution. The `log_prob` of a transformed one is wrong outside its support."""
    if _is(distribution, "FiniteDiscrete"):
        return jnp.asarray(distribution.outcomes), distribution.logits_parameter()
    if (logits := logits_of(distribution)) is not None:
        return jnp.arange(logits.shape[-1]).astype(distribution.dtype), logits
    if _is_transformed(distribution) and (listed := _outcomes_and_logits(distribution.distribution)) is not None:
        return jax.vmap(distribution.bijector.forward, out_axes=-1)(listed[0]), listed[1]
    return None


@without_checks()
def _is_continuous(distribution: Any) -> bool:
    """Counts may come as floats, but then no gradient flows through a draw."""
    if _is(distribution, "Quantized"):
        return False
    reparameterized = str(getattr(distribution, "reparameterization_type", "FULLY"))
    return jnp.issubdtype(distribution.dtype, jnp.floating) and "FULLY" in reparameterized


def _is_transformed(distribution: Any) -> bool:
    return hasattr(distribution, "bijector") and hasattr(distribution, "distribution")


def _has_mode_of_its_own(distribution: Any) -> bool:
    """Says whether a class such as `Kumaraswamy` defines a mode in front of the transformed one that it is built on."""
    for cls in type(distribution).__mro__:
        if cls.__name__.lstrip("_").startswith("Transformed"):
            return False
        if "_mode" in vars(cls) or (derives_from(distribution, "distrax") and "mode" in vars(cls)):
            return True
    return False


def values_and_epsilon(distribution: Any) -> tuple[Any, Any] | None:
    """Opens an epsilon-greedy choice, whose probabilities would not tell the best of the legal actions.

    Several give two lists.
    """
    if isinstance(distribution, tuple | list):
        each = [found for found in map(values_and_epsilon, distribution) if found is not None]
        return ([one[0] for one in each], [one[1] for one in each]) if 0 < len(each) == len(distribution) else None
    if _is(distribution, "Independent"):
        return values_and_epsilon(distribution.distribution)
    if derives_from(distribution, "distrax") and _is(distribution, "EpsilonGreedy", "Greedy"):
        return distribution.preferences, getattr(distribution, "epsilon", 0.0)
    return None


@without_checks()
def sample_of(distribution: Any, key: jax.Array) -> Any:
    return distribution.sample(seed=key)


@without_checks()
def mode_of(distribution: Any) -> Any:
    """For a transformed one this is the image of the mode, such as tanh(mean), as is usual in evaluation."""
    if _is_transformed(distribution) and not _has_mode_of_its_own(distribution):
        return distribution.bijector.forward(mode_of(distribution.distribution))
    if _is(distribution, "Independent"):
        return mode_of(distribution.distribution)
    try:
        return distribution.mode()
    except NotImplementedError:
        raise BadType(
            f"greedy=True plays the mode, but a {type(distribution).__name__} has none. Leave out greedy, or pick the "
            "action with outputs=, as in outputs=lambda pi: pi.mean()."
        ) from None


def ends_in_tanh(distribution: Any) -> bool:
    outermost = distribution.distribution if _is(distribution, "Independent") else distribution
    while True:
        if getattr(outermost, "bijectors", None):  # A chain applies its first bijector last.
            outermost = outermost.bijectors[0]
        elif getattr(outermost, "bijector", None):
            outermost = outermost.bijector
        else:
            return _is(outermost, "Tanh")


def _is(value: Any, *names: str) -> bool:
    return any(cls.__name__ in names for cls in type(value).__mro__)
