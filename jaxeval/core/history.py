"""A fixed-size ring buffer of episodes."""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from jaxeval._arguments import is_concrete, positive_int
from jaxeval._dtypes import common_dtype
from jaxeval._errors import BadValue
from jaxeval.core import trees
from jaxeval.core.trees import PyTree

RECORD_FIELDS = ("obs", "actions", "rewards", "peer_obs", "peer_actions", "meta_time")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class HistorySpec:
    """What a history holds and when it forgets.

    Attributes:
        num_episodes: the capacity. The current episode counts, so at most `num_episodes - 1` finished ones show.
        when_full: on reaching the capacity, "clear" forgets every episode and "drop_oldest" only the oldest.
        record: the fields of `Record` that the evaluator fills in.
        drop_ratio: turns on the reward-drop rule. With `low` and `high` the extreme scores in the history, an
            episode that scores below `low + drop_ratio * (high - low)` makes it forget all the earlier ones.
        drop_metric: the metric that scores an episode for that rule; None for the return.
        last_episode_only: shows just the newest finished episode, and never the current one.
        last_obs: when "obs" is recorded, ends each episode with a record of its last observation.
    """

    num_episodes: int
    when_full: Literal["clear", "drop_oldest"] = "clear"
    record: tuple[str, ...] = ("obs", "actions", "rewards")
    drop_ratio: float | None = None
    drop_metric: str | None = None
    last_episode_only: bool = False
    last_obs: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_episodes", positive_int("HistorySpec.num_episodes", self.num_episodes))
        object.__setattr__(self, "record", (self.record,) if isinstance(self.record, str) else tuple(self.record))
        if self.when_full not in ("clear", "drop_oldest"):
            raise BadValue(f"HistorySpec.when_full must be 'clear' or 'drop_oldest', got {self.when_full!r}.")
        if not self.record or not set(self.record) <= set(RECORD_FIELDS):
            raise BadValue(f"HistorySpec.record must name one or more of {RECORD_FIELDS}, got {self.record}.")
        if self.drop_ratio is None:
            if self.drop_metric is not None:
                raise BadValue("HistorySpec.drop_metric needs a drop_ratio to turn the reward-drop rule on.")
        elif isinstance(self.drop_ratio, numbers.Real) and 0 <= float(self.drop_ratio) <= 1:
            object.__setattr__(self, "drop_ratio", float(self.drop_ratio))
        else:
            raise BadValue(f"HistorySpec.drop_ratio must be a number from 0 to 1, got {self.drop_ratio!r}.")


class History(struct.PyTreeNode):
    """The recent episodes of one game, each in a slot of a ring. Forgetting moves a count and copies nothing.

    Slots keep stale records, so always read `records` through `valid`. Methods handle one game; batch with `vmap`.

    Attributes:
        records: `[slot, record, ...]` any pytree; a `Record` when the evaluator keeps the history.
        slot: the slot of the current episode. Earlier episodes lie before it, around the ring.
        num_current: the records in the current episode.
        num_finished: the finished episodes that are remembered.
        summaries: `[slot, ...]` the cached summary of each finished episode.
        cleared: whether the last `finish` cleared the history, because it was full or by the reward-drop rule.
        reward_dropped: whether the reward-drop rule fired in the last `finish`.
        overflowed: whether a record was ever lost to a full episode. Outside `jit` that is an error instead.
        spec: the capacity and the rules.
        frozen: whether `add` and `finish` leave the history as it is.
    """

    records: PyTree
    slot: jax.Array
    num_current: jax.Array
    num_finished: jax.Array
    summaries: PyTree
    cleared: jax.Array
    reward_dropped: jax.Array
    overflowed: jax.Array
    _lengths: jax.Array  # [slot], of finished episodes
    _scores: jax.Array  # [slot]
    _summary_sum: PyTree  # over the remembered episodes
    spec: HistorySpec = struct.field(pytree_node=False)
    max_records: int = struct.field(pytree_node=False)
    frozen: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def empty(cls, spec: HistorySpec, record: PyTree, max_records: int, *, summary: PyTree = ()) -> Self:
        """Allocates a history for episodes of up to `max_records` records, from an example `record` and `summary`."""
        max_records = positive_int("max_records", max_records)
        summary_shapes = _summable(trees.shapes_of(summary))
        zero, false = jnp.int32(0), jnp.bool_(False)
        return cls(
            records=trees.zeros(trees.shapes_of(record), spec.num_episodes, max_records),
            slot=zero,
            num_current=zero,
            num_finished=zero,
            summaries=trees.zeros(summary_shapes, spec.num_episodes),
            cleared=false,
            reward_dropped=false,
            overflowed=false,
            _lengths=jnp.zeros(spec.num_episodes, jnp.int32),
            _scores=jnp.zeros(spec.num_episodes, float),
            _summary_sum=trees.zeros(summary_shapes),
            spec=spec,
            max_records=max_records,
        )

    @property
    def age(self) -> jax.Array:
        """`[slot]` episodes since each slot was current: 0 for the current one, 1 for the newest finished one."""
        slots = jax.lax.broadcast_to_rank(jnp.arange(self.spec.num_episodes), self.slot.ndim + 1)
        return (self.slot[..., None] - slots) % self.spec.num_episodes

    @property
    def visible(self) -> jax.Array:
        """`[slot]` true where the agent may see the episode. The current one shows even while it is empty."""
        remembered = self.age <= self.num_finished[..., None]
        return remembered & (self.age == 1) if self.spec.last_episode_only else remembered

    @property
    def lengths(self) -> jax.Array:
        """`[slot]` the records in each visible episode, and 0 for the others."""
        return jnp.where(self.age == 0, self.num_current[..., None], self._lengths) * jnp.int32(self.visible)

    @property
    def valid(self) -> jax.Array:
        """`[slot, record]` true where `records` holds a record that the agent may see."""
        return self._places() < self.lengths[..., None]

    @property
    def done(self) -> jax.Array:
        """`[slot, record]` true on the last record of each visible finished episode."""
        return (self._places() == self.lengths[..., None] - 1) & (self.age > 0)[..., None]

    @property
    def summary_total(self) -> PyTree:
        """The sum of the summaries of the visible finished episodes, in constant time."""
        return self._newest_summary() if self.spec.last_episode_only else self._summary_sum

    def current(self) -> tuple[PyTree, jax.Array]:
        """Returns the `[record, ...]` records of the current episode and their `[record]` validity."""
        return trees.take(self.records, self.slot), jnp.arange(self.max_records) < self.num_current

    def in_order(self) -> Self:
        """Returns the same history with the oldest slot first and the current episode last."""
        last = self.spec.num_episodes - 1
        order = (self.slot + 1 + jnp.arange(last + 1)) % (last + 1)
        by_slot = {name: getattr(self, name) for name in ("records", "summaries", "_lengths", "_scores")}
        return self.replace(slot=jnp.int32(last), **trees.take(by_slot, order))

    def add(self, record: PyTree, *, where: ArrayLike = True) -> Self:
        """Appends `record` to the current episode, if `where` holds."""
        if self.frozen:
            return self
        record = _fitted("record", record, jax.eval_shape(lambda: trees.take(self.records, (0, 0))))
        has_room = self.num_current < self.max_records
        added, lost = has_room & where, ~has_room & where
        if is_concrete(lost) and lost:
            raise BadValue(f"The episode already has {self.max_records} records. Finish it, or raise max_records.")
        index = (self.slot, jnp.where(added, self.num_current, self.max_records))
        return self.replace(
            records=jax.tree.map(lambda column, new: column.at[index].set(new, mode="drop"), self.records, record),
            num_current=self.num_current + jnp.int32(added),
            overflowed=self.overflowed | lost,
        )

    def finish(self, score: ArrayLike | None = None, *, summary: PyTree = ()) -> Self:
        """Ends the current episode, then applies `when_full`, then the reward-drop rule on `score`."""
        if self.frozen:
            return self
        if is_concrete(self.num_current) and self.num_current == 0:
            raise BadValue("The current episode has no record. Add one before calling finish.")
        if score is None and self.spec.drop_ratio is not None:
            raise BadValue("The reward-drop rule needs the score of each episode: call finish(score).")
        summary = _fitted("summary", summary, trees.shapes_of(self._summary_sum))
        score = jnp.asarray(0 if score is None else score, self._scores.dtype)
        history = self.replace(
            slot=(self.slot + 1) % self.spec.num_episodes,
            num_current=jnp.int32(0),
            num_finished=self.num_finished + 1,
            summaries=jax.tree.map(lambda column, new: column.at[self.slot].set(new), self.summaries, summary),
            _lengths=self._lengths.at[self.slot].set(self.num_current),
            _scores=self._scores.at[self.slot].set(score),
            _summary_sum=jax.tree.map(jnp.add, self._summary_sum, summary),
        )
        full = history.num_finished == self.spec.num_episodes
        clears = self.spec.when_full == "clear"
        history = trees.select(full, history.clear(), history) if clears else history._drop_oldest(full)
        dropped = history._is_reward_drop(score)
        if self.spec.drop_ratio is not None:
            history = trees.select(dropped, history.keep_last(), history)
        return history.replace(cleared=(full & clears) | dropped, reward_dropped=dropped)

    def keep_last(self) -> Self:
        """Forgets every finished episode but the newest."""
        return self.replace(num_finished=jnp.minimum(self.num_finished, 1), _summary_sum=self._newest_summary())

    def clear(self) -> Self:
        """Forgets every episode, the current one included."""
        zero = jnp.int32(0)
        return self.replace(num_current=zero, num_finished=zero, _summary_sum=trees.zeros(self._summary_sum))

    def freeze(self) -> Self:
        """Returns a history that shows the same episodes for ever."""
        return self.replace(frozen=True)

    def summarized(self, summarize: Callable[[PyTree, jax.Array], PyTree]) -> Self:
        """Returns the history with every summary recomputed by `summarize(records, valid)`, as for new weights."""
        summaries = jax.vmap(summarize)(self.records, self._places() < self._lengths[:, None])
        history = self.replace(summaries=trees.cast(summaries, _summable(summaries)))
        return history.replace(_summary_sum=history._sum_summaries())

    def _places(self) -> jax.Array:
        """Returns `[..., 1, record]` the index of each record in its slot."""
        return jax.lax.broadcast_to_rank(jnp.arange(self.max_records), self._lengths.ndim + 1)

    def _remembered(self) -> jax.Array:
        return (self.age > 0) & (self.age <= self.num_finished)

    def _newest_summary(self) -> PyTree:
        newest = trees.take(self.summaries, (self.slot - 1) % self.spec.num_episodes)
        return trees.keep_if(self.num_finished > 0, newest)

    def _sum_summaries(self) -> PyTree:
        remembered = jax.vmap(trees.keep_if)(self._remembered(), self.summaries)
        return jax.tree.map(lambda column: column.sum(axis=0, dtype=column.dtype), remembered)

    def _drop_oldest(self, full: jax.Array) -> Self:
        history = self.replace(num_finished=self.num_finished - jnp.int32(full))
        evicted = trees.keep_if(full, trees.take(self.summaries, self.slot))
        running = jax.tree.map(jnp.subtract, self._summary_sum, evicted)
        # Adding up afresh once per lap keeps the rounding of the subtractions from building up.
        fresh_lap = trees.in_any_game(self.slot == 0)
        total = jax.lax.cond(
            fresh_lap, lambda: trees.select(self.slot == 0, history._sum_summaries(), running), lambda: running
        )
        return history.replace(_summary_sum=total)

    def _is_reward_drop(self, score: jax.Array) -> jax.Array:
        if self.spec.drop_ratio is None:
            return jnp.bool_(False)
        scored = self._remembered() & jnp.isfinite(self._scores)
        low = jnp.min(self._scores, where=scored, initial=jnp.inf)
        high = jnp.max(self._scores, where=scored, initial=-jnp.inf)
        # Measured from `low`, equal scores give exactly 0 < 0, and the best score never lies below the threshold.
        return (self.num_finished >= 2) & (score - low < self.spec.drop_ratio * (high - low))


def _summable(shapes: trees.Shapes) -> trees.Shapes:
    """Widens flags, small integers and half floats, whose sums would saturate, wrap or stall."""

    def widen(leaf: Any) -> jax.ShapeDtypeStruct:
        at_least = jnp.float32 if jnp.issubdtype(leaf.dtype, jnp.floating) else jnp.int32
        return jax.ShapeDtypeStruct(leaf.shape, common_dtype(leaf.dtype, at_least))

    return jax.tree.map(widen, shapes)


def _fitted(what: str, value: PyTree, shapes: trees.Shapes) -> PyTree:
    """Returns `value` in the dtypes of `shapes`, refusing one that would broadcast or lose precision."""
    widened = trees.same_structure(value, shapes) and jax.tree.map(
        lambda leaf, like: jax.ShapeDtypeStruct(jnp.shape(leaf), common_dtype(leaf, like.dtype)), value, shapes
    )
    if widened is False or not trees.alike(widened, shapes):
        raise BadValue(
            f"The history stores each {what} as {trees.describe(shapes)}, but got "
            f"{trees.describe(trees.shapes_of(value))}. Give History.empty an example {what} like the real ones."
        )
    return trees.cast(value, shapes)
