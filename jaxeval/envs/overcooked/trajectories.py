"""Recorded games on the host, and their replay on the device."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Result, Step
from jaxeval._errors import BadValue
from jaxeval.envs.overcooked.game import Overcooked
from jaxeval.envs.overcooked.recipes import plain
from jaxeval.envs.overcooked.state import OvercookedState
from jaxeval.envs.overcooked.state_dicts import state_to_dict
from jaxeval.envs.overcooked.transition import advance

_CHUNK = 512  # Steps are replayed this many at a time, so that games of any length share one compilation.


@dataclasses.dataclass(frozen=True, eq=False)
class Trajectory:
    """One game, as NumPy arrays.

    Attributes:
        env: the game in its kitchen, starting from the first state.
        states: `[step]` the state before each step. Every leaf has that axis, those of the kitchen too.
        actions: `[step, player]` the actions.
        rewards: `[step]` the team's reward.
        metadata: the `layout_name` if it is known, the `source` that errors name, and a trial's identifiers.
    """

    env: Overcooked
    states: OvercookedState
    actions: np.ndarray
    rewards: np.ndarray
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_result(cls, result: Result) -> list[Self]:
        """Returns every episode of an evaluation with `record=True`, by case, then run, then episode."""
        steps = jax.device_get(result.trajectory)
        if not isinstance(steps, Step) or steps.valid.ndim != 4:
            raise BadValue("The result holds no whole steps of one evaluation. Call evaluate with record=True.")
        kinds = list(steps.state.values()) if isinstance(steps.state, dict) else [steps.state]
        if not all(isinstance(kind, OvercookedState) for kind in kinds):
            raise BadValue(f"The result is of {result.protocol.env}, not of Overcooked.")
        if np.any(result.invalid):
            raise BadValue("Some episodes are invalid, and could not be replayed. result.invalid marks them.")
        games = []
        for index in np.ndindex(steps.valid.shape[:3]):
            played = (*index, slice(steps.valid[index].sum()))
            states = _take(next(kind for kind in kinds if kind.kitchen.terrain[index].any()), played)
            env = Overcooked(_take(states, 0), horizon=int(states.timestep[-1]) + 1)
            actions = np.stack([action[played] for action in steps.actions], 1)
            source = "case {}, run {}, episode {}".format(*index)
            games.append(cls(env, states, actions, np.asarray(steps.rewards[played][:, 0]), {"source": source}))
        return games

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"Trajectory({len(self)} steps, return {self.rewards.sum():g}, {self.metadata})"

    def state_dicts(self) -> Iterator[dict[str, Any]]:
        """Yields each state as Overcooked-AI's dict."""
        moving, kitchen = self.states.replace(kitchen=None), self.env.start.kitchen
        return (state_to_dict(_take(moving, step).replace(kitchen=kitchen)) for step in range(len(self)))

    def observations(self, observation: str | None = None) -> np.ndarray:
        """Returns `[step, player, ...]` what each seat saw: "lossless", "features", or by default as `env` is set."""
        return self._map(_observe, self.env.replace(observation=observation or self.env.observation))

    def metrics(self) -> dict[str, np.ndarray]:
        """Returns `[step, player]` both rewards and the 25 events by name, from replaying each step."""
        return self._replay()[1]

    def check(self) -> None:
        """Replays every step, and raises a `ValueError` that names the first step and field that differ.

        Like Overcooked-AI, it ignores the order in which a state lists its objects.
        """
        after, metrics = self._replay()
        paid = metrics["sparse_reward"].sum(1)
        wrong_reward = ~np.isclose(paid, self.rewards, rtol=1e-6, atol=0)
        wrong = wrong_reward.copy()
        for name in ("cells", "facing", "held", "items", "time_left", "timestep"):
            differs = getattr(after, name)[:-1] != getattr(self.states, name)[1:]
            wrong[:-1] |= differs.any(tuple(range(1, differs.ndim)))
        if not wrong.any():
            return
        step = int(wrong.argmax())
        if wrong_reward[step]:
            field, recorded, replayed = "the reward", str(plain(self.rewards[step])), str(plain(paid[step]))
        else:
            ours = _fields(_take(after, step).replace(kitchen=self.env.start.kitchen))
            theirs = _fields(_take(self.states, step + 1))
            name = next(name for name in theirs | ours if theirs.get(name) != ours.get(name))
            field, recorded, replayed = f"{name} in the next state", str(theirs.get(name)), str(ours.get(name))
        dynamics = "old" if self.env.start.kitchen.old_dynamics else "new"
        raise BadValue(
            f"{self.metadata.get('source', 'The trajectory')} differs at step {step}: {field} is recorded as "
            f"{recorded}, but the replay under the {dynamics} dynamics gives {replayed}."
        )

    def _replay(self) -> tuple[OvercookedState, dict[str, np.ndarray]]:
        return self._map(_advance, self.env.replace(horizon=1, observation="lossless"))

    def _map(self, function: Callable[..., Any], env: Overcooked) -> Any:
        """Applies `function(env, state, actions)` to every step."""
        steps, chunks = (self.states.replace(kitchen=None), self.actions), []
        for first in range(0, len(self), _CHUNK):
            rows = np.minimum(first + np.arange(_CHUNK), len(self) - 1)
            chunks.append(_map_chunk(function, env, *_take(steps, rows)))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(self)], *chunks)


def stack_states(states: Sequence[OvercookedState]) -> OvercookedState:
    """Stacks the states of one game along a `[step]` axis, without copying their kitchen."""
    names = [field.name for field in dataclasses.fields(OvercookedState) if field.name != "kitchen"]
    kitchen = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(states), *np.shape(leaf))), states[0].kitchen)
    return OvercookedState(kitchen, *(np.stack([getattr(state, name) for state in states]) for name in names))


@functools.partial(jax.jit, static_argnums=0)
def _map_chunk(function: Callable[..., Any], env: Overcooked, states: OvercookedState, actions: jax.Array) -> Any:
    kitchen = env.start.kitchen
    return jax.vmap(lambda state, joint: function(env, state.replace(kitchen=kitchen), joint))(states, actions)


def _advance(env: Overcooked, state: OvercookedState, actions: jax.Array) -> tuple[OvercookedState, Any]:
    state, metrics = advance(state, actions)
    return state.replace(kitchen=None), metrics


def _observe(env: Overcooked, state: OvercookedState, actions: jax.Array) -> jax.Array:
    return jnp.stack([env.observe(state, seat) for seat in range(env.num_players)])


def _take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _fields(state: OvercookedState) -> dict[str, Any]:
    """Returns what the check compares, under the names of Overcooked-AI's dict."""

    def summary(thing: Any) -> Any:
        if not isinstance(thing, dict):
            return thing
        if thing["name"] != "soup":
            return thing["name"]
        return f"soup of {[part['name'] for part in thing['_ingredients']]} with cooking_tick {thing['cooking_tick']}"

    described = state_to_dict(state)
    fields = {
        f"players[{seat}].{name}": summary(value)
        for seat, player in enumerate(described["players"])
        for name, value in player.items()
    }
    fields |= {f"the object at {thing['position']}": summary(thing) for thing in described["objects"]}
    return fields | {"timestep": described["timestep"]}
