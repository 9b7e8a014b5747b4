"""Two programs count as one only if they compute the same, and code that a trace would freeze is refused."""

import functools
import itertools
import random
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas, sparse

import jaxeval as je
from jaxeval._jax_versions import enable_x64
from jaxeval._tracing.programs import traced
from jaxeval.adapters import from_function
from tests.fakes import Constant, Counter
from tests.support import KEY, compilations

pytestmark = [pytest.mark.slow, pytest.mark.oldest]


class Paid(Counter):
    """Pays one continuous action."""

    max_steps: int = 1

    def step(self, key, state, actions):
        return state, je.Outcome(actions[0][None], True)

    def observe(self, state, seat):
        return jnp.float32(1)

    def action_space(self, seat):
        return je.Box(-np.inf, np.inf, ())


def paid(policy, num_runs=1, **options):
    return je.evaluate(KEY, Paid(), from_function(policy, **options), num_runs=num_runs).returns.ravel()[0]


def with_slope(slope, reverse=False):
    if reverse:
        same = jax.custom_vjp(lambda x: x)
        same.defvjp(lambda x: (x, None), lambda _, cotangent: (slope * cotangent,))
    else:
        same = jax.custom_jvp(lambda x: x)
        same.defjvp(lambda primals, tangents: (primals[0], slope * tangents[0]))
    return same


def draw(x, is_partitionable):
    with jax.threefry_partitionable(is_partitionable):
        return x + jax.random.uniform(KEY, (3,))


# Each maps a flag to a step of a program, whose two forms differ as little as they can.
STEPS = [
    lambda flag: lambda x: x + (1.0 if flag else np.nextafter(np.float32(1), 2)),
    lambda flag: lambda x: 1 / (x * (0.0 if flag else -0.0)),
    lambda flag: lambda x: x - jnp.sin(x) if flag else jnp.sin(x) - x,
    lambda flag: lambda x: x.astype(jnp.float32) if flag else x,
    lambda flag: lambda x: ((x[0] if flag else 0.1) * x.astype(jnp.float16)).astype(jnp.float32),
    lambda flag: lambda x: jnp.cumsum(x) if flag else jax.lax.cumsum(x, reverse=True),
    lambda flag: lambda x: x.at[jnp.array([0, 5, 1])].get(mode="clip" if flag else "fill", fill_value=None),
    lambda flag: lambda x: jax.lax.scan(lambda carry, y: (carry + y, carry), 0.0, x, reverse=flag)[1],
    lambda flag: lambda x: jax.lax.cond(x[0] > 0, *(jnp.sin, jnp.cos)[:: 1 if flag else -1], x),
    lambda flag: lambda x: x + jax.lax.reduce(x, 0.0, lambda a, b: jnp.maximum(a, b) if flag else a + b, [0]),
    lambda flag: jax.jit(lambda x: x * np.float32([1, 2, 3 + flag])),
    lambda flag: jax.checkpoint(lambda x: x * (2 + flag)),
    lambda flag: lambda x: x + jax.random.uniform(jax.random.key(0, impl="rbg" if flag else "threefry2x32")),
    lambda flag: functools.partial(draw, is_partitionable=flag),
    lambda flag: lambda x: jax.pure_callback(np.add if flag else np.subtract, x, x, x),
    lambda flag: lambda x: with_slope(2.0 + flag)(x) if flag else x,
]
ENDINGS = [lambda x, y, w: (y, w), lambda x, y, w: (y, jnp.float32(w)), lambda x, y, w: (x, w), lambda x, y, w: (w, y)]


@pytest.mark.parametrize("seed", range(4))
def test_equal_signatures_give_equal_outputs(seed):
    """Random programs, each beside its copy and beside itself with one small change. Calling them is the oracle."""
    generator, arguments = np.random.default_rng(seed), (jnp.array([0.5, -1.0, 2.0]), 0.25)

    def program(steps, flags, ending):
        functions = [STEPS[step](bool(flag)) for step, flag in zip(steps, flags, strict=True)]
        return lambda x, w: ENDINGS[ending](x, functools.reduce(lambda y, step: step(y), functions, x), w)

    outputs_by_code = {}
    for changed in range(seed, len(STEPS), 4):
        steps, flags = [*generator.integers(len(STEPS), size=2), changed], generator.integers(2, size=3)
        others = [(flags, 0), (flags ^ [0, 0, 1], 0), (flags, generator.integers(1, len(ENDINGS)))]
        for function in (program(steps, *one) for one in [(flags, 0), *others]):
            found, expected = traced(function, *arguments), jax.jit(function)(*arguments)
            for ours, theirs in zip(found(*arguments), expected, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-6)
            outputs_by_code.setdefault(found.code, []).append(np.hstack(expected))
    assert max(map(len, outputs_by_code.values())) > 1
    for first, *others in outputs_by_code.values():
        for other in others:
            np.testing.assert_array_equal(first, other)


@pytest.mark.parametrize("order", [1, -1])
def test_a_cast_that_changes_nothing_shifts_no_output(order):
    class Plain(Paid):
        friction: float = 0.47

        def reset(self, key):
            return self.friction, jnp.float32(5 + order)

        def step(self, key, state, actions):
            return state, je.Outcome(jnp.stack([state[0]]), True)

    class Cast(Plain):
        def reset(self, key):
            return jnp.float32(self.friction), jnp.float32(5 + order)

    for game in (Cast, Plain)[::order]:
        assert je.evaluate(KEY, game(), Constant(0.0)).returns.item() == pytest.approx(0.47)


@pytest.mark.parametrize(
    "policy_of",
    [
        lambda array: lambda obs: obs * array,
        lambda array: lambda obs: jax.lax.cond(obs > 0, lambda: obs * array, lambda: obs),
        lambda array: jax.jit(lambda obs: (obs * array[None]).sum()),
    ],
)
def test_a_write_to_one_agents_array_does_not_reach_another(policy_of):
    array = np.array(1.0, np.float32)
    assert paid(policy_of(array)) == 1
    array[...] = 9
    assert paid(policy_of(np.array(1.0, np.float32)), num_runs=2) == 1


def test_a_policy_draws_under_its_own_options():
    for flag in (True, False):
        assert paid(lambda obs, flag=flag: draw(obs, flag)[0]) == draw(1.0, flag)[0]


@pytest.mark.parametrize("reverse", [False, True])
def test_custom_derivatives_tell_programs_apart(reverse):
    differentiate = jax.grad if reverse else jax.jacfwd
    for slope in (1.0, 5.0):
        function = with_slope(slope, reverse)
        assert differentiate(lambda x, function=function: traced(function, x)(x))(2.0) == slope


def test_an_evaluation_has_its_policys_own_derivative():
    def slope_of(slope):
        return jax.jacfwd(lambda weight: paid(lambda w, obs: with_slope(slope)(w * obs), params=weight))(2.0)

    assert [slope_of(1.0), slope_of(5.0)] == [1, 5]
    with compilations() as compiled:
        assert slope_of(1.0) == 1
    assert compiled == []


class Script:
    calls = 0

    def __call__(self, obs):
        self.calls += 1
        return self.calls % 2


OWN_GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "policy",
    [
        lambda obs: random.randrange(2),
        lambda obs: int(np.random.random() < 1e-9),
        lambda obs: int(OWN_GENERATOR.random() < 1e-9),
        functools.partial(lambda generator, obs: int(generator.random() < 1e-9), random.Random(0)),
        lambda obs: np.random.default_rng().normal(size=100),
        functools.partial(next, itertools.cycle([0, 1])),
        Script(),
    ],
)
def test_a_policy_that_a_trace_would_freeze_is_refused(policy):
    for action in (0, 1):  # What it gives has been compiled before.
        jax.eval_shape(lambda action=action: je.evaluate(KEY, Counter(), from_function(lambda obs: action)))
    for _ in range(2):
        with pytest.raises(ValueError, match=r"PolicyAgent\.act .*takes_key=True"):
            je.evaluate(KEY, Counter(), from_function(policy))


def test_a_game_or_a_recording_that_a_trace_would_freeze_is_refused():
    class Dealt(Counter):
        def reset(self, key):
            return random.randrange(3)

    with pytest.raises(ValueError, match=r"Dealt\.reset is not pure"):
        je.evaluate(KEY, Dealt(), Constant())
    with pytest.raises(ValueError, match="record is not pure"):
        je.evaluate(KEY, Counter(), Constant(), record=lambda step: step.rewards + random.random())


def test_a_seeded_table_and_another_threads_draws_are_pure():
    def seeded(obs):
        np.random.seed(0)
        return np.random.random()

    assert paid(seeded) == np.float32(np.random.RandomState(0).random())
    is_done = threading.Event()

    def keep_drawing():
        while not is_done.wait(1e-5):
            random.random()

    thread = threading.Thread(target=keep_drawing)
    thread.start()
    try:
        assert paid(lambda obs: is_done.wait(0.02) + obs) == 1
    finally:
        is_done.set()
        thread.join()


def double(source, target):
    target[...] = 2 * source[...]


SEEN = []


@pytest.mark.parametrize(
    "policy",
    [
        lambda obs: jax.debug.callback(lambda x: SEEN.append(x), obs) or 2 * obs,
        lambda obs: jax.debug.print("{}", obs) or 2 * obs,
        lambda obs: jax.pure_callback(lambda x: 2 * x, obs, obs, vmap_method="sequential"),
        lambda obs: pallas.pallas_call(double, jax.ShapeDtypeStruct((1,), jnp.float32), interpret=True)(obs[None])[0],
        lambda obs: jax.checkpoint(lambda x: 2 * jax.nn.relu(with_slope(3.0, reverse=True)(x)))(obs),
    ],
    ids=["debug callback", "print", "callback", "kernel", "rules"],
)
@pytest.mark.filterwarnings("error:.*compiles again")
def test_a_policy_compiles_once(policy):
    jax.jit(policy)(1.0)  # Pallas adds options to JAX when it is first compiled, which empties every cache.
    assert paid(policy) == 2
    with compilations() as compiled:
        assert paid(policy) == 2
    assert compiled == []


def test_a_callback_that_must_compile_again_is_named():
    def policy(obs):
        factor = 3
        return jax.pure_callback(lambda x: factor * x, obs, obs, vmap_method="sequential")

    with pytest.warns(UserWarning, match=r"act compiles again at every evaluation, since its pure_callback"):
        assert paid(policy) == 3


@pytest.mark.skipif("jax_custom_jvp3" not in jax.config.values, reason="this jax does not have those options")
def test_under_the_next_defaults_of_jax(monkeypatch):
    for name in ("JAX_CUSTOM_JVP3", "JAX_CUSTOM_VJP3", "JAX_REMAT3"):
        monkeypatch.setenv(name, "1")
    chosen = ["-k", "rules or derivative", "-m", "", "-n", "0", "-p", "no:cacheprovider"]
    done = subprocess.run([sys.executable, "-m", "pytest", __file__, *chosen], capture_output=True, text=True)
    assert "4 passed" in done.stdout, done.stdout


@pytest.mark.skipif(not hasattr(jax, "new_ref"), reason="this jax has no refs")
def test_a_ref_is_read_at_each_call_and_never_written():
    weight = jax.new_ref(jnp.float32(2))
    assert paid(lambda obs: obs * weight[...], num_runs=3) == 2
    weight[...] = 3.0
    assert paid(lambda obs: obs * weight[...], num_runs=3) == 3
    with pytest.raises(ValueError, match=r"writes to a jax\.Ref"):
        paid(lambda obs: jax.ref.swap(weight, ..., obs))


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="this jax loses a local enable_x64 under jit")
def test_a_float64_table_keeps_its_digits():
    table = np.array([1 + 1e-12, 1.0])

    def policy(obs):
        with enable_x64(True):
            return ((jnp.asarray(table) * obs.astype(jnp.float64) - 1).sum() * 1e12).astype(jnp.float32)

    assert paid(policy, num_runs=3) == pytest.approx(1, rel=1e-3)


def test_a_sparse_matrix_plays():
    def policy(obs):
        return (sparse.BCOO.fromdense(obs * jnp.diag(jnp.array([1.0, 2, 4])), nse=3) @ jnp.ones(3)).sum()

    assert paid(policy, num_runs=3) == 7
