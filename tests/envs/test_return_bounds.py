"""The bounds that games state for a return."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import from_function, from_gymnax, from_pgx
from jaxeval.envs import kuhn, overcooked, po_overcooked, point, predator_prey, rotated_point
from tests.fakes import Constant, Counter
from tests.support import KEY


class Bounded(Counter):
    @property
    def return_bounds(self):
        return self.length * self.bonus, self.length * (self.bonus + 10)


@pytest.mark.slow
def test_runs_that_never_varied_get_their_interval_from_the_bounds():
    tasks, share = [Bounded(), Bounded(bonus=1.0), Counter()], 1 - 0.025 ** (1 / 30)
    result = jax.jit(lambda pool: je.evaluate(KEY, pool, Constant(4), num_runs=30))(je.Pool.of(tasks))
    assert result.return_bounds.tolist() == [[0, 30], [3, 33], [-np.inf, np.inf]]
    interval = result.select(task=[0, 1]).interval()
    assert (interval.low, interval.high) == pytest.approx((13.5 - 12 * share, 13.5 + 18 * share))
    assert np.isnan(result.interval().low)


@pytest.mark.slow
def test_bounds_that_an_episode_breaks_go_unused():
    result = je.evaluate(KEY, Bounded(), Constant(11), num_runs=30)
    assert np.isnan(result.interval().low)
    assert "return_bounds are wrong" in str(result)


def test_new_rules_do_not_inherit_bounds():
    class Doubled(kuhn.KuhnPoker):
        def step(self, key, state, actions):
            state, outcome = super().step(key, state, actions)
            return state, outcome.replace(reward=2 * outcome.reward)

    class Renamed(kuhn.KuhnPoker):
        pass

    assert (Doubled().return_bounds, Renamed().return_bounds) == (None, (-2, 2))


@pytest.mark.parametrize("bounds", [(1, 0), 3, (0, 1, 2), (np.zeros(2), 1)])
def test_bad_bounds_are_refused(bounds):
    game = type("Game", (Counter,), {"return_bounds": bounds})
    with pytest.raises(ValueError, match="two numbers, the lower first"):
        je.evaluate(KEY, game(), Constant())


def test_the_bounds_of_overcooked_follow_its_pots():
    # One pot cooks 20 soups in 400 steps. It and both hands may start with one.
    assert overcooked.Overcooked.from_layout("cramped_room").return_bounds == (0, (20 + 3) * 20)


def test_walking_away_earns_the_least():
    env = rotated_point.RotatedPoint(radius_noise=0.0)
    result = je.evaluate(KEY, env, from_function(lambda obs: obs / jnp.hypot(*obs)))
    assert result.returns.item() == pytest.approx(result.return_bounds[0, 0].item(), rel=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        kuhn.KuhnPoker,
        point.Point,
        po_overcooked.POOvercooked,
        lambda: predator_prey.PredatorPrey(collide=True, once=False),
        lambda: overcooked.Overcooked.mix([overcooked.Overcooked.from_layout("cramped_room", horizon=60)] * 2),
        lambda: from_pgx("leduc_holdem"),
        lambda: from_gymnax("CartPole-v1"),
        lambda: from_gymnax("Catch-bsuite"),
        lambda: from_gymnax("MountainCar-v0"),
    ],
)
@pytest.mark.slow
@pytest.mark.sweep_after(4)
def test_random_play_stays_within_finite_bounds(make):
    env = make()
    result = je.evaluate(KEY, env, je.RandomAgent(), "self" if env.num_players > 1 else None, num_runs=500)
    ((low, high),) = result.return_bounds
    assert -np.inf < low <= result.seat_returns.min() <= result.seat_returns.max() <= high < np.inf
