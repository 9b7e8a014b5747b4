"""Makes a study from the result files that many jobs have left behind."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from jaxeval._errors import BadValue
from jaxeval.results.axes import CHECKPOINT, SEED
from jaxeval.results.joining import stack
from jaxeval.results.result import Result, load_result
from jaxeval.studies.study import Study, about

_PLACEHOLDERS = ("method", "game", SEED, CHECKPOINT)
_NUMBER = r"\d+(?:\.\d+)?(?:e\+?\d+)?"


def load_study(
    pattern: str | os.PathLike[str], *, bounds: Any = None, metric: str | None = None, allow_unlike: bool = False
) -> Study:
    """Reads every result whose path fits a pattern, or a file from `Study.save`. The options are those of `Study`.

    Args:
        pattern: such as "runs/{method}/{game}/{seed}.npz". It may also have `{checkpoint}`, and `*` for any text. The
            files themselves may hold the seeds or the checkpoints, as named axes. Without `{method}` or `{game}`, the
            class of the agent or the name of the game stands in.
        bounds: as for `Study`.
        metric: likewise.
        allow_unlike: likewise, also between the files of one cell.
    """
    text = os.path.expanduser(os.fspath(pattern))
    if not re.search(r"\{\w+\}", text):
        if os.path.isdir(text) or "*" in text:
            raise BadValue(
                f"Say what the parts of the paths in {text} are, as in 'runs/{{method}}/{{game}}/{{seed}}.npz'."
            )
        if bounds is not None or metric is not None:
            raise BadValue("A saved study has its bounds and its metric. For others, load the results by a pattern.")
        return Study._load(text)

    found: dict[str, dict[str, dict[tuple[Any, Any], tuple[str, Result]]]] = {}
    for path, names in _matches(text):
        result = load_result(path).replace(trajectory=None, history=None)
        method, game = names.get("method", result.protocol.agent), names.get("game", result.protocol.env)
        parts, place = found.setdefault(method, {}).setdefault(game, {}), (names.get(SEED), names.get(CHECKPOINT))
        if place in parts:
            raise BadValue(
                f"{parts[place][0]} and {path} fill the same place. Tell them apart in the pattern, or move one."
            )
        parts[place] = path, result

    cells: dict[str, dict[str, Result]] = {method: {} for method in found}
    for method, by_game in found.items():
        for game, parts in by_game.items():
            with about(method, game):
                cells[method][game] = _joined(parts, allow_unlike)
    return Study(cells, bounds=bounds, metric=metric, allow_unlike=allow_unlike)


def _matches(pattern: str) -> list[tuple[str, dict[str, Any]]]:
    """Returns the paths that fit, in natural order, each with the values of its placeholders."""
    pattern = str(Path(pattern))
    pieces = re.split(r"(\{\w+\}|\*)", pattern)  # Plain text stands at the even places.
    if unknown := [piece for piece in pieces[1::2] if piece != "*" and piece[1:-1] not in _PLACEHOLDERS]:
        known = ", ".join(f"{{{name}}}" for name in _PLACEHOLDERS)
        raise BadValue(f"The pattern has {unknown[0]}, but knows only {known}, and * for any text.")
    wildcard = "*".join(map(glob.escape, pieces[::2]))
    paths = glob.glob(re.sub(r"\.npz$", ".[nN][pP][zZ]", wildcard, flags=re.IGNORECASE))
    if not paths:
        raise FileNotFoundError(f"No file fits {pattern}, from the folder {Path.cwd()}. Check the pattern.")
    return [(path, _values_in(path, pieces)) for path in sorted(paths, key=_natural_order)]


def _values_in(path: str, pieces: list[str]) -> dict[str, Any]:
    """Seeds are taken to be numbers where they can be, which settles a name such as cramped_room_0."""
    for seed_is_number in (True, False):
        shortest, longest = (re.fullmatch(_expression(pieces, seed_is_number, lazy), path, re.I) for lazy in ("?", ""))
        if shortest is None or longest is None:
            continue
        if shortest.groupdict() != longest.groupdict():
            raise BadValue(
                f"{path} can be read as {shortest.groupdict()} or as {longest.groupdict()}. Rename the files, or put "
                "the parts in folders."
            )
        return {name: _as_label(name, value) for name, value in shortest.groupdict().items()}
    raise BadValue(
        f"{path} nearly fits the pattern, but its checkpoint is no number or a repeated part differs. Rename it."
    )


def _expression(pieces: list[str], seed_is_number: bool, lazy: str) -> str:
    text, parts = rf"[^{re.escape(os.sep)}]", []
    for index, piece in enumerate(pieces):
        name = piece[1:-1]
        if index % 2 == 0 or piece == "*":
            parts.append(re.escape(piece) if index % 2 == 0 else f"{text}*{lazy}")
        elif piece in pieces[1:index:2]:
            parts.append(f"(?P={name})")
        else:
            digits = {CHECKPOINT: _NUMBER, SEED: r"\d+" if seed_is_number else None}.get(name)
            parts.append(rf"(?P<{name}>(?<!\d){digits})" if digits else f"(?P<{name}>{text}+{lazy})")
    return "".join(parts)


def _as_label(name: str, text: str) -> Any:
    if name == CHECKPOINT:
        return int(float(text)) if float(text).is_integer() else float(text)
    return int(text) if name == SEED and text.isdecimal() else text


def _natural_order(path: str) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path))]


def _joined(parts: dict[tuple[Any, Any], tuple[str, Result]], allow_unlike: bool) -> Result:
    """Stacks the files of a cell, which are by seed and checkpoint. Either is None if the pattern lacks it."""

    def along(axis: str, results: dict[Any, Result]) -> Result:
        if None in results:
            return results[None]
        if axis in next(iter(results.values())).axes:
            raise BadValue(f"Its files have an axis {axis!r} already. Leave {{{axis}}} out of the pattern.")
        return stack(results, axis, allow_unlike=allow_unlike)

    by_seed: dict[Any, dict[Any, Result]] = {}
    for (seed, checkpoint), (_, result) in parts.items():
        by_seed.setdefault(seed, {})[checkpoint] = result
    return along(SEED, {seed: along(CHECKPOINT, dict(sorted(own.items()))) for seed, own in by_seed.items()})
