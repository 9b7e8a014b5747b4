"""Figures about what an agent has learnt, as pure functions of what `evaluate` records."""

from jaxeval._tracing.checks import exports_allow_nans
from jaxeval.diagnostics.embedding import EmbeddingEpisodes, EmbeddingFigures, embedding_figures, inference_windows
from jaxeval.diagnostics.fit import explained_variance, rrse
from jaxeval.diagnostics.identification import (
    IdentificationBonus,
    identification_accuracy,
    identification_bonus,
    identification_loss,
)
from jaxeval.diagnostics.modes import mtrl_figures

__all__ = [
    "EmbeddingEpisodes",
    "EmbeddingFigures",
    "IdentificationBonus",
    "embedding_figures",
    "explained_variance",
    "identification_accuracy",
    "identification_bonus",
    "identification_loss",
    "inference_windows",
    "mtrl_figures",
    "rrse",
]

exports_allow_nans(globals())
