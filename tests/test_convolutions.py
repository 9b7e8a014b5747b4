"""A program's convolutions give what XLA's own give, however they are computed."""

import functools

import jax
import numpy as np
import pytest

from jaxeval._tracing.programs import traced

pytestmark = pytest.mark.oldest
FLAX, TORCH = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")


@pytest.mark.parametrize(
    ("board", "kernel", "axes", "strides", "padding", "further", "is_rewritten"),
    [
        ((1, 5, 4, 3), (5, 5, 3, 2), FLAX, (1, 1), "SAME", {}, True),
        ((2, 3, 5, 4), (6, 3, 2, 3), TORCH, (2, 1), "VALID", {}, True),
        ((5, 2, 3, 4), (2, 6, 3, 3), ("HNCW", "WOHI", "CWNH"), (1, 3), ((2, 0), (-1, 3)), {}, True),
        ((1, 9, 3), (4, 3, 2), ("NWC", "WIO", "NWC"), (2,), "SAME", {}, True),
        ((1, 5, 4, 3), (3, 3, 3, 2), FLAX, (1, 1), "SAME", {"rhs_dilation": (2, 2)}, False),
        ((1, 5, 4, 4), (3, 3, 2, 2), FLAX, (1, 1), "SAME", {"feature_group_count": 2}, False),
        ((1, 6, 7, 3), (3, 3, 3, 2), FLAX, (1, 1), "SAME", {}, False),
    ],
)
def test_values_and_gradients(board, kernel, axes, strides, padding, further, is_rewritten):
    convolve = functools.partial(
        jax.lax.conv_general_dilated, window_strides=strides, padding=padding, dimension_numbers=axes, **further
    )
    # Sums of small whole numbers are exact in any order.
    boards, kernels = (np.float32(np.random.default_rng(0).integers(-4, 5, (2, *shape))) for shape in (board, kernel))
    program = traced(convolve, boards[0], kernels[0])

    def with_gradient(function):
        def of_one(board, kernel):
            return function(board, kernel), jax.grad(lambda kernel: (function(board, kernel) ** 2).sum())(kernel)

        return jax.jit(jax.vmap(of_one))(boards, kernels)

    jax.tree.map(np.testing.assert_array_equal, with_gradient(program), with_gradient(convolve))
    lowered = jax.jit(lambda *given: program(*given)).trace(boards[0], kernels[0]).lower(lowering_platforms=("cpu",))
    assert ("dot_general" in lowered.as_text()) == is_rewritten
