"""Tells whose game an object is."""

import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import jax

from jaxeval import Env
from jaxeval._errors import BadType
from jaxeval._io.extras import import_extra
from jaxeval._libraries import GAME_LIBRARIES, derives_from, package_of
from jaxeval.adapters.games.pictures import printed_by

# What each adapter calls. For the first three, a class that has these will do, whatever it derives from.
_METHODS = {
    "jaxmarl": ("step_env", "reset"),
    "gymnax": ("step_env", "reset_env"),
    "pgx": ("init", "step", "_observe"),
    "brax": ("reset", "step", "action_size"),
    "playground": ("reset", "step", "action_size"),
    "jumanji": ("reset", "step", "action_spec"),
    "navix": ("reset", "step", "action_set"),
    "xminigrid": ("reset", "step", "num_actions"),
}
_BY_METHODS_ALONE = ("jaxmarl", "gymnax", "pgx")
FRAMEWORKS = {"chex", "equinox", "flax", "jax", *sys.stdlib_module_names}


def require_game(game: Any, library: str) -> None:
    """Refuses anything but a bare game of `library`, saying what it is and how to play it."""
    if derives_from(game, "navix.environments.wrappers"):
        raise BadType(f"navix's {type(game).__name__} resets by itself, and hides why. Use from_navix(game.env).")
    if _playable_as(game, library):
        return
    got = f"from_{library} takes a game of {_title(library)} or its name, but got"
    if isinstance(game, Env):
        raise BadType(f"{got} a jaxeval.Env, which needs no adapter. Pass it to evaluate as it is.")
    if isinstance(game, type):
        raise BadType(f"{got} the class {game.__name__}. Pass an instance of it.")
    for access, inner in _contents(game):
        if (owner := owner_of(inner)) is not None:
            what = f"the {_title(owner)} game {type(inner).__name__}"
            if access and not isinstance(game, tuple):
                raise BadType(
                    f"{got} {what} inside a {type(game).__name__}. It steps the bare game, so it takes no wrapper. Use "
                    f"from_{owner}(game{access}), but that loses all that the wrapper does. If it changes observations "
                    "or actions, as by scaling or clipping, do the same with inputs=, outputs= or clip= of the "
                    "policy's adapter. If it changes rewards or rules, move that into step_env of a subclass."
                    + _advice_on_logs(game)
                )
            raise BadType(f"{got} {what}. Use from_{owner}(game{access}).")
    owner, name = _library_of(game), type(game).__name__
    if owner is None or owner in _METHODS:
        raise BadType(
            f"{got} a {name}{f' of {_title(owner)}' if owner else ''}, which is no such game: "
            f"its class must define {', '.join(_METHODS[library])}."
        )
    raise BadType(
        f"{got} a {name} from {_title(owner)}, for which there is no adapter. Call it from a subclass of jaxeval.Env."
    )


def owner_of(game: Any) -> str | None:
    """Returns the library whose adapter takes `game` as it is."""
    return next((library for library in _METHODS if _playable_as(game, library)), None)


def import_library(module: str, extra: str | None = None) -> Any:
    """Some print when they are imported, and JaxMARL puts the process's first streams back in place."""
    return printed_by(lambda: import_extra(module, extra or module.partition(".")[0]))[0]


def without_wrappers(game: Any, attribute: str, *endings: str) -> Any:
    """Leaves out the wrappers whose class names end in one of `endings`. Each holds its game as `attribute`."""
    if attribute not in getattr(game, "__dict__", ()):
        return game
    inner = without_wrappers(getattr(game, attribute), attribute, *endings)
    if any(cls.__name__.endswith(endings) for cls in type(game).__mro__):
        return inner
    return game if inner is getattr(game, attribute) else with_attribute(game, attribute, inner)


def with_attribute(whole: Any, name: str, value: Any) -> Any:
    """Returns a shallow copy of an object, a dict or a named tuple, with one entry replaced."""
    if isinstance(whole, dict):
        return whole | {name: value}
    if isinstance(whole, tuple):
        return whole._replace(**{name: value})  # type: ignore[attr-defined]
    # copy.copy recurses without end on a game that hands unknown attributes on to another.
    copy = type(whole)() if type(whole) is types.SimpleNamespace else object.__new__(type(whole))
    vars(copy).update(vars(whole) | {name: value})
    return copy


def refuse_if_bypassed(game: Any, library: str, **hooks: str) -> None:
    """Refuses a game that replaces a public method of its library's, where the adapter calls the hook beneath it."""
    for method, hook in hooks.items():
        classes = [cls for cls in type(game).__mro__ if method in vars(cls)]
        is_replaced = method in vars(game) or (classes and not is_a_librarys(classes[0]))
        if is_replaced and any(map(is_a_librarys, classes)):
            raise BadType(
                f"{type(game).__name__} overrides {method}, which from_{library} would pass over: it calls {hook}, so "
                f"that no game resets by itself. Move any rules of the game to {hook}, and leave {method} as it is."
            )


def is_a_librarys(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in (*map(package_of, GAME_LIBRARIES), "craftax")


def defining_module(game: Any, method: str) -> str:
    """Returns the module of the class that gives `game` this method."""
    return next((cls.__module__ for cls in type(game).__mro__ if method in vars(cls)), "")


def same_program(first: Callable[..., Any], second: Callable[..., Any], *shapes: Any) -> bool:
    """Says whether two functions compute their outputs alike. It traces them and compiles nothing."""

    def text(function: Callable[..., Any]) -> str:
        # Lowering leaves out all that the outputs do not need. The lambda gives both programs one name.
        return jax.jit(lambda *values: function(*values)).lower(*shapes).as_text()

    return text(first) == text(second)


def _playable_as(game: Any, library: str) -> bool:
    if library in ("brax", "playground") and "env" in getattr(game, "__dict__", ()):  # They share brax's wrappers.
        is_wrapper = derives_from(game, "brax") or derives_from(game, package_of("playground"))
        if is_wrapper and (derives_from(game.env, "brax") or derives_from(game.env, package_of("playground"))):
            return _playable_as(game.env, library)
    if library not in _BY_METHODS_ALONE:
        return derives_from(game, package_of(library)) and all(hasattr(game, method) for method in _METHODS[library])
    if derives_from(game, "navix") or (
        any(derives_from(game, package_of(one)) for one in _METHODS) and not derives_from(game, library)
    ):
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


def _advice_on_logs(game: Any) -> str:
    if not any(type(layer).__name__ == "MPELogWrapper" for _, layer in _contents(game)):
        return ""
    return " MPELogWrapper multiplies the returns that it logs by the number of agents: do the same to compare them."


def _library_of(game: Any) -> str | None:
    """Returns the package of the most basic class of `game`, so that a user's subclass goes by its library."""
    packages = (cls.__module__.partition(".")[0] for cls in reversed(type(game).__mro__))
    found = [package for package in packages if package not in FRAMEWORKS]
    if not found and isinstance(game, tuple) and game:
        return _library_of(game[0])
    return next((package for package in found if package in _METHODS), found[0] if found else None)


def _title(library: str) -> str:
    return GAME_LIBRARIES.get(library, library)
