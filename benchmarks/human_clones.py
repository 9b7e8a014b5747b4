"""Trains the clones that `baselines.human_proxy` loads, and prints their figures.

The games are those of Carroll et al. (2019), as the package `overcooked-ai` 1.1 holds them. It takes five minutes.
"""

import argparse
import functools
import importlib.util
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import jaxeval as je
from jaxeval import baselines
from jaxeval.baselines.clones import HumanClone, Past, inputs_of
from jaxeval.envs import overcooked
from jaxeval.envs.overcooked.codes import STAY

# By our names, those in the data.
KITCHENS = {
    "cramped_room": "cramped_room",
    "asymmetric_advantages": "asymmetric_advantages",
    "coordination_ring": "coordination_ring",
    "forced_coordination": "random0",
    "counter_circuit_o_1order": "random3",
}
# These were chosen within one half: by the cross-entropy on games that were held out, and by the return with itself.
WIDTHS, NUM_STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = (128, 128), 20_000, 256, 3e-3, 0.1
DROPOUT_BY_LAYER = 0.2, 0.3, 0.3
WEIGHT_OF_ACTING = 4


def games_of(half):
    """Returns the games of each kitchen. The file is a pickle of that package, which jaxeval itself never opens."""
    package = Path(importlib.util.find_spec("overcooked_ai_py").origin).parent
    games = overcooked.read_human_trials(
        pd.read_pickle(package / "data" / "human_data" / f"clean_{half}_trials.pickle")
    )
    return {ours: [one for one in games if one.metadata["layout_name"] == name] for ours, name in KITCHENS.items()}


@functools.partial(jax.jit, static_argnums=1)
def inputs_of_steps(states, seat, actions, is_first):
    def step(past, given):
        state, action, is_first = given
        past = jax.tree.map(functools.partial(jnp.where, is_first), Past.blank(), past)
        return past.after(state, seat, action), inputs_of(state, seat, past)

    return jax.lax.scan(step, Past.blank(), (states, actions, is_first))[1]


def examples_of(games):
    """Returns the `[step, input]` inputs and `[step]` actions of both seats, each seen from its own side."""
    states, actions = jax.tree.map(lambda *parts: np.concatenate(parts), *((one.states, one.actions) for one in games))
    inputs = [inputs_of_steps(states, seat, actions[:, seat], states.timestep == 0) for seat in (0, 1)]
    return np.concatenate(inputs), actions.T.ravel()


def cross_entropy(clone, inputs, actions):
    logits = clone.network.apply({"params": clone.params}, inputs)
    return optax.softmax_cross_entropy_with_integer_labels(logits, actions).mean()


def loss(params, key, inputs, actions):
    """People mostly wait, so a second term is for what they do when they act. Both are least at the true chances."""
    for index, rate in enumerate(DROPOUT_BY_LAYER):
        is_kept = jax.random.bits(jax.random.fold_in(key, index), inputs.shape, jnp.uint8) >= round(256 * rate)
        layer = params[f"Dense_{index}"]
        logits = (inputs * is_kept / (1 - rate)) @ layer["kernel"] + layer["bias"]
        inputs = jax.nn.relu(logits)
    surprise = functools.partial(optax.softmax_cross_entropy_with_integer_labels, labels=actions)
    return jnp.mean(surprise(logits) + WEIGHT_OF_ACTING * (actions != STAY) * surprise(logits.at[:, STAY].set(-30.0)))


def trained(key, layout, inputs, actions):
    clone = HumanClone(None, layout, WIDTHS)
    optimizer = optax.adamw(optax.cosine_decay_schedule(LEARNING_RATE, NUM_STEPS), weight_decay=WEIGHT_DECAY)
    mean, spread = inputs.mean(0), np.maximum(inputs.std(0), 0.5)

    @jax.jit
    def descend(params, inputs, actions):
        def step(carry, key):
            (params, moments), (for_rows, for_dropout) = carry, jax.random.split(key)
            rows = jax.random.randint(for_rows, (BATCH,), 0, len(inputs))
            slope = jax.grad(loss)(params, for_dropout, inputs[rows], actions[rows])
            change, moments = optimizer.update(slope, moments, params)
            return (optax.apply_updates(params, change), moments), None

        return jax.lax.scan(step, (params, optimizer.init(params)), jax.random.split(key, NUM_STEPS))[0][0]

    params = descend(clone._fresh_params(key), (inputs - mean) / spread, jnp.asarray(actions))
    # The first layer takes over the standardisation.
    first = params["Dense_0"]
    first["kernel"] /= spread[:, None]
    first["bias"] -= mean @ first["kernel"]
    return clone.replace(params=params)


def return_with_itself(clone):
    env = overcooked.Overcooked.from_layout(clone.layout, old_dynamics=True)
    return je.evaluate(jax.random.key(0), env, clone, "self", num_runs=400).interval()


def main(folder):
    halves = {half: games_of(half) for half in ("train", "test")}
    for layout in KITCHENS:
        examples = {half: examples_of(games[layout]) for half, games in halves.items()}
        for half, other in (("train", "test"), ("test", "train")):
            if folder is None:
                clone = baselines.human_proxy(layout, half=half)
            else:
                clone = trained(jax.random.key(0), layout, *examples[half])
                origin = f"benchmarks/human_clones.py, on the {half} half of the games of Carroll et al. (2019)"
                baselines.save_agent(folder / f"{layout}-{half}.npz", clone, origin=origin)
            people = np.mean([game.rewards[:400].sum() for game in halves[half][layout]])
            frequencies = np.bincount(examples[half][1]) / len(examples[half][1])
            print(
                f"{layout}, {half}: people {people:.0f}, the clone with itself {return_with_itself(clone)}, "
                f"cross-entropy on the other half {cross_entropy(clone, *examples[other]):.3f}, "
                f"that of the frequencies {-np.log(frequencies[examples[other][1]]).mean():.3f}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--write", type=Path, metavar="FOLDER", help="train new clones, as for jaxeval/baselines/people"
    )
    main(parser.parse_args().write)
