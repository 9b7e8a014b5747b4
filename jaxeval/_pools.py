"""Lets a list or a dict stand for a pool, wherever one is taken."""

from typing import Any, TypeAlias

from jaxeval.core.pool import Pool

Members: TypeAlias = Pool | list[Any] | dict[str, Any]


def pooled(given: Any, argument: str) -> Any:
    """Returns a list or a dict as a `Pool`. A pool or a lone member stays as it is."""
    if not isinstance(given, list | dict):
        return given
    if not given:
        raise ValueError(f"{argument} is an empty pool. Give it at least one member.")
    return Pool.of(given)


def kinds_of(given: Any, argument: str) -> tuple[Any, ...]:
    """Returns the stack of each kind in a pool, or the lone member. Either has the static fields of its members."""
    given = pooled(given, argument)
    return given.kinds if isinstance(given, Pool) else (given,)
