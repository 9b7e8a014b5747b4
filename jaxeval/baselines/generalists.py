"""One policy for all opponents, without a history."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Decision, History, TimeStep
from jaxeval.baselines.learner import Learner, Outputs
from jaxeval.baselines.networks import action_features


class Generalist(Learner):
    """Acts on the observation alone, so it cannot adapt."""

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        obs = self._observation(timestep)
        return self._decision(key, self._heads(obs), timestep, inputs=obs), memory

    def _replay(self, inputs: jax.Array, history: History | None) -> Outputs:
        return self._heads(inputs)

    def _blocks(self) -> dict[str, tuple[Any, ...]]:
        return self._head_blocks(self.obs_size)


class RecurrentGeneralist(Learner):
    """Carries the state of a GRU through the run. It reads each observation with the last action and reward.

    At the first decision of an episode it also reads how the one before ended, so it sees every outcome.

    Attributes:
        state_size: the size of that state.
    """

    state_size: int = struct.field(pytree_node=False, default=64)

    memory_span = "run"

    def init(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the state, and the ending that is yet to be read."""
        return jnp.zeros(self.state_size), jnp.zeros(self._event_size)

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        state, ending = memory
        inputs = jnp.concatenate([self._event(timestep), ending])
        state, _ = self._apply("cell", state, inputs)
        return self._decision(key, self._outputs(inputs, state), timestep, inputs=inputs), (
            state,
            jnp.zeros_like(ending),
        )

    def finish(self, memory: Any, timestep: TimeStep) -> Any:
        return memory[0], self._event(timestep)

    def _replay(self, inputs: jax.Array, history: History | None) -> Outputs:
        _, states = jax.lax.scan(lambda state, x: self._apply("cell", state, x), jnp.zeros(self.state_size), inputs)
        return self._outputs(inputs, states)

    @property
    def _event_size(self) -> int:
        return self.obs_size + self.action_size + 1

    def _event(self, timestep: TimeStep) -> jax.Array:
        action = action_features(timestep.prev_action, self.action_size)
        return jnp.concatenate([self._observation(timestep), action, timestep.prev_reward[None]], dtype=float)

    def _outputs(self, inputs: jax.Array, state: jax.Array) -> Outputs:
        return self._heads(jnp.concatenate([inputs[..., : self.obs_size], state], -1))

    def _blocks(self) -> dict[str, tuple[Any, ...]]:
        cell = _SlowGRU(self.state_size), self.state_size, 2 * self._event_size
        return {"cell": cell, **self._head_blocks(self.obs_size + self.state_size)}


class _SlowGRU(nn.Module):
    """A GRU whose units start out remembering for 2 to 200 steps, since evidence about an opponent comes slowly."""

    size: int

    @nn.compact
    def __call__(self, state: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        patience = self.param("patience", lambda key: jnp.linspace(0, jnp.log(200), self.size))
        from_input = jnp.split(nn.Dense(3 * self.size)(x), 3, -1)
        from_state = jnp.split(nn.Dense(3 * self.size, use_bias=False)(state), 3, -1)
        reset, keep = nn.sigmoid(from_input[0] + from_state[0]), nn.sigmoid(from_input[1] + from_state[1] + patience)
        state = keep * state + (1 - keep) * nn.tanh(from_input[2] + reset * from_state[2])
        return state, state
