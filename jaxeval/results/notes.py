"""The notes under a table that say which episodes were cut short, spoilt or without a number."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxeval.results.layout import Layout

_MOST_METRICS = 3


def episode_notes(layout: Layout, truncated: Any, invalid: Any, metrics: Mapping[str, Any]) -> list[str]:
    """Takes the arrays of a result. They are counted on the host, where a total cannot overflow."""
    invalid, notes = np.asarray(invalid), []

    def share(flags: Any) -> str:
        return f"{np.count_nonzero(flags):,} of {invalid.size:,} episodes"

    def first(flags: np.ndarray) -> str:
        *leading, case, run, episode = np.unravel_index(flags.argmax(), flags.shape)
        outer, name = "".join(map("{} {}, ".format, layout.axes, leading)), layout.cases.case_names[case]
        return f"The first is {outer}case {case} ({layout.cases.noun} {name}), run {run}, episode {episode}"

    if (truncated := np.asarray(truncated)).any():
        notes.append(f"{share(truncated)} were truncated, and count as they stood.")
    if invalid.any():
        notes.append(
            f"Invalid: {share(invalid)} had an illegal action or a non-finite reward, and make their means NaN. "
            f"{first(invalid)}; result.invalid marks them all."
        )
    unexplained = [
        f"Not finite: the metric {name!r} is NaN or infinite in {share(bad)} that were valid. {first(bad)}."
        for name, values in metrics.items()
        if (bad := ~invalid & ~np.isfinite(np.asarray(values)).reshape(*invalid.shape, -1).all(-1)).any()
    ]
    if len(unexplained) > _MOST_METRICS:
        unexplained[_MOST_METRICS:] = [f"So are {len(unexplained) - _MOST_METRICS:,} more metrics."]
    return notes + unexplained
