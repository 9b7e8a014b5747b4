"""How `jaxeval train` trains on each suite."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxeval.baselines import PPO


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of one suite. All kinds of agent get the same, and so about the same number of steps.

    Attributes:
        ppo: the settings of training.
        agent: the kind that is trained unless another is asked for.
        width: the size of the hidden layers.
        pace: fields of a `PaceAgent` that differ from that, and from the suite's history.
        self_play: the agent plays with itself, in every seat, and not with the suite's training pool.
    """

    ppo: PPO
    agent: str = "pace"
    width: int = 64
    pace: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    self_play: bool = False


_SMALL_ENCODER = {"record_widths": (64, 64), "latent_widths": (64, 32)}

KUHN = Recipe(
    PPO(
        400,
        num_episodes=100,
        num_runs=8,
        epochs=1,
        learning_rate=3e-3,
        discount=0.9,
        gae_lambda=0.3,
        entropy_weight=0.15,
        bonus=0.1,
        bonus_updates=260,
        warm_up_updates=10,
    )
)
OVERCOOKED = Recipe(
    PPO(
        150,
        num_episodes=1,
        num_runs=16,
        epochs=2,
        learning_rate=2e-3,
        gae_lambda=0.9,
        entropy_weight=0.02,
        reward_scale=0.1,
        shaping_metric="shaped_reward",
        shaping_updates=100,
    ),
    agent="generalist",
    self_play=True,
)
PO_OVERCOOKED = Recipe(
    PPO(
        416,
        num_episodes=5,
        num_runs=20,
        minibatches=18,
        bonus=0.2,
        bonus_mode="max_full",
        bonus_updates=347,
        warm_up_updates=14,
        anneal=False,
        value_clip=0.2,
        entropy_weight=0.03,
        max_grad_norm=15,
    ),
    width=128,
)
PREDATOR_PREY = Recipe(
    PPO(
        800,
        num_episodes=5,
        num_runs=6,
        epochs=1,
        minibatches=12,
        learning_rate=2e-3,
        gae_lambda=0.92,
        entropy_weight=0.04,
        bonus=0.1,
        bonus_updates=600,
        warm_up_updates=20,
        reward_scale=0.5,
    ),
    width=128,
    pace=_SMALL_ENCODER,
)
POINT = Recipe(
    PPO(200, num_episodes=1, num_runs=16, learning_rate=3e-3, gae_lambda=0.9, entropy_weight=0, reward_scale=0.02),
    agent="embedding",
    width=32,
)
ROTATED_POINT = Recipe(PPO(100, num_episodes=1, num_runs=64))
