"""A trimmed mean in linear time. On a CPU, sorting takes tens of times as long."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval.stats.moments import average

_FEW_VALUES = 64
_EXACT_COUNTS = 2**24  # Selection counts in float32, where sums are fastest.


def trimmed_mean(values: jax.Array, cut: int) -> jax.Array:
    """Returns the mean of `[value, ...]` floats without the lowest and the highest `cut`. NaN counts as extreme."""

    def by_sorting(values: jax.Array) -> jax.Array:
        return average(jnp.sort(values, 0)[cut : len(values) - cut], 0)

    def by_selection(values: jax.Array) -> jax.Array:
        columns = jax.vmap(lambda column: _trimmed_by_selection(column, cut), 1)(values.reshape(len(values), -1))
        return columns.reshape(values.shape[1:])

    if not _FEW_VALUES < len(values) <= _EXACT_COUNTS:
        return by_sorting(values)
    return jax.lax.platform_dependent(values, cpu=by_selection, default=by_sorting)


def _trimmed_by_selection(values: jax.Array, cut: int) -> jax.Array:
    codes, end = _ordered_codes(values), len(values) - cut
    low, high = _select(codes, (cut, end - 1))

    def share_kept(code: jax.Array) -> jax.Array:
        """Equal values on a boundary share what is kept of them."""
        start, stop = (_count(flags).astype(values.dtype) for flags in (codes < code, codes <= code))
        return (jnp.minimum(stop, end) - jnp.maximum(start, cut)) / (stop - start)

    weights = jnp.where(codes == low, share_kept(low), jnp.where(codes == high, share_kept(high), 1))
    is_kept = (low <= codes) & (codes <= high)

    def mean_from(centre: jax.Array | float) -> jax.Array:
        return centre + jnp.where(is_kept, weights * (values - centre), 0).sum() / (end - cut)

    # As in `average`, a second pass restores the digits that a large offset costs.
    return mean_from(jnp.nan_to_num(jax.lax.stop_gradient(mean_from(0.0)), posinf=0, neginf=0))


def _ordered_codes(values: jax.Array) -> jax.Array:
    """Returns unsigned integers in the order of the floats."""
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values), np.dtype(f"u{values.dtype.itemsize}"))
    sign = bits.dtype.type(1 << 8 * bits.dtype.itemsize - 1)
    return jnp.where(bits >= sign, ~bits, bits | sign)


def _select(codes: jax.Array, ranks: tuple[int, ...]) -> tuple[jax.Array, ...]:
    """Returns the codes that a sort would put at `ranks`, settling one bit at a time from the highest."""

    def settle(found: tuple[jax.Array, ...], bit: jax.Array) -> tuple[tuple[jax.Array, ...], None]:
        pairs = zip(found, ranks, strict=True)
        return tuple(jnp.where(_count(codes < code | bit) <= rank, code | bit, code) for code, rank in pairs), None

    bits = jnp.asarray(np.array([1 << place for place in reversed(range(8 * codes.dtype.itemsize))], codes.dtype))
    return jax.lax.scan(settle, (jnp.zeros_like(codes[0]),) * len(ranks), bits)[0]


def _count(flags: jax.Array) -> jax.Array:
    return flags.astype(jnp.float32) @ jnp.ones(len(flags), jnp.float32)
