"""Turns the steps of a game into the records of one seat's history."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.core import trees
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.records import Record, blank_record
from jaxeval.core.traced_game import GameShapes
from jaxeval.core.trees import PyTree


class Draft(struct.PyTreeNode):
    """The record that is still being written, and whether anything is in it.

    For an agent that extends its summaries, `summary` is that of the episode's earlier records.
    """

    record: Record
    is_open: jax.Array
    summary: PyTree = None

    def restarted(self, blank: Record, where: jax.Array) -> Self:
        return self.replace(record=trees.select(where, blank, self.record), is_open=self.is_open & ~where)


@dataclasses.dataclass(frozen=True)
class RecordWriter:
    """Keeps the history of one seat."""

    shapes: GameShapes
    seat: int
    spec: HistorySpec
    agent: Any

    @property
    def _peers(self) -> list[int]:
        return [seat for seat in range(self.shapes.settings.num_players) if seat != self.seat]

    @property
    def _records_peers(self) -> bool:
        return not {"peer_obs", "peer_actions"}.isdisjoint(self.spec.record)

    def blank(self) -> Record:
        return blank_record(self.shapes, self.seat, self.spec)

    def start(self, history: History | None = None, may_have_records: bool = False) -> Draft:
        """Returns the first draft of an episode of `history`; without that, only its like."""
        summary = None
        if self.agent.settings.extends_summary and history is None:
            summary = trees.zeros(self.agent.shapes.summary)
        elif self.agent.settings.extends_summary and history is not None:
            so_far = history.current()  # Zeros are the same in all games, and so cost nothing.
            summary = self.agent.summarize(*(so_far if may_have_records else trees.zeros(so_far)))
            summary = trees.cast(summary, self.agent.shapes.summary)
        return Draft(self.blank(), jnp.bool_(False), summary)

    def before_step(self, history: History, draft: Draft, moves: list[jax.Array]) -> tuple[History, Draft]:
        """Closes the draft if the seats that are about to move need its room."""
        closes = moves[self.seat]
        if self._records_peers:
            closes |= jnp.any(draft.record.peer_acted & jnp.stack([moves[peer] for peer in self._peers]))
        history, draft = self._close(history, draft, closes)
        return history, draft.restarted(self.blank(), closes)

    def after_step(
        self,
        draft: Draft,
        moves: list[jax.Array],
        observe: Callable[[int], PyTree],
        actions: tuple[PyTree, ...],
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
        return draft.replace(record=record.replace(**fields), is_open=is_open)

    def end(self, history: History, draft: Draft, last_obs: PyTree) -> tuple[History, Draft]:
        """Adds the last records of an episode."""
        history, draft = self._close(history, draft, jnp.bool_(True))
        if "obs" in self.spec.record and self.spec.last_obs:
            last = draft.replace(record=self.blank().replace(obs=last_obs), is_open=jnp.bool_(True))
            return self._close(history, last, jnp.bool_(True))
        return history, draft

    def _close(self, history: History, draft: Draft, closes: jax.Array) -> tuple[History, Draft]:
        record, kept = draft.record, closes & draft.is_open
        if self._records_peers and {"obs", "actions"}.isdisjoint(self.spec.record):
            kept &= jnp.any(record.peer_acted)  # A history of peers alone skips the decisions that none answered.
        if "meta_time" in self.spec.record:
            record = record.replace(meta_time=jnp.float32(history.num_finished / self.spec.num_episodes))
        longer = history.add(record, where=kept)
        if self.agent.settings.extends_summary and not history.frozen:
            extended = self.agent.extend_summary(draft.summary, record, history.num_current)
            draft = draft.replace(
                summary=trees.select(longer.num_current > history.num_current, extended, draft.summary)
            )
        return longer, draft
