"""What a policy may return, and how it may be called."""

import distrax
import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from flax import struct
from tensorflow_probability.substrates import jax as tfp

import jaxeval as je
from jaxeval.adapters import Gaussian, from_function, from_linen
from tests.adapters.test_agents import OBSERVATIONS, Features, logits_of
from tests.fakes import Counter
from tests.support import KEY, assert_matches, compilations, sampled

tfd, tfb = tfp.distributions, tfp.bijectors
VALUES, MASK = jnp.log(jnp.array([1.0, 9.0, 3.0])), jnp.array([True, False, True])
MEAN, BOX = jnp.arctanh(jnp.array([-0.5, 0.5])), je.Box(np.array([0.0, -2]), np.array([10.0, 2]), (2,))


def played(output, space, mask=None, **options):
    """Returns 4,000 decisions of a policy that gives `output()`."""
    agent = from_function(lambda obs: output(), **options)
    timestep = je.TimeStep(None, mask, None, None, 0, None, None, action_space=space)
    return jax.jit(jax.vmap(lambda key: agent.act(key, None, timestep)[0].action))(jax.random.split(KEY, 4000))


@pytest.mark.slow
@pytest.mark.parametrize(
    "output",
    [
        lambda: (distrax.Categorical(VALUES[None, None]), 0.0),
        lambda: distrax.Categorical(probs=jax.nn.softmax(VALUES)),
        lambda: tfd.Categorical(probs=jax.nn.softmax(VALUES)),
    ],
)
def test_a_categorical_is_masked(output):
    actions = played(output, je.Discrete(3), MASK)
    assert set(actions.tolist()) == {0, 2}
    assert_matches(actions == 2, 3 / 4)
    assert (played(output, je.Discrete(3), MASK, greedy=True) == 2).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "output",
    [
        lambda: distrax.Independent(distrax.Categorical(jnp.stack([VALUES, VALUES])), 1),
        lambda: tfd.Independent(tfd.Categorical(jnp.stack([VALUES, VALUES])), 1),
        lambda: [distrax.Categorical(VALUES)] * 2,
    ],
)
def test_independent_choices(output):
    actions = played(output, je.MultiDiscrete((3, 3)), (MASK, jnp.ones(3, bool)))
    assert_matches((actions == jnp.array([2, 1])).all(-1), 3 / 4 * 9 / 13)


def test_a_bernoulli_is_a_choice_of_two():
    assert_matches(played(lambda: tfd.Bernoulli(probs=0.2), je.Discrete(2), jnp.ones(2, bool)), 0.2)


@pytest.mark.parametrize(
    ("output", "options"), [(lambda: VALUES, {"epsilon": 0.2}), (lambda: distrax.EpsilonGreedy(VALUES, 0.2), {})]
)
def test_epsilon_greedy_keeps_to_the_legal_actions(output, options):
    actions = played(output, je.Discrete(3), MASK, **options)
    assert set(actions.tolist()) == {0, 2}
    assert_matches(actions == 0, 0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "output",
    [
        lambda: Gaussian(MEAN, 0.0, squashed=True),
        lambda: distrax.Transformed(distrax.MultivariateNormalDiag(MEAN), distrax.Block(distrax.Tanh(), 1)),
        lambda: tfd.Independent(tfd.TransformedDistribution(tfd.Normal(MEAN[None], 1.0), tfb.Tanh()), 1),
    ],
)
def test_a_squashed_normal_is_rescaled_or_refused(output):
    np.testing.assert_allclose(played(output, BOX, greedy=True, rescale=True)[0], [2.5, 1], rtol=1e-5)
    assert_matches(played(output, BOX, rescale=True)[:, 1] > 0, 0.70860)  # The normal's share below atanh(0.5).
    np.testing.assert_allclose(played(output, je.Box(-1, 1, (2,)), greedy=True)[0], [-0.5, 0.5], rtol=1e-5)
    np.testing.assert_allclose(played(output, BOX, greedy=True, rescale=False)[0], [0, 0.5], rtol=1e-5)
    with pytest.raises(ValueError, match="rescale=True"):
        played(output, BOX, greedy=True)


@pytest.mark.slow
def test_constant_bounds_of_one_need_no_choice():
    class Unit(Counter):
        def action_space(self, seat):
            return je.Box(-jnp.ones(()), jnp.ones(()), ())

    agent = from_function(lambda obs: Gaussian(np.arctanh(0.5), 0.0, True), greedy=True)
    np.testing.assert_allclose(je.evaluate(KEY, Unit(), agent).returns, 3 * 0.5, rtol=1e-5)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, *, train):
        return nn.Dense(100)(nn.BatchNorm(use_running_average=not train)(x))


@pytest.mark.slow
def test_keyword_arguments_and_batch_statistics():
    variables = Normalised().init(KEY, OBSERVATIONS, train=True)
    variables |= Normalised().apply(variables, 50 * OBSERVATIONS, train=True, mutable="batch_stats")[1]
    agent = from_linen(Normalised(), variables, call=lambda net, t: net(t.obs, train=False))
    expected = Normalised().apply(variables, OBSERVATIONS[:3], train=False)
    np.testing.assert_allclose(logits_of(agent)[0], expected, atol=1e-5)
    with pytest.raises(TypeError, match="go in call="):
        from_linen(Normalised(), variables, train=False)
    with pytest.raises(TypeError, match=r"state\.params"):
        from_linen(Normalised(), struct.dataclass(type("State", (), {"__annotations__": {"params": dict}}))(variables))


@pytest.mark.slow
def test_a_linen_module_from_a_library_of_games_is_a_network():
    from brax.training.networks import MLP

    variables = MLP([100]).init(KEY, OBSERVATIONS)
    expected = MLP([100]).apply(variables, OBSERVATIONS[:3])
    np.testing.assert_allclose(logits_of(from_linen(MLP([100]), variables))[0], expected, atol=1e-5)
    with pytest.raises(TypeError, match="Use from_linen"):
        from_function(MLP([100]), variables)


@pytest.mark.slow
def test_a_linen_module_gets_fresh_keys():
    class Coin(nn.Module):
        def __call__(self, obs):
            return jax.random.bernoulli(self.make_rng("action"))

    assert_matches(je.evaluate(KEY, Features(), from_linen(Coin(), {}), num_runs=500).returns == 3, 1 / 8)


@pytest.mark.slow
def test_equinox_modules_stack_and_run_without_dropout():
    def network(seed):
        return eqx.nn.Sequential([eqx.nn.MLP(2, 100, 8, 1, key=jax.random.key(seed)), eqx.nn.Dropout(0.5)])

    networks = [network(seed) for seed in range(4)]
    je.evaluate(KEY, Features(), [from_function(one, greedy=True) for one in networks[:2]])
    pool = je.Pool.of([from_function(one, greedy=True) for one in networks[2:]])
    with compilations() as compiled:
        result = je.evaluate(KEY, Features(), pool)
    expected = [jax.vmap(one.layers[0])(OBSERVATIONS[:3]).argmax(-1).sum() for one in networks[2:]]
    assert (result.returns.ravel().tolist(), compiled) == (expected, [])
    as_params = from_function(lambda params, obs: params["net"](obs), {"net": networks[2]}, greedy=True)
    assert je.evaluate(KEY, Features(), as_params).returns.item() == expected[0]
    with pytest.raises(TypeError, match="from_function"):
        je.evaluate(KEY, Features(), networks[0])


@pytest.mark.slow
def test_stacked_recurrent_weights_share_one_first_memory():
    def policy(step, memory, obs):
        return memory + step, memory.sum()

    first = jnp.array([1, 2])
    pool = je.Pool.stacked(from_function(policy, jnp.array([0, 1, 2]), memory=first))
    assert je.evaluate(KEY, Counter(), pool).returns.ravel().tolist() == [9, 15, 21]
    own = je.Pool.stacked(from_function(policy, jnp.array([0, 1, 2]), memory=jnp.arange(3)[:, None] * first))
    assert je.evaluate(KEY, Counter(), own).returns.ravel().tolist() == [0, 15, 30]


TIED = jnp.array([1.0, 1.0, 0.0])
DISCRETE = {
    "distrax.Categorical": lambda: distrax.Categorical(VALUES),
    "distrax.Softmax": lambda: distrax.Softmax(VALUES, 2.0),
    "distrax.Greedy": lambda: distrax.Greedy(TIED),
    "distrax.EpsilonGreedy": lambda: distrax.EpsilonGreedy(TIED, 0.3),
    "distrax.OneHotCategorical": lambda: distrax.OneHotCategorical(VALUES),
    "distrax.Bernoulli": lambda: distrax.Bernoulli(logits=0.7),
    "distrax.Deterministic": lambda: distrax.Deterministic(jnp.int32(2)),
    "distrax.Quantized": lambda: distrax.Quantized(distrax.Logistic(0.5, 1.0), 0.0, 2.0),
    "tfd.Categorical": lambda: tfd.Categorical(VALUES),
    "tfd.OneHotCategorical": lambda: tfd.OneHotCategorical(VALUES),
    "tfd.Bernoulli": lambda: tfd.Bernoulli(logits=0.7),
    "tfd.Binomial": lambda: tfd.Binomial(2.0, probs=0.3),
    "tfd.FiniteDiscrete": lambda: tfd.FiniteDiscrete(jnp.array([0, 2]), probs=jnp.array([0.3, 0.7])),
}
CONTINUOUS = {
    "distrax.Normal": lambda: distrax.Normal(MEAN, 0.5),
    "distrax.Beta": lambda: distrax.Beta(jnp.array([2.0, 5]), 2.0),
    "distrax.ClippedNormal": lambda: distrax.ClippedNormal(MEAN, 1.0, -1.0, 1.0),
    "distrax.Transformed": lambda: distrax.Transformed(distrax.Normal(MEAN, 1.0), distrax.Tanh()),
    "tfd.MultivariateNormalTriL": lambda: tfd.MultivariateNormalTriL(MEAN, jnp.array([[1.0, 0], [0.8, 0.6]])),
    "tfd.TruncatedNormal": lambda: tfd.TruncatedNormal(MEAN, 1.0, -1.0, 1.0),
}


def own_samples(output):
    return np.asarray(
        jax.jit(jax.vmap(lambda key: output().sample(seed=key)))(jax.random.split(jax.random.key(1), 4000))
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(DISCRETE, "distrax.Greedy", "distrax.EpsilonGreedy"))
def test_a_choice_has_the_frequencies_of_its_own_sample(name):
    theirs = own_samples(DISCRETE[name])
    theirs = theirs.argmax(-1) if "OneHot" in name else theirs
    count = 2 if "Bernoulli" in name else 3
    ours = played(DISCRETE[name], je.Discrete(count), jnp.ones(count, bool))
    for action in range(count):
        assert_matches(ours == action, np.mean(theirs == action), np.std(theirs == action) / 4000**0.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", sampled(CONTINUOUS, "distrax.ClippedNormal"))
def test_a_real_action_has_the_distribution_of_its_own_sample(name):
    ours = played(CONTINUOUS[name], je.Box(-9.0, 9.0, (2,)), rescale=False)
    assert scipy.stats.ks_2samp(ours.sum(-1), own_samples(CONTINUOUS[name]).sum(-1)).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    "output", [lambda x: distrax.EpsilonGreedy(x, 0.3), lambda x: [distrax.EpsilonGreedy(x[0], 0.3)] * 2]
)
def test_epsilon_greedy_choices_of_several_keep_to_their_own_masks(output):
    actions = played(lambda: output(jnp.stack([VALUES] * 2)), je.MultiDiscrete((3, 3)), (MASK, jnp.ones(3, bool)))
    assert_matches(actions[:, 0] == 2, 0.7 + 0.3 / 2)
    assert_matches(actions[:, 1] == 1, 0.7 + 0.3 / 3)
