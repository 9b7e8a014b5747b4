"""Evaluations that go on until they are sure enough."""

import dataclasses
import math
import numbers
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import positive_int, runs_on_host
from jaxeval._errors import BadType, BadValue
from jaxeval._io.progress import progress_bar
from jaxeval._pools import pooled
from jaxeval._tracing.checks import allowing_nans, without_checks
from jaxeval.core.history import History
from jaxeval.engine.play import runs_worth_a_call
from jaxeval.evaluation import prepare
from jaxeval.prepared import Evaluation
from jaxeval.results.comparison import Comparison, compare
from jaxeval.results.joining import along_runs
from jaxeval.results.parts import with_runs
from jaxeval.results.protocol import Stopping
from jaxeval.results.result import Result
from jaxeval.results.scores import episode_bounds, metric_title, values_of
from jaxeval.stats.intervals import Interval, bounds_of_difference, checked_bounds, is_outside, upper_level
from jaxeval.stats.sequences import Moments, interval_after

# With fewer, an outcome that comes once in a hundred runs is too often missing from the spread.
_FEWEST_UNBOUNDED = 1024


def evaluate_until(
    key: jax.Array,
    env: Any,
    agent: Any,
    opponents: Any = None,
    *,
    half_width: float,
    max_runs: int,
    min_runs: int | None = None,
    max_seconds: float = math.inf,
    metric: str | None = None,
    bounds: tuple[float, float] | None = None,
    confidence: float = 0.95,
    batch_runs: int = 64,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Plays batches of runs until the interval of the overall mean is narrow enough.

    The episodes are those of `evaluate` with the same key and as many runs, and the intervals allow for the looks.
    `result.stopping` says why it ended. It runs on the host, and an interrupt returns what was played.

    Args:
        key: the source of all randomness.
        env: the game, or a pool of tasks.
        agent: the agent, or a pool of specialists.
        opponents: their pool.
        half_width: the goal, which is half the width of the interval.
        max_runs: the most runs of each case.
        min_runs: the runs before which no goal counts. By default 1,024 without bounds, and none with them.
        max_seconds: the time after which no further batch starts.
        metric: the name of what to watch; None for the return.
        bounds: its least and greatest value in an episode, with which the interval holds at any number of runs. By
            default, the game's `return_bounds`, or 0 and 1 for flags. Without any, the interval is asymptotic.
        confidence: the level of the interval.
        batch_runs: the runs of each case between two looks.
        progress: shows a bar with the interval on standard error.
        **options: for `evaluate`.

    Returns:
        All runs that were played. Its `interval()` is the one that was watched.
    """
    _require_number("half_width", half_width, above_zero=True)

    def verdict(interval: Interval) -> str | None:
        return "half_width" if interval.high - interval.low <= 2 * half_width else None

    rule = _Rule(verdict, max_runs, min_runs, max_seconds, metric, bounds, confidence, batch_runs, progress)
    return rule.play(key, env, [agent], opponents, options)[0]


def compare_until(
    key: jax.Array,
    env: Any,
    first: Any,
    second: Any,
    opponents: Any = None,
    *,
    max_runs: int,
    margin: float = 0.0,
    threshold: float = 0.0,
    min_runs: int | None = None,
    max_seconds: float = math.inf,
    metric: str | None = None,
    bounds: tuple[float, float] | None = None,
    confidence: float = 0.95,
    batch_runs: int = 64,
    names: tuple[str, str] | None = None,
    progress: bool = False,
    **options: Any,
) -> Comparison:
    """Plays two agents with one key until one is better, or the difference lies within `margin` of 0.

    Args:
        key: the source of all randomness.
        env: the game, or a pool of tasks.
        first: one agent.
        second: the other.
        opponents: the pool that both meet.
        max_runs: the most runs of each case, for each agent.
        margin: the difference that is too small to matter. At 0, equal agents play until the budget is spent.
        threshold: what to test the difference against, in place of 0. At -1, it asks if the first is less than 1 worse.
        min_runs: the runs before which no goal counts. By default 1,024 without bounds, and none with them.
        max_seconds: the time after which no further batch starts.
        metric: the name of what to watch; None for the return.
        bounds: its least and greatest value in an episode of one agent.
        confidence: the level of the interval.
        batch_runs: the runs of each case between two looks.
        names: what the table calls the two.
        progress: shows a bar with the interval on standard error.
        **options: for `evaluate`.

    Returns:
        The first minus the second. Its `stopping` says why the play ended.
    """
    _require_number("margin", margin, above_zero=False)
    if not isinstance(threshold, numbers.Real) or not math.isfinite(threshold):
        raise BadValue(f"threshold must be a finite number, got {threshold!r}.")

    def verdict(interval: Interval) -> str | None:
        low, high = interval.low - threshold, interval.high - threshold
        if low > 0 or high < 0:
            return "threshold" if threshold else "difference"
        return "margin" if -margin <= low and high <= margin else None

    rule = _Rule(verdict, max_runs, min_runs, max_seconds, metric, bounds, confidence, batch_runs, progress)
    ours, theirs = rule.play(key, env, [first, second], opponents, options)
    return compare(ours, theirs, metric, names=names, confidence=confidence)


@dataclasses.dataclass
class _Samples:
    """The count, the mean, the summed squares about it and the range, of all samples so far."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    least: float = math.inf
    greatest: float = -math.inf

    def add(self, samples: np.ndarray) -> Moments:
        """Returns the moments of all samples, with these."""
        mean = samples[0] + np.mean(samples - samples[0])  # Samples without spread keep exactly none.
        gap, share = mean - self.mean, len(samples) / (self.count + len(samples))
        self.squares += np.sum((samples - mean) ** 2) + gap**2 * self.count * share
        self.count, self.mean = self.count + len(samples), self.mean + gap * share
        self.least, self.greatest = min(self.least, samples.min()), max(self.greatest, samples.max())
        return Moments(self.count, self.mean, self.squares / self.count, self.least, self.greatest)


class _Watched:
    """The metric of one agent in some runs. It compiles nothing.

    Attributes:
        means: `[run]` over the cases and the episodes.
        is_invalid: `[run]` whether any episode was.
        bounds: those of such a mean.
    """

    def __init__(self, values: np.ndarray, is_invalid: np.ndarray, bounds_by_case: np.ndarray, source: str) -> None:
        self._values, self._bounds_by_case, self._source = values, bounds_by_case, source
        self._is_outside = is_outside(values, tuple(bounds_by_case.T[..., None, None]))
        with np.errstate(invalid="ignore"):
            self.means = values.mean((0, 2), float)
        self.is_invalid, self.bounds = is_invalid, tuple(bounds_by_case.mean(0).tolist())

    def require_within_bounds(self, runs: slice) -> None:
        if self._is_outside[:, runs].any():
            place = tuple(np.argwhere(self._is_outside[:, runs])[0])
            bounds = tuple(self._bounds_by_case[place[0]].tolist())
            raise BadValue(
                f"The value {self._values[:, runs][place]:g} lies outside {self._source} {bounds}. Widen them."
            )


@dataclasses.dataclass
class _Rule:
    """`verdict` names the goal that an interval meets, if any. The rest is as for `evaluate_until`."""

    verdict: Callable[[Interval], str | None]
    max_runs: int
    min_runs: int | None
    max_seconds: float
    metric: str | None
    bounds: tuple[float, float] | None
    confidence: float
    batch_runs: int
    progress: bool

    def __post_init__(self) -> None:
        self.max_runs, self.bounds = positive_int("max_runs", self.max_runs), checked_bounds(self.bounds)
        self.batch_runs = min(positive_int("batch_runs", self.batch_runs), self.max_runs)
        _require_number("max_seconds", self.max_seconds, above_zero=False)
        upper_level(self.confidence)
        if not isinstance(self.metric, str | None):
            raise BadType(f"metric must be the name of a metric, or None for the return, got {self.metric!r}.")
        if self.min_runs is not None and positive_int("min_runs", self.min_runs, least=0) > self.max_runs:
            raise BadValue(f"min_runs={self.min_runs} is above max_runs={self.max_runs}. Raise that, or lower this.")
        self._samples = _Samples()

    def play(self, key: jax.Array, env: Any, agents: Sequence[Any], opponents: Any, options: Any) -> list[Result]:
        """Returns the result of each agent. The sample is the first one's mean by run, minus any second one's.

        A call plays as many batches as are worth its cost. The rule then looks at each, and drops those after a stop.
        """
        _check_options(options)
        deadline = time.monotonic() + self.max_seconds
        env, opponents = pooled(env, "env"), pooled(opponents, "opponents")
        evaluations = [prepare(key, env, agent, opponents, num_runs=self.batch_runs, **options) for agent in agents]
        if not runs_on_host(evaluations[0]._job.key, [one._job for one in evaluations]):
            raise BadType("A rule for stopping runs on the host. Call it outside jit, or use evaluate.")
        if self.min_runs is None and self.max_runs < _FEWEST_UNBOUNDED:
            self._require_bounds(evaluations)
        first_run, num_runs = int(options.get("first_run", 0)), self._runs_per_call(evaluations)
        calls: list[list[Result]] = []
        reason, num_kept = None, 0
        try:
            with progress_bar(self.max_runs, shown=self.progress) as advance:
                while reason is None:
                    # The last call is played in full too, so that all share one compilation.
                    played = [one.play(first_run=first_run + num_kept, num_runs=num_runs) for one in evaluations]
                    played = [with_runs(one.gathered(), 0, self.max_runs - num_kept) for one in played]
                    reason, interval, count = self._look(played, deadline)
                    calls.append(played)
                    advance(count - num_kept, f"{count:,} runs: {interval}")
                    num_kept = count
        except KeyboardInterrupt:
            if not num_kept:
                raise
            reason = "interrupted"
        wholes = (with_runs(along_runs(parts), 0, num_kept) for parts in zip(*calls, strict=True))
        return [whole.replace(stopping=self._stopping(reason)) for whole in wholes]

    def _require_bounds(self, evaluations: list[Evaluation]) -> None:
        """Refuses a budget that ends before any goal counts."""
        for evaluation in evaluations:
            blank = jax.eval_shape(evaluation.play).replace(stopping=self._stopping(""))
            with without_checks():
                bounds = episode_bounds(blank.replace(return_bounds=evaluation._job.return_bounds), self.metric)
            if not np.isfinite(np.asarray(bounds)).all():
                raise BadValue(
                    f"Without bounds on the {metric_title(self.metric)}, no goal counts before {_FEWEST_UNBOUNDED:,} "
                    f"runs, so max_runs={self.max_runs:,} could never meet one. Raise max_runs, give bounds, "
                    "or lower min_runs."
                )

    def _runs_per_call(self, evaluations: list[Evaluation]) -> int:
        num_batches = min(runs_worth_a_call(one._job) for one in evaluations) // self.batch_runs
        return self.batch_runs * min(max(num_batches, 1), math.ceil(self.max_runs / self.batch_runs))

    def _look(self, played: list[Result], deadline: float) -> tuple[str | None, Interval, int]:
        """Takes in batch after batch. Returns any reason to stop, with the interval and the runs at that look."""
        watched = [self._watched(one) for one in played]
        with np.errstate(invalid="ignore"):
            samples = watched[0].means - watched[1].means if len(watched) == 2 else watched[0].means
            batches = [slice(start, start + self.batch_runs) for start in range(0, len(samples), self.batch_runs)]
            moments = Moments(*np.transpose([self._samples.add(samples[batch]) for batch in batches]))
        bounds = bounds_of_difference(*(one.bounds for one in watched)) if len(watched) == 2 else watched[0].bounds
        # Padding to a power of two leaves few shapes to compile for.
        padded = Moments(*(np.resize(one, 1 << (len(batches) - 1).bit_length()) for one in moments))
        with allowing_nans():
            found = jax.device_get(interval_after(padded, self.confidence, bounds))

        usual_least = 0 if math.isfinite(bounds[1] - bounds[0]) else _FEWEST_UNBOUNDED
        for look, batch in enumerate(batches):
            count, reason = int(moments.size[look]), None
            interval = Interval(found.estimate[look], found.low[look], found.high[look], found.no_spread[look])
            for one in watched:
                one.require_within_bounds(batch)
            if not math.isfinite(moments.mean[look]) or any(one.is_invalid[batch].any() for one in watched):
                reason = "invalid"
            elif count >= (usual_least if self.min_runs is None else self.min_runs) and self.verdict(interval):
                reason = self.verdict(interval)
            elif count == self.max_runs:
                reason = "max_runs"
            elif time.monotonic() >= deadline:
                reason = "max_seconds"
            if reason is not None:
                break
        return reason, interval, count

    def _watched(self, result: Result) -> _Watched:
        values = np.asarray(values_of(result, self.metric))
        if values.ndim != 3:
            raise BadValue(f"The metric {self.metric!r} is not one number per episode. Watch another.")
        by_case = episode_bounds(result.replace(stopping=self._stopping("")), self.metric)
        by_case = np.broadcast_to(np.asarray(by_case, float), (len(values), 2))
        source = "the game's return_bounds" if self.bounds is None else "the bounds"
        return _Watched(values, np.asarray(result.invalid).any((0, 2)), by_case, source)

    def _stopping(self, reason: str) -> Stopping:
        return Stopping(reason, self.metric, float(self.confidence), self.bounds)


def _check_options(options: dict[str, Any]) -> None:
    if "num_runs" in options:
        raise BadType("The rule decides the number of runs. Give max_runs, and batch_runs for those between looks.")
    histories = jax.tree.leaves(options.get("history"), is_leaf=lambda node: isinstance(node, History))
    if any(one.num_finished.ndim > 1 for one in histories) or np.shape(options.get("switching", ()))[1:2] > (1,):
        raise BadValue("A history or switching indices by run need a fixed number of runs. Give one for all runs.")


def _require_number(name: str, value: Any, above_zero: bool) -> None:
    is_number = not np.shape(value) and isinstance(value, numbers.Real | jax.Array)
    if not is_number or not (value > 0 if above_zero else value >= 0):
        raise BadValue(f"{name} must be a number {'above 0' if above_zero else 'of 0 or more'}, got {value!r}.")
