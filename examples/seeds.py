"""Two ways to train, five seeds each: do varied opponents prepare an agent for new ones better than a perfect one?"""

import jax

import jaxeval as je
from jaxeval import baselines
from jaxeval.envs import kuhn

env = kuhn.KuhnPoker()
ppo = baselines.PPO(100, num_episodes=1, num_runs=16, num_epochs=1, num_minibatches=1, learning_rate=0.02)


@jax.jit
def five_seeds(opponents):
    def train_and_test(key):
        init_key, train_key, test_key = jax.random.split(key, 3)
        agent = baselines.Generalist.create(init_key, env, widths=(16,))
        agent = baselines.train(train_key, env, agent, opponents, ppo).agent
        return je.evaluate(test_key, env, agent, kuhn.eval_pool(), num_runs=10_000)

    # The training seed becomes the unit of every interval.
    return jax.vmap(train_and_test)(jax.random.split(jax.random.key(0), 5)).with_axes("seed")


varied = kuhn.train_pool()
perfect = je.Pool.of([kuhn.nash()] * len(varied), group="train", labels=varied.labels)
comparison = je.compare(five_seeds(varied), five_seeds(perfect), names=("varied", "perfect"))
print(comparison)
print(comparison.table().totals().to_latex())
