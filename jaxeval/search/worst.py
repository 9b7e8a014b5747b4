"""`find_worst`: a search, a final among its best, and fresh runs of the winner."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval import Result, stats
from jaxeval._arguments import is_concrete, positive_int, runs_on_host
from jaxeval._errors import BadType, BadValue
from jaxeval._io.progress import progress_bar
from jaxeval._tracing.checks import allowing_nans
from jaxeval._tracing.programs import traced
from jaxeval.search import strategy
from jaxeval.search.found import Found

Metric: TypeAlias = str | Callable[[Result], jax.Array] | None

_MOST_PARAMETERS = 1000
_ROUNDS = 10


@allowing_nans()
def find_worst(
    key: jax.Array,
    play: Callable[[jax.Array, jax.Array], Result],
    low: ArrayLike,
    high: ArrayLike,
    *,
    metric: Metric = None,
    names: Sequence[str] | None = None,
    num_generations: int = 100,
    num_candidates: int = 64,
    num_cases: int = 4,
    progress: bool = False,
) -> Found:
    """Searches a box of parameters for the lowest mean return, and measures the winner on fresh runs.

    It is a local search: the true worst case may be worse. It compiles once, also for another `play` that differs only
    in the arrays that it closes over. It works under `jit` and `vmap`, where `cases` is padded with NaN.

    Args:
        key: the source of all randomness.
        play: maps a key and `[candidate, parameter]` values to a result with a case for each row, in one seat or
            several. It is traced. With `share_randomness=True`, far fewer runs tell the candidates apart.
        low: `[parameter]` the least values, of up to 1,000 parameters.
        high: the greatest. Either may be one number for all.
        metric: what to make lowest: None for the return, a name, or a function from a result to an array like
            `returns`. To find the highest, negate it there.
        names: of the parameters, for the table.
        num_generations: the calls of `play` that search. Twenty more pick the winner and measure the cases.
        num_candidates: the rows of each, eight or more.
        num_cases: the most distinct bad cases to return, the winner included.
        progress: shows a bar on standard error.
    """
    low, high = _box(low, high)
    num_generations = positive_int("num_generations", num_generations)
    num_candidates = positive_int("num_candidates", num_candidates, least=8)
    num_cases = min(positive_int("num_cases", num_cases), num_candidates)
    names = tuple(map(str, range(len(low)) if names is None else names))
    if len(names) != len(low):
        raise BadValue(f"names must have one entry for each of the {len(low)} parameters, got {len(names)}.")

    def placed(points: jax.Array) -> jax.Array:
        return jnp.clip((1 - points) * low[None] + points * high[None], low[None], high[None])

    def score(key: jax.Array, points: jax.Array) -> jax.Array:
        params = placed(points)
        result = play(key, params)
        return _scores(result, metric, num_candidates)

    search_key, final_key, cases_key, fresh_key = jax.random.split(key, 4)
    scorer = traced(score, search_key, jnp.zeros((num_candidates, len(low))))
    on_host = runs_on_host(key, scorer)
    if on_host:
        scorer = jax.device_put(scorer)
    evolution = strategy.evolution(num_candidates, len(low))

    def generation(state: Any, key: jax.Array) -> tuple[Any, Any]:
        points, asked = evolution.ask(jax.random.fold_in(key, 0), state)
        scores = scorer(jax.random.fold_in(key, 1), points)
        state, centre = evolution.tell(asked, scores)
        return state, (points, scores, centre)

    def play_again(points: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        return points, scorer(key, points)

    with progress_bar(num_generations + 2 * _ROUNDS, progress and on_host) as advance:
        loop = _host_loop(advance) if on_host else lambda *arguments: jax.lax.scan(*arguments)[1]
        first = evolution.start(jax.random.clone(key))  # CMA-ES draws nothing at its start.
        points, scores, centres = loop(generation, first, jax.random.split(search_key, num_generations))
        finalists = strategy.finalists(points, scores, centres)
        final = loop(play_again, finalists, jax.random.split(final_key, _ROUNDS))
        chosen, exists = strategy.winners(finalists, final, num_cases)
        if on_host and not exists[0]:
            raise BadValue(
                f"No candidate can win: {np.isnan(scores).sum():,} of the {scores.size:,} had invalid episodes or no "
                "finite score, and so had all that were played again. Narrow the bounds, or look for the cause with "
                "check_env and check_agent of jaxeval.testing."
            )
        again = loop(play_again, finalists, jax.random.split(cases_key, _ROUNDS))
    if on_host:
        chosen, exists = np.asarray(chosen)[np.asarray(exists)], np.asarray(exists)[np.asarray(exists)]
    cases = jnp.where(exists[:, None], placed(finalists)[chosen], jnp.nan)
    result = play(fresh_key, cases[:1])
    return Found(
        params=cases[0],
        result=result,
        score=result.interval(_values(result, metric)),
        cases=cases,
        case_scores=stats.mean_interval(jnp.where(exists, again[:, chosen], jnp.nan)),
        scores=scores,
        num_invalid=jnp.isnan(scores).sum(),
        low=low,
        high=high,
        names=names,
        metric="return" if metric is None else metric if isinstance(metric, str) else "metric",
    )


def _host_loop(advance: Callable[[], None]) -> Callable[..., Any]:
    """Returns the outputs of a `scan` that can be interrupted."""

    def loop(step: Callable[..., Any], carry: Any, keys: jax.Array) -> Any:
        outputs = []
        for key in keys:
            carry, output = step(carry, key)
            outputs.append(jax.device_get(output))
            advance()
        return jax.tree.map(lambda *leaves: np.stack(leaves), *outputs)

    return loop


def _box(low: Any, high: Any) -> tuple[jax.Array, jax.Array]:
    library: Any = np if all(map(is_concrete, jax.tree.leaves((low, high)))) else jnp
    low, high = (library.atleast_1d(library.asarray(one, jnp.result_type(float))) for one in (low, high))
    sizes = {len(low), len(high)} - {1} or {1}
    if max(low.ndim, high.ndim) > 1 or len(sizes) > 1 or not 0 < min(sizes) <= _MOST_PARAMETERS:
        raise BadValue(
            f"low and high must each hold one number for each of 1 to {_MOST_PARAMETERS:,} parameters, got the shapes "
            f"{low.shape} and {high.shape}."
        )
    low, high = library.broadcast_arrays(low, high)
    if library is np and len(bad := np.flatnonzero(~(np.isfinite(low) & np.isfinite(high) & (low < high)))):
        raise BadValue(
            f"low must be finite and below a finite high, but parameter {bad[0]} has {low[bad[0]]:g} and "
            f"{high[bad[0]]:g}. Swap reversed bounds, and hold a fixed parameter inside play."
        )
    return jnp.asarray(low), jnp.asarray(high)


def _scores(result: Result, metric: Metric, count: int) -> jax.Array:
    """Returns `[candidate]` means; NaN where any episode is invalid."""
    if not isinstance(result, Result):
        raise BadType(f"play must return the Result of evaluate, got {type(result).__name__}.")
    if len(result.names) != count * len(set(result.seats)) or result.switches is not None:
        raise BadValue(
            f"play must give each of the {count} rows of params a case of its own, without switching, but gave "
            f"{len(result.names)} cases. Evaluate against Pool.stacked(member), where each leaf has a row a candidate."
        )
    if (scores := result.scores(_values(result, metric))).ndim != 2:
        raise BadValue(f"metric must be one number per episode, but has the further axes {scores.shape[2:]}.")
    means = scores.reshape(-1, count).mean(0)
    is_invalid = result.scores("invalid").reshape(-1, count).any(0) | ~jnp.isfinite(means)
    return jnp.where(is_invalid, jnp.nan, means)


def _values(result: Result, metric: Metric) -> Any:
    return metric(result) if callable(metric) else metric
