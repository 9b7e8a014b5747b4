"""No two files of the source import each other, directly or through others, even for types or inside a function."""

import ast
import graphlib
from pathlib import Path

import pytest

import jaxeval


def require_no_cycle(package):
    """An import of `package.module` counts for that module alone, and not for the `__init__` above it."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    imported = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                modules = (f"{node.module}.{alias.name}" for alias in node.names)
                imported[name] |= {module if module in paths else node.module for module in modules}
    graphlib.TopologicalSorter(imported).prepare()


def test_the_source_has_no_cycle():
    require_no_cycle(Path(jaxeval.__file__).parent)


def test_a_cycle_under_type_checking_is_found(tmp_path):
    (tmp_path / "a.py").write_text(f"from {tmp_path.name} import b")
    (tmp_path / "b.py").write_text(f"if TYPE_CHECKING:\n    from {tmp_path.name}.a import A")
    with pytest.raises(graphlib.CycleError):
        require_no_cycle(tmp_path)
