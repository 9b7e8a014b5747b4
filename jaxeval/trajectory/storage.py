"""Reads a recording by seat and by the seat's own decisions, leaving the large arrays where they are."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval._errors import BadValue
from jaxeval.core.step import Step
from jaxeval.results.protocol import Seat
from jaxeval.trajectory.views import zero_unless

IDS = ("t", "episode", "seat", "game")
_WITH_LAST_ROW = ("obs", "legal_actions", "memory")


class SeatStorage(struct.PyTreeNode):
    """The columns of one seat. A *trajectory* is one episode of one game; its index is `game * episodes + episode`.

    Attributes:
        columns: `[trajectory, step, ...]` by name, at the step of each decision.
        written: `[trajectory, step]` for each added column, where it has been given.
        steps: `[trajectory, t]` the step of each decision; from the last on, that of the final observation.
        lengths: `[trajectory]` the decisions.
    """

    columns: dict[str, Any]
    written: dict[str, jax.Array]
    steps: jax.Array
    lengths: jax.Array
    seat: int = struct.field(pytree_node=False)
    num_episodes: int = struct.field(pytree_node=False)

    @classmethod
    @functools.partial(jax.jit, static_argnames=("cls", "own_seat", "seat"))
    def of(cls, recorded: Step, invalid: jax.Array, own_seat: Seat, seat: int) -> Self:
        """Takes the recording and the `[case, run, episode]` invalid flags of an agent in `own_seat`."""

        def flat(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: jax.lax.collapse(jnp.asarray(leaf), 0, 3), tree)

        acted, rows = flat(recorded.acted)[..., seat], jnp.arange(recorded.acted.shape[3])
        lengths, last = acted.sum(-1), flat(recorded.valid).sum(-1)
        decision = jnp.cumsum(acted, -1) - 1  # The seat's latest decision at each step.
        trajectories = jnp.arange(len(acted))[:, None]
        steps = jnp.broadcast_to(last[:, None], acted.shape)
        steps = steps.at[trajectories, jnp.where(acted, decision, len(rows))].set(rows, mode="drop")

        # A decision earns all that comes until the next one.
        opened = jax.lax.cummax(jnp.where(acted, rows, -1), axis=1)
        paid = flat(recorded.rewards)[..., seat]
        rewards = jnp.zeros_like(paid).at[trajectories, jnp.where(opened < 0, len(rows), opened)].add(paid, mode="drop")
        dones = acted & (decision == lengths[:, None] - 1)
        columns = {
            **{name: _part(getattr(recorded, name), seat) for name in ("obs", "legal_actions", "actions")},
            "memory": _of_seat(recorded.memory, recorded.opponent_memory, own_seat, seat),
            "metrics": recorded.metrics,
        }
        columns = flat({name: column for name, column in columns.items() if column is not None}) | {
            "rewards": jnp.where(flat(invalid)[:, None], jnp.nan, rewards),
            "dones": dones,
            "terminated": dones & flat(recorded.terminated)[..., seat].any(-1, keepdims=True),
            "truncated": dones & flat(recorded.truncated)[..., seat].any(-1, keepdims=True),
        }
        extras = flat(_of_seat(recorded.extras, recorded.opponent_extras, own_seat, seat) or {})
        if not all(isinstance(name, str) for name in extras):
            extras = {"extras": extras}  # By kind.
        if clashes := extras.keys() & {*columns, *IDS}:
            raise BadValue(f"The extra {min(clashes)!r} of seat {seat} has the name of another column. Rename it.")
        return cls(columns | extras, {}, steps, lengths, seat, invalid.shape[-1])

    def exists(self, column: str, trajectory: jax.Array, t: jax.Array) -> jax.Array:
        has_last_row = column in _WITH_LAST_ROW and column not in self.written
        exists = (t >= 0) & (t < self.lengths[trajectory] + int(has_last_row))
        return (
            exists & self.written[column][trajectory, self._step(trajectory, t)] if column in self.written else exists
        )

    def read(self, column: str, trajectory: jax.Array, t: jax.Array, wanted: jax.Array) -> Any:
        """Returns the entries of `column` at arrays of indices; zeros where they are not wanted or do not exist."""
        if column in IDS:
            game, episode = jnp.divmod(trajectory, self.num_episodes)
            values = jnp.broadcast_to((t, episode, jnp.int32(self.seat), game)[IDS.index(column)], t.shape)
        else:
            values = jax.tree.map(lambda leaf: leaf[trajectory, self._step(trajectory, t)], self.columns[column])
        return zero_unless(wanted & self.exists(column, trajectory, t), values)

    def write(self, column: str, trajectory: jax.Array, t: jax.Array, wanted: jax.Array, values: Any) -> Self:
        """Adds or replaces a column, which then exists where `wanted` holds."""
        index = jnp.where(wanted, trajectory, len(self.steps)), self._step(trajectory, t)

        def spread(leaf: jax.Array) -> jax.Array:
            return jnp.zeros(self.steps.shape + leaf.shape[t.ndim :], leaf.dtype).at[index].set(leaf, mode="drop")

        return self.replace(
            columns=self.columns | {column: jax.tree.map(spread, values)},
            written=self.written | {column: spread(wanted)},
        )

    def _step(self, trajectory: jax.Array, t: jax.Array) -> jax.Array:
        return self.steps[trajectory, jnp.clip(t, 0, self.steps.shape[1] - 1)]


def _of_seat(ours: Any, theirs: Any, own_seat: Seat, seat: int) -> Any:
    if isinstance(own_seat, tuple):
        return ((ours if seat in own_seat else theirs) or {}).get(seat)
    return ours if seat == own_seat else _part(theirs, seat - (seat > own_seat))


def _part(by_seat: Any, index: int) -> Any:
    """Picks from a tuple, or from each tuple of a dict by kind."""
    if isinstance(by_seat, dict):
        return {kind: members[index] for kind, members in by_seat.items()}
    return None if by_seat is None else by_seat[index]
