"""`jaxeval train`: trains a baseline on a suite."""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import numpy as np
import tyro

from jaxeval import HistorySpec, Pool, Result, baselines, evaluate
from jaxeval.baselines.learner import Learner
from jaxeval.cli.choices import key_of
from jaxeval.cli.outputs import check_path
from jaxeval.cli.suites import Suite, make_suite


def train(
    suite: Annotated[str, tyro.conf.arg(metavar="SUITE")],
    /,
    out: Path,
    agent: Literal["pace", "generalist", "recurrent"] = "pace",
    seed: int = 0,
    updates: int | None = None,
) -> None:
    """Train an agent on a suite's training pool. If it is stopped, the same command goes on where it was.

    Args:
        suite: as for run.
        out: the .npz file for the agent. Until it is written, OUT.checkpoint holds the progress.
        agent: the kind of agent.
        seed: the source of all randomness.
        updates: the updates of PPO, in place of the suite's usual number.
    """
    check_path("--out", out, (".npz",))
    chosen, (init_key, train_key, eval_key) = make_suite(suite, None), jax.random.split(key_of(seed), 3)
    if chosen.ppo is None:
        raise ValueError(f"{suite} has no training pool. Call jaxeval.baselines.train with partners of your own.")
    pool = chosen.pools["train"]()
    env, opponents = (pool, None) if chosen.env is None else (chosen.env, pool)
    ppo = chosen.ppo if updates is None else dataclasses.replace(chosen.ppo, num_updates=updates)

    def evaluation(current: Learner) -> Result:
        return evaluate(eval_key, env, current, opponents, num_episodes=chosen.episodes, num_runs=4 * ppo.num_runs)

    checkpoint = out.expanduser().with_name(f"{out.name}.checkpoint")
    trained, log = baselines.train(
        train_key,
        env,
        _untrained(agent, init_key, env, pool, chosen, ppo.num_episodes),
        opponents,
        ppo,
        evaluation=evaluation,
        evaluate_every=max(ppo.num_updates // 10, 1),
        checkpoint=checkpoint,
        progress=True,
    )
    words = ["jaxeval", "train", suite, "--agent", agent, "--seed", str(seed), "--updates", str(ppo.num_updates)]
    command = shlex.join([*words, "--out", out.name])
    origin = f"{command}: {log[-1]['steps']:,} steps in {log[-1]['seconds']:.0f} s on {jax.devices()[0].device_kind}"
    baselines.save_agent(out, trained, origin=origin)
    checkpoint.unlink()
    print(f"{origin}. Mean return on the training pool: {log[-1]['eval_reward']:.4f}")


def _untrained(kind: str, key: jax.Array, env: Any, pool: Pool, suite: Suite, num_episodes: int) -> Learner:
    widths = (suite.width,) * 2
    if kind == "generalist":
        return baselines.Generalist.create(key, env, widths=widths)
    if kind == "recurrent":
        return baselines.RecurrentGeneralist.create(key, env, widths=widths, state_size=suite.width)
    return baselines.PaceAgent.create(
        key,
        env,
        widths=widths,
        record_widths=widths,
        latent_widths=widths,
        history_spec=HistorySpec(num_episodes, record=suite.record),
        identity_sizes=tuple((np.reshape(pool.labels, (len(pool), -1)).max(0) + 1).tolist()),
    )
