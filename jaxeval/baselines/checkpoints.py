"""Saves a training on its way, and resumes from there only with the same settings, game and players."""

import dataclasses
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxeval import Result
from jaxeval._errors import BadValue
from jaxeval._io import archive
from jaxeval._tracing.likeness import likeness
from jaxeval._tracing.spelling import digest_of_array
from jaxeval.baselines.ppo import PPO

# Another version of JAX rounds differently, which now and then tips a sampled action.
_TOLERANCE = 0.02


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Its fingerprint was of a compiled program, which no other version can match."""
    return {"settings": {}, "digests": None, "leaves": state["leaves"], "log": state["log"]}


_FORMAT = archive.Format("checkpoint", {}, migrations=(_from_version_1,))


class Identity(NamedTuple):
    """What tells one training from another: its settings as text by name, and the digests of its first games."""

    settings: dict[str, str]
    digests: Any

    @classmethod
    def of(cls, ppo: PPO, first_games: Result) -> "Identity":
        numbers = {field.name: getattr(ppo, field.name) for field in dataclasses.fields(ppo) if field.name != "shaping"}
        settings = {f"PPO.{name}": str(np.asarray(value).tolist()) for name, value in numbers.items()}
        settings["key"] = digest_of_array(first_games.key_data)
        settings["seat"] = str(first_games.cases.seats)
        settings["labels"] = str([digest_of_array(leaf) for leaf in jax.tree.leaves(first_games.labels)])
        return cls(settings, np.asarray(first_games.digests))


def save(path: str | os.PathLike[str], identity: Identity, state: Any, log: list[dict[str, float]]) -> None:
    archive.write(path, _FORMAT, identity._asdict() | {"leaves": jax.tree.leaves(state), "log": log})


def resume(
    path: str | os.PathLike[str], identity: Identity, like: Any, first_row: Callable[[], dict[str, float]]
) -> tuple[Any, list[dict[str, float]]]:
    """Returns the saved state, which is a pytree `like` this one, and the log.

    Where the digests cannot tell, as after an upgrade, the first update is made again and must give its `first_row`.
    """
    saved = archive.read(path, _FORMAT, lambda state: (state["settings"], state["leaves"], state["log"][0]))
    found = likeness(saved["digests"], identity.digests)
    differences = [name for name, text in identity.settings.items() if saved["settings"].get(name, text) != text]
    differences += [f"the {party}" for party in found.differing]
    if [np.shape(leaf) for leaf in saved["leaves"]] != [np.shape(leaf) for leaf in jax.tree.leaves(like)]:
        differences.append("the shapes of the weights")
    if not differences and found.unchecked and not _are_close(saved["log"][0], first_row()):
        differences.append("the figures of the first update")
    if differences:
        raise BadValue(
            f"{path} is from training with other settings or code: it differs in {', '.join(differences)}. Use those "
            "of that training, or delete the file to start afresh."
        )
    return jax.tree.unflatten(jax.tree.structure(like), saved["leaves"]), saved["log"]


def _are_close(saved: dict[str, float], again: dict[str, float]) -> bool:
    figures = (name for name in ("steps", "reward", "value_loss", "entropy") if name in saved)
    return all(math.isclose(saved[name], again[name], rel_tol=_TOLERANCE, abs_tol=1e-4) for name in figures)
