"""The figures that garage records for task-embedding learners (after Hausman et al., 2018), over valid steps only."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike

from jaxeval._arguments import is_int
from jaxeval._dtypes import promoted
from jaxeval._errors import BadValue
from jaxeval.diagnostics.fit import explained_variance, rrse
from jaxeval.trajectory import discounted_returns

_CROSS_ENTROPY_LIMIT = 3
_MAX_WINDOW = 10_000


class EmbeddingEpisodes(struct.PyTreeNode):
    """Padded episodes with the outputs of the networks. Each Gaussian is a pair `(mean, log_std)`.

    Attributes:
        lengths: `[episode]` the valid steps. An episode of length 0 is padding.
        terminated: `[episode]` whether the rules ended it, on the last allowed step or earlier.
        tasks: `[episode]` the task that was run, from 0.
        latents: `[episode, latent]` the draw of each episode; or `[episode, step, latent]`.
        rewards: `[episode, step]` from the environment.
        baselines: `[episode, step]` the predicted augmented returns, before refitting.
        actions: `[episode, step, action]` as drawn, before any clipping.
        policy: `[episode, step, action]` the Gaussian that they were drawn from.
        encoder: `[episode, latent]` the Gaussian that each latent was drawn from.
        inference: `[episode, step, latent]` the Gaussian of the inference network.
        task_log_std: `[task, latent]` the encoder's log standard deviation for every task.
        success: `[episode]` success on any step, or None.
    """

    lengths: Any
    terminated: Any
    tasks: Any
    latents: Any
    rewards: Any
    baselines: Any
    actions: Any
    policy: tuple[Any, Any]
    encoder: tuple[Any, Any]
    inference: tuple[Any, Any]
    task_log_std: Any
    success: Any = None


class EmbeddingFigures(NamedTuple):
    """What `embedding_figures` gives. The arrays are `[episode, step]`, and 0 on padding.

    Attributes:
        figures: scalars under garage's keys.
        rewards: the rewards augmented by the policy's entropy and the inference network's cross-entropy.
        returns: their discounted sums: the targets of the baseline.
        valid: the steps to fit on.
    """

    figures: dict[str, jax.Array]
    rewards: jax.Array
    returns: jax.Array
    valid: jax.Array


def embedding_figures(
    episodes: EmbeddingEpisodes,
    *,
    discount: ArrayLike = 0.99,
    policy_ent_coeff: ArrayLike = 0.0,
    inference_ce_coeff: ArrayLike = 0.0,
    softplus: bool = False,
    policy_name: str = "policy",
    baseline_name: str = "baseline",
) -> EmbeddingFigures:
    """Returns every figure in one compiled call. `softplus` passes the entropy terms through that function.

    A task with no episodes has NaN figures and a count of 0. Tasks or lengths out of range are an error; traced ones
    make every figure NaN.

    Args:
        episodes: the padded episodes, with their tasks and the agent's outputs.
        discount: per step, for the discounted returns.
        policy_ent_coeff: the weight of the policy's entropy in the augmented reward.
        inference_ce_coeff: the weight of the inference network's cross-entropy in that reward.
        softplus: passes the entropy terms through the softplus function.
        policy_name: what the log's keys call the policy.
        baseline_name: what they call the value baseline.
    """
    _check(episodes)
    return _figures(episodes, discount, policy_ent_coeff, inference_ce_coeff, softplus, policy_name, baseline_name)


def inference_windows(
    obs: ArrayLike, window: int, *, lengths: ArrayLike | None = None, smear: bool = True
) -> jax.Array:
    """Returns the `[episode, step, window, ...]` observations from each step on, from `[episode, step, ...]` ones.

    With `smear`, the last full window of an episode repeats to its end, and an episode shorter than the window
    repeats its last observation. Without, only the `length - window + 1` full windows exist. Padding is zeros.

    Args:
        obs: `[episode, step, ...]` padded observations.
        window: the consecutive steps in each window.
        lengths: `[episode]` the steps of each. By default, none is padded.
        smear: whether every step gets a window, as in garage.
    """
    obs = jnp.asarray(obs)
    if obs.ndim < 2 or (lengths is not None and np.shape(lengths) != obs.shape[:1]):
        raise BadValue(f"obs must be [episode, step, ...] with one of lengths for each episode, got obs {obs.shape}.")
    given = obs.shape[1] if lengths is None else lengths
    traced = isinstance(given, jax.core.Tracer)
    given = given if traced else np.asarray(given)
    if not traced and not 0 <= np.min(given) <= np.max(given) <= obs.shape[1]:
        raise BadValue(f"lengths must be from 0 to the {obs.shape[1]} steps, got up to {np.max(given)}.")
    longest = _MAX_WINDOW if smear else obs.shape[1] if traced else int(np.min(given))
    if not is_int(window) or not 1 <= window <= longest:
        limit = f"{longest:,}" if smear else f"the shortest episode's {longest} steps, unless smear is on"
        raise BadValue(f"window must be an integer from 1 to {limit}, got {window!r}.")
    length = jnp.broadcast_to(jnp.asarray(given, int), obs.shape[:1])[:, None, None]
    steps = jnp.arange(obs.shape[1] if smear else obs.shape[1] - window + 1)[None, :, None]
    starts = jnp.minimum(steps, jnp.maximum(length - window, 0))
    index = jnp.minimum(starts + jnp.arange(window)[None, None], length - 1)
    exists = steps < (length if smear else length - window + 1)
    windows, zero = promoted(obs[jnp.arange(len(obs))[:, None, None], index], 0)
    return jnp.where(jnp.expand_dims(exists, range(3, obs.ndim + 1)), windows, zero)


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _figures(
    batch: EmbeddingEpisodes,
    discount: Any,
    entropy_weight: Any,
    ce_weight: Any,
    softplus: bool,
    policy: str,
    baseline: str,
) -> EmbeddingFigures:
    valid, played = jnp.arange(batch.rewards.shape[1])[None] < batch.lengths.astype(int)[:, None], batch.lengths > 0
    latents = jnp.broadcast_to(
        batch.latents if batch.latents.ndim == 3 else batch.latents[:, None], batch.inference[0].shape
    )
    soften = jax.nn.softplus if softplus else jnp.asarray
    entropy = soften(_surprise(batch.actions, *batch.policy))
    cross_entropy = soften(jnp.clip(_surprise(latents, *batch.inference), -_CROSS_ENTROPY_LIMIT, _CROSS_ENTROPY_LIMIT))
    encoder_entropy = soften(_surprise(latents, *(part[:, None] for part in batch.encoder)))
    bonus = entropy_weight * entropy - ce_weight * cross_entropy
    rewards = jnp.where(valid, jnp.add(*promoted(batch.rewards, bonus)), 0)
    returns, plain, of_bonus = (discounted_returns(x, discount, valid=valid) for x in (rewards, batch.rewards, bonus))
    totals = jnp.sum(batch.rewards, 1, where=valid)
    figures = {
        f"{policy}/EntRewards": jnp.mean(bonus, where=valid),
        f"{policy}/EntReturns": jnp.mean(of_bonus[:, 0], where=played),
        f"{policy}/Entropy": jnp.mean(entropy, where=valid),
        f"{policy}/Encoder/Entropy": jnp.mean(encoder_entropy, where=valid),
        f"{baseline}/ExplainedVariance": explained_variance(batch.baselines, returns, valid=valid),
        "Inference/RMSE": jnp.sqrt(jnp.mean(jnp.square(batch.inference[0] - latents).mean(-1), where=valid)),
        "Inference/RRSE": rrse(batch.inference[0], latents, valid=valid),
        "Inference/CrossEntropy": jnp.mean(cross_entropy, where=valid),
        "Evaluation/NumEpisodes": played.sum(dtype=float),
        "Evaluation/AverageDiscountedReturn": jnp.mean(plain[:, 0], where=played),
        "Evaluation/AverageReturn": jnp.mean(totals, where=played),
        "Evaluation/StdReturn": jnp.std(totals, where=played),
        "Evaluation/MaxReturn": jnp.max(totals, where=played, initial=-jnp.inf),
        "Evaluation/MinReturn": jnp.min(totals, where=played, initial=jnp.inf),
        "Evaluation/TerminationRate": jnp.mean(batch.terminated, where=played),
    }
    if batch.success is not None:
        figures["Evaluation/SuccessRate"] = jnp.mean(batch.success, where=played)

    num_tasks = len(batch.task_log_std)
    counts, lengths, endings = (
        jax.ops.segment_sum(jnp.where(played, jnp.asarray(values, float), 0), batch.tasks, num_tasks)
        for values in (1, batch.lengths, batch.terminated)
    )
    by_task = {
        "NumEpisodes": counts,
        "EpisodeLength": lengths / counts,
        "TerminationRate": endings / counts,
        "Entropy": jnp.sum(batch.task_log_std + math.log(2 * math.pi * math.e) / 2, -1),
    }
    figures |= {f"Tasks/{name}/t={task}": values[task] for name, values in by_task.items() for task in range(num_tasks)}
    sound = (counts.sum() == played.sum(dtype=float)) & (valid.sum() == batch.lengths.sum(dtype=int))
    return EmbeddingFigures(
        {key: jnp.where(sound, value, jnp.nan) for key, value in figures.items()}, rewards, returns, valid
    )


def _surprise(x: jax.Array, mean: jax.Array, log_std: jax.Array) -> jax.Array:
    """Returns the negative log density of a diagonal Gaussian."""
    return jnp.sum(jnp.square((x - mean) * jnp.exp(-log_std)) / 2 + log_std + math.log(2 * math.pi) / 2, -1)


def _check(batch: EmbeddingEpisodes) -> None:
    if np.ndim(batch.rewards) != 2 or np.ndim(batch.actions) != 3 or np.ndim(batch.task_log_std) != 2:
        raise BadValue(
            "rewards must be [episode, step], actions [episode, step, action] and task_log_std [task, latent]."
        )
    (count, steps), (num_tasks, size) = np.shape(batch.rewards), np.shape(batch.task_log_std)
    action_shape = (count, steps, np.shape(batch.actions)[-1])
    wanted: dict[str, tuple[int, ...]] = dict.fromkeys(("lengths", "terminated", "tasks", "success"), (count,))
    wanted |= {"baselines": (count, steps), "actions": action_shape, "policy": action_shape}
    wanted |= {"encoder": (count, size), "inference": (count, steps, size)}
    wanted["latents"] = wanted["inference" if np.ndim(batch.latents) == 3 else "encoder"]
    for name, shape in wanted.items():
        if found := {np.shape(leaf) for leaf in jax.tree.leaves(getattr(batch, name))} - {shape}:
            raise BadValue(f"{name} must have the shape {shape}, got {found.pop()}.")
    for name, most in (("tasks", num_tasks - 1), ("lengths", steps)):
        values = getattr(batch, name)
        if not isinstance(values, jax.core.Tracer) and not 0 <= values.min() <= values.max() <= most:
            raise BadValue(f"{name} must be from 0 to {most}, got {values.min()} to {values.max()}.")
