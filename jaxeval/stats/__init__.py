"""Statistics on plain arrays: pure, jittable, and accurate in float32. Independent units lie along the first axis."""

from jaxeval._tracing.checks import exports_allow_nans
from jaxeval.stats.adaptation import (
    SwitchResponse,
    adaptation_curve,
    adaptation_gain,
    area_under_curve,
    episodes_to_reach,
    switch_response,
)
from jaxeval.stats.aggregates import (
    crafter_score,
    iqm,
    mean,
    median,
    optimality_gap,
    performance_profile,
    probability_of_improvement,
)
from jaxeval.stats.intervals import Interval, mean_interval
from jaxeval.stats.paired import paired_difference, paired_win_rate
from jaxeval.stats.population import br_prox, lower_tail_mean, normalized_scores, regret, worst_case
from jaxeval.stats.resampling import bootstrap
from jaxeval.stats.sequences import confidence_sequence

__all__ = [
    "Interval",
    "SwitchResponse",
    "adaptation_curve",
    "adaptation_gain",
    "area_under_curve",
    "bootstrap",
    "br_prox",
    "confidence_sequence",
    "crafter_score",
    "episodes_to_reach",
    "iqm",
    "lower_tail_mean",
    "mean",
    "mean_interval",
    "median",
    "normalized_scores",
    "optimality_gap",
    "paired_difference",
    "paired_win_rate",
    "performance_profile",
    "probability_of_improvement",
    "regret",
    "switch_response",
    "worst_case",
]

exports_allow_nans(globals())
