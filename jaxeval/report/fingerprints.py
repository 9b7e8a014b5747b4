"""Tells whether saved progress belongs to the job at hand."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def fingerprint(program: Callable[[], Any], *settings: Any) -> str:
    """Returns a digest of a JAX program and of some pytrees, which is the same in every process.

    The program shows what the pytrees hide, such as changed code and the settings inside another library's game.
    """
    leaves, structure = jax.tree.flatten(settings)
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", str(structure)).encode())
    digest.update(jax.jit(program).lower().as_text().encode())
    for leaf in leaves:
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(leaf) if is_key else leaf)
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
