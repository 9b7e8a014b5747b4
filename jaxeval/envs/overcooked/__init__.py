"""The game of Overcooked-AI, with its players, kitchens and files."""

from jaxeval.envs.overcooked.cook import Cook, eval_pool, train_pool
from jaxeval.envs.overcooked.game import Overcooked
from jaxeval.envs.overcooked.generator import generate
from jaxeval.envs.overcooked.greedy import GreedyHuman
from jaxeval.envs.overcooked.human_trials import cloning_data, read_human_trials
from jaxeval.envs.overcooked.layouts import LAYOUTS
from jaxeval.envs.overcooked.players import fixed_plan, mixture, random_player, still
from jaxeval.envs.overcooked.state import OvercookedState
from jaxeval.envs.overcooked.state_dicts import state_to_dict
from jaxeval.envs.overcooked.trajectories import Trajectory
from jaxeval.envs.overcooked.trajectory_files import read_trajectories, write_trajectories

__all__ = [
    "LAYOUTS",
    "Cook",
    "GreedyHuman",
    "Overcooked",
    "OvercookedState",
    "Trajectory",
    "cloning_data",
    "eval_pool",
    "fixed_plan",
    "generate",
    "mixture",
    "random_player",
    "read_human_trials",
    "read_trajectories",
    "state_to_dict",
    "still",
    "train_pool",
    "write_trajectories",
]
