"""What a result knows about how it was made, beside its arrays."""

import dataclasses
import functools
import importlib
import platform

import numpy as np


@dataclasses.dataclass(frozen=True)
class Cases:
    """Says what each case is. With `N` members, case `i` is member `i % N` in seat `seats[i // N]`.

    Attributes:
        num_members: the size of the pools.
        seats: the seats that the agent takes.
        noun: what a member is: "opponent", "task" or "agent".
        names: the name of each member; None if they go by their indices.
        groups: the group of each member; None if there are no groups.
        indices: the place of each member in the pool that was evaluated; None if that is all of the pool.
        keyed_as: for a part of a result, the index that the keys of each case came from.
    """

    num_members: int
    seats: tuple[int, ...]
    noun: str
    names: tuple[str, ...] | None
    groups: tuple[str, ...] | None
    indices: tuple[int, ...] | None = None
    keyed_as: tuple[int, ...] | None = None

    def __len__(self) -> int:
        return self.num_members * len(self.seats)

    @property
    def member_names(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, self.pool_indices))

    @property
    def member_groups(self) -> tuple[str, ...]:
        return self.groups or ("",) * self.num_members

    @property
    def titles(self) -> tuple[str, ...]:
        """A text for each case that tells it from all others."""
        names = distinct_names(self.member_names, self.member_groups)
        return names if len(self.seats) == 1 else tuple(f"{name}/seat {seat}" for seat in self.seats for name in names)

    @property
    def key_indices(self) -> np.ndarray:
        """`[case]` the index that the keys of each case came from."""
        return np.arange(len(self)) if self.keyed_as is None else np.array(self.keyed_as)

    @property
    def pool_indices(self) -> np.ndarray:
        """`[member]` the place of each member in the pool that was evaluated."""
        return np.arange(self.num_members, dtype=np.int32) if self.indices is None else np.array(self.indices, np.int32)


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The settings of an evaluation that its shapes do not show.

    Attributes:
        env: the class of the game, or the classes of the tasks.
        agent: likewise, of the agent.
        history: the history that was given in place of the agent's own, as text; or None.
        switching: how opponents changed, as text; or None.
        share_randomness: whether all cases had the same random numbers.
        key_type: the generator that `Result.key_data` belongs to.
        versions: the libraries that computed it, as text.
        device: the kind of device.
        first_run: the index that the keys of its first run came from.
        pool: what the command line called the pool.
    """

    env: str
    agent: str
    history: str | None
    switching: str | None
    share_randomness: bool
    key_type: str
    versions: str
    device: str
    first_run: int = 0
    pool: str = ""


def distinct_names(names: tuple[str, ...], groups: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the names, each after its group if they would repeat otherwise."""
    return names if len(set(names)) == len(names) else tuple(map("{}/{}".format, groups, names))


@functools.cache
def library_versions() -> str:
    installed = [
        f"{name} {importlib.import_module(name).__version__}" for name in ("jaxeval", "jax", "jaxlib", "flax", "numpy")
    ]
    return ", ".join([*installed, f"Python {platform.python_version()}"])
