"""Random kitchens, drawn as Overcooked-AI's `LayoutGenerator` draws them, on the device."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._errors import BadValue
from jaxeval._io.inputs import PathLike, as_flag, as_number, as_whole, located, unknown
from jaxeval.envs.overcooked.codes import COUNTER, FLOOR, RECIPES, TERRAIN
from jaxeval.envs.overcooked.game import OPTIONS, MixedOvercooked, Overcooked, build_game
from jaxeval.envs.overcooked.grids import Grid, parse_grid, parse_shape
from jaxeval.envs.overcooked.kitchen import distance_table
from jaxeval.envs.overcooked.layouts import find_layout, overridden
from jaxeval.envs.overcooked.menu import Menu, supplied_recipes
from jaxeval.envs.overcooked.recipes import order_dicts, order_flags, parse_ingredients
from jaxeval.envs.overcooked.rules_2019 import ORDER_LIST, dated, translated
from jaxeval.envs.overcooked.state import OvercookedState, draw_cells
from jaxeval.envs.overcooked.state_dicts import MAX_TIMESTEP
from jaxeval.envs.parameters import as_float

_NUM_PLAYERS = 2
_ROUNDING = 1e-4  # So that 3 of 10 cells count as exactly 0.3 in float32.
_DRAW_DEFAULTS = {"n": 1, "min_size": 2, "max_size": 3, "ingredients": None, "recipes": None, "unique": True}


class _OrderDraw(struct.PyTreeNode):
    """Draws `count` recipes from those flagged in the `[recipe]` `candidates`."""

    candidates: Any
    count: int = struct.field(pytree_node=False)
    unique: bool = struct.field(pytree_node=False)

    def draw(self, key: jax.Array, among: Any = True) -> jax.Array:
        allowed = self.candidates & among
        if self.unique:
            drawn = draw_cells(key, allowed, self.count)
        else:
            drawn = jax.random.categorical(key, jnp.where(allowed, 0, -jnp.inf), shape=(self.count,))
        return jnp.any(drawn[:, None] == np.arange(len(RECIPES))[None], 0) & allowed


class GeneratedOvercooked(Overcooked):
    """Plays each episode in a new kitchen. `start` lends it the rules and the outer shape.

    Attributes:
        parameters: `inner_shape`, `prop_empty` and `prop_feats`.
        schedule: replaces some of them, given the index of the episode; or None.
        fixtures: the terrain codes of which each kitchen has at least one; None to keep the terrain of `start`.
        supplied: `[recipe]` flags of what the dispensers allow.
    """

    parameters: Any = None
    fixtures: Any = None
    supplied: Any = None
    order_draw: _OrderDraw | None = None
    bonus_draw: _OrderDraw | None = None
    schedule: Callable[[jax.Array], Mapping[str, Any]] | None = struct.field(pytree_node=False, default=None)

    def reset(self, key: jax.Array) -> OvercookedState:
        return self.next_episode(key, self.start, jnp.int32(0))

    def next_episode(self, key: jax.Array, state: OvercookedState, episode: jax.Array) -> OvercookedState:
        kitchen_key, start_key = jax.random.split(key)
        return Overcooked(self.draw(kitchen_key, episode), self.random_start).reset(start_key)

    def draw(self, key: jax.Array, index: jax.Array) -> OvercookedState:
        """Returns the standard start of a new kitchen, with the parameters that the schedule gives for `index`."""
        floor_key, fixture_key, offset_key, player_key, order_key, bonus_key = jax.random.split(key, 6)
        kitchen, menu = self.start.kitchen, self.start.kitchen.menu
        parameters = self.parameters | _scheduled(self.schedule, index, self.parameters)
        inner = jnp.asarray(parameters["inner_shape"]).astype(jnp.int32)
        slack = np.array(kitchen.shape) - inner
        # A schedule's values are not known until they are traced. NaN pay marks the episodes that they would spoil.
        sound = jnp.all((slack >= 0) & (inner >= 3)) & (jnp.prod(inner - 2) >= _NUM_PLAYERS)
        terrain = kitchen.terrain
        if self.fixtures is not None:
            prop_empty, prop_feats = as_float(parameters["prop_empty"]), as_float(parameters["prop_feats"])
            sound &= (prop_empty >= 0) & (prop_empty < 1) & (prop_feats >= 0) & (prop_feats <= 1)
            floor = _dig(floor_key, kitchen.shape, jnp.where(sound, inner, np.array(kitchen.shape)), prop_empty)
            terrain = _furnish(fixture_key, floor, kitchen.offsets, self.fixtures, prop_feats)
        # As in the original, the block never touches the far edge of an axis on which it has room.
        x, y = jax.random.randint(offset_key, (2,), 0, jnp.where(sound, jnp.maximum(slack, 1), 1))
        terrain = jnp.roll(terrain, x * kitchen.shape[1] + y).astype(jnp.int32)

        orders = jnp.asarray(menu.orders) if self.order_draw is None else self.order_draw.draw(order_key)
        bonus_orders = menu.bonus_orders if self.bonus_draw is None else self.bonus_draw.draw(bonus_key, orders)
        menu = Menu.build(orders, bonus_orders, menu.order_bonus, menu.values, menu.times, self.supplied, menu.unmixed)
        kitchen = kitchen.replace(
            terrain=terrain,
            start_cells=draw_cells(player_key, terrain == FLOOR, self.num_players),
            distances=distance_table(terrain == FLOOR, kitchen.shape[1]),
            menu=menu.replace(pay=jnp.where(sound, menu.pay, jnp.nan)),
        )
        return OvercookedState.standard(kitchen)


def generate(
    outer_shape: tuple[int, int],
    *,
    inner_shape: tuple[int, int] | None = None,
    prop_empty: float = 0.95,
    prop_feats: float = 0.1,
    feature_types: str = "PODS",
    layout: PathLike | None = None,
    generate_all_orders: Mapping[str, Any] | None = None,
    generate_bonus_orders: Mapping[str, Any] | None = None,
    schedule: Callable[[jax.Array], Mapping[str, Any]] | None = None,
    num_kitchens: int | None = None,
    key: jax.Array | None = None,
    horizon: int = 400,
    **overrides: Any,
) -> Overcooked:
    """Returns a game for two in random kitchens: a new one in each episode, or one of `num_kitchens` made from `key`.

    Args:
        outer_shape: the width and the height of every grid.
        inner_shape: those of the kitchen within it, border included. By default, the same.
        prop_empty: the share of the interior that the floor exceeds.
        prop_feats: the share of the counters beside the floor that become pots, dispensers and hatches.
        feature_types: the characters of those, each of which occurs at least once.
        layout: a name or a path whose terrain and rules are kept, so that only its place and its starts are drawn.
        generate_all_orders: draws `n` (1) orders of `min_size` (2) to `max_size` (3) from the `recipes` (all) that
            use only the `ingredients` (those with a dispenser), each at most once if `unique` (true).
        generate_bonus_orders: draws the bonus orders from the kitchen's orders, with the keys of `generate_all_orders`;
            fewer than `n` where too few fit.
        schedule: maps the index of the episode, or of the kitchen in a finite set, to a dict with any of
            `inner_shape`, `prop_empty` and `prop_feats`. It is traced.
        num_kitchens: the size of a finite set.
        key: the key from which a finite set is made.
        horizon: the steps of an episode.
        **overrides: as in `Overcooked.from_layout`. The default order is three onions.
    """
    outer_shape = parse_shape("outer_shape", outer_shape)
    if (num_kitchens is None) != (key is None):
        raise BadValue("A finite set needs both num_kitchens and key. For a new kitchen each episode, give neither.")
    if "start_state" in overrides or not isinstance(overrides.get("counter_goals", ""), str):
        raise BadValue("Generated kitchens have no fixed cells, so no start_state, and counter_goals only as 'all'.")
    parameters: dict[str, Any] = {}
    if layout is None:
        fixtures = _parse_fixtures(feature_types)
        overrides = dated(overrides)
        keys: dict[str, Any] = {"start_all_orders": [["onion"] * 3]} if overrides.get(ORDER_LIST) is None else {}
        grid, inner = _sample_grid(outer_shape, fixtures), inner_shape or outer_shape
        parameters = {"prop_empty": prop_empty, "prop_feats": prop_feats}
    else:
        if inner_shape is not None or schedule is not None:
            raise BadValue("layout fixes the terrain, so leave out inner_shape and schedule.")
        fixtures, keys = None, find_layout(layout)
        with located(layout):
            grid = parse_grid(keys["grid"])
        inner = grid.terrain.shape
    parameters = _checked(parameters | {"inner_shape": inner}, outer_shape)
    if schedule is not None:
        with jax.ensure_compile_time_eval():
            _checked(parameters | _scheduled(schedule, jnp.int32(0), parameters), outer_shape)

    supplied = supplied_recipes(*(TERRAIN.index(character) in grid.terrain for character in "OT"))
    order_draw = _parse_draw("generate_all_orders", generate_all_orders, supplied, supplied)
    if order_draw is not None:
        if clash := {"start_all_orders", "start_bonus_orders", "recipe_values", "recipe_times"} & overrides.keys():
            raise BadValue(f"generate_all_orders contradicts {sorted(clash)}, which go with a fixed list of orders.")
        fixed = dict.fromkeys(("start_bonus_orders", "recipe_values", "recipe_times"))
        keys = keys | fixed | {"start_all_orders": order_dicts(order_draw.candidates)}
    if generate_bonus_orders is not None and "start_bonus_orders" in overrides:
        raise BadValue("generate_bonus_orders contradicts start_bonus_orders. Keep one.")
    keys = overridden(keys | {"start_state": None}, overrides | {"outer_shape": outer_shape}, OPTIONS)
    if order_draw is not None and keys.get(ORDER_LIST) is not None:
        raise BadValue(f"generate_all_orders contradicts {ORDER_LIST}. Set one of them to None.")
    if layout is None:  # Any cell may become a pot.
        keys = translated(keys, grid, as_whole("horizon", horizon, 1, MAX_TIMESTEP), num_pots=grid.terrain.size)
    template = build_game(grid, keys, horizon)
    bonus_draw = _parse_draw("generate_bonus_orders", generate_bonus_orders, template.start.kitchen.menu.orders, True)
    game = GeneratedOvercooked(
        **vars(template),
        parameters=parameters,
        fixtures=fixtures,
        supplied=supplied,
        order_draw=order_draw,
        bonus_draw=bonus_draw,
        schedule=schedule,
    )
    return game if key is None else _finite_set(game, key, as_whole("num_kitchens", num_kitchens, 1, 10**6))


@jax.jit
def _draw_many(game: GeneratedOvercooked, keys: jax.Array) -> OvercookedState:
    return jax.vmap(game.draw)(keys, jnp.arange(len(keys), dtype=jnp.int32))


def _finite_set(game: GeneratedOvercooked, key: jax.Array, size: int) -> Overcooked:
    random_start = jax.tree.map(lambda leaf: np.full(size, leaf), game.random_start)
    start, chances = _draw_many(game, jax.random.split(key, size)), np.full(size, 1 / size, np.float32)
    pay = start.kitchen.menu.pay
    if not isinstance(pay, jax.core.Tracer) and (spoilt := np.isnan(pay[:, 0])).any():
        raise BadValue(f"The schedule's parameters for kitchen {spoilt.argmax()} are out of range or do not fit.")
    return MixedOvercooked(start, random_start, game.horizon, game.observation, game.num_pots, chances)


def _dig(key: jax.Array, shape: tuple[int, int], inner: jax.Array, prop_empty: Any) -> jax.Array:
    """Returns `[cell]` flags of the floor: random interior cells, until there are enough and they are connected."""
    x, y = np.indices(shape).reshape(2, -1)
    interior = (x > 0) & (x < inner[0] - 1) & (y > 0) & (y < inner[1] - 1)
    area, cells = interior.sum(), np.arange(len(x), dtype=np.int32)
    order, offsets = draw_cells(key, interior, len(cells)), np.array([-1, 1, -shape[1], shape[1]])
    most_too_few = prop_empty * area.astype(jnp.result_type(prop_empty, float)) + _ROUNDING

    # Each floor cell is labelled with the cell of its region that was dug last; any other with -1.
    def unfinished(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        count, labels = carry
        too_small = (count.astype(most_too_few.dtype) <= most_too_few) | (count < _NUM_PLAYERS)
        return (count < area) & (too_small | (jnp.sum(labels == cells) > 1))

    def dig(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        count, labels = carry
        joins = (labels >= 0) & jnp.any(labels[:, None] == labels[order[count] + offsets][None], 1)
        return count + 1, jnp.where(joins | (cells == order[count]), order[count], labels)

    return jax.lax.while_loop(unfinished, dig, (jnp.int32(0), jnp.full(len(cells), -1, jnp.int32)))[1] >= 0


def _furnish(key: jax.Array, floor: jax.Array, offsets: np.ndarray, fixtures: Any, prop_feats: Any) -> jax.Array:
    """Returns `[cell]` terrain, with fixtures in place of some of the counters beside the floor."""
    order_key, kind_key = jax.random.split(key)
    eligible = ~floor & jnp.any(jnp.stack([jnp.roll(floor, offset) for offset in offsets]), 0)
    places = np.arange(len(floor))
    kinds = jax.random.choice(kind_key, jnp.asarray(fixtures), floor.shape).at[: len(fixtures)].set(fixtures)
    wanted = prop_feats * eligible.sum(dtype=jnp.result_type(prop_feats, float)) - _ROUNDING
    furnished = (places < len(fixtures)) | (places.astype(wanted.dtype) < wanted)
    walls = (
        jnp.zeros_like(kinds).at[draw_cells(order_key, eligible, len(floor))].set(jnp.where(furnished, kinds, COUNTER))
    )
    return jnp.where(floor, FLOOR, jnp.where(eligible, walls, COUNTER))


def _scheduled(schedule: Any, index: jax.Array, parameters: Mapping[str, Any]) -> dict[str, Any]:
    changes = {} if schedule is None else dict(schedule(index))
    for name in changes.keys() - parameters.keys():
        raise BadValue(unknown("scheduled parameter", name, parameters))
    return changes


def _checked(parameters: Mapping[str, Any], outer_shape: tuple[int, int]) -> dict[str, Any]:
    width, height = parse_shape("inner_shape", np.asarray(parameters["inner_shape"]).tolist())
    if width > outer_shape[0] or height > outer_shape[1] or (width - 2) * (height - 2) < _NUM_PLAYERS:
        raise BadValue(f"inner_shape {width, height} must fit in outer_shape {outer_shape}, with room for two players.")
    names = [name for name in parameters if name != "inner_shape"]
    shares = {name: np.float32(as_number(name, np.asarray(parameters[name]).item(), 0, 1)) for name in names}
    if shares.get("prop_empty") == 1:
        raise BadValue("prop_empty must be below 1, since the share of floor has to exceed it.")
    return {"inner_shape": np.array([width, height], np.int32), **shares}


def _parse_fixtures(feature_types: Any) -> np.ndarray:
    characters = "".join(feature_types).upper()
    if sorted(characters) not in (sorted("PODS"), sorted("PTDS"), sorted("PODST")):
        raise BadValue(f"feature_types must have P, D, S and one or both of O and T, once each, got {characters!r}.")
    return np.array([TERRAIN.index(character) for character in characters], np.int32)


def _sample_grid(shape: tuple[int, int], fixtures: np.ndarray) -> Grid:
    """Returns a grid with the right shape, fixtures and number of players, by which the rules are checked."""
    terrain = np.full(shape, COUNTER, np.int32)
    terrain.flat[: len(fixtures)] = fixtures
    return Grid(terrain, [(1, 1)] * _NUM_PLAYERS)


def _parse_draw(name: str, given: Mapping[str, Any] | None, available: np.ndarray, supplied: Any) -> _OrderDraw | None:
    if given is None:
        return None
    with located(name):
        for option in given.keys() - _DRAW_DEFAULTS.keys():
            raise BadValue(unknown("option", option, _DRAW_DEFAULTS))
        options: dict[str, Any] = _DRAW_DEFAULTS | dict(given)
        low, high = (as_whole(bound, options[bound], 1, 3) for bound in ("min_size", "max_size"))
        sizes = np.sum(RECIPES, 1)
        candidates = order_flags("recipes", options["recipes"], empty_means_all=True) & (sizes >= low) & (sizes <= high)
        if options["ingredients"] is not None:
            ingredients = parse_ingredients(options["ingredients"])
            candidates &= supplied_recipes("onion" in ingredients, "tomato" in ingredients)
        if (options["ingredients"] or options["recipes"]) and not np.all(supplied | ~candidates):
            raise BadValue("Some of these recipes need an ingredient with no dispenser. Add it to feature_types.")
        candidates &= available
        count, unique = as_whole("n", options["n"], 1, 100), as_flag("unique", options["unique"])
        if candidates.sum() < (count if unique else 1):
            raise BadValue(f"n is {count}, but only {candidates.sum()} recipes fit. Lower it, or allow more.")
    return _OrderDraw(candidates, count, unique)
