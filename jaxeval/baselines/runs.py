"""The first half of an update: plays whole runs through `evaluate`, and packs them for learning."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import History, HistorySpec, Result, Step, evaluate
from jaxeval._errors import BadValue
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.ppo import PPO, identifies
from jaxeval.diagnostics import identification_bonus
from jaxeval.trajectory import fragments, gae

_EXTRAS = {"inputs", "drawn", "log_prob", "value", "identity"}
_UNUSED = dict.fromkeys(["obs", "actions", "memory", "opponent_memory", "opponent_extras"])


class Runs(struct.PyTreeNode):
    """Collected runs, with `[run, decision]` in front of each field but the last two, which have `[run]`."""

    valid: jax.Array
    inputs: Any
    legal_actions: Any
    drawn: jax.Array
    log_probs: jax.Array
    values: jax.Array
    advantages: jax.Array
    targets: jax.Array
    history: History | None
    labels: Any


def collect(key: jax.Array, env: Any, agent: Learner, opponents: Any, seat: Any, ppo: PPO) -> Result:
    """Plays the runs of one update. Of `ppo` it reads only static fields."""
    spec = agent.history_spec
    # One slot more than a run needs, so that its last episode does not clear the history that the loss reads.
    history = spec and HistorySpec(
        ppo.num_episodes + 1, record=spec.record, last_obs=spec.last_obs, last_episode_only=spec.last_episode_only
    )
    options: dict[str, Any] = {"num_episodes": ppo.num_episodes, "num_runs": ppo.num_runs, "seat": seat}
    record = functools.partial(_for_learning, ppo.shaping)
    return evaluate(key, env, agent, opponents, history=history, return_history=bool(spec), record=record, **options)


def _for_learning(shaping: Callable[[Step], jax.Array] | None, step: Step) -> Step:
    """Picks what to record."""
    metrics = {} if shaping is None else {"shaping": jnp.asarray(shaping(step), float)}
    if metrics and metrics["shaping"].shape:
        raise BadValue(f"PPO.shaping must return one number, got shape {metrics['shaping'].shape}. Sum it.")
    extras = {name: step.extras[name] for name in step.extras.keys() & _EXTRAS}
    return step.replace(state=None, extras=extras, metrics=metrics, **_UNUSED)


@functools.partial(jax.jit, static_argnames=("num_decisions", "identity_sizes"))
def prepare(
    agent: Learner, result: Result, ppo: PPO, update: Any, num_decisions: int, identity_sizes: tuple[int, ...]
) -> tuple[Runs, dict[str, jax.Array]]:
    """Packs the decisions of each run into `num_decisions` slots, with their advantages. Also returns log figures."""
    by_seat = result.by_seat().values() if len(result.cases.seats) > 1 else [result]
    parts, figures = zip(
        *(_of_one_seat(agent, part, ppo, update, num_decisions, identity_sizes) for part in by_seat), strict=True
    )
    runs = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts)
    advantages = (runs.advantages - runs.advantages.mean(where=runs.valid)) / (
        runs.advantages.std(where=runs.valid) + 1e-5
    )
    return runs.replace(advantages=advantages), figures[0]


def _of_one_seat(
    agent: Learner, result: Result, ppo: PPO, update: Any, num_decisions: int, identity_sizes: tuple[int, ...]
) -> tuple[Runs, dict[str, jax.Array]]:
    steps = result.trajectory
    if "shaping" in result.trajectory.metrics:
        # Added before packing, so that a seat also gets what is paid while others move.
        shaping = _remaining(update, ppo.shaping_updates or ppo.num_updates) * steps.metrics["shaping"]
        result = result.replace(trajectory=steps.replace(rewards=steps.rewards + shaping[..., None]))
    counts, slots = result.lengths.sum(-1).reshape(-1, 1), jnp.arange(num_decisions)[None]
    valid = slots < counts
    rows = jnp.where(valid, jnp.cumsum(counts, 0) - counts + slots, 0)
    batch = fragments(result, {}).batches["agent"].take(0).take(rows)
    history = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), result.history)
    if history is not None:
        history = history.replace(spec=dataclasses.replace(history.spec, last_episode_only=False), summaries=())
    drawn, values = batch["drawn"], batch["value"]
    inputs, rewards, figures = agent._review(
        result, batch["inputs"], drawn, batch["rewards"], values / ppo.reward_scale, ppo.discount
    )
    labels = None
    if identity_sizes:
        labels = jnp.repeat(result.labels.reshape(len(result.returns), -1), ppo.num_runs, 0)
        labels = jnp.where(identifies(ppo), labels, 0)  # Unused ones may be out of range, and 0 times NaN is NaN.
        bonus = identification_bonus(
            batch["identity"][:, None], labels, valid[:, None], sizes=identity_sizes, mode=ppo.bonus_mode
        )
        share = _remaining(update, ppo.bonus_updates or ppo.num_updates)
        rewards = bonus.added_to(rewards[:, None], jnp.where(share > 0, ppo.bonus * share, 0))[:, 0]
    advantages, targets = gae(
        ppo.reward_scale * rewards, values, valid=valid, discount=ppo.discount, gae_lambda=ppo.gae_lambda
    )
    legal = None if steps.legal_actions[result.seats[0]] is None else batch["legal_actions"]
    runs = Runs(valid, inputs, legal, drawn, batch["log_prob"], values, advantages, targets, history, labels)
    return runs, figures


def _remaining(update: Any, num_updates: int) -> jax.Array:
    return jnp.maximum(1 - update / num_updates, 0)
