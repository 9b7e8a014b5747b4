"""Figures about what an agent has learnt and how its partners differ, from what `evaluate` records."""

from jaxeval._tracing.checks import exports_allow_nans
from jaxeval.diagnostics.diversity import diversity, most_varied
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
    "diversity",
    "embedding_figures",
    "explained_variance",
    "identification_accuracy",
    "identification_bonus",
    "identification_loss",
    "inference_windows",
    "most_varied",
    "mtrl_figures",
    "rrse",
]

exports_allow_nans(globals())
