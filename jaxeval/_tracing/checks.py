"""The two places where JAX's optional checks are set aside. All other code of jaxeval passes them."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import jax


@contextlib.contextmanager
def allowing_nans() -> Iterator[None]:
    """For code whose NaN or infinity is an answer, such as that there is no interval. It also serves as a decorator."""
    with jax.debug_nans(False), jax.debug_infs(False):
        yield


@contextlib.contextmanager
def without_checks() -> Iterator[None]:
    """For other libraries' code, and for the compiled loop, which derives keys in a way that JAX takes for reuse."""
    with contextlib.ExitStack() as stack:
        for check, relaxed in (
            (jax.debug_key_reuse, False),
            (jax.numpy_rank_promotion, "allow"),
            (jax.numpy_dtype_promotion, "standard"),
        ):
            if check.value != relaxed:
                stack.enter_context(check(relaxed))
        stack.enter_context(allowing_nans())
        yield


def is_own(value: Any) -> bool:
    """Says whether a class or a function is jaxeval's."""
    return str(getattr(value, "__module__", "")).partition(".")[0] == "jaxeval"


def methods_allow_nans(cls: Any) -> Any:
    """Runs the methods and properties that a class shows its users within `allowing_nans`."""
    for name, value in list(vars(cls).items()):
        if name.startswith("_") and name not in ("__str__", "_repr_html_"):
            continue
        if isinstance(value, property) and value.fget is not None:
            setattr(cls, name, property(allowing_nans()(value.fget)))
        elif inspect.isfunction(value) and is_own(value):
            setattr(cls, name, allowing_nans()(value))
    return cls


def exports_allow_nans(package: dict[str, Any]) -> None:
    """Runs the public functions among the globals of a `package` within `allowing_nans`."""
    for name in package["__all__"]:
        function = package[name]
        if inspect.isfunction(function):
            package[name] = allowing_nans()(function)
            package[name].__module__ = package["__name__"]  # Where pickle looks for it.
