"""One update of PPO as a pure function, and a whole training as a scan of it."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Result
from jaxeval._arguments import is_concrete
from jaxeval._tracing.memo import JitForNow
from jaxeval.baselines.descent import descend, fresh_optimizer
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.ppo import PPO, identifies, in_range, rates_of, without_shaping
from jaxeval.baselines.runs import collect, prepare

_NUM_PADDINGS = 8  # Runs are padded to one of this many lengths, each of which compiles once.


class Arena(struct.PyTreeNode):
    """Where an agent trains, and with whom.

    Attributes:
        env: the game, or a pool of tasks.
        opponents: None in self-play.
        seat: the agent's.
        self_play: the current agent takes the other seats too.
        identity_sizes: the classes of each peer; none unless the agent guesses them and the pool has their labels.
    """

    env: Any
    opponents: Any
    seat: int | Literal["all"] = struct.field(pytree_node=False)
    self_play: bool = struct.field(pytree_node=False)
    identity_sizes: tuple[int, ...] = struct.field(pytree_node=False, default=())

    def play(self, key: jax.Array, agent: Learner, ppo: PPO) -> Result:
        return collect(key, self.env, agent, agent if self.self_play else self.opponents, self.seat, ppo)


class Report(NamedTuple):
    """What one update found. Each entry is one number.

    Attributes:
        steps: the agent's decisions.
        reward: the mean return of an episode.
        invalid: whether any episode was.
        finite: whether the reward, the losses and the new weights all are.
        losses: by name.
        figures: the agent's own, by name. They may be NaN in a sound update.
    """

    steps: jax.Array
    reward: jax.Array
    invalid: jax.Array
    finite: jax.Array
    losses: dict[str, jax.Array]
    figures: dict[str, jax.Array]


def update(
    key: jax.Array, arena: Arena, agent: Learner, optimizer: Any, ppo: PPO, index: jax.Array | int, jit: JitForNow
) -> tuple[Learner, Any, Report]:
    """Plays and learns once. `key` is that of the whole training, and `index` counts the updates before this one."""
    play_key, shuffle_key = jax.random.split(jax.random.fold_in(key, index))
    result = arena.play(play_key, agent, ppo)
    learning = without_shaping(ppo)  # It has been recorded, and another function would compile the rest anew.
    sizes = {"num_decisions": _padded_length(result), "identity_sizes": arena.identity_sizes}
    runs, figures = jit(prepare, agent, result, learning, index, **sizes)
    agent, optimizer, losses = jit(descend, shuffle_key, agent, optimizer, runs, learning, index)
    steps, reward, invalid, finite = _totals(result.lengths, result.returns, result.invalid, (losses, agent.params))
    return agent, optimizer, Report(steps, reward, invalid, finite, losses, figures)


def all_updates(
    key: jax.Array,
    arena: Arena,
    agent: Learner,
    ppo: PPO,
    evaluation: Callable[[Learner], Result] | None = None,
    evaluate_every: int = 1,
) -> tuple[Learner, dict[str, jax.Array]]:
    """Returns the trained agent and `[update]` figures. What would be an error outside a trace makes both NaN."""

    def step(carry: Any, index: jax.Array) -> tuple[Any, Any]:
        agent, optimizer = carry
        agent, optimizer, report = update(key, arena, agent, optimizer, ppo, index, JitForNow(agent))
        scores = {}
        if evaluation is not None:
            scores["eval_reward"] = jax.lax.cond(
                is_evaluated(index, ppo, evaluate_every),
                lambda: jnp.asarray(evaluation(agent).interval().estimate, float),
                lambda: jnp.asarray(jnp.nan, float),
            )
        return (agent, optimizer), (report, scores)

    indices = jnp.arange(ppo.num_updates)
    (agent, _), (reports, scores) = jax.lax.scan(step, (agent, fresh_optimizer(agent)), indices)
    sound = jnp.cumsum(reports.invalid | ~reports.finite) == 0
    for name, rate in rates_of(ppo).items():
        sound &= in_range(name, rate)
    if getattr(agent, "identity_sizes", ()) and not arena.identity_sizes:
        sound &= jnp.logical_not(identifies(ppo))

    steps = jnp.cumsum(reports.steps, dtype=float)  # A long training would overflow an int32.
    log = {"steps": steps, "reward": reports.reward} | reports.losses | reports.figures | scores
    if "identification_loss" in log:
        log["identification_loss"] = jnp.where(identifies(ppo), log["identification_loss"], jnp.nan)
    log = {name: jnp.where(sound, column, jnp.nan) for name, column in log.items()}
    params = jax.tree.map(lambda leaf: jnp.where(sound[-1], leaf, jnp.nan), agent.params)
    return agent.replace(params=params), {"update": indices + 1} | log


def is_evaluated(index: Any, ppo: PPO, evaluate_every: int) -> Any:
    return ((index + 1) % evaluate_every == 0) | (index + 1 == ppo.num_updates)


def _padded_length(result: Result) -> int:
    """Returns room for the decisions of any run. Padding changes only the rounding, but less of it is faster."""
    most = result.lengths.shape[2] * (result.trajectory.acted.shape[3] - 1)
    if not is_concrete(result.lengths):
        return most
    grain = math.ceil(most / _NUM_PADDINGS)
    return grain * max(math.ceil(np.asarray(result.lengths).sum(-1).max() / grain), 1)


@jax.jit
def _totals(
    lengths: jax.Array, returns: jax.Array, invalid: jax.Array, learnt: Any
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    reward = returns.mean()
    numbers = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves((reward, learnt))], dtype=float)
    return lengths.sum(), reward, invalid.any(), jnp.isfinite(numbers).all()
