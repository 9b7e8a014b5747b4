"""Reads the result files that many jobs have left behind."""

import fnmatch
import glob
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from jaxeval._errors import BadValue, InvalidEpisodes
from jaxeval._tracing.likeness import tell_apart
from jaxeval._tracing.spelling import digest_of_array
from jaxeval.results import axes
from jaxeval.results.joining import stack
from jaxeval.results.notes import episode_notes
from jaxeval.results.result import Result, load_result
from jaxeval.stats.scores import CHECKPOINT, SEED
from jaxeval.studies.frames import Source
from jaxeval.studies.grid import about

_PLACEHOLDERS = ("method", "game", SEED, CHECKPOINT)
_NUMBER = r"\d+(?:\.\d+)?(?:e\+?\d+)?"


def source_of_folders(
    pattern: str, metric: str | None, allow_unlike: bool
) -> tuple[Source, dict[tuple[str, str], dict[Any, str]]]:
    """Returns the results whose paths fit. For each method and game, it also returns the last file of each seed."""
    found: dict[tuple[str, str], dict[Any, dict[Any, tuple[str, Result]]]] = {}
    matches, empty_folders = _matches(pattern)
    for path, names in matches:
        result = load_result(path).replace(trajectory=None, history=None)
        if np.any(result.invalid):
            raise InvalidEpisodes(
                f"{path} has episodes without a score. {' '.join(episode_notes(result))} Move it away."
            )
        cell = names.get("method", result.protocol.agent), names.get("game", result.protocol.env)
        by_step, step = found.setdefault(cell, {}).setdefault(names.get(SEED), {}), names.get(CHECKPOINT)
        if step in by_step:
            raise BadValue(
                f"{by_step[step][0]} and {path} fill the same place. Distinguish them in the pattern, or move one."
            )
        by_step[step] = path, result

    cells: dict[str, dict[str, Any]] = {}
    first_of, notes = dict[Any, Any](), list[str]()
    for (method, game), by_seed in found.items():
        with about(method, game):
            notes += _notes_on_copies((method, game), by_seed, first_of)
            joined = {seed: _joined(by_step, allow_unlike) for seed, by_step in by_seed.items()}
            if None not in joined and any(SEED in result.axes for result in joined.values()):
                raise BadValue(f"Its files have an axis {SEED!r} already. Leave {{{SEED}}} out of the pattern.")
        cells.setdefault(method, {})[game] = joined.get(None, joined)
    files = {cell: {seed: own[max(own)][0] for seed, own in by_seed.items()} for cell, by_seed in found.items()}
    notes = [f"{notes[0]} So are {len(notes) - 1:,} more files to others."] if len(notes) > 1 else notes
    notes += [f"No result fits the pattern in {axes.listed(empty_folders)}."] if empty_folders else []
    return Source(cells, metric, notes=tuple(notes)), files


def _matches(pattern: str) -> tuple[list[tuple[str, dict[str, Any]]], list[str]]:
    """Returns the paths that fit, in natural order, each with its placeholders' values; and the folders with none."""
    pattern = str(Path(pattern))
    pieces = re.split(r"(\{\w+\}|\*)", pattern)  # Plain text stands at the even places.
    if unknown := [piece for piece in pieces[1::2] if piece != "*" and piece[1:-1] not in _PLACEHOLDERS]:
        known = ", ".join(f"{{{name}}}" for name in _PLACEHOLDERS)
        raise BadValue(f"The pattern has {unknown[0]}, but knows only {known}, and * for any text.")
    wildcard = "*".join(map(glob.escape, pieces[::2]))
    root, *parts = ("", *Path(wildcard).parts) if not Path(wildcard).anchor else Path(wildcard).parts
    paths, empty_folders = _walk(root, [*parts[:-1], re.sub(r"\.npz$", ".[nN][pP][zZ]", parts[-1], flags=re.I)])
    if not paths:
        raise FileNotFoundError(f"No file fits {pattern}, from the folder {Path.cwd()}. Check the pattern.")
    return [(path, _values_in(path, pieces)) for path in sorted(paths, key=_natural_order)], sorted(empty_folders)


def _walk(folder: str, wildcards: list[str]) -> tuple[list[str], list[str]]:
    """Returns the files under a folder that fit, and the outermost folders that fit and hold none.

    `glob` would pass over a folder that cannot be read, and its method would be gone from the study.
    """
    wildcard, *deeper = wildcards
    if "*" not in wildcard and "[" not in wildcard:
        names = (
            [wildcard]
            if os.path.lexists(os.path.join(folder, wildcard)) or not os.access(folder or ".", os.X_OK)
            else []
        )
    else:
        try:
            listed = [entry.name for entry in os.scandir(folder or ".")]
        except NotADirectoryError:
            return [], []
        except OSError as error:
            raise BadValue(f"{folder} cannot be read: {error.strerror}. Fix that, or move it away.") from None
        names = [name for name in fnmatch.filter(listed, wildcard) if wildcard[0] == "." or name[0] != "."]
    paths = [os.path.join(folder, name) for name in names]
    if not deeper:
        return paths, []
    files, empty_folders = list[str](), list[str]()
    for path in paths:
        if not os.path.isfile(path):
            found, empty = _walk(path, deeper)
            files, empty_folders = files + found, empty_folders + (empty if found else [path])
    return files, empty_folders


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
        f"{path} nearly fits the pattern, but its {{checkpoint}} is not a number, or a placeholder has two values. "
        "Rename it."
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


def _joined(by_step: dict[Any, tuple[str, Result]], allow_unlike: bool) -> Result:
    """Stacks the files of one seed. Its one step is None if the pattern has no checkpoint."""
    if None in by_step:
        return by_step[None][1]
    if any(CHECKPOINT in result.axes for _, result in by_step.values()):
        raise BadValue(f"Its files have an axis {CHECKPOINT!r} already. Leave {{{CHECKPOINT}}} out of the pattern.")
    try:
        return stack({step: by_step[step][1] for step in sorted(by_step)}, CHECKPOINT, allow_unlike=allow_unlike)
    except BadValue as refusal:
        raise BadValue(f"{refusal} One of that seed's files is {by_step[min(by_step)][0]}.") from None


def _notes_on_copies(
    cell: tuple[str, str], by_seed: dict[Any, dict[Any, tuple[str, Result]]], first_of: dict[Any, Any]
) -> list[str]:
    """Two seeds with the same weights, key and episodes are one, and refused. Steps or methods may truly be equal.

    `first_of` gathers, by content, where it was first met.
    """
    notes = []
    for seed, by_step in by_seed.items():
        for step, (path, result) in by_step.items():
            arrays = [result.key_data, result.returns, *[result.digests] * (result.digests is not None)]
            content = result.protocol.first_run, *map(digest_of_array, arrays)
            other_seed, other_path = first_of.setdefault((cell, content), (seed, path))
            first_path = first_of.setdefault(content, path)
            if not (tell_apart(result.digests) or np.ptp(result.returns)):
                continue
            if other_seed != seed:
                raise BadValue(
                    f"{path} is a copy of {other_path}, with the same weights, key and episodes, so it is no seed of "
                    "its own. Move it away."
                )
            if first_path != path and step != 0:  # Methods may well start from the same weights.
                notes.append(f"{path} is identical to {first_path}, in its weights, key and episodes.")
    return notes
