"""Lets a package import its public modules on first use."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazy_modules(package: str, *names: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Returns the `__getattr__` and the `__dir__` of `package`."""

    def load(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return load, lambda: sorted({*vars(sys.modules[package]), *names})
