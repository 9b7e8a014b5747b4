"""Saves a tree of arrays as one `.npz` file without pickle.

Each array is stored under its path, such as `metrics/showdown`. The entry `header` is JSON text with the format, its
version and the tree. A node of the tree is a JSON scalar, or an object with one of these keys: `array`, `tuple`,
`list`, `dict` or `class`. A format's schema names the classes and their fields, whatever the code calls them.
"""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._errors import BadType, BadValue
from jaxeval._io.files import atomic_write

_READERS = {
    "jaxeval result": "load_result",
    "jaxeval cross-play": "load_cross_play",
    "jaxeval agent": "load_agent",
    "jaxeval study": "load_study",
}
_OTHER_SUFFIXES = {
    *(".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet", ".pkl", ".yaml"),
    *(".txt", ".md", ".tex", ".html", ".docx", ".pdf", ".png", ".jpg", ".jpeg", ".svg", ".eps", ".gif"),
}
_MAX_DEPTH = 100
_MAX_EXPANSION = 2000  # Beyond what Deflate can do, should someone compress a file that was written plain.


class OtherFormatError(BadValue):
    """A sound file that is not of the format or the version that was asked for. `found` is its own format, if any."""

    def __init__(self, message: str, found: str | None = None) -> None:
        super().__init__(message)
        self.found = found


class Kind(NamedTuple):
    """What builds a node of one class, and its fields with spaces between. `stored=attribute` is a renamed one."""

    build: Callable[..., Any]
    fields: str

    @property
    def attributes(self) -> dict[str, str]:
        return {field.partition("=")[0]: field.rpartition("=")[2] for field in self.fields.split()}


@dataclasses.dataclass
class Stored:
    """A node of a class as a file has it, which is what a migration sees."""

    name: str
    fields: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Format:
    """A kind of file.

    Attributes:
        schema: by stored name, the only classes that reading it may build. A field that a file lacks has its default.
        migrations: the first turns a tree of version 1 into one of version 2, and so on.
    """

    name: str
    schema: Mapping[str, Kind]
    migrations: tuple[Callable[[Any], Any], ...] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def stored(self, name: str, value: Any) -> Stored:
        return Stored(name, {field: getattr(value, own) for field, own in self.schema[name].attributes.items()})

    def built(self, tree: Any) -> Any:
        def build(node: Any) -> Any:
            if not isinstance(node, Stored):
                return node
            kind = self.schema[node.name]
            return kind.build(**{kind.attributes[field]: self.built(value) for field, value in node.fields.items()})

        if isinstance(tree, dict):  # Its keys keep their order, and need not be of one type.
            return {key: self.built(value) for key, value in tree.items()}
        return type(tree)(map(self.built, tree)) if isinstance(tree, tuple | list) else build(tree)


def write(path: str | os.PathLike[str], form: Format, tree: Any) -> None:
    if (suffix := Path(path).suffix.lower()) in _OTHER_SUFFIXES:
        raise BadValue(
            f"A {form.name} is saved as .npz, but {path} ends in {suffix!r}. A table has its own save, for .csv, "
            ".json, .md or .tex, and a figure comes from jaxeval.report."
        )
    arrays: dict[str, Any] = {"header": None}
    encoded = _encode(tree, (), form, arrays)
    arrays["header"] = np.array(
        json.dumps({"format": f"jaxeval {form.name}", "version": form.version, "tree": encoded})
    )
    with atomic_write(path) as file:
        np.savez(file, **arrays)


def read(path: str | os.PathLike[str], form: Format, check: Callable[[Any], object]) -> Any:
    """Returns the tree. `check` raises if its parts do not fit together."""
    with Path(path).expanduser().open("rb") as file:
        start = file.read(4)
        if not b"PK\x03\x04".startswith(start):
            raise BadValue(f"{path} is not a jaxeval {form.name}: it is no .npz file.")
        file.seek(0)
        try:
            if len(start) < 4:
                raise EOFError("it has next to no content")
            with np.load(file, allow_pickle=False) as arrays:
                if (
                    sum(entry.file_size for entry in arrays.zip.infolist())
                    > _MAX_EXPANSION * os.fstat(file.fileno()).st_size
                ):
                    raise BadValue("its entries claim an impossible size")
                # NumPy checks an entry's sum only on reaching its end, which a damaged shape keeps it from.
                if (entry := arrays.zip.testzip()) is not None:
                    raise BadValue(f"the checksum of {entry} is wrong")
                header = _header(arrays)
                if (refusal := _refusal(header, form)) is None:
                    tree = _decode(header["tree"], arrays, 0)
                    for migrate in form.migrations[header["version"] - 1 :]:
                        tree = migrate(tree)
                    tree = form.built(tree)
                    check(tree)
                    return tree
        except MemoryError as error:
            raise BadValue(f"{path} is damaged, or too large for this machine's memory: {error}.") from None
        except Exception as error:  # Damage can reach any parser on the way, and each has exceptions of its own.
            raise BadValue(f"{path} is truncated or damaged ({error}). Replace it, or move it away.") from None
    raise OtherFormatError(f"{path} {refusal}", header.get("format"))


def format_of(path: str | os.PathLike[str]) -> str | None:
    """Returns what a file holds, such as "jaxeval result"; None if it is not jaxeval's, or cannot be read."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return _header(arrays).get("format")
    except Exception:  # As in `read`.
        return None


def _header(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    text = str(arrays["header"]) if "header" in arrays else ""
    return json.loads(text) if text.startswith("{") else {}


def _refusal(header: dict[str, Any], form: Format) -> str | None:
    if (found := header.get("format")) != f"jaxeval {form.name}":
        way_out = f" Read it with {_READERS[found]}." if found in _READERS else ""
        content = f"a {found}" if found else "the data of another program"
        return f"is not a jaxeval {form.name}: it holds {content}.{way_out}"
    if header["version"] > form.version:
        return f"has the newer format version {header['version']}; this jaxeval reads up to {form.version}. Upgrade it."
    return None


def _encode(node: Any, path: tuple[Any, ...], form: Format, arrays: dict[str, Any]) -> Any:
    if len(path) > _MAX_DEPTH:
        raise BadValue(f"A saved tree may nest {_MAX_DEPTH} deep, but {path[0]} goes deeper. Flatten it.")

    def below(key: Any, child: Any) -> Any:
        return _encode(child, (*path, key), form, arrays)

    if isinstance(node, np.ndarray | np.generic | jax.Array):
        return _store(node, re.sub(r"[^\w/.-]", "_", "/".join(map(str, path)))[:200], arrays)
    if node is None or isinstance(node, bool | int | float | str):
        return node
    for name, kind in form.schema.items():
        node = form.stored(name, node) if type(node) is kind.build is not dict else node
    if isinstance(node, Stored):
        return {"class": node.name, "fields": {field: below(field, value) for field, value in node.fields.items()}}
    if type(node) in (tuple, list):
        return {type(node).__name__: [below(index, child) for index, child in enumerate(node)]}
    if not isinstance(node, Mapping):
        if jax.tree_util.all_leaves([node]):
            raise BadType(f"{'/'.join(map(str, path))} is a {type(node).__name__}, which cannot be saved.")
        children = jax.tree.leaves_with_path(node, is_leaf=lambda child: child is not node)
        node = {jax.tree_util.keystr(key, simple=True): child for key, child in children}
    return {"dict": [[below("key", key), below(key, child)] for key, child in node.items()]}


def _store(array: Any, name: str, arrays: dict[str, Any]) -> dict[str, str]:
    while name in arrays:
        name += "_"
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
        arrays[name] = np.asarray(jax.random.key_data(array))
        return {"array": name, "key": str(jax.random.key_impl(array))}
    if array.dtype.kind in "biuc" or array.dtype in (np.float16, np.float32, np.float64):
        arrays[name] = np.asarray(array)
        return {"array": name}
    arrays[name] = np.asarray(array, np.float32)  # NumPy alone lacks bfloat16 and its like; float32 holds them exactly.
    return {"array": name, "dtype": array.dtype.name}


def _decode(node: Any, arrays: Mapping[str, np.ndarray], depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise BadValue(f"it nests more than {_MAX_DEPTH} deep")

    def below(child: Any) -> Any:
        return _decode(child, arrays, depth + 1)

    match node:
        case {"array": name, "key": impl}:
            return jax.random.wrap_key_data(jnp.asarray(arrays[name]), impl=impl)
        case {"array": name, "dtype": dtype}:
            return arrays[name].astype(jnp.dtype(dtype))
        case {"array": name}:
            return arrays[name]
        case {"tuple": children}:
            return tuple(map(below, children))
        case {"list": children}:
            return list(map(below, children))
        case {"dict": items}:
            return {below(key): below(child) for key, child in items}
        case {"class": name, "fields": fields}:
            return Stored(name, {field: below(value) for field, value in fields.items()})
        case dict() | list():
            raise BadValue("its header has an unknown node")
    return node
