"""Evaluates an agent against a population of opponents, partners or tasks in one compiled call."""

from jaxeval import ratings, report, stats
from jaxeval._errors import Refusal
from jaxeval._io.lazy import lazy_modules as _lazy_modules
from jaxeval.core.agent import Agent, Decision, RandomAgent, TimeStep
from jaxeval.core.env import Env, Outcome
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.pool import Pool
from jaxeval.core.records import Record
from jaxeval.core.spaces import Box, Discrete, MultiDiscrete
from jaxeval.core.step import Step
from jaxeval.core.switching import RandomPeriod, Schedule
from jaxeval.core.wrapper import WrappedState, Wrapper
from jaxeval.crossplay.leaderboard import Leaderboard
from jaxeval.crossplay.matrix import CrossPlay, gap_table, load_cross_play
from jaxeval.evaluation import cross_play, evaluate, prepare
from jaxeval.leagues import league
from jaxeval.prepared import Evaluation
from jaxeval.replaying import replay
from jaxeval.results.comparison import Comparison, compare
from jaxeval.results.gaps import Gap
from jaxeval.results.joining import concatenate, stack
from jaxeval.results.protocol import Stopping
from jaxeval.results.result import Result, load_result
from jaxeval.stopping import compare_until, evaluate_until
from jaxeval.studies.cells import Published
from jaxeval.studies.comparison import StudyComparison
from jaxeval.studies.loading import load_study
from jaxeval.studies.study import Study

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "Box",
    "Comparison",
    "CrossPlay",
    "Decision",
    "Discrete",
    "Env",
    "Evaluation",
    "Gap",
    "History",
    "HistorySpec",
    "Leaderboard",
    "MultiDiscrete",
    "Outcome",
    "Pool",
    "Published",
    "RandomAgent",
    "RandomPeriod",
    "Record",
    "Refusal",
    "Result",
    "Schedule",
    "Step",
    "Stopping",
    "Study",
    "StudyComparison",
    "TimeStep",
    "WrappedState",
    "Wrapper",
    "compare",
    "compare_until",
    "concatenate",
    "cross_play",
    "evaluate",
    "evaluate_until",
    "gap_table",
    "league",
    "load_cross_play",
    "load_result",
    "load_study",
    "prepare",
    "ratings",
    "replay",
    "report",
    "stack",
    "stats",
]

__getattr__, __dir__ = _lazy_modules(
    __name__,
    "adapters",
    "baselines",
    "cli",
    "diagnostics",
    "envs",
    "profiling",
    "search",
    "testing",
    "trajectory",
    "wrappers",
)
