"""From a cluster's folder with a dead job and a missing seed, and a published number, to the table and the figures.

It writes the folder runs, table.tex, learning.png and aggregates.png to the current folder.
"""

import itertools

import jax

import jaxeval as je
from jaxeval import report
from jaxeval.envs import kuhn

env, pools = kuhn.KuhnPoker(), {"seen": kuhn.train_pool()[:10], "unseen": kuhn.eval_pool()}
speeds, target = {"fast": 0.8, "slow": 0.3}, kuhn.best_fixed(pools["seen"])


def job(method, game, seed):
    """Stands in for a training run, which moves from random chances towards a good strategy."""
    key, own_key = jax.random.split(jax.random.key(seed))
    agent = kuhn.Strategy(*jax.random.uniform(own_key, (2, 6)))
    for step in range(1000, 5001, 1000):
        if (method, game, seed, step) == ("slow", "unseen", 1, 5000):
            return  # This job dies.
        agent = jax.tree.map(lambda own, good: own + speeds[method] * (good - own), agent, target)
        result = je.evaluate(key, env, agent, pools[game], num_runs=1000)
        result.save(f"runs/{method}/{game}/{seed}/{step + 8 * seed}.npz")  # Jobs seldom save at the very same step.


for arguments in itertools.product(speeds, pools, range(5)):
    if arguments != ("fast", "seen", 3):  # This job never starts.
        job(*arguments)

# From here on: the folder becomes the table and the figures. Without checkpoint=, the dead job would be refused.
study = je.load_study("runs/{method}/{game}/{seed}/{checkpoint}.npz", bounds=(-0.5, 0.2))
study = study.with_methods({"Nash (Kuhn, 1950)": {game: je.Published(-1 / 18) for game in study.games}})
table = study.table(checkpoint=4000)
table.save("table.tex")
report.plot_learning(study).savefig("learning.png")
report.plot_aggregates(study, checkpoint=4000).savefig("aggregates.png")
print(table)
