"""`train`: its checks, and the loop on the host, with progress, evaluations on the way, and checkpoints."""

import contextlib
import dataclasses
import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from rich.console import Console
from rich.progress import Progress

from jaxeval import Result
from jaxeval._arguments import is_concrete, is_int, positive_int, runs_on_host
from jaxeval._errors import BadType, BadValue
from jaxeval._io.files import sole_writer
from jaxeval._pools import kinds_of, pooled
from jaxeval._tracing.checks import allowing_nans
from jaxeval._tracing.memo import JitForNow
from jaxeval._tracing.programs import call_as_it_is
from jaxeval.baselines import checkpoints
from jaxeval.baselines.descent import fresh_optimizer
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.ppo import PPO, identifies, rates_of
from jaxeval.baselines.update import Arena, Report, all_updates, is_evaluated, update

_SECONDS_BETWEEN_CHECKPOINTS = 10


class Trained(NamedTuple):
    """A trained agent, and a dict of figures for each update.

    A dict has `update`, the `steps` and `seconds` so far, the mean `reward` of an episode, and the losses. After an
    evaluation it also has `eval_reward`. An `EmbeddingAgent` adds garage's figures.

    From inside `jit` or `vmap`, the log is one dict of `[update]` arrays, without `seconds`. A figure is NaN at the
    updates that did not measure it.
    """

    agent: Learner
    log: Any


@allowing_nans()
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

    It works inside `jit` and `vmap`, over keys, agents, games and the rates of `ppo`. There it cannot raise for a bad
    value, such as an illegal action or a rate out of range: the weights are NaN, and so is the log from that update on.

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
        raise BadType("train takes one of the agents of jaxeval.baselines, which must not be greedy.")
    evaluate_every, ppo = positive_int("evaluate_every", evaluate_every), _one_setting(ppo)
    _check_history(agent, ppo)
    arena = _arena(env, opponents, seat)
    shapes = jax.eval_shape(lambda: arena.play(key, agent, ppo))
    if (count := len(shapes.cases) * ppo.num_runs) < ppo.num_minibatches:
        raise BadValue(f"An update has {count} runs, too few for {ppo.num_minibatches} minibatches. Raise num_runs.")
    arena = arena.replace(identity_sizes=_identity_sizes(agent, ppo, shapes))

    if runs_on_host(key, arena, agent, ppo):
        with sole_writer(checkpoint):
            try:
                return _train_on_host(key, arena, agent, ppo, evaluation, evaluate_every, checkpoint, progress)
            except KeyboardInterrupt as interrupt:
                if checkpoint is not None and Path(checkpoint).expanduser().exists():
                    interrupt.add_note(f"{checkpoint} is kept; the same training resumes from there.")
                raise
    if checkpoint is not None or progress:
        raise BadValue(
            "Inside jit or vmap, train is one compiled program, which can neither save a checkpoint nor show progress. "
            "Leave out checkpoint and progress, or call train in a Python loop."
        )
    training = functools.partial(all_updates, evaluation=evaluation, evaluate_every=evaluate_every)
    return Trained(*call_as_it_is(training, key, arena, agent, ppo))


def _train_on_host(
    key: jax.Array,
    arena: Arena,
    agent: Learner,
    ppo: PPO,
    evaluation: Callable[[Learner], Result] | None,
    evaluate_every: int,
    checkpoint: str | os.PathLike[str] | None,
    progress: bool,
) -> Trained:
    def first_row() -> dict[str, float]:
        return _checked_row(jax.device_get(update(key, arena, agent, optimizer, ppo, 0, jit)[2]), ppo, 0, 0)

    optimizer, jit = fresh_optimizer(agent), JitForNow(agent)
    log: list[dict[str, float]] = []
    if checkpoint is not None:
        identity = checkpoints.Identity.of(ppo, arena.play(key, agent, ppo))
        if Path(checkpoint).expanduser().exists():
            (agent, optimizer), log = checkpoints.resume(checkpoint, identity, (agent, optimizer), first_row)
    steps, seconds = (log[-1]["steps"], log[-1]["seconds"]) if log else (0, 0.0)
    started = saved = time.monotonic()

    bar = Progress(console=Console(stderr=True), disable=not progress)
    with bar if progress else contextlib.nullcontext():
        task = bar.add_task("Training", total=ppo.num_updates, completed=len(log))
        for index in range(len(log), ppo.num_updates):
            agent, optimizer, report = update(key, arena, agent, optimizer, ppo, index, jit)
            row = _checked_row(jax.device_get(report), ppo, index, steps)
            steps = row["steps"]
            if evaluation is not None and is_evaluated(index, ppo, evaluate_every):
                interval = evaluation(agent).interval()
                row["eval_reward"] = float(interval.estimate)
                if progress:
                    bar.console.print(f"update {index + 1}, {steps:,} steps: {interval}", markup=False, highlight=False)
            now = time.monotonic()
            log.append(row | {"seconds": seconds + now - started})
            if checkpoint is not None and (len(log) == ppo.num_updates or now - saved >= _SECONDS_BETWEEN_CHECKPOINTS):
                checkpoints.save(checkpoint, identity, (agent, optimizer), log)
                saved = now
            bar.update(task, advance=1, description=f"Training, reward {row['reward']:.3f}")
    return Trained(agent, log)


def _one_setting(ppo: PPO) -> PPO:
    if not isinstance(ppo, PPO):
        raise BadType(f"ppo must be a PPO, got {ppo!r}.")
    for name, rate in rates_of(ppo).items():
        if np.shape(rate):
            raise BadValue(
                f"PPO.{name} has shape {np.shape(rate)}, but train takes one value. Sweep with vmap: "
                f"jax.vmap(lambda value: train(..., dataclasses.replace(ppo, {name}=value)))(values)."
            )
    return dataclasses.replace(ppo)  # What jax.tree.map has made skipped the checks.


def _arena(env: Any, opponents: Any, seat: int | Literal["all"]) -> Arena:
    env, self_play = pooled(env, "env"), isinstance(opponents, str)
    if self_play and (opponents != "self" or kinds_of(env, "env")[0].num_players == 1):
        raise BadValue(f"opponents is a pool, 'self' for several players, or None for one. Got {opponents!r}.")
    if not isinstance(seat, str) and not is_int(seat):
        raise BadValue(f"train takes one seat or 'all', got {seat!r}. For a team, train with opponents='self'.")
    return Arena(env, None if self_play else pooled(opponents, "opponents"), seat, self_play)


def _check_history(agent: Learner, ppo: PPO) -> None:
    if agent.history_spec is not None and agent.history_spec.num_episodes < ppo.num_episodes:
        raise BadValue(
            f"A run of {ppo.num_episodes} episodes outlasts the agent's history of {agent.history_spec.num_episodes}. "
            "Lower PPO.num_episodes."
        )


def _identity_sizes(agent: Learner, ppo: PPO, shapes: Result) -> tuple[int, ...]:
    """Returns the classes to identify. If the pool has them, weights of 0 keep them, and so share the one program."""
    sizes = getattr(agent, "identity_sizes", ())
    needed = any(is_concrete(weight) and weight > 0 for weight in (ppo.identification_weight, ppo.bonus))
    if sizes and getattr(shapes.labels, "size", None) == len(shapes.cases) * len(sizes):
        return sizes if needed or not jnp.issubdtype(shapes.labels.dtype, jnp.floating) else ()
    if sizes and needed:
        raise BadValue(
            f"The agent identifies {len(sizes)} peers, so the pool needs labels with that many classes a member. "
            "Add them, or set identification_weight and bonus to 0."
        )
    return ()


def _checked_row(report: Report, ppo: PPO, index: int, steps_before: float) -> dict[str, float]:
    if report.invalid:
        raise BadValue(
            f"Update {index + 1} met an illegal action or a non-finite reward. "
            "Look for its source with check_env and check_agent of jaxeval.testing."
        )
    row = {"update": index + 1, "steps": steps_before + int(report.steps), "reward": float(report.reward)}
    row |= {name: float(loss) for name, loss in report.losses.items()}
    if not identifies(ppo):
        row.pop("identification_loss", None)
    if not report.finite:
        raise BadValue(
            f"Update {index + 1} gave losses or weights that are not finite: {row}. "
            "Check the pool's labels, or lower the learning rate."
        )
    return row | {name: float(figure) for name, figure in report.figures.items()}
