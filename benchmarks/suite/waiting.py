"""What a user waits for: the command line, compiling, and the host's part of a warm call."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np

import jaxeval as je
from jaxeval import adapters
from jaxeval.envs import kuhn
from suite.networks import mlp_for
from suite.rows import WAITING, row
from suite.scale import random_pool
from suite.timing import require_close, require_same_mean, seconds, time_calls, warm_seconds


def run_python(cache, *arguments):
    settings = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    settings["XDG_CACHE_HOME"] = cache
    return seconds(lambda: subprocess.check_output([sys.executable, *arguments], env=settings, text=True))


@row(WAITING, "`import jaxeval`, and `import jax` alone")
def importing():
    rounds = [[run_python("", "-c", f"import {name}")[0] for name in ("jaxeval", "jax")] for _ in range(3)]
    return "{:.1f} s and {:.1f} s".format(*np.median(rounds, 0))


@row(WAITING, "`jaxeval run kuhn`, a million hands: the first run, and the next")
def command_line():
    def run_kuhn(cache):
        spent, table = run_python(cache, "-m", "jaxeval", "run", "kuhn")
        mean = next(line for line in table.splitlines() if line.startswith("mean")).split()[1]
        require_close("The mean", float(mean), 0.0559, 0.006)
        return spent

    def twice():
        with tempfile.TemporaryDirectory() as cache:
            return run_kuhn(cache), run_kuhn(cache)

    return "{:.1f} s and {:.1f} s".format(*np.median([twice() for _ in range(3)], 0))


@row(WAITING, "First call with 100,000 opponents of one kind, over that with 10")
def many_opponents():
    key, env, pools = jax.random.key(0), kuhn.KuhnPoker(), map(random_pool, (100_000, 10))
    many, few = time_calls(
        [functools.partial(je.evaluate, key, env, kuhn.nash(), one, num_episodes=3) for one in pools]
    )
    require_close("The mean", many.output.returns.mean(), -1 / 18, 4 * 2 / 300_000**0.5)
    return f"{many.first / few.first:.2f}"


@row(WAITING, "First call with 20 kinds of opponent, over that with 2: MLPs of different widths", needs=("pgx",))
def many_kinds():
    key, env = jax.random.key(0), adapters.from_pgx("tic_tac_toe")
    agent, *opponents = (adapters.from_linen(*mlp_for(env, width=width)) for width in (64, *range(8, 28)))
    calls = [functools.partial(je.evaluate, key, env, agent, opponents[:count], num_runs=100) for count in (20, 2)]
    many, few = time_calls(calls)
    require_same_mean(many.output.returns[:2], few.output.returns)
    return f"{many.first / few.first:.2f}"


def milliseconds_to_dispatch(make, name):
    """A small job returns without waiting for the device, so the call's own time is that before it dispatches."""
    key, env, times = jax.random.key(0), make(name), []
    agent = adapters.from_linen(*mlp_for(env))
    for _ in range(31):
        start = time.perf_counter()
        result = je.evaluate(key, env, agent, "self" if env.num_players > 1 else None)
        times.append(time.perf_counter() - start)
        require_close("The number of invalid episodes", int(result.invalid.sum()), 0, 0)
    return f"{1000 * statistics.median(times[1:]):.0f} ms"


@row(WAITING, "A warm call, until it dispatches: gymnax's CartPole", needs=("gymnax",))
def warm_cartpole():
    return milliseconds_to_dispatch(adapters.from_gymnax, "CartPole-v1")


@row(WAITING, "Of that, the trace of the user's MLP", needs=("gymnax",))
def users_trace():
    network, params = mlp_for(adapters.from_gymnax("CartPole-v1"))
    (spent,), (shape,) = warm_seconds(lambda: jax.eval_shape(lambda p: network.apply(p, np.zeros(4)), params))
    require_close("The number of logits", shape.size, 2, 0)
    return f"{1000 * spent:.0f} ms"


@row(WAITING, "A warm call in JaxMARL's Hanabi", needs=("jaxmarl",))
def warm_hanabi():
    return milliseconds_to_dispatch(adapters.from_jaxmarl, "hanabi")
