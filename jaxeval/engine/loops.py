"""What one compiled loop holds and gives, and so which driver and which batches suit it."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval.core import trees
from jaxeval.core.switching import Schedule
from jaxeval.core.trees import PyTree, Shapes
from jaxeval.engine import tuning
from jaxeval.engine.job import Job
from jaxeval.engine.lane import Lane
from jaxeval.engine.sharing import joined, weight_bytes


class BatchSize(NamedTuple):
    """The cases of a batch, the runs of each case, and the lanes that play those runs."""

    num_cases: int
    num_runs: int
    num_lanes: int


@dataclasses.dataclass(frozen=True)
class Loop:
    """One compiled loop.

    Attributes:
        cohorts: the indices of those that it plays.
        driver: its name in `DRIVERS`.
        entries: what one episode adds to the result.
        run_entries: what a whole run adds.
        kept: what outlives an episode; None if nothing does.
        held_bytes: what a game holds from step to step.
        passing_bytes: what it needs beside that within a step.
        weight_bytes: what a case fetches.
        max_steps: the game's.
        costs: the device's.
    """

    cohorts: tuple[int, ...]
    driver: str
    entries: Shapes
    run_entries: Shapes
    kept: Shapes
    held_bytes: int
    passing_bytes: int
    weight_bytes: int
    max_steps: int
    costs: tuning.Costs

    def batch(self, cohort_sizes: list[int], num_runs: int, num_episodes: int, batch_size: int) -> BatchSize:
        """Returns the size of the batches of a piece that has so many cases of each cohort, runs and episodes."""
        num_cases = max(cohort_sizes)
        num_lanes = runs_each = _even_size(num_runs, batch_size)
        if self.driver == "streaming":
            all_lanes = max(num_cases * num_runs * num_episodes // tuning.EPISODES_PER_LANE, self.costs.fewest_lanes)
            num_units = num_runs * num_episodes if self.kept is None else num_runs
            num_lanes = min(math.ceil(min(all_lanes, batch_size) / num_cases), num_units)
            runs_each = _even_size(num_runs, max(num_lanes * tuning.MOST_EPISODES_PER_LANE // num_episodes, num_lanes))
        most_cases = batch_size // num_lanes
        if len(cohort_sizes) == 1:
            return BatchSize(_even_size(num_cases, most_cases), runs_each, num_lanes)
        # Cohorts of different sizes need batches of one size. Small ones waste time on steps, large ones on padding.
        most_cases = min(most_cases, num_cases, max(tuning.MOST_FETCHED_BYTES // max(self.weight_bytes, 1), 1))
        lengths = np.arange(1, most_cases + 1)
        num_batches = np.ceil(np.array(cohort_sizes)[:, None] / lengths).sum(0)
        costs = num_batches * (lengths * num_lanes + tuning.GAMES_THAT_A_BATCH_COSTS)
        return BatchSize(int(lengths[costs.argmin()]), runs_each, num_lanes)

    def game_bytes(self, num_episodes: int) -> int:
        return self.held_bytes + num_episodes * trees.num_bytes(self.entries) + trees.num_bytes(self.run_entries)

    @property
    def work_per_episode(self) -> float:
        return self.max_steps * max(self.passing_bytes, tuning.LEAST_BYTES_PER_STEP) / self.costs.speed


def loop_of(job: Job, cohorts: tuple[int, ...]) -> Loop:
    """Measures the loop that plays the cohorts at these indices. Call it under a trace, since it plays nothing."""
    cohort = joined(job, cohorts)
    lane = Lane.of(job, cohort, cohort.cases[0])

    def without_playing() -> tuple[PyTree, ...]:
        run, entries = lane.end_episode(lane.blank_episode(lane.begin_run(jnp.int32(0))))
        entries["invalid"] = entries["invalid"] > 0
        run_entries = lane.run_entries(run) | {"faults": jnp.zeros(4, jnp.int32)}
        return entries, run_entries, lane.kept(run), (run.game, run.players)

    entries, run_entries, kept, held = jax.eval_shape(without_playing)
    passing_bytes = lane.env.working_bytes + sum(player.agent.working_bytes for player in lane.players)
    if job.switching is not None and not isinstance(job.switching, Schedule):  # Each run has its own opponent.
        passing_bytes += trees.num_bytes([player.agent for player in lane.players[lane.team_size :]])
    fetched = [weight_bytes(job.agents, kind) for kind in cohort.agent_kinds]
    fetched += [weight_bytes(job.opponents, kind) for kind in cohort.opponent_kinds]
    most_cases = max(len(job.cohorts[index].cases) for index in cohorts)
    return Loop(
        cohorts=cohorts,
        driver=job.driver or ("streaming" if _suits_streaming(lane, most_cases, held) else "lockstep"),
        entries=entries,
        run_entries=run_entries,
        kept=kept if lane.remembers else None,
        held_bytes=trees.num_bytes((held, lane.shapes.obs)),
        passing_bytes=passing_bytes,
        weight_bytes=sum(fetched),
        max_steps=lane.env.max_steps,
        costs=job.costs,
    )


def _suits_streaming(lane: Lane, num_cases: int, held: Shapes) -> bool:
    job = lane.job
    return (
        lane.env.max_steps >= tuning.LONG_GAME_STEPS
        and num_cases * job.num_runs * job.num_episodes >= tuning.FEWEST_EPISODES_PER_LANE * job.costs.fewest_lanes
        and trees.num_bytes(held) <= tuning.SMALL_GAME_BYTES
        and not job.records
        and job.switching is None
        and all(player.spec is None for player in lane.players)
        and not lane.env.has_even_length
    )


def _even_size(total: int, at_most: int) -> int:
    """Returns the smallest size that cuts `total` into as few parts as the size `at_most` does."""
    return math.ceil(total / math.ceil(total / at_most))
