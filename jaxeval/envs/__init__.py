"""Games, each with its scripted players and pools."""

from jaxeval._io.lazy import lazy_modules as _lazy_modules

__getattr__, __dir__ = _lazy_modules(
    __name__, "kuhn", "overcooked", "po_overcooked", "point", "predator_prey", "rotated_point", "tasks", "visits"
)
