"""Tables, plots, viewers and files for other tools."""

from jaxeval._io.table import Table
from jaxeval._tracing.checks import exports_allow_nans
from jaxeval.report.heat_maps import plot_cross_play
from jaxeval.report.marl_eval import save_marl_eval
from jaxeval.report.page import save_html
from jaxeval.report.plots import (
    plot_adaptation,
    plot_cases,
    plot_latents,
    plot_profiles,
    plot_ratings,
    plot_sweep,
)
from jaxeval.report.study_plots import plot_aggregates, plot_improvement, plot_learning
from jaxeval.report.viewer import save_gif, save_svg, step_through

__all__ = [
    "Table",
    "plot_adaptation",
    "plot_aggregates",
    "plot_cases",
    "plot_cross_play",
    "plot_improvement",
    "plot_latents",
    "plot_learning",
    "plot_profiles",
    "plot_ratings",
    "plot_sweep",
    "save_gif",
    "save_html",
    "save_marl_eval",
    "save_svg",
    "step_through",
]

exports_allow_nans(globals())
