"""The settings of training."""

import copy
import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Step
from jaxeval._arguments import is_concrete, positive_int
from jaxeval._errors import BadType, BadValue

_BonusMode: TypeAlias = Literal["full", "diff", "max_full", "max_diff"]
_Rate: TypeAlias = float | jax.Array
_COUNTS = ("num_updates", "num_episodes", "num_runs", "num_epochs", "num_minibatches")
_SCHEDULES = ("bonus_updates", "shaping_updates")
_FRACTIONS = ("discount", "gae_lambda")
_WEIGHTS = ("value_weight", "entropy_weight", "identification_weight", "bonus", "reward_scale")
_RATES = ("learning_rate", *_FRACTIONS, "clip", "value_clip", "max_grad_norm", *_WEIGHTS)


@dataclasses.dataclass(frozen=True)
class PPO:
    """The settings of training. A run is one meta-episode: value flows across its episodes, and ends with the last.

    It is a pytree. The rates, weights and limits are its leaves, so other values compile nothing, and `vmap` can sweep
    them. The counts, `anneal`, `bonus_mode` and `shaping` are static.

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
        value_clip: the limit on the change of the value.
        value_weight: the weight of the critic's loss.
        entropy_weight: the weight of the entropy bonus.
        identification_weight: the weight of the loss for guessing the pool's labels, if the agent guesses.
        max_grad_norm: the limit on the global norm of the gradient.
        bonus: the coefficient of the identification reward, at first. It applies only if the agent guesses.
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
    learning_rate: _Rate = 1e-3
    anneal: bool = True
    discount: _Rate = 0.99
    gae_lambda: _Rate = 0.95
    clip: _Rate = 0.2
    value_clip: _Rate = math.inf
    value_weight: _Rate = 0.5
    entropy_weight: _Rate = 0.01
    identification_weight: _Rate = 1.0
    max_grad_norm: _Rate = 2.0
    bonus: _Rate = 0.0
    bonus_mode: _BonusMode = "full"
    bonus_updates: int | None = None
    warm_up_updates: int = 0
    reward_scale: _Rate = 1.0
    shaping: Callable[[Step], jax.Array] | None = None
    shaping_updates: int | None = None

    def __post_init__(self) -> None:
        for name in _RATES:
            object.__setattr__(self, name, _checked_rate(name, getattr(self, name)))
        for name in (*_COUNTS, *(name for name in _SCHEDULES if getattr(self, name) is not None)):
            object.__setattr__(self, name, positive_int(f"PPO.{name}", getattr(self, name)))
        object.__setattr__(self, "warm_up_updates", positive_int("PPO.warm_up_updates", self.warm_up_updates, least=0))
        if self.warm_up_updates >= self.num_updates:
            raise BadValue(f"PPO.warm_up_updates must be below num_updates, got {self.warm_up_updates}.")
        if not is_concrete(self.anneal) or not self.anneal >= 0:
            raise BadValue(f"PPO.anneal must be True or False, got {self.anneal!r}.")
        if self.bonus_mode not in get_args(_BonusMode):
            raise BadValue(f"PPO.bonus_mode must be one of {get_args(_BonusMode)}, got {self.bonus_mode!r}.")
        if not (self.shaping is None or callable(self.shaping)):
            raise BadType(f"PPO.shaping must be a function of a Step, got {self.shaping!r}.")


def rates_of(ppo: PPO) -> dict[str, Any]:
    return {name: getattr(ppo, name) for name in _RATES}


def identifies(ppo: PPO) -> Any:
    """Says whether an agent that can guess its peers is taught or paid to. It is traced if those weights are."""
    return (ppo.identification_weight > 0) | (ppo.bonus > 0)


def in_range(name: str, rate: Any) -> Any:
    if name == "reward_scale":
        return (rate > 0) & (rate < math.inf)
    return (rate >= 0) & (rate <= (1 if name in _FRACTIONS else math.inf))


def _checked_rate(name: str, rate: Any) -> Any:
    """Returns one known number as a Python float, so that it hashes, and every way to write it shares one program."""
    if not is_concrete(rate):
        return jnp.asarray(rate, float)
    if (values := np.asarray(rate)).dtype.kind in "OSUc":
        raise BadType(f"PPO.{name} must be a number, got {rate!r}.")
    values = values.astype(float)
    if not np.all(in_range(name, values)):
        wanted = "finite and above 0" if name == "reward_scale" else f"from 0 to {1 if name in _FRACTIONS else 'inf'}"
        raise BadValue(f"PPO.{name} must be {wanted}, got {rate!r}.")
    return values if values.ndim else float(values)


_STATIC = tuple(field.name for field in dataclasses.fields(PPO) if field.name not in _RATES)


def _flatten(ppo: PPO) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
    leaves = [(jax.tree_util.GetAttrKey(name), rate) for name, rate in rates_of(ppo).items()]
    return leaves, tuple(getattr(ppo, name) for name in _STATIC)


def _unflatten(static: tuple[Any, ...], leaves: Iterable[Any]) -> PPO:
    ppo = object.__new__(PPO)  # Without the checks, since JAX also fills a pytree with shapes, axes and placeholders.
    vars(ppo).update(zip((*_STATIC, *_RATES), (*static, *leaves), strict=True))
    return ppo


jax.tree_util.register_pytree_with_keys(PPO, _flatten, _unflatten)


def without_shaping(ppo: PPO) -> PPO:
    plain = copy.copy(ppo)  # Unlike `replace`, it leaves traced rates unchecked.
    object.__setattr__(plain, "shaping", None)
    return plain
