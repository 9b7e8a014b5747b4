"""Index arithmetic that cuts contiguous pieces into sequences of a fixed shape."""

import jax
import jax.numpy as jnp


def pack(piece: jax.Array, valid: jax.Array, stride: int, max_pieces: int) -> tuple[jax.Array, jax.Array]:
    """Returns the rows 0, `stride`, ... of each piece of `[row]` ids, and which of those slots are used."""
    rows = jnp.arange(len(piece))
    opens = (rows == 0) | (piece != jnp.roll(piece, 1))
    starts = valid & ((rows - jax.lax.cummax(jnp.where(opens, rows, 0))) % stride == 0)
    capacity = min(len(piece), max_pieces + max(len(piece) - max_pieces, 0) // stride)
    return jnp.flatnonzero(starts, size=capacity), jnp.arange(capacity) < starts.sum()


def chop(piece: jax.Array, valid: jax.Array, length: int, max_pieces: int) -> tuple[jax.Array, jax.Array]:
    """Returns the `[sequence, length]` rows of each sequence, and where they are not padding."""
    starts, used = pack(piece, valid, length, max_pieces)
    ends = jnp.where(jnp.append(used[1:], False), jnp.roll(starts, -1), valid.sum())
    rows = starts[:, None] + jnp.arange(length)[None]
    return rows, used[:, None] & (rows < ends[:, None])
