"""The agents of a league that are at hand: plays their pairs, and checks that they are those of an earlier league."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval._tracing.likeness import SHARE_THAT_MUST_AGREE, agreement, likeness
from jaxeval.crossplay.blocks import Block, blocks_of
from jaxeval.crossplay.matrix import CrossPlay
from jaxeval.crossplay.tallies import flat_cases
from jaxeval.engine.job import with_runs
from jaxeval.engine.league_jobs import digests_of_pairs, jobs_of_pairs
from jaxeval.leagues.schedule import hash_of
from jaxeval.prepared import Evaluation
from jaxeval.results import axes


@dataclasses.dataclass(frozen=True)
class Players:
    """Agents go by their indices among the `names`.

    Attributes:
        everyone: has the agents that were passed as its agents, and again as its opponents.
        names: those of the league, with the retired ones.
        active: `[member]` the rising indices of the agents that were passed.
    """

    everyone: Evaluation
    names: tuple[str, ...]
    active: np.ndarray

    def play(
        self, rows: np.ndarray, columns: np.ndarray, runs: range | None = None
    ) -> Iterator[tuple[np.ndarray, Block]]:
        """Yields some of the `[pair]` positions with their games. By default, they play the runs of the league."""
        job, cases = self.everyone._job, self.everyone.cases
        job = job if runs is None else with_runs(job, runs.start, len(runs))
        pairs = [(self.names[row], self.names[column]) for row, column in zip(rows, columns, strict=True)]
        keyed_as = np.array([hash_of(*sorted(set(pair))) for pair in pairs], np.int32)
        members, digests = np.searchsorted(self.active, [rows, columns]), self.digests(rows, columns)
        for positions, own_job in jobs_of_pairs(job, cases.seats, members[0], members[1], keyed_as):
            padded = positions.take(np.arange(own_job.num_members), mode="clip")
            titles = tuple(" against ".join(pairs[pair]) for pair in padded)
            own = dataclasses.replace(cases, num_members=len(padded), names=titles, groups=None)
            evaluation = dataclasses.replace(self.everyone, cases=own, _labels=None)
            result = jax.device_get(evaluation._play(own_job, np.concatenate(digests[:, padded])))
            # Blocks are joined whatever their first run was.
            block = Block(rows[padded], columns[padded], result.replace(protocol=self.everyone.protocol))
            yield positions, block.part(np.arange(len(positions)))

    def digests(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns `[seat, pair, word]`."""
        everyone, (rows, columns) = self.everyone, np.searchsorted(self.active, [rows, columns])
        return digests_of_pairs(everyone._job, everyone.protocol.versions, everyone.cases.seats, rows, columns)

    def are_fixed(self, agents: np.ndarray) -> np.ndarray:
        """Says for each whether it always plays the same game against itself."""
        found = np.zeros(len(agents), bool)
        for positions, block in self.play(agents, agents):
            found[positions] = flat_cases(block.result.seat_returns, block.result.lengths)[block.grid].all(0)
        return found

    def require_those_of(self, earlier: CrossPlay, places: np.ndarray) -> list[str]:
        """Refuses other settings, another game or changed agents. Returns notes on what could not be checked.

        `places` are the `[agent]` indices that the earlier agents have now.
        """
        before, job, protocol = earlier.result, self.everyone._job, self.everyone.protocol
        settings = {
            "num_episodes": (before.returns.shape[2], job.num_episodes),
            "history": (before.protocol.history, protocol.history),
            "key": (np.asarray(before.key_data).tolist(), jax.random.key_data(job.key).tolist()),
        }
        for name, (then, now) in settings.items():
            if then != now:
                raise BadValue(
                    f"The earlier league has {name}={then}, and this one {now}. Keep it, or start a new league."
                )
        is_passed = np.isin(places, self.active)
        if not is_passed.any():
            raise BadValue(
                f"None of the earlier league's agents is passed, so the new ones could not be rated against them. Pass "
                f"some of {axes.listed(earlier.agents)}, or start a new league."
            )
        passed = places[is_passed]
        found = likeness(earlier.digests[is_passed], self.digests(passed, passed)[0], ("games", "agents"))
        if "games" in found.differing or not before.protocol.env.startswith(protocol.env):
            raise BadValue(
                f"The earlier league is of another game, or of {before.protocol.env} with other parameters. Pass that "
                "game, or start a new league."
            )
        changed, unchecked, or_the_game = passed[found.differs["agents"]], passed[:0], ""
        if not len(changed) and found.unchecked:
            suspects = passed[found.is_unknown["games"] | found.is_unknown["agents"]]
            saved = blocks_of(earlier, np.where(is_passed, places, -1))[0]
            unchecked = np.setdiff1d(suspects, saved.rows)
            changed = self._playing_otherwise(saved, np.setdiff1d(suspects, unchecked))
            or_the_game = ", or the game has: some of the saved games end differently now"
        if len(changed):
            raise BadValue(
                f"The weights or the code of {self.listed(changed)} have changed since the earlier league"
                f"{or_the_game}. Pass the agent as it was, and give the new one a name of its own."
            )
        note = f"Not checked: the code of {self.listed(unchecked)}, whose earlier opponents have all retired."
        return [note] if len(unchecked) else []

    def listed(self, agents: np.ndarray) -> str:
        return axes.listed([self.names[agent] for agent in agents])

    def _playing_otherwise(self, saved: Block, suspects: np.ndarray) -> np.ndarray:
        """Plays the saved games of each suspect against two of its opponents again. Returns the culprits."""
        count, numbers = len(self.names), saved.rows * len(self.names) + saved.columns
        ordered = np.sort(numbers)
        ends = ordered[
            np.r_[np.searchsorted(ordered, suspects * count), np.searchsorted(ordered, (suspects + 1) * count) - 1]
        ]
        saved = saved.part(np.isin(numbers, [ends, ends % count * count + ends // count]))
        shares = np.ones(len(saved.rows))
        for positions, again in self.play(saved.rows, saved.columns, range(saved.num_runs)):
            shares[positions] = agreement(saved.part(positions).result, again.result)[again.grid].mean(0)

        players, shares = np.r_[saved.rows, saved.columns], np.tile(shares, 2)
        by_agent = np.bincount(players, shares, count) / np.maximum(np.bincount(players, minlength=count), 1)
        failed = suspects[by_agent[suspects] < SHARE_THAT_MUST_AGREE]
        # The opponents of a changed agent fail too, but they agree in their other games.
        culprits = np.setdiff1d(failed, players[shares == 1])
        return culprits if len(culprits) else failed
