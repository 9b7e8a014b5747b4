"""Reads Python literals, as layout files and the 2019 tables hold them. Nothing is executed."""

import ast
import math
import warnings
from typing import Any

from jaxeval._errors import BadValue
from jaxeval._io.inputs import brief

MAX_DEPTH = 20
_WORDS = {"true": True, "false": False, "null": None, "none": None, "inf": math.inf, "infinity": math.inf}


def parse_literal(text: str) -> Any:
    """Returns the value of dicts, lists, tuples, strings and numbers, in Python's spelling or JSON's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # The bracket makes indentation and blank lines harmless.
            tree = ast.parse(f"[{text}\n]", mode="eval").body
    except SyntaxError as error:
        where = f" in line {error.lineno}, {brief((error.text or '').strip())}" if error.lineno else ""
        raise BadValue(f"This is not a Python literal{where}: {error.msg}.") from None
    except (RecursionError, MemoryError):
        raise BadValue(f"Values are nested more than {MAX_DEPTH} deep.") from None
    if not isinstance(tree, ast.List) or len(tree.elts) != 1:
        raise BadValue(f"Expected one Python literal, got {brief(text)}.")
    return _value(tree.elts[0], 0)


def _value(node: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise BadValue(f"Values are nested more than {MAX_DEPTH} deep in line {node.lineno}.")
    match node:
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id=word) if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value="inf")], keywords=[]):
            return math.inf
        case ast.List() | ast.Tuple():
            return [_value(element, depth + 1) for element in node.elts]
        case ast.Dict():
            entries = {}
            for key, value in zip(node.keys, node.values, strict=True):
                if not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
                    raise BadValue(f"A key in line {value.lineno} is not a string. Put it in quotes.")
                if (name := key.value.strip().lower()) in entries:
                    raise BadValue(f"The key {brief(name)} occurs again in line {key.lineno}. Keep one.")
                entries[name] = _value(value, depth + 1)
            return entries
    raise BadValue(
        f"Line {node.lineno} holds code ({type(node).__name__}), which is never run. "
        "Write plain dicts, lists, quoted strings and numbers."
    )
