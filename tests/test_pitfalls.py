"""Faults that other evaluators are known for, each with the right result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import from_function
from jaxeval.envs import kuhn
from tests.fakes import CoinFlipper, Constant, Counter, Counting, Echo
from tests.support import KEY, assert_matches, compilations

pytestmark = pytest.mark.slow


def test_short_episodes_are_not_favoured():
    class ShortOrLong(Counter):
        def reset(self, key):
            return jnp.where(jax.random.bernoulli(key), 0, 8)

    result = je.evaluate(KEY, ShortOrLong(length=9, max_steps=9), Constant(1), num_runs=4096)
    assert set(np.unique(result.returns)) == {1, 9}
    assert_matches(result.returns, 5)


def test_the_last_observation_is_kept():
    result = je.evaluate(
        KEY, Counter(), Constant(), num_episodes=2, history=je.HistorySpec(3), record=True, return_history=True
    )
    assert result.trajectory.obs[0][0, 0].tolist() == [[0, 1, 2, 3]] * 2
    assert result.history.records.obs[0, 0, :2].tolist() == [[0, 1, 2, 3]] * 2


def test_memory_starts_afresh_in_each_episode():
    assert je.evaluate(KEY, Counter(), Counting(), num_episodes=3).returns.tolist() == [[[3, 3, 3]]]


def test_memory_can_span_a_run_and_no_more():
    result = je.evaluate(KEY, Counter(), Counting("run"), num_episodes=3, num_runs=2, batch_size=1)
    assert result.returns.tolist() == [[[3, 12, 21]] * 2]


def test_no_key_is_used_twice():
    def flips():
        env = Echo(length=32, max_steps=32)
        result = je.evaluate(KEY, env, CoinFlipper(), [CoinFlipper()] * 8, num_runs=4, num_episodes=2, record=True)
        return np.stack(result.trajectory.actions)[..., :32].reshape(2, 64, 32)

    first, second = flips()
    assert len({tuple(sequence) for sequence in (*first, *second)}) == 128
    assert_matches(first == second, 0.5)
    np.testing.assert_array_equal(flips(), [first, second])


def test_new_weights_keys_and_names_compile_nothing():
    class Fresh(Echo):
        """A class that nothing else has compiled."""

    def play(key, offset):
        pool = {f"partner {offset + i}": Constant(offset + i) for i in range(8)}
        return je.evaluate(key, Fresh(bonus=float(offset)), Constant(offset), pool)

    other_key = jax.random.key(1)
    with compilations() as first:
        play(KEY, 0)
    with compilations() as second:
        result = play(other_key, 10)
    assert sum("play_as_one_program" in name for name in first) == 1
    assert second == []
    assert result.names[0] == "partner 10"
    assert result.seat_returns[7, 0, 0].tolist() == [60, 81]


def test_a_batch_size_that_does_not_divide_loses_no_game():
    tasks = je.Pool.stacked(Counter(length=np.ones(1000, int), bonus=np.arange(1000.0)))
    np.testing.assert_array_equal(je.evaluate(KEY, tasks, Constant(), batch_size=64).returns.ravel(), np.arange(1000))


def test_working_memory_follows_the_batch_size():
    class Bulky(Counting):
        def init(self, key):
            return jax.random.uniform(key, (10_000,))

        def act(self, key, memory, timestep):
            return je.Decision(memory.argmax() % 100), jnp.sin(memory)

    def working_bytes(num_runs, batch_size):
        play = jax.jit(lambda key: je.evaluate(key, Counter(), Bulky(), num_runs=num_runs, batch_size=batch_size))
        return play.lower(KEY).compile().memory_analysis().temp_size_in_bytes

    assert working_bytes(1024, 64) < 1.1 * working_bytes(128, 64) < working_bytes(1024, 1024) / 8


def test_an_unfinished_episode_shows_as_cut_off():
    result = je.evaluate(KEY, Counter(length=10, bonus=-1.0, max_steps=5), Constant())
    assert (result.returns.item(), result.lengths.item(), result.truncated.item()) == (-5, 5, True)
    assert "each up to the time limit" in str(result)


def test_a_nan_spoils_its_own_episode_alone_and_visibly():
    class Poisoned(Counter):
        def reset(self, key):
            return 0, 0

        def next_episode(self, key, state, episode):
            return 0, episode

        def step(self, key, state, actions):
            count, episode = state
            poisoned = (count >= self.length) | ((self.bonus > 0) & (episode == 0) & (count == 2))
            return (count + 1, episode), je.Outcome(jnp.where(poisoned, jnp.nan, jnp.ones(1)), count + 1 >= self.length)

    # The longer game keeps the others stepping past their end.
    tasks = [Poisoned(bonus=float(i == 2), max_steps=5) for i in range(4)] + [Poisoned(length=5, max_steps=5)]
    result = je.evaluate(KEY, tasks, Constant(), num_episodes=2)
    np.testing.assert_array_equal(result.returns[:4, 0], [[3, 3], [3, 3], [np.nan, 3], [3, 3]])
    assert np.argwhere(result.invalid).tolist() == [[2, 0, 0]]
    assert "Invalid: 1 of 10 episodes" in str(result)
    assert "case 2 (task 2), run 0, episode 0" in str(result)


def test_seats_are_told_apart():
    result = je.evaluate(KEY, kuhn.KuhnPoker(), kuhn.uniform(), kuhn.uniform(), seat="all", num_runs=40_000)
    assert result.seats == (0, 1)
    assert_matches(result.returns[0], 0.125)
    assert_matches(result.returns[1], -0.125)


def test_rewards_off_turn_count():
    class OnceThenTwice(Echo):
        def to_move(self, state):
            return jnp.array([state == 0, state > 0])

        def step(self, key, state, actions):
            return state + 1, je.Outcome(jnp.array([[0, 0], [2, 0], [-5, 0]])[state], state == 2)

    result = je.evaluate(KEY, OnceThenTwice(), Constant(), Constant())
    assert (result.returns.item(), result.lengths.item()) == (-3, 1)


def test_opening_differs_from_acting_after_a_check():
    class BetsWhenOpening(je.Agent):
        def act(self, key, memory, timestep):
            return je.Decision(timestep.seat == 0), memory

    result = je.evaluate(KEY, kuhn.KuhnPoker(), BetsWhenOpening(), Constant(0), seat="all", num_runs=4000)
    assert (result.returns[0] == 1).all()
    assert_matches(result.returns[1], 0)


def test_masks_are_applied():
    class Masked(Counter):
        def action_space(self, seat):
            return je.Discrete(3)

        def legal_actions(self, state, seat):
            return jnp.array([False, True, True])

    def actions(**options):
        agent = from_function(lambda obs: jnp.array([9.0, 1, 0]), **options)
        return je.evaluate(KEY, Masked(length=1), agent, num_runs=10_000).returns

    assert (actions(greedy=True) == 1).all()
    sampled = actions()
    assert set(np.unique(sampled)) == {1, 2}
    assert_matches(sampled == 1, 1 / (1 + np.exp(-1)))


def test_observations_are_stored_as_they_come():
    class Misdeclared(Counter):
        observation_shape = (6,)

        def observe(self, state, seat):
            return jnp.zeros(7, jnp.uint8).at[6].set(1)

    agent = from_function(lambda obs: obs[6], history_spec=je.HistorySpec(2))
    result = je.evaluate(KEY, Misdeclared(), agent, return_history=True)
    assert result.returns.item() == 3
    assert result.history.records.obs.dtype == jnp.uint8
    assert result.history.records.obs[0, 0, 0].tolist() == [[0] * 6 + [1]] * 4
