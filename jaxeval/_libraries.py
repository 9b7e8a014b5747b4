"""Which library a user's object comes from, without importing any."""

from typing import Any

GAME_LIBRARIES = {
    "brax": "brax",
    "gymnax": "gymnax",
    "jaxmarl": "JaxMARL",
    "jumanji": "jumanji",
    "navix": "navix",
    "pgx": "pgx",
    "playground": "MuJoCo Playground",
    "xminigrid": "XLand-MiniGrid",
}
"""The title of each library of games that has an adapter, which is `from_` and the name."""

_NETWORK_ADAPTERS = {"flax.linen": "from_linen", "flax.nnx": "from_nnx", "torch.nn": "from_torch"}
_OTHER_ADAPTERS = {"craftax": "from_gymnax", "equinox": "from_function"}
_PACKAGES = {"playground": "mujoco_playground"}


def package_of(library: str) -> str:
    return _PACKAGES.get(library, library)


def derives_from(value: Any, module: str) -> bool:
    """Says whether the class of `value`, or one that it inherits from, is in `module` or below it."""
    return any(f"{cls.__module__}.".startswith(f"{module}.") for cls in type(value).__mro__)


def distributions_of(game: Any) -> list[str]:
    """Returns the libraries whose versions decide how a library's game plays."""
    found = [library for library in (*GAME_LIBRARIES, "craftax") if derives_from(game, package_of(library))]
    return [*found, "mujoco-mjx"] if {"brax", "playground"}.intersection(found) else found


def adapter_for(value: Any) -> str | None:
    of_games = {package_of(library): f"from_{library}" for library in GAME_LIBRARIES}
    # The first that fits wins: brax and navix define networks too, and a game may be an equinox module.
    adapters = _NETWORK_ADAPTERS | of_games | _OTHER_ADAPTERS
    return next((adapter for module, adapter in adapters.items() if derives_from(value, module)), None)
