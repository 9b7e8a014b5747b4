"""The settings of training."""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

import jax

from jaxeval import Step

_BonusMode: TypeAlias = Literal["full", "diff", "max_full", "max_diff"]
_SCHEDULES = ("bonus_updates", "shaping_updates")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PPO:
    """The settings of training. A run is one meta-episode: value flows across its episodes, and ends with the last.

    Attributes:
        num_updates: the rounds of collecting and descending.
        num_episodes: the episodes of a run.
        num_runs: the runs of each case in an update.
        num_epochs: the passes over those runs.
        num_minibatches: the steps of a pass. Each takes whole runs.
        learning_rate: Adam's, at first.
        anneal: whether it and the weight of the entropy fall linearly to 0.
        discount: per decision.
        gae_lambda: the decay of the advantage.
        clip: the limit on the change of the probability ratio.
        value_clip: likewise, of the value.
        value_weight: the weight of the critic's loss.
        entropy_weight: the weight of the entropy bonus.
        identification_weight: the weight of the loss for guessing the pool's labels, if the agent guesses.
        max_grad_norm: the limit on the global norm of the gradient.
        bonus: the coefficient of the identification reward, at first. Like the next three, only if the agent guesses.
        bonus_mode: as for `diagnostics.identification_bonus`.
        bonus_updates: the updates over which that coefficient falls to 0; by default, all.
        warm_up_updates: the first updates, which train only the encoder and the identification head.
        reward_scale: multiplies all rewards for learning, so that the critic's targets are not far from 1.
        shaping: maps a `Step`, as `record` gets it, to a number that is added to every seat's reward for learning.
        shaping_updates: the updates over which its weight falls from 1 to 0; by default, all.
    """

    num_updates: int
    num_episodes: int
    num_runs: int
    _: dataclasses.KW_ONLY
    num_epochs: int = 4
    num_minibatches: int = 8
    learning_rate: float = 1e-3
    anneal: bool = True
    discount: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    value_clip: float = math.inf
    value_weight: float = 0.5
    entropy_weight: float = 0.01
    identification_weight: float = 1.0
    max_grad_norm: float = 2.0
    bonus: float = 0.0
    bonus_mode: _BonusMode = "full"
    bonus_updates: int | None = None
    warm_up_updates: int = 0
    reward_scale: float = 1.0
    shaping: Callable[[Step], jax.Array] | None = None
    shaping_updates: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("bonus_mode", "shaping") or (name in _SCHEDULES and value is None):
                continue
            if (name.startswith("num_") or name in _SCHEDULES) and (not isinstance(value, int) or value < 1):
                raise ValueError(f"PPO.{name} must be a positive integer, got {value!r}.")
            if not 0 <= value <= (most := 1 if name in ("discount", "gae_lambda") else math.inf):
                raise ValueError(f"PPO.{name} must be from 0 to {most}, got {value!r}.")
        if not 0 < self.reward_scale < math.inf:
            raise ValueError(f"PPO.reward_scale must be finite and above 0, got {self.reward_scale!r}.")
        if self.warm_up_updates >= self.num_updates:
            raise ValueError(f"PPO.warm_up_updates must be below num_updates, got {self.warm_up_updates}.")
        if self.bonus_mode not in get_args(_BonusMode):
            raise ValueError(f"PPO.bonus_mode must be one of {get_args(_BonusMode)}, got {self.bonus_mode!r}.")
        if not (self.shaping is None or callable(self.shaping)):
            raise TypeError(f"PPO.shaping must be a function of a Step, got {self.shaping!r}.")
