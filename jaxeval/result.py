"""What `evaluate` returns."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import stats
from jaxeval.core.arguments import is_concrete
from jaxeval.core.history import History
from jaxeval.core.protocol import Cases, Protocol
from jaxeval.core.trees import PyTree
from jaxeval.report.overview import Overview
from jaxeval.report.table import Table
from jaxeval.report.text import counted
from jaxeval.stats.moments import average, count_true
from jaxeval.stats.summary import summarize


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

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each case."""
        return (self.cases.names or tuple(map(str, self.cases.pool_indices))) * len(self.cases.seats)

    @property
    def groups(self) -> tuple[str, ...]:
        """The group of each case; "" for none."""
        return (self.cases.groups or ("",) * self.cases.num_members) * len(self.cases.seats)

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

    def summary(self) -> dict[str, jax.Array]:
        """Returns PACE's figures as a flat dict, averaged over runs.

        `reward` is the mean return; `reward_per_opponent` is `[case]`; `cur_reward` is `[episode]`; `cumul_reward`
        is its running mean. Each metric has the same four under its own name. `<key>_std` is the population standard
        deviation over the `num_runs` runs. Leading axes stay in front.
        """
        return summarize(self.returns, self.metrics)

    def scores(self, metric: str | None = None) -> jax.Array:
        """Returns the `[run, case]` means over episodes of the return, or of a metric."""
        return average(self._values(metric), 2).swapaxes(0, 1)

    def table(
        self, metrics: Sequence[str] = (), *, yardsticks: Mapping[str, Any] | None = None, confidence: float = 0.95
    ) -> Table:
        """Returns the mean return of each case, each group, each seat and the whole pool, with intervals.

        Args:
            metrics: scalar metrics to show as well.
            yardsticks: known values to show, by name: one number, or one for each case.
            confidence: the level of the intervals.
        """
        scores = {"return": self.scores()} | {name: self.scores(name) for name in metrics}

        def interval_of_total(samples: np.ndarray, cases: np.ndarray) -> stats.Interval:
            return stats.mean_interval(average(samples[:, cases], 1), confidence)

        overview = Overview(self.cases.noun, self.names, self.groups, self.seats)
        return overview.table(self._title(), scores, yardsticks or {}, interval_of_total, self._notes(), confidence)

    def __str__(self) -> str:
        printable = isinstance(self.returns, jax.Array | np.ndarray) and is_concrete(self.returns)
        return str(self.table()) if printable and self.returns.ndim == 3 else repr(self)

    def __repr__(self) -> str:
        shape = getattr(self.returns, "shape", self.returns)
        return f"Result({self.protocol.agent} on {self.protocol.env}, returns of shape {shape})"

    def _values(self, metric: str | None) -> jax.Array:
        if metric is not None and metric not in self.metrics:
            raise ValueError(f"There is no metric {metric!r}. The metrics are {list(self.metrics)}.")
        return self.returns if metric is None else self.metrics[metric]

    def _title(self) -> str:
        sizes = zip(self.returns.shape[-3:], ("case", "run", "episode"), strict=True)
        return f"{self.protocol.agent} on {self.protocol.env}: " + " x ".join(counted(*size) for size in sizes)

    def _notes(self) -> list[str]:
        num_runs = self.returns.shape[-2]
        notes = [
            f"Mean per episode, with intervals over {num_runs:,} runs."
            if num_runs > 1
            else "Mean per episode. With one run there is no interval: raise num_runs."
        ]
        if self.protocol.switching is not None:
            notes.append(f"Opponents switch by {self.protocol.switching}; a row is named after its case's own.")
        if num_truncated := count_true(self.truncated):
            notes.append(
                f"{num_truncated:,} of {self.returns.size:,} episodes were truncated, and count as they stood."
            )
        if num_invalid := count_true(self.invalid):
            invalid = np.asarray(self.invalid)
            *_, case, run, episode = np.unravel_index(invalid.argmax(), invalid.shape)
            notes.append(
                f"Invalid: {num_invalid:,} of {invalid.size:,} episodes had an illegal action or a non-finite reward, "
                f"and make their means NaN. The first is case {case} ({self.cases.noun} {self.names[case]}), "
                f"run {run}, episode {episode}; result.invalid marks them all."
            )
        return notes
