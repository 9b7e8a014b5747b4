"""Compiles for an H100 without one, and counts kernels, bytes and round trips. These are counts, and no timings."""

import functools
import os
from unittest import mock

os.environ |= {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1", "XLA_FLAGS": "--xla_gpu_autotune_level=0"}

import jax
import numpy as np
from accelerators import hlo, workloads
from jax.experimental import topologies

import jaxeval as je
from jaxeval import prepared
from jaxeval._arguments import is_concrete
from jaxeval.engine import budget
from jaxeval.engine.lane import Lane
from jaxeval.envs import kuhn, overcooked

MEMORY_BYTES = 80 * 10**9
# NVIDIA's figures for the H100 SXM, under the names of XLA's GpuDeviceInfoProto.
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "memory_bandwidth": 3_350 * 10**9,
    "device_memory_size": MEMORY_BYTES,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{major: 9}",
}


@functools.cache
def on_the_card():
    fields = " ".join(f"{name}: {value}" for name, value in H100.items())
    target = f'platform_name: "CUDA" dnn_version_info {{major: 9}} gpu_device_info {{{fields}}}'
    topology = topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(topology.devices[0])


def compiled(function, weights):
    shapes = jax.eval_shape(lambda: (jax.random.key(0), weights))
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on_the_card()), shapes)
    return hlo.parse(jax.jit(function, out_shardings=on_the_card()).lower(*shapes).compile().as_text())


def step_of(program):
    """Returns the loops that lead to a step, the outermost first. A step is the innermost with a count of passes."""
    return program.path_to(lambda count, body: count and not body.path_to(lambda count, _: count))


def totals(body):
    """A loop on data within a step is taken to run once."""
    inner = [totals(one) for _, one in body.loops]
    return np.sum([(body.num_kernels, body.num_bytes / 1e6), *inner], 0)


def round_trips(path):
    (count, step), outer = path[-1], path[-2:-1]
    parts = [f"{step.branches:g} branches"] * bool(step.branches) + ["a loop on data"] * bool(step.loops)
    return ", and ".join(parts + [f"one in {count} steps" for passes, _ in outer if passes is None]) or "none"


def rows_with_mlps():
    yield "| One step of | Kernels, ours and by hand | MB, ours and by hand | Round trips to the host |"
    yield "|---|---|---|---|"
    for name, make in workloads.WITH_MLPS.items():
        work = make(65_536)
        paths = [step_of(compiled(play, work.weights)) for play in (work.ours, work.by_hand)]
        kernels, megabytes = (
            "{:.0f} and {:.0f}".format(*pair) for pair in zip(*(totals(one[-1][1]) for one in paths), strict=True)
        )
        yield f"| {name} | {kernels} | {megabytes} | {round_trips(paths[0])} |"


def rows_with_pace():
    yield "| PACE's agent in | Round trips to the host | MB in a step | MB between two episodes |\n|---|---|---|---|"
    for name, make in workloads.WITH_PACE.items():
        work = make(runs_each=1000)
        path = step_of(compiled(work.ours, work.weights))
        yield f"| {name} | {round_trips(path)} | {totals(path[-1][1])[1]:,.0f} | {path[0][1].num_bytes / 1e6:,.0f} |"


def times_called(owner, method, play):
    """Plays the accelerator's plan on this CPU. Returns how often a method of the engine ran, for a whole batch."""
    calls, original = [], getattr(owner, method)

    def counted(*arguments):
        jax.debug.callback(lambda: calls.append(method))
        return original(*arguments)

    jax.clear_caches()
    with mock.patch.object(owner, method, counted):
        jax.block_until_ready(play())
        jax.effects_barrier()
    jax.clear_caches()
    return len(calls)


def games_in_calls(play):
    """Returns the games in each call that `play` makes to the device."""
    with mock.patch.object(prepared, "play", wraps=prepared.play) as spy:
        play()
    return [
        call.args[0].num_cases * call.args[0].num_runs for call in spy.call_args_list if is_concrete(call.args[0].key)
    ]


def other_rows():
    yield "| Measure | Count |\n|---|---|"
    key = jax.random.key(0)
    for name, make in workloads.UNEVEN.items():
        work = make(2**20)
        ours, by_hand = (step_of(compiled(play, work.weights)) for play in (work.ours, work.by_hand))
        (block, step), (longest, their_step) = ours[-1], by_hand[-1]
        num_steps = times_called(Lane, "step", lambda work=work: jax.jit(work.ours)(key, work.weights))
        moved = num_steps * (step.num_bytes + ours[-2][1].num_bytes / block)
        share = moved / (longest * their_step.num_bytes)
        yield f"| {name}, a million episodes: bytes over the hand loop's | {share:.2f} |"

    env, chances = kuhn.KuhnPoker(), jax.random.uniform(key, (2, 200))
    pool = je.Pool.stacked(jax.vmap(kuhn.opponent)(*chances))
    sizes = games_in_calls(lambda: je.league(key, env, pool, num_runs=50))
    yield f"| A league of 200 agents and 50 runs: calls, and the games in each | {len(sizes)} and {max(sizes):,} |"
    kitchen, cook = overcooked.Overcooked.from_layout("cramped_room"), overcooked.random_player()
    sizes = games_in_calls(lambda: je.evaluate_until(key, kitchen, cook, cook, half_width=1e-9, max_runs=2**15))
    yield f"| `evaluate_until` in Overcooked, to 32,768 runs: the same | {len(sizes)} and {max(sizes):,} |"


if __name__ == "__main__":
    jax.devices()  # The plugin complains that there is no card, which is harmless.
    with (
        mock.patch.object(jax, "default_backend", return_value="gpu"),
        mock.patch.object(budget, "memory_limit", return_value=MEMORY_BYTES),
    ):
        for rows in (rows_with_mlps, rows_with_pace, other_rows):
            print()
            for line in rows():
                print(line, flush=True)
