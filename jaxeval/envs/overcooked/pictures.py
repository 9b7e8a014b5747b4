"""A state in text and in pixels."""

import numpy as np

from jaxeval.envs.canvas import Canvas, Colour
from jaxeval.envs.overcooked.codes import (
    DISH,
    DISH_DISPENSER,
    FLOOR,
    HATCH,
    IDLE,
    INGREDIENTS,
    NOTHING,
    ONION,
    ONION_DISPENSER,
    POT,
    SOUP,
    TERRAIN,
    VECTORS,
)
from jaxeval.envs.overcooked.recipes import order_dicts
from jaxeval.envs.overcooked.state import OvercookedState

_ARROWS = "^v><"
_CELL_WIDTH = 8
_PIXELS = 48
_FLOOR, _COUNTER, _DARK, _STEEL = (238, 230, 214), (176, 140, 100), (52, 50, 56), (128, 132, 142)
_WHITE, _BROTH, _GREEN = (252, 252, 252), (150, 88, 40), (70, 190, 90)
_INGREDIENT_COLOURS = {"onion": (244, 200, 70), "tomato": (218, 56, 46)}
_PLAYER_COLOURS = ((50, 110, 210), (40, 150, 110), (150, 80, 190), (235, 130, 40), (90, 90, 90))


def as_text(state: OvercookedState) -> str:
    """Draws players as `1^`, items as `o`, `t` and `d`, and soups as `[oot]`, with the time left if in a pot."""
    kitchen = state.kitchen
    labels = [
        TERRAIN[code].replace(" ", ".") + _label(item) for code, item in zip(kitchen.terrain, state.items, strict=True)
    ]
    for cell in np.flatnonzero(state.time_left != IDLE):
        labels[cell] += str(state.time_left[cell] or "!")
    for seat, (cell, facing, held) in enumerate(zip(state.cells, state.facing, state.held, strict=True)):
        labels[cell] = f"{seat + 1}{_ARROWS[facing]}{_label(held)}"
    rows = np.reshape(labels, kitchen.shape).T
    lines = [" ".join(label.ljust(_CELL_WIDTH) for label in row).rstrip() for row in rows]
    bonus = order_dicts(kitchen.menu.bonus_orders)
    orders = [_initials(order["ingredients"]) + "*" * (order in bonus) for order in order_dicts(kitchen.menu.orders)]
    return "\n".join([*lines, f"step {state.timestep}, orders: {' '.join(orders)}"])


def as_rgb(state: OvercookedState) -> np.ndarray:
    kitchen = state.kitchen
    canvas = Canvas(*kitchen.shape, _PIXELS, _FLOOR)
    for cell in np.flatnonzero(kitchen.terrain != FLOOR):
        x, y = kitchen.coordinates(cell)
        _draw_fixture(canvas, x, y, kitchen.terrain[cell])
        item, time_left = state.items[cell], state.time_left[cell]
        if kitchen.terrain[cell] != POT:
            _draw_item(canvas, x + 0.5, y + 0.5, item, 1)
            continue
        if time_left != IDLE:
            done = 1 - time_left / max(kitchen.menu.cook_time[item], 1)
            canvas.disc(x + 0.5, y + 0.45, 0.31, _BROTH)
            canvas.rectangle(x + 0.1, y + 0.86, 0.8, 0.09, _DARK)
            canvas.rectangle(x + 0.1, y + 0.86, 0.8 * done, 0.09, _WHITE if time_left else _GREEN)
        _draw_ingredients(canvas, x + 0.5, y + 0.45, item, 1)
    for seat, (cell, facing, held) in enumerate(zip(state.cells, state.facing, state.held, strict=True)):
        (x, y), (dx, dy) = np.add(kitchen.coordinates(cell), 0.5), VECTORS[facing]
        colour = _PLAYER_COLOURS[seat % len(_PLAYER_COLOURS)]
        canvas.disc(x, y, 0.32, colour)
        nose = [(x + 0.48 * dx, y + 0.48 * dy), (x + 0.3 * dy, y + 0.3 * dx), (x - 0.3 * dy, y - 0.3 * dx)]
        canvas.polygon(nose, colour)
        _draw_item(canvas, x + 0.08 * dx, y + 0.08 * dy, held, 0.7)
    return canvas.pixels


def _initials(ingredients: tuple[str, ...] | list[str]) -> str:
    return "".join(name[0] for name in ingredients)


def _label(item: int) -> str:
    return f"[{_initials(INGREDIENTS[item])}]" if item >= SOUP else " otd"[item].strip()


def _draw_fixture(canvas: Canvas, x: int, y: int, terrain: int) -> None:
    canvas.rectangle(x + 0.02, y + 0.02, 0.96, 0.96, _COUNTER)
    if terrain == POT:
        canvas.rectangle(x + 0.04, y + 0.39, 0.92, 0.12, _DARK)
        canvas.disc(x + 0.5, y + 0.45, 0.38, _DARK)
        canvas.disc(x + 0.5, y + 0.45, 0.31, _STEEL)
    elif terrain == HATCH:
        canvas.rectangle(x + 0.1, y + 0.1, 0.8, 0.8, _STEEL)
        canvas.polygon([(x + 0.5, y + 0.22), (x + 0.78, y + 0.5), (x + 0.5, y + 0.78), (x + 0.22, y + 0.5)], _GREEN)
    elif ONION_DISPENSER <= terrain <= DISH_DISPENSER:
        canvas.rectangle(x + 0.1, y + 0.1, 0.8, 0.8, _DARK)
        for dx, dy in ((0.32, 0.34), (0.68, 0.34), (0.5, 0.67)):
            _draw_item(canvas, x + dx, y + dy, terrain - ONION_DISPENSER + ONION, 0.55)


def _draw_item(canvas: Canvas, x: float, y: float, item: int, size: float) -> None:
    if item >= DISH:
        canvas.disc(x, y, 0.34 * size, _WHITE)
        canvas.disc(x, y, 0.27 * size, _BROTH if item >= SOUP else _STEEL, hole=0 if item >= SOUP else 0.22 * size)
        _draw_ingredients(canvas, x, y, item, 0.85 * size)
    elif item != NOTHING:
        colour: Colour = _INGREDIENT_COLOURS["onion" if item == ONION else "tomato"]
        canvas.disc(x, y, 0.26 * size, colour)


def _draw_ingredients(canvas: Canvas, x: float, y: float, soup: int, size: float) -> None:
    for name, (dx, dy) in zip(INGREDIENTS[soup], ((-0.13, -0.08), (0.13, -0.08), (0, 0.14)), strict=False):
        canvas.disc(x + dx * size, y + dy * size, 0.11 * size, _INGREDIENT_COLOURS[name])
