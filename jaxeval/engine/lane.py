"""A lane: one place in a batch, where runs are played one after another.

It has four transitions, each a pure function of one game: `begin_run`, `begin_episode`, `step` and `end_episode`. A
driver decides when to call them, and batches them with `vmap`. Stepping a game that has ended changes nothing that
counts, so lanes can step together.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval.core import trees
from jaxeval.core.agent import Agent, Decision
from jaxeval.core.contracts import GameShapes, game_shapes, standard_outcome
from jaxeval.core.env import Env, Outcome
from jaxeval.core.history import History
from jaxeval.core.trees import PyTree
from jaxeval.engine import recording, totals
from jaxeval.engine.job import Cohort, Job
from jaxeval.engine.keys import Purpose, Streams, key_for, streams_of
from jaxeval.engine.pairing import blamed, line_up
from jaxeval.engine.player import Player, PlayerState
from jaxeval.engine.switching import opponents_met

_LARGE_MEMORY = 4096  # Bytes.


class RunState(struct.PyTreeNode):
    """What goes from one episode to the next.

    Attributes:
        streams: the source of the run's keys.
        met: `[episode]` the opponents' indices under switching, else None.
        episode: the index of the episode that is being played, or is next.
        game: the state of the game.
        players: in the order of `Lane.players`.
    """

    streams: Streams
    met: jax.Array | None
    episode: jax.Array
    game: PyTree
    players: tuple[PlayerState, ...]


class EpisodeState(struct.PyTreeNode):
    """What goes from one step to the next.

    Attributes:
        run: with the game and the players as they are now.
        opponents: under switching, the weights of those who are met in this episode.
        time: the calls of `Lane.step` so far, whether or not the game had ended.
        num_steps: those that were played.
        last_seen: the game as each seat last saw it; empty where the seats end together, or nobody looks.
        alive: one flag, or one for each seat, as the game gives them.
        terminated: likewise.
        invalid: whether an illegal action has spoilt the episode.
        returns: by seat.
        metrics: by name.
        trajectory: `[step, ...]` the recording, or None.
    """

    run: RunState
    opponents: tuple[Agent, ...]
    time: jax.Array
    num_steps: jax.Array
    last_seen: tuple[PyTree, ...]
    alive: jax.Array
    terminated: jax.Array
    invalid: jax.Array
    returns: tuple[totals.Total, ...]
    metrics: dict[str, totals.Total]
    trajectory: PyTree = None

    def seen_by(self, seat: int) -> PyTree:
        return self.last_seen[seat] if self.last_seen else self.run.game


@dataclasses.dataclass(frozen=True)
class Lane:
    """What stays fixed while the runs of one case are played. Weights are here, so they are never copied per game.

    Attributes:
        players: the evaluated agent, then its opponents. Where these switch across kinds, a seat has one of each.
    """

    job: Job
    cohort: Cohort
    case: jax.Array
    env: Env
    shapes: GameShapes
    players: tuple[Player, ...]

    @classmethod
    def checked(cls, job: Job, cohort: Cohort) -> Self:
        """Returns the lane of the cohort's first case, having checked the contracts of its game and its players."""
        member = cohort.cases[0] % job.num_members
        env, agent = job.tasks.member(cohort.env_kind, member), job.agents.member(cohort.agent_kind, member)
        with blamed("env", cohort.env_kind):
            shapes = game_shapes(env, job.key)
        with blamed("agent", cohort.agent_kind, cohort.seat):
            players = [Player.checked(job.key, env, shapes, agent, cohort.seat, history=_given_history(job, 0, 0))]
        for kind, seat, peer in _opponents(job, cohort, member, env.num_players):
            with blamed("opponents", kind, seat):
                players.append(Player.checked(job.key, env, shapes, peer, seat, kind))
        if job.return_history and players[0].spec is None:
            raise ValueError(f"return_history is set, but {type(agent).__name__} has no history. Pass a HistorySpec.")
        return cls(job, cohort, cohort.cases[0], env, shapes, tuple(players))

    @classmethod
    def of(cls, job: Job, cohort: Cohort, case: jax.Array, shapes: GameShapes, checked: Sequence[Player]) -> Self:
        """Returns the lane of any case of a cohort whose players have been `checked`."""
        member = case % job.num_members
        env, peers = job.tasks.member(cohort.env_kind, member), _opponents(job, cohort, member, len(shapes.obs))
        agents = job.agents.member(cohort.agent_kind, member), *(peer for *_, peer in peers)
        players = tuple(player.playing(env, agent) for player, agent in zip(checked, agents, strict=True))
        return cls(job, cohort, case, env, shapes, players)

    @property
    def remembers(self) -> bool:
        """Whether anything goes from one episode to the next."""
        return self.shapes.carries_over or any(player.remembers for player in self.players)

    def begin_run(self, run: jax.Array) -> RunState:
        """Returns the start of the run at this index of the job: no memory yet, and an empty or given history."""
        job, met = self.job, None
        case = None if job.share_randomness else self.case
        streams = streams_of(job.key, case, job.first_run + run, self.env.num_players)
        if job.switching is not None:
            met = opponents_met(job.switching, streams, self.case, run, job.num_episodes, job.num_members)
        agent, *opponents = self.players
        players = agent.begin_run(_given_history(job, self.case, run)), *(one.begin_run(None) for one in opponents)
        return RunState(streams, met, jnp.int32(0), trees.zeros(self.shapes.state), players)

    def begin_episode(self, run: RunState) -> EpisodeState:
        """Seats the opponents, refreshes memory and resets the game."""
        first = run.episode == 0
        switched = first if run.met is None else first | (run.met[run.episode] != run.met[run.episode - 1])
        state = self.blank_episode(run.replace(game=self.reset(run)))
        players = []
        for index, (player, own) in enumerate(zip(self.seated(state), run.players, strict=True)):
            if index and run.met is not None and own.history is not None:
                own = own.replace(history=trees.select(switched, own.history.clear(), own.history))
            key = key_for(run.streams, Purpose.INIT, run.episode, seat=player.seat)
            players.append(player.begin_episode(key, own, arrives=switched if index else first))
        return state.replace(run=state.run.replace(players=tuple(players)))

    def step(self, state: EpisodeState) -> EpisodeState:
        """Lets each seat that is to move decide, and plays one step of the game."""
        env, run, players, playing = self.env, state.run, self.seated(state), jnp.any(state.alive)
        seats, to_move = range(env.num_players), jnp.asarray(env.to_move(run.game))
        alive = [_of_seat(state.alive, seat) for seat in seats]
        moves = [alive[seat] & to_move[seat] for seat in seats]
        # A seat that has ended witnesses no further moves.
        witnessed = [[move & alive[player.seat] for move in moves] for player in players]

        owns, decisions = [], []
        actions = list(trees.zeros(self.shapes.actions))
        for player, own, seen in zip(players, run.players, witnessed, strict=True):
            own = player.before_step(own, seen)
            decision, memory = self._decide(player, own, state, moves[player.seat] & player.active, alive[player.seat])
            actions[player.seat] = trees.select(player.active, decision.action, actions[player.seat])
            owns.append(own.replace(memory=memory))
            decisions.append(decision)

        invalid = state.invalid
        for seat in seats:
            legal = env.legal_actions(run.game, seat) if self.shapes.masked[seat] else None
            invalid |= moves[seat] & ~env.action_space(seat).contains(actions[seat], legal)  # type: ignore[arg-type]

        game, outcome = self.advance(state, tuple(actions))
        terminated = state.alive & outcome.terminated
        truncated = state.alive & ~terminated & (outcome.truncated | (state.time + 1 == env.max_steps))
        rewards = [jnp.where(alive[seat], outcome.reward[seat], 0) for seat in seats]
        metrics = {
            name: (totals.raise_to if name in self.shapes.max_metrics else totals.add)(total, outcome.metrics[name])
            for name, total in state.metrics.items()
        }

        trajectory = state.trajectory
        if self.job.record is not None:
            counted = Outcome(jnp.stack(rewards), terminated, truncated, outcome.metrics)
            row = self._row(state, playing, jnp.stack(moves), tuple(actions), decisions, counted)
            trajectory = recording.written(trajectory, state.time, trees.keep_if(playing, row))

        observe = functools.cache(lambda seat: self.shapes.observe(env, run.game, seat))
        owns = [
            player.after_step(own, seen, observe, tuple(actions), rewards[player.seat])
            for player, own, seen in zip(players, owns, witnessed, strict=True)
        ]
        return state.replace(
            run=run.replace(
                game=trees.select(playing, game, run.game) if self._shows_end else game, players=tuple(owns)
            ),
            time=state.time + 1,
            num_steps=state.num_steps + playing,
            last_seen=tuple(trees.select(alive[seat], game, last) for seat, last in enumerate(state.last_seen)),
            alive=state.alive & ~terminated & ~truncated,
            terminated=state.terminated | terminated,
            invalid=invalid,
            returns=tuple(map(totals.add, state.returns, rewards)),
            metrics=trees.select(playing, metrics, state.metrics),
            trajectory=trajectory,
        )

    def end_episode(self, state: EpisodeState) -> tuple[RunState, dict[str, Any]]:
        """Shows each player the end. Also returns this episode's entries of the `Result`, by field."""
        run, seat, sums = state.run, self.cohort.seat, [total[0] for total in state.returns]
        invalid = state.invalid | ~functools.reduce(jnp.logical_and, map(jnp.isfinite, sums))
        returns = jnp.where(invalid, jnp.nan, jnp.stack(sums))
        metrics = {name: jnp.where(invalid, jnp.nan, total[0]) for name, total in state.metrics.items()}
        players = tuple(
            player.end_episode(own, state.seen_by(player.seat), run.episode, returns, metrics)
            for player, own in zip(self.seated(state), run.players, strict=True)
        )
        entries = {
            "returns": returns[seat],
            "lengths": run.players[0].step,
            "truncated": ~_of_seat(state.terminated, seat),
            "invalid": invalid,
            "seat_returns": returns,
            "metrics": metrics,
        }
        if run.met is not None:
            entries["switches"] = run.met[run.episode]
        if (history := players[0].history) is not None:
            entries |= {"history_cleared": history.cleared, "reward_dropped": history.reward_dropped}
        if self.job.record is not None:
            entries["trajectory"] = recording.written(state.trajectory, state.num_steps, self._last_row(state))
        return run.replace(episode=run.episode + 1, players=players), entries

    def run_entries(self, run: RunState) -> dict[str, Any]:
        """Returns the entries of the `Result` that a finished run has once."""
        return {"history": run.players[0].history} if self.job.return_history else {}

    def kept(self, run: RunState) -> PyTree:
        """Returns what `skip_to` needs to go on with a run."""
        players = zip(self.players, run.players, strict=True)
        return run.game if self.shapes.carries_over else (), [player.kept(own) for player, own in players]

    def skip_to(self, run: RunState, episode: Any, kept: PyTree) -> RunState:
        """Takes a run from its start to `episode`. If the lane `remembers`, that needs what was `kept` there."""
        if kept is not None:
            players, given = zip(self.players, run.players, kept[1], strict=True), isinstance(self.job.history, History)
            owns = tuple(player.skip_to(own, episode, own_kept, given) for player, own, own_kept in players)
            run = run.replace(game=kept[0] if self.shapes.carries_over else run.game, players=owns)
        return run.replace(episode=jnp.asarray(episode, jnp.int32))

    def blank_episode(self, run: RunState) -> EpisodeState:
        """Returns an episode in which nothing has been counted yet."""
        job, env, blank = self.job, self.env, trees.zeros(self.shapes.outcome)
        opponents, invalid = [], jnp.bool_(False)
        if run.met is not None:
            opponents = _opponents(job, self.cohort, met := run.met[run.episode], env.num_players)
            # Indices made under jit cannot be refused, so one outside the pool spoils its episode.
            invalid = (met < 0) | (met >= job.num_members)
        state = EpisodeState(
            run=run,
            opponents=tuple(peer for *_, peer in opponents),
            time=jnp.int32(0),
            num_steps=jnp.int32(0),
            last_seen=(run.game,) * blank.terminated.size if blank.terminated.ndim and self._shows_end else (),
            alive=~blank.terminated,
            terminated=blank.terminated,
            invalid=invalid,
            returns=tuple(totals.start(zero, env.max_steps) for zero in blank.reward),
            metrics={
                name: (jnp.full_like(zero, -jnp.inf),)
                if name in self.shapes.max_metrics
                else totals.start(zero, env.max_steps, of_flags=name in self.shapes.flag_metrics)
                for name, zero in blank.metrics.items()
            },
        )
        if job.record is None:
            return state
        num_rows = 1 + max(task.max_steps for task in job.tasks.kinds)
        return state.replace(trajectory=trees.zeros(jax.eval_shape(self._last_row, state), num_rows))

    def seated(self, state: EpisodeState) -> Sequence[Player]:
        """Returns the players of this episode."""
        if (met := state.run.met) is None:
            return self.players
        party, (agent, *others) = self.job.opponents, self.players
        kind = None if len(party.kinds) == 1 else party.kind_of[met[state.run.episode]]
        return agent, *(
            dataclasses.replace(player, agent=peer, active=kind is None or kind == player.kind)
            for player, peer in zip(others, state.opponents, strict=True)
        )

    def reset(self, run: RunState) -> PyTree:
        """Returns the state in which the game starts its next episode."""
        key = key_for(run.streams, Purpose.RESET, run.episode)

        def reset() -> PyTree:
            return trees.cast(self.env.reset(key), self.shapes.state)

        def carry_on() -> PyTree:
            return trees.cast(self.env.next_episode(key, run.game, run.episode), self.shapes.state)

        return jax.lax.cond(run.episode == 0, reset, carry_on) if self.shapes.carries_over else reset()

    def advance(self, state: EpisodeState, actions: tuple[jax.Array, ...]) -> tuple[PyTree, Outcome]:
        """Returns the game after these actions."""
        key = key_for(state.run.streams, Purpose.STEP, state.run.episode, state.time)
        game, outcome = self.env.step(key, state.run.game, actions)
        return trees.cast((game, standard_outcome(outcome)), (self.shapes.state, self.shapes.outcome))

    @property
    def _shows_end(self) -> bool:
        """Whether anything reads the last state of a game. If not, a finished game need not be held."""
        reads_end = any(player.reads_end for player in self.players)
        return reads_end or self.shapes.carries_over or self.job.record is not None

    def _decide(
        self, player: Player, own: PlayerState, state: EpisodeState, moves: jax.Array, alive: jax.Array
    ) -> tuple[Decision, PyTree]:
        run, idle = state.run, player.idle(own)
        # Memory that ends with its episode need not be held once that is over.
        lasts = player.agent.memory_span == "run" or self.job.record is not None
        takes_new = moves if lasts else moves | ~alive if self.shapes.takes_turns else True

        def decide(takes_new: Any) -> tuple[Decision, PyTree]:
            key = key_for(run.streams, Purpose.ACT, run.episode, state.time, seat=player.seat)
            decision, memory = player.act(key, own.memory, player.timestep(own, run.game, run.episode))
            return trees.select(moves, decision, idle[0]), trees.select(takes_new, memory, own.memory)

        # Only on a CPU do these branches pay. Elsewhere a branch on data is a round trip to the host.
        if self.job.platform != "cpu":
            return decide(takes_new)
        act = functools.partial(decide, takes_new)
        if takes_new is not True and trees.num_bytes(player.shapes.memory) > _LARGE_MEMORY:
            # With the old memory out of use, a cache is written in place.
            act = functools.partial(jax.lax.cond, trees.in_any_game(~takes_new), act, lambda: decide(True))
        if self.shapes.takes_turns or player.active is not True:
            return jax.lax.cond(trees.in_any_game(moves), act, lambda: idle)
        return act()

    def _row(self, state: EpisodeState, *played: Any) -> PyTree:
        views = [state.seen_by(seat) for seat in range(self.env.num_players)]
        return recording.row(
            self.job, self.cohort, self.seated(state), state.run.players, state.run.game, views, *played
        )

    def _last_row(self, state: EpisodeState) -> PyTree:
        idle = [player.idle(own)[0] for player, own in zip(self.players, state.run.players, strict=True)]
        actions, outcome = trees.zeros((self.shapes.actions, self.shapes.outcome))
        return self._row(state, jnp.bool_(False), jnp.zeros(self.env.num_players, bool), actions, idle, outcome)


def _opponents(job: Job, cohort: Cohort, index: jax.Array, num_players: int) -> list[tuple[int, int, Agent]]:
    """Lists (kind, seat, agent) for every kind that may play. The member at `index` is among them."""
    seats = [seat for seat in range(num_players) if seat != cohort.seat]
    return [
        (kind, seat, peer)
        for kind in (range(len(job.opponents.kinds)) if cohort.opponent_kind is None else [cohort.opponent_kind])
        for seat, peer in zip(seats, line_up(job.opponents.member(kind, index), num_players), strict=True)
    ]


def _given_history(job: Job, case: Any, run: Any) -> Any:
    history = job.history
    return trees.take(history, (case, run)[: history.num_finished.ndim]) if isinstance(history, History) else history


def _of_seat(flags: jax.Array, seat: int) -> jax.Array:
    return flags[seat] if flags.ndim else flags
