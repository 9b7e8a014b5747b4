"""Turns the steps of a game into the records of one seat's history."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.core import trees
from jaxeval.core.contracts import GameShapes, game_shapes
from jaxeval.core.env import Env
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.trees import PyTree


class Record(struct.PyTreeNode):
    """One decision of an agent, with what followed until its next. Fields that the spec leaves out are None.

    A record with `acted` false holds the last observation of an episode, or something that no decision has room
    for: a peer's move or a reward before the agent's first decision, or a peer's second move in a row.

    Attributes:
        acted: whether the agent made a decision.
        obs: the observation that it acted on, or its last one; else zeros.
        actions: its action; else -1, or zeros for a `Box`.
        rewards: all that it earned during the record.
        peer_acted: `[peer]` whether each other seat moved, in seat order. Comes with either peer field.
        peer_obs: a tuple with the observation that each peer acted on; else zeros.
        peer_actions: a tuple with the action of each peer; else -1, or zeros for a `Box`.
        meta_time: the finished episodes in the history at the time, as a share of its capacity.
    """

    acted: Any
    obs: PyTree = None
    actions: Any = None
    rewards: Any = None
    peer_acted: Any = None
    peer_obs: Any = None
    peer_actions: Any = None
    meta_time: Any = None

    @classmethod
    def blank(cls, env: Env, spec: HistorySpec, seat: int = 0) -> "Record":
        """Returns the record in which nothing happened: the example for a history that you fill for `evaluate`."""
        return RecordWriter(env, game_shapes(env, jax.random.key(0)), seat, spec).blank()


class Draft(struct.PyTreeNode):
    """The record that is still being written, and whether anything is in it."""

    record: Record
    is_open: jax.Array

    def restarted(self, blank: Record, where: jax.Array) -> Self:
        return self.replace(record=trees.select(where, blank, self.record), is_open=self.is_open & ~where)


@dataclasses.dataclass(frozen=True)
class RecordWriter:
    """Keeps the history of one seat."""

    env: Env
    shapes: GameShapes
    seat: int
    spec: HistorySpec

    def __post_init__(self) -> None:
        name = type(self.env).__name__
        if self._records_peers and not self._peers:
            raise ValueError(f"{name} has one player, so there are no peers to record. Change HistorySpec.record.")
        scalars = [key for key, metric in self.shapes.outcome.metrics.items() if metric.shape == ()]
        if self.spec.drop_metric not in (None, *scalars):
            raise ValueError(
                f"drop_metric is {self.spec.drop_metric!r}, but the scalar metrics of {name} are {scalars}."
            )

    @property
    def _peers(self) -> list[int]:
        return [seat for seat in range(self.env.num_players) if seat != self.seat]

    @property
    def _records_peers(self) -> bool:
        return not {"peer_obs", "peer_actions"}.isdisjoint(self.spec.record)

    def blank(self) -> Record:
        fields = {
            "obs": trees.zeros(self.shapes.obs[self.seat]),
            "actions": self.env.action_space(self.seat).no_action(),
            "rewards": jnp.zeros((), self.shapes.outcome.reward.dtype),
            "peer_obs": tuple(trees.zeros(self.shapes.obs[peer]) for peer in self._peers),
            "peer_actions": tuple(self.env.action_space(peer).no_action() for peer in self._peers),
            "meta_time": jnp.float32(0),
        }
        peer_acted = jnp.zeros(len(self._peers), bool) if self._records_peers else None
        return Record(jnp.bool_(False), peer_acted=peer_acted, **{name: fields[name] for name in self.spec.record})

    def empty_history(self, summarize: Callable[[PyTree, jax.Array], PyTree]) -> History:
        history = History.empty(self.spec, self.blank(), self.env.max_steps + 1)
        summary = trees.zeros(jax.eval_shape(summarize, *history.current()))
        return History.empty(self.spec, self.blank(), history.max_records, summary=summary)

    def check_given(self, history: History) -> None:
        """Refuses a history whose records this seat could not have written."""
        name, needed = type(self.env).__name__, self.env.max_steps + 1
        given, wanted = trees.describe(trees.take(history.records, (0, 0))), trees.describe(self.blank())
        if given != wanted:
            raise ValueError(
                f"The given history holds {given}, but seat {self.seat} of {name} records {wanted}. "
                "Build it from Record.blank(env, spec, seat)."
            )
        if history.max_records < needed and not history.frozen:
            raise ValueError(
                f"The given history has room for {history.max_records} records an episode, but {name} may need "
                f"{needed}. Raise max_records, or freeze the history."
            )

    def start(self) -> Draft:
        return Draft(self.blank(), jnp.bool_(False))

    def before_step(self, history: History, draft: Draft, moves: list[jax.Array]) -> tuple[History, Draft]:
        """Closes the draft if the seats that are about to move need its room."""
        closes = moves[self.seat]
        if self._records_peers:
            closes |= jnp.any(draft.record.peer_acted & jnp.stack([moves[peer] for peer in self._peers]))
        return self._close(history, draft, closes), draft.restarted(self.blank(), closes)

    def after_step(
        self,
        draft: Draft,
        moves: list[jax.Array],
        observe: Callable[[int], PyTree],
        actions: tuple[jax.Array, ...],
        reward: jax.Array,
    ) -> Draft:
        """Writes a step into the draft. `observe` gives a seat's observation from before the step."""
        record, acts, wanted = draft.record, moves[self.seat], self.spec.record
        fields: dict[str, Any] = {"acted": record.acted | acts}
        is_open = draft.is_open | acts

        def of_peers(new: Callable[[int], PyTree], old: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
            return tuple(trees.select(moves[peer], new(peer), old[i]) for i, peer in enumerate(self._peers))

        if "obs" in wanted:
            fields["obs"] = trees.select(acts, observe(self.seat), record.obs)
        if "actions" in wanted:
            fields["actions"] = trees.select(acts, actions[self.seat], record.actions)
        if "rewards" in wanted:
            fields["rewards"] = record.rewards + reward
            is_open |= reward != 0
        if "peer_obs" in wanted:
            fields["peer_obs"] = of_peers(observe, record.peer_obs)
        if "peer_actions" in wanted:
            fields["peer_actions"] = of_peers(actions.__getitem__, record.peer_actions)
        if self._records_peers:
            fields["peer_acted"] = record.peer_acted | jnp.stack([moves[peer] for peer in self._peers])
            is_open |= jnp.any(fields["peer_acted"])
        return Draft(record.replace(**fields), is_open)

    def end(self, history: History, draft: Draft, last_obs: PyTree) -> History:
        """Adds the last records of an episode."""
        history = self._close(history, draft, jnp.bool_(True))
        if "obs" in self.spec.record and self.spec.last_obs:
            history = self._close(history, Draft(self.blank().replace(obs=last_obs), jnp.bool_(True)), jnp.bool_(True))
        return history

    def _close(self, history: History, draft: Draft, closes: jax.Array) -> History:
        record, kept = draft.record, closes & draft.is_open
        if self._records_peers and {"obs", "actions"}.isdisjoint(self.spec.record):
            kept &= jnp.any(record.peer_acted)  # A history of peers alone skips the decisions that none answered.
        if "meta_time" in self.spec.record:
            record = record.replace(meta_time=jnp.float32(history.num_finished / self.spec.num_episodes))
        return history.add(record, where=kept)
