"""`jaxeval train`: trains a baseline on a suite."""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import numpy as np
import tyro

from jaxeval import HistorySpec, Result, baselines, evaluate
from jaxeval._errors import BadValue
from jaxeval._io.loggers import write_lines
from jaxeval.baselines.learner import Learner
from jaxeval.cli.choices import key_of
from jaxeval.cli.outputs import check_path
from jaxeval.cli.suite import Suite
from jaxeval.cli.suites import make_suite


def train(
    suite: Annotated[str, tyro.conf.arg(metavar="SUITE")],
    /,
    out: Path,
    agent: Literal["pace", "generalist", "recurrent", "embedding"] | None = None,
    layout: str | None = None,
    seed: int = 0,
    updates: int | None = None,
    log: Path | None = None,
) -> None:
    """Train an agent on a suite. If it is stopped, the same command resumes where it was.

    Args:
        suite: as for run. The agent meets its training pool; in overcooked, it plays with itself.
        out: the .npz file for the agent. Until it is written, OUT.checkpoint holds the progress.
        agent: the kind of agent. By default pace; generalist for overcooked, and embedding for point.
        layout: as for run.
        seed: the source of all randomness.
        updates: the updates of PPO, in place of the suite's usual number. Its schedules scale to match.
        log: a .jsonl file for the figures of every update.
    """
    check_path("--out", out, (".npz",), holds="agent")
    check_path("--log", log, (".jsonl",))
    chosen, (init_key, train_key, eval_key) = make_suite(suite, layout), jax.random.split(key_of(seed), 3)
    recipe, kind = chosen.recipe, agent or chosen.recipe.agent
    pool = None if recipe.self_play else chosen.pools["train" if "train" in chosen.pools else "tasks"]()
    env: Any = pool if chosen.env is None else chosen.env
    opponents = None if chosen.env is None else pool
    ppo = dataclasses.replace(recipe.ppo, **recipe.generalist) if kind == "generalist" else recipe.ppo
    ppo = ppo if updates is None else _with_updates(ppo, updates)
    seat: Any = "all" if recipe.self_play else 0

    def evaluation(current: Learner) -> Result:
        others: Any = "self" if recipe.self_play else opponents
        return evaluate(eval_key, env, current, others, num_episodes=chosen.episodes, num_runs=4 * ppo.num_runs)

    checkpoint = out.expanduser().with_name(f"{out.name}.checkpoint")
    trained, rows = baselines.train(
        train_key,
        env,
        _untrained(kind, init_key, env, getattr(pool, "labels", None), chosen),
        "self" if recipe.self_play else opponents,
        ppo,
        seat=seat,
        evaluation=evaluation,
        evaluate_every=max(ppo.num_updates // 10, 1),
        checkpoint=checkpoint,
        progress=True,
    )
    words = [suite, *(["--layout", Path(layout).name] if layout else []), "--agent", kind, "--seed", str(seed)]
    command = shlex.join(["jaxeval", "train", *words, "--updates", str(ppo.num_updates), "--out", out.name])
    origin = f"{command}: {rows[-1]['steps']:,} steps in {rows[-1]['seconds']:.0f} s on {jax.devices()[0].device_kind}"
    baselines.save_agent(out, trained, origin=origin)
    if log is not None:
        write_lines(log, rows)
    checkpoint.unlink()
    print(f"{origin}. Mean return where it was trained: {rows[-1]['eval_reward']:.4f}")


def _with_updates(ppo: baselines.PPO, updates: int) -> baselines.PPO:
    if updates < 1:
        raise BadValue(f"--updates must be at least 1, got {updates}.")
    factor = updates / ppo.num_updates
    return dataclasses.replace(
        ppo,
        num_updates=updates,
        bonus_updates=ppo.bonus_updates and max(round(factor * ppo.bonus_updates), 1),
        shaping_updates=ppo.shaping_updates and max(round(factor * ppo.shaping_updates), 1),
        warm_up_updates=round(factor * ppo.warm_up_updates),
    )


def _untrained(kind: str, key: jax.Array, env: Any, labels: Any, suite: Suite) -> Learner:
    recipe = suite.recipe
    widths = (recipe.width,) * 2
    if kind == "generalist":
        return baselines.Generalist.create(key, env, widths=widths)
    if kind == "recurrent":
        return baselines.RecurrentGeneralist.create(key, env, widths=widths, state_size=recipe.width)
    if kind == "embedding":
        return baselines.EmbeddingAgent.create(key, env, widths=widths, activation="tanh")
    if labels is None:
        raise BadValue(
            "Without a labelled pool, as in self-play, a PACE agent has nobody to identify. "
            "Use --agent generalist or recurrent."
        )
    fields: dict[str, Any] = dict.fromkeys(("widths", "record_widths", "latent_widths"), widths) | {
        "history_spec": HistorySpec(recipe.ppo.num_episodes, record=suite.record),
        "identity_sizes": tuple((np.reshape(labels, (len(labels), -1)).max(0) + 1).tolist()),
        **recipe.pace,
    }
    return baselines.PaceAgent.create(key, env, **fields)
