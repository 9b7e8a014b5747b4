"""A call plays its arguments as they are at that call, however they hold their weights."""

import dataclasses
import gc
import weakref

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval._tracing.programs import traced
from jaxeval.adapters import from_function
from jaxeval.envs import kuhn
from tests.fakes import Constant, Counter, Echo
from tests.support import KEY, compilations

WEIGHT = None


def paid(agent, env=Counter(max_steps=1), **options):  # noqa: B008
    return je.evaluate(KEY, env, agent, **options).returns.ravel().tolist()


@dataclasses.dataclass
class Trainer:
    weight: object = None

    def policy(self, obs):
        return self.weight

    __call__ = policy


class ByClassAttribute(je.Agent):
    weight = None

    def act(self, key, memory, timestep):
        return je.Decision(self.weight), memory


@pytest.mark.slow
def test_changed_weights_play_and_compile_nothing(monkeypatch):
    trainer, cell = Trainer(), {}
    agents = [
        from_function(lambda obs: WEIGHT),
        from_function(lambda obs: cell["weight"]),
        from_function(trainer.policy),
        from_function(trainer),
        from_function(lambda obs: obs, outputs=lambda _: trainer.weight),
        ByClassAttribute(),
    ]

    def returns_with(weight):
        monkeypatch.setitem(globals(), "WEIGHT", weight)
        monkeypatch.setattr(ByClassAttribute, "weight", weight)
        trainer.weight = cell["weight"] = weight
        return [paid(agent)[0] for agent in agents]

    one, two = jnp.int32(1), jnp.int32(2)
    assert returns_with(one) == [1] * 6
    with compilations() as compiled:
        assert returns_with(two) == [2] * 6
    assert compiled == []
    assert returns_with(3) == [3] * 6


@pytest.mark.slow
def test_a_game_and_a_recording_are_read_anew(monkeypatch):
    class Scaled(Counter):
        scale = None

        def step(self, key, state, actions):
            return state, je.Outcome(self.scale * actions[0][None], True)

    def record(step):
        return step.rewards[0] + Scaled.scale

    for scale in (2, 5):
        Scaled.scale = jnp.int32(scale)
        result = je.evaluate(KEY, Scaled(max_steps=1), Constant(3), record=record)
        assert (result.returns.item(), result.trajectory[0, 0, 0, 0]) == (3 * scale, 4 * scale)


@pytest.mark.slow
def test_a_patched_attribute_of_a_built_in_game_is_read(monkeypatch):
    def rows():
        return jax.eval_shape(lambda: je.evaluate(KEY, kuhn.KuhnPoker(), kuhn.nash(), "self", record=True))

    assert rows().trajectory.valid.shape[-1] == 4
    monkeypatch.setattr(kuhn.KuhnPoker, "max_steps", 2)
    assert rows().trajectory.valid.shape[-1] == 3


def test_agents_keep_the_values_that_a_buffer_had():
    buffer, holder, agents = np.zeros((), np.int32), {}, []
    for value in (1, 2, 3):
        buffer[...], holder["action"] = value, value
        agents += [Constant(buffer), from_function(lambda params, obs: params["action"], holder)]
    assert paid(agents) == [1, 1, 2, 2, 3, 3]


@pytest.mark.slow
def test_a_numpy_array_in_a_closure_is_read_at_each_call():
    table = np.zeros(2, np.int32)
    agent = from_function(lambda obs: jnp.asarray(table)[obs])
    for value in (1, 2):
        table[:] = value
        assert paid(agent) == [value]


def closure(action):
    weight = jnp.asarray(action)
    return from_function(lambda obs: weight)


@pytest.mark.slow
def test_closures_are_one_kind_in_any_place_of_a_pool():
    def play(actions):
        pool = [closure(actions[0]), Constant(actions[1]), closure(actions[2]), Constant(9), closure(actions[3])]
        return je.evaluate(KEY, Echo(max_steps=1), Constant(), pool, record=lambda step: step.opponent_memory)

    result = play([1, 2, 3, 4])
    assert result.seat_returns[:, 0, 0, 1].tolist() == [1, 2, 3, 9, 4]
    assert list(result.trajectory) == [0, 1]
    with compilations() as compiled:
        result = play([5, 6, 7, 8])
    assert (result.seat_returns[..., 1].ravel().tolist(), compiled) == ([5, 6, 7, 9, 8], [])


@pytest.mark.slow
def test_closures_of_one_kind_can_be_switched_between():
    options = {"num_episodes": 3, "switching": je.Schedule([1, 1, 1])}
    result = je.evaluate(KEY, Echo(max_steps=1), Constant(), [closure(4), closure(5), closure(6)], **options)
    np.testing.assert_array_equal(result.seat_returns[..., 1], 4 + result.opponents)


@pytest.mark.slow
def test_no_closure_is_kept_alive():
    weight = jnp.array([6, 7])
    assert paid(from_function(lambda obs, weight=weight: weight[obs] + 17)) == [23]
    alive = weakref.ref(weight)
    del weight
    gc.collect()
    assert alive() is None


@pytest.mark.slow
def test_under_the_users_jit_a_closure_may_hold_traced_weights():
    assert jax.jit(lambda action: je.evaluate(KEY, Counter(max_steps=1), closure(action)).returns)(4).item() == 4


@pytest.mark.slow
def test_pools_with_the_same_names_pair_by_name():
    tasks = {"b": Counter(bonus=10.0), "a": Counter(bonus=20.0), "c": Counter(bonus=30.0, max_steps=2)}
    agents = je.Pool.of({"a": Constant(1), "b": Constant(2), "c": Constant(3)}, labels=[1, 2, 3])
    result = je.evaluate(KEY, tasks, agents)
    assert dict(zip(result.names, result.returns.ravel().tolist(), strict=True)) == {"b": 36, "a": 63, "c": 66}
    assert result.labels.tolist() == [2, 1, 3]
    with pytest.raises(ValueError, match=r"only one of them has 'c', 'd'.*pass one as a list"):
        je.evaluate(KEY, tasks, {"a": Constant(), "b": Constant(), "d": Constant()})


def with_own_gradient(x, w):
    clipped = jax.custom_vjp(lambda x: x * w)
    clipped.defvjp(lambda x: (x * w, None), lambda _, g: (g,))
    return clipped(x)


CELL, STATE = nn.OptimizedLSTMCell(3), (np.zeros(3, np.float32),) * 2
OPERATIONS = {
    "activations": lambda x, w: jax.nn.softmax(jax.nn.gelu(jax.nn.relu(x * w))) + jax.nn.softplus(x),
    "loops": lambda x, w: (
        jax.lax.scan(lambda c, _: (c * w, c), x, length=2)[0] + jax.lax.cond(x[0] > 0, jnp.sin, abs, w)
    ),
    "orders": lambda x, w: jnp.sort(x * w).at[jnp.argmax(x)].add(jax.lax.top_k(x, 1)[0][0]).cumsum(),
    "draws": lambda x, w: jax.random.categorical(jax.random.key(0), x * w) + jax.random.gamma(KEY, x),
    "algebra": lambda x, w: jnp.convolve(jnp.linalg.solve(jnp.diag(w), x), w),
    "reduce": lambda x, w: jax.lax.reduce(x * w, 0.0, lambda a, b: a + 2 * b, [0]),
    "checkpoint": lambda x, w: jax.checkpoint(lambda x: x * w)(x),
    "a gradient of its own": with_own_gradient,
    "a fresh jit": lambda x, w: jax.jit(lambda x, w: x * w)(x, w),
    "a cell": lambda x, w: CELL.init_with_output(KEY, STATE, x * w)[0],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OPERATIONS)
def test_two_traces_of_one_function_have_the_same_code(name):
    x = jnp.ones(3)
    first, second = (traced(lambda x, w=w: OPERATIONS[name](x, w), x) for w in (x + 1, x + 2))
    assert first.code == second.code
    assert first.code != traced(lambda x: OPERATIONS[name](x + 1, x), x).code


@pytest.mark.parametrize(
    "make",
    [
        lambda n: lambda x: x + n,
        lambda n: lambda x: x[:n].sum(),
        lambda n: lambda x: jax.lax.scan(lambda c, _: (c + n, None), x, length=2)[0],
        lambda n: jax.jit(lambda x, w=np.full(3, n): x + w),  # noqa: B008
        lambda n: lambda x: jax.pure_callback(lambda x: x + n, x, x),
        lambda n: _by_rule(n),
    ],
)
def test_what_stays_inside_a_program_tells_it_from_others(make):
    assert traced(make(1), jnp.ones(3)).code != traced(make(2), jnp.ones(3)).code


def _by_rule(number):
    weight = jnp.full(3, number)
    return jax.custom_batching.sequential_vmap(lambda x: x + weight)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read", "expected", "traces"),
    [(lambda t: 7, [7, 7, 7], 1), (lambda t: t.seat, [0, 1, 2], 3), (jax.jit(lambda t: t.seat + 1), [1, 2, 3], 3)],
)
def test_seats_share_a_trace_unless_the_agent_looks_at_its_seat(read, expected, traces):
    calls = []
    agent = from_function(lambda timestep: calls.append(1) or read(timestep), inputs=lambda timestep: timestep)
    for _ in range(2):  # The first call traces twice, to check that the code is pure.
        calls.clear()
        result = je.evaluate(KEY, Echo(max_steps=1, num_players=3), agent, "self")
    assert (result.seat_returns.ravel().tolist(), len(calls)) == (expected, traces)
