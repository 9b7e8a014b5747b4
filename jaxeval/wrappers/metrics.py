"""Metrics of the user's own, which need no recording."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from flax import struct

from jaxeval import Outcome, WrappedState, Wrapper
from jaxeval._errors import BadType, BadValue
from jaxeval.wrappers.common import Games, for_each_game

_REDUCTIONS = ("sum", "max", "mean", "last")


def measured(env: Games, /, *, reductions: Mapping[str, str] | None = None, **metrics: Callable[..., Any]) -> Games:
    """Adds metrics, each a function of `(state, actions, next_state)` that gives a number or an array, such as by seat.

    The states are those that agents and recordings see. For an adapted game, `env.library_state` gives the library's.

    Args:
        env: a game, or a pool of games.
        reductions: by metric, "max", "mean" or "last". The others are summed over the episode.
        **metrics: the functions by name.
    """
    if not metrics or not all(map(callable, metrics.values())):
        raise BadType("measured takes functions by name, as in measured(env, speed=lambda state, actions, after: ...).")
    reductions = reductions or {}
    for name, how in reductions.items():
        if name not in metrics or how not in _REDUCTIONS:
            raise BadValue(
                f"reductions maps a name from {list(metrics)} to one of {_REDUCTIONS}, got {name!r}: {how!r}."
            )
    listed = tuple((name, function, reductions.get(name, "sum")) for name, function in metrics.items())
    return for_each_game(env, lambda game: Measured(game, listed))


class Measured(Wrapper):
    """`metrics` has the name, the function and the reduction of each."""

    metrics: tuple[tuple[str, Callable[..., Any], str], ...] = struct.field(pytree_node=False)
    return_bounds = Wrapper.return_bounds

    @property
    def max_metrics(self) -> tuple[str, ...]:
        return *self.env.max_metrics, *self._reduced_by("max")

    @property
    def mean_metrics(self) -> tuple[str, ...]:
        return *self.env.mean_metrics, *self._reduced_by("mean")

    @property
    def last_metrics(self) -> tuple[str, ...]:
        return *self.env.last_metrics, *self._reduced_by("last")

    def step(self, key: jax.Array, state: Any, actions: tuple[Any, ...]) -> tuple[Any, Outcome]:
        after, outcome = self.env.step(key, state, actions)
        own = {name: function(_bare(state), actions, _bare(after)) for name, function, _ in self.metrics}
        if taken := own.keys() & outcome.metrics.keys():
            raise BadValue(f"The game has a metric {min(taken)!r} already. Give yours another name.")
        return after, outcome.replace(metrics=outcome.metrics | own)

    def _reduced_by(self, how: str) -> list[str]:
        return [name for name, _, own in self.metrics if own == how]


def _bare(state: Any) -> Any:
    return _bare(state.inner) if isinstance(state, WrappedState) else state
