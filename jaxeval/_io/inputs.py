"""What the readers of users' text files share: limits, checks of values, and places in errors."""

import contextlib
import difflib
import json
import math
import numbers
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np

from jaxeval._errors import BadValue

PathLike: TypeAlias = str | os.PathLike[str]

_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlevel = 60, 3
brief = _BRIEF.repr


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Puts `place` in front of the message of any `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise (type(error) if isinstance(error, BadValue) else BadValue)(f"{place}: {error}") from None


@contextlib.contextmanager
def open_text(path: PathLike, max_mebibytes: int) -> Iterator[TextIO]:
    """Yields the file at `path`, and names it in any `ValueError`."""
    path = Path(path).expanduser()
    with located(path), path.open(encoding="utf-8-sig") as file:
        if (size := path.stat().st_size) > max_mebibytes << 20:
            raise BadValue(f"The file has {size:,} bytes, and the limit is {max_mebibytes:,} MiB. Split it.")
        try:
            yield file
        except UnicodeDecodeError:
            raise BadValue("The file is not UTF-8 text. Unpack it, or save it again as UTF-8.") from None


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise BadValue(f"{brief(text)} is not valid JSON. {error}.") from None
    except RecursionError:
        raise BadValue("The JSON is nested too deeply.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise BadValue(f"A key occurs twice among {brief([key for key, _ in pairs])}. Keep one.")
    return entries


def closest(name: object, known: Iterable[str], similarity: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(str(name).lower()[:100], list(known), 1, similarity)), None)


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Returns the message for a `name` that is not among the `known`, with the nearest if one is near."""
    known = list(known)
    guess = closest(name, known)
    advice = f"Did you mean {guess!r}?" if guess else f"The choices are {', '.join(known)}."
    return f"There is no {what} {brief(name)}. {advice}"


def entry(mapping: Any, key: str) -> Any:
    if not isinstance(mapping, Mapping):
        raise BadValue(f"Expected a dict with the key {key!r}, got {brief(mapping)}.")
    if key not in mapping:
        raise BadValue(f"The key {key!r} is missing among {brief(list(mapping))}.")
    return mapping[key]


def as_list(name: str, value: Any, length: int | None = None) -> list[Any]:
    if not isinstance(value, list | tuple | np.ndarray):
        raise BadValue(f"{name} must be a list, got {brief(value)}.")
    if length not in (None, len(value)):
        raise BadValue(f"{name} must have {length} entries, got {len(value)}: {brief(value)}.")
    return list(value)


def as_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if type(value) not in (int, float) and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise BadValue(f"{name} must be a number, got {brief(value)}.")
    if value != value:
        raise BadValue(f"{name} must be a number, got NaN.")
    if not low <= value <= high or (isinstance(value, int) and value.bit_length() > 64):
        raise BadValue(f"{name} must lie from {low} to {high}, got {brief(value)}.")
    return float(value)


def as_whole(name: str, value: Any, low: int, high: int) -> int:
    if not as_number(name, value, low, high).is_integer():
        raise BadValue(f"{name} must be a whole number, got {value}.")
    return int(value)


def as_chances(weights: Any, count: int) -> np.ndarray:
    """Returns `[count]` chances in proportion to `weights`, or equal ones for None."""
    given = [1] * count if weights is None else as_list("weights", np.ravel(weights), count)
    shares = np.array([as_number("A weight", weight, 0, 1e30) for weight in given])
    if not shares.any():
        raise BadValue("The weights are all zero. Make at least one positive.")
    return (shares / shares.sum()).astype(np.float32)


def as_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise BadValue(f"{name} must be True or False, got {brief(value)}.")
    return bool(value)
