"""The scripted players."""

import jax
import numpy as np
import pytest

import jaxeval as je
from jaxeval.envs import kuhn
from jaxeval.envs import overcooked as oc
from jaxeval.envs.overcooked import Cook, GreedyHuman, Overcooked
from tests.envs.overcooked.support import OOO, STAY, USE, E, N, S, W, padded, timestep
from tests.support import KEY, assert_matches

NUM_DRAWS = 4000


def draws(agent, state=None, memory=None):
    """Returns many of the actions that `agent` draws in seat 0."""
    memory = agent.init(KEY) if memory is None else memory

    def act(key, state):
        return agent.act(key, memory, timestep(state, 0))[0].action

    return np.asarray(jax.jit(jax.vmap(act, (0, None)))(jax.random.split(KEY, NUM_DRAWS), state))


def assert_distribution(actions, weights):
    for action, chance in enumerate(np.divide(weights, np.sum(weights))):
        assert_matches(actions == action, chance)


@pytest.mark.slow
def test_random_players_and_mixtures():
    assert_distribution(draws(oc.random_player(interact=False, wait_prob=0.6)), [1, 1, 1, 1, 6, 0])
    mixed = oc.mixture([oc.random_player(), oc.still(), oc.fixed_plan(["Interact"])], [6, 2, 1])
    assert_distribution(draws(mixed), [1, 1, 1, 1, 3, 2])


@pytest.mark.slow
def test_boltzmann_goal_and_move():
    """It needs 2 steps for the onions beside it (a turn and the interact), and 3 for those to the east."""
    env = Overcooked.from_grid(["XXPXX", "O1  O", "XX2XX", "XDSXX"], start_all_orders=OOO)
    near, far = np.exp(-0.7 * np.array([2, 3]))
    # On the near goal's cell, turning west leaves 1 step. Anything else leaves 2, as the way back needs no turn.
    on_spot = np.exp(-1.5 * np.array([2, 2, 2, 1, 2, 2]))
    expected = near * on_spot / on_spot.sum() + far * np.eye(6)[E]
    assert_distribution(draws(GreedyHuman(goal_beta=0.7, move_beta=1.5), env.start), expected)


@pytest.mark.slow
def test_auto_unstuck_steps_onto_free_floor():
    start = Overcooked.from_grid(["XXPXX", "O 12O", "X   X", "XDXSX"], start_all_orders=OOO).start
    assert_distribution(draws(GreedyHuman(), start, memory=4 * start.cells), np.eye(6)[[S, W]].sum(0))


@pytest.mark.sweep
def test_cooks_serve_in_every_classic_kitchen_and_seat(optimised):
    pool = oc.eval_pool()
    assert len(pool.kinds) == 1
    kitchens = [padded(name, old_dynamics=old) for name in oc.LAYOUTS[:5] for old in (False, True)]
    tomatoes = [["onion", "tomato"], ["tomato"] * 3]
    kitchens += [
        Overcooked.from_grid(grid, start_all_orders=tomatoes, recipe_values=[30, 10], outer_shape=(9, 5))
        # Soups have to come back over the counters in the second.
        for grid in (["XXPXX", "O  2T", "X1  X", "XDXSX"], ["XXXPX", "T X1P", "O2X X", "S X X", "XXXDX"])
    ]
    pairs = [pair for cook in pool for pair in ((Cook(), cook), (cook, Cook()), (cook, cook))]
    cases = [(kitchen, *pair) for kitchen in kitchens for pair in pairs]
    result = je.evaluate(KEY, *map(list, zip(*cases, strict=True)), num_runs=2)
    returns = np.asarray(result.returns).reshape(len(kitchens), len(pool), 3, -1)
    assert returns.min() >= 20
    assert returns[:, 0].min() >= 100
    assert np.all(returns[-2:, 0] % 30 == 0)
    assert len(np.unique(returns.mean((2, 3)), axis=1).T) == len(pool)

    fills = np.asarray(result.metrics["potting_onion"]).reshape(*returns.shape, 2)[0, :, 0].sum(1)
    share = dict(zip(pool.names, fills[:, 1] / fills.sum(1), strict=True))
    assert share["server"] < 0.1 < 0.5 < share["filler"]


@pytest.mark.sweep
def test_the_training_cooks_serve_and_are_not_the_test_cooks():
    kitchens = [padded(name) for name in oc.LAYOUTS[:5] for _ in oc.train_pool()]
    assert je.evaluate(KEY, kitchens, Cook(), [*oc.train_pool()] * 5).returns.min() >= 20
    habits = {tuple(map(float, jax.tree.leaves(cook))) for cook in (*oc.train_pool(), *oc.eval_pool())}
    assert len(habits) == 16 + 10


@pytest.mark.slow
def test_a_cook_works_alone():
    """Three trips for onions, 20 steps of cooking and the way to the hatch take under 50 steps a soup."""
    env = Overcooked.from_grid(["XXPXX", "O  1O", "X   X", "XDXSX"], start_all_orders=OOO)
    assert je.evaluate(KEY, env, Cook()).returns.item() >= 20 * (400 // 50)


@pytest.mark.sweep
def test_the_greedy_model_cooks_any_orders():
    grid, menus = ["XXPXX", "O  2T", "X1  X", "XDXSX"], [OOO, [["tomato"] * 3], [["onion"]], [["onion", "tomato"]]]
    tasks = [Overcooked.from_grid(grid, start_all_orders=orders) for orders in menus]
    tasks.append(Overcooked.from_grid(grid, start_all_orders=[["onion", "tomato", "tomato"]], old_dynamics=True))
    assert np.asarray(je.evaluate(KEY, tasks, GreedyHuman(), GreedyHuman(), num_runs=8).returns).min() >= 100


@pytest.mark.parametrize(
    ("env", "agent", "message"),
    [
        (Overcooked.from_layout("cramped_room", start_all_orders=[["tomato"]]), GreedyHuman(), "no dispenser"),
        (Overcooked.from_layout("cramped_room", start_all_orders=[["tomato"]]), Cook(), "no dispenser"),
        (Overcooked.from_grid(["XXPXX", "O123O", "XDXSX"]), GreedyHuman(), "for two players"),
        (kuhn.KuhnPoker(), Cook(), "plays Overcooked"),
    ],
)
def test_refusals_come_before_the_first_step(env, agent, message):
    with pytest.raises((ValueError, TypeError), match=message):
        je.evaluate(KEY, env, agent, je.RandomAgent())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: oc.fixed_plan([N, USE, STAY, 6]), "from 0 to 5"),
        (lambda: oc.fixed_plan(["nort"]), "Did you mean 'north'"),
        (lambda: oc.random_player(wait_prob=2), "from 0 to 1"),
        (lambda: oc.mixture([Cook()], [0]), "all zero"),
        (lambda: oc.mixture([Cook(), kuhn.BayesianAgent()]), "same memory_span"),
    ],
)
def test_bad_players(make, message):
    with pytest.raises(ValueError, match=message):
        make()
