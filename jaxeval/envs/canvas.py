"""A few shapes on a NumPy image, for the pictures of the games."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

Colour: TypeAlias = tuple[int, int, int]


class Canvas:
    """An image of `width` by `height` units, with x to the right and y downwards.

    Attributes:
        pixels: `[row, column, 3]` uint8.
    """

    def __init__(self, width: float, height: float, pixels_per_unit: int, background: Colour) -> None:
        rows, columns = round(height * pixels_per_unit), round(width * pixels_per_unit)
        self.pixels = np.full((rows, columns, 3), background, np.uint8)
        self._scale = pixels_per_unit

    def rectangle(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        """Fills the rectangle whose top left corner is at `x` and `y`."""
        self._window(x, y, x + width, y + height)[0][:] = colour

    def disc(self, x: float, y: float, radius: float, colour: Colour, *, hole: float = 0) -> None:
        """Fills a disc around `x` and `y`, or a ring if the radius of its `hole` is given."""
        window, xs, ys = self._window(x - radius, y - radius, x + radius, y + radius)
        distance = np.hypot(xs - x, ys - y)
        window[(distance >= hole) & (distance <= radius)] = colour

    def polygon(self, corners: Sequence[tuple[float, float]], colour: Colour) -> None:
        """Fills the convex polygon with the given `(x, y)` corners."""
        points = np.array(corners, float)
        window, xs, ys = self._window(*points.min(0), *points.max(0))
        edges = zip(points, np.roll(points, 1, 0) - points, strict=True)
        sides = np.array([dx * (ys - y) - dy * (xs - x) for (x, y), (dx, dy) in edges])
        window[(sides >= 0).all(0) | (sides <= 0).all(0)] = colour

    def _window(self, left: float, top: float, right: float, bottom: float) -> tuple[np.ndarray, ...]:
        """Returns a view of the pixels in a box, and the x and y of their centres."""
        rows, columns = (
            slice(*(int(np.clip(round(edge * self._scale), 0, size)) for edge in edges))
            for edges, size in zip(((top, bottom), (left, right)), self.pixels.shape, strict=False)
        )
        ys, xs = np.ogrid[rows, columns]
        return self.pixels[rows, columns], (xs + 0.5) / self._scale, (ys + 0.5) / self._scale
