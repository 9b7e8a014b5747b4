"""What stays fixed during an episode: the terrain, its distances and the rules."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._devices import cpu_barrier
from jaxeval.envs.overcooked.codes import EAST, FLOOR, NORTH, SOUTH, TERRAIN, WEST, library_of, look_up
from jaxeval.envs.overcooked.menu import Menu

FAR = 1 << 14  # The distance to what cannot be reached. A few of them add up without overflow.


class Kitchen(struct.PyTreeNode):
    """A layout as arrays. The cell at `(x, y)` has the index `x * height + y`.

    Attributes:
        terrain: `[cell]` indices into `" PXOTDS"`.
        start_cells: `[player]` where the digits of the grid are.
        counter_goals: `[cell]` the counters that the greedy model and the features take notice of.
        distances: `[cell, cell]` from a floor cell, the moves to another, or the steps to use what is not floor for
            a player who does not face it yet. The largest value of the dtype stands for no way.
        menu: the orders, values and times.
        shaping: `[3]` the shaped rewards for filling a pot, for taking a dish and for taking a soup.
        old_dynamics: whether pots start by themselves.
        shape: the width and the height.
        cookable: false if no order can be made from what the dispensers give.
    """

    terrain: Any
    start_cells: Any
    counter_goals: Any
    distances: Any
    menu: Menu
    shaping: Any
    old_dynamics: Any
    shape: tuple[int, int] = struct.field(pytree_node=False)
    cookable: bool = struct.field(pytree_node=False, default=True)

    @property
    def cells(self) -> np.ndarray:
        """`[cell]` the index of each cell."""
        return np.arange(self.shape[0] * self.shape[1], dtype=np.int32)

    @property
    def offsets(self) -> np.ndarray:
        """`[4]` what a move in each direction adds to a cell's index."""
        return np.array([-1, 1, self.shape[1], -self.shape[1]], np.int32)

    @property
    def reading_order(self) -> np.ndarray:
        """`[cell]` the place of each cell when the grid is read row by row."""
        return self.cells.reshape(self.shape[::-1]).T.ravel()

    def coordinates(self, cell: Any) -> tuple[Any, Any]:
        return cell // self.shape[1], cell % self.shape[1]

    def neighbour(self, cell: Any, action: Any) -> jax.Array:
        """Returns the cell beside `cell` in the direction of `action`, or `cell` if that is no direction."""
        height = self.shape[1]
        vertical = jnp.where(action == NORTH, -1, jnp.int32(action == SOUTH))
        return cell + (vertical + jnp.where(action == WEST, -height, jnp.int32(action == EAST) * height))

    def distance(self, start: Any, end: Any = slice(None)) -> jax.Array:
        """Returns entries of `distances`, by default the `[cell]` row of `start`, with `FAR` where there is no way."""
        entries = look_up(self.distances, (start, end))
        return jnp.where(entries == np.iinfo(entries.dtype).max, FAR, entries.astype(jnp.int32))

    def costs(self, cell: Any, facing: Any) -> jax.Array:
        """Returns `[cell]` the steps that a lone player needs to use each cell that is not floor, with the interact."""
        faced = (self.cells == self.neighbour(cell, facing)) & (self.terrain != FLOOR)
        return jnp.where(faced, 1, self.distance(cell))

    def rows(self) -> list[str]:
        """Returns the grid, without digits."""
        return ["".join(TERRAIN[code] for code in row) for row in np.reshape(self.terrain, self.shape).T]


def nearest(costs: jax.Array, among: jax.Array, rank: Any = 0) -> tuple[jax.Array, jax.Array]:
    """Returns the cheapest cell `among` some, by lowest `rank` in a tie, and whether any is in reach. All `[cell]`."""
    size = len(costs)
    costs, order = jnp.where(among, costs, FAR), rank * size + np.arange(size, dtype=np.int32)
    least = costs.min()
    first = jnp.where(costs == least, order, np.iinfo(np.int32).max).min()
    return cpu_barrier((jax.lax.rem(first, np.int32(size)), least < FAR))


def distance_table(floor: Any, height: int) -> Any:
    """Returns `Kitchen.distances` for `[cell]` flags of the floor, in their own library, NumPy or JAX."""
    xp, size = library_of(floor), len(floor)
    offsets, far = (-1, 1, height, -height), np.int16(FAR)

    # The border is never floor, so what rolls around the edge is always out of reach.
    def spread(moves: Any) -> Any:
        closest = xp.minimum(*(xp.minimum(xp.roll(moves, n, 1), xp.roll(moves, -n, 1)) for n in (1, height)))
        return xp.where(floor, xp.minimum(moves, closest + 1), far)

    moves = xp.where(xp.eye(size, dtype=bool) & floor[None], np.int16(0), far)
    if xp is np:
        while not np.array_equal(further := spread(moves), moves):
            moves = further
    else:
        loop = jax.lax.while_loop
        moves, _ = loop(
            lambda pair: jnp.any(pair[0] != pair[1]), lambda pair: (pair[1], spread(pair[1])), (moves, spread(moves))
        )
    uses = xp.stack([goal_costs(xp.roll(moves, n, 1), xp.roll(moves, 2 * n, 1)) for n in offsets]).min(0)
    dtype = np.min_scalar_type(size)
    table = xp.where(floor, moves, uses)
    return xp.where(table >= FAR, np.iinfo(dtype).max, table.astype(dtype))


def goal_costs(to_stand: Any, to_behind: Any) -> Any:
    """Returns the steps to use a cell from one side, for a player who is not yet there and facing it.

    Args:
        to_stand: the moves to the cell on that side.
        to_behind: the moves to the next cell in line. A player who comes from there needs no turn.
    """
    xp = library_of(to_stand)
    return xp.where(to_stand >= FAR, to_stand, xp.minimum(to_stand, to_behind) + 2)
