"""Rows of decisions whose columns are gathered from the recording only when they are read."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval._arguments import is_int
from jaxeval._errors import BadValue
from jaxeval.trajectory.sequences import chop, pack
from jaxeval.trajectory.storage import IDS, SeatStorage
from jaxeval.trajectory.views import View

_OF_PIECES = ("piece", "piece_end")


class Rows(struct.PyTreeNode):
    """Where each row comes from. All fields have the shape of the batch."""

    valid: jax.Array
    trajectory: jax.Array
    seat: jax.Array
    t: jax.Array
    piece: jax.Array
    piece_end: jax.Array

    def picked(self, index: jax.Array, valid: jax.Array) -> Self:
        """Takes from `[row]` fields, with zeros where the new rows are not `valid`."""
        return jax.tree.map(lambda field: jnp.where(valid, field[index], jnp.zeros_like(field, shape=())), self)


class Batch(struct.PyTreeNode):
    """Decisions of one policy, as `[fragment, row]` at first. `batch[name]` gives a column or a view.

    A *piece* is the part of one seat's episode that lies in one fragment. Rows are ordered by game, episode, seat and
    time, so each piece is contiguous. Padding comes last, and every column is zero on it.
    """

    _rows: Rows
    _storage: tuple[SeatStorage, ...]
    _seats: tuple[int, ...] = struct.field(pytree_node=False)
    _views: tuple[tuple[str, View], ...] = struct.field(pytree_node=False)
    _max_pieces: int | None = struct.field(pytree_node=False)  # In a fragment; None once its rows are rearranged.

    @property
    def valid(self) -> jax.Array:
        """True on the rows that are not padding."""
        return self._rows.valid

    @functools.partial(jax.jit, static_argnames="name")
    def __getitem__(self, name: str) -> Any:
        """Returns a view or a column, with the axes of the batch in front."""
        if name in _OF_PIECES:
            return getattr(self._rows, name)
        column, trajectory, t, by_seat = self._lookup(name)
        parts = [storage.read(column, trajectory, t, wanted) for storage, wanted in by_seat]
        kinds = {str(jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape[t.ndim :])}", part)) for part in parts}
        if len(kinds) > 1:
            raise BadValue(f"The seats {self._seats} differ in {column!r}: {sorted(kinds)}. Give each its own policy.")

        def either(wanted: jax.Array, ours: jax.Array, theirs: jax.Array) -> jax.Array:
            return jnp.where(jnp.expand_dims(wanted, range(wanted.ndim, ours.ndim)), ours, theirs)

        merged = parts[0]
        for part, (_, wanted) in zip(parts[1:], by_seat[1:], strict=True):
            merged = jax.tree.map(functools.partial(either, wanted), part, merged)
        return merged

    @functools.partial(jax.jit, static_argnames="name")
    def exists(self, name: str) -> jax.Array:
        """Says for each entry of a view whether it holds a real value, and not the zeros of a missing one."""
        if name in _OF_PIECES:
            return self.valid
        column, trajectory, t, by_seat = self._lookup(name)
        return jnp.stack([wanted & storage.exists(column, trajectory, t) for storage, wanted in by_seat]).any(0)

    def columns(self) -> dict[str, Any]:
        """Returns every view that is used for training, and every added column."""
        added = self._storage[self._seats[0]].written
        omitted = {name for name, view in self._views if not view.training or not self._has(view.column)}
        return {name: self[name] for name in (*dict(self._views), *added) if name not in omitted}

    def with_columns(self, **columns: Any) -> Self:
        """Adds or replaces columns, given with the axes of the batch in front. Views can then read them."""
        rows, storage = self._rows, list(self._storage)
        for name, values in columns.items():
            shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(values)]
            if any(shape[: rows.t.ndim] != rows.t.shape for shape in shapes):
                raise BadValue(f"The column {name!r} must start with the axes {rows.t.shape}, got {shapes}.")
            if name in (*IDS, *_OF_PIECES) or self._view(name) != View(name):
                raise BadValue(f"{name!r} is an id or a shifted view, so it cannot be replaced. Choose another name.")
            for seat in self._seats:
                wanted = rows.valid & (rows.seat == seat)
                storage[seat] = storage[seat].write(name, rows.trajectory, rows.t, wanted, values)
        return self.replace(_storage=tuple(storage))

    def of_seat(self, seat: int) -> Self:
        """Returns the rows of another seat that go with these, as for a centralised critic.

        Each is that seat's decision on the same step of the game, and padding where it made none.
        """
        if seat not in range(len(self._storage)):
            raise BadValue(f"The game has the seats 0 to {len(self._storage) - 1}, got {seat!r}.")
        rows, other = self._rows, self._storage[seat]
        step = jnp.stack([storage.steps for storage in self._storage])[rows.seat, rows.trajectory, rows.t]
        t = jax.vmap(jnp.searchsorted, (0, None))(other.steps, jnp.arange(other.steps.shape[1]))[rows.trajectory, step]
        valid = rows.valid & (other.steps[rows.trajectory, t] == step)
        return self.replace(
            _rows=rows.replace(valid=valid, seat=jnp.full_like(t, seat), t=t), _seats=(seat,), _max_pieces=None
        )

    def take(self, index: Any) -> Self:
        """Indexes the axes of the batch, as for one fragment, a minibatch or a shuffle. It copies no column."""
        whole_fragments = self.valid.ndim == 2 and not isinstance(index, tuple) and jnp.ndim(self.valid[index]) > 0
        rows = jax.tree.map(lambda field: field[index], self._rows)
        keeps_order = whole_fragments and rows.t.shape[-1] == self.valid.shape[-1]
        return self.replace(_rows=rows, _max_pieces=self._max_pieces if keeps_order else None)

    @functools.partial(jax.jit, static_argnames="length")
    def sequences(self, length: int) -> Self:
        """Cuts each piece into zero-padded sequences: the row axis becomes `[sequence, length]`.

        `valid.sum(-1)` are their lengths, and 0 for the unused ones at the end. The initial states are
        `take((..., 0))["memory"]`.
        """
        max_pieces = self._require_whole_fragments("sequences", length)
        return self._rearranged(lambda rows: rows.picked(*chop(rows.piece, rows.valid, length, max_pieces)))

    @functools.partial(jax.jit, static_argnames="stride")
    def every(self, stride: int) -> Self:
        """Keeps the rows 0, `stride`, 2 `stride`, ... of each piece, as for the memory of an attention model."""
        max_pieces = self._require_whole_fragments("every", stride)
        return self._rearranged(lambda rows: rows.picked(*pack(rows.piece, rows.valid, stride, max_pieces)))

    def _rearranged(self, rearrange: Any) -> Self:
        for _ in range(self.valid.ndim - 1):
            rearrange = jax.vmap(rearrange)
        return self.replace(_rows=rearrange(self._rows), _max_pieces=None)

    def _require_whole_fragments(self, method: str, size: int) -> int:
        if not is_int(size) or size < 1:
            raise BadValue(f"{method} takes a positive integer, got {size!r}.")
        if self._max_pieces is None:
            raise BadValue(f"{method} needs whole fragments with their rows in order. Call it before picking rows.")
        return self._max_pieces

    def _view(self, name: str) -> View:
        view = dict(self._views).get(name, View(name))
        return View(view.column, view.shift)

    def _has(self, column: str) -> bool:
        return column in IDS or all(column in self._storage[seat].columns for seat in self._seats)

    def _require_source(self, name: str) -> None:
        source = self._view(name).column
        if not self._has(source):
            known = [column for column in (*self._storage[self._seats[0]].columns, *IDS) if self._has(column)]
            raise BadValue(f"{name!r} reads the unknown column {source!r}. The seats {self._seats} have {known}.")

    def _lookup(self, name: str) -> tuple[str, jax.Array, jax.Array, list[tuple[SeatStorage, jax.Array]]]:
        """Returns the source of `name`, the indices to read, and which of them belong to each seat."""
        view, rows = self._view(name), self._rows
        self._require_source(name)
        if view.shifts.ndim:
            rows = jax.tree.map(lambda field: field[..., None], rows)
        by_seat = [(self._storage[seat], rows.valid & (rows.seat == seat)) for seat in self._seats]
        return view.column, rows.trajectory, rows.t + jax.lax.broadcast_to_rank(view.shifts, rows.t.ndim), by_seat
