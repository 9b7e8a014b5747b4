"""States set up by hand, and one decision of a scripted player in them."""

import jax
import numpy as np

import jaxeval as je
from jaxeval.envs import predator_prey as pp
from tests.support import KEY

APART = ((-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5), (0.5, 0.5))


def scene(at=None, moving=None, obstacles=((5, 5), (-5, 5)), caught=(False, False), time=0, order=(0, 1, 2)):
    """Returns a state in which nothing touches, but for the positions `at` and velocities `moving` given by seat."""
    return pp.PredatorPreyState(
        positions=np.array([(at or {}).get(seat, APART[seat]) for seat in range(4)], np.float32),
        velocities=np.array([(moving or {}).get(seat, (0, 0)) for seat in range(4)], np.float32),
        obstacles=np.array(obstacles, np.float32),
        caught=np.array(caught),
        time=np.int32(time),
        order=np.array(order, np.int32),
        bonus_paid=np.zeros(2, bool),
    )


def decide(agent, seat, state, memory=(), obs=None, key=KEY):
    """Returns the action and the new memory."""
    decision, memory = agent.act(key, memory, je.TimeStep(obs, None, -1, 0.0, seat, 0, 0, state=state))
    return decision.action, memory


decide_compiled = jax.jit(decide, static_argnums=1)
