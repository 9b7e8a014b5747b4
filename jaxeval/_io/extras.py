"""Optional dependencies."""

import importlib
from typing import Any

from jaxeval._errors import MissingExtra

_PACKAGES = {
    "brax": 'brax "mujoco<4" "mujoco-mjx<4"',
    "playground": 'playground "mujoco<4" "mujoco-mjx<4"',
    "plot": "matplotlib pillow jinja2",
    "gymnax": "gymnax six",
    "tensorboard": "tensorboardX",
}


def import_extra(module: str, extra: str) -> Any:
    """Imports `module`, or says how to install the packages of its extra, which works however jaxeval was installed."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs {module}, but {error}. Run: pip install {_PACKAGES.get(extra, extra)}"
        ) from None
