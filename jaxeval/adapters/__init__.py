"""Makes agents and environments from what you already have."""

from jaxeval.adapters.agents import from_function, from_linen, from_nnx
from jaxeval.adapters.gymnax_env import from_gymnax
from jaxeval.adapters.jaxmarl_env import from_jaxmarl
from jaxeval.adapters.pgx_env import from_pgx
from jaxeval.adapters.policy import Gaussian

__all__ = ["Gaussian", "from_function", "from_gymnax", "from_jaxmarl", "from_linen", "from_nnx", "from_pgx"]
