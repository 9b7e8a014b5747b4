"""The axes of a result: what they are called, and how to take parts along them."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadType, BadValue
from jaxeval.results.fields import EPISODE_AXES, AnyResult, ResultFields
from jaxeval.stats.scores import CHECKPOINT, SEED

Label: TypeAlias = int | float | str | tuple[Any, ...] | None

_TAKEN_NAMES = (*EPISODE_AXES, "group", "seat")
_MOST_SHOWN = 12


def map_fields(function: Callable[..., Any], first: AnyResult, *others: AnyResult) -> AnyResult:
    """Calls `function(own_axes, leaf, *other_leaves)` on every array. All else comes from the first result."""
    changes = {}
    for field in dataclasses.fields(first):
        if "axes" in field.metadata:
            values = (getattr(result, field.name) for result in (first, *others))
            changes[field.name] = jax.tree.map(
                lambda *leaves, own=field.metadata["axes"]: function(own, *leaves), *values
            )
    return first.replace(**changes)


def map_along(axis: str, function: Callable[..., Any], first: AnyResult, *others: AnyResult) -> AnyResult:
    """Calls `function(position, leaf, *other_leaves)` on the arrays that have this axis."""
    unnamed = (None,) * (first.returns.ndim - len(EPISODE_AXES) - len(first.axes))

    def along(own: tuple[str, ...], *leaves: Any) -> Any:
        names = (*unnamed, *first.axes, *own)
        return function(names.index(axis), *leaves) if axis in names else leaves[0]

    return map_fields(along, first, *others)


def taken(result: AnyResult, axis: str, index: Any) -> AnyResult:
    """Indexes the arrays along one axis, and leaves names and labels to the caller."""
    return map_along(axis, lambda position, leaf: leaf[(*[slice(None)] * position, index)], result)


def require_named(result: ResultFields) -> None:
    """Refuses leading axes without a name, since what may be averaged depends on it."""
    leading = result.returns.shape[: -len(EPISODE_AXES)]
    if len(leading) != len(result.axes):
        raise BadValue(
            f"The result has the leading axes {leading}, with the names {result.axes}. Say what they "
            "are, as in result.with_axes('seed') or result.with_axes('seed', checkpoint=steps)."
        )
    for name, labels in result.labels_by_axis:
        if len(labels) != (size := leading[result.axes.index(name)]):
            raise BadValue(f"The axis {name!r} has {size} entries and {len(labels)} labels. Cut it with select.")


def labels_of(result: ResultFields) -> dict[str, tuple[Label, ...]]:
    """Returns the labels of each named axis, outermost first."""
    given, sizes = dict(result.labels_by_axis), result.returns.shape[: -len(EPISODE_AXES)]
    named_sizes = zip(result.axes, sizes[len(sizes) - len(result.axes) :], strict=False)
    return {name: given.get(name) or tuple(range(size)) for name, size in named_sizes}


def further_axes(result: ResultFields) -> dict[str, tuple[Label, ...]]:
    """Returns the labels of the axes that stay apart in every figure: all but the seeds."""
    return {name: labels for name, labels in labels_of(result).items() if name != SEED}


def renamed(result: AnyResult, axes: Mapping[str, tuple[Label, ...] | None]) -> AnyResult:
    """Gives the leading axes these names and labels."""
    labelled = [(name, labels) for name, labels in axes.items() if labels and labels != tuple(range(len(labels)))]
    return result.replace(axes=tuple(axes), labels_by_axis=tuple(labelled))


def named(result: AnyResult, names: Sequence[str], labels: Mapping[str, Any]) -> AnyResult:
    """Does `Result.with_axes`."""
    order, leading = [*names, *labels], result.returns.shape[: -len(EPISODE_AXES)]
    given = dict.fromkeys(names) | dict(labels)
    num_unnamed, has_agents = len(leading) - len(result.axes), result.cases.noun == "agent"
    restated = [*order[:num_unnamed], *result.axes]
    if len(order) == num_unnamed:
        kept = labels_of(result)
    elif order == restated:
        kept, given = {}, given | {name: old for name, old in result.labels_by_axis if given[name] is None}
    elif has_agents and (len(order) == num_unnamed + 1 or order[:-1] == restated):
        return _with_agents_as_axis(result, order, given)
    else:
        have = f", of which the last are called {result.axes} and keep those names" if result.axes else ""
        raise BadValue(
            f"The result has the leading axes {leading}{have}. It got the names {tuple(order)}. Give one name for each "
            "axis that has none, outermost first. One more may name the members of a pool that was passed as the "
            "agent, if no other pool was. For every seed with every opponent, use cross_play(...).with_axes('seed')."
        )
    require_new_names([*order, *kept])
    checked = {name: as_labels(name, given[name], size) for name, size in zip(order, leading, strict=False)}
    return renamed(result, checked | kept)


def members_as_axis(result: AnyResult, members: np.ndarray, name: str, labels: Any) -> AnyResult:
    """Makes a new innermost leading axis from `[entry, member]` indices. The first row names the cases."""
    require_new_names([*result.axes, name])
    labels, position = as_labels(name, labels, len(members)), result.returns.ndim - len(EPISODE_AXES)
    rows = np.moveaxis(result.cases.grid[:, members], 1, 0).reshape(len(members), -1)

    def split(own: tuple[str, ...], leaf: Any) -> Any:
        if "case" in own:
            return leaf[(*[slice(None)] * position, rows)]
        return leaf[(*[slice(None)] * position, None)].repeat(len(members), position)

    whole = map_fields(split, result.replace(keyed_as=key_indices(result)))
    cases = result.cases.part(members[0], result.cases.seats)
    return renamed(whole.replace(cases=cases), labels_of(result) | {name: labels})


def key_indices(result: ResultFields) -> Any:
    """Returns `[..., case]` the index that the keys of each case came from."""
    if result.keyed_as is not None:
        return result.keyed_as
    return np.broadcast_to(np.arange(len(result.cases), dtype=np.int32), result.returns.shape[:-2])


def first_run_of(result: ResultFields) -> Any:
    return result.traced_first_run if result.protocol.first_run is None else result.protocol.first_run


def require_new_names(names: Sequence[Any]) -> None:
    for index, name in enumerate(names):
        if not isinstance(name, str) or not name or name in (*_TAKEN_NAMES, *names[:index]):
            raise BadValue(
                f"An axis cannot be called {name!r}. Give each a name of its own, other than {', '.join(_TAKEN_NAMES)}."
                " Independent training runs are 'seed'."
            )
        meant = name.lower().removesuffix("s")
        if meant in (SEED, CHECKPOINT) and name != meant:
            raise BadValue(f"An axis called {name!r} would not count as {meant}s. Call it {meant!r}.")


def as_labels(axis: str, given: Any, size: int) -> tuple[Label, ...] | None:
    """Returns labels as plain Python values, which can be saved and looked up."""
    if given is None:
        return None
    if not all(map(is_concrete, jax.tree.leaves(given))):
        raise BadType(f"The labels of {axis!r} are traced. Pass a list or a NumPy array, or label outside jit.")
    if isinstance(given, str) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0 or len(given) != size:
        raise BadValue(f"The axis {axis!r} has {size} entries, and needs a list of as many labels. Got {given!r}.")
    labels = tuple(map(as_label, np.asarray(given) if isinstance(given, jax.Array) else given))
    if len(set(labels)) < size:
        twice = next(label for label in labels if labels.count(label) > 1)
        raise BadValue(f"The axis {axis!r} has the label {twice!r} twice. Give each entry its own.")
    return labels


def as_label(value: Any) -> Label:
    if isinstance(value, jax.Array | np.ndarray):
        value = np.asarray(value)[()]
    if isinstance(value, tuple | list | np.ndarray):
        return tuple(map(as_label, value))
    if isinstance(value, np.generic):
        value = float(str(value)) if value.dtype.kind == "f" else value.item()  # 3e-4 stays 3e-4 in float32.
    if not isinstance(value, int | float | str | None) or value != value:
        raise BadType(f"A label is a number, a text, None or a tuple of those, got {value!r}.")
    return value


def position_of(axis: str, labels: Sequence[Any], wanted: Any) -> int:
    label = as_label(wanted)
    if label in labels:
        return labels.index(label)
    for position, one in enumerate(labels):
        if isinstance(one, float) and isinstance(label, float) and math.isclose(one, label, rel_tol=1e-6):
            return position
    raise BadValue(f"There is no {axis} {label!r}. Choose from {listed(labels)}.")


def listed(labels: Sequence[Any]) -> str:
    shown = [*map(repr, labels[:_MOST_SHOWN])]
    return ", ".join([*shown, "...", repr(labels[-1])] if len(labels) > _MOST_SHOWN else shown)


def joined(leaves: Sequence[Any], position: int) -> Any:
    """Concatenates arrays, which stay NumPy's if they all are."""
    if not all(map(is_concrete, leaves)) or jnp.issubdtype(leaves[0].dtype, jax.dtypes.prng_key):
        return jnp.concatenate(leaves, position)
    whole = np.concatenate(leaves, position)  # On the host, no count of parts has to compile.
    return jax.device_put(whole) if isinstance(leaves[0], jax.Array) else whole


def _with_agents_as_axis(result: AnyResult, order: list[str], given: dict[str, Any]) -> AnyResult:
    *outer, name = order
    result = named(result, (), {one: given[one] for one in outer})
    cases = result.cases
    labels = given[name] if given[name] is not None or cases.names is None else cases.member_titles
    split = members_as_axis(result, np.arange(cases.num_members)[:, None], name, labels)
    alone = dataclasses.replace(cases, num_members=1, noun="opponent", names=None, groups=None, indices=None)
    return split.replace(cases=dataclasses.replace(alone, pool_size=1, pool_names=None), pool_labels=None)
