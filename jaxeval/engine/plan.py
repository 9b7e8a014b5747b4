"""Decides, from shapes alone, how a job is played: by which loops, in which pieces, and in batches of which size."""

import dataclasses
import functools
import math
from typing import Any

import jax

from jaxeval._errors import BadValue
from jaxeval.core import trees
from jaxeval.core.traced_game import OTHERS_WON
from jaxeval.core.trees import Shapes
from jaxeval.engine import budget, tuning
from jaxeval.engine.job import Job
from jaxeval.engine.loops import Loop, loop_of
from jaxeval.engine.mesh import grid_of_devices
from jaxeval.engine.pieces import Grid
from jaxeval.engine.sharing import cohorts_by_loop
from jaxeval.results.protocol import KnownMetrics

_FEWEST_PROGRESS_UPDATES = 20  # Where the job has so many games or episodes.


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """How a job is played. It goes by identity: `make_plan` gives the same one for the same shapes.

    Attributes:
        entries: what the episodes of one run in one piece add to the result, `[episode, ...]`.
        run_entries: what the run as a whole adds. Under "carried", what each loop takes on to later episodes.
        batch_size: the most games that one call plays at a time.
        num_episodes: those of a piece: all, or a number that divides them.
        grid: how the cases and the runs are cut into pieces.
        num_workers: the threads that play the pieces; 0 if the job is one program.
        work: of the whole job, in the unit of `tuning.py`.
    """

    loops: tuple[Loop, ...]
    entries: Shapes
    run_entries: Shapes
    known_metrics: KnownMetrics
    batch_size: int
    num_episodes: int
    grid: Grid
    num_workers: int
    work: float


def make_plan(job: Job, most_workers: int) -> Plan:
    """Checks the memory. With no workers, or for a small job, the plan is for one program."""
    return _make_plan.eval_shape(job, most_workers, budget.share_that_is_free(job.device))


@functools.partial(jax.jit, static_argnames=("most_workers", "free_share"))
def _make_plan(job: Job, most_workers: int, free_share: float) -> Plan:
    loops = tuple(loop_of(job, cohorts) for cohorts in cohorts_by_loop(job))
    memory, work = free_share * budget.memory_limit(job.device, job.mesh), _work_of(job, loops)
    num_games = job.num_runs * max(len(cohort.cases) for cohort in job.cohorts)
    workers_with_games = min(num_games, job.batch_size or num_games) // tuning.FEWEST_GAMES_PER_WORKER
    num_workers = max(min(most_workers, workers_with_games, int(work // tuning.LEAST_WORK_PER_WORKER)), 1)
    if job.batch_size is None:
        game_bytes = max(loop.game_bytes(job.num_episodes) + loop.passing_bytes for loop in loops)
        batch_size = budget.default_batch_size(job.platform, memory / num_workers, game_bytes, job.calls_python)
    else:
        batch_size = job.batch_size // num_workers

    if most_workers and job.calls_python:
        # A thread plays it, so that it can be interrupted. No two pieces overlap, and each has whole runs.
        most_pieces = _FEWEST_PROGRESS_UPDATES if job.progress else num_workers
        grid = Grid(1, next(count for count in range(most_pieces, 0, -1) if job.num_runs % count == 0))
        num_episodes = job.num_episodes
    elif most_workers and (job.progress or num_workers > 1 or work > tuning.WORK_OF_A_PIECE):
        num_pieces = max(math.ceil(work / tuning.WORK_OF_A_PIECE), _FEWEST_PROGRESS_UPDATES if job.progress else 1)
        # A piece with fewer games than a batch would be slower, so beyond that it is the episodes that are cut.
        places_per_worker = math.ceil(min(num_pieces, num_games / batch_size) / num_workers)
        grid = _best_grid(job, num_workers * places_per_worker, num_workers)
        most_episodes = max(job.num_episodes // math.ceil(num_pieces / math.prod(grid)), 1)
        num_episodes = next(count for count in range(most_episodes, 0, -1) if job.num_episodes % count == 0)
    else:
        grid, num_episodes, num_workers = grid_of_devices(job), job.num_episodes, 0

    entries = functools.reduce(_common_entries, (loop.entries | loop.run_entries for loop in loops))
    run_entries = {name: entries.pop(name) for name in loops[0].run_entries}
    carried = {index: loop.kept for index, loop in enumerate(loops) if loop.kept is not None}
    if carried and num_episodes < job.num_episodes:
        run_entries["carried"] = carried
    entries = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((num_episodes, *leaf.shape), leaf.dtype), entries)
    plan = Plan(loops, entries, run_entries, _known_metrics(job), batch_size, num_episodes, grid, num_workers, work)
    _require_memory(job, plan, memory)
    return plan


def _work_of(job: Job, loops: tuple[Loop, ...]) -> float:
    by_cohort = [(job.cohorts[index], loop.work_per_episode) for loop in loops for index in loop.cohorts]
    return job.num_runs * job.num_episodes * sum(len(cohort.cases) * work for cohort, work in by_cohort)


def _best_grid(job: Job, num_places: int, num_workers: int) -> Grid:
    """Returns the grid of about so many places with the least padding. More rows win a tie: they split the weights."""
    most_rows = min(num_places, max(len(cohort.cases) for cohort in job.cohorts))
    grids = [Grid(rows, min(math.ceil(num_places / rows), job.num_runs)) for rows in range(most_rows, 0, -1)]
    return min(grids, key=lambda grid: math.ceil(math.prod(grid) / num_workers) * grid.num_games(job))


def _require_memory(job: Job, plan: Plan, memory: float) -> None:
    games_on_device = job.num_cases * job.num_runs if job.mesh is None else plan.grid.num_games(job)
    episode_bytes = trees.num_bytes(plan.entries) * job.num_episodes // plan.num_episodes
    result_bytes = games_on_device * (episode_bytes + trees.num_bytes(plan.run_entries.get("history")))
    size = f"{job.num_cases:,} cases x {job.num_runs:,} runs x {job.num_episodes:,} episodes"
    way_out = "Lower num_runs or num_episodes"
    if job.records:
        size, way_out = f"{size} with its recording", f"{way_out}, or pass record a function that keeps less"
    budget.require_memory(memory, result_bytes, f"A result of {size}", way_out)

    sizes, num_runs = plan.grid.cohort_sizes(job), plan.grid.num_runs(job)
    for loop in plan.loops:
        batch = loop.batch([sizes[index] for index in loop.cohorts], num_runs, plan.num_episodes, plan.batch_size)
        num_games = batch.num_cases * batch.num_lanes * max(plan.num_workers, 1)
        way_out = "Lower batch_size" if num_games > 1 else "Lower num_episodes or the capacity of the history"
        needed = result_bytes + num_games * loop.game_bytes(plan.num_episodes)
        budget.require_memory(memory, needed, f"Playing {num_games:,} games at a time", way_out)


def _known_metrics(job: Job) -> KnownMetrics:
    games = [job.tasks.kinds[kind].game for kind in {cohort.env_kind for cohort in job.cohorts}]
    counts = frozenset.intersection(*(game.shapes.flag_metrics for game in games))
    flags = {
        name
        for name in counts
        if all(game.reductions[name] in ("max", "last") or game.max_steps == 1 for game in games)
    }
    names_winners = all(game.shapes.settings.names_winners for game in games)
    if names_winners:
        flags.add(OTHERS_WON)
    return KnownMetrics(tuple(sorted(flags)), tuple(sorted(counts - flags)), names_winners)


def _common_entries(first: dict[str, Shapes], second: dict[str, Shapes]) -> dict[str, Shapes]:
    """Returns shapes that hold the entries of two loops."""
    if not trees.alike(first["metrics"], second["metrics"]):
        ours, theirs = (trees.describe(entries["metrics"]) for entries in (first, second))
        raise BadValue(f"The tasks of one pool need the same metrics, got {ours} and {theirs}.")

    def require_same(a: Any, b: Any) -> Any:
        if not trees.alike(a, b):
            raise BadValue(f"{trees.describe(a)} against {trees.describe(b)}")
        return a

    try:
        return trees.merge(require_same, first, second)
    except ValueError as error:
        raise BadValue(
            f"The cases give arrays that do not fit in one result: {error}. Evaluate those seats or kinds apart, "
            "or pass record a function that keeps only what they have in common."
        ) from None
