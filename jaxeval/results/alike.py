"""The one check of whether two results are alike, for every call that compares or joins them."""

import math
from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval._tracing.likeness import PARTIES, are_readable, likeness
from jaxeval.core import trees
from jaxeval.core.switching import GIVEN_INDICES
from jaxeval.results import axes
from jaxeval.results.result import Result


def _recordings(result: Result) -> str:
    """Describes the metrics and the recordings of one run, whatever the number of runs."""
    axis = result.returns.ndim - 2

    def of_one_run(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(leaf.shape[axis + 1 :], leaf.dtype)

    names = ("metrics", "switches", "history_cleared", "history", "trajectory")
    return trees.describe(jax.tree.map(of_one_run, {name: getattr(result, name) for name in names}))


_ASPECTS: dict[str, Callable[[Result], Any]] = {
    "games": lambda result: result.protocol.env,
    "agents": lambda result: result.protocol.agent,
    "pools": lambda result: result.protocol.pool,
    "numbers of cases": lambda result: len(result.cases),
    "seats": lambda result: result.cases.seats,
    "numbers of runs": lambda result: result.returns.shape[-2],
    "numbers of episodes": lambda result: result.returns.shape[-1],
    "leading axes": lambda result: result.axes or result.returns.shape[:-3],
    "labels": axes.labels_of,
    "further axes": lambda result: list(axes.further_axes(result).items()),
    "switching": lambda result: result.protocol.switching,
    "share_randomness": lambda result: result.protocol.share_randomness,
    "baselines": lambda result: result.protocol.relative_to,
    "history": lambda result: result.protocol.history,
    "discounts": lambda result: result.protocol.discount,
    "key types": lambda result: result.protocol.key_type,
    "choices by best": lambda result: result.choice,
    "metrics or recordings": _recordings,
}
OF_THE_AGENT = (
    "agents",
    "history",
    "keys",
    "key types",
    "recordings",
    "metrics or recordings",
    "leading axes",
    "labels",
    "choices by best",
)
"""What may differ between the results of two agents that are set side by side."""


def have_other_pools(first: Result, second: Result) -> bool:
    """Says whether two results are known to be of different members, which then cannot pair up."""
    if (first.groups, first.names) != (second.groups, second.names):
        return True
    return bool(likeness(*_aligned(first, second, "digests"), parties_of_pool(first)).differing)


def parties_of_pool(result: Result) -> list[str]:
    """Returns the parties that are a result's pool: that of its noun, and the games if they vary by case."""
    games = np.asarray(result.digests)[..., :3] if are_readable(result.digests) else np.zeros((1, 1))
    have_own_games = result.cases.noun == "task" or (games != games[..., :1, :]).any()
    return ["games"] * bool(have_own_games) + ["opponents"] * (result.cases.noun == "opponent")


def unread_aspects(metric: str | None) -> tuple[str, ...]:
    """Returns what may differ too, since it has no effect on this metric."""
    return () if metric == "discounted_return" else ("discounts",)


def require_alike(
    first: Result,
    second: Result,
    *,
    may_differ: Collection[str],
    which: str,
    way_out: str,
    allow_unlike: bool | None = None,
) -> list[str]:
    """Refuses results that differ in anything but what `may_differ`. Returns notes on all that it let pass or missed.

    Args:
        first: one result.
        second: the other.
        may_differ: names from `_ASPECTS`, parties, "names" of cases, "keys" and "opponents met".
        which: what the message calls the two.
        way_out: how it ends.
        allow_unlike: whether to let other games and opponents pass; None if the caller has no such option.
    """
    if difference := _first_difference(first, second, may_differ):
        raise BadValue(f"{which} differ in {difference}. {way_out}")
    digests = _aligned(first, second, "digests")
    found = likeness(*digests, [party for party in PARTIES if party not in may_differ])
    unlike = [_where(party, found.differs[party], first) for party in found.differing]
    if "opponents met" not in may_differ and _met_other_opponents(first, second):
        unlike.append("the opponents that were met differ, since switching was given other indices")
    if unlike and not allow_unlike:
        option = " If that is meant, pass allow_unlike=True, or --allow-unlike on the command line."
        raise BadValue(f"{which} are not alike: {unlike[0]}. {way_out}{'' if allow_unlike is None else option}")
    notes = [f"Not like for like: {one}." for one in unlike]
    if found.unchecked:
        notes.append(
            f"Not checked: whether the {' and the '.join(found.unchecked)} had the same code is unknown. The results "
            "come from other versions or number types, were joined under jit, or call back to Python."
        )
    return notes


def _first_difference(first: Result, second: Result, may_differ: Collection[str]) -> str | None:
    """Names one aspect in which the results differ, with both values."""
    for aspect, value_of in _ASPECTS.items():
        if aspect not in may_differ and (ours := value_of(first)) != (theirs := value_of(second)):
            return f"{aspect}, {ours} against {theirs}"
    for ours, theirs in zip(*(zip(one.groups, one.names, strict=True) for one in (first, second)), strict=False):
        if ours != theirs and "names" not in may_differ:
            return f"(group, name) of a case, {ours} against {theirs}"
    if "keys" in may_differ:
        return None
    sources = [(one.key_data, 0 if "seats" in may_differ else axes.key_indices(one)) for one in (first, second)]
    is_traced = not all(is_concrete(array) for arrays in sources for array in arrays)
    return None if is_traced or all(map(np.array_equal, *sources)) else "key"


def _where(party: str, differs: np.ndarray, result: Result) -> str:
    cases = np.flatnonzero(differs)
    first = result.cases.titles[cases[0]]
    return f"the {party} differ in {len(cases):,} of {len(result.cases):,} cases, the first being {first!r}"


def _met_other_opponents(first: Result, second: Result) -> bool:
    """Says whether the indices that were given for switching differ, in the runs that both have."""
    if {first.protocol.switching, second.protocol.switching} != {GIVEN_INDICES}:
        return False
    both = _aligned(first, second, "switches")
    if any(one is None for one in both):
        return False
    num_runs = min(one.returns.shape[-2] for one in (first, second))
    ours, theirs = ([{entry[:, :num_runs].tobytes() for entry in pair} for pair in one] for one in both)
    return ours != theirs


def _aligned(first: Result, second: Result, field: str) -> tuple[Any, Any]:
    """Returns a field of both, whose leading axes are now `[pair, entry]`: those that both have, and the rest.

    A traced array gives None.
    """
    ours, theirs = axes.labels_of(first), axes.labels_of(second)
    shared = [name for name in ours if ours[name] == theirs.get(name)]
    have_same_axes = (ours, first.axes, first.returns.shape[:-3]) == (theirs, second.axes, second.returns.shape[:-3])

    def of(result: Result) -> np.ndarray | None:
        array, count = getattr(result, field), result.returns.ndim - 3
        if array is None or not is_concrete(array):
            return None
        places = range(count) if have_same_axes else [count - len(result.axes) + result.axes.index(x) for x in shared]
        moved = np.moveaxis(np.asarray(array), places, range(len(places)))
        return moved.reshape(math.prod(moved.shape[: len(places)]), -1, *moved.shape[count:])

    return of(first), of(second)
