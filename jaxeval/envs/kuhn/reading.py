"""Reads the twelve chances off any agent that has no memory."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Discrete, TimeStep
from jaxeval._errors import BadType, BadValue
from jaxeval.envs.kuhn.game import KuhnPoker, KuhnState, Stage
from jaxeval.envs.kuhn.strategies import Strategy

# By seat: where it may bet, and where it faces a bet.
_STAGES = ((Stage.DEAL, Stage.CHECK_BET), (Stage.CHECK, Stage.BET))
_DRAWS_TO_CHECK, _DRAWS_TO_ESTIMATE = 2**12, 2**20


def strategy_of(agent: Agent) -> Strategy:
    if not isinstance(agent, Agent):
        raise BadType(f"It takes an agent or a pool of them, got a {type(agent).__name__}.")
    return Strategy(*(_chances(agent._in_seat(seat), seat) for seat in range(2)))


def _chances(agent: Any, seat: int) -> np.ndarray:
    key, stages, cards = jax.random.key(0), np.repeat(_STAGES[seat], 3), np.tile(np.arange(3), 2)
    memory = agent.init(key, seat=seat) if "seat" in inspect.signature(agent.init).parameters else agent.init(key)
    if jax.tree.leaves(memory) or agent.history_spec is not None or agent.sees_state:
        raise BadValue(
            f"{type(agent).__name__} has a memory or a history, or sees the state, so it has no fixed chances. For a "
            "lower bound on its exploitability, use baselines.best_responses."
        )

    def decide(key: jax.Array, stage: jax.Array, card: jax.Array) -> Any:
        obs = KuhnPoker().observe(KuhnState(card, card, stage), seat)  # The other card is not shown.
        step = (stage == Stage.CHECK_BET).astype(jnp.int32)
        seen = TimeStep(
            obs, jnp.ones(2, bool), step - 1, jnp.float32(0), seat, step, jnp.int32(0), None, None, Discrete(2)
        )
        return agent.act(key, memory, seen)[0]

    def decisions(count: int) -> Any:
        """Returns `[draw, situation]` of them."""
        in_each = jax.vmap(decide, (None, 0, 0))
        return jax.device_get(jax.jit(jax.vmap(in_each, (0, None, None)))(jax.random.split(key, count), stages, cards))

    found = decisions(_DRAWS_TO_CHECK)
    if not np.isin(found.action, (0, 1)).all():
        raise BadValue(f"{type(agent).__name__} played an illegal action, which a policy also gives for NaN logits.")
    shares, logits = found.action.mean(0), found.extras.get("logits")
    if logits is not None and np.shape(logits) == (_DRAWS_TO_CHECK, 6, 2) and (logits == logits[0]).all():
        epsilon, best = getattr(agent, "epsilon", None), logits[0].argmax(1)
        is_greedy = epsilon is not None or getattr(agent, "greedy", False)
        chances = best + (epsilon or 0) * (0.5 - best) if is_greedy else np.asarray(jax.nn.softmax(logits[0]))[:, 1]
        if np.all(np.abs(shares - chances) <= 5 * np.sqrt((chances * (1 - chances) + 1e-3) / _DRAWS_TO_CHECK)):
            return np.asarray(chances, np.float32)
    return decisions(_DRAWS_TO_ESTIMATE).action.mean(0, np.float32)
