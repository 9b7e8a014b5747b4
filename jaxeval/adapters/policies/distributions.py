"""Reads the distributions of distrax and TensorFlow Probability, by their class names, so that neither is imported."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._libraries import derives_from


def is_distribution(value: Any) -> bool:
    return (derives_from(value, "distrax") or derives_from(value, "tensorflow_probability")) and hasattr(
        value, "sample"
    )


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


def values_and_epsilon(distribution: Any) -> tuple[jax.Array, Any] | None:
    """Opens an epsilon-greedy choice, whose probabilities would not tell the best of the legal actions."""
    if derives_from(distribution, "distrax") and _is(distribution, "EpsilonGreedy", "Greedy"):
        return distribution.preferences, getattr(distribution, "epsilon", 0.0)
    return None


def mode_of(distribution: Any) -> Any:
    """For a transformed one this is the image of the mode, such as tanh(mean), as is usual in evaluation."""
    if hasattr(distribution, "bijector") and hasattr(distribution, "distribution"):
        return distribution.bijector.forward(mode_of(distribution.distribution))
    if _is(distribution, "Independent"):
        return mode_of(distribution.distribution)
    try:
        return distribution.mode()
    except NotImplementedError:
        raise TypeError(
            f"greedy=True plays the mode, but a {type(distribution).__name__} has none. Leave out greedy, or pick the "
            "action with outputs=, as in outputs=lambda pi: pi.mean()."
        ) from None


def ends_in_tanh(distribution: Any) -> bool:
    outermost = distribution.distribution if _is(distribution, "Independent") else distribution
    while inner := getattr(outermost, "bijectors", None) or [*filter(None, [getattr(outermost, "bijector", None)])]:
        outermost = inner[0]
    return _is(outermost, "Tanh")


def _is(value: Any, *names: str) -> bool:
    return any(cls.__name__ in names for cls in type(value).__mro__)
