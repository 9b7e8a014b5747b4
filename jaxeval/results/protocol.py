"""What a result knows about how it was made, beside its arrays."""

import dataclasses
import enum
import functools
import importlib.metadata
import platform
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxeval.core.history import HistorySpec

Seat: TypeAlias = int | tuple[int, ...]
"""One seat, or those of a team."""


@dataclasses.dataclass(frozen=True)
class Cases:
    """Says what each case is. They go through the members in one seat, then in the next.

    Attributes:
        num_members: the size of the pools.
        seats: the seats that the agent takes in turn, or its teams.
        noun: what a member is: "opponent", "task" or "agent".
        names: the name of each member; None if their indices are their names.
        groups: the group of each member; None if there are no groups.
        pool_size: the members of the pool that was evaluated, of which these may be a part.
        pool_names: their names; None if their indices are their names.
        task_kinds: the kind of each member's task; None if there is but one.
        indices: the place of each member in the pool that was evaluated; None if that is all of the pool.
        pool_groups: in a cross-play, whose `groups` are its agents, the groups of its opponents; else None.
    """

    num_members: int
    seats: tuple[Seat, ...]
    noun: str
    names: tuple[str, ...] | None
    groups: tuple[str, ...] | None
    pool_size: int
    pool_names: tuple[str, ...] | None
    task_kinds: tuple[int, ...] | None = None
    indices: tuple[int, ...] | None = None
    pool_groups: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return self.num_members * len(self.seats)

    @property
    def member_names(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, self.pool_indices))

    @property
    def member_groups(self) -> tuple[str, ...]:
        return self.groups or ("",) * self.num_members

    @property
    def case_names(self) -> tuple[str, ...]:
        return self.member_names * len(self.seats)

    @property
    def case_groups(self) -> tuple[str, ...]:
        return self.member_groups * len(self.seats)

    @property
    def case_seats(self) -> tuple[Seat, ...]:
        return tuple(seat for seat in self.seats for _ in range(self.num_members))

    @property
    def grid(self) -> np.ndarray:
        """`[seat, member]` the index of each case."""
        return np.arange(len(self)).reshape(len(self.seats), self.num_members)

    @property
    def case_members(self) -> np.ndarray:
        """`[case]` the index of each case's member."""
        return np.tile(np.arange(self.num_members), len(self.seats))

    @property
    def member_titles(self) -> tuple[str, ...]:
        return distinct_names(self.member_names, self.member_groups)

    @property
    def titles(self) -> tuple[str, ...]:
        """A text for each case that tells it from all others."""
        names = self.member_titles
        if len(self.seats) == 1:
            return names
        return tuple(f"{name}/seat {seat_text(seat)}" for seat in self.seats for name in names)

    @property
    def pool_indices(self) -> np.ndarray:
        """`[member]` the place of each member in the pool that was evaluated."""
        return np.arange(self.num_members, dtype=np.int32) if self.indices is None else np.array(self.indices, np.int32)

    def part(self, members: np.ndarray, seats: tuple[Seat, ...]) -> "Cases":
        """Returns the cases of these members in these seats."""

        def chosen(values: Any) -> Any:
            return None if values is None else tuple(values[member] for member in members)

        return dataclasses.replace(
            self,
            num_members=len(members),
            seats=seats,
            names=chosen(self.names),
            groups=chosen(self.groups),
            task_kinds=chosen(self.task_kinds),
            indices=tuple(self.pool_indices[members].tolist()),
        )


@dataclasses.dataclass(frozen=True)
class Choice:
    """How `Result.best` chose.

    Attributes:
        axis: the axis that it chose from.
        labels: those of that axis.
        is_for_all_seeds: whether all seeds have one choice.
        made_on: the runs or seeds that it used up, as text.
    """

    axis: str
    labels: tuple[Any, ...]
    is_for_all_seeds: bool
    made_on: str


class Fault(enum.IntEnum):
    """Why an episode is invalid. The numbers are in saved results."""

    NONE = 0
    ILLEGAL_ACTION = 1
    REWARD_NOT_FINITE = 2
    NO_SUCH_OPPONENT = 3
    CUT_BY_MADE_UP_LIMIT = 4


UNKNOWN_ACTION = -2
"""Stands in `Result.faults` for an illegal action that is not one small integer."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class KnownMetrics:
    """The metrics that a step gives as bools, which the floats of a result no longer show.

    Attributes:
        flags: those that are 0 or 1 for an episode too.
        counts: those that are summed, and so are 0 or more.
        names_winners: whether `won` and `others_won` come from the game's `Outcome.winners`.
    """

    flags: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    names_winners: bool = False


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The settings of an evaluation that its shapes do not show.

    Attributes:
        env: the class of the game, or the classes of the tasks.
        agent: the class of the agent, or the classes of a pool of them.
        history: the history that was given in place of the agent's own, as text; or None.
        switching: how opponents changed, as text; or None.
        share_randomness: whether all cases had the same random numbers.
        key_type: the generator that `Result.key_data` belongs to.
        versions: the libraries that computed it, as text.
        device: the kind of device.
        first_run: the index that the keys of its first run came from; None if that was traced.
        pool: what the command line called the pool.
        discount: that of the metric `discounted_return`, or None.
        warnings: what its tables repeat, such as what could not be checked when it was joined.
        relative_to: the name of the case whose returns were subtracted, or None.
        history_specs: the `history` by seat, or under None for all, unless that was a `History` with contents.
        seat_names: what the game calls its seats, if anything.
        follows_agent: whether a wrapper treats the evaluated agent's seats differently, whichever those are.
    """

    env: str
    agent: str
    history: str | None
    switching: str | None
    share_randomness: bool
    key_type: str
    versions: str
    device: str
    first_run: int | None = 0
    pool: str = ""
    discount: float | None = None
    warnings: tuple[str, ...] = ()
    relative_to: str | None = None
    history_specs: tuple[tuple[int | None, HistorySpec], ...] = ()
    seat_names: tuple[str, ...] = ()
    follows_agent: bool = False

    def seat_title(self, seat: Seat) -> str:
        """Returns its number, with its name if the game has one."""
        names = "+".join(self.seat_names[one] for one in team_of(seat)) if self.seat_names else ""
        return f"{seat_text(seat)} ({names})" if names else seat_text(seat)


_REASONS = {
    "half_width": "the interval was narrow enough",
    "difference": "one agent was better. A difference taken at such a stop tends to be too large",
    "threshold": "the difference was clearly on one side of the threshold",
    "margin": "the two were within the margin",
    "max_runs": "the runs were used up. The goal was not met",
    "max_seconds": "the time was up. The goal was not met",
    "interrupted": "it was interrupted. The goal was not met",
    "invalid": "an episode was invalid, or its metric was not finite. The goal was not met",
    "extended": "further runs were joined to it",
}


@dataclasses.dataclass(frozen=True)
class Stopping:
    """Why `evaluate_until` or `compare_until` stopped.

    Attributes:
        reason: a goal that was met: "half_width", "difference", "threshold" or "margin". Else "max_runs",
            "max_seconds", "interrupted" or "invalid"; or "extended" after `concatenate`.
        metric: what was watched; None for the return.
        confidence: the level of the interval that was watched.
        bounds: those that were given for it, or None.
    """

    reason: str
    metric: str | None
    confidence: float
    bounds: tuple[float, float] | None

    @property
    def goal_met(self) -> bool:
        """Whether it stopped at a goal, and not at a limit."""
        return self.reason in ("half_width", "difference", "threshold", "margin")

    def __str__(self) -> str:
        return f"Stopped because {_REASONS[self.reason]}."


def team_of(seat: Seat) -> tuple[int, ...]:
    return seat if isinstance(seat, tuple) else (seat,)


def seat_text(seat: Seat) -> str:
    return "+".join(map(str, team_of(seat)))


def distinct_names(names: tuple[str, ...], groups: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the names, each after its group if they would repeat otherwise."""
    return names if len(set(names)) == len(names) else tuple(map("{}/{}".format, groups, names))


@functools.cache
def library_versions(*of_games: str) -> str:
    """`of_games` are the distributions that the games come from."""
    installed = [
        f"{name} {importlib.import_module(name).__version__}" for name in ("jaxeval", "jax", "jaxlib", "flax", "numpy")
    ]
    installed += [f"{name} {one.version}" for name in of_games for one in _installed(name)]
    return ", ".join([*installed, f"Python {platform.python_version()}"])


def _installed(distribution: str) -> list[importlib.metadata.Distribution]:
    """A library that is only on the path has no version."""
    return list(importlib.metadata.distributions(name=distribution))[:1]
