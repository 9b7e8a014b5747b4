"""Clones of the people who played Overcooked for Carroll et al. (2019)."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Agent, Decision, Env, TimeStep
from jaxeval._arguments import is_concrete
from jaxeval._errors import BadType, BadValue
from jaxeval.adapters.policies.choices import choose
from jaxeval.baselines.networks import MLP
from jaxeval.envs.overcooked import Overcooked, OvercookedState
from jaxeval.envs.overcooked.codes import ACTIONS, STAY
from jaxeval.envs.overcooked.observations import features

_PACE_RATES = np.array([0.15, 0.02], np.float32)


class Past(struct.PyTreeNode):
    """What a clone remembers of itself.

    Attributes:
        poses: `[3]` its cell and direction in the last steps, the latest first.
        actions: `[3]` what it did there.
        pace: `[2]` a quick and a slow moving average of how often it acts. People differ most in that.
    """

    poses: jax.Array
    actions: jax.Array
    pace: jax.Array

    @classmethod
    def blank(cls) -> Self:
        return cls(jnp.full(3, -1, jnp.int32), jnp.full(3, -1, jnp.int32), jnp.full(2, 0.4, jnp.float32))

    def after(self, state: OvercookedState, seat: int, action: jax.Array) -> Self:
        return self.replace(
            poses=jnp.concatenate([_pose(state, seat)[None], self.poses[:-1]], dtype=jnp.int32),
            actions=jnp.concatenate([action[None], self.actions[:-1]], dtype=jnp.int32),
            pace=self.pace + _PACE_RATES * (jnp.float32(action != STAY) - self.pace),
        )


class HumanClone(Agent):
    """Predicts a person's action from the state of one kitchen, and from its own past.

    Attributes:
        params: the weights of its MLP.
        layout: the name of that kitchen.
        widths: the sizes of the hidden layers.
        unsticks: the paper's rule: after three steps in one place and direction, it repeats none of their actions.
    """

    params: Any = struct.field(repr=False)
    layout: str = struct.field(pytree_node=False)
    widths: tuple[int, ...] = struct.field(pytree_node=False)
    unsticks: bool = struct.field(pytree_node=False, default=True)

    sees_state = True

    def check_game(self, env: Env) -> None:
        kitchen = getattr(getattr(env, "start", None), "kitchen", None)
        if kitchen is None or (all(map(is_concrete, jax.tree.leaves(kitchen))) and not self._is_at_home(kitchen)):
            raise self._refusal()

    def init(self, key: jax.Array) -> Past:
        return Past.blank()

    def act(self, key: jax.Array, memory: Past, timestep: TimeStep) -> tuple[Decision, Past]:
        state, seat = timestep.state, timestep.seat
        if not isinstance(state, OvercookedState):
            raise BadType(f"A clone of people plays Overcooked, but timestep.state is a {type(state).__name__}.")
        logits: Any = self.network.apply({"params": self.params}, inputs_of(state, seat, memory))
        is_stuck = jnp.all(memory.poses == _pose(state, seat)) & self.unsticks
        is_open = ~(is_stuck & jax.nn.one_hot(memory.actions, len(ACTIONS), dtype=bool).any(0))
        # Under the user's jit, `check_game` cannot see the kitchen. NaN then makes the episode invalid.
        decision = choose(key, jnp.where(self._is_at_home(state.kitchen), logits, jnp.nan), is_open, False, None)
        return decision, memory.after(state, seat, decision.action)

    @property
    def network(self) -> MLP:
        return MLP(self.widths, len(ACTIONS), "relu", gain=0.01)

    def _fresh_params(self, key: jax.Array) -> Any:
        start = Overcooked.from_layout(self.layout).reset(key)
        return self.network.init(key, inputs_of(start, 0, Past.blank()))["params"]

    def _is_at_home(self, kitchen: Any) -> Any:
        """Whether all is as it was for those people, as far as the clone's inputs and its task depend on it."""
        home = Overcooked.from_layout(self.layout, old_dynamics=True).start.kitchen
        if kitchen.shape != home.shape or kitchen.start_cells.shape[-1] != 2:
            raise self._refusal()
        soups = np.flatnonzero(home.menu.pay)
        is_same = (kitchen.terrain == home.terrain).all() & kitchen.old_dynamics.all()
        return is_same & (kitchen.menu.cook_time[..., soups] == home.menu.cook_time[soups][0]).all()

    def _refusal(self) -> BadValue:
        return BadValue(
            f"This clone knows only the kitchen {self.layout}, with the dynamics and the cooking time of 2019. Play "
            f"Overcooked.from_layout({self.layout!r}, old_dynamics=True), or take the clone of your kitchen."
        )


def inputs_of(state: OvercookedState, seat: int, past: Past) -> jax.Array:
    """Returns the 96 features, both players' cells, and the clone's last action and pace.

    With more of its actions, a clone learns to copy itself, and cooks less.
    """
    kitchen = state.kitchen
    # The features pass over counters unless told otherwise, and people hand things over them.
    seen = features(state.replace(kitchen=kitchen.replace(counter_goals=np.ones(len(kitchen.cells), bool))), seat, 2)
    cells = jax.nn.one_hot(state.cells[np.array([seat, 1 - seat])], len(kitchen.cells), dtype=jnp.float32)
    action = jax.nn.one_hot(past.actions[0], len(ACTIONS), dtype=jnp.float32)
    return jnp.concatenate([seen, cells.ravel(), action, 5 * past.pace])


def _pose(state: OvercookedState, seat: int) -> jax.Array:
    return jnp.int32(4 * state.cells[seat] + state.facing[seat])
