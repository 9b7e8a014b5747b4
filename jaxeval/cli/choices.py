"""Turns what is typed after a flag into the object that it names."""

import difflib
import importlib
import inspect
import os
import re
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

import jax

from jaxeval import Pool, RandomPeriod, Schedule
from jaxeval._errors import BadValue

_T = TypeVar("_T")


def spelling_of(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def choose(what: str, name: str, options: Mapping[str, _T], otherwise: str = "") -> _T:
    """Looks up `name` in any letter case, with hyphens or underscores."""
    spelling = spelling_of(name)
    if spelling in options:
        return options[spelling]
    guess = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(spelling, options, 1))
    raise BadValue(f"There is no {what} {name!r}.{guess} Choose from {', '.join(options)}{otherwise}.")


def key_of(seed: int) -> jax.Array:
    if not 0 <= seed < 2**32:
        raise BadValue(f"--seed must be from 0 to {2**32 - 1}, got {seed}.")
    return jax.random.key(seed)


def call_factory(reference: str) -> Any:
    """Calls the function that `module:factory` names; with `module:factory:PATH`, on that path.

    As under `python -m`, the module may be in the current folder.
    """
    module_name, name, *paths = reference.split(":", 2)
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise BadValue(f"{reference!r} is not of the form module:factory, as in my_agents:make for my_agents.py.")
    if "" not in sys.path:
        sys.path.insert(0, "")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise BadValue(f"There is no module {module_name!r} in this folder or on the Python path.") from None
    factory = getattr(module, name, None)
    if not callable(factory):
        raise BadValue(f"The module {module_name} has no function {name!r}. It should return what is to play.")
    paths = list(map(os.path.expanduser, paths))
    if paths and "://" not in paths[0] and not os.path.exists(paths[0]):
        raise BadValue(f"There is no file or folder {paths[0]!r} to give to {name}.")
    try:
        inspect.signature(factory).bind(*paths)
    except TypeError:
        wanted = (
            "take the path as its one argument" if paths else f"take no arguments, or get a path as {reference}:PATH"
        )
        raise BadValue(f"The function {name} of {module_name} should {wanted}.") from None
    return factory(*paths)


def as_pool(made: Any, name: str) -> Pool:
    """Returns what `name` stood for as a pool. A lone member is called by that name."""
    return made if isinstance(made, Pool) else Pool.of(made if isinstance(made, list | dict) else {name: made})


def parse_switching(text: str) -> Schedule | RandomPeriod:
    if period := re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s*", text):
        return RandomPeriod(*map(int, period.groups()))
    if re.fullmatch(r"\s*\d+(\s*,\s*\d+)*\s*", text):
        return Schedule([int(length) for length in text.split(",")])
    raise BadValue(f"--switching takes segment lengths such as 50,50 or a range of periods such as 5-20, got {text!r}.")


def parse_seats(text: str) -> Any:
    """Reads `all`, a seat, a team such as `0+2`, or several of those with commas between."""
    if spelling_of(text) == "all":
        return "all"
    if not re.fullmatch(r"\s*\d+(\s*[+,]\s*\d+)*\s*", text):
        raise BadValue(f"--seat takes all, a seat, a team such as 0+2, or a list such as 0,0+1, got {text!r}.")
    return [tuple(map(int, one.split("+"))) if "+" in one else int(one) for one in text.split(",")]
