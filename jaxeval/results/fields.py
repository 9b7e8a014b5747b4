"""The fields of a result. The functions behind its methods take this class, so that none has to import `Result`.

Every array starts with the leading axes that `vmap`, `scan` or `stack` have added. Then come those that its field
declares with `with_own_axes`. Nothing else needs to list the fields.
"""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval._tracing.checks import methods_allow_nans
from jaxeval.core.trees import PyTree
from jaxeval.results.protocol import Cases, Choice, KnownMetrics, Protocol, Seat, Stopping
from jaxeval.stats.scores import RUN, SEED

CASE, EPISODE = "case", "episode"
EPISODE_AXES = (CASE, RUN, EPISODE)


def with_own_axes(*axes: str, **options: Any) -> Any:
    """Declares a field whose arrays have these axes after the leading ones."""
    return struct.field(metadata={"axes": axes}, **options)


def static_field(**options: Any) -> Any:
    """Declares a field that holds no arrays, and so has no axes."""
    return struct.field(pytree_node=False, **options)


@methods_allow_nans
class ResultFields(struct.PyTreeNode):
    """`Result` describes them."""

    returns: jax.Array = with_own_axes(*EPISODE_AXES)
    lengths: jax.Array = with_own_axes(*EPISODE_AXES)
    truncated: jax.Array = with_own_axes(*EPISODE_AXES)
    invalid: jax.Array = with_own_axes(*EPISODE_AXES)
    seat_returns: jax.Array = with_own_axes(*EPISODE_AXES)
    metrics: dict[str, jax.Array] = with_own_axes(*EPISODE_AXES)
    key_data: jax.Array = with_own_axes()
    cases: Cases = static_field()
    protocol: Protocol = static_field()
    labels: PyTree = with_own_axes("case", default=None)
    switches: jax.Array | None = with_own_axes(*EPISODE_AXES, default=None)
    history_cleared: jax.Array | None = with_own_axes(*EPISODE_AXES, default=None)
    reward_dropped: jax.Array | None = with_own_axes(*EPISODE_AXES, default=None)
    history: Any = with_own_axes("case", "run", default=None)
    trajectory: PyTree = with_own_axes(*EPISODE_AXES, default=None)
    axes: tuple[str, ...] = static_field(default=())
    stopping: Stopping | None = static_field(default=None)
    digests: jax.Array | None = with_own_axes("case", default=None)
    known_metrics: KnownMetrics = KnownMetrics()
    pool_labels: PyTree = with_own_axes(default=None)
    traced_first_run: jax.Array | None = with_own_axes(default=None)
    faults: jax.Array | None = with_own_axes("case", "run", default=None)
    return_bounds: jax.Array | None = with_own_axes("case", default=None)
    keyed_as: Any = with_own_axes("case", default=None)
    labels_by_axis: tuple[tuple[str, tuple[Any, ...]], ...] = static_field(default=())
    choice: Choice | None = static_field(default=None)
    chosen_positions: Any = with_own_axes(default=None)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each case."""
        return self.cases.case_names

    @property
    def groups(self) -> tuple[str, ...]:
        """The group of each case; "" for none."""
        return self.cases.case_groups

    @property
    def seats(self) -> tuple[Seat, ...]:
        """The agent's seat in each case, or its team."""
        return self.cases.case_seats

    @property
    def opponents(self) -> jax.Array:
        """`[case, run, episode]` who was met, as an index into the whole pool, also in a part of a result."""
        if self.switches is not None:
            return self.switches
        members = self.cases.pool_indices[self.cases.case_members]
        return jnp.broadcast_to(members[:, None, None], self.returns.shape)

    @property
    def opponent_names(self) -> tuple[str, ...]:
        """The name of each member of the pool that `opponents` indexes."""
        return self.cases.pool_names or tuple(map(str, range(self.cases.pool_size)))

    @property
    def opponent_labels(self) -> PyTree:
        """`[member, ...]` the labels of that pool, or None."""
        if self.pool_labels is not None or self.cases.num_members < self.cases.pool_size:
            return self.pool_labels
        members = (*[slice(None)] * (self.returns.ndim - 3), slice(self.cases.pool_size))
        return jax.tree.map(lambda leaf: leaf[members], self.labels)

    @property
    def unit(self) -> str:
        """What the intervals take to be independent: "seed" if there is such an axis, else "run"."""
        return SEED if SEED in self.axes else "run"


AnyResult = TypeVar("AnyResult", bound=ResultFields)
