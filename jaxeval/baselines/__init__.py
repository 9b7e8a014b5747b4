"""Reference agents, the PPO that trains them, and trained weights."""

from jaxeval.baselines.embedding import EmbeddingAgent
from jaxeval.baselines.files import load_agent, origin_of, pretrained, save_agent
from jaxeval.baselines.generalists import Generalist, RecurrentGeneralist
from jaxeval.baselines.pace import PaceAgent
from jaxeval.baselines.ppo import PPO
from jaxeval.baselines.training import Trained, train

__all__ = [
    "PPO",
    "EmbeddingAgent",
    "Generalist",
    "PaceAgent",
    "RecurrentGeneralist",
    "Trained",
    "load_agent",
    "origin_of",
    "pretrained",
    "save_agent",
    "train",
]
