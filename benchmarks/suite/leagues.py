"""A mixed league beside a hand loop, what duplicate play saves, one more agent, and a league of a thousand."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from experiments.common import OneStep

import jaxeval as je
from jaxeval.adapters import from_function, from_linen, from_pgx
from suite.networks import mlp_for
from suite.rows import LEAGUES, LOOPS, Race, row
from suite.scale import peak_host_bytes
from suite.timing import nothing_compiled, require_close, seconds

NUM_NETWORKS, NUM_RUNS = 12, 100


def mixed_league(play):
    """12 MLPs and a random agent. By hand, the random agent is one more MLP, with weights of 0.

    `play` takes a key, the game and the agents, and returns the `[row, column]` mean returns over both seats.
    """
    key, env = jax.random.key(0), from_pgx("tic_tac_toe")
    network, weights = mlp_for(env, NUM_NETWORKS)
    agents = {f"v{index}": agent for index, agent in enumerate(je.Pool.stacked(from_linen(network, weights)))}
    agents["random"] = je.RandomAgent()
    with_random = jax.tree.map(lambda leaf: jnp.concatenate([leaf, 0 * leaf[:1]]), weights)

    def game(first, second, key):
        start = env.game.init(key)

        def move(state, key):
            logits = [network.apply(own, state.observation) for own in (first, second)]
            logits = jnp.where(state.current_player == start.current_player, *logits)
            action = jax.random.categorical(key, jnp.where(state.legal_action_mask, logits, -jnp.inf))
            state = env.game.step(state, action)
            return state, state.rewards[start.current_player]

        return jax.lax.scan(move, start, jax.random.split(key, env.max_steps))[1].sum()

    @jax.jit
    def by_hand(key, weights):
        """Each ordered pair plays once, which gives the returns of both seats."""
        keys = jax.random.split(key, (len(agents), len(agents), 2 * NUM_RUNS))
        runs = jax.vmap(game, (None, None, 0))
        return jax.vmap(jax.vmap(runs, (None, 0, 0)), (0, None, 0))(weights, weights, keys)

    def check(ours, theirs):
        first = np.mean(theirs, -1)
        errors = (np.asarray(ours) - (first - first.T) / 2)[~np.eye(len(agents), dtype=bool)]
        require_close("The largest gap of a pair", abs(errors).max(), 0, 4 * (1 / NUM_RUNS) ** 0.5)
        require_close("The spread of the gaps", errors.std(), 0, (1 / NUM_RUNS) ** 0.5)

    return Race(lambda: play(key, env, agents), [lambda: by_hand(key, with_random)], check)


@row(LOOPS, "`cross_play` of 12 MLPs and a random agent, in both seats", peer="a `vmap` over pairs", needs=("pgx",))
def mixed_cross_play():
    def play(key, env, agents):
        returns = je.cross_play(key, env, agents, agents, num_runs=NUM_RUNS, seat="all").result.returns
        return np.asarray(returns).reshape(2, len(agents), len(agents), -1).mean((0, 3))

    return mixed_league(play)


@row(LOOPS, "`league` of the same agents", peer="a `vmap` over pairs", needs=("pgx",))
def mixed_in_duplicate():
    return mixed_league(lambda key, env, agents: je.league(key, env, agents, num_runs=2 * NUM_RUNS).matrix().estimate)


def checkpoints(env, count):
    """Returns MLPs whose weights drift, as those of one training run do."""
    (network, params), random, agents = mlp_for(env), np.random.default_rng(0), {}
    params, spread = jax.device_get(params), 0.15 / count**0.5
    for index in range(count):
        params = jax.tree.map(lambda leaf: leaf + np.float32(random.normal(0, spread, leaf.shape)), params)
        agents[f"v{index}"] = from_linen(network, params)
    return agents


def duplicate(name):
    """Both play as many games, and the games needed go by the square of an interval's width."""
    key, env = jax.random.key(0), from_pgx(name)
    agents, is_other = checkpoints(env, 6), ~np.eye(6, dtype=bool)
    ours = je.league(key, env, agents, num_runs=4000).matrix()
    returns = np.reshape(je.cross_play(key, env, agents, agents, num_runs=4000).result.returns, (6, 6, -1))
    theirs = je.stats.mean_interval(np.moveaxis(returns - returns.swapaxes(0, 1), -1, 0) / 2)
    widths = [np.asarray(one.high - one.low)[is_other] for one in (ours, theirs)]
    gaps = abs(ours.estimate - theirs.estimate)[is_other] / np.hypot(*widths)
    require_close("The largest gap, in widths,", gaps.max(), 0, 1)
    are_neighbours = abs(np.subtract(*np.nonzero(is_other))) == 1
    shares = (np.mean(widths[0][pairs] ** 2) / np.mean(widths[1][pairs] ** 2) for pairs in (..., are_neighbours))
    return "{:.2f} and {:.2f}".format(*shares)


row(
    LEAGUES,
    "Games that duplicate play needs in Kuhn poker, over those of `cross_play`: all pairs, and neighbours",
    needs=("pgx",),
)(functools.partial(duplicate, "kuhn_poker"))
row(LEAGUES, "The same in Leduc poker", needs=("pgx",))(functools.partial(duplicate, "leduc_holdem"))


@row(LEAGUES, "100 agents at connect four, and one more, for which nothing compiles", needs=("pgx",))
def growing():
    key, env = jax.random.key(0), from_pgx("connect_four")
    agents = checkpoints(env, 101)
    first, earlier = seconds(lambda: je.league(key, env, dict(list(agents.items())[:100]), num_runs=20))
    with nothing_compiled():
        second, grown = seconds(lambda: je.league(key, env, agents, num_runs=20, earlier=earlier))
    require_close("The number of new games", grown.result.returns.size - earlier.result.returns.size, 100 * 2 * 20, 0)
    return f"{first:.1f} s and {second:.1f} s"


@row(LEAGUES, "1,000 agents with 16 opponents each: playing, rating with intervals, and peak memory", needs=("pgx",))
def thousand():
    key, env = jax.random.key(0), from_pgx("connect_four")
    agents = checkpoints(env, 1000)
    playing, played = seconds(lambda: je.league(key, env, agents, num_runs=20, opponents_each=16))
    rating, board = seconds(lambda: played.ratings(anchor="v0"))
    require_close("The number of intervals", np.sum(board.rating.high > board.rating.low), 999, 0)
    return f"{playing:.0f} s, {rating:.0f} s and {peak_host_bytes() / 1e9:.1f} GB"


@row(LEAGUES, "10,000 agents with 4 opponents each: playing, rating and printing, and peak memory")
def ten_thousand():
    elo = np.linspace(0, 10_000, 10_000, dtype=np.float32)
    agents = je.Pool.stacked(from_function(lambda own, obs: own[None], elo))
    playing, played = seconds(lambda: je.league(jax.random.key(0), ByElo(), agents, num_runs=20, opponents_each=4))

    def rated_and_printed():
        board = played.ratings(anchor="0")
        return board.rating, str(board) + str(played)

    rating, (found, _) = seconds(rated_and_printed)
    require_close("The last rating", found.estimate[-1], elo[-1], 0.05 * elo[-1])
    return f"{playing:.0f} s, {rating:.0f} s and {peak_host_bytes() / 1e9:.1f} GB"


class ByElo(OneStep):
    """Each player names its true rating."""

    def pay(self, key, actions):
        chance = 1 / (1 + 10 ** ((actions[1][0] - actions[0][0]) / 400))
        return jnp.where(jax.random.uniform(key) < chance, 1.0, -1.0) * jnp.array([1, -1])

    def action_space(self, seat):
        return je.Box(0, 10_000, (1,))


class Table(je.Env):
    """Pays the `[agent, agent]` margin, with noise."""

    margins: jax.Array
    num_players = 2
    max_steps = 1

    def reset(self, key):
        return 0

    def step(self, key, state, actions):
        margin = self.margins[actions] + jax.random.normal(key)
        return state, je.Outcome(jax.numpy.stack([margin, -margin]), True)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return je.Discrete(len(self.margins))


@row(LEAGUES, "Nash averaging with intervals for 1,000 agents and 20 runs: agents that keep improving, and equal ones")
def thousand_by_nash():
    pool, times = je.Pool.stacked(from_function(lambda own, obs: own, np.arange(1000))), []
    for skills in (1 - np.exp(-np.arange(1000) / 200), np.zeros(1000)):
        played = je.cross_play(jax.random.key(0), Table(skills[:, None] - skills), pool, pool, num_runs=20)
        spent, board = seconds(functools.partial(played.ratings, "nash_averaging"))
        truth = skills - skills.max()
        require_close(
            "The share that covers", np.mean((board.rating.low <= truth) & (truth <= board.rating.high)), 1, 0.07
        )
        times.append(spent)
    return "{:.0f} s and {:.0f} s".format(*times)
