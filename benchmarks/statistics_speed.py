"""The bootstrap beside rliable's, and how many runs a paired comparison saves on Kuhn poker."""

import jax
import numpy as np
from timing import installed, print_machine, race, record, report_rates, require_close

import jaxeval as je
from jaxeval.envs import kuhn

KEY, REPLICATES = jax.random.key(0), 50_000


def bootstrap_speed():
    scores = np.random.default_rng(0).lognormal(size=(10, 26))

    def ours(statistic):
        interval = je.stats.bootstrap(KEY, statistic, scores, num_replicates=REPLICATES)
        return interval.low, interval.high

    def theirs():
        from rliable import library, metrics

        _, ends = library.get_interval_estimates(
            {"": scores}, lambda x: np.array([metrics.aggregate_iqm(x)]), reps=REPLICATES
        )
        return ends[""].ravel()

    def any_statistic(sample):
        return je.stats.iqm(sample)

    contenders = {"jaxeval": lambda: ours(je.stats.iqm), "jaxeval, wrapped IQM": lambda: ours(any_statistic)}
    timings = race(contenders | ({"rliable": theirs} if installed("rliable") else {}), rounds=3)
    expected = list(timings.values())[-1].output
    for name, timing in timings.items():
        for got, wanted in zip(timing.output, expected, strict=True):
            require_close(name, got, wanted, 0.05 * (expected[1] - expected[0]))
    report_rates("Bootstrap of the IQM", timings, dict.fromkeys(timings, REPLICATES), "replicates")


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
        saving = (bayes.var() + other.var()) / (bayes - other).var()
        print(f"Bayesian against {name:10}: {saving:.1f}x fewer runs")
        record(f"pairing with {name}", times_fewer_runs=saving)


if __name__ == "__main__":
    print_machine()
    bootstrap_speed()
    runs_saved_by_pairing()
