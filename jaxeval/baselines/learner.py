"""What `train` needs of an agent: an actor and a critic on features that it can compute again with new weights."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Agent, Box, Decision, Discrete, Env, History, Pool, Result, TimeStep
from jaxeval._arguments import is_int, positive_int
from jaxeval._errors import BadType, BadValue
from jaxeval._pools import Members, pooled
from jaxeval.adapters import Gaussian
from jaxeval.adapters.policies.policy import decide
from jaxeval.baselines.networks import ACTIVATIONS, MLP, flattened, log_prob_and_entropy

_SIZES = ("state_size", "latent_size", "window", "num_tasks")
_LISTS_OF_SIZES = ("widths", "record_widths", "latent_widths", "embedding_widths", "identity_sizes", "unknown_tasks")


class Outputs(NamedTuple):
    """The logits or the `Gaussian`, and what the critic reads. Identification logits and a loss may come with them."""

    policy: Any
    for_critic: jax.Array
    identity: jax.Array | None = None
    auxiliary_loss: jax.Array | None = None


class Learner(Agent):
    """An agent that `train` can train. Make one with `create`.

    Attributes:
        params: the flax parameters of each block.
        obs_size: the numbers in an observation.
        action_shape: the shape of a continuous action; None for discrete ones.
        action_size: the number of discrete actions, or of entries in a continuous one.
        widths: the hidden layers of the actor, and of the critic.
        activation: "relu" or "tanh".
        greedy: plays the best action in place of a sample.
    """

    params: Any = struct.field(repr=False)
    obs_size: int = struct.field(pytree_node=False)
    action_shape: tuple[int, ...] | None = struct.field(pytree_node=False)
    action_size: int = struct.field(pytree_node=False)
    widths: tuple[int, ...] = struct.field(pytree_node=False, default=(128, 128))
    activation: str = struct.field(pytree_node=False, default="relu")
    greedy: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def create(cls, key: jax.Array, env: Env | Members, *, seat: int = 0, **fields: Any) -> Self:
        """Returns an untrained agent for `seat` of `env`. `fields` set the architecture."""
        tasks = pooled(env, "env")
        game = tasks[0] if isinstance(tasks, Pool) else tasks
        space = game.action_space(seat)
        if not isinstance(space, Discrete | Box):
            raise BadType(
                f"The baselines play a Discrete or a Box, but seat {seat} has {space!r}. Train a policy of your own, "
                "and evaluate it through jaxeval.adapters."
            )
        fields = {name: _plain(name, value) for name, value in fields.items()}
        agent = cls(
            None,
            obs_size=obs_size(game, seat),
            action_shape=None if isinstance(space, Discrete) else tuple(map(int, space.shape)),
            action_size=action_size(game, seat),
            **fields,
        )
        if agent.activation not in ACTIVATIONS:
            raise BadValue(f"activation must be one of {list(ACTIVATIONS)}, got {agent.activation!r}.")
        agent = agent._fitted_to(game, seat)
        return agent.replace(params=agent._fresh_params(key))

    @jax.jit
    def _fresh_params(self, key: jax.Array) -> dict[str, Any]:
        """Returns untrained parameters."""
        params = {
            name: module.init(jax.random.fold_in(key, index), *map(jnp.zeros, sizes))["params"]
            for index, (name, (module, *sizes)) in enumerate(self._blocks().items())
        }
        return params if self.action_shape is None else params | {"log_std": jnp.zeros(self.action_size)}

    def _replay(self, inputs: Any, history: History | None) -> Outputs:
        """Returns the outputs at every decision of one run, from the `[decision]` inputs that `act` recorded."""
        raise NotImplementedError

    def _value(self, outputs: Outputs) -> jax.Array:
        return self._apply("critic", outputs.for_critic)[..., 0]

    def _review(
        self, result: Result, inputs: Any, drawn: jax.Array, rewards: jax.Array, values: jax.Array, discount: Any
    ) -> tuple[Any, jax.Array, dict[str, jax.Array]]:
        """Looks back on `[run, decision]` columns. Returns `_replay`'s inputs, rewards to learn from, and figures."""
        return inputs, rewards, {}

    def _fitted_to(self, env: Env, seat: int) -> Self:
        return self

    def _blocks(self) -> dict[str, tuple[Any, ...]]:
        """Returns each flax module, with the sizes of its inputs."""
        raise NotImplementedError

    def _head_blocks(self, feature_size: int, critic_size: int | None = None) -> dict[str, tuple[nn.Module, int]]:
        return {
            "actor": (MLP(self.widths, self.action_size, self.activation, gain=0.01), feature_size),
            "critic": (MLP(self.widths, 1, self.activation, gain=1), critic_size or feature_size),
        }

    def _apply(self, block: str, *inputs: Any) -> Any:
        return self._blocks()[block][0].apply({"params": self.params[block]}, *inputs)

    def _heads(self, features: jax.Array) -> Outputs:
        policy = self._apply("actor", features)
        if self.action_shape is not None:
            policy = Gaussian(policy, jnp.broadcast_to(self.params["log_std"], policy.shape))
        return Outputs(policy, features)

    def _observation(self, timestep: TimeStep) -> jax.Array:
        """Returns the flat observation, having checked that the weights fit the game."""
        obs, space = flattened(timestep.obs), timestep.action_space
        assert space is not None
        ours = (self.obs_size,), self.action_size if self.action_shape is None else self.action_shape
        theirs = obs.shape, space.n if isinstance(space, Discrete) else space.shape
        if ours != theirs:
            raise BadValue(
                "The weights of {} are for observations of shape {} and actions {}, but this game has {} and {}. "
                "Train an agent on this game, or choose the one that they were made for.".format(
                    type(self).__name__, *ours, *theirs
                )
            )
        return obs

    def _decision(self, key: jax.Array, outputs: Outputs, timestep: TimeStep, **extras: Any) -> Decision:
        policy = outputs.policy
        if self.action_shape is not None:
            policy = Gaussian(policy.mean.reshape(self.action_shape), policy.log_std.reshape(self.action_shape))
        decision = decide(key, policy, timestep, self.greedy, clip=True)
        drawn = decision.action if self.action_shape is None else decision.extras["unclipped_action"].ravel()
        log_prob, _ = log_prob_and_entropy(outputs.policy, drawn, timestep.legal_actions)
        extras |= {"drawn": drawn, "log_prob": log_prob, "value": self._value(outputs)}
        return decision.replace(extras=decision.extras | extras)


def obs_size(env: Env, seat: int) -> int:
    return jax.eval_shape(lambda: flattened(env.observe(env.reset(jax.random.key(0)), seat))).size


def action_size(env: Env, seat: int) -> int:
    space = env.action_space(seat)
    return int(space.n if isinstance(space, Discrete) else math.prod(space.shape))


def _plain(name: str, value: Any) -> Any:
    """Returns a field of the architecture in Python's own types, which hash and can be saved."""
    if name in _SIZES:
        return positive_int(name, value)
    if name in _LISTS_OF_SIZES:
        if is_int(value) or not isinstance(value, Iterable):
            raise BadType(f"{name} must be a sequence of integers, such as (64, 64), got {value!r}.")
        return tuple(positive_int(f"Each of {name}", one, least=int(name != "unknown_tasks")) for one in value)
    if isinstance(value, np.generic):
        return value.item()
    return tuple(value) if isinstance(value, list) else value
