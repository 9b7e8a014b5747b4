"""Cohorts that share a compiled loop play as each would in a loop of its own."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.engine import budget, sharing, tuning
from tests.fakes import CoinFlipper, Constant, Counting, Echo
from tests.support import KEY, compilations


class Peeker(je.Agent):
    sees_state = True

    def act(self, key, memory, timestep):
        return je.Decision(10 * timestep.state + timestep.seat), memory


class Auction(Echo):
    """The seats bid in turn, and the highest last bid wins."""

    num_players: int = 3
    length: int = 5
    max_steps: int = 5

    def to_move(self, state):
        return jnp.arange(3) != state % 3

    def step(self, key, state, actions):
        state, outcome = super().step(key, state, actions)
        return state, outcome.replace(winners=outcome.reward == outcome.reward.max())


def num_loops(play):
    return str(jax.make_jaxpr(play)()).count("while[")


def test_each_case_gets_its_own_agents_in_its_own_seat():
    """In three steps, `Counting` plays 0, 1 and 2, and `Peeker` 0, 10 and 20, each time with its seat added."""
    pool = [Constant(1), Counting(), Peeker(), Constant(2), Constant(4)]

    def play():
        return je.cross_play(KEY, Echo(), pool, pool[::-1], seat="all", num_runs=2).result

    earned = np.array([[3, 3, 30, 6, 12], [3, 3, 33, 6, 12]])  # [seat, agent]
    returns = np.reshape(play().seat_returns[:, 0, 0], (2, 5, 5, 2))  # [the row's seat, row, column, seat]
    for seat in range(2):
        np.testing.assert_array_equal(returns[seat, :, :, seat], np.tile(earned[seat][:, None], (1, 5)))
        np.testing.assert_array_equal(returns[seat, :, :, 1 - seat], np.tile(earned[1 - seat][::-1], (5, 1)))
    assert num_loops(play) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "seat", "options", "loops"),
    [
        (Counting(), "all", {"batch_size": 80}, 4),
        (Peeker(), [(0, 2), (1,), (2, 1)], {"driver": "streaming"}, None),
        (Counting("run"), [1, 2], {"progress": True}, None),
    ],
    ids=["seats", "teams", "an agent that remembers, in pieces"],
)
@pytest.mark.sweep_after(1)
def test_sharing_changes_nothing(agent, seat, options, loops, monkeypatch):
    pool = [Constant(1), CoinFlipper(), Counting("run"), Constant(7), Peeker(), Constant(3)]

    def play():
        return je.evaluate(KEY, Auction(), agent, pool, seat=seat, num_runs=33, num_episodes=2, discount=0.5, **options)

    monkeypatch.setattr(budget, "num_cores", lambda: 2)
    monkeypatch.setattr(tuning, "LEAST_WORK_PER_WORKER", 1)
    shared = play()
    assert loops is None or num_loops(play) == loops  # One for the simple opponents, and one a seat for the other.
    monkeypatch.setattr(sharing, "can_share", lambda job: False)
    options = options | {"first_run": 0, "batch_size": 79}  # So that no earlier plan is found.
    chex.assert_trees_all_equal(shared, play())


@pytest.mark.slow
def test_a_league_of_several_kinds_compiles_one_program():
    agents = {"one": Constant(1), "counting": Counting(), "peeker": Peeker(), "two": Constant(2)}
    je.league(KEY, Echo(bonus=0.25), dict(list(agents.items())[:3]), num_runs=3)
    with compilations() as compiled:
        played = je.league(KEY, Echo(bonus=0.25), agents, num_runs=5)
    assert sum("play" in name for name in compiled) == 1
    by_row = np.reshape(played.result.returns[:, 0, 0], (4, 3))
    np.testing.assert_array_equal(by_row, np.tile([[3.75], [3.75], [30.75], [6.75]], (1, 3)))


def test_numpy_and_jax_give_the_same_digests():
    class Holder(Constant):
        weights: object = None

    weights = [
        jnp.array([2**31 - 1, -(2**31), 2**24 + 1]),
        jnp.array([1e-42, -0.0, np.nan]),
        jnp.array([0.3], jnp.bfloat16),
        jnp.array([1 + 2j]),
        np.float64(0.1),
    ]

    def digests(agent):
        return je.evaluate(KEY, Echo(), agent, [agent, Constant(2)]).digests

    np.testing.assert_array_equal(digests(Holder(0, weights)), jax.jit(digests)(Holder(0, weights)))
