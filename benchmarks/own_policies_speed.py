"""Users' own work against the loops that they would write: uneven episodes, and a policy with a large cache."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from timing import installed, print_machine, race, record, report_rates, require_close

import jaxeval as je
from jaxeval.adapters import from_gymnax, from_linen

KEY = jax.random.key(0)
NUM_RUNS, NUM_EPISODES = 1024, 32
NUM_GAMES, HORIZON, WIDTH, HEADS, LAYERS, NUM_ACTIONS = 256, 64, 64, 4, 2, 4


class Moody(je.Agent):
    """Balances the pole in a share of its episodes, and pushes at random in the others."""

    share: float

    def init(self, key):
        return jax.random.uniform(key) < self.share

    def choose(self, key, balances, obs):
        return jnp.where(balances, obs @ jnp.array([0.02, 0.05, 1, 0.3]) > 0, jax.random.bernoulli(key)).astype(int)

    def act(self, key, memory, timestep):
        return je.Decision(self.choose(key, memory, timestep.obs)), memory


def auto_resetting_loop(env, agent, num_lanes):
    """Each lane plays its quota of episodes, so that short ones get no extra weight. It hashes each key only once."""
    game, params, quota = env.game, env.params, NUM_RUNS * NUM_EPISODES // num_lanes

    def begin(reset_key, mood_key):
        return *game.reset_env(reset_key, params), agent.init(mood_key) if agent.share else False, 0.0

    def step(keys, lane, count, returns):
        obs, state, mood, total = lane
        obs, state, reward, done, _ = game.step_env(keys[0], state, agent.choose(keys[0], mood, obs), params)
        done |= state.time >= params.max_steps_in_episode  # From gymnax 1.1 on, the flag leaves out the limit.
        returns = returns.at[jnp.where(done, count, quota)].set(total + reward, mode="drop")
        lane = jax.tree.map(functools.partial(jnp.where, done), begin(*keys[1:]), (obs, state, mood, total + reward))
        return lane, count + done, returns

    @jax.jit
    def play(key):
        def step_all(carry):
            keys = jax.random.split(jax.random.fold_in(key, carry[0]), (3, num_lanes))
            return carry[0] + 1, *jax.vmap(step)(tuple(keys), *carry[1:])

        lanes = jax.vmap(begin)(*jax.random.split(jax.random.fold_in(key, 0), (2, num_lanes)))
        start = 1, lanes, jnp.zeros(num_lanes, int), jnp.zeros((num_lanes, quota))
        return jax.lax.while_loop(lambda carry: carry[2].min() < quota, step_all, start)[3]

    return play


def cartpole(title, share):
    """A return is the number of steps, so the work is what the returns add up to."""
    env, agent = from_gymnax("CartPole-v1"), Moody(share)
    ours = agent if share else je.RandomAgent()
    contenders = {"jaxeval": lambda: je.evaluate(KEY, env, ours, num_runs=NUM_RUNS, num_episodes=NUM_EPISODES).returns}
    for lanes in (128, 1024):
        contenders[f"by hand, {lanes} lanes"] = functools.partial(auto_resetting_loop(env, agent, lanes), KEY)
    timings = race(contenders, rounds=7)
    got = np.asarray(timings["jaxeval"].output)
    for name, timing in timings.items():
        require_close(name, timing.output.mean(), got.mean(), 4 * got.std() * (2 / got.size) ** 0.5)
    report_rates(title, timings, {name: float(timing.output.sum()) for name, timing in timings.items()}, "steps")


def cartpole_with_a_few_long_episodes():
    cartpole("CartPole, 2 episodes in 100 long", 0.02)


def cartpole_at_random():
    cartpole("CartPole, random policy", 0.0)


class Transformer(nn.Module):
    """Attends to its own past, which it keeps as keys and values `[step, head, feature]` for each layer."""

    @nn.compact
    def __call__(self, memory, obs):
        (time, caches), x, written = memory, nn.Dense(WIDTH)(obs), []
        for keys, values in caches:
            query, key, value = nn.Dense(3 * WIDTH)(nn.LayerNorm()(x)).reshape(3, HEADS, -1)
            keys, values = keys.at[time].set(key), values.at[time].set(value)
            weights = nn.softmax(jnp.einsum("hf,thf->ht", query, keys), where=jnp.arange(HORIZON) <= time)
            x = x + nn.Dense(WIDTH)(jnp.einsum("ht,thf->hf", weights, values).ravel())
            x = x + nn.Dense(WIDTH)(nn.relu(nn.Dense(2 * WIDTH)(nn.LayerNorm()(x))))
            written.append((keys, values))
        return (time + 1, written), nn.Dense(NUM_ACTIONS)(x)


class Recall(je.Env):
    """Pays for naming the cue that is shown. About a fifth of the episodes end early, so lengths are uneven."""

    num_players, max_steps = 1, HORIZON

    def reset(self, key):
        return jax.random.randint(key, (), 0, NUM_ACTIONS)

    def step(self, key, state, actions):
        draw = jax.random.bits(key)
        return (draw % NUM_ACTIONS).astype(int), je.Outcome((actions[0] == state)[None], draw < 2**32 // 256)

    def observe(self, state, seat):
        return jax.nn.one_hot(state, NUM_ACTIONS)

    def action_space(self, seat):
        return je.Discrete(NUM_ACTIONS)


def transformer_with_a_cache():
    env, network, cache = Recall(), Transformer(), jnp.zeros((HORIZON, HEADS, WIDTH // HEADS))
    blank = jnp.int32(0), [(cache, cache)] * LAYERS
    params = network.init(KEY, blank, jnp.zeros(NUM_ACTIONS))

    def ours(key, params):
        return je.evaluate(key, env, from_linen(network, params, memory=blank), num_runs=NUM_GAMES).returns

    @jax.jit
    def by_hand(key, params):
        def step(carry, keys):
            state, memory, alive, total = carry
            memory, logits = network.apply(params, memory, env.observe(state, 0))
            state, outcome = env.step(keys[0], state, (jax.random.categorical(keys[1], logits),))
            return (state, memory, alive & ~outcome.terminated, total + alive * outcome.reward[0]), None

        def episode(key):
            return jax.lax.scan(step, (env.reset(key), blank, True, 0), jax.random.split(key, (HORIZON, 2)))[0][3]

        return jax.vmap(episode)(jax.random.split(key, NUM_GAMES))

    timings = race({"jaxeval": lambda: ours(KEY, params), "by hand": lambda: by_hand(KEY, params)}, rounds=5)
    got, expected = (np.asarray(timing.output) for timing in timings.values())
    require_close("the transformer", got.mean(), expected.mean(), 4 * expected.std() * (2 / NUM_GAMES) ** 0.5)
    report_rates("A transformer with its cache", timings, dict.fromkeys(timings, NUM_GAMES), "episodes")
    ours_bytes, hand_bytes = (
        jax.jit(play).lower(KEY, params).compile().memory_analysis().temp_size_in_bytes for play in (ours, by_hand)
    )
    print(f"  working memory: {ours_bytes / hand_bytes:.2f} times the hand loop's")
    record("A transformer with its cache: working memory", times_the_peer=ours_bytes / hand_bytes)


if __name__ == "__main__":
    print_machine()
    if installed("gymnax"):
        cartpole_with_a_few_long_episodes()
        cartpole_at_random()
    transformer_with_a_cache()
