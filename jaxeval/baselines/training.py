"""The training loop: updates, progress, evaluations on the way, and checkpoints."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from rich.console import Console
from rich.progress import Progress

from jaxeval import Pool, Result
from jaxeval._io import archive
from jaxeval._io.fingerprints import fingerprint
from jaxeval.baselines.descent import descend, fresh_optimizer
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.ppo import PPO
from jaxeval.baselines.runs import collect, prepare

_CHECKPOINT = archive.Format("checkpoint", {})
_SECONDS_BETWEEN_CHECKPOINTS = 10
_NUM_PADDINGS = 8  # Runs are padded to one of this many lengths, each of which compiles once.


class Trained(NamedTuple):
    """A trained agent, and a dict of figures for each update.

    A dict has `update`, the `steps` and `seconds` so far, the mean `reward` of an episode, and the losses. After an
    evaluation it also has `eval_reward`. An `EmbeddingAgent` adds garage's figures.
    """

    agent: Learner
    log: list[dict[str, float]]


def train(
    key: jax.Array,
    env: Any,
    agent: Learner,
    opponents: Any,
    ppo: PPO,
    *,
    seat: int | Literal["all"] = 0,
    evaluation: Callable[[Learner], Result] | None = None,
    evaluate_every: int = 50,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Trained:
    """Trains `agent` with PPO. `env`, `opponents` and `seat` are as for `evaluate`.

    Args:
        key: the source of all randomness.
        env: the game, or a pool of tasks.
        agent: where to start from. If it identifies peers, the pool's labels are their classes.
        opponents: the training pool; "self" for copies of the current agent; or None for a one-player game.
        ppo: the settings.
        seat: the agent's seat, or "all" if the seats have the same observations and actions.
        evaluation: evaluates the current agent, after every `evaluate_every` updates and after the last.
        evaluate_every: see `evaluation`.
        checkpoint: a file to save to every few seconds. If it exists, training goes on from it, and ends with the
            same weights as if it had never stopped.
        progress: shows a bar and the evaluations on standard error.
    """
    if not isinstance(agent, Learner) or agent.greedy:
        raise TypeError("train takes one of the agents of jaxeval.baselines, which must not be greedy.")
    if not isinstance(evaluate_every, int) or evaluate_every < 1:
        raise ValueError(f"evaluate_every must be a positive integer, got {evaluate_every!r}.")

    def play(key: jax.Array, current: Learner) -> Result:
        return collect(key, env, current, _opponents_of(current, opponents, env), seat, ppo)

    first_play, settings = functools.partial(play, key, agent), (key, env, agent, opponents, seat, ppo)
    sizes, optimizer = _identity_sizes(agent, ppo, jax.eval_shape(first_play)), fresh_optimizer(agent)
    identity = "" if checkpoint is None else fingerprint(first_play, *settings)
    log: list[dict[str, float]] = []
    if checkpoint is not None and Path(checkpoint).expanduser().exists():
        agent, optimizer, log = _resume(checkpoint, identity, agent, optimizer)
    steps, seconds = (log[-1]["steps"], log[-1]["seconds"]) if log else (0, 0.0)
    started = saved = time.monotonic()

    bar = Progress(console=Console(stderr=True), disable=not progress)
    with bar if progress else contextlib.nullcontext():
        task = bar.add_task("Training", total=ppo.num_updates, completed=len(log))
        for update in range(len(log), ppo.num_updates):
            play_key, shuffle_key = jax.random.split(jax.random.fold_in(key, update))
            result = play(play_key, agent)
            counts = _decisions(result, update)
            grain = math.ceil(ppo.num_episodes * (result.trajectory.acted.shape[3] - 1) / _NUM_PADDINGS)
            runs, figures = prepare(agent, result, ppo, update, grain * max(math.ceil(counts.max() / grain), 1), sizes)
            agent, optimizer, terms = descend(shuffle_key, agent, optimizer, runs, ppo, update)

            steps, is_last = steps + int(counts.sum()), update + 1 == ppo.num_updates
            row = {"update": update + 1, "steps": steps, "reward": float(np.mean(result.returns))}
            row |= {name: float(term) for name, term in terms.items()}
            if not all(map(math.isfinite, row.values())):
                raise ValueError(
                    f"Update {update + 1} gave {row}. Check the pool's labels, or lower the learning rate."
                )
            row |= {name: float(figure) for name, figure in jax.device_get(figures).items()}
            if evaluation is not None and (is_last or (update + 1) % evaluate_every == 0):
                interval = evaluation(agent).interval()
                row["eval_reward"] = float(interval.estimate)
                if progress:
                    bar.console.print(
                        f"update {update + 1}, {steps:,} steps: {interval}", markup=False, highlight=False
                    )
            now = time.monotonic()
            log.append(row | {"seconds": seconds + now - started})
            if checkpoint is not None and (is_last or now - saved >= _SECONDS_BETWEEN_CHECKPOINTS):
                state = {"identity": identity, "leaves": jax.tree.leaves((agent, optimizer)), "log": log}
                archive.write(checkpoint, _CHECKPOINT, state)
                saved = now
            bar.update(task, advance=1, description=f"Training, reward {row['reward']:.3f}")
    return Trained(agent, log)


def _opponents_of(agent: Learner, opponents: Any, env: Any) -> Any:
    if not isinstance(opponents, str):
        return opponents
    if opponents != "self" or (env.kinds[0] if isinstance(env, Pool) else env).num_players == 1:
        raise ValueError(f"opponents is a pool, 'self' for several players, or None for one. Got {opponents!r}.")
    return agent


def _identity_sizes(agent: Learner, ppo: PPO, shapes: Result) -> tuple[int, ...]:
    """Checks the settings against the shapes of a collection. Returns the classes to identify, if any."""
    if (count := len(shapes.cases) * ppo.num_runs) < ppo.num_minibatches:
        raise ValueError(f"An update has {count} runs, too few for {ppo.num_minibatches} minibatches. Raise num_runs.")
    if agent.history_spec is not None and agent.history_spec.num_episodes < ppo.num_episodes:
        raise ValueError(
            f"A run of {ppo.num_episodes} episodes outlasts the agent's history of {agent.history_spec.num_episodes}. "
            "Lower PPO.num_episodes."
        )
    sizes = getattr(agent, "identity_sizes", ()) if ppo.identification_weight or ppo.bonus else ()
    if sizes and getattr(shapes.labels, "size", None) != len(shapes.cases) * len(sizes):
        raise ValueError(
            f"The agent identifies {len(sizes)} peers, so the pool needs labels with that many classes a member. "
            "Add them, or set identification_weight and bonus to 0."
        )
    return sizes


def _decisions(result: Result, update: int) -> np.ndarray:
    if np.any(result.invalid):
        raise ValueError(f"Update {update + 1} met an illegal action or a non-finite reward. Try jaxeval.testing.")
    return np.asarray(result.lengths).sum(-1)


def _resume(path: Any, identity: str, agent: Learner, optimizer: Any) -> tuple[Learner, Any, list[dict[str, float]]]:
    state = archive.read(path, _CHECKPOINT, lambda state: state["identity"])
    if state["identity"] != identity:
        raise ValueError(
            f"{path} is from training with other settings or code. Use those, or delete it to start afresh."
        )
    agent, optimizer = jax.tree.unflatten(jax.tree.structure((agent, optimizer)), state["leaves"])
    return agent, optimizer, state["log"]
