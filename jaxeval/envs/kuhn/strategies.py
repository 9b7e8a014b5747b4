"""Memoryless players of Kuhn poker, and PACE's pools of them."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval import Agent, Decision, Pool, TimeStep, _random
from jaxeval._errors import BadValue
from jaxeval.envs.kuhn.game import OWN_CARD
from jaxeval.envs.parameters import as_float


class Strategy(Agent):
    """Plays action 1 with fixed probabilities. A probability outside 0 to 1 makes the episode invalid.

    Attributes:
        first: `[6]` in seat 0, the chance to bet with a jack, a queen and a king, then to call with each.
        second: `[6]` the same in seat 1.
    """

    first: Any
    second: Any

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        table = as_float(jnp.asarray((self.first, self.second)[timestep.seat]))
        if table.shape != (6,):
            raise BadValue(
                f"A Strategy holds 6 probabilities a seat, got shape {table.shape}. Wrap a batch in Pool.stacked."
            )
        faces_bet, card = timestep.obs[1] > 0, timestep.obs[OWN_CARD]
        chance = sum(card[i] * jnp.where(faces_bet, table[3 + i], table[i]) for i in range(3))
        action = _random.uniform(key) < chance
        return Decision(jnp.where((chance >= 0) & (chance <= 1), action.astype(int), -1)), memory


def opponent(
    xi: ArrayLike,
    eta: ArrayLike,
    bet_queen: ArrayLike = 0.0,
    bet_king: ArrayLike = 1.0,
    call_jack: ArrayLike = 0.0,
    call_king: ArrayLike = 1.0,
) -> Strategy:
    """Returns the player that bluffs with a jack with chance `xi` and calls with a queen with chance `eta`.

    The other four chances complete the six-parameter family. They are the same in either seat. Arrays broadcast to a
    batch of players for `Pool.stacked`.

    Args:
        xi: the chance to bluff with a jack.
        eta: the chance to call with a queen.
        bet_queen: the chance to bet a queen.
        bet_king: the chance to bet a king.
        call_jack: the chance to call with a jack.
        call_king: the chance to call with a king.
    """
    table = _table(xi=xi, bet_queen=bet_queen, bet_king=bet_king, call_jack=call_jack, eta=eta, call_king=call_king)
    return Strategy(table, table)


def nash(gamma: ArrayLike = 1.0) -> Strategy:
    """Returns the equilibrium that opens by betting a king with chance `gamma`. It earns -1/18 in seat 0."""
    gamma = _table(gamma=gamma)[..., 0]
    first = _table(alpha=gamma / 3, bet_queen=0, gamma=gamma, call_jack=0, beta=(1 + gamma) / 3, call_king=1)
    return Strategy(first, opponent(np.full(gamma.shape, 1 / 3), 1 / 3).second)


def uniform() -> Strategy:
    """Returns the random player, which tosses a coin at every decision."""
    return opponent(*[0.5] * 6)


def train_pool(num_parameters: Literal[2, 6] = 2) -> Pool:
    """Returns PACE's 40 training opponents, each labelled with its index.

    Args:
        num_parameters: 2 for the family of `xi` and `eta`, or 6 for that with all six chances.
    """
    return _pace_pool(num_parameters, "train", slice(0, 40))


def eval_pool(num_parameters: Literal[2, 6] = 2) -> Pool:
    """Returns PACE's 10 test opponents, each labelled with its index.

    Args:
        num_parameters: 2 for the family of `xi` and `eta`, or 6 for that with all six chances.
    """
    return _pace_pool(num_parameters, "test", slice(40, 50))


def _pace_pool(num_parameters: int, group: str, rows: slice) -> Pool:
    if num_parameters not in (2, 6):
        raise BadValue(f"The opponent families have 2 or 6 parameters, got num_parameters={num_parameters!r}.")
    # PACE (Ma et al., 2024) draws its pools from this generator, whose stream NumPy guarantees for good.
    parameters = np.random.RandomState(1).random_sample((50, num_parameters))[rows]
    return Pool.stacked(opponent(*parameters.T), group=group, labels=np.arange(len(parameters), dtype=np.int32))


def _table(**chances: Any) -> Any:
    """Stacks probabilities along a last axis, on the host unless they are being traced."""
    traced = any(isinstance(chance, jax.core.Tracer) for chance in chances.values())
    library: Any = jnp if traced else np
    columns = [library.asarray(chance, jnp.result_type(float)) for chance in chances.values()]
    for name, column in zip(chances, columns, strict=True):
        if not traced and not np.all((column >= 0) & (column <= 1)):
            raise BadValue(f"{name} is a probability, so it must lie from 0 to 1, got {column}.")
    return library.stack(library.broadcast_arrays(*columns), axis=-1)
