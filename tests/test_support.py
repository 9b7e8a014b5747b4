"""The tests' own instruments can show a fault."""

import jax
import numpy as np
import pytest

from tests.support import compilations


@pytest.mark.oldest
def test_compilations_are_counted():
    program = jax.jit(lambda x: x + 1)
    for expected in (1, 0):
        with compilations() as compiled:
            program(np.float32(1))
        assert len(compiled) == expected
