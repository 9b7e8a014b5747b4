"""How `jaxeval train` trains on each suite."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxeval.baselines import PPO
from jaxeval.envs.po_overcooked import taste_shaping


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The settings of one suite. All kinds of agent play the same number of episodes.

    Attributes:
        ppo: the settings of training.
        agent: the kind that is trained unless another is asked for.
        width: the size of the hidden layers.
        pace: fields of a `PaceAgent` that differ from that, and from the suite's history.
        generalist: settings of `ppo` that differ for the feed-forward generalist.
        self_play: the agent plays with itself, in every seat, and not with the suite's training pool.
    """

    ppo: PPO
    agent: str = "pace"
    width: int = 64
    pace: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    generalist: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    self_play: bool = False


_SMALL_ENCODER = {"record_widths": (64, 64), "latent_widths": (64, 32)}

KUHN = Recipe(
    PPO(
        400,
        num_episodes=100,
        num_runs=8,
        num_epochs=1,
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
        num_epochs=2,
        learning_rate=2e-3,
        gae_lambda=0.9,
        entropy_weight=0.02,
        reward_scale=0.1,
        shaping=lambda step: step.metrics["shaped_reward"].sum(),
        shaping_updates=100,
    ),
    agent="generalist",
    self_play=True,
)
PO_OVERCOOKED = Recipe(
    PPO(
        1200,
        num_episodes=5,
        num_runs=12,
        num_epochs=2,
        num_minibatches=9,
        learning_rate=1.2e-3,
        discount=0.985,
        gae_lambda=0.9,
        entropy_weight=0.07,
        bonus=0.06,
        bonus_mode="max_full",
        bonus_updates=700,
        warm_up_updates=20,
        reward_scale=0.3,
        shaping=taste_shaping,
    ),
    width=128,
    pace=_SMALL_ENCODER | {"pooling": "max"},
    generalist={"shaping": None},  # It cannot remember a taste, so that reward would be mere noise.
)
PREDATOR_PREY = Recipe(
    PPO(
        420,
        num_episodes=5,
        num_runs=18,
        num_minibatches=16,
        learning_rate=1.5e-3,
        value_clip=0.2,
        entropy_weight=0.04,
        max_grad_norm=15,
        bonus=0.15,
        warm_up_updates=8,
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


def for_any_game(self_play: bool) -> Recipe:
    """Returns a starting point, which is tuned for no game."""
    return Recipe(PPO(100, num_episodes=1, num_runs=64), agent="generalist", self_play=self_play)
