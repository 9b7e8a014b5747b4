"""The keys that MTRL logs for a multi-task evaluation."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxeval._errors import BadValue
from jaxeval.results.result import Result
from jaxeval.stats.moments import average


def mtrl_figures(result: Result, *, episode: ArrayLike | None = None) -> dict[str, jax.Array]:
    """Returns the mean return, and success if there is such a metric, of each mode and each position in it.

    Args:
        result: of a pool whose groups are the modes and whose labels are the task ids, as `task_pool` makes it.
        episode: the count of training episodes, to log as `{mode}/episode`.
    """
    if result.returns.ndim != 3 or getattr(result.labels, "shape", None) != result.returns.shape[:1]:
        raise BadValue("mtrl_figures needs one task id for each case as labels, and no leading axes. See task_pool.")
    figures = {}
    for mode, part in result.replace(trajectory=None, history=None).by_group().items():
        if episode is not None:
            figures[f"{mode}/episode"] = jnp.asarray(episode)
        figures |= {f"{mode}/env_index_{position}": task for position, task in enumerate(part.labels)}
        for key, values in (("episode_reward", part.returns), ("success", part.metrics.get("success"))):
            if values is not None:
                means = average(values, (1, 2))
                figures[f"{mode}/{key}"] = average(means)
                figures |= {f"{mode}/{key}_env_index_{position}": mean for position, mean in enumerate(means)}
    return figures
