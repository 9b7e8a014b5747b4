"""Lets a list or a dict stand for a pool, wherever one is taken."""

import itertools
from typing import Any, TypeAlias

from jaxeval._errors import BadValue
from jaxeval.core.pool import Pool

Members: TypeAlias = Pool | list[Any] | dict[str, Any]


def pooled(given: Any, argument: str) -> Any:
    """Returns a list or a dict as a `Pool`. A pool or a lone member stays as it is."""
    if not isinstance(given, list | dict):
        return given
    if not given:
        raise BadValue(f"{argument} is an empty pool. Give it at least one member.")
    return Pool.of(given)


def kinds_of(given: Any, argument: str) -> tuple[Any, ...]:
    """Returns the stack of each kind in a pool, or the lone member. Either has the static fields of its members."""
    given = pooled(given, argument)
    return given.kinds if isinstance(given, Pool) else (given,)


def in_one_order(given: dict[str, Any]) -> dict[str, Any]:
    """Of the `env`, `agent` and `opponents` that are `given`, puts pools with the same names in the same order.

    JAX sorts the keys of every dict that passes through it, so the order of a dict is not to be trusted.
    """
    named = [name for name in ("opponents", "env", "agent") if isinstance(given[name], Pool) and given[name]._names]
    ordered = dict(given)
    for earlier, later in itertools.combinations(named, 2):
        wanted, found = _titles(ordered[earlier]), _titles(ordered[later])
        if wanted == found or len(wanted) != len(found) or set(wanted).isdisjoint(found):
            continue
        if unmatched := sorted(set(wanted) ^ set(found)):
            raise BadValue(
                f"The pools {earlier} and {later} have some names in common, but only one of them has "
                f"{', '.join(map(repr, unmatched[:4]))}. To pair the members by name, give both pools the same names. "
                "To pair them by position, pass one as a list."
            )
        places = {title: place for place, title in enumerate(found)}
        ordered[later] = ordered[later]._part([places[title] for title in wanted])
    return ordered


def _titles(pool: Pool) -> tuple[str, ...]:
    """Returns the names, each after its group if they would repeat otherwise."""
    return pool.names if len(set(pool.names)) == len(pool) else tuple(map("{}/{}".format, pool.groups, pool.names))
