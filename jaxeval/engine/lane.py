"""A lane: one place in a batch, where runs are played one after another.

It has four transitions, each a pure function of one game: `begin_run`, `begin_episode`, `step` and `end_episode`. A
driver decides when to call them, and batches them with `vmap`. Stepping a game that has ended changes nothing that
counts, so lanes can step together.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp

from jaxeval._tracing.host_calls import ANYWHERE, IS_ASKED
from jaxeval.core import spaces, trees
from jaxeval.core.agent import Decision
from jaxeval.core.env import Outcome
from jaxeval.core.history import History
from jaxeval.core.traced_game import GameShapes, TracedGame
from jaxeval.core.trees import PyTree
from jaxeval.engine import recording, tuning
from jaxeval.engine.faults import FaultCodes, noted
from jaxeval.engine.job import Cohort, Job
from jaxeval.engine.keys import Purpose, key_for, streams_of
from jaxeval.engine.parties import history_of
from jaxeval.engine.player import Player, PlayerState
from jaxeval.engine.scoring import Scorer, Team, mean_of
from jaxeval.engine.seating import choice_of, opponents_of, players_of
from jaxeval.engine.states import EpisodeState, RunState, Turn, flag_of, moves_seen_by
from jaxeval.engine.switching import opponents_met
from jaxeval.results.protocol import Fault


@dataclasses.dataclass(frozen=True)
class Lane:
    """What stays fixed while the runs of one case are played. Weights are here, so they are never copied per game.

    Attributes:
        players: the evaluated team, then its opponents. Where these switch across kinds, a seat has one of each.
            Where the seats of a job share a loop, the players are in the order of the first, and all are treated alike.
        num_games: the lanes of its batch.
    """

    job: Job
    cohort: Cohort
    case: jax.Array
    env: TracedGame
    players: tuple[Player, ...]
    scorer: Scorer
    num_games: int

    @classmethod
    def of(cls, job: Job, cohort: Cohort, case: jax.Array, like: jax.Array | None = None, num_games: int = 1) -> Self:
        """Returns the lane of any case of a cohort.

        Under `vmap`, `like` is one case for the whole batch, which has the same kinds and the same seat as all others.
        """
        member, choice = case % job.num_members, choice_of(job, cohort, case if like is None else like)
        env = job.tasks.member(cohort.env_kind, member, job.tasks.role_of_game(cohort.env_kind, cohort.teams[0]))
        scorer = Scorer(env, cohort.teams, choice.team, job.discount)
        return cls(job, cohort, case, env, players_of(job, cohort, env, member, choice), scorer, num_games)

    @property
    def shapes(self) -> GameShapes:
        return self.env.shapes

    @property
    def fault_codes(self) -> FaultCodes:
        return FaultCodes(self.env.num_players, self.env.max_steps)

    @property
    def team_size(self) -> int:
        return len(self.cohort.teams[0])

    @property
    def remembers(self) -> bool:
        """Whether anything goes from one episode to the next."""
        return self.env.carries_over or any(player.remembers for player in self.players)

    def begin_run(self, run: jax.Array) -> RunState:
        """Returns the start of the run at this index of the job: no memory yet, and an empty or given history."""
        job, met = self.job, None
        case = self.case if job.keyed_as is None else job.keyed_as[self.case]
        streams = streams_of(job.key, None if job.share_randomness else case, job.first_run + run, self.env.num_players)
        if job.switching is not None:
            met = opponents_met(job.switching, streams, self.case, run, job.num_episodes, job.pool_size)
        players = tuple(
            one.begin_run(_given_history(job, one.seat, self.case, run) if index < self.team_size else None)
            for index, one in enumerate(self.players)
        )
        site = jnp.asarray(ANYWHERE) if job.calls_python else None
        return RunState(streams, met, jnp.int32(0), trees.zeros(self.shapes.state), players, site)

    def begin_episode(self, run: RunState) -> EpisodeState:
        """Seats the opponents, refreshes memory and resets the game."""
        first = run.episode == 0
        switched = first if run.met is None else first | (run.met[run.episode] != run.met[run.episode - 1])
        state = self.blank_episode(run.replace(game=self.reset(run)))
        players = []
        for index, (player, own) in enumerate(zip(self.seated(state), run.players, strict=True)):
            is_opponent = index >= self.team_size
            if is_opponent and run.met is not None and own.history is not None:
                own = own.replace(history=trees.select(switched, own.history.clear(), own.history))
            key = key_for(run.streams, Purpose.INIT, run.episode, seat=player.seat)
            players.append(player.begin_episode(key, own, switched if is_opponent else first, self._has_given_history))
        return state.replace(run=state.run.replace(players=tuple(players)))

    def step(self, state: EpisodeState) -> EpisodeState:
        """Lets each seat that is to move decide, and plays one step of the game."""
        turn = self._decide(state)
        game, outcome = self.advance(state, turn.actions)
        counted = self._as_it_counts(state, turn, outcome)
        players = self._inform_players(state, turn, counted.reward)
        num_decisions = self._num_decisions(players)
        held = trees.select(turn.is_played, game, state.run.game) if self._shows_end else game
        return state.replace(
            run=state.run.replace(game=held, players=players),
            time=state.time + 1,
            num_steps=state.num_steps + turn.is_played,
            last_seen=tuple(trees.select(turn.alive[seat], game, last) for seat, last in enumerate(state.last_seen)),
            alive=state.alive & ~counted.terminated & ~counted.truncated,
            terminated=state.terminated | counted.terminated,
            fault=self._check(state, turn, is_cut_by_limit=counted.truncated & ~outcome.truncated),
            score=self.scorer.add(
                state.score, counted.reward, counted.metrics, turn.is_played, turn.moves, num_decisions
            ),
            trajectory=self._record(state, turn, counted),
        )

    def end_episode(self, state: EpisodeState) -> tuple[RunState, dict[str, Any]]:
        """Shows each player the end. Also returns this episode's entries of the `Result`, with `invalid` as a code."""
        run, score = state.run, state.score
        sums = [total[0] for total in score.returns]
        is_finite = functools.reduce(jnp.logical_and, map(jnp.isfinite, sums))
        fault = noted(state.fault, ~is_finite, Fault.REWARD_NOT_FINITE)
        returns, metrics = jax.tree.map(
            lambda value: jnp.where(fault > 0, jnp.nan, value),
            (jnp.stack(sums), self.scorer.final_metrics(score, state.num_steps)),
        )
        players = tuple(
            player.end_episode(
                own,
                state.seen_by(player.seat),
                run.episode,
                returns,
                metrics,
                run.site_if(~jnp.any(state.alive) & player.active),
            )
            for player, own in zip(self.seated(state), run.players, strict=True)
        )

        def of_team(team: Team) -> dict[str, jax.Array]:
            return {
                "returns": mean_of([returns[seat] for seat in team]),
                "lengths": score.team_steps[team] if len(team) > 1 else self._num_decisions(run.players)[team[0]],
                "truncated": ~functools.reduce(jnp.logical_and, (flag_of(state.terminated, seat) for seat in team)),
            }

        entries = self.scorer.for_chosen_team(of_team) | {"invalid": fault, "seat_returns": returns, "metrics": metrics}
        if run.met is not None:
            entries["switches"] = run.met[run.episode]
        histories = [own.history for own in players[: self.team_size] if own.history is not None]
        if histories:
            entries["history_cleared"] = functools.reduce(jnp.logical_or, (one.cleared for one in histories))
            entries["reward_dropped"] = functools.reduce(jnp.logical_or, (one.reward_dropped for one in histories))
        if self.job.records:
            entries["trajectory"] = recording.written(state.trajectory, state.num_steps, self.last_row(state))
        return run.replace(episode=run.episode + 1, players=players), entries

    def run_entries(self, run: RunState) -> dict[str, Any]:
        """Returns the entries of the `Result` that a finished run has once."""
        if not self.job.return_history:
            return {}
        if not isinstance(self.cohort.seats[0], tuple):
            return {"history": run.players[0].history}
        owns = zip(self.cohort.teams[0], run.players, strict=False)
        return {"history": {seat: own.history for seat, own in owns if own.history is not None}}

    def kept(self, run: RunState) -> PyTree:
        """Returns what `skip_to` needs to go on with a run."""
        players = zip(self.players, run.players, strict=True)
        return run.game if self.env.carries_over else (), [player.kept(own) for player, own in players]

    def skip_to(self, run: RunState, episode: Any, kept: PyTree) -> RunState:
        """Takes a run from its start to `episode`. If the lane `remembers`, that needs what was `kept` there."""
        if kept is not None:
            players = zip(self.players, run.players, kept[1], strict=True)
            owns = tuple(player.skip_to(own, episode, mine, self._has_given_history) for player, own, mine in players)
            run = run.replace(game=kept[0] if self.env.carries_over else run.game, players=owns)
        return run.replace(episode=jnp.asarray(episode, jnp.int32))

    def blank_episode(self, run: RunState) -> EpisodeState:
        """Returns an episode in which nothing has been counted yet."""
        job, env, blank = self.job, self.env, trees.zeros(self.shapes.outcome)
        opponents, fault = [], jnp.int32(0)
        if run.met is not None:
            met = run.met[run.episode]
            opponents = opponents_of(job, self.cohort, env, met)
            # Indices made under jit cannot be refused, so one outside the pool makes its episode invalid.
            fault = noted(fault, (met < 0) | (met >= job.pool_size), Fault.NO_SUCH_OPPONENT)
        state = EpisodeState(
            run=run,
            opponents=tuple(peer for *_, peer in opponents),
            time=jnp.int32(0),
            num_steps=jnp.int32(0),
            last_seen=(run.game,) * blank.terminated.size if blank.terminated.ndim and self._shows_end else (),
            alive=~blank.terminated if run.site is None else ~blank.terminated & (run.site[IS_ASKED] > 0),
            terminated=blank.terminated,
            fault=fault,
            score=self.scorer.start(),
        )
        if not job.records:
            return state
        num_rows = 1 + max(task.game.max_steps for task in job.tasks.kinds)
        return state.replace(trajectory=trees.zeros(jax.eval_shape(self.last_row, state), num_rows))

    def seated(self, state: EpisodeState) -> Sequence[Player]:
        """Returns the players of this episode."""
        if state.run.met is None:
            return self.players
        party, others = self.job.opponents, self.players[self.team_size :]
        kind = None if len(party.kinds) == 1 else party.kind_of[state.run.met[state.run.episode]]
        return *self.players[: self.team_size], *(
            dataclasses.replace(player, agent=peer, active=kind is None or kind == player.kind)
            for player, peer in zip(others, state.opponents, strict=True)
        )

    def reset(self, run: RunState) -> PyTree:
        """Returns the state in which the game starts its next episode."""
        key = key_for(run.streams, Purpose.RESET, run.episode)

        if not self.env.carries_over:
            return self.env.reset(key)
        return jax.lax.cond(
            run.episode == 0, lambda: self.env.reset(key), lambda: self.env.next_episode(key, run.game, run.episode)
        )

    def advance(self, state: EpisodeState, actions: tuple[PyTree, ...]) -> tuple[PyTree, Outcome]:
        """Returns the game after these actions."""
        key = key_for(state.run.streams, Purpose.STEP, state.run.episode, state.time)
        return self.env.step(key, state.run.game, actions)

    @property
    def _shows_end(self) -> bool:
        """Whether anything reads the last state of a game. If not, a finished game need not be held."""
        reads_end = any(player.reads_end for player in self.players)
        return reads_end or self.env.carries_over or self.job.records

    @property
    def _has_given_history(self) -> bool:
        return isinstance(self.job.history, History | dict)

    def _num_decisions(self, owns: Sequence[PlayerState]) -> dict[int, jax.Array]:
        """Returns, by seat, those of the episode so far."""
        return {player.seat: own.step for player, own in zip(self.players, owns, strict=True)}

    def _decide(self, state: EpisodeState) -> Turn:
        """Asks each player for its action, and keeps those of the seats that are to move."""
        seats, to_move = range(self.env.num_players), self.env.to_move(state.run.game)
        alive = [flag_of(state.alive, seat) for seat in seats]
        moves = [alive[seat] & to_move[seat] for seat in seats]
        actions, decisions, players = list(trees.zeros(self.shapes.actions)), [], []
        for player, own in zip(self.seated(state), state.run.players, strict=True):
            seat = player.seat
            own = player.before_step(own, moves_seen_by(seat, moves, alive))
            decision, memory = self._ask(player, own, state, moves[seat], alive[seat])
            actions[seat] = trees.select(player.active, decision.action, actions[seat])
            decisions.append(decision)
            players.append(own.replace(memory=memory))
        return Turn(jnp.any(state.alive), alive, moves, tuple(actions), decisions, players)

    def _as_it_counts(self, state: EpisodeState, turn: Turn, outcome: Outcome) -> Outcome:
        """Applies the step limit, and leaves out the seats that had ended. The reward becomes a list by seat."""
        terminated = state.alive & outcome.terminated
        is_last_step = state.time + 1 == self.env.max_steps
        truncated = state.alive & ~terminated & (outcome.truncated | is_last_step)
        rewards = [jnp.where(alive, outcome.reward[seat], 0) for seat, alive in enumerate(turn.alive)]
        return Outcome(rewards, terminated, truncated, outcome.metrics)

    def _inform_players(self, state: EpisodeState, turn: Turn, rewards: list[jax.Array]) -> tuple[PlayerState, ...]:
        """Tells each player what was played and what it earned, which goes into its history."""
        observe = functools.cache(lambda seat: self.env.observe(state.run.game, seat))
        informed = []
        for player, own in zip(self.seated(state), turn.players, strict=True):
            seat, seen = player.seat, moves_seen_by(player.seat, turn.moves, turn.alive)
            informed.append(player.after_step(own, seen, observe, turn.actions, rewards[seat], turn.alive[seat]))
        return tuple(informed)

    def _check(self, state: EpisodeState, turn: Turn, is_cut_by_limit: jax.Array) -> jax.Array:
        """Returns the episode's fault, after a look at the actions and at a step limit that an adapter made up."""
        env, game, fault = self.env, state.run.game, state.fault
        for seat, action in enumerate(turn.actions):
            legal = env.legal_actions(game, seat) if self.shapes.is_masked[seat] else None
            is_illegal = turn.moves[seat] & ~spaces.accepts(env.action_space(seat), action, legal)
            fault = noted(fault, is_illegal, self.fault_codes.of_action(state.time, seat, action))
        if self.shapes.settings.limit_is_made_up:
            fault = noted(fault, jnp.any(is_cut_by_limit), Fault.CUT_BY_MADE_UP_LIMIT)
        return fault

    def _record(self, state: EpisodeState, turn: Turn, counted: Outcome) -> PyTree:
        """Returns the trajectory with a row for this step; None if there is no recording."""
        if not self.job.records:
            return None
        outcome = counted.replace(reward=jnp.stack(counted.reward))
        row = self._row(state, turn.is_played, jnp.stack(turn.moves), turn.actions, turn.decisions, outcome)
        return recording.written(state.trajectory, state.time, trees.keep_if(turn.is_played, row))

    def _ask(
        self, player: Player, own: PlayerState, state: EpisodeState, moves: jax.Array, alive: jax.Array
    ) -> tuple[Decision, PyTree]:
        """Returns one player's decision and memory. One that does not move sends zeros, and may keep its memory."""
        run, idle, moves = state.run, player.idle(own), moves & player.active
        waits = self.env.takes_turns and not player.settings.steps_off_turn
        runs = alive & player.active if player.settings.steps_off_turn else moves
        # Memory that ends with its episode need not be held once that is over.
        takes_new: Any = True
        if player.settings.memory_span == "run" or self.job.records:
            takes_new = runs
        elif waits:
            takes_new = runs | ~alive

        def decide(takes_new: Any, before: tuple[Decision, PyTree]) -> tuple[Decision, PyTree]:
            no_decision, old = before
            key = key_for(run.streams, Purpose.ACT, run.episode, state.time, seat=player.seat)
            decision, new = player.agent.act(key, old, player.timestep(own, run.game, run.episode, run.site_if(runs)))
            return trees.select(moves, decision, no_decision), trees.select(takes_new, new, old)

        if not self.pays_to_skip(player):
            return decide(takes_new, idle)
        if takes_new is not True and trees.num_bytes(player.agent.shapes.memory) > tuning.LARGE_MEMORY_BYTES:
            # While no game needs its old memory, a cache is written in place.
            is_due, some_keep_old = trees.in_any_game(runs), trees.in_any_game(~takes_new)
            decided = _update_if(is_due & ~some_keep_old, functools.partial(decide, True), idle)
            return _update_if(is_due & some_keep_old, functools.partial(decide, takes_new), decided)
        if waits or player.active is not True:
            return jax.lax.cond(trees.in_any_game(runs), lambda: decide(takes_new, idle), lambda: idle)
        return decide(takes_new, idle)

    def pays_to_skip(self, player: Player) -> bool:
        """Whether a branch costs less than asking `player` in a batch in which no game needs it."""
        return self.num_games * player.agent.bytes_in_acting >= self.job.costs.branch_bytes

    def _row(self, state: EpisodeState, *played: Any) -> PyTree:
        views = [state.seen_by(seat) for seat in range(self.env.num_players)]
        return recording.row(
            self.job, self.cohort, self.seated(state), state.run.players, state.run.game, views, *played
        )

    def last_row(self, state: EpisodeState) -> PyTree:
        idle = [player.idle(own)[0] for player, own in zip(self.players, state.run.players, strict=True)]
        actions, outcome = trees.zeros((self.shapes.actions, self.shapes.outcome))
        return self._row(state, jnp.bool_(False), jnp.zeros(self.env.num_players, bool), actions, idle, outcome)


def _update_if(condition: jax.Array, update: Callable[[PyTree], PyTree], value: PyTree) -> PyTree:
    """A `cond`, written as a loop of one step or none: XLA updates a loop's carry in place, but copies a branch's."""

    def once(carry: tuple[Any, PyTree]) -> tuple[Any, PyTree]:
        return False, update(carry[1])

    return jax.lax.while_loop(lambda carry: carry[0], once, (condition, value))[1]


def _given_history(job: Job, seat: int, case: Any, run: Any) -> Any:
    history = history_of(job.history, seat)
    return trees.take(history, (case, run)[: history.num_finished.ndim]) if isinstance(history, History) else history
