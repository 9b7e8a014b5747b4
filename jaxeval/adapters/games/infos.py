"""Turns the `info` of a library's step into metrics.

A name does not tell whether an entry is an event to add up or a state of affairs. So an entry is a metric only if it
is known from its library, or once the user has said how to reduce it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._dtypes import promoted
from jaxeval._libraries import derives_from

_EVERY_ENTRY = "*"
# By the module of a game's class, how to reduce each entry over an episode.
_KNOWN = {
    "brax.envs": dict.fromkeys(("x_position", "y_position", "distance_from_origin"), "last")
    | dict.fromkeys(("x_velocity", "y_velocity"), "mean"),
    "gymnax.environments": {"length": "max"},
    "jaxmarl.environments.coin_game": {"inner_episode_done": "sum"},
    "jaxmarl.environments.jaxnav": dict.fromkeys(("NumC", "GoalR", "AgentC", "MapC", "TimeO", "Return"), "sum")
    | {"terminated": "max"},
    "jaxmarl.environments.overcooked": {"shaped_reward": "sum"},
    "jaxmarl.environments.overcooked_v2": {"shaped_reward": "sum"},
    "jaxmarl.environments.storm": {"coin_ratio": "max"},
    "jumanji.environments": {_EVERY_ENTRY: "last"},
}
# Every game of these libraries derives from one of them, the user's own too.
_BASES = ("brax.envs.base", "brax.envs.wrappers", "gymnax.environments.environment")


def known_reduction(game: Any, entry: str) -> str | None:
    """Returns how the library's own game means `entry`, or None. `success` is true if any step succeeds."""
    if entry == "success":
        return "max"
    modules = [cls.__module__ for cls in type(game).__mro__ if not cls.__module__.startswith(_BASES)]
    for package, entries in _KNOWN.items():
        if any(f"{module}.".startswith(f"{package}.") for module in modules):
            return entries.get(entry, entries.get(_EVERY_ENTRY))
    if derives_from(game, "craftax") and (entry == "score" or entry.startswith("Achievements/")):
        return "last"
    return None


def numbers_in(info: Mapping[Any, Any], agents: Sequence[Any] = ()) -> dict[str, jax.Array]:
    """Returns the numbers in `info` by their path. A dict with an entry for each agent becomes a `[player]` array."""
    names, found = list(map(str, agents)), {}
    for name, value in info.items():
        if isinstance(value, Mapping):
            inner = numbers_in(value, names)
            if names and inner.keys() == set(names) and len({leaf.shape for leaf in inner.values()}) == 1:
                found[str(name)] = jnp.stack(promoted(*(inner[agent] for agent in names)))
            else:
                found |= {f"{name}/{key}": leaf for key, leaf in inner.items()}
        elif isinstance(value, jax.Array | np.ndarray | np.number | np.bool_ | int | float) and _is_number(value):
            found[str(name)] = jnp.asarray(value)
    return found


def _is_number(value: Any) -> bool:
    dtype = getattr(value, "dtype", type(value))
    return jnp.issubdtype(dtype, jnp.number) or jnp.issubdtype(dtype, jnp.bool_)
