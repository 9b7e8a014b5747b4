"""Where an error names a way out, taking it succeeds. Most calls are only traced, which is where they are checked."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxeval as je
from jaxeval import stats, testing
from jaxeval.adapters import from_function
from jaxeval.envs import kuhn, point, rotated_point
from jaxeval.envs import predator_prey as pp
from jaxeval.trajectory import fragments
from tests.fakes import Constant, Counter, Counting, Echo, result_of, stacked
from tests.support import KEY

SPEC, PAIR = je.HistorySpec(2), [Constant(), Constant()]
RETURNS = np.arange(12.0).reshape(2, 3, 2)


def traced(key=KEY, env=Echo(), agent=Constant(), opponents=PAIR, **options):  # noqa: B008
    return jax.eval_shape(lambda: je.evaluate(key, env, agent, opponents, **options))


def result(**changes):
    return result_of(RETURNS).replace(**changes)


def history(max_records=4):
    return je.History.empty(SPEC, je.Record.blank(Echo(), SPEC, 0), max_records)


def begun():
    return history().add(je.Record.blank(Echo(), SPEC, 0))


def labelled(labels=None):
    return je.Pool.of(PAIR, labels=labels)


def returning(output, **options):
    return traced(agent=from_function(lambda obs: output, **options))


class Lopsided(Echo):
    def observe(self, state, seat):
        return jnp.zeros(seat + 1)


class Worded(Constant):
    word: str = "hello"


class WordedStatically(Constant):
    word: str = struct.field(pytree_node=False, default="hello")


@dataclasses.dataclass
class Distribution:
    logits: jax.Array


LOGITS = np.zeros(100, np.float32)
STAIRS = np.arange(8.0).reshape(4, 2)

# The advice, a call that gets it, and the same call once it is taken.
CASES = {
    "jax.random.key(seed)": (lambda: traced(0), lambda: traced(jax.random.key(0))),
    "Map over it with vmap": (
        lambda: traced(jax.random.split(KEY)),
        lambda: jax.eval_shape(jax.vmap(lambda key: je.evaluate(key, Echo(), *PAIR)), jax.random.split(KEY)),
    ),
    "a static argument under jit": (
        lambda: jax.jit(lambda n: traced(num_runs=n).returns.size)(2),
        lambda: jax.jit(lambda n: traced(num_runs=n).returns.size, static_argnums=0)(2),
    ),
    "For self-play, pass 'self'": (lambda: traced(opponents=None), lambda: traced(opponents="self")),
    "Pass a pool of tasks as env": (lambda: traced(env=Counter()), lambda: traced(env=[Counter()], opponents=None)),
    "a list is a pool": (lambda: traced(opponents=tuple(PAIR)), lambda: traced(opponents=list(PAIR))),
    "pass it by itself": (lambda: traced(agent=[Constant()]), lambda: traced(agent=Constant())),
    "Create an instance: Echo(...)": (lambda: traced(env=Echo), lambda: traced(env=Echo())),
    "wrap a function": (lambda: traced(agent=lambda obs: 0), lambda: returning(0)),
    "field(pytree_node=False)": (lambda: traced(agent=Worded()), lambda: traced(agent=WordedStatically())),
    "Pass a list, a dict or a Pool": (
        lambda: traced(opponents=Constant(), switching=je.Schedule([1])),
        lambda: traced(opponents=[Constant()], switching=je.Schedule([1])),
    ),
    "Change one to match the other": (
        lambda: traced(switching=je.Schedule([1, 1])),
        lambda: traced(switching=je.Schedule([1, 1]), num_episodes=2),
    ),
    "Pass a HistorySpec": (lambda: traced(return_history=True), lambda: traced(return_history=True, history=SPEC)),
    "Record.blank(env, spec, seat)": (
        lambda: traced(history=je.History.empty(SPEC, 0.0, 4)),
        lambda: traced(history=history()),
    ),
    "freeze the history": (lambda: traced(history=history(1)), lambda: traced(history=history(1).freeze())),
    "Call finish on it first": (
        lambda: je.evaluate(KEY, Echo(), *PAIR, history=begun()),
        lambda: traced(history=begun().finish()),
    ),
    "Add one before calling finish": (lambda: history().finish(), lambda: begun().finish()),
    "keeps only what they have in common": (
        lambda: traced(env=[Echo(), Lopsided()], record=True),
        lambda: traced(env=[Echo(), Lopsided()], record=lambda step: step.rewards),
    ),
    "pass record a function that keeps less": (
        lambda: traced(env=Echo(max_steps=10**6), num_runs=10**6, record=True),
        lambda: traced(env=Echo(max_steps=10**6), num_runs=10**6, record=lambda step: ()),
    ),
    "Lower batch_size": (
        lambda: traced(history=je.HistorySpec(10**6), num_runs=10**6, batch_size=10**6),
        lambda: traced(history=je.HistorySpec(10**6), num_runs=10**6, batch_size=2),
    ),
    "outputs=lambda out: out[0]": (
        lambda: returning((LOGITS, 0.0)),
        lambda: returning((LOGITS, 0.0), outputs=lambda out: out[0]),
    ),
    "outputs=lambda out: out['pi']": (
        lambda: returning({"pi": LOGITS}),
        lambda: returning({"pi": LOGITS}, outputs=lambda out: out["pi"]),
    ),
    "outputs=lambda out: out.logits": (
        lambda: returning(Distribution(LOGITS)),
        lambda: returning(Distribution(LOGITS), outputs=lambda out: out.logits),
    ),
    "adjust it with inputs= and outputs=": (
        lambda: returning(LOGITS[None]),
        lambda: returning(LOGITS[None], outputs=lambda out: out[0]),
    ),
    "pass its first state as memory=": (
        lambda: returning(0, memory_span="run"),
        lambda: traced(agent=from_function(lambda memory, obs: (memory, 0), memory=0.0, memory_span="run")),
    ),
    "use Pool.of with a list": (
        lambda: je.Pool.stacked(Counter(bonus=np.zeros(2))),
        lambda: je.Pool.of([Counter(bonus=0.0)] * 2),
    ),
    "pool.replace(labels=None)": (
        lambda: labelled([1, 2]) + labelled(),
        lambda: labelled([1, 2]).replace(labels=None) + labelled(),
    ),
    "Rename them, or regroup": (
        lambda: je.Pool.of(PAIR, names=["a", "a"]),
        lambda: je.Pool.of(PAIR, names=["a", "a"], group=["x", "y"]),
    ),
    "Use names or group for text": (lambda: labelled(["a", "b"]), lambda: je.Pool.of(PAIR, group=["a", "b"])),
    "probabilities a seat": (
        lambda: traced(env=kuhn.KuhnPoker(), opponents=kuhn.opponent(np.zeros(3), np.zeros(3))),
        lambda: traced(env=kuhn.KuhnPoker(), opponents=je.Pool.stacked(kuhn.opponent(np.zeros(3), np.zeros(3)))),
    ),
    "Evaluate it on eval_pool()": (
        lambda: traced(env=point.train_pool()[0].env, agent=rotated_point.informed(), opponents=None),
        lambda: traced(env=rotated_point.eval_pool(), agent=rotated_point.informed(), opponents=None),
    ),
    "starts with predator(target_seat)": (lambda: pp.chaser(Constant()), lambda: pp.chaser((pp.predator(2),))),
    "result.with_axes('seed')": (
        lambda: stacked([result()] * 2).interval(),
        lambda: stacked([result()] * 2).with_axes("seed").interval(),
    ),
    "Use result.interval for it": (
        lambda: result(metrics={"each": RETURNS[..., None, None]}).table(["each"]),
        lambda: result(metrics={"each": RETURNS[..., None, None]}).interval("each"),
    ),
    "Put an array among its metrics": (
        lambda: je.compare(result(), result(), RETURNS),
        lambda: je.compare(result(metrics={"own": RETURNS}), result(metrics={"own": -RETURNS}), "own"),
    ),
    "give stats.bootstrap a tuple of their scores": (
        lambda: je.compare(result(), result_of(RETURNS[:, :2])),
        lambda: jax.eval_shape(
            lambda: stats.bootstrap(
                KEY,
                stats.probability_of_improvement,
                (result().scores(), result_of(RETURNS[:, :2]).scores()),
                num_replicates=9,
            )
        ),
    ),
    "Put runs first": (
        lambda: stats.probability_of_improvement(STAIRS.T, STAIRS[:3].T),
        lambda: stats.probability_of_improvement(STAIRS, STAIRS[:3]),
    ),
    "Pick from result.by_seat()": (
        lambda: jax.eval_shape(lambda one: fragments(one, {}), traced(seat="all", record=True)),
        lambda: jax.eval_shape(lambda one: fragments(one.by_seat()[1], {}), traced(seat="all", record=True)),
    ),
}


def gist(outcome):
    """Returns what shows that a call did what the user was after."""
    if isinstance(outcome, je.Result):
        return outcome.returns.shape, *(
            name for name in ("history", "trajectory") if getattr(outcome, name) is not None
        )
    if isinstance(outcome, je.Pool):
        return outcome.groups
    if isinstance(outcome, je.History):
        return int(outcome.num_finished)
    if isinstance(outcome, je.Comparison):
        return gist(outcome.difference)
    if isinstance(outcome, stats.Interval):
        return gist(outcome.estimate)
    if isinstance(outcome, jax.ShapeDtypeStruct):
        return outcome.shape
    return np.asarray(outcome).tolist() if isinstance(outcome, int | jax.Array) else type(outcome).__name__


# The gist of each call that takes the advice, where it is not one episode against each of the pair.
ONE_CASE, TWO_EPISODES, MANY_RUNS = ((1, 1, 1),), ((2, 1, 2),), ((2, 10**6, 1),)
GISTS = {
    "Map over it with vmap": ((2, 1, 1, 1),),
    "a static argument under jit": 4,
    "For self-play, pass 'self'": ONE_CASE,
    "Pass a pool of tasks as env": ONE_CASE,
    "Pass a list, a dict or a Pool": ONE_CASE,
    "Change one to match the other": TWO_EPISODES,
    "Pass a HistorySpec": ((2, 1, 1), "history"),
    "Add one before calling finish": 1,
    "keeps only what they have in common": ((2, 1, 1), "trajectory"),
    "pass record a function that keeps less": (*MANY_RUNS, "trajectory"),
    "Lower batch_size": MANY_RUNS,
    "use Pool.of with a list": ("", ""),
    "pool.replace(labels=None)": ("",) * 4,
    "Rename them, or regroup": ("x", "y"),
    "Use names or group for text": ("a", "b"),
    "probabilities a seat": ((3, 1, 1),),
    "Evaluate it on eval_pool()": ((len(rotated_point.eval_pool()), 1, 1),),
    "starts with predator(target_seat)": "Chaser",
    "result.with_axes('seed')": RETURNS.mean(),
    "Use result.interval for it": [[RETURNS.mean()]],
    "Put an array among its metrics": 2 * RETURNS.mean(),
    "give stats.bootstrap a tuple of their scores": (),
    "Put runs first": pytest.approx((0.5 + 1.5 + 2.5 + 3) / 12),  # The wins of each of four runs against three.
    "Pick from result.by_seat()": "Fragments",
}


@pytest.mark.slow
@pytest.mark.parametrize("advice", CASES)
def test_the_advice_works(advice):
    refused, advised = CASES[advice]
    with pytest.raises(je.Refusal) as caught:
        refused()
    assert advice in str(caught.value)
    assert gist(advised()) == GISTS.get(advice, ((2, 1, 1),))


def test_advice_about_files_and_checkpoints_works(tmp_path):
    late, counted = stacked([result()] * 2).with_axes("checkpoint"), result(metrics={"step_count_2": RETURNS})
    with pytest.raises(ValueError, match=r"result\.at_checkpoint\(index\)"):
        late.log(tmp_path / "log.jsonl", 0)
    late.at_checkpoint(1).log(tmp_path / "log.jsonl", 0)
    with pytest.raises(ValueError, match=r"result\.replace\(metrics="):
        je.report.save_marl_eval(tmp_path / "a.json", {"ours": counted})
    je.report.save_marl_eval(tmp_path / "a.json", {"ours": counted.replace(metrics={})})
    with pytest.raises(IsADirectoryError, match="a file in it"):
        result().save(tmp_path)
    result().save(tmp_path / "a.npz")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.npz", "log.jsonl"]


@pytest.mark.slow
def test_the_step_that_a_check_names_can_be_seen():
    class SometimesBlind(Counter):
        def reset(self, key):
            return jax.random.randint(key, (), -9, 1)

        def observe(self, state, seat):
            return jnp.where(state == -9, jnp.nan, 0)

    with pytest.raises(ValueError, match="record=True") as caught:
        testing.check_env(SometimesBlind(), num_runs=50)
    words = str(caught.value).replace(";", ",").replace("=", " ").replace(",", "").split()
    case, run, episode, step, runs, episodes = (
        int(words[words.index(word) + 1]) for word in ("case", "run", "episode", "step", "num_runs", "num_episodes")
    )
    shown = je.evaluate(KEY, SometimesBlind(), je.RandomAgent(), num_runs=runs, num_episodes=episodes, record=True)
    assert np.isnan(shown.trajectory.obs[0][case, run, episode, step])


class OwnError(Exception):
    pass


def fail(*arguments):
    raise OwnError("from the user's code")


def notes_of(**arguments):
    with pytest.raises(OwnError) as caught:
        traced(**arguments)
    return " ".join(caught.value.__notes__)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["init", "act", "finish", "summarize"])
def test_an_exception_from_a_policy_keeps_its_type_and_names_the_member(method):
    broken = type("Broken", (Counting,), {method: fail, "history_spec": SPEC})()
    notes = notes_of(opponents={"sound": Counting(), "faulty": broken}, env=Lopsided())
    assert f"Broken.{method}" in notes
    assert "the member 'faulty' of opponents, in seat 1" in notes
    assert {"init": "", "summarize": "obs=float32[4, 2]"}.get(method, "obs float32[2], memory int32[]") in notes


@pytest.mark.slow
@pytest.mark.parametrize("method", ["reset", "step", "observe", "to_move", "legal_actions", "next_episode"])
def test_an_exception_from_a_game_keeps_its_type_and_names_the_task(method):
    notes = notes_of(env={"sound": Echo(), "faulty": type("Broken", (Echo,), {method: fail})()})
    assert f"Broken.{method}" in notes
    assert "the member 'faulty' of env" in notes
    assert ("state int32[]" in notes) == (method != "reset")
