"""The state of the kitchen."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.envs.po_overcooked.items import PLATE, SLOT_BITS, as_set, has_any


class Chef(struct.PyTreeNode):
    """One player.

    Attributes:
        cell: where it stands.
        facing: the move, 1 to 4, that points where it looks.
        held: the set with the item in its hand, without the contents of a plate; 0 for none.
        handled: a bit for each item and stage of preparation that it has been paid for holding.
    """

    cell: jax.Array
    facing: jax.Array
    held: jax.Array
    handled: jax.Array


class POOvercookedState(struct.PyTreeNode):
    """Where everything is.

    A cell is the integer `8 * y + x`, and a set of items has the bit `1 << slot` for each. The slots are: plate,
    lettuce, tomato, potato, then the left and the right copy of broccoli, onion and carrot.

    Attributes:
        chefs: the `cell`, `facing` and `held` set of each seat.
        item_cells: `[10]` the cell of each item. It follows the chef or the plate that carries it.
        chopped: the set of chopped foods.
        on_plate: the set of foods on the plate.
        bonus_paid: the flag of the `VisitBonus`.
    """

    chefs: tuple[Chef, ...]
    item_cells: jax.Array
    chopped: jax.Array
    on_plate: jax.Array
    bonus_paid: jax.Array

    @property
    def plate_cell(self) -> jax.Array:
        return self.item_cells[0]

    def items_at(self, cell: Any) -> jax.Array:
        """Returns the set of items on `cell`, the contents of the plate included."""
        return as_set(self.item_cells == cell)

    def cell_of(self, item: Any) -> jax.Array:
        """Returns the cell of the one item in a set."""
        return jnp.sum(jnp.where(has_any(SLOT_BITS, item), self.item_cells, 0), dtype=jnp.int32)

    def carried(self, seat: int) -> jax.Array:
        """Returns the set of items that `seat` carries, the contents of the plate included."""
        held = self.chefs[seat].held
        return held | jnp.where(held == PLATE, self.on_plate, 0)

    def with_chef(self, seat: int, **changes: Any) -> "POOvercookedState":
        chefs = (chef.replace(**changes) if i == seat else chef for i, chef in enumerate(self.chefs))
        return self.replace(chefs=tuple(chefs))
