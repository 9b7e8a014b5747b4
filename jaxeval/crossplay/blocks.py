"""Lays out the games of any pairs as a cross-play, however they were played, and takes one apart again."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxeval._errors import BadValue
from jaxeval.crossplay.tallies import AnyGames, Games, pairs_of
from jaxeval.results import axes
from jaxeval.results.fields import CASE
from jaxeval.results.joining import with_same_fields
from jaxeval.results.result import Result
from jaxeval.stats.scores import RUN


class Block(NamedTuple):
    """The first runs of some pairs.

    Attributes:
        rows: `[pair]` the index of the agent.
        columns: `[pair]` that of the opponent.
        result: the arrays of these pairs, seat by seat. Of its `cases`, only the seats count.
    """

    rows: np.ndarray
    columns: np.ndarray
    result: Result

    @property
    def num_runs(self) -> int:
        return self.result.returns.shape[1]

    @property
    def grid(self) -> np.ndarray:
        """`[seat, pair]` the index of each case."""
        return np.arange(len(self.result.returns)).reshape(len(self.result.cases.seats), -1)

    def part(self, pairs: np.ndarray, num_runs: int | None = None) -> "Block":
        """Takes flags or positions."""
        first_runs = axes.taken(self.result, RUN, slice(num_runs))
        return Block(self.rows[pairs], self.columns[pairs], axes.taken(first_runs, CASE, self.grid[:, pairs].ravel()))


def blocks_of(played: Games, new_places: np.ndarray) -> list[Block]:
    """Takes the `[agent]` index that each is to have, or -1 to leave it out."""
    blocks = []
    for result in jax.device_get((played.result, *played.longer)):
        pairs = pairs_of(played.replace(result=result))
        rows, columns = new_places[pairs.rows], new_places[pairs.columns] if played.is_league else pairs.columns
        whole = Block(rows, columns, result.replace(keyed_as=axes.key_indices(result)))
        blocks.append(whole.part((rows >= 0) & (columns >= 0)))
    return blocks


def joined(blocks: Sequence[Block]) -> Block:
    """Joins blocks with as many runs, by agent and then by opponent."""
    rows, columns = np.concatenate([one.rows for one in blocks]), np.concatenate([one.columns for one in blocks])
    starts = np.cumsum([0, *(one.grid.size for one in blocks)])
    order = np.lexsort((columns, rows))
    cases = np.hstack([start + one.grid for start, one in zip(starts, blocks, strict=False)])[:, order].ravel()
    results = with_same_fields([one.result for one in blocks])
    return Block(rows[order], columns[order], axes.map_along(CASE, lambda _, *x: np.concatenate(x)[cases], *results))


def by_number_of_runs(blocks: Sequence[Block], num_agents: int) -> list[Block]:
    """Returns one block of a league for each number of runs, rising, in which each pair stands once.

    A pair has the runs that both of its orders have, in the longest block of each.
    """
    sizes = [len(one.rows) for one in blocks]
    numbers = np.concatenate([one.rows * num_agents + one.columns for one in blocks] or [np.zeros(0, int)])
    runs = np.repeat([one.num_runs for one in blocks], sizes).astype(int)
    longest_first = np.argsort(-runs, kind="stable")
    distinct, places = np.unique(numbers[longest_first], return_index=True)
    chosen, mirrored = longest_first[places], distinct % num_agents * num_agents + distinct // num_agents
    theirs = np.where(
        np.isin(mirrored, distinct), runs[chosen].take(np.searchsorted(distinct, mirrored), mode="clip"), 0
    )
    kept = np.zeros(len(numbers), int)
    kept[chosen] = np.minimum(runs[chosen], theirs)
    by_block = list(zip(blocks, np.split(kept, np.cumsum(sizes)), strict=False))
    return [
        joined([one.part(own == count, count) for one, own in by_block if count in own])
        for count in np.unique(kept[kept > 0]).tolist()
    ]


def with_blocks(league: AnyGames, blocks: Sequence[Block]) -> AnyGames:
    """Gives a league the games of `by_number_of_runs`. Agents without any are left out."""
    whole = joined([one.part(np.arange(len(one.rows)), blocks[0].num_runs) for one in blocks])
    kept = np.unique(whole.rows)
    names = tuple(league.agents[agent] for agent in kept)
    renumbered = (
        Block(np.searchsorted(kept, rows), np.searchsorted(kept, columns), own)
        for rows, columns, own in (whole, *blocks[1:])
    )
    result, *longer = (_named(one, names, names).replace(protocol=league.result.protocol) for one in renumbered)
    fields = {"digests": league.digests[kept], "is_fixed": league.is_fixed[kept]}
    return league.replace(result=result, longer=tuple(longer), agents=names, opponents=names, **fields)


def with_agents(played: AnyGames, kept: np.ndarray) -> AnyGames:
    """Does `CrossPlay.select`."""
    places, names = np.full(len(played.agents), -1), tuple(played.agents[agent] for agent in kept)
    places[kept] = np.arange(len(kept))
    blocks = blocks_of(played, places)
    if played.digests is not None:
        if alone := [names[agent] for agent in np.setdiff1d(places[kept], blocks[0].rows)]:
            raise BadValue(f"{axes.listed(alone)} met none of the others. Keep an opponent too, or leave that one out.")
        league = played.replace(agents=names, digests=played.digests[kept], is_fixed=played.is_fixed[kept])
        return with_blocks(league, by_number_of_runs(blocks, len(kept)))

    cases, columns = played.result.cases, kept if played.is_league else np.arange(len(played.opponents))
    own_names, groups = (
        one and tuple(one[column] for column in columns) for one in (cases.pool_names, cases.pool_groups)
    )
    opponents = tuple(played.opponents[column] for column in columns)
    result = _named(joined(blocks), names, opponents)
    result = result.replace(
        cases=dataclasses.replace(result.cases, pool_names=own_names or opponents, pool_groups=groups),
        pool_labels=jax.tree.map(lambda leaf: leaf[columns], played.result.opponent_labels),
    )
    return played.replace(result=result, agents=names, opponents=opponents)


def _named(block: Block, agents: tuple[str, ...], opponents: tuple[str, ...]) -> Result:
    """A case is named after its opponent, and its group is its agent."""
    cases = dataclasses.replace(
        block.result.cases,
        num_members=len(block.rows),
        names=tuple(opponents[column] for column in block.columns),
        groups=tuple(agents[row] for row in block.rows),
        pool_size=len(opponents),
        pool_names=opponents,
        indices=tuple(block.columns.tolist()),
    )
    return block.result.replace(cases=cases)
