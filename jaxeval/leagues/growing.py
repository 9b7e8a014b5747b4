"""`league`: plays what a league lacks, and keeps it safe in a file meanwhile."""

import dataclasses
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from jaxeval._arguments import is_concrete
from jaxeval._errors import BadType, BadValue, InvalidEpisodes, Refusal
from jaxeval._io.files import sole_writer
from jaxeval._io.progress import progress_bar
from jaxeval._pools import Members, pooled
from jaxeval.core.env import Env
from jaxeval.core.history import HistorySpec
from jaxeval.core.pool import Pool
from jaxeval.core.traced_game import env_size
from jaxeval.crossplay.blocks import Block, blocks_of, by_number_of_runs, with_blocks
from jaxeval.crossplay.matrix import CrossPlay, load_cross_play
from jaxeval.crossplay.tallies import flat_pairs, pairs_of
from jaxeval.engine.pairing import pair_up
from jaxeval.leagues.players import Players
from jaxeval.leagues.schedule import check_opponents_each, scheduled, with_retired
from jaxeval.prepared import Evaluation
from jaxeval.results.joining import along_runs
from jaxeval.results.notes import describe_fault
from jaxeval.results.protocol import Fault, distinct_names

_SECONDS_BETWEEN_SAVES = 2
_PLAYING_TIME_PER_SAVING_TIME = 10


def league(
    key: jax.Array,
    env: Env,
    agents: Members,
    *,
    num_runs: int,
    num_episodes: int = 1,
    file: str | os.PathLike[str] | None = None,
    earlier: CrossPlay | None = None,
    opponents_each: int | None = None,
    history: HistorySpec | None = None,
    batch_size: int | None = None,
    driver: Literal["lockstep", "streaming"] | None = None,
    progress: bool = False,
) -> CrossPlay:
    """Plays agents against each other in duplicate: a pair plays each deal from both seats, so chance cancels.

    With more than two players, each of the two takes every seat in turn among copies of the other. Self-play is left
    out. A pair's games depend on the key and on its two names alone, so a league grown in steps equals one played at
    once. It runs on the host.

    Args:
        key: the source of all randomness.
        env: the game.
        agents: by name, in the order in which they joined. An earlier agent that is not among them keeps its games, and
            plays no more.
        num_runs: the deals of each pair. Earlier pairs with fewer play the rest.
        num_episodes: the consecutive episodes of a run.
        file: an `.npz` file that keeps the league. Only what it lacks is played, and it is saved every few seconds, so
            the same call goes on after a kill. Other processes wait for it. An agent whose games are invalid is
            refused, once all other games are saved.
        earlier: a league to grow, with the same key and settings, in place of a file.
        opponents_each: has each agent play so many of those before it, near and far. By default, it plays all.
        history: replaces each agent's `history_spec`.
        batch_size: the most games to play at a time.
        driver: "lockstep" or "streaming".
        progress: shows a progress bar on standard error.

    Returns:
        The games of all pairs that have met. Its `ratings()` ranks the agents.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        agents = {"random": je.RandomAgent(), "Nash": kuhn.nash()}
        print(je.league(jax.random.key(0), kuhn.KuhnPoker(), agents, num_runs=100).ratings(anchor="random"))
        ```
    """
    pool, names = _checked_agents(key, env, agents)
    check_opponents_each(opponents_each)
    # Of two players, the opponent has the other seat, so both orders of a pair hold both sides of a deal.
    pairing = pair_up(env, pool, pool, 0 if env.num_players == 2 else "all")._replace(is_league=True)
    options: dict[str, Any] = {"history": history, "batch_size": batch_size, "driver": driver}
    everyone = Evaluation._of(key, pairing, num_runs=num_runs, num_episodes=num_episodes, **options)
    if file is None:
        return _Growth(everyone, names, earlier, None).finish(opponents_each, progress)

    path = Path(file).expanduser()
    if path.suffix.lower() != ".npz" or path.is_dir():
        raise BadValue(f"A league's file ends in .npz, got {file}.")
    with sole_writer(path, waits=True):
        is_saved = path.exists() and path.stat().st_size > 0
        if is_saved and earlier is not None:
            raise BadValue(f"{file} holds a league, which earlier would replace. Leave out one of them.")
        try:
            growth = _Growth(everyone, names, load_cross_play(path) if is_saved else earlier, path)
        except Refusal as refusal:
            refusal.add_note(f"{file} stays as it is. For a new league, choose another file.")
            raise
        return growth.finish(opponents_each, progress)


class _Growth:
    """The games of a league so far. With a `path`, they are saved as they come, and invalid ones are kept out."""

    def __init__(self, everyone: Evaluation, passed: tuple[str, ...], earlier: Any, path: Path | None) -> None:
        _check_earlier(earlier)
        names = passed if earlier is None else with_retired(passed, earlier.agents)
        place_of = {name: place for place, name in enumerate(names)}
        active = np.array([place_of[name] for name in passed])
        self.players, self.path, self.protocol = Players(everyone, names, active), path, everyone.protocol
        self.blocks: list[Block] = []
        self.faults: dict[int, str] = {}  # By agent, why it is refused.
        self.earlier = np.array([] if earlier is None else [place_of[name] for name in earlier.agents], int)
        own_digests = self.players.digests(active, active)[0]
        # Until a newcomer has played itself, runs that never varied count as copies.
        self.digests, self.is_fixed = np.zeros((len(names), own_digests.shape[1]), np.uint32), np.ones(len(names), bool)
        if earlier is not None:
            notes = [*self.protocol.warnings, *earlier.result.protocol.warnings]
            notes += self.players.require_those_of(earlier, self.earlier)
            self.protocol = dataclasses.replace(self.protocol, warnings=tuple(dict.fromkeys(notes)))
            self.blocks = blocks_of(earlier, self.earlier)
            self.digests[self.earlier], self.is_fixed[self.earlier] = earlier.digests, earlier.is_fixed
        self.digests[active] = own_digests
        self.next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES

    def finish(self, opponents_each: int | None, progress: bool) -> CrossPlay:
        try:
            while not self._play_what_lacks(opponents_each, progress):
                pass  # An agent was refused, so the others get other opponents.
            self._find_fixed_agents()
        except BaseException as error:
            if self.path is not None and self._save():
                error.add_note(f"The games so far are in {self.path}. The same call resumes from there.")
            raise
        played = self._league() if self.path is None else self._save()
        if self.faults:
            kept = f"{self.path} has all other games." if played else "Nothing was saved."
            raise InvalidEpisodes(
                f"The league cannot take {self.players.listed(np.array(list(self.faults)))}, for invalid episodes. "
                f"{next(iter(self.faults.values()))} {kept} Leave that agent out, or fix it."
            )
        assert played is not None
        return played

    def _play_what_lacks(self, opponents_each: int | None, progress: bool) -> bool:
        """Returns False as soon as an agent is refused."""
        names, num_runs = self.players.names, self.players.everyone._job.num_runs
        self.blocks = by_number_of_runs(self.blocks, len(names))
        before = {block.num_runs: block for block in self.blocks}
        met: dict[int, dict[int, int]] = {}
        for block in self.blocks:
            for row, column in np.transpose([block.rows, block.columns])[block.rows > block.columns].tolist():
                met.setdefault(row, {})[column] = block.num_runs
        pairs = np.array(scheduled(names, self._active(), met, opponents_each), int).reshape(-1, 2)
        runs = np.array([met.get(row, {}).get(column, 0) for row, column in pairs.tolist()], int)

        with progress_bar(2 * int(np.sum(runs < num_runs)), shown=progress) as advance:
            for first_run in np.unique(runs[runs < num_runs]).tolist():
                rows, columns = pairs[runs == first_run].ravel(), pairs[runs == first_run, ::-1].ravel()
                extend = _extending(before[first_run], len(names)) if first_run else lambda block: block
                for positions, block in self.players.play(rows, columns, range(first_run, num_runs)):
                    if self.path is not None and np.any(block.result.invalid):
                        self._refuse(block)
                        return False
                    self.blocks.append(extend(block))
                    advance(len(positions))
                    if self.path is not None and time.monotonic() > self.next_save:
                        self._save()
        return True

    def _active(self) -> np.ndarray:
        return np.setdiff1d(self.players.active, list(self.faults))

    def _refuse(self, block: Block) -> None:
        """Blames whoever played the first illegal action, or for any other fault the later of the two."""
        case, run = np.argwhere(np.any(block.result.invalid, -1))[0]
        fault, step, seat, action = np.asarray(block.result.faults)[case, run].tolist()
        place, pair = divmod(case, len(block.rows))
        row, column = int(block.rows[pair]), int(block.columns[pair])
        culprit = max(row, column, key=lambda agent: (agent not in self.earlier, agent))
        if fault == Fault.ILLEGAL_ACTION:
            culprit = row if seat == block.result.cases.seats[place] else column
        where = f"One is run {run} against {self.players.names[row + column - culprit]!r}."
        self.faults[culprit] = f"{where} {describe_fault(fault, step, seat, action)}"
        if culprit not in self.earlier:
            self.blocks = [one.part((one.rows != culprit) & (one.columns != culprit)) for one in self.blocks]

    def _find_fixed_agents(self) -> None:
        """Only the agents of a pair whose runs never varied need to play themselves."""
        if (played := self._league()) is None:
            return
        in_flat_pairs = {played.agents[agent] for agent in pairs_of(played).rows[flat_pairs(played)]}
        active = self._active()
        suspects = active[[self.players.names[agent] in in_flat_pairs for agent in active]]
        found = self.players.are_fixed(suspects)
        self.is_fixed[active] = np.isin(active, suspects[found])

    def _league(self) -> CrossPlay | None:
        names = self.players.names
        if not (blocks := by_number_of_runs(self.blocks, len(names))):
            return None
        blank = blocks[0].result.replace(protocol=self.protocol)
        return with_blocks(CrossPlay(blank, names, names, True, self.digests, self.is_fixed), blocks)

    def _save(self) -> CrossPlay | None:
        start = time.monotonic()
        if (played := self._league()) is not None and self.path is not None:
            played.save(self.path)
        spent = time.monotonic() - start
        self.next_save = start + spent + max(_SECONDS_BETWEEN_SAVES, _PLAYING_TIME_PER_SAVING_TIME * spent)
        return played


def _extending(before: Block, num_agents: int) -> Callable[[Block], Block]:
    """Returns the function that puts a block's further runs after those that its pairs have had."""
    numbers = before.rows * num_agents + before.columns

    def extend(block: Block) -> Block:
        first_runs = before.part(np.searchsorted(numbers, block.rows * num_agents + block.columns))
        return block._replace(result=along_runs([first_runs.result, block.result]))

    return extend


def _check_earlier(earlier: Any) -> None:
    if not isinstance(earlier, CrossPlay | None):
        raise BadType(f"earlier must come from league, got {earlier!r}. Pass a path as file, or use load_cross_play.")
    if earlier is not None and earlier.digests is None:
        raise BadType(
            "earlier must come from league. The games of cross_play have other keys, so they cannot be grown: start a "
            "new league."
        )


def _checked_agents(key: Any, env: Any, agents: Any) -> tuple[Pool, tuple[str, ...]]:
    if not all(map(is_concrete, jax.tree.leaves((key, env, agents)))):
        raise BadType("league runs on the host. Call it outside jit and vmap, or use cross_play.")
    if not isinstance(env, Env) or env_size(env, "num_players") < 2:
        raise BadType("A league needs one game for two or more players. For tasks, or for one player, use evaluate.")
    # On the host, no number of agents has to compile to be stacked. A dict keeps its order only if taken apart.
    if isinstance(agents, dict):
        agents = dict(zip(agents, jax.device_get(list(agents.values())), strict=True))
    pool = pooled(agents if isinstance(agents, dict) else jax.device_get(agents), "agents")
    if not isinstance(pool, Pool) or len(pool) < 2:
        raise BadValue("A league needs two or more agents. Pass a dict of them by name.")
    return pool, distinct_names(pool.names, pool.groups)
