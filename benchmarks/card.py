"""Times jaxeval beside hand loops on the device that JAX finds, and checks its episodes against the CPU's.

It needs no network, and no library beyond jax, flax, chex and optax. It writes each row as soon as it is known.
"""

import argparse
import functools
import time
from pathlib import Path

import jax
import numpy as np
from accelerators import workloads
from suite.timing import require_same_mean, seconds

SMALL, CHECKED = 1024, 256
LEAST_AGREEMENT = 0.95  # Another device rounds differently, which now and then tips a sampled action.
HEADER = "| Work | Games | First call, s | Warm, ms | Warm speed over the hand loop's |\n|---|---|---|---|---|"


def agreement_with_the_cpu(make, size):
    """Returns the share of the episodes with the same return and metrics, with products at full precision."""

    def episodes(device):
        with jax.default_device(device), jax.default_matmul_precision("highest"):
            work = make(size)
            found = jax.device_get(work.ours(jax.random.key(0), jax.device_get(work.weights)))
        return np.hstack([leaf.reshape(found[0].size, -1) for leaf in jax.tree.leaves(found)])

    on_the_cpu = episodes(jax.local_devices(backend="cpu")[0])
    return np.isclose(episodes(None), on_the_cpu, rtol=1e-3, atol=1e-4).all(1).mean()


def timed(name, make, size):
    work, key = make(size), jax.random.key(0)
    players = [functools.partial(jax.jit(play), key, work.weights) for play in (work.ours, work.by_hand) if play]
    (first, ours), *by_hand = map(seconds, players)
    for _, theirs in by_hand:
        require_same_mean(ours[0], theirs[0])
    warm, *theirs = np.median([[seconds(play)[0] for play in players] for _ in range(3)], 0)
    ratio = "".join(f"{one / warm:.2f}" for one in theirs)
    return f"| {name} | {ours[0][..., 0].size:,} | {first:.1f} | {1000 * warm:,.1f} | {ratio} |"


def lines(full, deadline):
    """The checks come first, and then the full device, so that a slow machine loses the least telling rows."""
    # With PACE a size counts the runs against each of about 16 opponents.
    work = [(name, make, 1) for name, make in (workloads.WITH_MLPS | workloads.UNEVEN).items()]
    work += [(f"PACE's agent in {name}", make, 16) for name, make in workloads.WITH_PACE.items()]
    yield f"On {jax.devices()[0].device_kind}, with jax {jax.__version__}.\n"
    yield "| Work | Episodes that equal the CPU's |\n|---|---|"
    for name, make, each in work:
        share = agreement_with_the_cpu(make, CHECKED // each)
        yield f"| {name} | {share:.1%}{'' if share >= LEAST_AGREEMENT else ', which is too few'} |"
    yield f"\n{HEADER}"
    for size in dict.fromkeys((full, SMALL)):
        for name, make, each in work:
            is_late = time.monotonic() > deadline
            yield f"| {name} | {size:,} | out of time | | |" if is_late else timed(name, make, size // each)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("card.md"))
    parser.add_argument("--full", type=int, default=2**17, help="the games of a full device; lower it for a CPU")
    parser.add_argument("--minutes", type=float, default=9, help="no row is started after this time")
    options = parser.parse_args()
    with options.out.open("w") as file:
        for line in lines(options.full, time.monotonic() + 60 * options.minutes):
            print(line, flush=True)
            print(line, file=file, flush=True)
    if "too few" in options.out.read_text():
        raise SystemExit("Some episodes differ from the CPU's.")
