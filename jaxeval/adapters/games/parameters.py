"""Refuses a change to a parameter that the game never reads, such as one from which it has derived another."""

import dataclasses
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval._jax_versions import used_inputs
from jaxeval._tracing.checks import without_checks
from jaxeval._tracing.memo import remembered
from jaxeval._tracing.programs import Outline
from jaxeval.adapters.games.adapted import first_step


def require_read(env: Any, usual: Any, changes: Collection[str], also_read: Collection[str] = ()) -> None:
    """Checks the fields of `env.params` that are named in `changes`, or else those that differ from the `usual` ones.

    A whole set of parameters may change an unread field along with what is derived from it.
    """
    differing = [name for name in _numeric_fields(env.params) if _differs(env.params, usual, name)]
    if not differing:
        return
    read = parameters_read(env) | set(also_read)
    suspects = [name for name in differing if name in changes or (not changes and read.isdisjoint(differing))]
    if unread := [name for name in suspects if name not in read]:
        raise BadValue(
            f"{env.library_name} never reads its parameter {unread[0]!r}, so the change would have no effect. Leave it "
            f"out, and set any that are derived from it. The game reads {', '.join(sorted(read))}."
        )


def parameters_read(env: Any) -> frozenset[str]:
    """Returns the fields of `env.params` on which anything in an episode depends."""
    with without_checks():
        return remembered(_fields_read, Outline.of(env))


def _numeric_fields(params: Any) -> list[str]:
    """Returns the fields that have leaves. A trace does not show whether a static one is read."""
    if not dataclasses.is_dataclass(params):
        return []
    paths = (path for path, _ in jax.tree.leaves_with_path(params) if path)
    return list(dict.fromkeys(path[0].name for path in paths if hasattr(path[0], "name")))


def _differs(params: Any, usual: Any, name: str) -> bool:
    ours, theirs = (jax.tree.leaves(getattr(one, name, None)) for one in (params, usual))
    if len(ours) != len(theirs) or not all(map(is_concrete, ours + theirs)):
        return True
    return not all(map(np.array_equal, ours, theirs))


def _fields_read(outline: Outline) -> frozenset[str]:
    def outputs(*leaves: jax.Array) -> list[Any]:
        return first_step(outline.filled(leaves), jax.random.key(0))

    params = outline.filled(used_inputs(jax.make_jaxpr(outputs)(*outline.leaves))).params
    return frozenset(name for name in _numeric_fields(params) if any(jax.tree.leaves(getattr(params, name))))
