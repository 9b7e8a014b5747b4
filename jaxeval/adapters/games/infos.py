"""Turns the `info` of a library's step into metrics."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._libraries import derives_from

# By the module of a game's class: entries that serve a learner or a wrapper, and measure nothing.
_BOOKKEEPING = {
    "gymnax.environments.misc.frozen_lake": ("p",),
    "jaxmarl.environments.mabrax": ("episode_done", "episode_metrics", "steps", "truncation"),
}
# Likewise: entries that state how things stand, so that their sum would count the same thing on every step.
_LEVELS = (
    ("", r"(?i)(.*/)?(length|(?!(n|num|reward|bonus)_)(\w+_)?success)", "max"),
    ("jaxmarl.environments.jaxnav", "terminated", "max"),
    ("jaxmarl.environments.storm", "coin_ratio", "max"),
    ("jaxmarl.environments.smax", "won", "last"),
    ("brax", r"(?!.*reward).*(position|distance|dist\b).*", "last"),
    ("brax", r"(?!.*reward).*velocity.*", "mean"),
    ("jumanji", ".*", "last"),
)


def as_metrics(game: Any, info: Mapping[Any, Any], agents: Sequence[Any] = ()) -> dict[str, jax.Array]:
    """Returns the numbers in `info` by their path. A dict with an entry for each agent becomes a `[player]` array."""
    left_out = {"discount", *_entries(_BOOKKEEPING, game)}
    return _numbers({name: value for name, value in info.items() if name not in left_out}, list(map(str, agents)))


def usual_reduction(game: Any, metric: str) -> str:
    applying = ((names, how) for module, names, how in _LEVELS if not module or derives_from(game, module))
    return next((how for names, how in applying if re.fullmatch(names, metric)), "sum")


def _entries(table: Mapping[str, tuple[str, ...]], game: Any) -> set[str]:
    return {name for module, names in table.items() if derives_from(game, module) for name in names}


def _numbers(info: Mapping[Any, Any], agents: Sequence[str]) -> dict[str, jax.Array]:
    metrics = {}
    for name, value in info.items():
        if isinstance(value, Mapping):
            inner = _numbers(value, agents)
            if agents and inner.keys() == set(agents) and len({leaf.shape for leaf in inner.values()}) == 1:
                metrics[str(name)] = jnp.stack([inner[agent] for agent in agents])
            else:
                metrics |= {f"{name}/{key}": leaf for key, leaf in inner.items()}
        elif isinstance(value, jax.Array | np.ndarray | np.number | np.bool_ | int | float) and _is_number(value):
            metrics[str(name)] = jnp.asarray(value)
    return metrics


def _is_number(value: Any) -> bool:
    dtype = getattr(value, "dtype", type(value))
    return jnp.issubdtype(dtype, jnp.number) or jnp.issubdtype(dtype, jnp.bool_)
