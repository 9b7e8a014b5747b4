"""The parts of a step, each as a compiled loop of its own, since a fused loop has no boundaries to time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval.core import trees
from jaxeval.core.keys import Purpose
from jaxeval.core.pairing import Cohort
from jaxeval.core.run import Job, Run
from jaxeval.core.trees import PyTree


@jax.jit(static_argnames=("phase", "player"))
def repeat_phase(job: Job, cohort: Cohort, runs: jax.Array, repeats: int, phase: str, player: int = 0) -> PyTree:
    """Runs "reset", "step", or one player's "observe" or "act", `repeats` times at the start of the given games."""

    def in_one_game(case: jax.Array, run: jax.Array) -> PyTree:
        function, inputs = _phase(Run(job, cohort, case, run), phase, player)
        # First states and fresh memory may be the same in all games, and vmap would then work on just one.
        inputs = trees.keep_if(case + run >= 0, inputs)
        # Reading from alternate copies keeps the compiler from moving the work out of the loop.
        copies = jax.lax.optimization_barrier(jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), inputs))

        def once(index: jax.Array, _: PyTree) -> PyTree:
            return function(index, trees.take(copies, index % 2))

        return jax.lax.fori_loop(0, repeats, once, trees.zeros(jax.eval_shape(once, jnp.int32(0), None)))

    return jax.vmap(lambda case: jax.vmap(lambda run: in_one_game(case, run))(runs))(cohort.cases)


def _phase(game: Run, phase: str, index: int) -> tuple[Callable[[Any, PyTree], PyTree], PyTree]:
    """Returns a function of a counter and its inputs, and those inputs."""
    env, keys, player = game.env, game.keys, game.players[index]
    state = trees.cast(env.reset(keys(Purpose.RESET, 0)), game.shapes.state)
    if phase == "reset":
        return lambda i, _: trees.cast(env.reset(keys(Purpose.RESET, i)), game.shapes.state), ()
    if phase == "observe":
        return lambda _, state: (player.observe(state), player.legal_actions(state)), state
    if phase == "step":
        actions = tuple(
            env.action_space(seat).sample(keys(Purpose.ACT, 0, seat=seat)) for seat in range(env.num_players)
        )
        return lambda i, inputs: jax.tree.map(jnp.asarray, env.step(keys(Purpose.STEP, 0, i), *inputs)), (
            state,
            actions,
        )
    own = player.start(player.refresh(keys(Purpose.INIT, 0, seat=player.seat), game.knowledge[index], jnp.bool_(True)))
    timestep = player.timestep(own, state, jnp.int32(0))

    def act(i: jax.Array, inputs: PyTree) -> PyTree:
        memory, seen = inputs
        decision, memory = player.agent.act(
            keys(Purpose.ACT, 0, i, seat=player.seat), memory, seen.replace(history=own.history)
        )
        return jnp.asarray(decision.action), trees.cast(memory, player.shapes.memory)

    return act, (own.memory, timestep.replace(history=None))
