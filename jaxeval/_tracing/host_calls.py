"""What the loop and a policy that runs in Python share: where a call comes from, and how to stop with its exception.

XLA turns an exception from a callback into text, and cannot be interrupted. So each play has a *token*, under which
its exception waits here, and by which its callbacks learn that they are to stop.
"""

import contextlib
import dataclasses
import itertools
import logging
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

# The entries of `TimeStep._site`. The last two tell apart the batches that may be played at the same time.
IS_ASKED, CASE, TOKEN, LOOP, PIECE = range(5)
SITE_SIZE = 5
ANYWHERE = np.array([1, 0, 0, 0, 0], np.int32)
"""The site of a call that counts, and comes from no evaluation."""

ONE_AT_A_TIME = threading.RLock()
_MOST_UNWATCHED = 16


class _StopError(Exception):
    """Ends the compiled program. The reason is elsewhere."""


@dataclasses.dataclass
class Play:
    """One call of a compiled program.

    Attributes:
        cases: what to call each in an error; None under the user's `jit`, where nobody waits for that.
        objects: those of policies with an object for each run, by their places.
    """

    cases: Sequence[str] | None = None
    objects: dict[Any, Any] = dataclasses.field(default_factory=dict)
    failure: BaseException | None = None
    is_stopped: bool = False

    def require_going_on(self) -> None:
        if self.is_stopped:
            raise _StopError

    @contextlib.contextmanager
    def keeping_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self.cases is None:
                raise
            self.failure, self.is_stopped = self.failure or error, True
            raise _StopError from None


_tokens = itertools.count(1)
_watched: dict[int, Play] = {}
_unwatched: dict[int, Play] = {}


def play_of(token: int) -> Play:
    """Nothing tells when a play under the user's `jit` is over, so the latest few are kept."""
    if token in _watched:
        return _watched[token]
    _unwatched[token] = _unwatched.pop(token, Play())
    if len(_unwatched) > _MOST_UNWATCHED:
        del _unwatched[next(iter(_unwatched))]
    return _unwatched[token]


@contextlib.contextmanager
def watching(cases: Sequence[str]) -> Iterator[int]:
    """Yields a new token. If a policy fails within the block, its own exception is raised."""
    logging.getLogger("jax._src.callback").addFilter(_is_no_stop)
    _watched[token := next(_tokens)] = play = Play(cases)
    try:
        yield token
    except (jax.errors.JaxRuntimeError, ValueError):
        if play.failure is None:
            raise
    finally:
        del _watched[token]
    if play.failure is not None:
        raise play.failure


def stop(token: int) -> None:
    play_of(token).is_stopped = True


def _is_no_stop(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], _StopError))
