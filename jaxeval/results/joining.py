"""Joins results: along their runs, or along a new axis."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadType, BadValue
from jaxeval._tracing.checks import allowing_nans
from jaxeval._tracing.likeness import are_readable, has_digests
from jaxeval.results import axes
from jaxeval.results.alike import require_alike
from jaxeval.results.axes import first_run_of
from jaxeval.results.fields import CASE
from jaxeval.results.protocol import team_of
from jaxeval.results.result import Result


@allowing_nans()
def concatenate(results: Iterable[Result], *, allow_unlike: bool = False) -> Result:
    """Joins the parts of an evaluation: runs that were made with `first_run`, and seats that were played apart.

    Runs may come in any order, and give exactly what one call would. Runs that overlap or leave a gap are refused, and
    so are other keys, settings, games, opponents or weights. Each seat may have its own agent and opponents. Under
    `jit`, what is traced goes unchecked, and traced parts are taken in the given order.

    Args:
        results: the parts.
        allow_unlike: joins seats whose games differ in their parameters.
    """
    by_seats: dict[Any, list[Result]] = {}
    for part in _as_list("concatenate", results):
        by_seats.setdefault(part.cases.seats, []).append(part)
    return _along_seats(list(map(_checked_along_runs, by_seats.values())), allow_unlike)


def _along_seats(parts: list[Result], allow_unlike: bool) -> Result:
    if len(parts) == 1:
        return parts[0]
    parts, notes = sorted(parts, key=lambda part: team_of(part.cases.seats[0])), []
    seats = tuple(seat for part in parts for seat in part.cases.seats)
    if len(set(map(team_of, seats))) < len(seats):
        raise BadValue(f"The results have a seat twice among {list(seats)}. Cut them with select(seat=).")
    for part in parts[1:]:
        way_out = "Play each seat with the same key, runs, cases and settings."
        notes += require_alike(
            *map(_without_code_of_the_game, (parts[0], part)),
            may_differ=("seats", "numbers of cases", "agents", "opponents", "recordings", "opponents met"),
            which=f"The results of the seats {list(parts[0].cases.seats)} and {list(part.cases.seats)}",
            way_out=way_out,
            allow_unlike=allow_unlike,
        )
        if (part.protocol.first_run, part.cases.num_members) != (
            parts[0].protocol.first_run,
            parts[0].cases.num_members,
        ):
            raise BadValue(f"The results of the seats have other runs or other members. {way_out}")
    keyed = with_same_fields([part.replace(keyed_as=axes.key_indices(part)) for part in parts])
    whole = axes.map_along(CASE, lambda position, *leaves: axes.joined(leaves, position), *keyed)
    return _with_notes(whole.replace(cases=dataclasses.replace(whole.cases, seats=seats)), parts, notes)


def _without_code_of_the_game(part: Result) -> Result:
    """Under a wrapper that follows the agent, that differs by seat. The game's numbers must still agree."""
    if not (part.protocol.follows_agent and are_readable(part.digests)):
        return part
    digests = np.array(part.digests)
    digests[..., 1:3] = 0
    return part.replace(digests=digests)


def _checked_along_runs(parts: list[Result]) -> Result:
    notes = []
    for part in parts[1:]:
        notes += require_alike(
            parts[0],
            part,
            may_differ=("numbers of runs", "opponents met"),
            which="The results",
            way_out="Make each part of an evaluation with the same arguments, apart from first_run and num_runs.",
        )
    first_run = first_run_of(parts[0])
    if all(is_concrete(first_run_of(part)) for part in parts):
        parts.sort(key=_start)
        first_run = _start(parts[0])
        for before, after in itertools.pairwise(parts):
            end = _start(before) + before.returns.shape[-2]
            if _start(after) != end:
                raise BadValue(
                    f"The runs {'overlap' if _start(after) < end else 'leave a gap'}: one result ends with run "
                    f"{end - 1:,}, and the next starts at {_start(after):,}. Evaluate that one with first_run={end}."
                )
    stopping = next((dataclasses.replace(part.stopping, reason="extended") for part in parts if part.stopping), None)
    is_known = isinstance(first_run, int)
    whole = _with_notes(along_runs(parts), parts, notes)
    return whole.replace(
        protocol=dataclasses.replace(whole.protocol, first_run=first_run if is_known else None),
        traced_first_run=None if is_known else first_run,
        stopping=stopping if len(parts) > 1 else parts[0].stopping,
    )


@allowing_nans()
def stack(results: Mapping[Any, Result] | Iterable[Result], axis: str, *, allow_unlike: bool = False) -> Result:
    """Joins results that were made apart along a new outermost axis, as `vmap` and `with_axes` would have.

    Args:
        results: by label. A list is labelled 0, 1, and so on. They need the same cases, sizes, axes and settings.
        axis: the name of the new axis. "seed" becomes the unit of intervals. "seat" joins the cases, as `concatenate`.
        allow_unlike: joins results whose games or opponents differ in their parameters. Else they are refused.

    Returns:
        One result, whose arrays have the axes `[axis, ..., case, run, episode]`.
    """
    parts = _as_list("stack", results.values() if isinstance(results, Mapping) else results)
    if axis == "seat":
        return concatenate(parts, allow_unlike=allow_unlike)
    axes.require_new_names([*parts[0].axes, axis])
    given = axes.as_labels(axis, list(results), len(parts)) if isinstance(results, Mapping) else None
    labels, notes = given or tuple(range(len(parts))), []
    for part in parts:
        axes.require_named(part)
    for label, part in zip(labels[1:], parts[1:], strict=True):
        notes += require_alike(
            parts[0],
            part,
            may_differ=("agents", "history", "keys", "recordings"),
            which=f"The results of {axis} {labels[0]!r} and {label!r}",
            way_out="Evaluate them the same way.",
            allow_unlike=allow_unlike,
        )

    def stacked(own: tuple[str, ...], *leaves: Any) -> Any:
        return axes.joined([leaf[None] for leaf in leaves], 0)

    whole = _with_notes(axes.map_fields(stacked, *with_same_fields(parts)), parts, notes)
    stopping = next((part.stopping for part in parts if part.stopping), None)
    return axes.renamed(whole.replace(stopping=stopping), {axis: labels} | axes.labels_of(parts[0]))


def along_runs(parts: Sequence[Result]) -> Result:
    """Joins the consecutive parts of one evaluation, unchecked."""
    return axes.map_along("run", lambda position, *leaves: axes.joined(leaves, position), *with_same_fields(parts))


def _as_list(caller: str, results: Any) -> list[Result]:
    parts = [] if isinstance(results, Result) else list(results)
    if not parts or not all(isinstance(part, Result) for part in parts):
        raise BadType(f"{caller} takes a list of one or more results of evaluate.")
    return parts


def with_same_fields(parts: Sequence[Result]) -> list[Result]:
    """Spells out what some results leave unsaid, and drops what some do not know, as those from older files."""
    if any(part.keyed_as is not None for part in parts):
        parts = [part.replace(keyed_as=axes.key_indices(part)) for part in parts]
    if len({part.protocol.first_run for part in parts}) > 1:
        parts = list(map(_with_first_run_as_array, parts))
    optional = ("faults", "return_bounds", "labels", "pool_labels")
    unknown = [name for name in optional if any(getattr(part, name) is None for part in parts)]
    if not all(has_digests(part.digests) for part in parts):
        unknown.append("digests")
    return [part.replace(**dict.fromkeys(unknown)) for part in parts]


def _with_first_run_as_array(result: Result) -> Result:
    if result.protocol.first_run is None:
        return result
    first_run = np.full(result.returns.shape[:-3], result.protocol.first_run, np.int32)
    return result.replace(protocol=dataclasses.replace(result.protocol, first_run=None), traced_first_run=first_run)


def _start(part: Result) -> int:
    starts = np.unique(first_run_of(part))
    if len(starts) > 1:
        raise BadValue("A result was mapped over first_run. Take it apart with jax.tree.map, and pass a list.")
    return int(starts[0])


def _with_notes(whole: Result, parts: Sequence[Result], notes: Sequence[str]) -> Result:
    warnings = dict.fromkeys([*(note for part in parts for note in part.protocol.warnings), *notes])
    agent = ", ".join(dict.fromkeys(part.protocol.agent for part in parts))
    return whole.replace(protocol=dataclasses.replace(whole.protocol, agent=agent, warnings=tuple(warnings)))
