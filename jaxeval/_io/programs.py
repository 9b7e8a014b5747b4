"""Compiles users' closures by what they compute, not by which object they are."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core

from jaxeval._arguments import is_concrete

_MOST_KEPT = 8
_kept: dict[str, Any] = {}


def traced_once(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], bool]:
    """Returns `function` for arguments like `examples`, and whether it runs on the host and not under a transformation.

    `jax.jit` would compile again for each new closure, and would keep an old one's values after its variables have
    changed. Here the arrays that it closes over become arguments, so closures that differ only there share a program.
    """
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)

    def run(constants: list[Any], *arguments: Any) -> Any:
        outputs = core.jaxpr_as_fun(core.ClosedJaxpr(closed.jaxpr, constants))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    if not all(map(is_concrete, jax.tree.leaves((closed.consts, examples)))):
        return functools.partial(run, closed.consts), False
    constants = jax.device_put(list(closed.consts))
    lowered = jax.jit(run).lower(constants, *examples)
    places = [one.sharding for one in jax.tree.leaves((constants, examples))]
    text = f"{places}{lowered.as_text()}"
    program = _kept.pop(text, None) or lowered.compile()
    if "callback" not in text:  # The text does not say which Python function is called.
        _kept[text] = program
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return functools.partial(program, constants), True
