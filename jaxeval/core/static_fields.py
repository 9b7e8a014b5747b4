"""Keeps the settings of environments and agents out of their leaves, however a subclass declares them."""

import dataclasses
import inspect

from flax import struct


def make_static(cls: type, *names: str) -> None:
    """Marks each of `names` that `cls` declares as a plain dataclass field, such as `max_steps: int = 9`, static."""
    for name in inspect.get_annotations(cls).keys() & names:
        default = getattr(cls, name, dataclasses.MISSING)
        if not isinstance(default, dataclasses.Field | property):
            setattr(cls, name, struct.field(pytree_node=False, default=default))
