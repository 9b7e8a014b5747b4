"""Makes agents and environments from what you already have."""

from jaxeval.adapters.games.brax_env import from_brax
from jaxeval.adapters.games.gymnax_env import from_gymnax
from jaxeval.adapters.games.jaxmarl_env import from_jaxmarl
from jaxeval.adapters.games.jumanji_env import from_jumanji
from jaxeval.adapters.games.navix_env import from_navix
from jaxeval.adapters.games.pgx_env import from_pgx
from jaxeval.adapters.games.playground_env import from_playground
from jaxeval.adapters.games.xminigrid_env import from_xminigrid
from jaxeval.adapters.policies.agents import from_function, from_linen, from_nnx
from jaxeval.adapters.policies.policy import Gaussian
from jaxeval.adapters.policies.python import from_python
from jaxeval.adapters.policies.pytorch import from_torch
from jaxeval.adapters.policies.seats import by_seat

__all__ = [
    "Gaussian",
    "by_seat",
    "from_brax",
    "from_function",
    "from_gymnax",
    "from_jaxmarl",
    "from_jumanji",
    "from_linen",
    "from_navix",
    "from_nnx",
    "from_pgx",
    "from_playground",
    "from_python",
    "from_torch",
    "from_xminigrid",
]
