"""Predator-Prey-W, with the peers and pools of the PACE benchmark and scripted yardsticks."""

from jaxeval.envs.predator_prey.game import PredatorPrey
from jaxeval.envs.predator_prey.peers import compass_predator, fleeing_prey, predator, prey
from jaxeval.envs.predator_prey.pools import LABEL_SIZES, eval_pool, shuffled_labels, train_pool
from jaxeval.envs.predator_prey.world import PredatorPreyState
from jaxeval.envs.predator_prey.yardsticks import chaser, lookout, still

__all__ = [
    "LABEL_SIZES",
    "PredatorPrey",
    "PredatorPreyState",
    "chaser",
    "compass_predator",
    "eval_pool",
    "fleeing_prey",
    "lookout",
    "predator",
    "prey",
    "shuffled_labels",
    "still",
    "train_pool",
]
