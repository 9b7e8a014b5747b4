"""Real PyTorch modules, beside the same weights in JAX."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from flax import struct
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval.adapters import Gaussian, from_function, from_pgx, from_python, from_torch
from jaxeval.envs import kuhn, point
from tests.support import KEY, compilations
from tests.test_docs import ROOT, examples

pytestmark, torch = pytest.mark.torch, pytest.importorskip("torch")
nn, KUHN = torch.nn, kuhn.KuhnPoker()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def affine(layer, name=""):
    weight, bias = (getattr(layer, part + name).detach().numpy().copy() for part in ("weight", "bias"))
    return lambda x: jnp.asarray(weight) @ x + bias


def test_a_module_plays_the_episodes_of_its_twin_without_dropout_or_gradients():
    module, env = (
        nn.Sequential(nn.Flatten(), nn.Linear(18, 16), nn.Dropout(), nn.ReLU(), nn.Linear(16, 9)),
        from_pgx("tic_tac_toe"),
    )
    first, last = affine(module[1]), affine(module[4])
    pool = [from_torch(module), from_function(lambda obs: last(jax.nn.relu(first(obs.ravel()))))]
    result = je.evaluate(KEY, env, pool, je.RandomAgent(), seat="all", num_runs=100, share_randomness=True)
    assert_array_equal(result.returns[::2], result.returns[1::2])
    assert module.training


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.core, self.head = nn.LSTM(13, 4), nn.Linear(4, 2)

    def forward(self, obs, state):
        features, state = self.core(obs, state)
        return torch.distributions.Categorical(logits=9 * self.head(features[0])), state


def test_a_recurrent_module():
    module = Recurrent()
    from_obs, from_state, head = affine(module.core, "_ih_l0"), affine(module.core, "_hh_l0"), affine(module.head)

    def twin(memory, obs):
        enter, forget, new, show = jnp.split(from_obs(obs) + from_state(memory[0]), 4)
        cell = jax.nn.sigmoid(forget) * memory[1] + jax.nn.sigmoid(enter) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return (hidden, cell), 9 * head(hidden)

    def call(policy, memory, t):
        distribution, (hidden, cell) = policy(t.obs[None], (memory[0][None], memory[1][None]))
        return (hidden[0], cell[0]), distribution

    options = {"memory_span": "run", "steps_off_turn": False}
    pool = [
        from_torch(module, memory=(torch.zeros(4),) * 2, call=call, **options),
        from_function(twin, memory=(jnp.zeros(4),) * 2, **options),
    ]
    result = je.evaluate(KEY, KUHN, pool, kuhn.nash(), num_runs=50, num_episodes=6, share_randomness=True)
    assert_array_equal(*result.returns)


def test_a_module_that_mixes_the_games_of_a_batch_is_refused_and_one_that_samples_is_not():
    with pytest.raises(ValueError, match="depends on the other games"):
        je.evaluate(KEY, KUHN, from_torch(nn.LSTM(13, 2), outputs=lambda out: out[0]), kuhn.nash(), num_runs=9)
    sampling = from_torch(
        nn.Linear(13, 2), outputs=lambda logits: torch.distributions.Categorical(logits=logits).sample()
    )
    assert_array_equal(*(je.evaluate(KEY, KUHN, sampling, kuhn.nash(), num_runs=99).returns for _ in range(2)))


def test_a_normal_distribution_beside_a_value_in_double_precision():
    class ActorCritic(nn.Linear):
        def forward(self, obs):
            return torch.distributions.Normal(super().forward(obs), 0.1), obs.sum(1)

    env, module = point.Point(), ActorCritic(3, 2)
    mean = affine(module)
    pool = [from_torch(module.double()), from_function(lambda obs: Gaussian(mean(obs), np.log(0.1)))]
    assert_allclose(*je.evaluate(KEY, env, pool, num_runs=5, share_randomness=True).returns, rtol=1e-4)


def distributions_of_torch(count):
    """Returns each kind that jaxeval draws from, for `count` games, with the space that it is for."""
    kinds, box = torch.distributions, je.Box(-1.0, 1.0, (2,), strict=False)
    chances = torch.tensor([[0.2, 0, 0.8], [0.5, 0.3, 0.2]]).expand(count, 2, 3)
    normal = kinds.Normal(torch.tensor([0.3, -0.2]).expand(count, 2), torch.tensor([0.5, 2]))
    return {
        "Categorical": (kinds.Categorical(chances[:, 0]), je.Discrete(3)),
        "OneHotCategorical": (kinds.OneHotCategorical(chances[:, 1]), je.Discrete(3)),
        "several choices": (kinds.Independent(kinds.Categorical(chances), 1), je.MultiDiscrete((3, 3))),
        "Normal": (normal, box),
        "Independent": (kinds.Independent(normal, 1), box),
        "squashed": (kinds.TransformedDistribution(normal, [kinds.TanhTransform()]), box),
    }


class OneDecision(je.Env):
    """Its metric is the action."""

    space: object = struct.field(pytree_node=False)
    num_players = max_steps = 1

    def reset(self, key):
        return jnp.zeros(1)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return self.space

    def step(self, key, state, actions):
        return state, je.Outcome(jnp.zeros(1), True, metrics={"action": actions[0]})


@pytest.mark.parametrize("name", distributions_of_torch(1))
def test_a_distribution_has_the_frequencies_of_its_own_sample(name):
    distribution, space = distributions_of_torch(4000)[name]
    theirs = distribution.sample().numpy()
    theirs = theirs.argmax(-1) if "OneHot" in name else theirs
    agent = from_torch(nn.Identity(), outputs=lambda obs: distributions_of_torch(len(obs))[name][0])
    ours = je.evaluate(KEY, OneDecision(space), agent, num_runs=4000).metrics["action"]
    for own, other in zip(ours.reshape(4000, -1).T, theirs.reshape(4000, -1).T, strict=True):
        assert scipy.stats.ks_2samp(own, other, method="asymp").pvalue > 1e-3


def test_an_agent_keeps_the_weights_of_its_moment():
    module, results = nn.Linear(13, 2), []
    before = from_torch(module)
    results.append(je.evaluate(KEY, KUHN, kuhn.nash(), before, num_runs=99))
    with compilations() as compiled:
        je.evaluate(KEY, KUHN, kuhn.nash(), from_torch(module), num_runs=99)
    assert compiled == []
    module.bias.data[0] += 9
    results += [je.evaluate(KEY, KUHN, kuhn.nash(), one, num_runs=99) for one in (before, from_torch(module))]
    assert_array_equal(results[0].returns, results[1].returns)
    with pytest.raises(ValueError, match="opponents differ"):
        je.compare(results[0], results[2])


def test_torch_code_in_another_adapter_is_shown_the_way():
    module = nn.Linear(13, 2)
    for make in (from_function, from_python, lambda one: one, lambda one: from_function(lambda obs: one(obs))):
        with pytest.raises(TypeError, match="from_torch"):
            je.evaluate(KEY, KUHN, make(module), "self")


def test_the_recipe_for_an_onnx_file(tmp_path):
    module, names = nn.Sequential(nn.Linear(13, 8), nn.Tanh(), nn.Linear(8, 2)).eval(), {"path": tmp_path / "own.onnx"}
    torch.onnx.export(module, (torch.zeros(2, 13),), names["path"], dynamic_shapes=({0: "games"},))
    imports, *recipes = (code for code, _ in examples(ROOT / "docs" / "guides" / "recipes.md"))
    exec(imports + next(code for code in recipes if "onnx" in code), names)
    pool = [names["agent"], from_torch(module)]
    assert_array_equal(*je.evaluate(KEY, KUHN, pool, kuhn.nash(), num_runs=200, share_randomness=True).returns)


def test_importing_jaxeval_imports_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, jaxeval.adapters; assert 'torch' not in sys.modules"], check=True
    )
