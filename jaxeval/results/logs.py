"""The figures of a result that go to a dashboard."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxeval.results.layout import Layout, Scores

_MOST_CASES = 200  # A dashboard draws a chart for each key.


def figures_to_log(layout: Layout, scalars: Sequence[Scores], counts: dict[str, int]) -> dict[str, float]:
    """Returns the `counts`, and each scalar's mean with its interval and its means by group and by case."""
    found: dict[str, float] = {f"num_{layout.units.name}s": layout.num_units, **counts}
    groups, titles = np.array(layout.cases.case_groups, object), layout.cases.titles
    for scores in scalars:
        name, interval, by_case = scores.header, layout.overall(scores), np.asarray(scores.means, float).mean(0)
        new: dict[str, Any] = {name: interval.estimate, f"{name}_low": interval.low, f"{name}_high": interval.high}
        if 1 < len(set(groups)) <= _MOST_CASES:
            new |= {f"{name}_per_group/{group}": by_case[groups == group].mean() for group in dict.fromkeys(groups)}
        if 1 < len(titles) <= _MOST_CASES:
            new |= {f"{name}_per_opponent/{title}": mean for title, mean in zip(titles, by_case, strict=True)}
        if clashes := found.keys() & new.keys():
            raise ValueError(f"The metric {name!r} would overwrite {min(clashes)!r} in the log. Rename it.")
        found |= {key: float(value) for key, value in new.items()}
    return found
