"""One update of PPO on whole runs: collect them through `evaluate`, then descend."""

import dataclasses
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from flax import struct

from jaxeval import History, HistorySpec, Result, Step, evaluate
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.networks import log_prob_and_entropy
from jaxeval.diagnostics import identification_bonus, identification_loss
from jaxeval.trajectory import fragments, gae

_CONTEXT_BLOCKS = ("record", "latent", "identity")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PPO:
    """The settings of training. A run is one meta-episode: value flows across its episodes, and ends with the last.

    Attributes:
        num_updates: the rounds of collecting and descending.
        num_episodes: the episodes of a run.
        num_runs: the runs of each case in an update.
        epochs: the passes over those runs.
        minibatches: the steps of a pass. Each takes whole runs.
        learning_rate: Adam's, at first.
        anneal: whether it and the weight of the entropy fall linearly to 0.
        discount: per decision.
        gae_lambda: the decay of the advantage.
        clip: the limit on the change of the probability ratio.
        value_clip: likewise, of the value.
        value_weight: the weight of the critic's loss.
        entropy_weight: the weight of the entropy bonus.
        identification_weight: the weight of the loss for guessing the pool's labels, if the agent guesses.
        max_grad_norm: the limit on the global norm of the gradient.
        bonus: the coefficient of the identification reward, at first.
        bonus_mode: as for `diagnostics.identification_bonus`.
        bonus_updates: the updates over which that coefficient falls to 0.
        warm_up_updates: the first updates, which train only the encoder and the identification head.
    """

    num_updates: int
    num_episodes: int
    num_runs: int
    epochs: int = 4
    minibatches: int = 8
    learning_rate: float = 1e-3
    anneal: bool = True
    discount: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    value_clip: float = math.inf
    value_weight: float = 0.5
    entropy_weight: float = 0.01
    identification_weight: float = 1.0
    max_grad_norm: float = 2.0
    bonus: float = 0.0
    bonus_mode: Literal["full", "diff", "max_full", "max_diff"] = "full"
    bonus_updates: int = 1
    warm_up_updates: int = 0

    def __post_init__(self) -> None:
        counts = ("num_updates", "num_episodes", "num_runs", "epochs", "minibatches", "bonus_updates")
        for name, value in dataclasses.asdict(self).items():
            if name in counts and (not isinstance(value, int) or value < 1):
                raise ValueError(f"PPO.{name} must be a positive integer, got {value!r}.")
            most = 1 if name in ("discount", "gae_lambda") else math.inf
            if name != "bonus_mode" and not 0 <= value <= most:
                raise ValueError(f"PPO.{name} must be from 0 to {most}, got {value!r}.")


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


def collect(key: jax.Array, env: Any, agent: Learner, opponents: Any, seat: int, ppo: PPO) -> Result:
    spec = agent.history_spec
    # One slot more than a run needs, so that its last episode does not clear the history that the loss reads.
    history = spec and HistorySpec(
        ppo.num_episodes + 1, record=spec.record, last_obs=spec.last_obs, last_episode_only=spec.last_episode_only
    )
    options: dict[str, Any] = {"num_episodes": ppo.num_episodes, "num_runs": ppo.num_runs, "seat": seat}
    return evaluate(
        key, env, agent, opponents, history=history, return_history=bool(spec), record=_for_learning, **options
    )


def _for_learning(step: Step) -> Step:
    extras = {
        name: step.extras[name] for name in step.extras.keys() & {"inputs", "drawn", "log_prob", "value", "identity"}
    }
    unused = dict.fromkeys(["state", "obs", "actions", "metrics", "memory", "opponent_memory", "opponent_extras"])
    return step.replace(extras=extras, **unused)


@jax.jit(static_argnames=("num_decisions", "identity_sizes"))
def prepare(result: Result, ppo: PPO, update: jax.Array, num_decisions: int, identity_sizes: tuple[int, ...]) -> Runs:
    """Packs the decisions of each run into `num_decisions` slots, and adds the bonus and the advantages."""
    counts, slots = result.lengths.sum(-1).reshape(-1, 1), jnp.arange(num_decisions)
    valid = slots < counts
    batch = (
        fragments(result, {}).batches["agent"].take(0).take(jnp.where(valid, jnp.cumsum(counts, 0) - counts + slots, 0))
    )
    rewards, labels = batch["rewards"], None
    if identity_sizes:
        labels = jnp.repeat(result.labels.reshape(len(result.returns), -1), ppo.num_runs, 0)
        bonus = identification_bonus(
            batch["identity"][:, None], labels, valid[:, None], sizes=identity_sizes, mode=ppo.bonus_mode
        )
        share = jnp.maximum(1 - update / ppo.bonus_updates, 0)
        rewards = bonus.added_to(rewards[:, None], jnp.where(share > 0, ppo.bonus * share, 0))[:, 0]
    advantages, targets = gae(rewards, batch["value"], valid=valid, discount=ppo.discount, gae_lambda=ppo.gae_lambda)
    advantages = (advantages - advantages.mean(where=valid)) / (advantages.std(where=valid) + 1e-5)
    history = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), result.history)
    if history is not None:
        history = history.replace(spec=dataclasses.replace(history.spec, last_episode_only=False), summaries=())
    legal = None if result.trajectory.legal_actions[result.seats[0]] is None else batch["legal_actions"]
    return Runs(
        valid,
        batch["inputs"],
        legal,
        batch["drawn"],
        batch["log_prob"],
        batch["value"],
        advantages,
        targets,
        history,
        labels,
    )


def losses(agent: Learner, runs: Runs, ppo: PPO) -> dict[str, jax.Array]:
    outputs = jax.vmap(agent.replay)(runs.inputs, runs.history)
    log_probs, entropy = log_prob_and_entropy(outputs.policy, runs.drawn, runs.legal_actions)
    ratio = jnp.exp(jnp.where(runs.valid, log_probs - runs.log_probs, 0))
    gain = jnp.minimum(ratio * runs.advantages, jnp.clip(ratio, 1 - ppo.clip, 1 + ppo.clip) * runs.advantages)
    held = runs.values + jnp.clip(outputs.value - runs.values, -ppo.value_clip, ppo.value_clip)
    error = jnp.maximum(jnp.square(outputs.value - runs.targets), jnp.square(held - runs.targets))
    terms = {"policy_loss": -gain, "value_loss": error / 2, "entropy": entropy}
    found = {name: term.sum(where=runs.valid) / jnp.maximum(runs.valid.sum(), 1) for name, term in terms.items()}
    if runs.labels is not None and outputs.identity is not None:
        logits, sizes = outputs.identity[:, None], agent.identity_sizes  # type: ignore[attr-defined]
        found["identification_loss"] = identification_loss(logits, runs.labels, runs.valid[:, None], sizes=sizes)
    return found


def fresh_optimizer(agent: Learner) -> dict[str, Any]:
    """Returns Adam's state for each block, so that a block that waits out the warm-up does not count its steps."""
    return {name: optax.scale_by_adam().init(block) for name, block in agent.params.items()}


@jax.jit
def descend(
    key: jax.Array, agent: Learner, optimizer: dict[str, Any], runs: Runs, ppo: PPO, update: jax.Array
) -> tuple[Learner, dict[str, Any], dict[str, jax.Array]]:
    """Returns the agent and Adam's state after all epochs, and the mean losses."""
    warming_up = (update < ppo.warm_up_updates) & (runs.labels is not None)
    remaining = 1 - ppo.anneal * update / ppo.num_updates
    rate, entropy_weight = ppo.learning_rate * remaining, ppo.entropy_weight * remaining

    def objective(params: Any, minibatch: Runs) -> tuple[jax.Array, dict[str, jax.Array]]:
        terms = losses(agent.replace(params=params), minibatch, ppo)
        control = terms["policy_loss"] + ppo.value_weight * terms["value_loss"] - entropy_weight * terms["entropy"]
        return jnp.where(warming_up, 0, control) + ppo.identification_weight * terms.get(
            "identification_loss", 0
        ), terms

    def step(carry: Any, chosen: jax.Array) -> tuple[Any, dict[str, jax.Array]]:
        params, states = map(dict, carry)
        gradients, terms = jax.grad(objective, has_aux=True)(params, jax.tree.map(lambda leaf: leaf[chosen], runs))
        gradients, _ = optax.clip_by_global_norm(ppo.max_grad_norm).update(gradients, optax.EmptyState())
        for name in params:
            direction, state = optax.scale_by_adam().update(gradients[name], states[name])
            params[name] = optax.tree.add_scale(params[name], -rate, direction)
            waits = warming_up & (name not in _CONTEXT_BLOCKS)  # Its gradient is zero, so its weights stay.
            states[name] = optax.tree.where(waits, states[name], state)
        return (params, states), terms

    count = len(runs.valid)
    orders = jax.vmap(lambda key: jax.random.permutation(key, count))(jax.random.split(key, ppo.epochs))
    minibatches = orders[:, : count - count % ppo.minibatches].reshape(ppo.epochs * ppo.minibatches, -1)
    (params, optimizer), terms = jax.lax.scan(step, (agent.params, optimizer), minibatches)
    return agent.replace(params=params), optimizer, jax.tree.map(jnp.mean, terms)
