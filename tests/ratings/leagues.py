"""A game in which the strengths of the players are known."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxeval as je


class Duel(je.Env):
    """Each player names its number, and `chances[first, second]` says how often the first wins."""

    chances: jax.Array
    num_players = 2
    max_steps = 1

    def reset(self, key):
        return 0

    def step(self, key, state, actions):
        sign = jnp.where(jax.random.uniform(key) < self.chances[actions], 1.0, -1.0)
        return state, je.Outcome(jnp.stack([sign, -sign]), True)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return je.Discrete(len(self.chances))


def chances_of(elo, first_seat_bonus=0.0):
    return 1 / (1 + 10 ** ((np.asarray(elo) - np.asarray(elo)[:, None] - first_seat_bonus) / 400))
