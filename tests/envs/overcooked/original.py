"""The `overcooked-ai` package, made to run on NumPy 2."""

import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

with warnings.catch_warnings(action="ignore"), mock.patch.object(np, "Inf", np.inf, create=True):
    mdp = pytest.importorskip("overcooked_ai_py.mdp.overcooked_mdp")
    from overcooked_ai_py.agents import agent, benchmarking
    from overcooked_ai_py.mdp import actions, layout_generator
    from overcooked_ai_py.planning import planners

ACTIONS = actions.Action.INDEX_TO_ACTION
HUMAN_DATA = Path(mdp.__file__).parents[1] / "data" / "human_data"

__all__ = ["ACTIONS", "HUMAN_DATA", "agent", "benchmarking", "layout_generator", "mdp", "planners"]
