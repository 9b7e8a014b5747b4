"""Agents as files, and those that come with the package."""

import os
from pathlib import Path
from typing import Any, Literal

import jax

from jaxeval import Agent, HistorySpec
from jaxeval._errors import BadType, BadValue
from jaxeval._io import archive
from jaxeval._io.archive import Kind
from jaxeval._io.inputs import brief
from jaxeval.adapters.policies.seats import BySeat
from jaxeval.baselines.clones import HumanClone
from jaxeval.baselines.embedding import EmbeddingAgent
from jaxeval.baselines.generalists import Generalist, RecurrentGeneralist
from jaxeval.baselines.learner import Learner
from jaxeval.baselines.pace import PaceAgent
from jaxeval.envs.overcooked.layouts import current_name

_SHARED = "params obs_size action_shape action_size widths activation greedy"
# A change here is a new version: add a migration, and a file of that version to the tests.
SCHEMA = {
    "Generalist": Kind(Generalist, _SHARED),
    "RecurrentGeneralist": Kind(RecurrentGeneralist, f"{_SHARED} state_size"),
    "PaceAgent": Kind(
        PaceAgent,
        f"{_SHARED} history_spec identity_sizes record_widths latent_widths pooling "
        "activate_after_pooling record_sizes",
    ),
    "EmbeddingAgent": Kind(
        EmbeddingAgent,
        f"{_SHARED} num_tasks unknown_tasks latent_size embedding_widths window policy_ent_coeff inference_ce_coeff "
        "encoder_ent_coeff",
    ),
    "HumanClone": Kind(HumanClone, "params layout widths unsticks"),
    "BySeat": Kind(BySeat, "agents"),
    "HistorySpec": Kind(HistorySpec, "num_episodes when_full record drop_ratio drop_metric last_episode_only last_obs"),
}
_AGENTS = (PaceAgent, Generalist, RecurrentGeneralist, EmbeddingAgent, HumanClone)
_FORMAT = archive.Format("agent", SCHEMA, migrations=(lambda tree: tree,))  # Version 2 only adds kinds.
_WEIGHTS = Path(__file__).with_name("weights")
_PEOPLE = Path(__file__).with_name("people")


def save_agent(path: str | os.PathLike[str], agent: Agent, *, origin: str = "") -> None:
    """Writes the architecture, the weights and a note on their `origin` to one `.npz` file, atomically.

    Args:
        path: an `.npz` file.
        agent: one of the agents of `jaxeval.baselines`, or `by_seat` of those.
        origin: any text on how it was made, which `origin_of` returns.
    """
    for other in (type(one).__name__ for one in _learners(agent) if type(one) not in _AGENTS):
        names = ", ".join(cls.__name__ for cls in _AGENTS)
        raise BadType(
            f"save_agent takes one of {names}, or by_seat of those. Got {other}. Save other weights with orbax."
        )
    content = {"agent": agent, "origin": origin}
    _check(content)
    archive.write(path, _FORMAT, content)


def load_agent(path: str | os.PathLike[str]) -> Any:
    """Reads what `save_agent` wrote."""
    return archive.read(path, _FORMAT, _check)["agent"]


def pretrained_names() -> list[str]:
    return sorted(path.stem for path in _WEIGHTS.glob("*.npz"))


def pretrained(name: str) -> Learner:
    """Returns an agent that comes with the package, such as "kuhn-pace"."""
    if name not in pretrained_names():
        raise BadValue(f"There is no pretrained agent {name!r}. Choose from {', '.join(pretrained_names())}.")
    return load_agent(_WEIGHTS / f"{name}.npz")


def human_proxy(layout: str, *, half: Literal["test", "train"] = "test", unsticks: bool = True) -> Agent:
    """Returns a clone of the people who played a classic kitchen of Overcooked for Carroll et al. (2019).

    It plays only `Overcooked.from_layout(layout, old_dynamics=True)`, with either `observation`.

    Args:
        layout: one of the five classic kitchens.
        half: "test" is the human proxy, for testing only. "train" is cloned from other people, to train with.
        unsticks: the paper's rule: after three steps in one place and direction, it repeats none of their actions.
    """
    layouts = sorted(path.name.removesuffix("-test.npz") for path in _PEOPLE.glob("*-test.npz"))
    if not isinstance(layout, str) or current_name(layout) not in layouts:
        raise BadValue(f"People played the kitchens {', '.join(layouts)}. Name one of those, not {brief(layout)}.")
    if half not in ("test", "train"):
        raise BadValue(f"half must be 'test' or 'train', got {brief(half)}.")
    return load_agent(_PEOPLE / f"{current_name(layout)}-{half}.npz").replace(unsticks=unsticks)


def origin_of(name_or_path: str | os.PathLike[str]) -> str:
    """Returns the note of a pretrained agent or a file. From `jaxeval train`, it has the command, seed and time."""
    path = _WEIGHTS / f"{name_or_path}.npz" if name_or_path in pretrained_names() else name_or_path
    return archive.read(path, _FORMAT, _check)["origin"]


def _learners(agent: Any) -> list[Any]:
    return [one for one in agent.agents if one is not None] if isinstance(agent, BySeat) else [agent]


def _check(content: Any) -> None:
    for agent in _learners(content["agent"]) or [None]:
        _check_weights(agent)


def _check_weights(agent: Any) -> None:
    def shapes(params: Any) -> dict[str, tuple[int, ...]]:
        return {jax.tree_util.keystr(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(params)}

    found, wanted = shapes(agent.params), shapes(jax.eval_shape(agent._fresh_params, jax.random.key(0)))
    for place in found | wanted:
        if found.get(place) != wanted.get(place):
            raise BadValue(
                f"params{place} has shape {found.get(place)}, but the architecture needs {wanted.get(place)}"
            )
