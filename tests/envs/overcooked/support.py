"""What the Overcooked tests share."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import TimeStep
from jaxeval.envs.overcooked import GreedyHuman, Overcooked, Trajectory
from jaxeval.envs.overcooked.state_dicts import state_from_dict
from jaxeval.envs.overcooked.trajectories import stack_states
from tests.support import KEY

N, S, E, W, STAY, USE = range(6)
OOO = [["onion"] * 3]


def take(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def timestep(state, seat):
    return TimeStep(None, None, -1, 0.0, seat, 0, 0, state=state)


def as_trajectory(env, state_dicts, actions):
    states = stack_states([state_from_dict(state, env.start.kitchen) for state in state_dicts[: len(actions)]])
    return Trajectory(env, states, np.array(actions, np.int32), np.zeros(len(actions)))


@jax.jit
def _roll_out(env, actions):
    def step(state, joint):
        state, outcome = env.step(KEY, state, tuple(joint))
        return state, (state.replace(kitchen=None), outcome)

    return jax.lax.scan(step, env.reset(KEY), actions)[1]


def roll_out(env, actions):
    """Returns a trajectory of the states after each of `[step, player]` actions, and the outcomes."""
    actions = np.array(actions, np.int32)
    states, outcomes = jax.device_get(_roll_out(env, actions))
    return Trajectory(env, states, actions, outcomes.reward[:, 0]), outcomes


@jax.jit
def _greedy_actions(kitchen, states):
    agent = GreedyHuman(auto_unstuck=False)

    def actions(state):
        state = state.replace(kitchen=kitchen)
        return jnp.stack([agent.act(KEY, agent.init(KEY), timestep(state, seat))[0].action for seat in range(2)])

    return jax.vmap(actions)(states)


def greedy_actions(game):
    """Returns `[step, seat]` what the greedy model would play in each state."""
    return np.asarray(_greedy_actions(game.env.start.kitchen, game.states.replace(kitchen=None)))


def fired(metrics):
    """Returns `[step][player]` sets of the names of the events."""
    names = np.array([name for name in metrics if not name.endswith("_reward")])
    return [[set(names[flags]) for flags in step] for step in np.stack([metrics[name] for name in names], -1)]


@functools.cache
def padded(name, **options):
    """Returns a built-in kitchen in the shape that holds all the classic ones, so that they share compilations."""
    return Overcooked.from_layout(name, outer_shape=(9, 5), **options)
