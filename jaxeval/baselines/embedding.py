"""A task-embedding agent, after Hausman et al. (2018) and garage's TEPPO."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Decision, Env, History, Pool, Result, TimeStep
from jaxeval._arguments import is_concrete
from jaxeval._errors import BadValue
from jaxeval._pools import Members, kinds_of
from jaxeval.adapters import Gaussian
from jaxeval.baselines.learner import Learner, Outputs
from jaxeval.baselines.networks import MLP, flattened, log_prob_and_entropy
from jaxeval.diagnostics import EmbeddingEpisodes, embedding_figures, inference_windows

_LOG_STD_RANGE = math.log(0.01), math.log(0.2)  # Of a latent. Its mean is from -1 to 1, so tasks can stay apart.


class EmbeddingAgent(Learner):
    """Draws a latent for its task once an episode, and acts on it and the observation, never on the task's id.

    An inference network learns to read the latent from the observations, and the policy is paid for making that
    easy. It plays the tasks of `envs.tasks.task_pool`, with continuous actions. Its extras include `latent`; if it is
    `greedy`, that is the encoder's mean.

    Attributes:
        num_tasks: one more than the highest task id. `create` reads it from the pool.
        unknown_tasks: the lower ids that the pool lacks. The encoder knows nothing of these or of higher ones, so
            they make the episode invalid.
        latent_size: the numbers in a latent.
        embedding_widths: the hidden layers of the encoder, and of the inference network.
        window: the observations that the inference network reads.
        policy_ent_coeff: what the policy's entropy pays on each step.
        inference_ce_coeff: what the inference network's cross-entropy costs on each step.
        encoder_ent_coeff: the weight of the encoder's entropy in the loss.
    """

    num_tasks: int = struct.field(pytree_node=False, default=1)
    unknown_tasks: tuple[int, ...] = struct.field(pytree_node=False, default=())
    latent_size: int = struct.field(pytree_node=False, default=2)
    embedding_widths: tuple[int, ...] = struct.field(pytree_node=False, default=(20, 20))
    window: int = struct.field(pytree_node=False, default=6)
    policy_ent_coeff: float = struct.field(pytree_node=False, default=0.001)
    inference_ce_coeff: float = struct.field(pytree_node=False, default=0.05)
    encoder_ent_coeff: float = struct.field(pytree_node=False, default=0.001)

    @classmethod
    def create(cls, key: jax.Array, env: Env | Members, *, seat: int = 0, **fields: Any) -> Self:
        ids = set()
        if isinstance(env, Pool) and isinstance(env.labels, np.ndarray | jax.Array):
            ids = set(env.labels.ravel().tolist())
        elif "num_tasks" not in fields:  # A list has no labels, but the tasks in it know their ids.
            # Read before they are pooled, since under jit a stack of known ids is traced.
            tasks = env.values() if isinstance(env, dict) else env if isinstance(env, list) else kinds_of(env, "env")
            stacks = [getattr(task, "task_id", ()) for task in tasks]
            ids = {task for stack in stacks if is_concrete(stack) for task in np.ravel(stack).tolist()}
        if ids:
            fields = {"num_tasks": max(ids) + 1, "unknown_tasks": sorted(set(range(max(ids))) - ids)} | fields
        return super().create(key, env, seat=seat, **fields)

    def init(self, key: jax.Array) -> jax.Array:
        """Returns the noise of this episode's latent. With it, the policy's gradient can reach the encoder."""
        return jnp.zeros(self.latent_size) if self.greedy else jax.random.normal(key, (self.latent_size,))

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        obs = self._observation(timestep.replace(obs=_without_task(timestep.obs)))
        inputs = {"obs": obs, "task": timestep.obs["task_obs"], "noise": memory}
        _, latent, outputs = self._outputs(inputs)
        return self._decision(key, outputs, timestep, inputs=inputs, latent=latent), memory

    def _review(
        self, result: Result, inputs: Any, drawn: jax.Array, rewards: jax.Array, values: jax.Array, discount: Any
    ) -> tuple[Any, jax.Array, dict[str, jax.Array]]:
        """Adds the inference windows and the entropy terms, and returns garage's figures."""
        if result.returns.shape[-1] > 1 or result.seat_returns.shape[-1] > 1:
            raise BadValue("An EmbeddingAgent learns one-player tasks, with PPO(num_episodes=1).")
        lengths, success = result.lengths.ravel(), result.metrics.get("success")
        windows = jax.lax.collapse(inference_windows(inputs["obs"], self.window, lengths=lengths), 2)
        encoder, latents, outputs = self._outputs(inputs)
        episodes = EmbeddingEpisodes(
            lengths=lengths,
            terminated=~result.truncated.ravel(),
            tasks=inputs["task"][:, 0],
            latents=latents[:, 0],
            rewards=rewards,
            baselines=values,
            actions=drawn,
            policy=outputs.policy[:2],
            encoder=(encoder.mean[:, 0], encoder.log_std[:, 0]),
            inference=self._inferred(windows)[:2],
            task_log_std=self._encoded(jnp.eye(self.num_tasks)).log_std,
            success=None if success is None else success.ravel() > 0,
        )
        found = embedding_figures(
            episodes,
            discount=discount,
            policy_ent_coeff=self.policy_ent_coeff,
            inference_ce_coeff=self.inference_ce_coeff,
            softplus=True,
        )
        weights = jnp.broadcast_to(discount ** jnp.arange(rewards.shape[1]).astype(float), rewards.shape)
        return inputs | {"window": windows, "weight": weights}, found.rewards, found.figures

    def _replay(self, inputs: dict[str, jax.Array], history: History | None) -> Outputs:
        encoder, latent, outputs = self._outputs(inputs)
        log_prob, _ = log_prob_and_entropy(self._inferred(inputs["window"]), jax.lax.stop_gradient(latent), None)
        _, entropy = log_prob_and_entropy(encoder, latent, None)
        return outputs._replace(auxiliary_loss=-inputs["weight"] * log_prob - self.encoder_ent_coeff * entropy)

    def _outputs(self, inputs: dict[str, jax.Array]) -> tuple[Gaussian, jax.Array, Outputs]:
        task = jax.nn.one_hot(inputs["task"], self.num_tasks)
        known = np.isin(np.arange(self.num_tasks), self.unknown_tasks, invert=True)
        task = jnp.where(task.any(-1, keepdims=True, where=known), task, jnp.nan)
        encoder = self._encoded(task)
        latent = encoder.mean + jnp.exp(encoder.log_std) * inputs["noise"]
        outputs = self._heads(jnp.concatenate([inputs["obs"], latent], -1))
        for_critic = jnp.concatenate([inputs["obs"], task, jax.lax.stop_gradient(latent)], -1)
        return encoder, latent, outputs._replace(for_critic=for_critic)

    def _encoded(self, task: jax.Array) -> Gaussian:
        mean, spread = jnp.split(self._apply("encoder", task), 2, -1)
        least, most = _LOG_STD_RANGE
        return Gaussian(jnp.tanh(mean), least + (most - least) * jax.nn.sigmoid(spread))

    def _inferred(self, window: jax.Array) -> Gaussian:
        mean, spread = jnp.split(self._apply("inference", window), 2, -1)
        return Gaussian(mean, _LOG_STD_RANGE[0] * (1 - jax.nn.sigmoid(spread + 2)))

    def _blocks(self) -> dict[str, tuple[Any, ...]]:
        def gaussian(gain: float) -> MLP:
            return MLP(self.embedding_widths, 2 * self.latent_size, self.activation, gain)

        features = self.obs_size + self.latent_size
        return {
            "encoder": (gaussian(1), self.num_tasks),
            "inference": (gaussian(0.01), self.window * self.obs_size),
            **self._head_blocks(features, features + self.num_tasks),
        }

    def _fitted_to(self, env: Env, seat: int) -> Self:
        if self.action_shape is None:
            raise BadValue("An EmbeddingAgent needs continuous actions. For discrete ones, use a Generalist.")
        obs = jax.eval_shape(lambda: flattened(_without_task(env.observe(env.reset(jax.random.key(0)), seat))))
        return self.replace(obs_size=obs.size)


def _without_task(obs: Any) -> Any:
    if not isinstance(obs, dict) or not {"env_obs", "task_obs"} <= obs.keys():
        raise BadValue("An EmbeddingAgent must be told its task. Make the pool with jaxeval.envs.tasks.task_pool.")
    return obs["env_obs"]
