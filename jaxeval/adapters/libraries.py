"""Tells whose game an object is, and translates the libraries' action spaces."""

import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Box, Discrete, Env

# What each adapter calls. A class that has these will do, whatever it derives from.
_METHODS = {"jaxmarl": ("step_env", "reset"), "gymnax": ("step_env", "reset_env"), "pgx": ("init", "step", "_observe")}
_TITLES = {"jaxmarl": "JaxMARL", "xminigrid": "XLand-MiniGrid (xminigrid)"}
_FRAMEWORKS = {"chex", "equinox", "flax", "jax", *sys.stdlib_module_names}


def require_game(game: Any, library: str) -> None:
    """Refuses anything but a bare game of `library`, saying what it is and how to play it."""
    if _playable_as(game, library):
        return
    got = f"from_{library} takes a game of {_title(library)} or its name, but got"
    if isinstance(game, Env):
        raise TypeError(f"{got} a jaxeval.Env, which needs no adapter. Pass it to evaluate as it is.")
    if isinstance(game, type):
        raise TypeError(f"{got} the class {game.__name__}. Pass an instance of it.")
    for access, inner in _contents(game):
        owner = next((other for other in _METHODS if _playable_as(inner, other)), None)
        if owner is not None:
            what = f"the {_title(owner)} game {type(inner).__name__}"
            if access:
                what += f" inside a {type(game).__name__}. It steps the bare game, so it takes no wrapper"
            raise TypeError(f"{got} {what}. Use from_{owner}(game{access}).")
    owner, name = _library_of(game), type(game).__name__
    if owner is None or owner in _METHODS:
        raise TypeError(
            f"{got} a {name}{f' of {_title(owner)}' if owner else ''}, which is no such game: "
            f"its class must define {', '.join(_METHODS[library])}."
        )
    raise TypeError(
        f"{got} a {name} from {_title(owner)}, for which there is no adapter. Call it from a subclass of jaxeval.Env."
    )


def warn_if_bypassed(game: Any, library: str, **hooks: str) -> None:
    """Warns of a public method that the user's class replaces, where the adapter calls the hook beneath it."""
    for method, hook in hooks.items():
        if _library_of(game) == library and defining_module(game, method).partition(".")[0] != library:
            warnings.warn(
                f"{type(game).__name__} overrides {method}, but from_{library} calls {hook}, which never resets by "
                f"itself. Move any rules of the game from {method} to {hook}.",
                stacklevel=3,
            )


def derives_from(game: Any, module: str) -> bool:
    """Says whether the class of `game`, or one that it inherits from, is in `module` or below it."""
    return any(f"{cls.__module__}.".startswith(f"{module}.") for cls in type(game).__mro__)


def defining_module(game: Any, method: str) -> str:
    """Returns the module of the class that gives `game` this method."""
    return next((cls.__module__ for cls in type(game).__mro__ if method in vars(cls)), "")


def same_program(first: Callable[..., Any], second: Callable[..., Any], *shapes: Any) -> bool:
    """Says whether two functions compute their outputs alike. It traces them and compiles nothing."""

    def text(function: Callable[..., Any]) -> str:
        # Lowering leaves out all that the outputs do not need. The lambda gives both programs one name.
        return jax.jit(lambda *values: function(*values)).lower(*shapes).as_text()

    return text(first) == text(second)


def as_space(space: Any) -> Discrete | Box:
    kind = type(space).__name__
    if hasattr(space, "n") and not getattr(space, "shape", ()):
        if getattr(space, "start", 0) == 0:
            return Discrete(int(space.n))
        kind += f" that starts at {space.start}"
    elif hasattr(space, "low"):
        return Box(space.low, space.high, tuple(np.atleast_1d(np.array(space.shape, int)).tolist()))
    raise TypeError(
        f"The action space is a {kind}, but jaxeval takes only Discrete from 0 and Box. "
        "In a subclass of the game, number the actions as one Discrete and decode them in step_env."
    )


def as_action(space: Any, action: jax.Array) -> jax.Array:
    """Returns what the library's `space` takes for an action: for a box of integers, the nearest."""
    takes_integers = hasattr(space, "low") and not jnp.issubdtype(getattr(space, "dtype", float), jnp.inexact)
    return jnp.round(action).astype(space.dtype) if takes_integers else action


def _playable_as(game: Any, library: str) -> bool:
    if any(derives_from(game, other) for other in _METHODS) and not derives_from(game, library):
        return False
    # A wrapper hands on the attributes of its game, so only its class tells. But pgx is played through `step` itself.
    holder = game if library == "pgx" and not isinstance(game, type) else type(game)
    return all(hasattr(holder, method) for method in _METHODS[library]) and (
        library != "jaxmarl" or hasattr(game, "agents")
    )


def _contents(game: Any) -> Iterator[tuple[str, Any]]:
    """Yields `game` and what it wraps, each with the code that reaches it."""
    access = ""
    if isinstance(game, tuple) and game:  # As gymnax.make returns it.
        access, game = "[0]", game[0]
    yield access, game
    while name := next((name for name in ("_env", "env") if name in getattr(game, "__dict__", ())), None):
        access, game = f"{access}.{name}", getattr(game, name)
        yield access, game


def _library_of(game: Any) -> str | None:
    """Returns the package of the most basic class of `game`, so that a user's subclass goes by its library."""
    packages = (cls.__module__.partition(".")[0] for cls in reversed(type(game).__mro__))
    found = [package for package in packages if package not in _FRAMEWORKS]
    if not found and isinstance(game, tuple) and game:
        return _library_of(game[0])
    return next((package for package in found if package in _METHODS), found[0] if found else None)


def _title(library: str) -> str:
    return _TITLES.get(library, library)
