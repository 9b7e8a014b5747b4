"""PACE's pools of line-ups for Predator-Prey-W, and their identity labels."""

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxeval import Pool
from jaxeval._arguments import is_int
from jaxeval._errors import BadType
from jaxeval.envs.predator_prey.peers import PATHS, predator, prey
from jaxeval.envs.predator_prey.world import PREYS

LABEL_SIZES = (2, 4, 4)
"""The identity classes of the predator and of each prey, when the pools have separate paths."""

_TRAIN_SIZE, _TEST_SIZE = 16, 24


def train_pool(seed: int = 1, *, separate_paths: bool = True) -> Pool:
    """Returns PACE's 16 training line-ups `(predator, prey, prey)`, with `[member, peer]` identity classes as labels.

    Args:
        seed: picks and orders the line-ups. The paper's is 1.
        separate_paths: keeps the odd paths for training and the even ones for testing; a prey's label is half its
            path, rounded down. Otherwise the pools share all eight paths but no line-up, and the label is the path.
    """
    return _pace_pool("train", seed, separate_paths)


def eval_pool(seed: int = 1, *, separate_paths: bool = True) -> Pool:
    """Returns PACE's 24 test line-ups. The options are those of `train_pool`.

    Args:
        seed: picks and orders the line-ups. The paper's is 1.
        separate_paths: gives the test preys paths that no training prey takes.
    """
    return _pace_pool("test", seed, separate_paths)


def shuffled_labels(labels: ArrayLike, order: ArrayLike) -> jax.Array:
    """Returns the `[..., slot]` classes of what a shuffled observation shows.

    Any slot may hold any peer, so all share one set of classes: the predator's two, and then those of a prey.

    Args:
        labels: `[..., peer]` labels of a pool.
        order: `[..., slot]` the game's `state.order`. The leading axes of the two broadcast.
    """
    first_classes = np.array([0, LABEL_SIZES[0], LABEL_SIZES[0]], np.int32)
    shared = jnp.add(*jnp.broadcast_arrays(jnp.asarray(labels), first_classes))
    shared, order = jnp.broadcast_arrays(shared, jnp.asarray(order))
    return jnp.take_along_axis(shared, order, axis=-1)


def _pace_pool(group: str, seed: int, separate_paths: bool) -> Pool:
    if not is_int(seed):
        raise BadType(f"seed must be an integer, got {seed!r}. The paper's is 1.")
    # PACE (Ma et al., 2024) orders its pools with this generator, whose stream NumPy guarantees for good.
    generator = np.random.RandomState(int(seed))
    if separate_paths:
        train = generator.permutation(_combinations(PATHS[1::2]))
        test = generator.permutation(_combinations(PATHS[0::2]))
    else:
        train, test = np.split(generator.permutation(_combinations(PATHS)), [_TRAIN_SIZE])
    rows = train[:_TRAIN_SIZE] if group == "train" else test[:_TEST_SIZE]
    targets, paths = rows[:, 0], rows[:, 1:]
    return Pool.stacked(
        (predator(targets), prey(paths[:, 0]), prey(paths[:, 1])),
        names=[f"target{target}-paths{first}{second}" for target, first, second in rows],
        group=group,
        labels=np.column_stack([targets - PREYS[0], paths // 2 if separate_paths else paths]).astype(np.int32),
    )


def _combinations(paths: Sequence[int]) -> np.ndarray:
    """Returns `[line-up, 3]` the predator's target and the two different paths."""
    return np.array([(target, *pair) for pair in itertools.permutations(paths, 2) for target in PREYS])
