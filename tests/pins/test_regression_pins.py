"""A key gives what it gave in the first release. A failure here is a broken promise: never store new values for it."""

import numpy as np
import pytest

from tests.pins.samples import SAMPLES, stored


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.oldest] * (index % 3 == 0))
        for index, name in enumerate(sorted(SAMPLES.keys() | stored().keys()))
    ],
)
def test_regression_pin(name):
    found, pinned = SAMPLES[name](), stored()[name]
    assert found.keys() == pinned.keys()
    for field, values in pinned.items():
        np.testing.assert_allclose(np.asarray(found[field], float), values, rtol=1e-5, atol=1e-5, err_msg=field)
