"""Which points to try, and which of them win. Points are `[..., parameter]` in the unit box, and NaN is invalid."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval._tracing.checks import without_checks

_APART = 0.25  # Two points are distinct if they differ by this much, as a root mean square over the parameters.
_CLEARLY = 3.0  # In standard errors.


class Evolution:
    """CMA-ES (Hansen and Ostermeier, 2001) on a space that is folded into the box."""

    def __init__(self, num_candidates: int, num_parameters: int) -> None:
        with jax.ensure_compile_time_eval(), without_checks():
            from evosax.algorithms import CMA_ES  # Importing it starts a backend.

            self._strategy = CMA_ES(num_candidates, jnp.zeros(num_parameters))

    @property
    def _settings(self) -> Any:
        return self._strategy.default_params.replace(std_init=jnp.asarray(0.3), std_min=1e-4, std_max=1.0)

    @functools.partial(jax.jit, static_argnums=0)
    def start(self, key: jax.Array) -> Any:
        with without_checks():
            state = self._strategy.init(key, self._strategy.solution + 0.5, self._settings)
        return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)  # Weak types would compile a second time.

    @functools.partial(jax.jit, static_argnums=0)
    def ask(self, key: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        """Returns a generation's points, and what `tell` needs of them."""
        with without_checks():
            unfolded, state = self._strategy.ask(jax.random.clone(key), state, self._settings)
        # Mirrored back, or points on both sides of a face would average to that face and hold the search there.
        unfolded = 1 - jnp.abs(unfolded % 2 - 1)
        return _folded(unfolded), (key, unfolded, state)

    @functools.partial(jax.jit, static_argnums=0)
    def tell(self, asked: Any, scores: jax.Array) -> tuple[Any, jax.Array]:
        """Returns the new state, and its centre."""
        key, unfolded, before = asked
        scores = _last_if_invalid(scores)
        with without_checks():
            after, _ = self._strategy.tell(key, unfolded, scores, before, self._settings)
        is_sound = jnp.isfinite(after.mean.sum() + after.std + after.C.sum())  # A search that has converged stays put.
        state = jax.tree.map(lambda new, old: jnp.where(is_sound, new, old), after, before)
        return state, _folded(state.mean)


evolution = functools.lru_cache(16)(Evolution)


@jax.jit
def finalists(points: jax.Array, scores: jax.Array, centres: jax.Array) -> jax.Array:
    """Returns one generation's worth of all `[generation, candidate]` points, and of the `[generation]` centres.

    The first is the median of the later centres. The noise of single generations cancels out in it, and where a slope
    is so slight that the centre swings from face to face, it lands on the face that won more often.
    """
    num_generations, count, size = points.shape
    scores = _last_if_invalid(scores)
    late = jnp.median(centres[num_generations // 3 :], 0)
    leaders = points[jnp.arange(num_generations), scores.argmin(1)][::-1][: count // 4]
    varied, _ = _distinct(points.reshape(-1, size), scores.ravel(), count - 2 - len(leaders))
    return jnp.vstack([late, centres[-1], leaders, points.reshape(-1, size)[varied]])


@functools.partial(jax.jit, static_argnames="count")
def winners(points: jax.Array, scores: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """From `[round, finalist]` scores, returns the `[count]` indices of distinct finalists, and which of them exist.

    The first finalist wins unless another is clearly lower: among near equals, the lowest is merely the luckiest.
    """
    means, gaps = _last_if_invalid(scores.mean(0)), scores - scores[:, :1]
    is_lower = gaps.mean(0) < -_CLEARLY * gaps.std(0, ddof=1) / jnp.sqrt(len(scores))
    may_win = is_lower | (jnp.arange(len(means)) == 0) | jnp.isinf(means[0])
    winner = jnp.where(may_win, means, jnp.inf).argmin()
    return _distinct(points, means.at[winner].set(jnp.where(jnp.isinf(means[winner]), jnp.inf, -jnp.inf)), count)


def _distinct(points: jax.Array, scores: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    def pick(left: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        lowest = left.argmin()
        is_near = jnp.mean(jnp.square(points - points[lowest][None]), -1) < _APART**2
        return jnp.where(is_near, jnp.inf, left), (lowest, left[lowest] < jnp.inf)

    return jax.lax.scan(pick, scores, length=count)[1]


def _folded(unfolded: jax.Array) -> jax.Array:
    """Worst cases often lie on a face. A cosine makes each face a smooth valley, and overshooting lands right on it."""
    return jnp.clip(0.5 - 0.55 * jnp.cos(jnp.pi * unfolded), 0, 1)


def _last_if_invalid(scores: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(scores), scores, jnp.inf)
