"""An adapter changes no action and guesses no meaning. What it cannot know, it refuses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.adapters import (
    Gaussian,
    from_brax,
    from_function,
    from_gymnax,
    from_jaxmarl,
    from_pgx,
    from_playground,
    from_xminigrid,
)
from tests.adapters.library_loops import compare_playground
from tests.adapters.own_games import TeamWalk, brax_slider
from tests.fakes import Constant, Counter, Echo
from tests.support import KEY, assert_matches

STILL = Constant(np.zeros(1, np.float32))


@pytest.mark.slow
def test_actions_beyond_the_box_reach_a_librarys_game():
    env = from_gymnax("MountainCarContinuous-v0", max_steps_in_episode=5)
    agents = [
        Constant(np.float32([3])),
        *(from_function(lambda obs: jnp.full(1, 3.0), clip=clip) for clip in (None, True)),
    ]
    # A step costs a tenth of the raw action's square.
    np.testing.assert_allclose(je.evaluate(KEY, env, agents).returns.ravel(), [-4.5, -4.5, -0.5], rtol=1e-5)
    assert je.evaluate(KEY, env, [Constant(np.float32([np.inf])), *agents[1:]]).invalid.ravel().tolist() == [1, 0, 0]


def test_a_squashed_policy_needs_a_choice_unless_the_box_is_a_unit_one():
    def play(env, **options):
        agent = from_function(lambda obs: Gaussian(jnp.zeros(1), 0.0, squashed=True), **options)
        return jax.eval_shape(lambda: je.evaluate(KEY, env, agent))

    for _ in range(2):
        with pytest.raises(ValueError, match=r"rescale=True.*rescale=False"):
            play(from_gymnax("Pendulum-v1"))
    play(from_gymnax("Pendulum-v1"), rescale=False)
    play(from_gymnax("MountainCarContinuous-v0"))  # Its bounds are parameters.
    with pytest.raises(ValueError, match="rescale=True"):
        play([from_gymnax("MountainCarContinuous-v0", max_action=top) for top in (1.0, 2.0)])


class Masked(Echo):
    strict = True

    def action_space(self, seat):
        return je.Discrete(100, strict=self.strict)

    def legal_actions(self, state, seat):
        return (jnp.arange(100) != 7) | (state < 2)


@pytest.mark.slow
def test_the_note_names_an_illegal_action_and_its_advice_works(monkeypatch):
    def play():
        return je.evaluate(KEY, Masked(), Constant(1), [Constant(2), Constant(7)], num_episodes=2)

    note = " ".join(play().table().notes)
    assert "opponent 1), run 0, episode 0. On step 2, seat 1 played the illegal action 7" in note
    assert "strict=False" in note
    monkeypatch.setattr(Masked, "strict", False)
    assert play().seat_returns[1, 0, 0].tolist() == [3, 21]


@pytest.mark.slow
def test_pgx_may_decide_on_an_illegal_move():
    result = je.evaluate(KEY, from_pgx("tic_tac_toe", enforce_masks=False), Constant(4), Constant(4))
    assert result.seat_returns.ravel().tolist() == [1, -1]


class Informing(TeamWalk):
    def step_env(self, key, state, actions):
        obs, state, *rest, _ = super().step_env(key, state, actions)
        return obs, state, *rest, {"score": state.time, "solved": state.time > 2, "success": state.time > 2}


@pytest.mark.slow
def test_an_unknown_entry_is_a_metric_once_it_is_named():
    def play(**options):
        return je.evaluate(
            KEY, from_jaxmarl(Informing(lambda self: self.max_steps, max_steps=6), **options), Constant(), "self"
        )

    assert jax.tree.map(np.sum, play().metrics) == {"success": 1}
    with pytest.raises(ValueError, match=r"reductions=\{'score': 'last'\}"):
        play().interval("score")
    named = play(reductions={"score": "last", "solved": "max"})
    assert jax.tree.map(np.sum, named.metrics) == {"score": 6, "solved": 1, "success": 1}


@pytest.mark.slow
def test_a_made_up_limit_yields_no_number():
    env = from_jaxmarl(TeamWalk(lambda self: self.patience, patience=15_000))
    with pytest.raises(ValueError, match=r"env\.replace\(max_steps="):
        je.evaluate(KEY, env, Constant(), "self")
    traced = jax.jit(lambda: je.evaluate(KEY, env, Constant(), "self"))()
    assert np.isnan(traced.returns.item())
    assert "had to make up" in str(traced)
    assert je.evaluate(KEY, env, Constant(1), "self").lengths.item() == 3
    for max_steps, length in ((20_000, 15_000), (10_000, 10_000)):
        assert je.evaluate(KEY, env.replace(max_steps=max_steps), Constant(), "self").lengths.item() == length


def test_an_overridden_step_and_a_wrapper_are_refused_with_what_would_be_lost():
    from gymnax.environments.classic_control import CartPole
    from gymnax.wrappers import FlattenObservationWrapper

    class Scaled(CartPole):
        def step(self, *arguments):
            obs, state, reward, *rest = super().step(*arguments)
            return obs, state, 10 * reward, *rest

    with pytest.raises(TypeError, match=r"overrides step.*Move any rules of the game to step_env"):
        from_gymnax(Scaled())
    with pytest.raises(TypeError, match=r"loses all that the wrapper does.*inputs="):
        from_gymnax(FlattenObservationWrapper(CartPole()))


@pytest.mark.slow
def test_braxs_metrics_count_every_physical_step():
    from brax.envs.wrappers.training import EpisodeWrapper

    env = from_brax(EpisodeWrapper(brax_slider(), 20, action_repeat=4), reductions={"steps": "last"})
    result = je.evaluate(KEY, env, STILL)
    assert (result.lengths.item(), result.returns.item()) == (5, 20)
    assert jax.tree.map(np.sum, result.metrics) == {"alive": 20, "reward/success": 6, "speed_per_step": 2, "steps": 20}


def test_max_steps_overrules_braxs_episode_length():
    from brax.envs.wrappers.training import EpisodeWrapper

    game = EpisodeWrapper(brax_slider(), 10, action_repeat=1)
    result = je.evaluate(KEY, from_brax(game, max_steps=20), STILL)
    assert (result.lengths.item(), result.truncated.item(), game.episode_length) == (20, True, 10)


@pytest.mark.sweep
def test_playground():
    playground = pytest.importorskip("mujoco_playground")
    compare_playground("PendulumSwingup", 2, episode_length=8, action_repeat=2)
    game = playground.registry.load("PendulumSwingup", config_overrides={"impl": "jax"})
    game._config.impl = "warp"
    with pytest.raises(ValueError, match=r"config_overrides=\{'impl': 'jax'\}"):
        from_playground(game)


@pytest.mark.sweep
def test_a_wrong_exit_of_xland_is_no_success():
    def along_the_corridor_then_left(timestep):
        return jnp.where(
            timestep.state.state.agent.position[1] == 6, 2 * (timestep.state.state.agent.direction == 1), 0
        )

    agent = from_function(along_the_corridor_then_left, inputs=lambda timestep: timestep, sees_state=True)
    result = je.evaluate(KEY, from_xminigrid("MiniGrid-MemoryS8"), agent, num_runs=200)
    assert not result.truncated.any()
    np.testing.assert_array_equal(result.metrics["success"], result.returns > 0)
    assert_matches(result.metrics["success"], 0.5)


class Duel(Echo):
    """Each seat is paid its own action, but the lower one wins."""

    def step(self, key, state, actions):
        state, outcome = super().step(key, state, actions)
        return state, outcome.replace(winners=jnp.stack(actions) < jnp.stack(actions[::-1]))


@pytest.mark.slow
def test_named_winners_decide_wins_and_ratings():
    agents = {"low": Constant(1), "high": Constant(9)}
    played = je.cross_play(KEY, Duel(), agents, agents, seat="all", num_runs=2)
    assert (played.wins.tolist(), played.draws.tolist()) == ([[0, 4], [0, 0]], [[4, 0], [0, 4]])
    assert played.matrix("won").estimate.tolist() == [[0, 1], [0, 0]]
    assert played.ratings(num_replicates=2).rank.tolist() == [1, 2]


@pytest.mark.sweep
def test_smax_tells_each_side_whether_it_has_won():
    env = from_jaxmarl("SMAX", num_allies=1, num_enemies=1, map_width=4, map_height=4)
    last_legal = from_function(
        lambda legal: jnp.arange(6.0), inputs=lambda timestep: timestep.legal_actions, greedy=True
    )
    result = je.evaluate(KEY, env, last_legal, Constant(4), seat="all", num_runs=4)
    # A side earns 1 for all the damage, and 1 more for winning.
    np.testing.assert_array_equal(result.metrics["won"], result.returns > 1.5)
    assert result.metrics["won"].any((1, 2)).all()
    theirs = np.stack([result.seat_returns[0, ..., 1], result.seat_returns[1, ..., 0]])
    np.testing.assert_array_equal(result.metrics["others_won"], theirs > 1.5)


@pytest.mark.slow
def test_the_first_memory_may_depend_on_the_seat():
    class Numbered(je.Agent):
        def init(self, key, seat):
            return 10 + seat

        def act(self, key, memory, timestep):
            return je.Decision(memory), memory

    adapted = from_function(lambda memory, obs: (memory, memory), memory=lambda seat: 10 + seat)
    result = je.evaluate(KEY, Echo(max_steps=1), [Numbered(), adapted], "self")
    assert result.seat_returns[:, 0, 0].tolist() == [[10, 11]] * 2


@pytest.fixture(scope="module")
def tfp():
    import distrax

    return pytest.importorskip(distrax._src.utils.conversion.tfp.__name__)


class FourActions(Counter):
    def action_space(self, seat):
        return je.Discrete(4)

    def legal_actions(self, state, seat):
        return jnp.arange(4) != 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["listed", "shifted", "binomial"])
@pytest.mark.sweep_after(1)
def test_any_distribution_is_sampled_given_a_legal_action(name, tfp):
    kinds, chances = tfp.distributions, np.float32([0.1, 0.3, 0.6])
    make, expected = {
        "listed": (lambda: kinds.FiniteDiscrete([1, 2, 3], probs=chances), [0, 1 / 4, 3 / 4]),
        "shifted": (lambda: tfp.bijectors.Shift(1.0)(kinds.Categorical(probs=chances, dtype=float)), [0, 1 / 4, 3 / 4]),
        "binomial": (lambda: kinds.Binomial(3.0, probs=0.6), np.array([0.064, 0.288, 0.432]) / 0.784),
    }[name]
    agents = [from_function(lambda obs: make(), greedy=greedy) for greedy in (False, True)]
    sampled, best = np.asarray(je.evaluate(KEY, FourActions(max_steps=1), agents, num_runs=2000).returns)
    for action, chance in enumerate(expected):
        assert_matches(sampled == action, chance)
    assert (best == 2).all()


def test_a_distribution_with_a_mode_of_its_own(tfp):
    from jaxeval.adapters.policies.distributions import mode_of

    assert mode_of(tfp.distributions.Kumaraswamy(2.0, 3.0)) == pytest.approx(5**-0.5)
    assert mode_of(tfp.bijectors.Tanh()(tfp.distributions.Normal(1.0, 2.0))) == pytest.approx(np.tanh(1))
