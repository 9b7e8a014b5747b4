"""The accounting of the breakdown, with a clock that charges each phase a known price."""

import numpy as np
import pytest

from jaxeval import profiling
from tests.fakes import Constant, Echo
from tests.support import KEY


def test_each_phase_is_scaled_by_how_often_it_runs(monkeypatch):
    class SecondSeatMovesOnce(Echo):
        def to_move(self, state):
            return (state == 0) | np.array([True, False])

    def priced(function):
        function()
        if not hasattr(function, "args"):
            return 1e6
        *_, repeats, phase, _ = function.args
        return 7 + repeats * {"reset": 1, "step": 10, "observe": 100, "act": 1000}[phase]

    monkeypatch.setattr(profiling, "_seconds", priced)
    options = {"num_episodes": 5, "num_runs": 4, "batch_size": 2, "seat": 1}
    timing = profiling.time_phases(KEY, SecondSeatMovesOnce(), Constant(), Constant(), **options)
    episodes = 2 * 5  # Two chunks.
    parts = timing.environment, timing.observation, timing.policy, timing.opponents
    assert parts == pytest.approx((31 * episodes, 400 * episodes, 1000 * episodes, 3000 * episodes))
    assert timing.bookkeeping == pytest.approx(1e6 - sum(parts))
