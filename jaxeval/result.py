"""What `evaluate` returns."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.experimental import multihost_utils

from jaxeval import stats
from jaxeval._arguments import is_concrete, is_int
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.protocol import Cases, Protocol
from jaxeval.core.records import Record
from jaxeval.core.step import Step
from jaxeval.core.trees import PyTree
from jaxeval.report import archive, loggers, overview
from jaxeval.report.table import Table
from jaxeval.stats.summary import summarize
from jaxeval.stats.units import Units


class Result(struct.PyTreeNode):
    """Every episode of an evaluation. Print it for a table. Under `vmap` or `scan`, each array gains a leading axis.

    Attributes:
        returns: `[case, run, episode]` the agent's undiscounted return; NaN where the episode is invalid.
        lengths: `[case, run, episode]` the agent's own decisions.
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
        reward_dropped: likewise, for the reward-drop rule alone.
        history: `[case, run]` the agent's history at the end, if `return_history` was set.
        trajectory: `[case, run, episode, step, ...]` what `record` asked for, or None.
        axes: the names that `with_axes` gave the leading axes.
    """

    returns: jax.Array
    lengths: jax.Array
    truncated: jax.Array
    invalid: jax.Array
    seat_returns: jax.Array
    metrics: dict[str, jax.Array]
    key_data: jax.Array
    cases: Cases = struct.field(pytree_node=False)
    protocol: Protocol = struct.field(pytree_node=False)
    labels: PyTree = None
    switches: jax.Array | None = None
    history_cleared: jax.Array | None = None
    reward_dropped: jax.Array | None = None
    history: History | None = None
    trajectory: PyTree = None
    axes: tuple[str, ...] = struct.field(pytree_node=False, default=())

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each case."""
        return self.cases.member_names * len(self.cases.seats)

    @property
    def groups(self) -> tuple[str, ...]:
        """The group of each case; "" for none."""
        return self.cases.member_groups * len(self.cases.seats)

    @property
    def seats(self) -> tuple[int, ...]:
        """The agent's seat in each case."""
        return tuple(seat for seat in self.cases.seats for _ in range(self.cases.num_members))

    @property
    def opponents(self) -> jax.Array:
        """`[case, run, episode]` who was met, as an index into the pool."""
        if self.switches is not None:
            return self.switches
        members = np.tile(self.cases.pool_indices, len(self.cases.seats))
        return jnp.broadcast_to(members[:, None, None], self.returns.shape)

    @property
    def unit(self) -> str:
        """What the intervals take to be independent: "seed" if there is such an axis, else "run"."""
        return self._units().name

    def with_axes(self, *names: Literal["seed", "checkpoint"]) -> Self:
        """Names the leading axes that `vmap`, `scan` or stacking has added, outermost first.

        Training seeds become the unit of every interval. Checkpoints stay apart, as a further axis of each figure.
        """
        leading = self.returns.shape[:-3]
        if len(names) != len(leading) or len(set(names) & {"seed", "checkpoint"}) != len(names):
            raise ValueError(
                f"The result has the leading axes {leading}. Name each one 'seed' or 'checkpoint', got {names}."
            )
        return self.replace(axes=names)

    def at_checkpoint(self, index: int) -> Self:
        """Returns the result of one checkpoint."""
        if "checkpoint" not in self._units().axes:
            raise ValueError("The result has no checkpoint axis. Name one with result.with_axes.")
        axis = self.axes.index("checkpoint")
        if not is_int(index) or not -(count := self.returns.shape[axis]) <= index < count:
            raise ValueError(f"There is no checkpoint {index!r} among the {self.returns.shape[axis]}.")
        chosen = jax.tree.map(lambda leaf: leaf[(*[slice(None)] * axis, index)], self)
        return chosen.replace(axes=self.axes[:axis] + self.axes[axis + 1 :])

    def by_group(self) -> dict[str, Self]:
        """Returns the result of each group."""
        groups = np.array(self.cases.member_groups, object)
        return {group: self._part(np.flatnonzero(groups == group), self.cases.seats) for group in dict.fromkeys(groups)}

    def by_seat(self) -> dict[int, Self]:
        """Returns the result of each seat that the agent took."""
        return {seat: self._part(np.arange(self.cases.num_members), (seat,)) for seat in self.cases.seats}

    def gathered(self) -> Self:
        """Returns the result as NumPy arrays. With several hosts, all must call it before one prints or saves."""

        def gather(leaf: Any) -> Any:
            return multihost_utils.process_allgather(leaf, tiled=True) if _is_remote(leaf) else jax.device_get(leaf)

        return jax.tree.map(gather, self)

    def states(self, case: int = 0, run: int = 0, episode: int = 0) -> PyTree:
        """Returns the `[step]` states of one recorded episode, its last included, for `jaxeval.report` to show."""
        fields = vars(self.trajectory) if isinstance(self.trajectory, Step) else self.trajectory
        if not isinstance(fields, dict) or fields.get("state") is None or "valid" not in fields:
            raise ValueError("No states were recorded. Evaluate with record=True, or pick a dict with state and valid.")
        at = case, run, episode
        if self.returns.ndim != 3 or not all(
            is_int(i) and 0 <= i < n for i, n in zip(at, self.returns.shape, strict=True)
        ):
            raise ValueError(f"There is no [case, run, episode] {list(at)} in a result of shape {self.returns.shape}.")
        count = int(fields["valid"][at].sum()) + 1
        return jax.tree.map(lambda leaf: leaf[at][:count], fields["state"])

    def summary(self) -> dict[str, jax.Array]:
        """Returns PACE's figures as a flat dict, averaged over runs.

        `reward` is the mean return; `reward_per_opponent` is `[case]`; `cur_reward` is `[episode]`; `cumul_reward`
        is its running mean. Each metric has the same four under its own name. `<key>_std` is the population standard
        deviation over the `num_runs` runs. Leading axes stay in front.
        """
        return summarize(self.returns, self.metrics)

    def scores(self, metric: str | jax.Array | None = None) -> jax.Array:
        """Returns `[unit, case]` means, as `jaxeval.stats` and rliable take them. Checkpoints are a further axis.

        Args:
            metric: None for the return, the name of a metric, or any array shaped like `returns`, such as `lengths`.
        """
        return self._units().means(self._values(metric), "case")

    def curves(self, metric: str | jax.Array | None = None) -> jax.Array:
        """Returns `[unit, episode]` means over the cases, for the adaptation figures of `jaxeval.stats`."""
        return self._units().means(self._values(metric), "episode")

    def interval(
        self, metric: str | jax.Array | None = None, *, population: bool = False, confidence: float = 0.95
    ) -> stats.Interval:
        """Returns the overall mean with its interval.

        Args:
            metric: as for `scores`.
            population: treats the pool as a random draw, for a claim about the population that it came from.
            confidence: the level of the interval.
        """
        scores = self.scores(metric)
        return self._units(population).interval(scores, len(self.cases.seats), population, confidence, flags=True)

    def switch_response(
        self, metric: str | jax.Array | None = None, *, window: int, span: int, confidence: float = 0.95
    ) -> stats.SwitchResponse:
        """Returns the drop and the recovery around changes of opponent; see `stats.switch_response`."""
        if self.switches is None or "checkpoint" in self.axes:
            raise ValueError("switch_response needs the result of one checkpoint, evaluated with switching=.")
        values, met = (jax.lax.collapse(self._units().arrange(x), 1, 3) for x in (self._values(metric), self.switches))
        return stats.switch_response(values, met, window=window, span=span, confidence=confidence)

    def table(
        self,
        metrics: Sequence[str] = (),
        *,
        yardsticks: Mapping[str, Any] | None = None,
        population: bool = False,
        confidence: float = 0.95,
    ) -> Table:
        """Returns the mean return of each case, group and seat and of the pool; or of each checkpoint.

        Args:
            metrics: scalar metrics to show as well.
            yardsticks: known values to show, by name: one number, or one for each case.
            population: as for `interval`, in the rows that sum up several members.
            confidence: the level of the intervals.
        """
        self._require_local()
        names = [metrics] if isinstance(metrics, str) else metrics
        scores = [("return", self.scores()), *((name, self.scores(name)) for name in names)]
        layout = overview.Overview(self, self._units(population), population, confidence)
        return layout.table(scores, yardsticks or {})

    def log(self, to: Any, step: int, *, prefix: str = "eval/") -> None:
        """Logs the means with their intervals at a training `step`.

        Args:
            to: a wandb run, a TensorBoard `SummaryWriter`, or the path of a JSON-lines file to append to.
            step: the training step.
            prefix: what every key starts with.
        """
        self._require_local()
        loggers.write(to, {prefix + key: value for key, value in loggers.figures(self).items()}, step)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything to one `.npz` file, atomically. `load_result` reads it, and so does NumPy alone."""
        self._require_local()
        archive.write(path, _FORMAT, self)

    def __str__(self) -> str:
        return str(self.table()) if self._has_table() else repr(self)

    def _repr_html_(self) -> str | None:
        return self.table()._repr_html_() if self._has_table() else None

    def __repr__(self) -> str:
        shape = getattr(self.returns, "shape", self.returns)
        unnamed = isinstance(shape, tuple) and len(shape) > 3 + len(self.axes)
        hint = "; name the leading axes with with_axes for a table" if unnamed else ""
        return f"Result({self.protocol.agent} on {self.protocol.env}, returns of shape {shape}{hint})"

    def _require_local(self) -> None:
        if _is_remote(self.returns):
            raise ValueError("The result lies on several hosts. Call result.gathered() on all of them, and use that.")

    def _has_table(self) -> bool:
        is_array = isinstance(self.returns, jax.Array | np.ndarray) and is_concrete(self.returns)
        return is_array and self.returns.ndim == 3 + len(self.axes)

    def _units(self, population: bool = False) -> Units:
        if self.returns.ndim != 3 + len(self.axes):
            raise ValueError(
                f"The result has the leading axes {self.returns.shape[:-3]}, with the names {self.axes}. Say what they "
                "are, as in result.with_axes('seed') or result.with_axes('seed', 'checkpoint')."
            )
        if population and self.switches is not None:
            raise ValueError("Under switching, cases share their opponents and are no sample of them. Drop population.")
        if population and len(np.unique(self.cases.pool_indices)) < self.cases.num_members:
            raise ValueError("Each opponent is in several cases. Use population on one agent's part, from by_group().")
        return Units(self.axes, self.protocol.share_randomness)

    def _values(self, metric: str | jax.Array | None) -> jax.Array:
        if metric is None:
            return self.returns
        if isinstance(metric, str):
            if metric not in self.metrics:
                raise ValueError(f"There is no metric {metric!r}. The metrics are {list(self.metrics)}.")
            return self.metrics[metric]
        if np.shape(metric)[: self.returns.ndim] != self.returns.shape:
            raise ValueError(f"An array for metric needs the shape {self.returns.shape}, got {np.shape(metric)}.")
        return metric

    def _part(self, members: np.ndarray, seats: tuple[int, ...]) -> Self:
        cases = self.cases
        rows = np.concatenate([members + cases.seats.index(seat) * cases.num_members for seat in seats])
        index = (*[slice(None)] * (self.returns.ndim - 3), rows)
        part = jax.tree.map(lambda leaf: leaf[index], self.replace(key_data=None))
        names, groups = (texts and tuple(texts[member] for member in members) for texts in (cases.names, cases.groups))
        indices, keyed_as = tuple(cases.pool_indices[members].tolist()), tuple(cases.key_indices[rows].tolist())
        described = Cases(len(members), seats, cases.noun, names, groups, indices, keyed_as)
        return part.replace(key_data=self.key_data, cases=described)


def _is_remote(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and is_concrete(leaf) and not leaf.is_fully_addressable


_FORMAT = archive.Format("result", 1, (Result, Cases, Protocol, Step, History, HistorySpec, Record))


def load_result(path: str | os.PathLike[str]) -> Result:
    """Reads what `Result.save` wrote, as NumPy arrays. Your own classes in a trajectory come back as dicts."""
    return archive.read(path, _FORMAT, _check_loaded)


def _check_loaded(result: Any) -> None:
    if not isinstance(result, Result):
        raise ValueError("it holds no result")
    shape, cases = result.returns.shape, result.cases
    per_episode = [result.lengths, result.truncated, result.invalid, result.seat_returns, *result.metrics.values()]
    per_member = [texts for texts in (cases.names, cases.groups, cases.indices) if texts is not None]
    if (
        shape[-3:-2] != (len(cases),)
        or any(array.shape[: len(shape)] != shape for array in per_episode)
        or any(len(texts) != cases.num_members for texts in per_member)
    ):
        raise ValueError("its arrays and names differ in size")
