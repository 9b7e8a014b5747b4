"""The bounds of a game: which return scores 0, which scores 1, and so which way is better."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jaxeval._errors import BadType, BadValue, InvalidEpisodes
from jaxeval.results import axes
from jaxeval.results.alike import OF_THE_AGENT, require_alike, unread_aspects
from jaxeval.results.notes import episode_notes
from jaxeval.results.result import Result
from jaxeval.results.scores import direction_of, scores_of
from jaxeval.stats.scores import CHECKPOINT, Scores

OF_A_METHOD = (*OF_THE_AGENT, "further axes", "numbers of runs", "share_randomness")
"""What may differ between the results of two methods on one game."""

_OF_A_BOUND = (*OF_A_METHOD, "pools", "numbers of episodes", "switching", "opponents met", "baselines")


class Scale(NamedTuple):
    """How the returns of one game become scores.

    Attributes:
        ends: `[2, 1 or partner or case]` the returns that score 0 and 1; None if they are no longer known.
        higher_is_better: of the returns; None if that is unknown.
        results: those that were given as bounds, to check the cells against. They are not saved.
        metric: the one that those were read for.
    """

    ends: np.ndarray | None
    higher_is_better: bool | None
    results: tuple[Result, ...] = ()
    metric: str | None = None

    @classmethod
    def of(cls, bounds: tuple[Any, Any] | None, metric: str | None, higher_is_better: bool | None) -> Self:
        stated = None if higher_is_better is None else direction_of(metric, higher_is_better)
        if bounds is None:
            return cls(np.array([[0.0], [1.0]]), direction_of(metric, stated))
        given = [getattr(end, "result", end) for end in bounds]  # Best responses have theirs.
        zero, one = (_by_partner(end, metric) for end in given)
        size = max(len(zero), len(one))
        if size % len(zero) or size % len(one):
            raise BadValue(f"The bounds have {len(zero)} and {len(one)} numbers. Give one, or one for each partner.")
        zero, one = np.resize(zero, size), np.resize(one, size)
        is_rising = bool(np.sum(one > zero) >= np.sum(one < zero))
        is_bad = ~(np.isfinite(zero) & np.isfinite(one) & ((one > zero) if is_rising else (one < zero)))
        if is_bad.any():
            raise BadValue(
                "The bounds must be finite and differ, with the worse return first for every partner, but are "
                f"{zero[is_bad][0]:g} and {one[is_bad][0]:g}{f' for partner {is_bad.argmax()}' * (size > 1)}."
            )
        results = tuple(end for end in given if isinstance(end, Result))
        # A response that earns less than its floor has failed. It does not turn the return into a cost.
        expected = direction_of(metric, stated) if results or stated is not None else None
        if expected not in (None, is_rising):
            raise BadValue(
                f"The bounds {zero[0]:g} and {one[0]:g} say that {'more' if is_rising else 'less'} is better. Put the "
                "return that scores 0 first, or pass the higher_is_better that agrees with them."
            )
        return cls(np.stack([zero, one]), is_rising, results, metric)

    def ends_for(self, result: Result | None) -> tuple[np.ndarray, np.ndarray]:
        """Returns `[case]` both ends for a result, or `[1]` for plain scores."""
        if self.ends is None:
            raise BadValue("This study does not hold its bounds. Make it again from its results, with bounds=.")
        if result is None:
            if np.ptp(self.ends, 1).any():
                raise BadValue(
                    "It has no scores by partner, but the bounds differ by partner. Give the game two numbers."
                )
            return self.ends[0, :1], self.ends[1, :1]
        self._notes_on_likeness(result)
        if self.ends.shape[1] not in (1, result.cases.num_members, len(result.cases)):
            raise BadValue(
                f"A bound has {self.ends.shape[1]} numbers. Give a number, a result, or one number for each of the "
                f"{result.cases.num_members} partners."
            )
        return np.resize(self.ends[0], len(result.cases)), np.resize(self.ends[1], len(result.cases))

    def notes_on(self, result: Result, normalized: Scores) -> list[str]:
        """Says what could not be checked, and where the result beats a partner's upper bound."""
        notes = self._notes_on_likeness(result)
        if self.ends is None or not (self.results or self.ends.shape[1] > 1):
            return notes
        last = normalized.select(CHECKPOINT, -1) if CHECKPOINT in normalized.names else normalized
        beaten = np.flatnonzero(last.estimate().estimate > 1)
        if len(beaten):
            titles = axes.listed([result.cases.titles[case] for case in beaten])
            notes.append(f"The upper bound for {titles} is beaten, so it is no best response.")
        return notes

    def part(self, result: Result, cases: np.ndarray) -> Self:
        """Returns the scale of some of a result's cases."""
        return self._replace(ends=np.stack(self.ends_for(result))[:, cases], results=())

    def _notes_on_likeness(self, result: Result) -> list[str]:
        options: dict[str, Any] = {"which": "It and the result that is its bound", "way_out": "Evaluate both alike."}
        may_differ = [*unread_aspects(self.metric), *_OF_A_BOUND]
        return [note for end in self.results for note in require_alike(result, end, may_differ=may_differ, **options)]


def bounds_by_game(bounds: Any, games: Sequence[Any]) -> dict[Any, Any]:
    by_game = bounds if isinstance(bounds, Mapping) else dict.fromkeys(games, bounds)
    if missing := [game for game in games if game not in by_game]:
        raise BadValue(f"bounds has nothing for {axes.listed(missing)}. It has {axes.listed(list(by_game))}.")
    for game in games if bounds is not None else ():
        pair = by_game[game]
        if not (isinstance(pair, tuple | list) or np.ndim(pair) > 0) or len(pair) != 2:
            raise BadValue(f"The bounds of {game!r} must be a pair: the return that scores 0, and that which scores 1.")
    return {game: None if bounds is None else tuple(by_game[game]) for game in games}


def _by_partner(end: Any, metric: str | None) -> np.ndarray:
    if isinstance(end, Result):
        axes.require_named(end)
        if axes.further_axes(end):
            raise BadValue("A result that is a bound may have no axis but seeds. Pick one entry with select.")
        means = np.asarray(scores_of(end, metric).estimate().estimate, float)
        if np.isnan(means).any():
            raise InvalidEpisodes(" ".join(["Some episodes of a bound have no score.", *episode_notes(end)]))
        end = means
    if np.asarray(end).dtype.kind not in "biuf" or np.ndim(end) > 1 or not np.size(end):
        raise BadType(f"A bound is a number, an array by partner, a result or best responses. Got {end!r:.60}.")
    return np.atleast_1d(np.asarray(end, float))
