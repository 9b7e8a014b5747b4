"""Evaluations that go on until they are sure enough."""

import dataclasses
import math
import numbers
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import is_concrete, positive_int
from jaxeval._errors import BadType, BadValue
from jaxeval._io.progress import progress_bar
from jaxeval._pools import pooled
from jaxeval._tracing.checks import own_code
from jaxeval.core.history import History
from jaxeval.evaluation import evaluate
from jaxeval.results.comparison import Comparison, compare
from jaxeval.results.joining import concatenate
from jaxeval.results.parts import with_runs
from jaxeval.results.protocol import Stopping
from jaxeval.results.result import Result
from jaxeval.results.scores import episode_bounds, values_of
from jaxeval.stats.intervals import Bounds, Interval, bounds_of_difference, checked_bounds, is_outside, upper_level
from jaxeval.stats.sequences import Moments, interval_after

# With fewer, an outcome that comes once in a hundred runs is too often missing from the spread.
_FEWEST_UNBOUNDED = 1024


@own_code()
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
        key: as for `evaluate`, like the next three.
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
        batch_runs: the runs of each case between two looks. More are played faster, and overshoot further.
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


@own_code()
def compare_until(
    key: jax.Array,
    env: Any,
    first: Any,
    second: Any,
    opponents: Any = None,
    *,
    max_runs: int,
    margin: float = 0.0,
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
        key: as for `evaluate`.
        env: the game, or a pool of tasks.
        first: one agent.
        second: the other.
        opponents: the pool that both meet.
        max_runs: the most runs of each case, for each agent.
        margin: the difference that is too small to matter. At 0, equal agents play until the budget is spent.
        min_runs: as for `evaluate_until`, like the next five.
        max_seconds: the time after which no further batch starts.
        metric: the name of what to watch; None for the return.
        bounds: its least and greatest value in an episode of one agent.
        confidence: the level of the interval.
        batch_runs: the runs of each case between two looks.
        names: what the table calls the two.
        progress: shows a bar with the interval on standard error.
        **options: for `evaluate`.

    Returns:
        The first less the second. Its `stopping` says why the play ended.
    """
    _require_number("margin", margin, above_zero=False)

    def verdict(interval: Interval) -> str | None:
        if interval.low > 0 or interval.high < 0:
            return "difference"
        return "margin" if -margin <= interval.low and interval.high <= margin else None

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

    def add(self, samples: np.ndarray) -> None:
        mean = samples[0] + np.mean(samples - samples[0])  # Samples without spread keep exactly none.
        gap, share = mean - self.mean, len(samples) / (self.count + len(samples))
        self.squares += np.sum((samples - mean) ** 2) + gap**2 * self.count * share
        self.count, self.mean = self.count + len(samples), self.mean + gap * share
        self.least, self.greatest = min(self.least, samples.min()), max(self.greatest, samples.max())

    @property
    def moments(self) -> Moments:
        return Moments(*map(float, (self.count, self.mean, self.squares / self.count, self.least, self.greatest)))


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
        """Returns the result of each agent. The sample is the first one's mean by run, less any second one's."""
        _check_options(options)
        env, opponents, *agents = (pooled(one, "A list or a dict") for one in (env, opponents, *agents))
        first_run, deadline = options.pop("first_run", 0), time.monotonic() + self.max_seconds
        batches: list[list[Result]] = []
        reason = None
        try:
            with progress_bar(self.max_runs, shown=self.progress) as advance:
                while reason is None:
                    done = len(batches) * self.batch_runs
                    runs = {"first_run": first_run + done, "num_runs": self.batch_runs}
                    played = [evaluate(key, env, agent, opponents, **runs, **options) for agent in agents]
                    if not is_concrete(played[0].returns):
                        raise BadType("A rule for stopping runs on the host. Call it outside jit, or use evaluate.")
                    # The last batch is played in full too, so that all share one compilation.
                    batches.append([with_runs(one.gathered(), 0, self.max_runs - done) for one in played])
                    reason, interval = self._look(batches[-1], deadline)
                    advance(batches[-1][0].returns.shape[1], f"{self._samples.count:,} runs: {interval}")
        except KeyboardInterrupt:
            if not batches:
                raise
            reason = "interrupted"
        return [concatenate(parts).replace(stopping=self._stopping(reason)) for parts in zip(*batches, strict=True)]

    def _look(self, batch: list[Result], deadline: float) -> tuple[str | None, Interval]:
        """Takes in a batch. Returns the reason to stop, if there is one, and the interval."""
        means, bounds = zip(*map(self._means_by_run, batch), strict=True)
        samples, is_difference = self._samples, len(batch) == 2
        with np.errstate(invalid="ignore"):
            samples.add(means[0] - means[1] if is_difference else means[0])
        low, high = bounds_of_difference(*bounds) if is_difference else bounds[0]
        interval = jax.device_get(interval_after(samples.moments, self.confidence, (low, high)))

        if not math.isfinite(samples.mean) or any(one.invalid.any() for one in batch):
            return "invalid", interval
        usual_least = 0 if math.isfinite(high - low) else _FEWEST_UNBOUNDED
        if samples.count >= (usual_least if self.min_runs is None else self.min_runs) and self.verdict(interval):
            return self.verdict(interval), interval
        if samples.count == self.max_runs:
            return "max_runs", interval
        return "max_seconds" if time.monotonic() >= deadline else None, interval

    def _means_by_run(self, result: Result) -> tuple[np.ndarray, Bounds]:
        """Returns the `[run]` means of the metric, and their bounds. It compiles nothing."""
        values = np.asarray(values_of(result, self.metric))
        if values.ndim != 3:
            raise BadValue(f"The metric {self.metric!r} is not one number an episode. Watch another.")
        by_case = episode_bounds(result.replace(stopping=self._stopping("")), self.metric)
        low, high = np.broadcast_to(np.asarray(by_case, float), (len(values), 2)).T[..., None, None]
        outside = np.argwhere(is_outside(values, (low, high)))
        if len(outside):
            case, value = outside[0][0], values[tuple(outside[0])]
            source = "the game's return_bounds" if self.bounds is None else "the bounds"
            raise BadValue(
                f"The value {value:g} lies outside {source} {low[case].item(), high[case].item()}. Widen them."
            )
        return values.mean((0, 2), float), (float(low.mean()), float(high.mean()))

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
