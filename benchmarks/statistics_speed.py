"""The bootstrap beside rliable's, and how many runs a paired comparison saves on Kuhn poker."""

import jax
import numpy as np
from rliable import library, metrics
from timing import print_machine, race, require_close

import jaxeval as je
from jaxeval.envs import kuhn

KEY, REPLICATES = jax.random.key(0), 50_000


def bootstrap_speed():
    scores = np.random.default_rng(0).lognormal(size=(10, 26))

    def ours(statistic):
        interval = je.stats.bootstrap(KEY, statistic, scores, num_replicates=REPLICATES)
        return interval.low, interval.high

    def theirs():
        _, ends = library.get_interval_estimates(
            {"": scores}, lambda x: np.array([metrics.aggregate_iqm(x)]), reps=REPLICATES
        )
        return ends[""].ravel()

    def any_statistic(sample):
        return je.stats.iqm(sample)

    contenders = {
        "rliable": theirs,
        "jaxeval": lambda: ours(je.stats.iqm),
        "jaxeval, wrapped IQM": lambda: ours(any_statistic),
    }
    timings = race(contenders, rounds=3)
    expected = timings["rliable"].output
    for name, timing in timings.items():
        for got, wanted in zip(timing.output, expected, strict=True):
            require_close(name, got, wanted, 0.05 * (expected[1] - expected[0]))
        ratio = timings["rliable"].warm / timing.warm
        print(f"{name:22} {timing.warm:7.3f} s   {ratio:6.1f}x   compile {timing.compile:.1f} s")


def runs_saved_by_pairing():
    """The runs needed for a given width follow the variance of one run's difference."""
    env, pool = kuhn.KuhnPoker(), kuhn.eval_pool()

    def run_means(agent):
        return np.asarray(je.evaluate(KEY, env, agent, pool, num_episodes=100, num_runs=2000).scores().mean(1))

    bayes = run_means(kuhn.BayesianAgent())
    for name, agent in {
        "Thompson": kuhn.BayesianAgent(True),
        "best fixed": kuhn.best_fixed(pool),
        "Nash": kuhn.nash(),
    }.items():
        other = run_means(agent)
        print(f"Bayesian against {name:10}: {(bayes.var() + other.var()) / (bayes - other).var():.1f}x fewer runs")


if __name__ == "__main__":
    print_machine()
    bootstrap_speed()
    runs_saved_by_pairing()
