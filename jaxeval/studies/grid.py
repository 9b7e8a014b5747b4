"""The cells of a study with its settings: how they are made from what the user gave, and read at a checkpoint."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxeval._errors import BadType, BadValue, Refusal
from jaxeval.results import axes, parts
from jaxeval.results.alike import require_alike, unread_aspects
from jaxeval.results.result import Result
from jaxeval.results.scores import metric_title, sign_of
from jaxeval.studies.bounds import OF_A_METHOD, Scale, bounds_by_game
from jaxeval.studies.cells import Cell, cell_of, results_in
from jaxeval.studies.checkpoints import LAST, Point, are_one, asks_for_best, best_points, choices, last_steps, point_of

SPLITS = ("game", "group", "partner")


@dataclasses.dataclass(frozen=True)
class Grid:
    """Methods by games.

    Attributes:
        cells: by method and then by game; None where a method has no score.
        scales: by game.
        metric: its name; None for the return.
        is_normalized: whether the study has bounds.
        trained_apart: whether each game has trained agents of its own.
        by: what a row is: a "game", or a "group" or a "partner" in one.
        game_of: for such a part, the game that it belongs to.
        notes: what a table should say of the whole.
        samples: by game, one result to check later methods against. They are not saved.
    """

    cells: dict[str, dict[str, Cell | None]]
    scales: dict[str, Scale]
    metric: str | None
    is_normalized: bool
    trained_apart: bool = False
    by: str = "game"
    game_of: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    samples: dict[str, tuple[str, Result]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        given: Any,
        bounds: Any = None,
        metric: Any = None,
        higher_is_better: bool | None = None,
        trained_apart: bool = False,
        by: str = "game",
        allow_unlike: bool = False,
    ) -> Self:
        """Takes the arguments of `Study`."""
        if not isinstance(metric, str | None):
            raise BadType(
                "Each result has values of its own, so metric must be a name. Put an array among its metrics."
            )
        if by not in SPLITS:
            raise BadValue(f"by must be one of {SPLITS}, got {by!r}.")
        games = _games_of(given)
        _require_every_cell(given, games)
        scales = {}
        for game, pair in bounds_by_game(bounds, games).items():
            with _noting(f"The bounds of {game!r} cannot be used."):
                scales[str(game)] = Scale.of(pair, metric, higher_is_better)
        empty = cls({}, scales, metric, bounds is not None, bool(trained_apart))
        return empty.with_methods(given, allow_unlike) if by == "game" else empty._split(given, by, allow_unlike)

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(self.cells)

    @property
    def games(self) -> tuple[str, ...]:
        return tuple(self.scales)

    @property
    def title(self) -> str:
        return metric_title(self.metric)

    @property
    def has_one_scale(self) -> bool:
        return self.is_normalized or len(self.games) == 1

    def require_one_scale(self) -> None:
        if not self.has_one_scale:
            raise BadValue(
                "The returns of different games do not add up. Give the study bounds, as in "
                f"bounds={{{self.games[0]!r}: (low, high), ...}}, or bounds=(0, 1) if they are normalised already."
            )

    def direction(self, game: str, normalized: bool) -> bool | None:
        """Says whether higher is better in a game; None if that is unknown."""
        return True if normalized and self.is_normalized else self.scales[game].higher_is_better

    def sign(self, game: str) -> int:
        """Returns the factor that makes higher scores better, or refuses."""
        return sign_of(self.metric, self.direction(game, normalized=True))

    def draw(self, method: str, game: str) -> tuple[str, ...]:
        """Names the draw of a cell's seeds. Seeds with one draw and one label are one trained agent."""
        return ("seeds", method, self.game_of.get(game, game)) if self.trained_apart else ("seeds", method)

    def with_methods(self, given: Any, allow_unlike: bool) -> Self:
        """Returns the grid with further methods, which may lack games."""
        if unknown := [game for game in _games_of(given) if str(game) not in self.scales]:
            raise BadValue(f"The study has no game {unknown[0]!r}. Choose from {axes.listed(self.games)}.")
        cells, samples = dict(self.cells), dict(self.samples)
        for method, by_game in given.items():
            if str(method) in cells:
                raise BadValue(f"The study has a method {str(method)!r} already. Give this one another name.")
            own: dict[str, Cell | None] = dict.fromkeys(self.games)
            for game, entry in ((str(game), entry) for game, entry in by_game.items() if entry is not None):
                with about(method, game):
                    cell = cell_of(entry, self.metric, self.scales[game])
                own[game] = cell.with_notes(self._notes_on_likeness(samples, str(method), game, entry, allow_unlike))
            seeds = list(dict.fromkeys(seed for cell in own.values() if cell for seed in cell.seeds or ()))
            cells[str(method)] = {game: cell and cell.in_order(seeds) for game, cell in own.items()}
        return dataclasses.replace(self, cells=cells, samples=samples)

    def with_files(self, files: Mapping[tuple[str, str], Mapping[Any, str]]) -> Self:
        """Takes, by method and game, the file of each seed; or under None, that of all."""

        def with_own(method: str, game: str, cell: Cell | None) -> Cell | None:
            if cell is None or (own := files.get((method, self.game_of.get(game, game)))) is None:
                return cell
            return dataclasses.replace(cell, files=tuple(own.get(seed) or own[None] for seed in cell.seeds or [None]))

        cells = {
            one: {game: with_own(one, game, cell) for game, cell in own.items()} for one, own in self.cells.items()
        }
        return dataclasses.replace(self, cells=cells)

    def at(self, checkpoint: Any, methods: Sequence[str] | None = None) -> dict[str, dict[str, Point]]:
        """Returns the cells of these methods, or of all, at a checkpoint. Games without a score are left out."""
        methods = self.methods if methods is None else methods
        if unknown := [method for method in methods if method not in self.cells]:
            raise BadValue(f"There is no method {unknown[0]!r}. Choose from {axes.listed(self.methods)}.")
        has_steps = any(cell and cell.steps is not None for own in self.cells.values() for cell in own.values())
        if checkpoint is not None and not has_steps and not (isinstance(checkpoint, str) and checkpoint == LAST):
            raise BadValue("The study has no checkpoints. Leave out checkpoint, or name that axis with with_axes.")
        everyone = [cell for method in methods for cell in self.cells[method].values() if cell is not None]
        points = {method: self._points_of(method, checkpoint, everyone) for method in methods}
        if checkpoint is None or (isinstance(checkpoint, slice) and checkpoint.stop is None):
            self._require_equal_training(methods, everyone)
        return points

    def _points_of(self, method: str, checkpoint: Any, everyone: Sequence[Cell]) -> dict[str, Point]:
        cells = {game: cell for game, cell in self.cells[method].items() if cell is not None}
        points, choosing = {}, dict[Any, dict[str, Cell]]()
        for game, cell in cells.items():
            if asks_for_best(checkpoint, cell):
                choosing.setdefault(self.draw(method, game), {})[game] = cell
                continue
            with about(method, game):
                points[game] = point_of(cell, checkpoint, self.draw(method, game), everyone)
        for draw, together in choosing.items():
            if len({self.game_of.get(game, game) for game in together}) > 1 and not self.is_normalized:
                raise BadValue(
                    "A seed has one best checkpoint for all games, whose returns do not add up. Give the study bounds; "
                    "or trained_apart=True, if each game trained its own agents."
                )
            signs = {game: self.sign(game) for game in together}
            with about(method, next(iter(together))):
                points |= best_points(together, signs, draw)
        return {game: points[game] for game in cells}

    def _require_equal_training(self, methods: Sequence[str], everyone: Sequence[Cell]) -> None:
        for game in self.games:
            cells = {method: self.cells[method][game] for method in methods}
            lasts = {
                method: last_steps(cell).max()
                for method, cell in cells.items()
                if cell and cell.steps is not None and cell.step_names is None
            }
            if lasts and not are_one(min(lasts.values()), max(lasts.values())):
                short, long = min(lasts, key=lasts.__getitem__), max(lasts, key=lasts.__getitem__)
                raise BadValue(
                    f"On {game!r}, {short!r} ends at step {lasts[short]:.12g} and {long!r} at {lasts[long]:.12g}. "
                    f"{choices(everyone)}"
                )

    def _notes_on_likeness(
        self, samples: dict[str, tuple[str, Result]], method: str, game: str, entry: Any, allow_unlike: bool
    ) -> list[str]:
        """Checks each result of a cell against the game's first, which it adds to `samples` if there is none."""
        notes = []
        for result in results_in(entry):
            if game not in samples:
                samples[game] = method, result.replace(trajectory=None, history=None)
                if any(own[game] and own[game].returns.shape[1] > 1 for own in self.cells.values()):  # type: ignore[union-attr]
                    notes.append("Not checked: a saved study does not hold the game and the partners of its methods.")
                continue
            first, theirs = samples[game]
            who = f"the seeds of {method!r}" if first == method else f"the results of {first!r} and {method!r}"
            notes += require_alike(
                theirs,
                result,
                may_differ=[*unread_aspects(self.metric), *OF_A_METHOD],
                which=f"On {game!r}, {who}",
                way_out="Evaluate both the same way, with the same partners.",
                allow_unlike=allow_unlike,
            )
        return notes

    def _split(self, given: Any, by: str, allow_unlike: bool) -> Self:
        """Returns the grid with a row for each group or partner of each game."""
        whole = self.with_methods(given, allow_unlike)
        cells: dict[str, dict[str, Any]] = {str(method): {} for method in given}
        scales, game_of = {}, {}
        for game in _games_of(given):
            if any(own[game] is not None and not results_in(own[game]) for own in given.values()):
                raise BadValue(f"by={by!r} needs results, but {game!r} has plain scores. Leave those out, or by.")
            sample = whole.samples[str(game)][1]
            names = np.array(sample.cases.member_groups if by == "group" else sample.cases.member_titles, object)
            for name in dict.fromkeys(names):
                row = "/".join(filter(None, [str(game) * (len(self.games) > 1 or not name), name]))
                members = np.flatnonzero(names == name)
                scales[row] = self.scales[str(game)].part(sample, sample.cases.grid[:, members].ravel())
                game_of[row] = str(game)
                for method, own in given.items():
                    cells[str(method)][row] = _with_members(own[game], members)
        return dataclasses.replace(self, scales=scales, by=by, game_of=game_of).with_methods(cells, allow_unlike)


def about(method: Any, game: Any) -> contextlib.AbstractContextManager[None]:
    """Names the cell in a refusal."""
    return _noting(f"The cell of {method!r} on {game!r} cannot be used.")


@contextlib.contextmanager
def _noting(sentence: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.args = (f"{sentence} {refusal}",)
        raise


def _with_members(entry: Any, members: np.ndarray) -> Any:
    if isinstance(entry, list):
        return [_with_members(one, members) for one in entry]
    if isinstance(entry, Mapping):
        return {seed: _with_members(result, members) for seed, result in entry.items()}
    return entry and parts.with_members(entry, members, entry.cases.seats)


def _games_of(given: Any) -> list[Any]:
    if not isinstance(given, Mapping) or not given or not all(isinstance(own, Mapping) for own in given.values()):
        raise BadType("A study takes a dict by method of dicts by game, as in Study({'ppo': {'kuhn': result}}).")
    return list(dict.fromkeys(game for own in given.values() for game in own))


def _require_every_cell(given: Mapping[Any, Mapping[Any, Any]], games: list[Any]) -> None:
    missing = [f"{method!r} on {game!r}" for method, own in given.items() for game in games if game not in own]
    if missing or not games:
        more = f" and {len(missing) - 10:,} more" if len(missing) > 10 else ""
        raise BadValue(
            f"Every method needs every game, but there is no cell for {', '.join(missing[:10]) or 'any'}{more}. Add "
            "those, or leave out the game or the method. For a dash in the table, give the cell as None, or in a CSV "
            "file as a row with the score -."
        )
