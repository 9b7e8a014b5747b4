"""For studies of robustness: returns beside those of a baseline case."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxeval._errors import BadValue
from jaxeval.results import axes
from jaxeval.results.fields import AnyResult
from jaxeval.results.protocol import Cases
from jaxeval.stats.intervals import UNBOUNDED, bounds_of_difference


def relative_to(result: AnyResult, name: str) -> AnyResult:
    """Does `Result.relative_to`."""
    rows = result.cases.grid[:, _baselines(result.cases, str(name))].ravel()
    bounds = result.return_bounds
    if bounds is None:
        bounds = jnp.broadcast_to(jnp.array(UNBOUNDED), (*result.returns.shape[:-2], 2))

    def of_baselines(values: Any) -> Any:
        return values[(*[slice(None)] * (result.returns.ndim - 3), rows)]

    ends = bounds_of_difference(*((one[..., 0], one[..., 1]) for one in (bounds, of_baselines(bounds))))
    is_baseline = rows == np.arange(len(rows))
    return result.replace(
        returns=result.returns - of_baselines(result.returns),
        seat_returns=result.seat_returns - of_baselines(result.seat_returns),
        invalid=result.invalid | of_baselines(result.invalid),
        faults=None,
        return_bounds=jnp.where(is_baseline[:, None], 0, jnp.stack(ends, -1)),
        stopping=result.stopping and dataclasses.replace(result.stopping, bounds=None),
        protocol=dataclasses.replace(result.protocol, relative_to=str(name)),
    )


def _baselines(cases: Cases, name: str) -> list[int]:
    """Returns for each member the one that it is measured against."""
    axes.position_of(cases.noun, list(dict.fromkeys(cases.member_names)), name)
    members = zip(cases.member_names, cases.member_groups, strict=True)
    by_group = {group: member for member, (own, group) in enumerate(members) if own == name}
    if len(by_group) == 1:
        return [*by_group.values()] * cases.num_members
    if lacking := [group for group in cases.member_groups if group not in by_group]:
        raise BadValue(
            f"Several groups have a member {name!r}, but {lacking[0]!r} has none. Add one, or select groups."
        )
    return [by_group[group] for group in cases.member_groups]
