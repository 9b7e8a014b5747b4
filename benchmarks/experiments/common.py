"""What the experiments share."""

import dataclasses
import functools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

import jaxeval as je


class Trial(NamedTuple):
    """The `[experiment, ...]` low ends, high ends and estimates by jaxeval, the value that they should hold, and the
    ends by the usual alternative. If `together`, an experiment counts as covered only if all of its intervals hold.
    """

    ours: tuple[Any, Any, Any]
    truth: Any
    peer: tuple[Any, Any] | None = None
    together: bool = False


class Figures(NamedTuple):
    """An interval that is withheld makes no claim, and so does not miss.

    `width` is a ratio to the ideal: the fixed margin that 95% of the estimates' errors stay within.
    """

    coverage: float
    withheld: float
    width: float
    peer_coverage: float
    width_over_peers: float


@dataclasses.dataclass(frozen=True)
class Case:
    """`simulate(random, size, count)` gives a `Trial` of `count` experiments. Sizes in `too_few` are known to miss.

    The first size may be `widest` times as wide as the ideal, and the others three times.
    """

    name: str
    sizes: tuple[Any, ...]
    simulate: Callable[..., Trial]
    count: int
    too_few: tuple[Any, ...] = ()
    widest: float = 3
    most_withheld: float = 0
    target: float = 0.93

    headers = ("Covers, %", "Withheld, %", "Width over the ideal", "The peer covers, %", "Width over the peer's")

    def trial(self, size, count):
        return self.simulate(np.random.default_rng(zlib.crc32(f"{self.name} {size}".encode())), size, count)

    def run(self, size, count):
        trial = self.trial(size, count)
        low, high, estimate = np.asarray(trial.ours, float)

        def coverage(low, high):
            # The margin is for float32, where a truth lies on a limit.
            misses = (low > trial.truth + 1e-6) | (high < trial.truth - 1e-6)
            return 1 - np.mean(misses.reshape(len(low), -1).any(1) if trial.together else misses)

        errors, widths = np.abs(estimate - trial.truth), high - low
        ideal = np.quantile(errors.reshape(len(low), -1).max(1) if trial.together else errors, 0.95)
        width = np.nanmedian(widths)
        found = coverage(low, high), np.isnan(low).mean(), 1.0 if width == ideal == 0 else width / (2 * ideal)
        if trial.peer is None:
            return Figures(*found, np.nan, np.nan)
        peer_low, peer_high = np.asarray(trial.peer, float)
        both = ~np.isnan(widths) & (peer_high > peer_low)
        return Figures(*found, coverage(peer_low, peer_high), np.median(widths[both] / (peer_high - peer_low)[both]))

    def shortfalls(self, size, count, figures):
        # Two standard errors of a simulation whose intervals just meet the target.
        least = 0 if size in self.too_few else self.target - 2 * np.sqrt(self.target * (1 - self.target) / count)
        are_met = {
            f"covers {figures.coverage:.1%}": figures.coverage >= least,
            f"withholds {figures.withheld:.1%}": figures.withheld <= self.most_withheld,
            f"is {figures.width:.2f} times as wide as the ideal": figures.width
            <= (self.widest if size == self.sizes[0] else 3),
        }
        return [f"{self.name} at {size} {what}" for what, is_met in are_met.items() if not is_met]


class Power(Case):
    """`simulate` gives two `[experiment]` flags for a true difference: whether jaxeval found it, and Welch's test.

    jaxeval must find the `target` share of what that test finds.
    """

    headers = ("Finds it, %", "Welch's test finds it, %")

    def run(self, size, count):
        return tuple(map(np.mean, self.trial(size, count)))

    def shortfalls(self, size, count, figures):
        ours, welchs = figures
        is_met = ours >= self.target * welchs - 2 * np.sqrt(welchs * (1 - welchs) / count)
        return [] if is_met else [f"{self.name} at {size} finds {ours:.1%}, and Welch's test {welchs:.1%}"]


def ends(intervals):
    """Takes one interval of many experiments, or a list with one for each. Returns `Trial.ours`."""
    if isinstance(intervals, list):
        return tuple(map(np.array, zip(*map(ends, intervals), strict=True)))
    return intervals.low, intervals.high, intervals.estimate


def student(samples):
    """Returns the ends of the 95% t interval of `[sample, ...]` values."""
    samples = np.asarray(samples, float)
    reach = special.stdtrit(len(samples) - 1, 0.975) * samples.std(0, ddof=1) / np.sqrt(len(samples))
    return samples.mean(0) - reach, samples.mean(0) + reach


def keys_from(random, count):
    return jax.random.split(jax.random.key(random.integers(2**31)), count)


class Named(je.Agent):
    """Plays its number."""

    number: int = 0

    def act(self, key, memory, timestep):
        return je.Decision(self.number), memory


class OneStep(je.Env):
    """A game of one step, in which a subclass's `pay(key, actions)` gives the rewards."""

    num_players = 2
    max_steps = 1

    def reset(self, key):
        return 0

    def step(self, key, state, actions):
        return state, je.Outcome(self.pay(key, actions), True)

    def pay(self, key, actions):
        return jnp.zeros(self.num_players)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return je.Discrete(1000)


@functools.cache
def _blank(members, groups):
    pool = je.Pool.stacked(Named(np.array(members)), group=groups)
    return je.evaluate(jax.random.key(0), OneStep(), Named(), pool).gathered()


def result_with(returns, *axes, shared_key=False, members=None, groups=None, bounds=None):
    """Returns a result with these `[..., case, run]` returns. Its seeds have their own keys, unless they share one."""
    returns = np.float32(returns)[..., None]
    leading, blank = returns.shape[:-3], _blank(members or tuple(range(returns.shape[-3])), groups)
    key_data = np.zeros((*leading, 2), np.uint32)
    if "seed" in axes and not shared_key:
        key_data[..., 1] = np.indices(leading)[axes.index("seed")]
    return blank.replace(
        returns=returns,
        lengths=np.broadcast_to(1, returns.shape),
        truncated=np.broadcast_to(False, returns.shape),
        invalid=np.broadcast_to(False, returns.shape),
        seat_returns=np.broadcast_to(returns[..., None], (*returns.shape, 2)),
        digests=np.broadcast_to(blank.digests, (*leading, *blank.digests.shape)),
        faults=None,
        return_bounds=bounds and np.broadcast_to(np.float32(bounds), (*returns.shape[:-2], 2)),
        key_data=key_data,
    ).with_axes(*axes)
