"""What `cross_play` and `league` return."""

import dataclasses
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxeval import stats
from jaxeval._arguments import positive_int
from jaxeval._errors import BadType, BadValue, InvalidEpisodes
from jaxeval._io import pages
from jaxeval._io.table import Column, Table
from jaxeval._tracing.checks import allowing_nans, methods_allow_nans
from jaxeval.crossplay.blocks import with_agents
from jaxeval.crossplay.gap import gap_of
from jaxeval.crossplay.leaderboard import Leaderboard, leaderboard
from jaxeval.crossplay.tallies import Games, by_pair, pairs_of, sides_of, with_both_seats
from jaxeval.ratings.methods import METHODS
from jaxeval.ratings.pairs import Pairs
from jaxeval.ratings.uncertainty import Asked
from jaxeval.results import axes, files
from jaxeval.results.fields import CASE
from jaxeval.results.gaps import ROWS, Gap, notes_on_likeness
from jaxeval.results.notes import episode_notes, interval_notes, unit_text
from jaxeval.results.parts import with_members
from jaxeval.results.protocol import Seat
from jaxeval.results.result import Result, has_table
from jaxeval.results.scores import metric_title, scores_of
from jaxeval.results.tables import spread_notes
from jaxeval.stats.scores import Scores

_MOST_COLUMNS = 12


@methods_allow_nans
class CrossPlay(Games):
    """Agents with their opponents. Print it for a table.

    In one from `league`, the figures of a pair that has not met are NaN, and its counts 0. With two players, `result`
    has each game once, under the agent in seat 0. Returns and counts by pair have the games from both sides.

    Attributes:
        result: every episode. A case is named after its opponent, and its group is its agent.
        agents: the names of the rows.
        opponents: the names of the columns.
        is_league: whether the opponents are the agents themselves.
        digests: `[agent, word]` by which `league` knows its agents and its game again; None from `cross_play`.
        is_fixed: `[agent]` whether `league` found that it always plays the same game against itself; or None.
        longer: if some pairs of a league have more runs than others, a result for the pairs with each higher number.
            `result` and `row` then have the runs that all pairs have, and every other figure counts all.
    """

    @property
    def wins(self) -> jax.Array:
        """`[agent, opponent]` the episodes, in all seats, in which the agent earned more than the others' mean.

        Where the game names its winners, those count in place of the returns.
        """
        return self._count(operator.gt)

    @property
    def draws(self) -> jax.Array:
        """`[agent, opponent]` the episodes that were drawn. An invalid one is neither won, drawn nor lost."""
        return self._count(operator.eq)

    @property
    def losses(self) -> jax.Array:
        """`[agent, opponent]` the episodes, in all seats, that the agent lost."""
        return self._count(operator.lt)

    def row(self, agent: str | int) -> Result:
        """Returns the result of one agent. If the cross-play was `paired`, two rows compare as pairs.

        A league's row has both seats. With two players, the `lengths` of the second seat are not kept, and are NaN.
        """
        row = axes.position_of("agent", self.agents, str(agent))
        whole = with_both_seats(self) if self._has_mirrored_seats else self.result
        part = _by_opponent(with_members(whole, np.flatnonzero(pairs_of(self).rows == row), whole.cases.seats))
        return part.replace(protocol=dataclasses.replace(part.protocol, agent=self.agents[row]))

    def select(self, names: Sequence[str]) -> "CrossPlay":
        """Returns the games of these agents alone, in this order. In a league, all games against the others go too."""
        names = [names] if isinstance(names, str) else list(names)
        kept = [axes.position_of("agent", self.agents, str(name)) for name in names]
        if not kept or len(set(kept)) < len(kept):
            raise BadValue("select takes the names of the agents to keep, each once.")
        if self.result.returns.ndim > 3 or self.result.switches is not None:
            raise BadValue("select needs one table of fixed pairs. Take a row, or leave out switching.")
        return with_agents(self, np.array(kept))

    def with_axes(self, name: str) -> Result:
        """Returns the result with the agents as an axis of this name. Name it "seed" if they are training seeds."""
        axes.require_named(self.result)
        return _by_opponent(axes.members_as_axis(self.result, self._every_pair("with_axes"), name, self.agents))

    def gap(self, metric: str | None = None, *, confidence: float = 0.95) -> Gap:
        """Returns how the members of one pool do with themselves and with each other. The member is the unit.

        Args:
            metric: the name of a metric or of a field; None for the return.
            confidence: the level of the intervals.
        """
        if not self.is_league or len(self.agents) < 2:
            raise BadValue("gap needs a pool of two or more with itself. Pass cross_play the same pool twice.")
        self._require_fixed_pairs("gap")
        self._every_pair("gap")
        return gap_of(self.result, self._by_pair(metric, None), metric, confidence)

    def ratings(
        self,
        method: str | None = None,
        *,
        anchor: str | None = None,
        key: jax.Array | None = None,
        num_replicates: int = 1000,
        confidence: float = 0.95,
        progress: bool = False,
        **settings: Any,
    ) -> Leaderboard:
        """Rates the agents, with intervals over the runs. Both sides of a game count, and Elo fits a term for the seat.

        Args:
            method: a function of `jaxeval.ratings`, "mean_return" or "least_squares". All but those two and
                "population_scores" need a constant-sum game, and one pool as agents and opponents. By default such a
                league gets "bradley_terry", or "nash_averaging" if wins differ in size. Other opponents get
                "population_scores", and other games "mean_return". Where some pairs have not met, "least_squares"
                stands in for all but "bradley_terry".
            anchor: the name of an agent to put at 0. The intervals are then those of the differences from it.
            key: the source of the resamples. By default, a fixed one.
            num_replicates: how often to resample.
            confidence: the level of the intervals and of the possible ranks.
            progress: shows a bar on standard error. Hundreds of agents may take a minute or more.
            **settings: for that function, such as `alpha` or `prior`.
        """
        if method not in (None, *METHODS):
            raise BadValue(f"method must be one of {tuple(METHODS)}, got {method!r}.")
        if not has_table(self.result) or self.result.axes:
            raise BadValue("ratings runs on the host, for one table. Under jit or vmap, use jaxeval.ratings.")
        self._require_fixed_pairs("ratings")
        if method is None and settings:
            raise BadType(f"The settings {list(settings)} belong to a method. Name one of {tuple(METHODS)}.")
        for result in (one for one in (self.result, *self.longer) if np.any(one.invalid)):
            notes = " ".join(episode_notes(result))
            raise InvalidEpisodes(f"No rating can rest on invalid episodes. {notes} Leave that agent out with select.")
        if not isinstance(anchor, str | int | None):
            raise BadType(f"anchor is the name of one agent, which is put at 0. Got {anchor!r}.")
        place = None if anchor is None else axes.position_of("agent", self.agents, str(anchor))
        num_replicates = positive_int("num_replicates", num_replicates, least=2)
        key = jax.random.key(0) if key is None else key
        asked = Asked(
            method or "", settings, place, key, num_replicates, confidence, progress, self.result.returns.shape[1]
        )
        return leaderboard(self, asked)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes everything to one `.npz` file, atomically, for `load_cross_play`; or a page to an `.html` file."""
        if pages.is_page(path):
            return pages.write_page(path, pages.page_of(self))
        names = ("agents", "opponents", "is_league", "digests", "is_fixed")
        files.write_cross_play(path, self.result, self.longer, **{name: getattr(self, name) for name in names})

    def matrix(
        self, metric: str | None = None, *, seat: Seat | None = None, confidence: float = 0.95
    ) -> stats.Interval:
        """Returns the `[agent, opponent]` means as an `Interval`.

        Args:
            metric: the name of a metric or of a field; None for the return.
            seat: the one seat to count. By default, all that were played.
            confidence: the level of the intervals.
        """
        return self._first_columns(len(self.opponents), self._intervals(metric, seat, confidence))

    def table(self, metric: str | None = None, *, seat: Seat | None = None, confidence: float = 0.95) -> Table:
        """Returns `matrix`, which has these arguments, with a row for each agent and a column for each opponent.

        Args:
            metric: the name of a metric or of a field; None for the return.
            seat: the one seat to count. By default, all that were played.
            confidence: the level of the intervals.
        """
        return self._table(self.matrix(metric, seat=seat, confidence=confidence), metric, seat, confidence)

    def _table(self, cells: stats.Interval, metric: str | None, seat: Seat | None, confidence: float) -> Table:
        if cells.estimate.ndim > 2:
            raise BadValue(f"A table needs one number for each pair, but there are {cells.estimate.shape[2:]}.")
        columns = map(Column, self.opponents, *(np.asarray(x).T for x in (cells.estimate, cells.low, cells.high)))
        result = self.result
        seats = " and ".join(map(result.protocol.seat_title, self._seats_of(metric) if seat is None else [seat]))
        title = f"Cross-play on {result.protocol.env}: {metric_title(metric)}, with the row's agent in seat {seats}"
        spread = spread_notes(metric_title(metric), cells, "cell")
        more = [f"Some pairs have up to {one.returns.shape[1]:,} runs, which all count." for one in self.longer[-1:]]
        notes = (*interval_notes(result), *more, *episode_notes(result), *spread)
        return Table(title, (Column("agent", self.agents), *columns), notes, confidence, unit_text(result))

    def __str__(self) -> str:
        return str(self._screenful()) if self._is_one_table else repr(self)

    def _repr_html_(self) -> str | None:
        return self._screenful()._repr_html_() if self._is_one_table else None

    @property
    def _has_mirrored_seats(self) -> bool:
        """Whether an agent's games in seat 1 stand under its opponents."""
        return self.digests is not None and len(self.result.cases.seats) == 1

    def _seats_of(self, metric: str | None) -> tuple[Seat, ...]:
        """A metric is the game's or the first seat's, and says nothing of the second."""
        return (0, 1) if self._has_mirrored_seats and metric is None else self.result.cases.seats

    def _require_fixed_pairs(self, caller: str) -> None:
        if self.result.switches is not None:
            raise BadValue(f"{caller} needs each pair's own games, but the opponents switched. Leave out switching.")

    def _every_pair(self, caller: str) -> np.ndarray:
        """Returns `[agent, opponent]` the index of each pair among the members of the result."""
        if self.digests is not None:
            raise BadValue(f"{caller} needs every pair, self-play too, which league leaves out. Use cross_play.")
        return pairs_of(self).as_matrix(np.arange(self.result.cases.num_members))

    def _intervals(self, metric: str | None, seat: Seat | None, confidence: float) -> stats.Interval:
        return by_pair(self, lambda part: part._by_pair(metric, seat).interval(confidence))

    def _first_columns(self, count: int, intervals: stats.Interval) -> stats.Interval:
        """Turns `[pair, ...]` into `[agent, opponent, ...]`, for so many opponents."""
        pairs = pairs_of(self)
        kept = np.flatnonzero(pairs.columns < count)
        part = Pairs(pairs.rows[kept], pairs.columns[kept], (len(self.agents), count), False)
        return jax.tree.map(lambda values: part.as_matrix(values[kept], values.dtype != bool and np.nan, 0), intervals)

    def _by_pair(self, metric: str | None, seat: Seat | None) -> Scores:
        """Returns the scores in one seat, or their mean over all, with the pairs in place of the cases."""
        seats, result = self._seats_of(metric), self.result
        if seat is not None and seat not in seats:
            raise BadValue(f"The agents played the seats {seats}, not {seat!r}. Call cross_play with seat='all'.")
        if len(seats) > len(result.cases.seats):
            result = with_both_seats(self)
        grid = result.cases.grid
        return scores_of(result, metric).pooled(CASE, grid if seat is None else grid[seats.index(seat), None])

    def _count(self, compare: Callable[[Any, Any], Any]) -> jax.Array:
        def counts_of(part: CrossPlay) -> Any:
            ours, theirs = sides_of(part.result)
            counts = compare(ours, theirs).sum((-2, -1))[..., part.result.cases.grid].sum(-2)
            if part._has_mirrored_seats:
                return counts + compare(theirs, ours).sum((-2, -1))[..., pairs_of(part).mirrored]
            return counts

        return pairs_of(self).as_matrix(by_pair(self, counts_of))

    @property
    def _is_one_table(self) -> bool:
        return has_table(self.result) and not axes.further_axes(self.result)

    def _screenful(self) -> Table:
        """Returns the table without its intervals, and with no more columns than fit."""
        cells = self._intervals(None, None, 0.95)
        table = self._table(self._first_columns(min(len(self.opponents), _MOST_COLUMNS), cells), None, None, 0.95)
        notes, reach = list(table.notes), np.maximum(cells.high - cells.estimate, cells.estimate - cells.low)
        if np.isfinite(reach).any():
            notes.append(f"No 95% interval reaches further than {np.nanmax(reach):.2g}; table() has them all.")
        if len(self.opponents) > _MOST_COLUMNS:
            notes.append(f"Showing the first {_MOST_COLUMNS} of {len(self.opponents):,} opponents.")
        columns = tuple(Column(column.header, column.values) for column in table.columns)
        return dataclasses.replace(table, columns=columns, notes=tuple(notes))

    def __repr__(self) -> str:
        return f"CrossPlay({len(self.agents)} agents x {len(self.opponents)} opponents)"


@allowing_nans()
def gap_table(
    methods: Mapping[str, CrossPlay], metric: str | None = None, *, confidence: float = 0.95, allow_unlike: bool = False
) -> Table:
    """Returns methods by self-play, cross-play and their gap, as a paper on zero-shot coordination has them.

    Args:
        methods: by name, the `cross_play` of each method's training seeds with each other.
        metric: the name of a metric or of a field; None for the return.
        confidence: the level of the intervals.
        allow_unlike: takes cross-plays whose games differ in their parameters. Else they are refused.
    """
    if (
        not isinstance(methods, Mapping)
        or not methods
        or not all(isinstance(one, CrossPlay) for one in methods.values())
    ):
        raise BadType("gap_table takes a dict by method of what cross_play returns for its seeds with each other.")
    gaps = {str(name): played.gap(metric, confidence=confidence) for name, played in methods.items()}
    tables = {name: gap.table() for name, gap in gaps.items()}
    figures = np.array([[one.values, one.low, one.high] for one in (table.columns[1] for table in tables.values())])
    sizes = Column("members", [f"{len(played.agents):,}" for played in methods.values()])
    columns = (
        Column("method", list(gaps)),
        sizes,
        *(Column(name, *figures[..., row].T) for row, name in enumerate(ROWS)),
    )
    notes = ["Intervals are over each method's members, by a jackknife and a Bayesian bootstrap."]
    notes += [f"{name}: {note}" for name, table in tables.items() for note in table.notes[1:]]
    title = f"{next(iter(tables.values())).title}: {metric_title(metric)}"
    return Table(
        title, columns, (*notes, *notes_on_likeness(gaps, allow_unlike)), confidence, "the members", is_by_row=True
    )


def _by_opponent(result: Result) -> Result:
    """Gives the cases of one agent the names and the groups that `evaluate` would."""
    cases = result.cases

    def of_members(values: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return values and tuple(values[index] for index in cases.pool_indices)

    names, groups = of_members(cases.pool_names), of_members(cases.pool_groups)
    return result.replace(cases=dataclasses.replace(cases, names=names, groups=groups, pool_groups=None))


def load_cross_play(path: str | os.PathLike[str]) -> CrossPlay:
    """Reads what `CrossPlay.save` wrote, as NumPy arrays."""
    fields = files.read_cross_play(path)
    result, *longer = (Result(**one) for one in (fields.pop("result"), *fields.pop("longer", ())))
    return CrossPlay(result, longer=tuple(longer), **fields)
