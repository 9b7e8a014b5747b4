"""What a trace of the user's code shows: what it reads, its memory, and where it failed.

The first argument of a method's program is the weights. They count as shared by all games, as does what it closes over.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax.extend.core import Literal

from jaxeval._tracing.programs import Program
from jaxeval.core import trees
from jaxeval.core.trees import PyTree


def reach(program: Program, flags: Sequence[bool]) -> list[bool]:
    """Maps flags for the leaves of the last arguments to flags for those of the result that depend on them."""
    return _follow(program.code.jaxpr, flags)[0]


def working_bytes(program: Program, num_weights: int) -> int:
    """Returns the most that a method holds at once in arrays of one game's own, before XLA fuses any."""
    jaxpr = program.code.jaxpr
    return _follow(jaxpr, [True] * (len(jaxpr.invars) - num_weights))[1]


def _follow(jaxpr: Any, inputs: Sequence[bool]) -> tuple[list[bool], int]:
    """Given which `inputs` differ between games, returns which outputs do, and the peak bytes of all that does."""
    varying = {var for var, varies in zip(reversed(jaxpr.invars), reversed(inputs), strict=False) if varies}
    uses = [*(step.invars for step in jaxpr.eqns), jaxpr.outvars]
    last_use = {var: index for index, used in enumerate(uses) for var in used if not isinstance(var, Literal)}
    held: dict[Any, int] = {}
    total = peak = 0

    def flags(variables: Sequence[Any]) -> list[bool]:
        return [not isinstance(var, Literal) and var in varying for var in variables]

    for index, step in enumerate(jaxpr.eqns):
        given = flags(step.invars)
        if not any(given):
            continue
        inner = [_follow(part, given) for part in _programs_in(step)]
        outputs = inner[0][0] if step.primitive.name in ("jit", "pjit") else [True] * len(step.outvars)
        made = [var for var, varies in zip(step.outvars, outputs, strict=True) if varies and var in last_use]
        varying.update(made)
        sizes = {var: trees.num_bytes(var.aval) for var in made if hasattr(var.aval, "dtype")}
        peak = max(peak, total + max([sum(sizes.values()), *(size for _, size in inner)]))
        held.update(sizes)
        spent = (var for var, varies in zip(step.invars, given, strict=True) if varies and last_use[var] == index)
        total += sum(sizes.values()) - sum(held.pop(var, 0) for var in spent)
    return flags(jaxpr.outvars), peak


def _programs_in(step: Any) -> list[Any]:
    values = (one for value in step.params.values() for one in (value if isinstance(value, tuple) else (value,)))
    return [getattr(value, "jaxpr", value) for value in values if hasattr(value, "eqns")]


@contextlib.contextmanager
def calling(method: str, **given: PyTree) -> Iterator[None]:
    """Runs the user's `method`, and adds to an exception from it a note with the shapes that it was `given`."""
    try:
        yield
    except Exception as error:
        shapes = ", ".join(f"{name} {trees.describe(value)}" for name, value in given.items())
        if "Tracer" in f"{type(error).__name__} {error}" or isinstance(error, jax.errors.ConcretizationTypeError):
            error.add_note(
                "The code is traced, so it has to be written in JAX. A policy in NumPy, PyTorch or plain Python runs "
                "through jaxeval.adapters.from_python or from_torch."
            )
        error.add_note(f"jaxeval called {method} for one game{f', with {shapes}' if given else ''}.")
        raise
