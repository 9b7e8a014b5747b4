"""An agent on 300 levels that it trained on, and on 300 that it has never seen."""

import jax
import jax.numpy as jnp

import jaxeval as je
from jaxeval.adapters import from_function, from_gymnax

LEVELS, ROUNDS = 300, 12
rooms = from_gymnax("FourRooms-misc", resample_init_pos=True, resample_goal_pos=True, max_steps_in_episode=50)


class Level(je.Wrapper):
    """Always starts the game with one key, which here fixes the start and the goal."""

    level_key: jax.Array

    def reset(self, key):
        return self.env.reset(self.level_key)


def levels(key, group):
    return je.Pool.stacked(jax.vmap(lambda one: Level(rooms, one))(jax.random.split(key, LEVELS)), group=group)


def tabular(logits):
    return from_function(lambda logits, obs: logits[tuple(obs.astype(int))], logits)


def own_steps(step):
    return step.obs[0].astype(int), step.actions[0], step.valid


@jax.jit
def imitate_successes(key, logits, pool):
    """Makes the moves of quick successes more likely."""
    played = je.evaluate(key, pool, tabular(logits), num_runs=8, record=own_steps)
    obs, actions, valid = played.trajectory
    weights = valid * (10 * played.returns / played.lengths)[..., None]
    return logits.at[*jnp.moveaxis(obs, -1, 0), actions].add(weights)


key, train_key, test_key = jax.random.split(jax.random.key(0), 3)
train, held_out = levels(train_key, "training"), levels(test_key, "held-out")
logits = jnp.zeros((13, 13, 13, 13, 4))  # By the agent's cell and the goal's.
for round_key in jax.random.split(train_key, ROUNDS):
    logits = imitate_successes(round_key, logits, train)

# From here on: the report.
result = je.evaluate(key, train + held_out, tabular(logits), num_runs=16)
print(result.tails())
comparison = je.compare(*result.by_group().values(), names=("training", "held-out"), population=True)
print(comparison)
print("The worst held-out levels:", result.worst_cases(5, group="held-out"))
