"""The figures of a result that go to a dashboard."""

from typing import Any

import numpy as np

from jaxeval._errors import BadValue
from jaxeval.results.fields import CASE, ResultFields
from jaxeval.results.notes import num_units
from jaxeval.results.scores import scores_of

_MOST_CASES = 200  # A dashboard draws a chart for each key.


def figures_to_log(result: ResultFields) -> dict[str, float]:
    """Returns the counts, and each scalar's mean with its interval and its means by group and by case."""
    found: dict[str, float] = {f"num_{result.unit}s": num_units(result)}
    found |= {f"num_{name}": int(np.asarray(getattr(result, name)).sum()) for name in ("invalid", "truncated")}
    groups, titles = np.array(result.cases.case_groups, object), result.cases.titles
    scalars = [name for name, values in result.metrics.items() if values.shape == result.returns.shape]
    for metric in [None, *scalars]:
        name, scores = "reward" if metric is None else metric, scores_of(result, metric)
        interval, by_case = scores.mean(CASE).interval(0.95), np.asarray(scores.estimate().estimate)
        new: dict[str, Any] = {name: interval.estimate, f"{name}_low": interval.low, f"{name}_high": interval.high}
        if 1 < len(set(groups)) <= _MOST_CASES:
            new |= {f"{name}_per_group/{group}": by_case[groups == group].mean() for group in dict.fromkeys(groups)}
        if 1 < len(titles) <= _MOST_CASES:
            new |= {f"{name}_per_opponent/{title}": mean for title, mean in zip(titles, by_case, strict=True)}
        if clashes := found.keys() & new.keys():
            raise BadValue(f"The metric {name!r} would overwrite {min(clashes)!r} in the log. Rename it.")
        found |= {key: float(value) for key, value in new.items()}
    return found
