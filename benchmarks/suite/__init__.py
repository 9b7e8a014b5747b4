"""Every benchmark, as a row of one of the manual's tables. Importing a module adds its rows to `ROWS`, in order."""

import importlib

from suite.rows import ROWS

_MODULES = (
    "own_policies",
    "library_games",
    "sweeps",
    "kuhn",
    "python_policies",
    "overcooked",
    "convolutions",
    "po_overcooked",
    "predator_prey",
    "waiting",
    "scale",
    "devices",
    "pace",
    "leagues",
    "statistics",
    "studies",
    "ratings",
    "stopping",
    "search",
    "views",
)
for _name in _MODULES:
    importlib.import_module(f"suite.{_name}")

__all__ = ["ROWS"]
