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


def chances_of(elo, bonus_of_the_first=0):
    return 1 / (1 + 10 ** ((elo - elo[:, None] - bonus_of_the_first) / 400))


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


def against_an_anchor(chances_and_truth, method=None, **options):
    """`chances_and_truth(random)` gives the game's table, and the ratings of all but the first agent, the anchor."""

    def simulate(random, size, count):
        found, truths = [], []
        for key in keys_from(random, count):
            chances, truth = chances_and_truth(random)
            pool = je.Pool.stacked(Named(np.arange(len(chances))))
            played = je.league(key, Duel(np.float32(chances)), pool, num_runs=size, **options)
            found.append(played.ratings(method, anchor="0", num_replicates=REPLICATES).rating)
            truths.append(truth)
        return Trial(np.array(ends(found))[..., 1:], np.array(truths))

    return simulate


def better_seat(random):
    return chances_of(ELO, 195), ELO[1:] - ELO[0]


def own_strengths(random):
    """Each pair departs from the ratings by 80 points, at random."""
    elo, departures = np.linspace(0, 400, 8), np.triu(random.normal(0, 80, (8, 8)), 1)
    return chances_of(elo, departures - departures.T), elo[1:]


def beating_ancestors(random):
    """Each checkpoint leads the one before by 90, but gains only 26 on the anchor. The truth is its lead over that."""
    leads, own = np.subtract.outer(90.0 * np.arange(8), 90.0 * np.arange(8)), np.linspace(-250, -95, 7)
    leads[1:, 0], leads[0, 1:] = own, -own
    return chances_of(np.zeros(8), leads), own


def even_margins(random):
    skills = np.linspace(0, 0.6, 12)
    return (1 + skills[:, None] - skills) / 2, skills[1:]


def seat_advantage(random, size, count):
    leagues = (
        je.league(key, Duel(np.float32(chances_of(ELO, 195))), PLAYERS, num_runs=size)
        for key in keys_from(random, count)
    )
    return Trial(ends([played.ratings(num_replicates=REPLICATES).seat_advantage for played in leagues]), 195)


def own_score(random, size, count):
    chances, truth = better_seat(random)
    leagues = (je.league(key, Duel(np.float32(chances)), PLAYERS, num_runs=size) for key in keys_from(random, count))
    found = [played.ratings(anchor="0", num_replicates=REPLICATES).against_anchor for played in leagues]
    return Trial(np.array(ends(found))[..., 1:], truth)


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
    Case(
        "Elo, with gaps of 500",
        SIZES,
        of_method("bradley_terry", 4 * ELO, lambda payoffs: 4 * ELO),
        COUNT,
        most_withheld=0.04,
    ),
    Case("Elo from an anchor, in duplicate", (20, 100), anchored(4, None), COUNT),
    Case("The same for 100 agents with 8 opponents each", (20,), anchored(100, 8), 200),
    Case("Elo from an anchor, with 3% decisive games", (20, 100), drawish, COUNT, most_withheld=0.2),
    Case("Elo from an anchor, where moving first is worth 195", (20, 200), against_an_anchor(better_seat), COUNT),
    Case("That seat's advantage", (20, 200), seat_advantage, COUNT),
    Case("The own score against the anchor", (50, 200), own_score, COUNT),
    Case("Elo, where pairs depart from it at random", (20, 400), against_an_anchor(own_strengths), COUNT),
    Case("Elo, where checkpoints beat their ancestors", (100, 400), against_an_anchor(beating_ancestors), COUNT),
    Case(
        "Least squares, 3 opponents each",
        (4, 50),
        against_an_anchor(even_margins, "least_squares", opponents_each=3),
        COUNT,
    ),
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
    Case("The same with two conventions", ((4, 2),), conventions, 500, widest=3.5, target=0.85),
]
