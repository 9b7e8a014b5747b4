"""Reference agents, the PPO that trains them, and trained weights."""

from jaxeval.baselines.embedding import EmbeddingAgent
from jaxeval.baselines.files import human_proxy, load_agent, origin_of, pretrained, save_agent
from jaxeval.baselines.generalists import Generalist, RecurrentGeneralist
from jaxeval.baselines.pace import PaceAgent
from jaxeval.baselines.ppo import PPO
from jaxeval.baselines.responses import BestResponses, best_responses
from jaxeval.baselines.training import Trained, train

__all__ = [
    "PPO",
    "BestResponses",
    "EmbeddingAgent",
    "Generalist",
    "PaceAgent",
    "RecurrentGeneralist",
    "Trained",
    "best_responses",
    "human_proxy",
    "load_agent",
    "origin_of",
    "pretrained",
    "save_agent",
    "train",
]
