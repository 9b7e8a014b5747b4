"""One episode of one game. Under `vmap` all games step together, and one that ends early is held as it is."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.core import trees
from jaxeval.core.agent import Decision
from jaxeval.core.contracts import GameShapes, standard_outcome
from jaxeval.core.env import Env, Outcome, overrides
from jaxeval.core.keys import Purpose, RunKeys
from jaxeval.core.player import Knowledge, Player, PlayerState
from jaxeval.core.step import Step
from jaxeval.core.trees import PyTree

_STEPS_BETWEEN_CHECKS = 16


class _Carry(struct.PyTreeNode):
    time: jax.Array  # The same in every game.
    num_steps: jax.Array
    state: PyTree
    last_states: tuple[PyTree, ...]  # As each seat last saw it; empty when the seats end together.
    alive: jax.Array  # One flag, or one per seat, as the game gives them.
    terminated: jax.Array  # Likewise.
    illegal: jax.Array
    returns: tuple[jax.Array, ...]
    metrics: dict[str, jax.Array]
    players: tuple[PlayerState, ...]
    trajectory: PyTree

    def state_for(self, seat: int) -> PyTree:
        return self.last_states[seat] if self.last_states else self.state


@dataclasses.dataclass(frozen=True)
class Episode:
    """Everything that stays fixed during an episode.

    Attributes:
        players: the evaluated agent, then its opponents.
        record: picks what to keep of each step; None keeps nothing.
        num_rows: the length of the recording.
        cheap_branches: true on a CPU. Elsewhere a branch on data costs a round trip to the host, so idle players
            are not skipped, and the end of the episode is looked for only now and then.
    """

    env: Env
    shapes: GameShapes
    players: Sequence[Player]
    keys: RunKeys
    index: jax.Array
    record: Callable[[Step], PyTree] | None
    num_rows: int
    cheap_branches: bool

    def play(
        self, state: PyTree, knowledge: Sequence[Knowledge], invalid: Any
    ) -> tuple[PyTree, tuple[Knowledge, ...], dict[str, Any]]:
        """Returns the last state, what each player knows afterwards, and this episode's entries of the result."""
        end = self._play_out(self._start(state, knowledge))
        returns = jnp.stack(end.returns)
        invalid = invalid | end.illegal | ~functools.reduce(jnp.logical_and, map(jnp.isfinite, end.returns))
        returns, metrics = jax.tree.map(lambda total: jnp.where(invalid, jnp.nan, total), (returns, end.metrics))
        learnt = tuple(
            player.finish(own, end.state_for(player.seat), self.index, returns, metrics)
            for player, own in zip(self.players, end.players, strict=True)
        )
        seat = self.players[0].seat
        entries = {
            "returns": returns[seat],
            "lengths": end.players[0].step,
            "truncated": ~_of_seat(end.terminated, seat),
            "invalid": invalid,
            "seat_returns": returns,
            "metrics": metrics,
        }
        if self.record is not None:
            entries["trajectory"] = _write_row(end.trajectory, end.num_steps, self._last_row(end))
        return end.state, learnt, entries

    @property
    def _seats(self) -> range:
        return range(self.env.num_players)

    def _play_out(self, start: _Carry) -> _Carry:
        num_blocks = math.ceil(self.env.max_steps / _STEPS_BETWEEN_CHECKS)

        def block(carry: _Carry) -> _Carry:
            return jax.lax.scan(
                lambda c, _: (self._step(c), None), carry, length=math.ceil(self.env.max_steps / num_blocks)
            )[0]

        if not self.cheap_branches and num_blocks == 1:
            return block(start)
        return jax.lax.while_loop(
            lambda c: trees.in_any_game(c.alive), self._step if self.cheap_branches else block, start
        )

    def _start(self, state: PyTree, knowledge: Sequence[Knowledge]) -> _Carry:
        blank = trees.zeros(self.shapes.outcome)
        carry = _Carry(
            time=jnp.int32(0),
            num_steps=jnp.int32(0),
            state=state,
            last_states=(state,) * blank.terminated.size if blank.terminated.ndim else (),
            alive=~blank.terminated,
            terminated=blank.terminated,
            illegal=jnp.bool_(False),
            returns=tuple(blank.reward),
            metrics={
                name: jnp.full_like(zero, -jnp.inf) if name in self.env.max_metrics else zero
                for name, zero in blank.metrics.items()
            },
            players=tuple(player.start(known) for player, known in zip(self.players, knowledge, strict=True)),
            trajectory=None,
        )
        if self.record is None:
            return carry
        return carry.replace(trajectory=trees.zeros(jax.eval_shape(self._last_row, carry), self.num_rows))

    def _step(self, carry: _Carry) -> _Carry:
        env, playing = self.env, jnp.any(carry.alive)
        alive = [_of_seat(carry.alive, seat) for seat in self._seats]
        to_move = jnp.asarray(env.to_move(carry.state))
        moves = [alive[seat] & to_move[seat] for seat in self._seats]
        # A seat that has ended witnesses no further moves.
        witnessed = [[move & alive[player.seat] for move in moves] for player in self.players]

        owns, decisions = [], []
        actions = list(trees.zeros(self.shapes.actions))
        for player, own, seen in zip(self.players, carry.players, witnessed, strict=True):
            own = player.before_step(own, seen)
            decision, memory = self._decide(player, own, carry, moves[player.seat])
            actions[player.seat] = trees.select(player.active, decision.action, actions[player.seat])
            owns.append(own.replace(memory=memory))
            decisions.append(decision)

        illegal = carry.illegal
        for seat in self._seats:
            legal = self._seated(seat).legal_actions(carry.state) if overrides(env, "legal_actions") else None
            illegal |= moves[seat] & ~env.action_space(seat).contains(actions[seat], legal)  # type: ignore[arg-type]

        state, outcome = env.step(self.keys(Purpose.STEP, self.index, carry.time), carry.state, tuple(actions))
        state, outcome = trees.cast((state, standard_outcome(outcome)), (self.shapes.state, self.shapes.outcome))
        terminated = carry.alive & outcome.terminated
        truncated = carry.alive & ~terminated & (outcome.truncated | (carry.time + 1 == env.max_steps))
        rewards = [jnp.where(alive[seat], outcome.reward[seat], 0) for seat in self._seats]
        metrics = {
            name: (jnp.maximum if name in env.max_metrics else jnp.add)(total, outcome.metrics[name])
            for name, total in carry.metrics.items()
        }

        trajectory = carry.trajectory
        if self.record is not None:
            counted = Outcome(jnp.stack(rewards), terminated, truncated, outcome.metrics)
            row = self._row(carry, jnp.stack(moves), tuple(actions), decisions, counted)
            trajectory = _write_row(trajectory, carry.time, trees.keep_if(playing, row))

        observe = functools.cache(lambda seat: self._seated(seat).observe(carry.state))
        return _Carry(
            time=carry.time + 1,
            num_steps=carry.num_steps + playing,
            state=trees.select(playing, state, carry.state),
            last_states=tuple(trees.select(alive[seat], state, last) for seat, last in enumerate(carry.last_states)),
            alive=carry.alive & ~terminated & ~truncated,
            terminated=carry.terminated | terminated,
            illegal=illegal,
            returns=tuple(total + reward for total, reward in zip(carry.returns, rewards, strict=True)),
            metrics=trees.select(playing, metrics, carry.metrics),
            players=tuple(
                player.after_step(own, seen, observe, tuple(actions), rewards[player.seat])
                for player, own, seen in zip(self.players, owns, witnessed, strict=True)
            ),
            trajectory=trajectory,
        )

    def _decide(
        self, player: Player, own: PlayerState, carry: _Carry, seat_moves: jax.Array
    ) -> tuple[Decision, PyTree]:
        moves = seat_moves & player.active

        def decide() -> tuple[Decision, PyTree]:
            key = self.keys(Purpose.ACT, self.index, carry.time, seat=player.seat)
            return player.decide(key, own, carry.state, self.index, moves)

        if self.cheap_branches and (overrides(self.env, "to_move") or player.active is not True):
            return jax.lax.cond(trees.in_any_game(moves), decide, lambda: player.idle(own))
        return decide()

    def _seated(self, seat: int) -> Player:
        return next(player for player in self.players if player.seat == seat)

    def _last_row(self, carry: _Carry) -> PyTree:
        decisions = [player.idle(own)[0] for player, own in zip(self.players, carry.players, strict=True)]
        nobody = jnp.zeros(self.env.num_players, bool)
        ended = carry.replace(alive=nobody)
        return self._row(ended, nobody, trees.zeros(self.shapes.actions), decisions, trees.zeros(self.shapes.outcome))

    def _row(
        self,
        carry: _Carry,
        moves: jax.Array,
        actions: tuple[jax.Array, ...],
        decisions: list[Decision],
        outcome: Outcome,
    ) -> PyTree:
        def of_opponents(values: list[PyTree]) -> dict[int, tuple[PyTree, ...]]:
            by_kind: dict[int, tuple[PyTree, ...]] = {}
            for player, value in zip(self.players[1:], values[1:], strict=True):
                by_kind[player.kind] = (*by_kind.get(player.kind, ()), trees.keep_if(player.active, value))
            return by_kind

        memories, extras = [own.memory for own in carry.players], [decision.extras for decision in decisions]
        step = Step(
            valid=jnp.any(carry.alive),
            state=carry.state,
            obs=tuple(self._seated(seat).observe(carry.state_for(seat)) for seat in self._seats),
            legal_actions=tuple(self._seated(seat).legal_actions(carry.state_for(seat)) for seat in self._seats),
            acted=moves,
            actions=actions,
            rewards=outcome.reward,
            terminated=jnp.broadcast_to(outcome.terminated, moves.shape),
            truncated=jnp.broadcast_to(outcome.truncated, moves.shape),
            metrics=outcome.metrics,
            memory=memories[0],
            extras=extras[0],
            opponent_memory=of_opponents(memories),
            opponent_extras=of_opponents(extras),
        )
        assert self.record is not None
        return jax.tree.map(jnp.asarray, self.record(step))


def _of_seat(flags: jax.Array, seat: int) -> jax.Array:
    return flags[seat] if flags.ndim else flags


def _write_row(trajectory: PyTree, index: jax.Array, row: PyTree) -> PyTree:
    return jax.tree.map(lambda column, value: column.at[index].set(value), trajectory, row)
