"""The pairs of a league that have met, and their tallies."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete


class Pairs(NamedTuple):
    """`[pair]` the agent and the opponent of each member of a cross-play's result, in the order of a matrix's cells."""

    rows: np.ndarray
    columns: np.ndarray
    shape: tuple[int, int]
    is_league: bool

    @property
    def mirrored(self) -> np.ndarray:
        """`[pair]` in a league, the position of the same two in the other order."""
        return self.positions(self._replace(rows=self.columns, columns=self.rows))

    @property
    def lacks_some(self) -> bool:
        """Whether two different agents have not met."""
        return len(self.rows) < self.shape[0] * (self.shape[1] - 1)

    def as_matrix(self, values: Any, fill: Any = 0, axis: int = -1) -> Any:
        """Turns an axis of pairs into `[agent, opponent]`, with `fill` for those who have not met."""
        before, after = values.shape[: axis % values.ndim], values.shape[axis % values.ndim + 1 :]
        if len(self.rows) == self.shape[0] * self.shape[1]:
            return values.reshape(*before, *self.shape, *after)
        index: Any = (*[slice(None)] * len(before), self.rows, self.columns)
        if not is_concrete(values):
            return jnp.full((*before, *self.shape, *after), fill, values.dtype).at[index].set(values)
        matrix = np.full((*before, *self.shape, *after), fill, values.dtype)
        matrix[index] = values
        return matrix

    def sum_by_agent(self, values: np.ndarray) -> np.ndarray:
        """Turns `[..., pair]` into `[..., agent]`."""
        return np.add.reduceat(values, np.searchsorted(self.rows, np.arange(self.shape[0])), -1)

    def positions(self, part: "Pairs") -> np.ndarray:
        """Returns where the pairs of a part stand among these."""
        return np.searchsorted(self.rows * self.shape[1] + self.columns, part.rows * self.shape[1] + part.columns)


class Tallies(NamedTuple):
    """`[run, ..., pair]` or `[run, agent, opponent]` mean returns, and counts of episodes."""

    payoffs: np.ndarray
    wins: np.ndarray
    draws: np.ndarray
    losses: np.ndarray
