"""How well an agent tells who it is playing with, from the logits of its identification head (Ma et al., 2024).

`labels` may be `[case]`, as in `result.labels`, or up to `[case, run, episode, step]` where peers change.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._arguments import positive_int
from jaxeval._dtypes import promoted
from jaxeval._errors import BadValue


class IdentificationBonus(NamedTuple):
    """PACE's exploration reward, before any coefficient.

    Attributes:
        by_step: `[..., episode, step]` the bonus, and 0 where the agent did not act: `expl_reward`.
        by_episode: `[..., episode]` its sum: `expl_reward_per_episode`.
        step_mean: `[..., episode]` its mean: `expl_reward_per_step`.
        by_interaction: `[..., interaction]` its sum over each whole interaction: `expl_reward_per_interaction`.
    """

    by_step: jax.Array
    by_episode: jax.Array
    step_mean: jax.Array
    by_interaction: jax.Array

    def added_to(self, rewards: ArrayLike, coefficient: ArrayLike) -> jax.Array:
        """Returns the training reward. An infinite `coefficient` gives the bonus alone."""
        rewards, coefficient, bonus = jnp.broadcast_arrays(*promoted(rewards, coefficient, self.by_step))
        return jnp.where(jnp.isinf(coefficient), bonus, rewards + coefficient * bonus)


def identification_accuracy(
    logits: ArrayLike, labels: ArrayLike, valid: ArrayLike, *, sizes: Sequence[int] | None = None
) -> jax.Array:
    """Returns the `[..., episode]` share of decisions at which the true class leads; with `sizes`, for each peer.

    Classes that tie for the lead share the credit. The result suits `result.curves` and `result.interval`.

    Args:
        logits: `[..., episode, step, class]` the agent's guesses. The classes of several peers lie end to end.
        labels: the true classes, with the first axes of `logits`; with `sizes`, a last axis for the peers.
        valid: `[..., episode, step]` true at the agent's decisions.
        sizes: the classes of each peer; None for one peer.
    """
    shares = []
    for log_p, truth in _peers(logits, labels, valid, sizes):
        leads = (log_p == log_p.max(-1, keepdims=True)).astype(float)
        credit = leads / leads.sum(-1, keepdims=True)
        shares.append(jnp.mean(jnp.sum(truth * credit, -1), -1, where=valid))
    return shares[0] if sizes is None else jnp.stack(shares, -1)


def identification_loss(
    logits: ArrayLike, labels: ArrayLike, valid: ArrayLike, *, sizes: Sequence[int] | None = None
) -> jax.Array:
    """Returns the cross-entropy of the true class, as one mean over the peers and the decisions.

    Args:
        logits: `[..., episode, step, class]` the agent's guesses. The classes of several peers lie end to end.
        labels: the true classes, with the first axes of `logits`; with `sizes`, a last axis for the peers.
        valid: `[..., episode, step]` true at the agent's decisions.
        sizes: the classes of each peer; None for one peer.
    """
    losses = [-jnp.sum(truth * log_p, -1, where=truth != 0) for log_p, truth in _peers(logits, labels, valid, sizes)]
    return jnp.mean(jnp.mean(jnp.stack(losses), 0), where=valid)


def identification_bonus(
    logits: ArrayLike,
    labels: ArrayLike,
    valid: ArrayLike,
    *,
    sizes: Sequence[int] | None = None,
    value: Literal["accuracy", "entropy"] = "accuracy",
    mode: Literal["full", "diff", "max_full", "max_diff"] = "full",
    episodes_per_interaction: int | None = None,
) -> IdentificationBonus:
    """Returns the reward for knowing the peers, averaged over them.

    Args:
        logits: `[..., episode, step, class]` the agent's guesses. The classes of several peers lie end to end.
        labels: the true classes, with the first axes of `logits`; with `sizes`, a last axis for the peers.
        valid: `[..., episode, step]` true at the agent's decisions.
        sizes: the classes of each peer; None for one peer.
        value: the probability of the true class, or minus the entropy as a share of its maximum.
        mode: pays the value, its change since the last decision, its maximum so far, or the growth of that maximum.
        episodes_per_interaction: the block of episodes after which a mode forgets. By default, the whole run.
    """
    if value not in ("accuracy", "entropy") or mode not in ("full", "diff", "max_full", "max_diff"):
        raise BadValue(
            f"value is 'accuracy' or 'entropy', and mode is 'full', 'diff', 'max_full' or 'max_diff'. "
            f"Got {value!r} and {mode!r}."
        )
    if value == "entropy" and mode.startswith("max"):
        raise BadValue(f"value='entropy' is never above 0, so mode={mode!r} would never pay. Use 'full' or 'diff'.")
    peers, acted = _peers(logits, labels, valid, sizes), jnp.asarray(valid)
    *leading, num_episodes, num_steps = acted.shape
    block = num_episodes if episodes_per_interaction is None else episodes_per_interaction
    block = positive_int("episodes_per_interaction", block)

    def worth(log_p: jax.Array, truth: jax.Array) -> jax.Array:
        if value == "accuracy":
            return jnp.sum(truth * jnp.exp(log_p), -1)
        return -jax.scipy.special.entr(jnp.exp(log_p)).sum(-1) / math.log(max(log_p.shape[-1], 2))

    def pay(memory: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        now, acts, starts = step
        memory = jnp.where(starts, 0, memory)
        level = jnp.maximum(memory, now) if mode.startswith("max") else now
        paid = level - memory if mode.endswith("diff") else level
        return jnp.where(acts, level, memory), jnp.where(acts, paid.mean(0), 0)

    def by_time(array: jax.Array) -> jax.Array:
        return jnp.moveaxis(jax.lax.collapse(array, array.ndim - 2), -1, 0)

    values = by_time(jnp.stack(list(itertools.starmap(worth, peers))))  # [time, peer, ...]
    starts = jnp.arange(len(values)) % (block * num_steps) == 0
    paid = jax.lax.scan(pay, jnp.zeros_like(values[0]), (values, by_time(acted), starts))[1]
    by_step = jnp.moveaxis(paid, 0, -1).reshape(acted.shape)
    by_episode, whole = by_step.sum(-1), num_episodes // block
    by_interaction = by_episode[..., : whole * block].reshape(*leading, whole, block).sum(-1)
    return IdentificationBonus(by_step, by_episode, by_episode / acted.sum(-1, float), by_interaction)


def _peers(
    logits: ArrayLike, labels: ArrayLike, valid: ArrayLike, sizes: Sequence[int] | None
) -> list[tuple[jax.Array, jax.Array]]:
    """Returns each peer's log probabilities and one-hot truth, which is NaN for a traced label out of range."""
    logits, valid = jnp.asarray(logits, float), jnp.asarray(valid)
    classes: Any = labels if isinstance(labels, jax.core.Tracer) else np.asarray(labels)
    if valid.dtype != bool or valid.ndim < 2 or logits.shape[:-1] != valid.shape:
        raise BadValue(
            f"logits must be [..., episode, step, class] and valid [..., episode, step] flags, got the shapes "
            f"{logits.shape} and {valid.shape}, with valid of dtype {valid.dtype}."
        )
    classes, sizes = (classes[..., None], logits.shape[-1:]) if sizes is None else (classes, tuple(sizes))
    if sum(sizes) != logits.shape[-1] or classes.shape != (*valid.shape[: classes.ndim - 1], len(sizes)):
        raise BadValue(
            f"The sizes {sizes} must sum to the {logits.shape[-1]} logits, and labels of shape {np.shape(labels)} must "
            f"start like the axes {valid.shape}, then have one class for each peer if sizes is given."
        )
    if isinstance(classes, np.ndarray) and ((classes < 0) | (classes >= sizes)).any():
        raise BadValue(f"labels run from {classes.min()} to {classes.max()}, but the peers have {sizes} classes.")
    classes = jnp.expand_dims(classes, range(classes.ndim - 1, valid.ndim))
    blocks = jnp.split(jnp.where(valid[..., None], logits, 0), np.cumsum(sizes)[:-1], -1)
    truths = [jax.nn.one_hot(classes[..., peer], size) for peer, size in enumerate(sizes)]
    return [
        (jax.nn.log_softmax(block), jnp.where(truth.any(-1, keepdims=True), truth, jnp.nan))
        for block, truth in zip(blocks, truths, strict=True)
    ]
