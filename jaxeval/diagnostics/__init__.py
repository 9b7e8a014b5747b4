"""Figures about what an agent has learnt, as pure functions of what `evaluate` records."""

from jaxeval.diagnostics.identification import (
    IdentificationBonus,
    identification_accuracy,
    identification_bonus,
    identification_loss,
)

__all__ = ["IdentificationBonus", "identification_accuracy", "identification_bonus", "identification_loss"]
