"""What `evaluate` returns."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from jaxeval import stats
from jaxeval._arguments import is_concrete, is_int
from jaxeval._errors import BadValue
from jaxeval._io import loggers, pages
from jaxeval._io.table import Table
from jaxeval._tracing.checks import methods_allow_nans
from jaxeval.core.trees import PyTree
from jaxeval.results import episodes, files, parts, sweeps
from jaxeval.results.axes import further_axes, labels_of, named
from jaxeval.results.fields import CASE, ResultFields
from jaxeval.results.logs import figures_to_log
from jaxeval.results.notes import episode_notes
from jaxeval.results.protocol import Seat
from jaxeval.results.scores import Metric, arranged, overall, scores_of, values_of
from jaxeval.results.tables import Rows, columns_of, episodes_frame
from jaxeval.results.tails import tails_table
from jaxeval.stats.scores import CHECKPOINT, SEED
from jaxeval.stats.summary import summarize

if TYPE_CHECKING:
    import pandas


@methods_allow_nans
class Result(ResultFields):
    """Every episode of an evaluation. Print it for a table. Under `vmap` or `scan`, each array gains a leading axis.

    Attributes:
        returns: `[case, run, episode]` the agent's undiscounted return; NaN where the episode is invalid. For a team,
            the mean over its seats.
        lengths: `[case, run, episode]` the steps on which the agent, or any of its team, made a decision.
        truncated: `[case, run, episode]` whether the episode was cut short before the rules ended it for the agent.
        invalid: `[case, run, episode]` whether any seat played an illegal action or got a non-finite reward.
        seat_returns: `[case, run, episode, player]` the return of every seat.
        metrics: `[case, run, episode, ...]` by name.
        key_data: the key of the evaluation, as `jax.random.key_data` gives it.
        cases: what each case is; `names`, `groups` and `seats` spell it out.
        protocol: the other settings.
        labels: `[case, ...]` the labels of the pool, or None.
        switches: the same as `opponents` if they were switched, else None.
        history_cleared: `[case, run, episode]` whether the agent's history was cleared after the episode, because
            it was full or by the reward-drop rule. None without a history.
        reward_dropped: `[case, run, episode]` whether the reward-drop rule fired after the episode.
        history: `[case, run]` the agent's last history, if `return_history` was set. A team's is a dict by seat.
        trajectory: `[case, run, episode, step, ...]` what `record` asked for, or None.
        axes: the names that `with_axes` or `stack` gave the leading axes. `axis_labels` has their labels.
        return_bounds: `[case, 2]` those that the games state, or None.
        stopping: why a rule for stopping ended the evaluation; None if the runs were fixed beforehand.
        digests: `[case, word]` by which `compare` and `concatenate` know what two results have in common.
        faults: `[case, run, 4]` the `Fault` of each run's first invalid episode; for an illegal action, with its step,
            seat and value. None from an older file.
        known_metrics: the metrics that are made of bools.
        pool_labels: in a part of a result, the `[member, ...]` labels of the whole pool.
        traced_first_run: stands in for `protocol.first_run` where that is None.
        keyed_as: `[case]` the index that the keys of each case came from; None if that is its own.
        labels_by_axis: the labels of the axes that do not count from 0.
        choice: how `best` chose, or None.
        chosen_positions: what it chose; `chosen` has the labels.
    """

    @property
    def axis_labels(self) -> dict[str, tuple[Any, ...]]:
        """The labels of each named axis, outermost first."""
        return labels_of(self)

    @property
    def chosen(self) -> Any:
        """The label that `best` chose, or an array with one for each entry of the axes that chose apart."""
        return parts.chosen_labels(self)

    def with_axes(self, /, *names: str, **labels: Any) -> "Result":
        """Names the leading axes that `vmap` or `scan` has added, outermost first.

        "seed" becomes the unit of every interval. Any other axis stays apart, as a further axis of each figure. If a
        pool was passed as the agent, one more name makes an axis of its members, such as training seeds.

        Args:
            *names: axes that are labelled 0, 1, and so on.
            **labels: further axes, each with a list of labels, as in `checkpoint=steps`, or with None.
        """
        return named(self, names, labels)

    def select(self, /, **labels: Any) -> "Result":
        """Returns a part, by the labels of named axes. One label drops its axis, and a list keeps it.

        Cases are picked by `opponent=` (or `partner=`, `task=` or `agent=`, as the table calls them), `group=`,
        `seat=` and the names of the pool's labels, and consecutive runs by `run=`. Those axes always stay.
        """
        return parts.selected(self, labels)

    def best(self, axis: str, metric: Metric = None, *, higher_is_better: bool | None = None) -> "Result":
        """Returns the entry of `axis` with the best mean, scored on episodes that had no part in the choice.

        Each seed chooses its "checkpoint" on half of its runs, and the result holds the other half. Along any other
        axis, half of the seeds choose for all, and it holds the others. `chosen` then has the labels. An invalid
        episode is refused; under `jit`, it makes the chosen episodes invalid.

        Args:
            axis: the name of a leading axis.
            metric: what to choose by in place of the return, as for `scores`.
            higher_is_better: a named metric needs it, unless that is `success`, `won` or a return.
        """
        return parts.best_along(self, axis, metric, higher_is_better)

    def relative_to(self, name: str) -> "Result":
        """Returns the result with each case's returns minus those of the named case, in the same seat and run.

        With `share_randomness`, those are paired differences. If every group has the name, each group uses its own.
        """
        return sweeps.relative_to(self, name)

    def worst(
        self, /, count: int = 1, metric: Metric = None, *, higher_is_better: bool | None = None, **among: Any
    ) -> list[tuple[int, int, int]]:
        """Returns the `(case, run, episode)` of the worst episodes: invalid ones first, then the lowest returns.

        They index this result's arrays, and go to `jaxeval.replay` with this result as `of`.

        Args:
            count: the length of the list.
            metric: what to rank by in place of the return, as for `scores`.
            higher_is_better: which way is better. A named metric needs it, unless that is `success`, `won` or a return.
            **among: where to look, as for `select`, such as `group="unseen"`.
        """
        return episodes.worst_episodes(self, count, metric, higher_is_better, among)

    def worst_cases(
        self, /, count: int = 1, metric: Metric = None, *, higher_is_better: bool | None = None, **among: Any
    ) -> list[int]:
        """Returns the cases with the worst means, as `jaxeval.replay` takes them. `names` says what they are.

        They look worse than they are, since chance helped to pick them. For the figure to report, use `tails`.

        Args:
            count: the length of the list.
            metric: what to rank by in place of the return, as for `scores`.
            higher_is_better: which way is better. A named metric needs it, unless that is `success`, `won` or a return.
            **among: where to look, as for `select`, such as `group="held-out"`.
        """
        return episodes.worst_cases(self, count, metric, higher_is_better, among)

    def at_checkpoint(self, index: int) -> "Result":
        """Returns the result of one checkpoint, by its position."""
        if CHECKPOINT not in self.axes:
            raise BadValue("The result has no checkpoint axis. Name one with result.with_axes.")
        count = len(self.axis_labels[CHECKPOINT])
        if not is_int(index) or not -count <= index < count:
            raise BadValue(f"There is no checkpoint {index!r} among the {count}. To pick by label, use select.")
        return parts.at_positions(self, CHECKPOINT, int(index))

    def by_group(self) -> dict[str, "Result"]:
        """Returns the result of each group."""
        groups, seats = np.array(self.cases.member_groups, object), self.cases.seats
        return {
            group: parts.with_members(self, np.flatnonzero(groups == group), seats) for group in dict.fromkeys(groups)
        }

    def by_seat(self) -> dict[Seat, "Result"]:
        """Returns the result of each seat that the agent took, or of each team."""
        return {seat: parts.with_members(self, np.arange(self.cases.num_members), (seat,)) for seat in self.cases.seats}

    def gathered(self) -> Self:
        """Returns the result as NumPy arrays. With several hosts, all must call it before one prints or saves."""

        def gather(leaf: Any) -> Any:
            return multihost_utils.process_allgather(leaf, tiled=True) if _is_remote(leaf) else jax.device_get(leaf)

        return jax.tree.map(gather, self)

    def states(self, case: int = 0, run: int = 0, episode: int = 0) -> PyTree:
        """Returns the `[step]` states of one recorded episode, its last included, for `jaxeval.report` to show.

        Args:
            case: the index of the case.
            run: the index of the run.
            episode: the index of the episode in that run.
        """
        return episodes.recorded_states(self, case, run, episode)

    def summary(self) -> dict[str, jax.Array]:
        """Returns PACE's figures as a flat dict, averaged over runs.

        `reward` is the mean return; `reward_per_opponent` is `[case]`; `cur_reward` is `[episode]`; `cumul_reward`
        is its running mean. Each metric has the same four under its own name. `<key>_std` is the population standard
        deviation over the `num_runs` runs. Leading axes stay in front.
        """
        return summarize(self.returns, self.metrics)

    def scores(self, metric: Metric = None) -> jax.Array:
        """Returns `[unit, case]` means, as `jaxeval.stats` and rliable take them. Named axes but the seeds follow.

        Args:
            metric: None for the return; the name of a metric or of a field, such as "lengths"; or any array shaped
                like `returns`.
        """
        return jnp.asarray(scores_of(self, metric).by_unit())

    def curves(
        self, metric: Metric = None, *, population: bool = False, percentiles: Sequence[float] = ()
    ) -> jax.Array:
        """Returns `[unit, episode]` means over the cases, for the adaptation figures of `jaxeval.stats`.

        Args:
            metric: None for the return; the name of a metric or of a field, such as "lengths"; or an array shaped like
                `returns`.
            population: returns `[member, episode]` means over the runs, whose intervals are for the population that
                the pool came from. Under `share_randomness`, or over seeds, those leave out the noise that all share.
            percentiles: from 0 to 100. Returns `[percentile, episode]` over the members' curves.
        """
        scores = scores_of(self, metric, by_episode=True)
        if not (population or len(percentiles)):
            return jnp.asarray(scores.mean(CASE).by_unit())
        if not all(0 <= one <= 100 for one in percentiles):
            raise BadValue(f"percentiles go from 0 to 100, got {percentiles}.")
        if population:
            members = jnp.asarray(overall(self, scores, population).by_unit())
        else:
            members = jnp.asarray(scores.pooled(CASE, self.cases.grid).estimate().estimate)
        return jnp.percentile(members, jnp.asarray(percentiles, float), 0) if len(percentiles) else members

    def interval(self, metric: Metric = None, *, population: bool = False, confidence: float = 0.95) -> stats.Interval:
        """Returns the overall mean with its interval. After a rule for stopping, that is from a confidence sequence.

        Args:
            metric: None for the return; the name of a metric or of a field, such as "lengths"; or an array shaped like
                `returns`.
            population: treats the pool as a random draw, for a claim about the population that it came from.
            confidence: the level of the interval.
        """
        return overall(self, scores_of(self, metric), population).interval(confidence)

    def switch_response(
        self, metric: Metric = None, *, window: int, span: int, confidence: float = 0.95
    ) -> stats.SwitchResponse:
        """Returns the drop and the recovery around changes of opponent; see `stats.switch_response`.

        Args:
            metric: None for the return; the name of a metric or of a field, such as "lengths"; or an array shaped like
                `returns`.
            window: the episodes that each side of a difference averages.
            span: the episodes to follow after a switch.
            confidence: the level of the intervals.
        """
        if self.switches is None or further_axes(self):
            raise BadValue("switch_response needs the result of one checkpoint, evaluated with switching=.")
        by_seed = (arranged(array, self.axes) for array in (values_of(self, metric), self.switches))
        values, met = (jax.lax.collapse(x, 1, 3) if SEED in self.axes else x[0] for x in by_seed)
        return stats.switch_response(values, met, window=window, span=span, confidence=confidence)

    def table(
        self,
        metrics: Sequence[str | jax.Array] | Mapping[str, str | jax.Array] = (),
        *,
        yardsticks: Mapping[str, Any] | None = None,
        population: bool = False,
        confidence: float = 0.95,
    ) -> Table:
        """Returns the mean return of each case, group and seat and of the pool; or of each entry of the further axes.

        Args:
            metrics: further columns, each as for `scores`. In a dict, the keys are their headers. One with a number for
                each seat gets a column for each.
            yardsticks: known values to show, by name: one number, or one for each case.
            population: treats the pool as a random draw from a population, in the rows that sum up several members.
            confidence: the level of the intervals.
        """
        self._require_local()
        listed: Any = [metrics] if isinstance(metrics, str) or getattr(metrics, "ndim", 0) >= 3 else metrics
        if not isinstance(listed, Mapping):
            listed = {one if isinstance(one, str) else f"metric {i}": one for i, one in enumerate(listed, start=1)}
        by_name = [(name, scores_of(self, one)) for name, one in [("return", None), *listed.items()]]
        figures = [(header, [(self, part)]) for name, scores in by_name for header, part in columns_of(name, scores)]
        arrays = {name: one for name, one in listed.items() if not isinstance(one, str)}
        return Rows(self, population, confidence).table(figures, yardsticks or {}, episode_notes(self, arrays))

    def tails(
        self,
        metric: Metric = None,
        *,
        percentiles: Sequence[float] = (20, 50),
        share: float = 0.1,
        higher_is_better: bool | None = None,
        population: bool = False,
        confidence: float = 0.95,
    ) -> Table:
        """Returns, for each group of tasks or opponents, the mean, percentiles of their means, and that of the worst.

        Args:
            metric: None for the return; the name of a metric or of a field, such as "lengths"; or an array shaped like
                `returns`.
            percentiles: from 0 to 100.
            share: of the tasks, which count as the worst.
            higher_is_better: which way is better. A named metric needs it, unless that is `success`, `won` or a return.
            population: treats the tasks as a random draw, for a claim about the population that they came from.
            confidence: the level of the intervals.
        """
        self._require_local()
        return tails_table(self, metric, percentiles, share, higher_is_better, population, confidence)

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns a row for each episode, with a column for each axis, label, field and metric."""
        self._require_local()
        return episodes_frame(self)

    def log(self, to: Any, step: int, *, prefix: str = "eval/") -> None:
        """Logs the means with their intervals at a training `step`.

        Args:
            to: a wandb run, a TensorBoard `SummaryWriter`, or the path of a JSON-lines file to append to.
            step: the training step.
            prefix: what every key starts with.
        """
        self._require_local()
        if further := list(further_axes(self)):
            raise BadValue(
                f"Log one {further[0]} at each step: pick it with result.select, or result.at_checkpoint(index)."
            )
        loggers.write(to, figures_to_log(self), step, prefix)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything to one `.npz` file, for `load_result` or NumPy; or an `.html` page. Both are atomic."""
        self._require_local()
        if pages.is_page(path):
            return pages.write_page(path, pages.page_of(self))
        files.write(path, self)

    def __str__(self) -> str:
        return str(self._usual_table()) if has_table(self) else repr(self)

    def _repr_html_(self) -> str | None:
        return self._usual_table()._repr_html_() if has_table(self) else None

    def __repr__(self) -> str:
        shape = getattr(self.returns, "shape", self.returns)
        unnamed = isinstance(shape, tuple) and len(shape) > 3 + len(self.axes)
        hint = "; name the leading axes with with_axes for a table" if unnamed else ""
        return f"Result({self.protocol.agent} on {self.protocol.env}, returns of shape {shape}{hint})"

    def _usual_table(self) -> Table:
        if self.stopping is None:
            return self.table()
        return self.table(self.stopping.metric or (), confidence=self.stopping.confidence)

    def _require_local(self) -> None:
        if _is_remote(self.returns):
            raise BadValue("The result lies on several hosts. Call result.gathered() on all of them, and use that.")


def load_result(path: str | os.PathLike[str]) -> Result:
    """Reads what `Result.save` wrote, as NumPy arrays. Your own classes in a trajectory come back as dicts."""
    return Result(**files.read(path))


def has_table(result: Result) -> bool:
    is_array = isinstance(result.returns, jax.Array | np.ndarray) and is_concrete(result.returns)
    return is_array and result.returns.ndim == 3 + len(result.axes)


def _is_remote(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and is_concrete(leaf) and not leaf.is_fully_addressable
