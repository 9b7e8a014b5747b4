"""The layers and distributions that the trainable agents share."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxeval.adapters import Gaussian

ACTIVATIONS = {"relu": nn.relu, "tanh": nn.tanh}


class MLP(nn.Module):
    """Hidden layers of `widths`, then an affine layer with `outputs`, whose first weights have the given `gain`."""

    widths: tuple[int, ...]
    outputs: int
    activation: str
    gain: float = math.sqrt(2)

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.widths:
            x = ACTIVATIONS[self.activation](nn.Dense(width, kernel_init=nn.initializers.orthogonal(math.sqrt(2)))(x))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.orthogonal(self.gain))(x)


def flattened(tree: Any, num_leading: int = 0) -> jax.Array:
    """Joins the leaves of a pytree into one float vector, keeping `num_leading` axes."""
    leaves = [jnp.asarray(leaf, float) for leaf in jax.tree.leaves(tree)]
    return jnp.concatenate([leaf.reshape(*leaf.shape[:num_leading], -1) for leaf in leaves], -1)


def action_features(action: jax.Array, size: int, num_leading: int = 0) -> jax.Array:
    """Returns a discrete action one-hot, with -1 as zeros, and a continuous one flat."""
    is_discrete = jnp.issubdtype(action.dtype, jnp.integer) and action.ndim == num_leading
    return jax.nn.one_hot(action, size) if is_discrete else flattened(action, num_leading)


def log_prob_and_entropy(policy: Any, action: jax.Array, legal_actions: Any) -> tuple[jax.Array, jax.Array]:
    """Takes `[..., action]` logits with their mask, or a `Gaussian` and a draw with one flat last axis."""
    if isinstance(policy, Gaussian):
        log_std = policy.log_std
        constant = jnp.sum(log_std + math.log(2 * math.pi) / 2, -1)
        distance = jnp.square((action - policy.mean) * jnp.exp(-log_std)).sum(-1)
        return -distance / 2 - constant, constant + log_std.shape[-1] / 2
    log_p = jax.nn.log_softmax(jnp.where(legal_actions, policy, -1e9))  # Infinity would give NaN gradients.
    return jnp.sum(log_p * jax.nn.one_hot(action, log_p.shape[-1]), -1), -jnp.sum(jnp.exp(log_p) * log_p, -1)
