"""Cuts a recorded evaluation into fragments, with a batch for each policy."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxeval._arguments import positive_int
from jaxeval._errors import BadValue
from jaxeval.results.protocol import team_of
from jaxeval.results.result import Result
from jaxeval.trajectory.batch import Batch, Rows
from jaxeval.trajectory.storage import SeatStorage
from jaxeval.trajectory.views import View, require_views

_NEEDED = ("valid", "acted", "rewards", "terminated", "truncated")


class Fragments(NamedTuple):
    """A recording, cut up.

    Attributes:
        batches: `[fragment, row]` by policy.
        steps: `[fragment]` the steps of all games, however many seats acted. Later fragments run dry as games end.
    """

    batches: dict[str, Batch]
    steps: jax.Array


def fragments(
    result: Result,
    views: Mapping[str, View],
    *,
    length: int | None = None,
    whole_episodes: bool = False,
    policies: Mapping[str, Sequence[int]] | None = None,
    later_columns: Sequence[str] = (),
) -> Fragments:
    """Cuts every run of a recorded `result`, each being one *game*, into fragments. Shapes are fixed, so it jits.

    Args:
        result: recorded as a `Step`, in one seat. Fields that no view reads may be None.
        views: by name. Plain columns can be read without one.
        length: the steps that each game adds to a fragment. By default, one fragment has everything.
        whole_episodes: each game adds whole episodes, until it has added at least `length` steps.
        policies: the seats of each policy. By default, "agent" has the evaluated agent's.
        later_columns: sources of views that `Batch.with_columns` is yet to add. Any other unknown one is refused.
    """
    require_views(views)
    if any(getattr(result.trajectory, field, None) is None for field in _NEEDED):
        raise BadValue(f"Fragments need a recorded Step with {_NEEDED}. Use record=True, or a step.replace(...).")
    if result.returns.ndim != 3 or len(result.cases.seats) > 1:
        raise BadValue("Fragments need one seat and no leading axes. Pick from result.by_seat(), or use vmap.")
    *_, num_episodes, num_rows, num_players = result.trajectory.acted.shape
    longest_run = num_episodes * (num_rows - 1)
    length = longest_run if length is None else min(positive_int("length", length), longest_run)
    policies = {"agent": team_of(result.cases.seats[0])} if policies is None else policies
    taken = [seat for seats in policies.values() for seat in seats]
    if not all(policies.values()) or not taken or len(set(taken) & set(range(num_players))) < len(taken):
        raise BadValue(f"Each policy needs its own seats from 0 to {num_players - 1}, got {dict(policies)}.")

    recorded = result.trajectory.replace(state=None)
    storage = tuple(SeatStorage.of(recorded, result.invalid, result.cases.seats[0], s) for s in range(num_players))
    played = result.trajectory.valid.sum(-1).reshape(-1, num_episodes)  # [game, episode]
    seatings = tuple(tuple(sorted(seats)) for seats in policies.values())
    all_rows, steps = _cut([(one.steps, one.lengths) for one in storage], played, length, whole_episodes, seatings)
    batches = {}
    for name, seats, rows in zip(policies, seatings, all_rows, strict=True):
        max_pieces = len(played) * len(seats) * min(length, num_episodes)
        batches[name] = batch = Batch(rows, storage, seats, tuple(views.items()), max_pieces)
        for view_name, view in views.items():
            if view.column not in later_columns:
                batch._require_source(view_name)
    return Fragments(batches, steps)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _cut(
    decisions: list[tuple[jax.Array, jax.Array]],
    played: jax.Array,
    length: int,
    whole_episodes: bool,
    seatings: tuple[tuple[int, ...], ...],
) -> tuple[list[Rows], jax.Array]:
    """Returns the rows of each policy and the steps of each fragment."""
    (num_games, num_episodes), max_steps = played.shape, decisions[0][0].shape[1] - 1
    longest_run, steps = num_episodes * max_steps, jnp.arange(max_steps + 1)[None]
    if whole_episodes:
        count, per_game = (
            math.ceil(num_episodes / math.ceil(length / max_steps)),
            min(length + max_steps - 1, longest_run),
        )
        of_step = jnp.broadcast_to(_gather_episodes(played, length).reshape(-1, 1), (played.size, max_steps + 1))
    else:
        count, per_game = math.ceil(longest_run / length), length
        of_step = ((jnp.cumsum(played, 1) - played).reshape(-1, 1) + steps) // length
    of_step = jnp.where(steps < played.reshape(-1, 1), of_step, count)

    # Every possible row, as [trajectory, seat, t]; those that were not played fall in the fragment past the last.
    used = sorted(seat for seats in seatings for seat in seats)
    of_row = jnp.stack([jnp.take_along_axis(of_step, decisions[seat][0][:, :-1], 1) for seat in used], 1)
    order = jnp.argsort(of_row.ravel(), stable=True)
    trajectory, place, t = jnp.unravel_index(order, of_row.shape)
    fragment, seat = of_row.ravel()[order], jnp.array(used)[place]
    opens = (t == 0) | (fragment != jnp.roll(fragment, 1))
    opens |= (trajectory != jnp.roll(trajectory, 1)) | (seat != jnp.roll(seat, 1))
    rows = Rows(fragment < count, trajectory, seat, t, jnp.cumsum(opens) - 1, jnp.roll(opens, -1))

    def of_policy(seats: tuple[int, ...]) -> Rows:
        ours = jnp.isin(seat, jnp.array(seats))
        sizes = jnp.bincount(jnp.where(ours, fragment, count), length=count + 1)[:-1, None]
        slots = jnp.arange(num_games * per_game * len(seats))[None]
        return rows.picked(jnp.flatnonzero(ours, size=len(ours))[jnp.cumsum(sizes, 0) - sizes + slots], slots < sizes)

    return [of_policy(seats) for seats in seatings], jnp.bincount(of_step.ravel(), length=count + 1)[:-1]


def _gather_episodes(played: jax.Array, length: int) -> jax.Array:
    """Returns the fragment of each `[game, episode]`, when a game moves on once it has added `length` steps."""

    def add(carry: tuple[jax.Array, jax.Array], steps: jax.Array) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        fragment, added = carry
        full = added + steps >= length
        return (fragment + full.astype(fragment.dtype), jnp.where(full, 0, added + steps)), fragment

    return jax.lax.scan(add, (jnp.zeros_like(played[:, 0]),) * 2, played.T)[1].T
