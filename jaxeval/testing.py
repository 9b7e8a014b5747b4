"""Checks for your own environments and agents. Each returns None, or raises an error that names the fault."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Agent, Env, History, RandomAgent, Result, Step, evaluate
from jaxeval._errors import BadValue
from jaxeval._pools import Members, kinds_of

__all__ = ["check_agent", "check_env"]


def check_env(env: Env | Members, *, num_runs: int = 8, num_episodes: int = 2) -> None:
    """Plays random legal actions in every seat of `env`, or of each task in a pool.

    Beyond the shapes and dtypes that `evaluate` always checks, it requires that the methods are pure, that a seat
    which is to move has a legal action, and that rewards, metrics and observations are finite.

    Args:
        env: a game, or a pool of games.
        num_runs: the games to play side by side.
        num_episodes: those of each run.
    """
    opponents = RandomAgent() if _num_players(env) > 1 else None
    result = _play_checked(env, RandomAgent(), opponents, 0, num_runs, num_episodes)
    _require(result, _GAME_FAULTS, result.protocol.env)


def check_agent(
    env: Env | Members,
    agent: Agent | Members,
    opponents: Any = None,
    *,
    seat: int = 0,
    num_runs: int = 8,
    num_episodes: int = 3,
) -> None:
    """Plays `agent` in `seat` against `opponents`, who by default play at random.

    Beyond the shapes and dtypes that `evaluate` always checks, it requires that the methods are pure, that every
    action is legal, that memory and extras hold no NaN, and that `extend_summary` agrees with `summarize`.

    Args:
        env: the game.
        agent: the one to check.
        opponents: whoever fills the other seats. By default, random players.
        seat: the agent's.
        num_runs: the games to play side by side.
        num_episodes: those of each run.
    """
    if opponents is None and _num_players(env) > 1:
        opponents = RandomAgent()
    result = _play_checked(env, agent, opponents, seat, num_runs, num_episodes)
    _require(result, _AGENT_FAULTS, result.protocol.agent)
    if result.history is not None:
        _require_equal_summaries(agent, result.history)
    _require(result, _GAME_FAULTS, result.protocol.env)
    if result.invalid.any():
        raise BadValue(
            f"{result.protocol.agent} or an opponent played an action that is out of range, masked or not finite. "
            "Keep to timestep.action_space and timestep.legal_actions; NaN logits count as such an action."
        )


_GAME_FAULTS = {
    "stuck": "lets a seat move with no legal action. Allow at least one, or leave the seat out of to_move",
    "obs": "gave an observation that is not finite",
    "rewards": "gave a reward that is not finite",
    "metrics": "gave a metric that is not finite",
}
_AGENT_FAULTS = {"memory": "has NaN in its memory", "extras": "has NaN in the extras of its decision"}


def _num_players(env: Any) -> int:
    return getattr(kinds_of(env, "env")[0], "num_players", 1)


def _play_checked(env: Any, agent: Any, opponents: Any, seat: int, num_runs: int, num_episodes: int) -> Result:
    """Returns a result whose trajectory flags the faults of each step."""
    options: dict[str, Any] = {"seat": seat, "num_runs": num_runs, "num_episodes": num_episodes}
    options["return_history"] = _extends_summaries(agent)
    return evaluate(jax.random.key(0), env, agent, opponents, record=_faults, **options)


def _extends_summaries(agent: Any) -> bool:
    has_history = isinstance(agent, Agent) and agent.history_spec is not None
    return has_history and type(agent).extend_summary is not Agent.extend_summary


def _require_equal_summaries(agent: Any, history: History) -> None:
    """Takes a `[case, run]` history."""
    again = jax.vmap(jax.vmap(lambda one: one.summarized(agent.summarize)))(history)
    is_finished = np.asarray(history.visible & (history.age > 0))
    for extended, whole in zip(*map(jax.tree.leaves, (history.summaries, again.summaries)), strict=True):
        if not np.allclose(np.asarray(extended)[is_finished], np.asarray(whole)[is_finished], rtol=1e-3, atol=1e-3):
            raise BadValue(f"{type(agent).__name__}.extend_summary does not add up to what its summarize gives.")


def _faults(step: Step) -> dict[str, jax.Array]:
    def anywhere(test: Any, tree: Any) -> jax.Array:
        floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)]
        return jnp.any(jnp.array([jnp.any(test(leaf)) for leaf in floats], bool))

    masks = map(jax.tree.leaves, step.legal_actions)
    stuck = [step.acted[seat] & ~jnp.any(legal) for seat, parts in enumerate(masks) for legal in parts]
    return {
        "stuck": jnp.any(jnp.array(stuck, bool)),
        **{name: anywhere(lambda x: ~jnp.isfinite(x), getattr(step, name)) for name in ("obs", "rewards", "metrics")},
        **{name: anywhere(jnp.isnan, getattr(step, name)) for name in _AGENT_FAULTS},
    }


def _require(result: Result, faults: dict[str, str], culprit: str) -> None:
    for name, complaint in faults.items():
        places = np.argwhere(result.trajectory[name])
        if len(places):
            case, run, episode, step = places[0]
            raise BadValue(
                f"{culprit} {complaint}. It first happened in case {case}, run {run}, episode {episode}, step {step}; "
                f"to see it, evaluate with jax.random.key(0), num_runs={run + 1}, num_episodes={episode + 1} and "
                "record=True. Seats that you did not fill were played by RandomAgent."
            )
