"""A population of agents, line-ups or tasks."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._arguments import is_int
from jaxeval._errors import BadKey, BadType, BadValue
from jaxeval.core import trees
from jaxeval.core.trees import PyTree


class Pool(struct.PyTreeNode):
    """Members in a fixed order. Build one with `Pool.of` or `Pool.stacked`, join two with `+`, and slice one.

    Members of one *kind* have the same class, static fields, shapes and dtypes. They are stacked and share one
    compiled loop, so compile time grows with the kinds and not with the members. An evaluation also joins the kinds
    whose code is the same, such as closures over other weights.

    Attributes:
        kinds: for each kind, its members stacked along a leading axis.
        labels: `[member, ...]` arrays such as identity classes, which agents never see; or None.

    Example:
        ```python
        import jaxeval as je
        from jaxeval.envs import kuhn

        pool = je.Pool.of({"random": je.RandomAgent(), "Nash": kuhn.nash()}, group="scripted")
        assert pool.names == ("random", "Nash")
        ```
    """

    kinds: tuple[PyTree, ...]
    labels: PyTree
    _size: int = struct.field(pytree_node=False)
    # None stands for the default, so that a stacked pool of a million members holds no tuple of that length.
    _kind_indices: tuple[int, ...] | None = struct.field(pytree_node=False)
    _names: tuple[str, ...] | None = struct.field(pytree_node=False)
    _groups: tuple[str, ...] | None = struct.field(pytree_node=False)

    @classmethod
    def of(
        cls,
        members: "Sequence[PyTree] | Mapping[str, PyTree] | Pool",
        *,
        names: Sequence[str] | None = None,
        group: str | Sequence[str] | None = None,
        labels: PyTree = None,
    ) -> Self:
        """Makes a pool from a list of members, or a dict of them by name. They may be of different kinds.

        Args:
            members: agents, tuples of agents (one for each other seat) or environments. A pool keeps what is not given
                anew.
            names: for a list, one name per member, unique within its group. By default, the indices.
            group: the group of all members, such as "train", or one group per member.
            labels: `[member, ...]` an array or a dict of arrays.
        """
        if isinstance(members, Pool):
            names, group = members._names if names is None else names, members._groups if group is None else group
            labels = members.labels if labels is None else labels
            return cls._checked(list(members.kinds), len(members), members._kind_of, names, group, labels)
        if isinstance(members, Mapping):
            if names is not None:
                raise BadValue("The keys of a dict name its members: leave out names, or pass a list.")
            names, members = list(members), list(members.values())
        if not isinstance(members, Sequence) or isinstance(members, str):
            raise BadType(f"Pool.of takes a list or a dict of members, got {type(members).__name__}.")
        indices: dict[Any, int] = {}
        kind_of = [indices.setdefault(_kind(member), len(indices)) for member in members]
        by_kind: list[list[PyTree]] = [[] for _ in indices]
        for kind, member in zip(kind_of, members, strict=True):
            by_kind[kind].append(member)
        kinds = [jax.tree.map(lambda *leaves: _join("stack", leaves), *alike) for alike in by_kind]
        return cls._checked(kinds, len(members), kind_of, names, group, labels)

    @classmethod
    def stacked(
        cls,
        member: PyTree,
        *,
        names: Sequence[str] | None = None,
        group: str | Sequence[str] | None = None,
        labels: PyTree = None,
    ) -> Self:
        """Makes a pool from one pytree whose leaves all have a leading `[member]` axis. The options are `of`'s.

        A field with `metadata={"shared": True}` may lack that axis, as the first memory of an adapted policy may.

        Args:
            member: an agent, a line-up or a game whose leaves are `[member, ...]`.
            names: a name for each member. By default, their indices.
            group: the group of all members, such as "train", or one group per member.
            labels: `[member, ...]` an array or a dict of arrays.
        """
        _kind(member)
        member = _with_shared_fields_stacked(member)
        shapes = {jax.tree_util.keystr(path): np.shape(leaf) for path, leaf in jax.tree.leaves_with_path(member)}
        sizes = {shape[:1] for shape in shapes.values()}
        if len(sizes) != 1 or sizes == {()}:
            raise BadValue(
                f"Pool.stacked needs the same leading axis on every leaf, but {type(member).__name__} has the shapes "
                f"{shapes}. Broadcast the shared leaves, or use Pool.of with a list."
            )
        return cls._checked([member], sizes.pop()[0], None, names, group, labels)

    @classmethod
    def _checked(cls, kinds: list[PyTree], size: int, kind_of: Any, names: Any, group: Any, labels: PyTree) -> Self:
        if size == 0:
            raise BadValue("The pool is empty. Give it at least one member.")
        names = _one_per_member("names", names, size)
        groups = (group,) * size if isinstance(group, str) else _one_per_member("group", group, size)
        if names is not None:
            counts = collections.Counter(zip(groups or [""] * size, names, strict=True))
            (in_group, name), count = counts.most_common(1)[0]
            if count > 1:
                where = f" in the group {in_group!r}" if in_group else ""
                raise BadValue(f"Duplicate name: {count} members{where} are called {name!r}. Rename them, or regroup.")
        labels = jax.tree.map(_as_array, labels, is_leaf=lambda node: isinstance(node, list | range))
        for leaf in jax.tree.leaves(labels):
            if leaf.shape[:1] != (size,):
                raise BadValue(f"labels need a leading axis of {size}, one per member, got shape {leaf.shape}.")
        return cls(tuple(kinds), labels, size, tuple(map(int, kind_of)) if len(kinds) > 1 else None, names, groups)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each member."""
        return self._names or tuple(map(str, range(len(self))))

    @property
    def groups(self) -> tuple[str, ...]:
        """The group of each member; "" for none."""
        return self._groups or ("",) * len(self)

    @property
    def _kind_of(self) -> np.ndarray:
        """`[member]` the index in `kinds` of each member."""
        return np.zeros(len(self), np.int32) if self._kind_indices is None else np.array(self._kind_indices, np.int32)

    @property
    def _row_of(self) -> np.ndarray:
        """`[member]` the position of each member in the stack of its kind."""
        kind_of, rows = self._kind_of, np.empty(len(self), np.int32)
        for kind in range(len(self.kinds)):
            rows[kind_of == kind] = np.arange(np.sum(kind_of == kind))
        return rows

    def _part(self, members: Sequence[int]) -> Self:
        """Returns the pool whose member `i` is member `members[i]` of this one."""
        chosen = np.array(members, int)
        kind_of, row_of = self._kind_of[chosen], self._row_of[chosen]
        kinds_left, new_kind_of = np.unique(kind_of, return_inverse=True)
        kinds = [trees.take(self.kinds[kind], row_of[kind_of == kind]) for kind in kinds_left]
        all_names = self.names
        names = [all_names[member] for member in members]
        groups = self._groups and [self._groups[member] for member in members]
        return self._checked(kinds, len(members), new_kind_of, names, groups, trees.take(self.labels, chosen))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[PyTree]:
        return (trees.take(self.kinds[kind], row) for kind, row in zip(self._kind_of, self._row_of, strict=True))

    def __getitem__(self, member: Any) -> PyTree:
        """Returns one member, by index or by name. A slice, a list of those or `[member]` flags give a pool."""
        if isinstance(member, slice):
            return self._part(range(len(self))[member])
        if isinstance(member, list | range) or getattr(member, "ndim", 0) == 1:
            chosen = np.asarray(member).tolist() if hasattr(member, "ndim") else list(member)
            if len(chosen) == len(self) and all(isinstance(one, bool) for one in chosen):
                return self._part(np.flatnonzero(chosen).tolist())
            return self._part(list(map(self._position, chosen)))
        position = self._position(member)
        return trees.take(self.kinds[self._kind_of[position]], self._row_of[position])

    def _position(self, member: Any) -> int:
        if isinstance(member, str):
            if (count := self.names.count(member)) != 1:
                raise BadKey(f"{count} members are called {member!r}. Look in pool.names, and use an index.")
            return self.names.index(member)
        if not is_int(member):
            raise BadType(f"A pool takes a position, a name, a list of those or a slice. Got {member!r}.")
        return range(len(self))[member]

    def __add__(self, other: Self) -> Self:
        """Returns the members of both pools, as for groups that overlap."""
        if not isinstance(other, Pool):
            return NotImplemented
        label_shapes = [jax.tree.map(lambda leaf: leaf.shape[1:], pool.labels) for pool in (self, other)]
        if label_shapes[0] != label_shapes[1]:
            raise BadValue(
                f"The labels of a member have the shapes {label_shapes[0]} in one pool and {label_shapes[1]} in the "
                "other. Give both the same labels, or drop them with pool.replace(labels=None)."
            )

        def concatenate(*alike: PyTree) -> PyTree:
            return jax.tree.map(lambda *leaves: _join("concatenate", leaves), *alike)

        stacks: dict[Any, list[PyTree]] = {}
        kind_of = []
        for pool in (self, other):
            signatures = [_kind(stack, skip_axes=1) for stack in pool.kinds]
            for signature, stack in zip(signatures, pool.kinds, strict=True):
                stacks.setdefault(signature, []).append(stack)
            kind_of.append(np.array([list(stacks).index(signature) for signature in signatures])[pool._kind_of])
        return self._checked(
            [concatenate(*alike) for alike in stacks.values()],
            len(self) + len(other),
            np.concatenate(kind_of),
            self.names + other.names if self._names or other._names else None,
            self.groups + other.groups if self._groups or other._groups else None,
            concatenate(self.labels, other.labels),
        )

    def __repr__(self) -> str:
        return f"Pool({len(self)} members of the kinds {', '.join(type(kind).__name__ for kind in self.kinds)})"


def require_array_leaves(member: PyTree) -> None:
    """Refuses a member that `jit` could not take, naming the field."""
    for path, leaf in jax.tree.leaves_with_path(member):
        if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
            where = f"{type(member).__name__}{jax.tree_util.keystr(path)}"
            raise BadType(
                f"{where} is a {type(leaf).__name__}, where an array was expected. Subclass jaxeval.Agent or "
                "jaxeval.Env, and declare any field that is not an array with flax.struct.field(pytree_node=False). "
                "A function or an equinox module becomes an agent through jaxeval.adapters.from_function."
            )


def _with_shared_fields_stacked(member: PyTree) -> PyTree:
    if type(member) is tuple:
        return tuple(map(_with_shared_fields_stacked, member))
    fields = dataclasses.fields(member) if dataclasses.is_dataclass(member) else ()
    shared = {field.name: getattr(member, field.name) for field in fields if field.metadata.get("shared")}
    own = jax.tree.leaves(dataclasses.replace(member, **dict.fromkeys(shared))) if shared else []
    if not own:
        return member
    axis = np.shape(own[0])[:1]
    for name, value in shared.items():
        if any(np.shape(leaf)[:1] != axis for leaf in jax.tree.leaves(value)):
            shared[name] = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, axis + np.shape(leaf)), value)
    return dataclasses.replace(member, **shared)


def _kind(member: PyTree, skip_axes: int = 0) -> Any:
    """Returns a value that is equal for members that stack."""
    require_array_leaves(member)
    leaves, structure = jax.tree.flatten(member)
    return structure, tuple((np.shape(leaf)[skip_axes:], jnp.result_type(leaf)) for leaf in leaves)


def _join(operation: str, leaves: Sequence[Any]) -> Any:
    # NumPy joins thousands of host values at once; values on a device stay there, so that nothing waits for it.
    library = jnp if any(isinstance(leaf, jax.Array) for leaf in leaves) else np
    joined, dtype = getattr(library, operation)(leaves), jnp.result_type(leaves[0])
    return joined if jnp.issubdtype(dtype, jax.dtypes.prng_key) else joined.astype(dtype)


def _as_array(value: Any) -> Any:
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    if array.dtype.kind in "OSU":
        raise BadType(f"labels must be numbers, got {value!r}. Use names or group for text.")
    return array


def _one_per_member(what: str, values: Sequence[Any] | None, size: int) -> tuple[str, ...] | None:
    if values is None:
        return None
    if isinstance(values, str) or len(values) != size:
        got = repr(values) if isinstance(values, str) else len(values)
        raise BadValue(f"{what} must be a list with one entry for each of the {size} members, got {got}.")
    return tuple(map(str, values))
