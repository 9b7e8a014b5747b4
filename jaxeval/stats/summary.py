"""The figures that PACE (Ma et al., 2024) reports for a test."""

import functools

import jax
import jax.numpy as jnp

from jaxeval.stats.moments import as_float, deviation, rough_centre, running_mean

_KEYS = ("{}", "{}_per_opponent", "cur_{}", "cumul_{}")


def summarize(returns: jax.Array, metrics: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Reduces `[..., case, run, episode]` returns, and metrics that may have further axes, to a flat dict."""
    summary = {"num_runs": jnp.full(returns.shape[:-3], returns.shape[-2])}
    for name, values in [("reward", returns), *metrics.items()]:
        for pattern, (mean, std) in zip(_KEYS, _figures(values, returns.ndim - 3), strict=True):
            key = pattern.format(name)
            if clashes := summary.keys() & {key, f"{key}_std"}:
                raise ValueError(f"The metric {name!r} would overwrite {min(clashes)!r} in the summary. Rename it.")
            summary |= {key: mean, f"{key}_std": std}
    return summary


@jax.jit(static_argnames="num_leading")
def _figures(values: jax.Array, num_leading: int) -> list[tuple[jax.Array, jax.Array]]:
    """Returns the mean and the deviation over runs for each of `_KEYS`."""
    if num_leading:
        return jax.vmap(functools.partial(_figures, num_leading=num_leading - 1))(values)
    by_run = jnp.swapaxes(as_float(values), 0, 1)  # [run, case, episode, ...]

    def split(axes: tuple[int, ...]) -> tuple[jax.Array, jax.Array]:
        """Averages over `axes`, into a centre and the `[run, ...]` offsets from it, which keep their digits."""
        centre = rough_centre(by_run, (0, *axes))
        return jnp.squeeze(centre, (0, *axes)), jnp.mean(by_run - centre, axes)

    overall, per_case, (centres, offsets) = split((1, 2)), split((2,)), split((1,))
    parts = overall, per_case, (centres, offsets), (running_mean(centres, 0), running_mean(offsets, 1))
    return [(centre + jnp.mean(offset, 0), deviation(offset)) for centre, offset in parts]
