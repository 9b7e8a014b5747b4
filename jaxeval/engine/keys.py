"""Where every random key comes from.

A key depends on the root key, the case, the run, a purpose, the episode and the step, and on nothing else. So batches
do not matter, more runs or episodes extend the same sample, and two agents have common random numbers.

The first four are hashed with `fold_in`, once per run, into the key of a stream. The episode and the step are then
counters in the two words of that key. Threefry and Philox are built to give independent draws for keys that count up
(Salmon et al., 2011), and hashing twice more per draw would cost a small game a third of its speed.
"""

import enum
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval._errors import BadType, BadValue
from jaxeval._random import fold_in

_COUNTER_BASED = ("threefry2x32", "philox4x32")

Streams: TypeAlias = dict[int, jax.Array]


class Purpose(enum.Enum):
    """What a key is for. The value is the number of its stream in seat 0, and the stride from one seat to the next.

    Users' results hang on these numbers, so none may change. Those from 0 to 2**31 are taken: give a new purpose a
    range of its own above them.
    """

    RESET = 0, 0
    STEP = 1, 0
    SWITCH = 2, 0
    INIT = 3, 5
    ACT = 4, 5

    def stream(self, seat: int) -> int:
        first, stride = self.value
        return first + stride * seat


def root_key(key: Any) -> jax.Array:
    """Returns one random key of any type, legacy included, as a typed key of a counter-based generator."""
    dtype = getattr(key, "dtype", None)
    if dtype == jnp.uint32 and key.ndim > 0:
        key = jax.random.wrap_key_data(key)
    elif dtype is None or not jnp.issubdtype(dtype, jax.dtypes.prng_key):
        raise BadType(f"key must be a JAX random key, got {key!r}. Make one from a seed with jax.random.key(seed).")
    if key.shape:
        raise BadValue(f"key must be one key, got an array of them with shape {key.shape}. Map over it with vmap.")
    if jax.random.key_impl(key) in _COUNTER_BASED:
        return key
    # This includes rbg, which under vmap draws a whole batch from its first key and would tie results to batches.
    # For the same reason, the caller's own vmap has to seed from one key at a time.
    seed = jax.custom_batching.sequential_vmap(lambda key: jax.random.bits(key, (2,), jnp.uint32))
    return jax.random.wrap_key_data(seed(key), impl=_COUNTER_BASED[0])


def streams_of(root: jax.Array, case: ArrayLike | None, run: ArrayLike, num_players: int) -> Streams:
    """Returns the streams of a run by number; the compiler drops unused ones. A `case` of None is shared by all."""
    key = fold_in(root if case is None else fold_in(root, case), run)
    numbers = sorted({purpose.stream(seat) for purpose in Purpose for seat in range(num_players)})
    return {number: fold_in(key, np.uint32(number)) for number in numbers}


def key_for(streams: Streams, purpose: Purpose, episode: ArrayLike, step: ArrayLike = 0, *, seat: int = 0) -> jax.Array:
    stream, counters = streams[purpose.stream(seat)], jnp.array([episode, step]).astype(jnp.uint32)
    return jax.random.wrap_key_data(jax.random.key_data(stream) ^ counters, impl=jax.random.key_impl(stream))
