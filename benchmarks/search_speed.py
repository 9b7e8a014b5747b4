"""`find_worst` and `best_responses` against the exact values of Kuhn poker, and the search's interval on a bowl."""

import jax
import jax.numpy as jnp
import numpy as np
from timing import print_machine, record, require_close, seconds

import jaxeval as je
from jaxeval import baselines, search
from jaxeval.envs import kuhn

KEY, POKER = jax.random.key(0), kuhn.KuhnPoker()


def worst_opponents():
    gaps, times = [], []
    for chances in np.random.default_rng(0).random((20, 6), np.float32):
        strategy = kuhn.Strategy(chances, chances)

        def play(key, params, strategy=strategy):
            pool = je.Pool.stacked(kuhn.opponent(*params.T))
            return je.evaluate(key, POKER, strategy, pool, num_runs=2000, share_randomness=True)

        time, params = seconds(lambda play=play: search.find_worst(KEY, play, np.zeros(6), 1).params)
        gaps.append(kuhn.expected_return(strategy, kuhn.opponent(*params)) + kuhn.best_response_value(strategy, 1))
        times.append(time)
    require_close("The largest gap", max(gaps), 0, 0.005)
    print(f"20 Kuhn strategies: within {max(gaps):.4f}; {times[0]:.1f} s for the first, then {max(times[1:]):.1f} s")
    record("Kuhn search", gap=max(gaps), first_seconds=times[0], seconds=max(times[1:]))


class Bowl(je.Env):
    offset: jax.Array
    num_players = max_steps = 1

    def reset(self, key):
        return 0

    def step(self, key, state, actions):
        return state, je.Outcome((jnp.sum(self.offset**2) + jax.random.normal(key))[None], True)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return je.Discrete(1)


def noisy_bowl():
    bottom = jnp.linspace(-0.6, 0.6, 10)

    def play(key, params):  # Without shared luck, which would cancel this noise outright.
        return je.evaluate(key, je.Pool.stacked(Bowl(params - bottom)), je.RandomAgent(), num_runs=50)

    def one(key):
        found = search.find_worst(key, play, -np.ones(10), 1)
        truth = jnp.sum((found.params - bottom) ** 2)
        return truth, (found.score.low <= truth) & (truth <= found.score.high)

    truths, covered = jax.lax.map(one, jax.random.split(KEY, 500))
    print(f"500 noisy bowls: {truths.mean():.4f} too high, at most {truths.max():.4f}; {covered.mean():.1%} cover")
    record("bowl", excess=truths.mean(), coverage=covered.mean())


def responses():
    pool, start = kuhn.eval_pool(), baselines.Generalist.create(KEY, POKER, widths=(16,))
    ppo = baselines.PPO(400, 1, 256, num_epochs=1, num_minibatches=1, learning_rate=0.02, entropy_weight=0.1)

    def together():
        return baselines.best_responses(KEY, POKER, start, pool, ppo)

    def in_turn():
        return [baselines.best_responses(KEY, POKER, start, member, ppo).values for member in pool]

    def by_train():
        agents = [baselines.train(KEY, POKER, start, member, ppo).agent for member in pool]
        return je.evaluate(KEY, POKER, agents, pool, num_runs=250_000).returns

    first, found = seconds(together)
    played = je.evaluate(jax.random.key(1), POKER, found.agents, pool, num_runs=1_000_000).scores().mean(0)
    require_close("The largest gap", gap := np.abs(kuhn.best_response_value(pool) - played).max(), 0, 0.01)
    warm = seconds(together)[0]
    print(f"Ten best responses: within {gap:.4f}; {first:.1f} s with compiling, {warm:.1f} s without")
    record("best responses", gap=gap, first_seconds=first, seconds=warm)
    for name, peer in {"best_responses of each in turn": in_turn, "train on each in turn": by_train}.items():
        cold, ratio = seconds(peer)[0], seconds(peer)[0] / warm
        print(f"  {ratio:.1f} times as fast as {name}, and {cold / first:.1f} times with compiling")
        record(f"best responses: {name}", ratio=ratio, ratio_with_compiling=cold / first)


if __name__ == "__main__":
    print_machine()
    worst_opponents()
    noisy_bowl()
    responses()
