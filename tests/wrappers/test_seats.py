"""Whom a wrapper disturbs."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval import wrappers
from jaxeval.adapters import from_function, from_pgx
from jaxeval.envs import kuhn
from tests.fakes import Constant, Counter, Echo
from tests.support import KEY, assert_matches, compilations

pytestmark = pytest.mark.slow
THREE = Echo(num_players=3)


class Taxed(je.Wrapper):
    """Takes 1 a step from the evaluated agent."""

    def step(self, key, state, actions):
        state, outcome = super().step(key, state, actions)
        return state, outcome.replace(reward=outcome.reward - np.isin(np.arange(self.num_players), self.agent_seats))


class Late(je.Wrapper):
    """Makes a disturbance of its game only when it is called."""

    def reset(self, key):
        return wrappers.action_delay(self.env, 1).reset(key)

    def step(self, key, state, actions):
        inner, outcome = wrappers.action_delay(self.env, 1).step(key, state, actions)
        return inner, outcome


def losses(game, seat, opponents=None, **options):
    """Returns `[case, player]` what each loses of the 3 that it earns in the bare game."""
    result = je.evaluate(KEY, game, Constant(1), opponents or Constant(1), seat=seat, **options)
    return (3 - result.seat_returns[:, 0, 0]).tolist()


@pytest.mark.parametrize(
    ("game", "loss"),
    [
        (wrappers.action_delay(THREE, 1), 1),
        (wrappers.measured(je.Wrapper(wrappers.action_delay(THREE, 1)), time=lambda *states: states[0]), 1),
        (Late(THREE), 1),
        (Taxed(THREE), 3),
    ],
    ids=["plain", "wrapped", "made late", "one's own"],
)
def test_a_disturbance_follows_the_agent(game, loss):
    assert losses(game, "all") == (loss * np.eye(3)).tolist()
    assert losses(game, [(2, 0), (1, 2)], record=True) == [[loss, 0, loss], [0, loss, loss]]
    assert losses(game, 1, "self") == [[0, loss, 0]]


def test_named_seats_stay_put_and_the_table_says_so():
    for seats, expected, whom in ((0, [1, 0, 0], "whoever has seat 0"), ("all", [1, 1, 1], "every seat")):
        game = wrappers.action_delay(THREE, 1, seats=seats)
        assert losses(game, "all") == [expected] * 3
        assert f"ActionDelay disturbs {whom}." in str(je.evaluate(KEY, game, Constant(), Constant()))


def test_slips_cost_nash_what_random_play_would():
    sweep = {chance: wrappers.random_actions(kuhn.KuhnPoker(), chance) for chance in (0, 1)}
    options = {"seat": "all", "num_runs": 20_000, "share_randomness": True}
    result = je.evaluate(KEY, sweep, kuhn.nash(), kuhn.nash(), **options)
    assert "RandomActions disturbs the evaluated agent alone." in str(result)
    bare = je.evaluate(KEY, kuhn.KuhnPoker(), kuhn.nash(), kuhn.nash(), **options)
    assert_array_equal(result.select(task=0).returns, bare.returns)
    uniform = kuhn.Strategy(np.full(6, 0.5), np.full(6, 0.5))
    assert_matches(result.returns[1], kuhn.expected_return(uniform, kuhn.nash()))
    assert_matches(result.returns[3], -kuhn.expected_return(kuhn.nash(), uniform))
    assert_array_equal(
        je.replay(KEY, sweep, kuhn.nash(), kuhn.nash(), of=result, case=3, run=7).returns[0, 0], result.returns[3, 7]
    )
    with compilations() as compiled:
        je.evaluate(
            KEY, [wrappers.random_actions(kuhn.KuhnPoker(), x) for x in (0.2, 0.4)], kuhn.nash(), kuhn.nash(), **options
        )
    assert compiled == []


def test_a_league_needs_its_seats_named():
    agents = {"one": Constant(1), "two": Constant(2)}
    for game in (wrappers.action_delay(Echo(), 1), Taxed(Echo())):
        with pytest.raises(ValueError, match="no one such agent"):
            je.league(KEY, game, agents, num_runs=2)
    assert (
        je.league(KEY, wrappers.action_delay(Echo(), 1, seats="all"), agents, num_runs=2).matrix().estimate[1, 0] == 4
    )
    assert je.cross_play(KEY, Taxed(Echo()), agents, agents, seat="all").matrix().estimate.tolist() == [[0, 0], [3, 3]]


def test_a_seat_that_cannot_be_disturbed_is_refused_only_for_the_agent():
    class Mixed(Echo):
        def action_space(self, seat):
            return je.Discrete(2) if seat else je.Box(0.0, 1.0, ())

    game = wrappers.action_noise(Mixed(), 0.1)
    assert np.ptp(je.evaluate(KEY, game, from_function(lambda obs: 0.5), Constant(), num_runs=5).returns) > 0
    with pytest.raises(TypeError, match="needs a Box of floats, but seat 1"):
        je.evaluate(KEY, game, je.RandomAgent(), je.RandomAgent(), seat="all")


def test_a_delay_plays_no_action_outside_the_box():
    class Thermostat(Counter):
        def action_space(self, seat):
            return je.Box(15.0, 25.0, ())

        def step(self, key, state, actions):
            return state + 1, je.Outcome(-abs(actions[0] - 20)[None], False)

    game = wrappers.action_delay(Thermostat(max_steps=6), 3)
    assert je.evaluate(KEY, game, from_function(lambda obs: 20.0)).returns.item() == 0
    assert je.evaluate(KEY, game, from_function(lambda obs: 19.0 + obs)).returns.item() == -5  # 19 four times, 20, 21.


def test_a_deal_that_ends_at_once_is_drawn_again():
    class SometimesOver(Counter):
        """It costs 10 to begin, so a whole game pays 0."""

        return_bounds = (0, 0)

        def reset(self, key):
            return jnp.where(je.Discrete(10).sample(key, jnp.ones(10, bool)) == 0, 2, 0)

        def step(self, key, state, actions):
            return state + 1, je.Outcome(jnp.array([-10.0, 0, 10])[state][None], state == 2)

    result = je.evaluate(KEY, wrappers.random_openings(SometimesOver(), 2), Constant(), num_runs=300)
    assert (result.returns == 10).all()
    assert result.return_bounds.tolist() == [[-np.inf, np.inf]]
    assert_allclose(wrappers.random_openings(SometimesOver(), 0).return_bounds, [0, 0])
    assert wrappers.random_openings(wrappers.lenient(from_pgx("tic_tac_toe")), 2).return_bounds == (-1, 1)


def test_a_change_reaches_the_game_inside():
    game = Taxed(wrappers.action_delay(Counter(length=9), 1)).replace(max_steps=5, steps=np.int32(2))
    assert je.evaluate(KEY, game, Constant(4)).returns.item() == 3 * 4 - 5
