"""JAX's optional checks report faults in the user's code, and only those."""

import contextlib
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxeval as je
from jaxeval import baselines, diagnostics, wrappers
from jaxeval.adapters import Gaussian, from_function, from_gymnax, from_jaxmarl, from_pgx, from_xminigrid
from jaxeval.envs import kuhn, overcooked, po_overcooked, point, predator_prey, rotated_point
from jaxeval.envs.visits import VisitBonus, visit_statistics
from jaxeval.trajectory import View, ViewBuffer, fragments, gae
from tests.fakes import Constant, Counter
from tests.support import KEY

CHECKS = {
    "nans": lambda: jax.debug_nans(True),
    "ranks": lambda: jax.numpy_rank_promotion("raise"),
    "dtypes": lambda: jax.numpy_dtype_promotion("strict"),
    "keys": lambda: jax.debug_key_reuse(True),
}


@contextlib.contextmanager
def all_checks():
    with contextlib.ExitStack() as stack:
        for check in CHECKS.values():
            stack.enter_context(check())
        yield


class Subclassed(kuhn.KuhnPoker):
    """The user's class, which runs jaxeval's code."""


def play(key=KEY, num_runs=3):
    reader = from_function(lambda t: jnp.where(t.history.valid.any(), t.obs[:2], 0.0), inputs=lambda t: t, epsilon=0.1)
    options = {"history": je.HistorySpec(2), "num_episodes": 2, "num_runs": num_runs}
    return je.evaluate(key, Subclassed(), reader, [kuhn.nash(), je.RandomAgent()], **options)


@pytest.mark.slow
def test_sound_code_passes_them_all():
    expected = play()
    with all_checks():
        result = play()
        assert str(result) == str(expected)
        assert "difference" in str(je.compare(result, expected))
        jax.eval_shape(jax.jit(lambda key: play(key).interval().estimate), KEY)
        assert "no interval" in str(je.evaluate(KEY, Counter(bonus=0), Constant()))
        scores = np.arange(12.0).reshape(4, 3)
        assert je.stats.bootstrap(KEY, je.stats.iqm, scores, num_replicates=10).estimate == 5.5
        assert np.isnan(np.asarray(je.stats.mean_interval(scores[:1]).low)).all()
        assert np.argmax(je.ratings.bradley_terry([[0, 3], [1, 0]]).elo) == 0


@pytest.mark.parametrize(
    ("check", "policy", "message"),
    [
        ("ranks", lambda key, obs: (jnp.ones((2, 100)) + jnp.ones(100))[0], "rank_promotion"),
        ("dtypes", lambda key, obs: jnp.ones(100) + jnp.arange(100), "dtype promotion"),
        ("keys", lambda key, obs: jax.random.normal(key, (100,)) + jax.random.normal(key, (100,)), "consumed"),
    ],
)
def test_a_fault_of_the_user_is_reported(check, policy, message):
    with CHECKS[check](), pytest.raises(Exception, match=message):
        je.evaluate(KEY, Counter(bonus=0), from_function(policy, takes_key=True))


@pytest.mark.slow
@pytest.mark.parametrize("progress", [False, True], ids=["one program", "in pieces"])
def test_nan_is_reported_however_the_job_is_played(progress):
    with CHECKS["nans"](), pytest.raises(FloatingPointError, match="return is NaN in case 'bad', run 0, episode 0"):
        je.evaluate(KEY, {"good": Counter(), "bad": Counter(bonus=np.nan)}, Constant(), progress=progress)


class Brought(je.Env):
    """Shows, pays and counts in a dtype that a user may bring. It passes the checks itself."""

    space: Any = je.Discrete(3)
    dtype: Any = struct.field(pytree_node=False, default=np.float32)
    num_players, max_steps = 1, 3

    def reset(self, key):
        return jnp.int32(0)

    def step(self, key, state, actions):
        reward = jnp.ones(1, self.dtype)
        return state + 1, je.Outcome(reward, state >= 2, metrics={"paid": reward[0]})

    def observe(self, state, seat):
        return {"own": jnp.ones((2, 3), self.dtype), "half": jnp.ones((2, 3), jnp.float16)}

    def action_space(self, seat):
        return self.space


class Masked(Brought):
    def legal_actions(self, state, seat):
        return jnp.arange(6).reshape(2, 3) > state


class Remembering(je.Agent):
    """Reads all that a history and a buffer of views offer."""

    history_spec = je.HistorySpec(2, "drop_oldest", drop_ratio=0.5)

    def act(self, key, memory, timestep):
        history, views = timestep.history, {"seen": View("obs", "-1:0"), "paid": View("rewards", -1)}
        history = history.add(jax.tree.map(lambda leaf: leaf[0], history.current()[0]))
        history = history.finish(1, summary=history.summary_total).summarized(self.summarize).in_order()
        seen = ViewBuffer.empty(views, obs=timestep.obs).observe(timestep)[1]
        return je.Decision(0, {"done": history.done, "valid": history.valid, **seen}), memory

    def summarize(self, records, valid):
        return records.obs["own"][0], valid.any()


def fresh():
    """Returns a key that nothing has drawn from."""
    return jax.random.key(0)


def giving(output, **options):
    return from_function(lambda obs: output(), **options)


def kuhn_poker():
    pure = kuhn.Strategy(np.ones(6, int), np.zeros(6, int))
    for agent in (kuhn.BayesianAgent(), kuhn.BayesianAgent(thompson=True), pure):
        yield kuhn.KuhnPoker(), agent, kuhn.eval_pool()


def kitchens():
    greedy, cook = overcooked.GreedyHuman, overcooked.Cook
    features = overcooked.Overcooked.from_layout("cramped_room", observation="features", rnd_obj_prob_thresh=0.5)
    players = overcooked.mixture([greedy(2, 0.5), overcooked.random_player(), overcooked.still()])
    yield overcooked.Overcooked.mix([features] * 2), players, overcooked.eval_pool()
    orders = {"generate_all_orders": {"n": 2}, "generate_bonus_orders": {"unique": False}}
    drawn = overcooked.generate((5, 4), schedule=lambda index: {"prop_feats": index % 2}, **orders)
    yield drawn, greedy(), [cook(*[number] * 4, 1, 0, 0) for number in (0, 1)]


def divided_kitchen():
    pool = po_overcooked.eval_pool()
    yield po_overcooked.POOvercooked(VisitBonus(1)), po_overcooked.cook(pool), pool


def hunts():
    pool, peers = predator_prey.eval_pool(), (predator_prey.fleeing_prey(0), predator_prey.prey(1))
    yield predator_prey.PredatorPrey(), predator_prey.chaser(pool), pool
    games = [
        predator_prey.PredatorPrey(50, size, size, collide=True, shuffle=True, visit_bonus=VisitBonus(size))
        for size in (1, 2)
    ]
    yield games, predator_prey.lookout(), (predator_prey.compass_predator(1), *peers)


def points():
    yield point.train_pool(), je.RandomAgent()
    yield [point.Point((1, size), size, size) for size in (1, 2)], je.RandomAgent()
    yield rotated_point.eval_pool(), rotated_point.informed()
    yield [rotated_point.RotatedPoint(angle, 0) for angle in (0, 1)], rotated_point.blind()


def wrapped():
    for dtype in (bool, np.uint8, np.int32, jnp.bfloat16):
        game = wrappers.observation_noise(Brought(dtype=dtype), [0, 1, 2])
        yield wrappers.random_openings(wrappers.action_delay(game, 1), 1), Remembering()
    game = wrappers.action_noise(Brought({"box": je.Box(np.zeros(3, int), 2, (2, 3)), "one": je.Discrete(2)}), 1)
    yield wrappers.measured(wrappers.action_noise(Brought(je.Box(0, 1, (2, 3))), [0, 1, 2]), last=max_of), RANDOM
    yield wrappers.lenient(wrappers.sticky_actions(wrappers.random_actions(game, 1), 0.5)), RANDOM


def max_of(state, actions, after):
    return actions[0].max()


def policies():
    for dtype in (bool, np.uint8, np.float16, jnp.bfloat16):
        yield Brought(), giving(lambda dtype=dtype: jnp.ones(3, dtype))
    yield Brought(je.Discrete(30)), giving(lambda: jnp.ones(30), epsilon=1)
    yield Brought(), giving(lambda: jnp.uint8(1))
    for game in (Brought(je.MultiDiscrete((2, 3))), Masked(je.MultiDiscrete((2, 3)))):
        yield game, giving(lambda: (jnp.ones(2, jnp.float16), jnp.ones(3)), epsilon=0.5)
        yield game, giving(lambda: jnp.ones(6))
    for dtype in (np.int32, float):
        box = Brought(je.Box(np.zeros(3, np.uint8), 2, (2, 3), dtype))
        yield box, RANDOM
        yield box, giving(lambda: Gaussian(jnp.ones((2, 3), jnp.bfloat16), jnp.ones(3, jnp.float16)), rescale=True)
        yield box, giving(lambda: jnp.ones((2, 3), np.int8), rescale=True)


def distributions():
    yield Brought(), giving(lambda: distrax.Transformed(distrax.Categorical(jnp.ones(2)), distrax.Shift(1.0)))
    yield Brought(je.Box(-1, 1, ())), giving(lambda: distrax.Transformed(distrax.Normal(0.0, 1.0), distrax.Tanh()))


def libraries():
    yield wrappers.random_openings(from_gymnax("CartPole-v1", gravity=5), 1), RANDOM
    yield from_pgx("tic_tac_toe"), RANDOM, RANDOM
    yield from_jaxmarl("MPE_simple_v3"), RANDOM
    yield wrappers.random_openings(from_xminigrid("MiniGrid-DoorKey-5x5"), 1), RANDOM  # The library reuses a key.


def pretrained():
    for name in ("kuhn-generalist", "kuhn-pace", "kuhn-recurrent"):
        yield kuhn.KuhnPoker(), baselines.pretrained(name), kuhn.eval_pool()
    yield point.train_pool(), baselines.pretrained("point-embedding")
    yield predator_prey.PredatorPrey(), baselines.pretrained("predator-prey-pace"), predator_prey.eval_pool()


RANDOM = je.RandomAgent()
PAIRINGS = [
    kuhn_poker,
    kitchens,
    divided_kitchen,
    hunts,
    points,
    wrapped,
    policies,
    distributions,
    libraries,
    pretrained,
]


def trained(key, kind, env, opponents, **fields):
    ppo = baselines.PPO(1, num_episodes=1, num_runs=2, num_epochs=1, num_minibatches=1, bonus=1)
    return baselines.train(key, env, kind.create(fresh(), env, widths=(), **fields), opponents, ppo)


def pace_update(key):
    return trained(key, baselines.PaceAgent, kuhn.KuhnPoker(), kuhn.eval_pool(), identity_sizes=(10,))


def recurrent_update(key):
    return trained(key, baselines.RecurrentGeneralist, kuhn.KuhnPoker(), kuhn.eval_pool())


def embedding_update(key):
    return trained(key, baselines.EmbeddingAgent, point.train_pool(), None)


def batches(key):
    result = je.evaluate(key, kuhn.KuhnPoker(), kuhn.nash(), kuhn.nash(), num_runs=2, num_episodes=3, record=True)
    views, found = {"seen": View("obs", "-1:0"), "next": View("rewards", 1)}, []
    for whole in (False, True):
        batch = fragments(result, views, length=4, whole_episodes=whole, policies={"both": [0, 1]}).batches["both"]
        found += [batch.with_columns(more=batch.valid).sequences(2).columns(), batch.every(2).of_seat(1)["obs"]]
    return found


def figures(key):
    logits, valid = jax.random.normal(key, (2, 3, 4, 5), jnp.bfloat16), jnp.ones((2, 3, 4), bool)
    given, whole = (logits, np.arange(2), valid), jnp.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    return (
        diagnostics.identification_accuracy(*given),
        diagnostics.identification_loss(*given),
        diagnostics.identification_bonus(*given, mode="max_diff").added_to(whole, 1),
        diagnostics.explained_variance(whole, logits[..., 0]),
        diagnostics.rrse(whole, logits[..., 0]),
        diagnostics.inference_windows(valid, 2, lengths=np.uint8([1, 3])),
        gae(whole, logits[..., 0], discount=np.int32(1), gae_lambda=1),
        visit_statistics(whole, 2),
        predator_prey.shuffled_labels(predator_prey.eval_pool().labels, np.arange(3)),
        kuhn.exploitability(kuhn.eval_pool()),
        kuhn.best_fixed(kuhn.eval_pool()),
    )


def ratings(key):
    wins = jax.random.randint(key, (3, 3), 0, 9)
    rate = je.ratings
    by_table = (rate.bradley_terry, rate.nash_averaging, rate.maximal_lotteries, rate.population_scores)
    return [one(wins) for one in by_table], rate.alpha_rank(wins, alpha=1), rate.alpha_rank(wins, wins, alpha=1)


FUNCTIONS = [pace_update, recurrent_update, embedding_update, batches, figures, ratings]


@pytest.mark.slow
@pytest.mark.parametrize("pairings", PAIRINGS)
def test_games_and_players_pass_them_all(pairings):
    with all_checks():
        for pairing in pairings():
            je.prepare(fresh(), *pairing)


@pytest.mark.slow
@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions_pass_them_all(function):
    with all_checks():
        jax.eval_shape(function, KEY)
