"""The rules of PO-Overcooked."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Discrete, Env, Outcome
from jaxeval._devices import cpu_barrier
from jaxeval._errors import BadType
from jaxeval.envs.parameters import as_float
from jaxeval.envs.po_overcooked import grid, observations, pictures, rewards
from jaxeval.envs.po_overcooked.grid import cell_at
from jaxeval.envs.po_overcooked.items import PLATE, SLOT_BITS, has_any, kinds
from jaxeval.envs.po_overcooked.state import Chef, POOvercookedState
from jaxeval.envs.visits import VisitBonus


def _plate_and_foods() -> list[list[int]]:
    """Lays out the plate and four foods, which compete for two cells. Every cell of the plate gets as many rows."""
    shelves = [cell_at(0, 1), cell_at(0, 2), cell_at(3, 1), cell_at(3, 2), cell_at(3, 3)]
    return [
        [plate, *(cell for cell in order if cell != plate)][:5]
        for plate in (cell_at(3, 2), cell_at(3, 3), cell_at(3, 4))
        for order in itertools.permutations(shelves)
    ]


# A reset draws one row of each table.
_START_TABLES = tuple(
    np.array(list(rows), np.int32)
    for rows in (
        _plate_and_foods(),
        itertools.permutations([cell_at(1, 0), cell_at(2, 0)]),  # The left onion and carrot.
        itertools.permutations([cell_at(6, 9), cell_at(6, 10), cell_at(6, 11)]),  # The three right copies.
        (cell_at(x, y) for x in (1, 2) for y in range(1, grid.LOWER_ZONE_Y)),
        (cell_at(x, y) for x in (4, 5) for y in (10, 11)),
    )
)


class POOvercooked(Env):
    """Two chefs in separate rooms share one reward. Seat 0 chops and plates a dish; seat 1 can deliver it.

    The actions are stay, left, right, down, up and interact. An observation is 105 floats, and shows only the upper or
    the lower zone of the kitchen. The metric `success` flags a delivery, which terminates the episode, and `visits`
    counts the steps that seat 0 ends in the lower zone.

    In an observation, a position is `(dx / 7, dy / 13, 1)` from the seat, and all entries of a hidden thing are 0:

    - 0 to 2: its own position, from the top left corner.
    - 3 to 11: positions of the other chef, the board and the delivery square.
    - 12 to 41: positions of the plate, lettuce, tomato, potato, and the left and right broccoli, onion and carrot.
    - 42 to 51: for itself, then the other chef: facing left, right, down, up; visible.
    - 52 to 69: for each of the nine foods: chopped; visible.
    - 70 to 73: whether the way is blocked to the right, down, left and up.
    - 74 to 86: what it carries, then which of that is chopped.
    - 87 to 89: whether it faces a counter, the board, the delivery square.
    - 90 to 104: what lies on the faced cell, then which of that is chopped. Entries 94 and 95 are always 0.

    Attributes:
        visit_bonus: what seat 0 alone earns for those steps. By default, nothing.
    """

    visit_bonus: VisitBonus = struct.field(default_factory=VisitBonus)

    num_players = 2
    max_steps = 40
    max_metrics = ("success",)

    @property
    def return_bounds(self) -> tuple[jax.Array, jax.Array]:
        least, most = map(as_float, self._checked_bonus.bounds(self.max_steps))
        return least - rewards.STEP_COST * self.max_steps, most + rewards.MOST_EARNED

    @property
    def _checked_bonus(self) -> VisitBonus:
        if not isinstance(self.visit_bonus, VisitBonus):
            raise BadType(f"visit_bonus must be a jaxeval.envs.visits.VisitBonus, got {self.visit_bonus!r}.")
        return self.visit_bonus

    def reset(self, key: jax.Array) -> POOvercookedState:
        sizes = np.array([len(table) for table in _START_TABLES], np.float32)
        rows = (sizes * jax.random.uniform(key, sizes.shape, jnp.float32)).astype(jnp.int32)
        first, left, right, *cells = (jnp.asarray(table)[row] for table, row in zip(_START_TABLES, rows, strict=True))
        nothing = jnp.int32(0)
        return POOvercookedState(
            chefs=tuple(Chef(cell, jnp.int32(grid.LEFT), held=nothing, handled=nothing) for cell in cells),
            item_cells=jnp.stack([*first, right[0], left[0], right[1], left[1], right[2]]),
            chopped=nothing,
            on_plate=nothing,
            bonus_paid=jnp.bool_(False),
        )

    def next_episode(self, key: jax.Array, state: POOvercookedState, episode: jax.Array) -> POOvercookedState:
        return self.reset(key).replace(bonus_paid=self.visit_bonus.carry_over(state.bonus_paid, episode))

    def step(
        self, key: jax.Array, state: POOvercookedState, actions: tuple[jax.Array, ...]
    ) -> tuple[POOvercookedState, Outcome]:
        after = state
        for seat, action in enumerate(actions):
            # Without the barriers, XLA compiles a copy of all the earlier rules for each field of the state.
            action = cpu_barrier(jnp.asarray(action, jnp.int32))
            after = cpu_barrier(_play(after, seat, action))
        after, shared, success = rewards.settle(state, after)
        visiting = grid.in_lower_zone(after.chefs[0].cell)
        bonus, bonus_paid = self._checked_bonus.pay(state.bonus_paid, visiting)
        reward = jnp.stack([shared + bonus.astype(jnp.float32), shared])
        metrics = {"success": success, "visits": visiting}
        return after.replace(bonus_paid=bonus_paid), Outcome(reward, terminated=success, metrics=metrics)

    def observe(self, state: POOvercookedState, seat: int) -> jax.Array:
        return observations.observe(state, seat)

    def action_space(self, seat: int) -> Discrete:
        return Discrete(6)

    def render_text(self, state: POOvercookedState) -> str:
        return pictures.as_text(state)

    def render_rgb(self, state: POOvercookedState) -> np.ndarray:
        return pictures.as_rgb(state)


@functools.partial(jax.jit, static_argnames="seat", inline=True)
def _play(state: POOvercookedState, seat: int, action: jax.Array) -> POOvercookedState:
    """Gives the action of one seat its full effect."""
    chef = state.chefs[seat]
    target, faced = grid.neighbour(chef.cell, action), grid.neighbour(chef.cell, chef.facing)
    cell = jnp.where(grid.is_floor(target), target, chef.cell)
    facing = jnp.where(target == chef.cell, chef.facing, action)

    held, ahead = chef.held, state.items_at(faced)
    top = jnp.where(has_any(ahead, PLATE), PLATE, ahead)
    interacts, at_board = (action == grid.INTERACT) & ~grid.is_floor(faced), faced == grid.BOARD
    chops = interacts & (held == 0) & at_board & has_any(top, ~state.chopped)
    picks_up = interacts & (held == 0) & ~chops
    puts_down = interacts & (top == 0) & ~(at_board & (held == PLATE))
    # Food and plate meet in the same way whichever of the two is in hand.
    food = (held | top) & ~PLATE
    fits = has_any(food, state.chopped) & ~has_any(kinds(food), kinds(state.on_plate))
    plates = interacts & has_any(held | top, PLATE) & fits
    lets_go = puts_down | (plates & (top == PLATE))

    state = state.replace(
        chopped=state.chopped | jnp.where(chops, top, 0), on_plate=state.on_plate | jnp.where(plates, food, 0)
    )
    touched = state.carried(seat) | jnp.where(picks_up, ahead, 0)
    item_cells = jnp.where(has_any(SLOT_BITS, touched), jnp.where(lets_go, faced, cell), state.item_cells)
    held = jnp.where(picks_up, top, jnp.where(lets_go, 0, held))
    return state.replace(item_cells=item_cells).with_chef(seat, cell=cell, facing=facing, held=held)
