"""The intervals and the possible ranks of leaderboards, and the gap to self-play. A size is the number of runs."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxeval as je
from experiments.common import Case, Named, OneStep, Trial, ends, keys_from, student
from jaxeval import ratings

COUNT, REPLICATES, EPISODES = 300, 200, 10
ELO = np.array([-150.0, 180, -90, 60])
PLAYERS = je.Pool.stacked(Named(np.arange(len(ELO))))


class Duel(OneStep):
    """`chances[first, second]` says how often the first player wins a game that is decisive."""

    chances: jax.Array
    decisive: float = 1.0
    return_bounds = (-1, 1)

    def pay(self, key, actions):
        luck = jax.random.uniform(key) / self.decisive
        return jnp.where(luck < self.chances[actions], 1.0, -1.0) * (luck < 1) * jnp.array([1, -1])


class Shared(OneStep):
    """Both earn `means[first, second]` and noise."""

    means: jax.Array
    noise: float = 1.0

    def pay(self, key, actions):
        return jnp.full(2, self.means[actions] + self.noise * jax.random.normal(key))


def chances_of(elo):
    return 1 / (1 + 10 ** ((elo - elo[:, None]) / 400))


def boards_of(random, size, count, elo, method, **settings):
    env, sizes = Duel(np.float32(chances_of(elo))), {"num_runs": size, "num_episodes": EPISODES}
    leagues = (je.cross_play(key, env, PLAYERS, PLAYERS, **sizes) for key in keys_from(random, count))
    return [played.ratings(method, num_replicates=REPLICATES, **settings) for played in leagues]


def of_method(method, elo, truth, **settings):
    """`truth` maps the expected payoffs to the true ratings."""

    def simulate(random, size, count):
        boards = boards_of(random, size, count, elo, method, **settings)
        return Trial(ends([board.rating for board in boards]), np.asarray(truth(2 * chances_of(elo) - 1)))

    return simulate


def possible_ranks(random, size, count):
    boards = boards_of(random, size, count, ELO / 10, "bradley_terry")
    ranks = [(board.best_rank, board.worst_rank, board.rank) for board in boards]
    return Trial(np.swapaxes(ranks, 0, 1), np.array([4, 1, 3, 2]))


def anchored(num_agents, opponents_each):
    """The agents rise by 600 points in all. The first is the anchor."""

    def simulate(random, size, count):
        elo, pool = np.linspace(0, 600, num_agents), je.Pool.stacked(Named(np.arange(num_agents)))
        env, options = Duel(np.float32(chances_of(elo))), {"num_runs": size, "opponents_each": opponents_each}
        leagues = (je.league(key, env, pool, **options) for key in keys_from(random, count))
        found = ends([played.ratings(anchor="0", num_replicates=REPLICATES).rating for played in leagues])
        return Trial(np.array(found)[..., 1:], elo[1:])

    return simulate


def gap(random, size, count):
    """Here a size is the number of members. Each is good or bad with all others, and gains 1 with itself."""
    pool, found, peer = je.Pool.stacked(Named(np.arange(size))), [], []
    for key in keys_from(random, count):
        skills = random.normal(size=size)
        means = skills + skills[:, None] + np.eye(size) + random.normal(0, 0.5, (size, size))
        played = je.cross_play(key, Shared(np.float32(means)), pool, pool, num_runs=4)
        found.append(played.gap().cross_play)
        peer.append(student(np.mean(played.result.returns, (1, 2)).reshape(size, size)[~np.eye(size, dtype=bool)]))
    return Trial(ends(found), 0, np.transpose(peer))


def conventions(random, size, count):
    """A size is members by conventions. Each member settles on one, and a pair that agrees earns 1."""
    pool, found = je.Pool.stacked(Named(np.arange(size[0]))), []
    for key in keys_from(random, count):
        chosen = random.integers(size[1], size=size[0])
        env = Shared(np.float32(chosen == chosen[:, None]), noise=0.01)
        found.append(je.cross_play(key, env, pool, pool, num_runs=4).gap().cross_play)
    return Trial(ends(found), 1 / size[1])


def drawish(random, size, count):
    """Of the games of two agents, 97% are drawn. The second wins all others."""
    env, pool = Duel(np.float32([[0.5, 0], [1, 0.5]]), decisive=0.03), PLAYERS[:2]
    leagues = (je.league(key, env, pool, num_runs=size) for key in keys_from(random, count))
    boards = [played.ratings("bradley_terry", anchor="0", num_replicates=REPLICATES) for played in leagues]
    return Trial(np.array(ends([board.rating for board in boards]))[..., 1], 400 * np.log10(0.515 / 0.485))


SIZES, EQUAL = (4, 50), 0 * ELO
CASES = [
    Case("Elo", SIZES, of_method("bradley_terry", ELO, lambda payoffs: ELO), COUNT),
    Case("Elo, with gaps of 500", SIZES, of_method("bradley_terry", 4 * ELO, lambda payoffs: 4 * ELO), COUNT),
    Case("Elo from an anchor, in duplicate", (20, 100), anchored(4, None), COUNT),
    Case("The same for 100 agents with 8 opponents each", (20,), anchored(100, 8), 200),
    Case("Elo from an anchor, with 3% decisive games", (20, 100), drawish, COUNT),
    Case("Possible ranks of close agents", SIZES, possible_ranks, COUNT),
    Case("Nash averaging", SIZES, of_method("nash_averaging", ELO, lambda payoffs: payoffs[:, 1]), COUNT),
    Case("Nash averaging of equal agents", SIZES, of_method("nash_averaging", EQUAL, lambda payoffs: 0), COUNT),
    Case(
        "Alpha-Rank",
        SIZES,
        of_method("alpha_rank", ELO / 3, lambda payoffs: ratings.alpha_rank(payoffs, alpha=0.2), alpha=0.2),
        COUNT,
    ),
    Case("Maximal lotteries", SIZES, of_method("maximal_lotteries", ELO / 3, lambda payoffs: ELO == 180), COUNT),
    Case("Population scores of equal agents", SIZES, of_method("population_scores", EQUAL, lambda payoffs: 0), COUNT),
    Case("Mean return", SIZES, of_method("mean_return", ELO, lambda payoffs: payoffs.sum(1) / 3), COUNT),
    Case("Cross-play among the members of a pool", (3, 8), gap, 500),
    Case("The same where they settle on conventions", ((4, 6), (5, 10)), conventions, 500),
    Case("The same with two conventions", ((4, 2),), conventions, 500, target=0.85),
]
