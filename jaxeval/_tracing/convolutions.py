"""On a CPU, convolutions over a small board run as one matrix product over its patches (im2col).

XLA's own are up to eight times as slow there if the kernel is larger than the board, and up to three times if each case
has its own weights. The sums are the same, in another order.
"""

import functools
import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._tracing.signatures import shape_of

_MOST_CELLS = 25  # On larger boards, copying the patches costs more than it gains. Rows: "checkpoint".


def with_fast_convolutions(jaxpr: Any) -> Any:
    if not any(map(_is_on_a_small_board, jaxpr.eqns)):
        return jaxpr
    return jaxpr.replace(eqns=[_replaced(step) if _is_on_a_small_board(step) else step for step in jaxpr.eqns])


def _is_on_a_small_board(step: Any) -> bool:
    if step.primitive is not jax.lax.conv_general_dilated_p:
        return False
    options, (board, kernel) = step.params, (one.aval.shape for one in step.invars)
    groups = options["feature_group_count"], options["batch_group_count"]
    is_plain = {*groups, *options["lhs_dilation"], *options["rhs_dilation"]} == {1} and step.outvars[0].aval.size > 0
    num_cells = math.prod(board[axis] for axis in options["dimension_numbers"].lhs_spec[2:])
    kernel_cells = math.prod(kernel[axis] for axis in options["dimension_numbers"].rhs_spec[2:])
    return is_plain and num_cells <= _MOST_CELLS and kernel_cells > 1


def _replaced(step: Any) -> Any:
    ways = {
        "cpu": functools.partial(_over_patches, step),
        "default": functools.partial(step.primitive.bind, **step.params),
    }
    either = jax.jit(lambda board, kernel: jax.lax.platform_dependent(board, kernel, **ways))
    (call,) = jax.make_jaxpr(either)(*(shape_of(one.aval) for one in step.invars)).eqns
    return call.replace(invars=step.invars, outvars=step.outvars)


def _over_patches(step: Any, board: jax.Array, kernel: jax.Array) -> jax.Array:
    options, result = step.params, step.outvars[0].aval
    (batch, channel, *cells), (filters, kernel_channel, *kernel_cells), result_axes = options["dimension_numbers"]
    padding = [(0, 0, 0), *((low, high, 0) for low, high in options["padding"]), (0, 0, 0)]
    board = jax.lax.pad(board.transpose(batch, *cells, channel), jnp.zeros((), board.dtype), padding)
    kernel = kernel.transpose(*kernel_cells, kernel_channel, filters)
    windows = [
        [slice(offset, offset + stride * (result.shape[axis] - 1) + 1, stride) for offset in range(size)]
        for size, stride, axis in zip(kernel.shape[:-2], options["window_strides"], result_axes[2:], strict=True)
    ]
    patches = jnp.concatenate([board[:, *window] for window in itertools.product(*windows)], -1)
    matrix = kernel.reshape(-1, kernel.shape[-1])
    product = jnp.dot(patches, matrix, precision=options["precision"], preferred_element_type=result.dtype)
    return jnp.moveaxis(product, -1, 1).transpose(*np.argsort(result_axes))
