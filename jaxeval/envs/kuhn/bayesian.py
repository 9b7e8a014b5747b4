"""A player that infers its opponent's two parameters from the hands that it has seen."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Agent, Decision, Record, TimeStep
from jaxeval._devices import cpu_barrier
from jaxeval._errors import BadValue
from jaxeval.envs.kuhn.game import JACK, KING, OWN_CARD, QUEEN, SHOWN_CARD, Stage

_GRID = (np.arange(100, dtype=np.float32) + 0.5) / 100
_TIE = 1e-5
# Every hand multiplies the posterior of xi or of eta by one of these, or tells nothing.
_LOG_LIKELIHOODS = np.log([_GRID, 1 - _GRID, 1 + _GRID, 2 - _GRID])
_P, _ONE_MINUS_P, _ONE_PLUS_P, _TWO_MINUS_P = range(4)
_XI, _ETA = range(2)

# For each seat: (how the hand ended, which card, its rank, the parameter, its likelihood).
_EVIDENCE = (
    (
        (Stage.CHECK_CHECK, SHOWN_CARD, JACK, _XI, _ONE_MINUS_P),
        (Stage.CHECK_BET_CALL, SHOWN_CARD, JACK, _XI, _P),
        (Stage.CHECK_BET_FOLD, OWN_CARD, QUEEN, _XI, _ONE_PLUS_P),
        (Stage.BET_CALL, SHOWN_CARD, QUEEN, _ETA, _P),
        (Stage.BET_FOLD, OWN_CARD, JACK, _ETA, _ONE_MINUS_P),
        (Stage.BET_FOLD, OWN_CARD, KING, _ETA, _TWO_MINUS_P),
    ),
    (
        (Stage.CHECK_CHECK, SHOWN_CARD, JACK, _XI, _ONE_MINUS_P),
        (Stage.BET_CALL, SHOWN_CARD, JACK, _XI, _P),
        (Stage.BET_FOLD, OWN_CARD, QUEEN, _XI, _ONE_PLUS_P),
        (Stage.CHECK_BET_CALL, OWN_CARD, JACK, _ETA, _P),
        (Stage.CHECK_BET_FOLD, OWN_CARD, JACK, _ETA, _ONE_MINUS_P),
        # The answer to a king's bet would couple the two parameters, so only the check before it counts.
        (Stage.CHECK_BET_CALL, OWN_CARD, KING, _XI, _TWO_MINUS_P),
        (Stage.CHECK_BET_FOLD, OWN_CARD, KING, _XI, _TWO_MINUS_P),
    ),
)


class BayesianAgent(Agent):
    """Best-responds to its belief about `opponent(xi, eta)`, from a uniform prior on a 100 x 100 grid.

    It remembers every hand of the run. If the evaluator keeps a history for it, it uses the hands that the history
    shows instead, so it forgets when the history does.

    Attributes:
        thompson: responds to a draw from the posterior, in place of its mean.
    """

    thompson: bool = struct.field(pytree_node=False, default=False)

    memory_span = "run"

    def init(self, key: jax.Array) -> jax.Array:
        """Returns `[parameter, likelihood]` counts of the evidence so far."""
        return jnp.zeros((2, len(_LOG_LIKELIHOODS)), jnp.float32)

    def act(self, key: jax.Array, memory: jax.Array, timestep: TimeStep) -> tuple[Decision, jax.Array]:
        counts = memory
        if (history := timestep.history) is not None:
            if "obs" not in history.spec.record or not history.spec.last_obs:
                raise BadValue("BayesianAgent learns from last observations: record 'obs', and leave last_obs on.")
            counts = history.summary_total[timestep.seat]
        xi, eta = self._belief(key, counts)
        # A hand has one decision that depends on the belief, so a draw per decision is a draw per hand.
        if timestep.seat == 0:
            bluffs, bets_king = eta < 1 / 3 - _TIE, eta > xi - _TIE
        else:
            bluffs, bets_king = eta < 2 / 3 - _TIE, jnp.bool_(True)
        jack, queen, king = timestep.obs[OWN_CARD] > 0
        bets, calls = (jack & bluffs) | (king & bets_king), king | (queen & (xi > 1 / 3 + _TIE))
        return Decision(jnp.where(timestep.obs[1] > 0, calls, bets), {"xi": xi, "eta": eta}), memory

    def finish(self, memory: jax.Array, timestep: TimeStep) -> jax.Array:
        return memory + _evidence(timestep.obs, timestep.seat)

    def summarize(self, records: Record, valid: jax.Array) -> tuple[jax.Array, ...]:
        """Returns the evidence of a hand, as read from each seat."""
        if records.obs is None:
            return ()
        return tuple(_evidence(records.obs[valid.sum() - 1], seat) for seat in range(2))

    def _belief(self, key: jax.Array, counts: jax.Array) -> jax.Array:
        """Returns the `[parameter]` means, or a draw. Sums over the grid are products, which are faster on a CPU."""
        # Without the barriers, XLA fuses these steps into a kernel that allocates on every call and fragments the heap.
        log_posterior = cpu_barrier(jnp.matmul(counts, _LOG_LIKELIHOODS, precision="highest"))
        weights = jnp.exp(log_posterior - cpu_barrier(log_posterior.max(-1, keepdims=True)))
        if self.thompson:
            so_far = jnp.matmul(weights, np.triu(np.ones((len(_GRID),) * 2, np.float32)), precision="highest")
            point = jax.random.uniform(key, (2, 1), jnp.float32) * so_far[:, -1:]
            return (jnp.sum(so_far < point, -1, dtype=jnp.int32).astype(jnp.float32) + 0.5) / len(_GRID)
        total, moment = jnp.matmul(weights, np.stack([np.ones_like(_GRID), _GRID], -1), precision="highest").T
        return moment / total


def _evidence(last_obs: jax.Array, seat: int) -> jax.Array:
    """Returns the `[parameter, likelihood]` counts that one hand adds."""
    counts = jnp.zeros((2, len(_LOG_LIKELIHOODS)), jnp.float32)
    for stage, card, rank, parameter, likelihood in _EVIDENCE[seat]:
        cell = np.zeros(counts.shape, np.float32)
        cell[parameter, likelihood] = 1
        counts += last_obs[stage] * last_obs[card][rank] * cell
    return counts
