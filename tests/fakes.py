"""Tiny games and agents whose results can be worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxeval as je
from jaxeval.results.protocol import Cases, Protocol, library_versions


class Counter(je.Env):
    """One player sees the step count, and is paid its action plus `bonus` for `length` steps."""

    length: int = 3
    bonus: float = 0.0
    max_steps: int = 3
    num_players = 1

    def reset(self, key):
        return 0

    def step(self, key, state, actions):
        return state + 1, je.Outcome(jnp.array([actions[0] + self.bonus]), state + 1 >= self.length)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return je.Discrete(100)


class Echo(Counter):
    """Every seat is paid its own action."""

    num_players: int = 2

    def step(self, key, state, actions):
        return state + 1, je.Outcome(jnp.stack(actions) + self.bonus, state + 1 >= self.length)


class Constant(je.Agent):
    action: int = 0

    def act(self, key, memory, timestep):
        return je.Decision(self.action), memory


class Counting(je.Agent):
    """Plays the number of decisions that it remembers."""

    memory_span: str = "episode"

    def init(self, key):
        return 0

    def act(self, key, memory, timestep):
        return je.Decision(memory, {"twice": 2 * memory}), memory + 1


class CoinFlipper(je.Agent):
    def act(self, key, memory, timestep):
        return je.Decision(jax.random.bernoulli(key)), memory


def result_of(returns, metrics=None, names=None, group=None, seed=0):
    """Returns a `Result` with the given `[case, run, episode]` figures, without playing or compiling."""
    returns = np.asarray(returns, np.float32) if isinstance(returns, np.ndarray | list) else returns.astype(float)
    library, size = np if isinstance(returns, np.ndarray) else jnp, len(returns)
    names, groups = names and tuple(names), (group,) * size if isinstance(group, str) else group and tuple(group)
    arrays = {
        "returns": returns,
        "lengths": np.ones(returns.shape, np.int32),
        "truncated": np.zeros(returns.shape, bool),
        "invalid": library.isnan(returns),
        "seat_returns": library.stack([returns, -returns], -1),
        "key_data": np.uint32([0, seed]) if isinstance(seed, int) else jnp.array([0, seed], jnp.uint32),
    }
    return je.Result(
        **jax.device_put(arrays),
        metrics=metrics or {},
        cases=Cases(size, (0,), "opponent", names, groups, size, names),
        protocol=Protocol("Echo", "Constant", None, None, False, "threefry2x32", library_versions(), "cpu"),
        digests=np.outer(range(size), np.arange(12) >= 3).astype(np.uint32),  # All cases have one game.
    )


def after_an_upgrade(played):
    """Returns a result or a league as other versions of the libraries would have saved it."""
    upgraded = played.replace(digests=played.digests + np.tile(np.uint32([0, 1, 1]), 4))
    return upgraded.replace(result=after_an_upgrade(played.result)) if hasattr(played, "result") else upgraded


def stacked(results):
    return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *results))
