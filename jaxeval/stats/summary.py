"""The figures that PACE (Ma et al., 2024) reports for a test."""

import functools

import jax
import jax.numpy as jnp

from jaxeval._errors import BadValue
from jaxeval.stats.moments import as_float, deviation, rough_centre, running_mean

_KEYS = ("{}", "{}_per_opponent", "cur_{}", "cumul_{}")
_VALUES_AT_A_TIME = 2**22  # XLA stores the differences that it sums, which would triple the memory of a result.


def summarize(returns: jax.Array, metrics: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Reduces `[..., case, run, episode]` returns, and metrics that may have further axes, to a flat dict."""
    summary = {"num_runs": jnp.full(returns.shape[:-3], returns.shape[-2])}
    for name, values in [("reward", returns), *metrics.items()]:
        for pattern, (mean, std) in zip(_KEYS, _figures(values, returns.ndim - 3), strict=True):
            key = pattern.format(name)
            if clashes := summary.keys() & {key, f"{key}_std"}:
                raise BadValue(f"The metric {name!r} would overwrite {min(clashes)!r} in the summary. Rename it.")
            summary |= {key: mean, f"{key}_std": std}
    return summary


@functools.partial(jax.jit, static_argnames="num_leading")
def _figures(values: jax.Array, num_leading: int) -> list[tuple[jax.Array, jax.Array]]:
    """Returns the mean and the deviation over runs for each of `_KEYS`."""
    if num_leading:
        return jax.vmap(functools.partial(_figures, num_leading=num_leading - 1))(values)
    values, num_runs = as_float(values), values.shape[1]
    # Each figure is a centre plus `[run, ...]` offsets from it, which keep their digits.
    reduced_axes = (0, 1, 2), (1, 2), (0, 1)
    centres = [rough_centre(values, axes) for axes in reduced_axes]

    def offsets_of(run: jax.Array) -> list[jax.Array]:
        one_run = values[:, run, None]
        return [jnp.mean(one_run - centre, axes) for centre, axes in zip(centres, reduced_axes, strict=True)]

    runs_at_a_time = min(num_runs, 1 + _VALUES_AT_A_TIME * num_runs // max(values.size, 1))
    offsets = jax.lax.map(offsets_of, jnp.arange(num_runs), batch_size=runs_at_a_time)
    parts = list(zip(map(jnp.squeeze, centres, reduced_axes), offsets, strict=True))
    parts.append((running_mean(parts[-1][0], 0), running_mean(parts[-1][1], 1)))
    return [(centre + jnp.mean(offset, 0), deviation(offset)) for centre, offset in parts]
