"""How compile time, memory and the cost of a history grow. Each figure of memory comes from a process of its own."""

import multiprocessing
import resource

import jax
import numpy as np
from timing import print_machine, race, record, require_close

import jaxeval as je
from jaxeval.envs import kuhn

KEY, ENV = jax.random.key(0), kuhn.KuhnPoker()


def random_pool(size):
    return je.Pool.stacked(kuhn.opponent(*np.random.default_rng(0).random((2, size))))


def compile_seconds(num_opponents):
    pool = random_pool(num_opponents)
    jax.block_until_ready(KEY)
    contender = {"": lambda: je.evaluate(KEY, ENV, kuhn.BayesianAgent(), pool, num_episodes=3)}
    return race(contender, rounds=3)[""].compile


def peak_and_result_bytes():
    result = je.evaluate(KEY, ENV, kuhn.nash(), random_pool(1000), num_episodes=100, num_runs=1000)
    require_close("100 million hands", result.summary()["reward"], -1 / 18, 4 * 2 / 10_000)
    on_device = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    peak = on_device or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return peak, sum(leaf.nbytes for leaf in jax.tree.leaves(result))


def in_new_process(function, *args):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def main():
    print_machine()
    for count in (10, 100_000):
        print(f"compile for {count:7,} opponents: {(seconds := in_new_process(compile_seconds, count)):.1f} s")
        record(f"compile for {count} opponents", seconds=seconds)
    peak, size = in_new_process(peak_and_result_bytes)
    print(f"100 million hands: the process peaks at {peak / 1e9:.2f} GB, {peak / size:.2f}x the result")
    record("100 million hands", peak_bytes=peak, result_bytes=size)

    def with_history(capacity):
        options = {"num_episodes": 1000, "num_runs": 100, "history": je.HistorySpec(capacity, "drop_oldest")}
        return lambda: je.evaluate(KEY, ENV, kuhn.BayesianAgent(), kuhn.eval_pool(), **options).returns

    timings = race({capacity: with_history(capacity) for capacity in (10, 100, 1000)}, rounds=3)
    for capacity, timing in timings.items():
        ratio = timing.warm / timings[10].warm
        print(f"history of {capacity:4} hands: {ratio:.2f}x the time, mean {timing.output.mean():.4f}")
        record(f"history of {capacity} hands", seconds=timing.warm, time_ratio=ratio)


if __name__ == "__main__":
    main()
