"""The second half of an update: PPO's losses, and Adam's steps down them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxeval._tracing.checks import without_checks
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.networks import log_prob_and_entropy
from jaxeval.baselines.ppo import PPO, identifies
from jaxeval.baselines.runs import Runs
from jaxeval.diagnostics import identification_loss

_CONTEXT_BLOCKS = ("record", "latent", "identity")


def losses(agent: Learner, runs: Runs, ppo: PPO) -> dict[str, jax.Array]:
    outputs = jax.vmap(agent._replay)(runs.inputs, runs.history)
    log_probs, entropy = log_prob_and_entropy(outputs.policy, runs.drawn, runs.legal_actions)
    ratio = jnp.exp(jnp.where(runs.valid, log_probs - runs.log_probs, 0))
    gain = jnp.minimum(ratio * runs.advantages, jnp.clip(ratio, 1 - ppo.clip, 1 + ppo.clip) * runs.advantages)
    values = agent._value(outputs)
    held = runs.values + jnp.clip(values - runs.values, -ppo.value_clip, ppo.value_clip)
    error = jnp.maximum(jnp.square(values - runs.targets), jnp.square(held - runs.targets))
    terms = {"policy_loss": -gain, "value_loss": error / 2, "entropy": entropy}
    if outputs.auxiliary_loss is not None:
        terms["auxiliary_loss"] = outputs.auxiliary_loss
    count = jnp.maximum(runs.valid.sum(), 1)
    found = {name: term.sum(where=runs.valid) / count.astype(term.dtype) for name, term in terms.items()}
    if runs.labels is not None and outputs.identity is not None:
        logits, sizes = outputs.identity[:, None], agent.identity_sizes  # type: ignore[attr-defined]
        found["identification_loss"] = identification_loss(logits, runs.labels, runs.valid[:, None], sizes=sizes)
    return found


def fresh_optimizer(agent: Learner) -> dict[str, Any]:
    """Returns Adam's state for each block, so that a block that waits out the warm-up does not count its steps."""
    return {name: optax.scale_by_adam().init(block) for name, block in agent.params.items()}


@jax.jit
def descend(
    key: jax.Array, agent: Learner, optimizer: dict[str, Any], runs: Runs, ppo: PPO, update: jax.Array | int
) -> tuple[Learner, dict[str, Any], dict[str, jax.Array]]:
    """Returns the agent and Adam's state after all epochs, and the mean losses."""
    warming_up = (update < ppo.warm_up_updates) & (runs.labels is not None) & identifies(ppo)
    remaining = 1 - float(ppo.anneal) * (update / ppo.num_updates)
    rate, entropy_weight = ppo.learning_rate * remaining, ppo.entropy_weight * remaining

    def objective(params: Any, minibatch: Runs) -> tuple[jax.Array, dict[str, jax.Array]]:
        terms = losses(agent.replace(params=params), minibatch, ppo)
        control = terms["policy_loss"] + ppo.value_weight * terms["value_loss"] - entropy_weight * terms["entropy"]
        guessing = ppo.identification_weight * terms.get("identification_loss", 0)
        return jnp.where(warming_up, 0, control) + guessing + terms.get("auxiliary_loss", 0), terms

    def step(carry: Any, chosen: jax.Array) -> tuple[Any, dict[str, jax.Array]]:
        params, states = map(dict, carry)
        gradients, terms = jax.grad(objective, has_aux=True)(params, jax.tree.map(lambda leaf: leaf[chosen], runs))
        gradients, _ = optax.clip_by_global_norm(ppo.max_grad_norm).update(gradients, optax.EmptyState())
        for name in params:
            with without_checks():
                direction, state = optax.scale_by_adam().update(gradients[name], states[name])
            params[name] = jax.tree.map(lambda weight, change: weight - rate * change, params[name], direction)
            waits = warming_up & (name not in _CONTEXT_BLOCKS)  # Its gradient is zero, so its weights stay.
            states[name] = jax.tree.map(functools.partial(jnp.where, waits), states[name], state)
        return (params, states), terms

    count = len(runs.valid)
    orders = jax.vmap(lambda key: jax.random.permutation(key, count))(jax.random.split(key, ppo.num_epochs))
    minibatches = orders[:, : count - count % ppo.num_minibatches].reshape(ppo.num_epochs * ppo.num_minibatches, -1)
    (params, optimizer), terms = jax.lax.scan(step, (agent.params, optimizer), minibatches)
    return agent.replace(params=params), optimizer, jax.tree.map(jnp.mean, terms)
