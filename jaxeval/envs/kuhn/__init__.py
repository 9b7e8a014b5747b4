"""Kuhn poker, with the opponents of the PACE benchmark and exact yardsticks."""

from jaxeval.envs.kuhn.bayesian import BayesianAgent
from jaxeval.envs.kuhn.game import KuhnPoker, KuhnState
from jaxeval.envs.kuhn.strategies import Strategy, eval_pool, nash, opponent, train_pool, uniform
from jaxeval.envs.kuhn.values import best_fixed, best_response, best_response_value, expected_return, exploitability

__all__ = [
    "BayesianAgent",
    "KuhnPoker",
    "KuhnState",
    "Strategy",
    "best_fixed",
    "best_response",
    "best_response_value",
    "eval_pool",
    "expected_return",
    "exploitability",
    "nash",
    "opponent",
    "train_pool",
    "uniform",
]
