"""Makes the fields of an environment or an agent mean what they seem to, however a subclass declares them."""

import dataclasses
import functools
import inspect
from typing import Any

import jax
import numpy as np
from flax import struct

from jaxeval._errors import BadType


def settle_fields(cls: type, *static: str) -> None:
    """Runs on a subclass before it becomes a dataclass.

    A plain field, such as `max_steps: int = 9`, is made static if it is among `static` or was static in a parent. A
    class attribute over a parent's field becomes its new default, where a dataclass would ignore it.
    """
    inherited: dict[str, dataclasses.Field[Any]] = {}
    for base in reversed(cls.__mro__[1:]):
        inherited |= {one.name: one for one in dataclasses.fields(base)} if dataclasses.is_dataclass(base) else {}
    declared = inspect.get_annotations(cls)
    hidden = {name: field.type for name, field in inherited.items() if name not in declared and _is_hidden(cls, name)}
    for name in hidden:
        if isinstance(getattr(cls, name), property):
            raise BadType(
                f"{cls.__name__}.{name} is a property, but a parent class has a field of that name. Give the field a "
                f"new default, as in `{name} = ...`, or pass its value to the constructor."
            )
    if hidden:
        cls.__annotations__ = declared | hidden

    for name in declared | hidden:
        is_static = name in static or (name in inherited and not inherited[name].metadata.get("pytree_node", True))
        default = getattr(cls, name, dataclasses.MISSING)
        if (name in hidden or is_static) and not isinstance(default, dataclasses.Field | property):
            # A dataclass takes no array as a plain default.
            options = {"default": default} if type(default).__hash__ else {"default_factory": lambda x=default: x}
            setattr(cls, name, struct.field(pytree_node=not is_static, **options))


def settle_class(cls: Any) -> None:
    """Runs on a subclass once it is a dataclass. Its instances then keep their weights as they were given."""
    build = cls.__init__
    names = [field.name for field in dataclasses.fields(cls) if field.metadata.get("pytree_node", True)]

    @functools.wraps(build)
    def build_with_own_weights(self: Any, *arguments: Any, **fields: Any) -> None:
        try:
            build(self, *arguments, **fields)
        except TypeError as error:
            if fields.keys() - (known := {field.name for field in dataclasses.fields(cls)}):
                public = sorted(name for name in known if not name.startswith("_"))
                error.add_note(f"The fields of {cls.__name__} are: {', '.join(public) or 'none'}.")
            raise
        for name in names:
            value = getattr(self, name, None)
            if isinstance(value, np.ndarray) or _is_node(value):
                object.__setattr__(self, name, jax.tree.map(_frozen, value, is_leaf=_keeps_own_weights))

    build_with_own_weights.keeps_own_weights = True  # type: ignore[attr-defined]
    cls.__init__ = build_with_own_weights


def _is_node(value: Any) -> bool:
    return value is not None and not jax.tree_util.all_leaves([value])


def _keeps_own_weights(node: Any) -> bool:
    return hasattr(type(node).__init__, "keeps_own_weights")


def _frozen(leaf: Any) -> Any:
    """Returns a NumPy array as a copy that nobody can write to, unless it is one already."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    owner = leaf.base if isinstance(leaf.base, np.ndarray) else leaf
    if leaf.flags.writeable or owner.flags.writeable:
        leaf = leaf.copy()
        leaf.flags.writeable = False
    return leaf


def _is_hidden(cls: type, name: str) -> bool:
    """Says whether `cls` or a mixin sets `name` in front of the class that declares it as a field."""
    for base in cls.__mro__:
        if "__dataclass_fields__" in vars(base) and name in inspect.get_annotations(base):
            return False
        if name in vars(base):
            return True
    return False
