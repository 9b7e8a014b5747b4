"""Time-shifted views of a column, and the small buffer that serves them while an agent acts."""

import dataclasses
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._arguments import is_int
from jaxeval._dtypes import common_dtype
from jaxeval._errors import BadType, BadValue
from jaxeval.core.agent import TimeStep

MAX_SHIFT = 10_000
_KNOWN_NOW = ("obs", "legal_actions", "t", "episode", "seat")


@dataclasses.dataclass(frozen=True)
class View:
    """Row `t` of the view is row `t + shift` of `column` in the same episode and seat, or zeros if there is none.

    Attributes:
        column: the source.
        shift: an integer; or a list or a range such as "-3:0", with both ends included, which stack on a new axis.
        acting: whether a `ViewBuffer` serves it. Turn it off for a view that only a batch can know.
        training: whether `Batch.columns` includes it. Post-processing can read it either way.
    """

    column: str
    shift: int | str | Sequence[int] = 0
    acting: bool = True
    training: bool = True

    def __post_init__(self) -> None:
        shift: Any = self.shift
        if isinstance(shift, str):
            ends = re.fullmatch(r"\s*([-+]?\d{1,18})\s*:\s*([-+]?\d{1,18})\s*", shift)
            if ends is None or int(ends[1]) > int(ends[2]):
                raise BadValue(
                    f"The range {shift!r} of {self.column!r} must read like '-3:0', with the lower end first."
                )
            shift = range(int(ends[1]), int(ends[2]) + 1)
        shifts = shift if isinstance(shift, Sequence | np.ndarray) else [shift]
        if len(shifts) > 2 * MAX_SHIFT + 1 or any(
            isinstance(one, numbers.Real) and abs(float(one)) > MAX_SHIFT for one in shifts
        ):
            raise BadValue(f"A view of {self.column!r} may reach {MAX_SHIFT:,} steps each way. Narrow its shift.")
        if len(shifts) == 0 or not all(is_int(one) for one in shifts):
            raise BadValue(
                f"The shift of {self.column!r} must be an integer, a list of them or a range, got {shift!r}."
            )
        object.__setattr__(self, "shift", tuple(map(int, shifts)) if shifts is shift else int(shift))

    @property
    def shifts(self) -> np.ndarray:
        """The shift as a scalar or `[shift]` array."""
        return np.array(self.shift, np.int32)


def require_views(views: Mapping[str, View]) -> None:
    for name, view in views.items():
        if not isinstance(view, View):
            raise BadType(f"The view {name!r} must be a View, such as View('obs', '-3:0'), got {view!r}.")


def zero_unless(exists: jax.Array, values: Any) -> Any:
    """Zeroes the entries of a pytree whose leading axes are those of `exists`."""
    return jax.tree.map(
        lambda leaf: jnp.where(jnp.expand_dims(exists, range(exists.ndim, leaf.ndim)), leaf, jnp.zeros_like(leaf)),
        values,
    )


class ViewBuffer(struct.PyTreeNode):
    """The few past values that an agent's views need. Keep it in the agent's memory, of either span."""

    _past: dict[str, Any]  # `[depth, ...]` by column, the newest last.
    _views: tuple[tuple[str, View], ...] = struct.field(pytree_node=False)

    @classmethod
    def empty(cls, views: Mapping[str, View], **examples: Any) -> Self:
        """Allocates a buffer, from an example value of each column whose past a view reads.

        `obs`, `legal_actions`, `actions`, `rewards`, `t`, `episode` and `seat` come from the time step. Any other
        column is the agent's own, to be given to `store`.
        """
        require_views(views)
        acting = {name: view for name, view in views.items() if view.acting}
        examples = {"t": jnp.int32(0), "episode": jnp.int32(0), "seat": jnp.int32(0), "rewards": 0.0} | examples
        depths: dict[str, int] = {}
        for name, view in acting.items():
            if view.shifts.max() > (0 if view.column in _KNOWN_NOW else -1):
                raise BadValue(
                    f"The view {name!r} reads {view.column!r} at shift {view.shifts.max()}, which lies in the future "
                    "while the agent acts. Give it acting=False to have it in batches only."
                )
            if depth := -int(view.shifts.min()):
                if view.column not in examples:
                    raise BadValue(
                        f"The view {name!r} reads the unknown column {view.column!r}. Pass an example of one value, "
                        f"as in {view.column}=..., or give the view acting=False."
                    )
                depths[view.column] = max(depth, depths.get(view.column, 0))

        def blank(example: Any, depth: int) -> Any:
            return jax.tree.map(lambda leaf: jnp.zeros((depth, *jnp.shape(leaf)), jnp.result_type(leaf)), example)

        return cls({column: blank(examples[column], depth) for column, depth in depths.items()}, tuple(acting.items()))

    def observe(self, timestep: TimeStep) -> tuple[Self, dict[str, Any]]:
        """Returns the new buffer and the value of each view. Call it once in each `act`."""
        t = timestep
        now = {
            "obs": t.obs,
            "legal_actions": t.legal_actions,
            "t": t.step,
            "episode": t.episode,
            "seat": jnp.int32(t.seat),
        }
        buffer = self.store(actions=t.prev_action, rewards=t.prev_reward)

        def read(view: View) -> Any:
            rows = buffer._past.get(view.column)
            if view.column in now:
                rows = _appended(view.column, rows, now[view.column])
            newest = 0 if view.column in now else -1
            return zero_unless(t.step + view.shifts >= 0, jax.tree.map(lambda x: x[view.shifts - newest - 1], rows))

        return buffer.store(**now), {name: read(view) for name, view in self._views}

    def store(self, **values: Any) -> Self:
        """Adds this decision's values of the agent's own columns. Put them in its extras too, for the batch."""
        kept = {
            column: jax.tree.map(lambda rows: rows[1:], _appended(column, self._past[column], value))
            for column, value in values.items()
            if column in self._past
        }
        return self.replace(_past=self._past | kept)


def _appended(column: str, rows: Any, value: Any) -> Any:
    if rows is None:
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], value)

    def append(past: jax.Array, leaf: Any) -> jax.Array:
        if jnp.shape(leaf) != past.shape[1:] or common_dtype(leaf, past) != past.dtype:
            raise BadValue(
                f"{column!r} has dtype {jnp.result_type(leaf)} and shape {jnp.shape(leaf)}, but its example had "
                f"{past.dtype} and {past.shape[1:]}. Give ViewBuffer.empty an example like the real values."
            )
        return jnp.concatenate([past, jnp.asarray(leaf, past.dtype)[None]])

    return jax.tree.map(append, rows, value)
