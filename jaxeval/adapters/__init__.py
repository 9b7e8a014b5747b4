"""Makes agents from what you already have."""

from jaxeval.adapters.agents import from_function, from_linen, from_nnx
from jaxeval.adapters.policy import Gaussian

__all__ = ["Gaussian", "from_function", "from_linen", "from_nnx"]
