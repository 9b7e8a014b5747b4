"""The agent of "Fast Peer Adaptation with Context-aware Exploration" (Ma et al., 2024)."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Decision, Env, History, HistorySpec, Record, TimeStep
from jaxeval._devices import cpu_barrier
from jaxeval._errors import BadValue
from jaxeval.baselines.learner import Learner, Outputs, action_size, obs_size
from jaxeval.baselines.networks import ACTIVATIONS, MLP, action_features, flattened

_READABLE = (("obs", "peer_actions"), ("obs", "actions"), ("peer_obs", "peer_actions"))


class PaceAgent(Learner):
    """Encodes its history into a latent, from which it also guesses who it plays with.

    Each record is encoded, records are pooled within their episode, and episodes are pooled in turn. The current
    episode counts even while it is empty. Its extras include `latent` and `identity`, the identification logits.

    Attributes:
        history_spec: its `record` is an observation field and an action field: one of the pairs `("obs",
            "peer_actions")`, `("obs", "actions")` and `("peer_obs", "peer_actions")`.
        identity_sizes: the classes of each peer.
        record_widths: the layers that encode a record.
        latent_widths: the layers after the pooling; the last is the latent.
        pooling: "mean" or "sum", which cost the same at any capacity, or "max".
        activate_after_pooling: moves the last activation of a record's encoding behind the pooling.
        record_sizes: the size of the recorded observations, then of each recorded action. `create` sets it.
    """

    history_spec: HistorySpec = HistorySpec(100, record=_READABLE[0])
    identity_sizes: tuple[int, ...] = struct.field(pytree_node=False, default=(1,))
    record_widths: tuple[int, ...] = struct.field(pytree_node=False, default=(64, 64))
    latent_widths: tuple[int, ...] = struct.field(pytree_node=False, default=(64, 64))
    pooling: str = struct.field(pytree_node=False, default="mean")
    activate_after_pooling: bool = struct.field(pytree_node=False, default=False)
    record_sizes: tuple[int, ...] = struct.field(pytree_node=False, default=())

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        obs, history = self._observation(timestep), timestep.history
        assert history is not None
        if history.spec.last_episode_only:
            pooled = history.summary_total[0]
        else:
            current, _ = timestep.summary or self.summarize(*history.current())
            total, count = history.summary_total
            if self.pooling == "max":
                finished = history.visible & (history.age > 0)
                total = jnp.max(history.summaries[0], 0, where=finished[:, None], initial=self._nothing)
            pooled = self._pooled(self._combine(total, current), count + 1)
        latent, outputs = self._outputs(obs, pooled)
        inputs = {"obs": obs, "episode": timestep.episode, "num_records": history.num_current}
        return self._decision(key, outputs, timestep, inputs=inputs, latent=latent, identity=outputs.identity), memory

    def summarize(self, records: Record, valid: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the vector of an episode, and a 1 that counts it."""
        codes = jnp.where(valid[:, None], self._encoded(records, 1), self._nothing)
        return self._pooled(codes.max(0) if self.pooling == "max" else codes.sum(0), valid.sum()), jnp.int32(1)

    def extend_summary(self, summary: Any, record: Record, count: jax.Array) -> tuple[jax.Array, jax.Array]:
        (vector, one), code = summary, self._encoded(record, 0)
        if self.pooling == "mean":
            return vector + (code - vector) / (count + 1).astype(code.dtype), one
        return jnp.where(count > 0, self._combine(vector, code), code), one

    def _replay(self, inputs: dict[str, jax.Array], history: History | None) -> Outputs:
        """Takes a `history` with the whole run from slot 0 on. Prefix sums give every latent from one encoding."""
        assert history is not None
        episode, seen = inputs["episode"], inputs["num_records"]
        within = self._prefixes(
            jnp.swapaxes(self._encoded(history.records, 2), 0, 1)
        )  # [records so far, episode, code]
        vectors = self._pooled(within[history.lengths, jnp.arange(len(history.lengths))], history.lengths)
        if self.history_spec.last_episode_only:
            pooled = jnp.where(episode[:, None] > 0, vectors[episode - 1], 0)
        else:
            current = self._pooled(within[seen, episode], seen)
            pooled = self._pooled(self._combine(self._prefixes(vectors)[episode], current), episode + 1)
        return self._outputs(inputs["obs"], pooled)[1]

    @property
    def _nothing(self) -> float:
        return -jnp.inf if self.pooling == "max" else 0.0

    def _combine(self, a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.maximum(a, b) if self.pooling == "max" else a + b

    def _prefixes(self, rows: jax.Array) -> jax.Array:
        """Returns the sum or the maximum of the first 0, 1, 2, ... rows."""
        return jax.lax.associative_scan(self._combine, jnp.concatenate([jnp.full_like(rows[:1], self._nothing), rows]))

    def _pooled(self, total: jax.Array, count: jax.Array) -> jax.Array:
        """Turns the sum or the maximum of `count` vectors into their pool, which is zeros for none."""
        count = count[..., None].astype(total.dtype)
        return jnp.where(count > 0, total / jnp.maximum(count, 1) if self.pooling == "mean" else total, 0)

    def _encoded(self, records: Record, num_leading: int) -> jax.Array:
        obs, actions = (getattr(records, field) for field in self.history_spec.record)
        if obs is None or actions is None:
            raise BadValue(f"This PaceAgent reads {self.history_spec.record}. Add them to the history's record.")
        actions = actions if isinstance(actions, tuple) else (actions,)
        parts = [action_features(*pair, num_leading) for pair in zip(actions, self.record_sizes[1:], strict=False)]
        features = _side_by_side(flattened(obs, num_leading), *parts)
        if features.shape[-1] != sum(self.record_sizes) or len(actions) != len(parts):
            raise BadValue(
                f"The weights of PaceAgent are for records of shape ({sum(self.record_sizes)},) with "
                f"{len(self.record_sizes) - 1} actions, but this game gives {features.shape[-1:]} with {len(actions)}."
            )
        codes = self._apply("record", features)
        return codes if self.activate_after_pooling else ACTIVATIONS[self.activation](codes)

    def _outputs(self, obs: jax.Array, pooled: jax.Array) -> tuple[jax.Array, Outputs]:
        if self.activate_after_pooling:
            pooled = ACTIVATIONS[self.activation](pooled)
        latent = jax.nn.relu(self._apply("latent", pooled))
        outputs = self._heads(_side_by_side(obs, latent))
        return latent, outputs._replace(identity=self._apply("identity", latent))

    def _blocks(self) -> dict[str, tuple[Any, ...]]:
        (*record_hidden, code), (*latent_hidden, latent) = self.record_widths, self.latent_widths
        return {
            "record": (MLP(tuple(record_hidden), code, self.activation), sum(self.record_sizes)),
            "latent": (MLP(tuple(latent_hidden), latent, self.activation), code),
            "identity": (MLP((), sum(self.identity_sizes), self.activation, gain=0.5), latent),
            **self._head_blocks(self.obs_size + latent),
        }

    def _fitted_to(self, env: Env, seat: int) -> Self:
        if self.history_spec.record not in _READABLE or self.pooling not in ("mean", "sum", "max"):
            raise BadValue(
                f"PaceAgent needs a history_spec whose record is one of {_READABLE}, and the pooling 'mean', 'sum' or "
                f"'max'. Got {self.history_spec.record} and {self.pooling!r}."
            )
        peers = [other for other in range(env.num_players) if other != seat]
        observers, actors = (peers if field.startswith("peer") else [seat] for field in self.history_spec.record)
        sizes = sum(obs_size(env, other) for other in observers), *(action_size(env, other) for other in actors)
        return self.replace(record_sizes=sizes)


def _side_by_side(*parts: jax.Array) -> jax.Array:
    # Without the barrier, XLA computes the parts inside the concatenation, one number at a time.
    return jnp.concatenate(cpu_barrier(parts), -1)
