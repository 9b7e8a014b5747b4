"""Overcooked as an environment."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Discrete, Env, Outcome, TimeStep
from jaxeval._errors import BadValue
from jaxeval._io.inputs import PathLike, as_chances, as_flag, as_list, as_number, as_whole, located, unknown
from jaxeval.envs.overcooked import observations, pictures
from jaxeval.envs.overcooked.codes import ACTIONS, NOTHING, POT
from jaxeval.envs.overcooked.grids import Grid, padded, parse_grid
from jaxeval.envs.overcooked.layouts import build_start, find_layout, overridden
from jaxeval.envs.overcooked.rules_2019 import translated
from jaxeval.envs.overcooked.state import OvercookedState, RandomStart
from jaxeval.envs.overcooked.state_dicts import MAX_TIMESTEP
from jaxeval.envs.overcooked.transition import advance

OPTIONS = ("observation", "num_pots", "random_start_pos", "rnd_obj_prob_thresh", "outer_shape")
_OBSERVATIONS = ("lossless", "features")


class _Unsaid(int):
    """A default that is false and reads as `False`, but can be told from a caller's `False`."""

    def __repr__(self) -> str:
        return "False"


_UNSAID: Any = _Unsaid()


class Overcooked(Env):
    """The game of Overcooked-AI. Make one with `from_layout`, `from_grid` or `mix`, or with `generate`.

    Actions 0 to 5 are north, south, east, west, stay and interact. Every seat earns the team's sparse reward. The
    metrics are `[player]` arrays: `sparse_reward`, `shaped_reward`, and the 25 events under their original names.

    Attributes:
        start: the first state, with its kitchen.
        random_start: how each episode varies it, or None.
        horizon: the steps of an episode.
        observation: "lossless" for the `[x, y, 26]` planes, or "features" for the 96 features.
        num_pots: the pots that the features describe.
    """

    start: OvercookedState
    random_start: RandomStart | None = None
    horizon: int = struct.field(pytree_node=False, default=400)
    observation: str = struct.field(pytree_node=False, default="lossless")
    num_pots: int = struct.field(pytree_node=False, default=2)

    @staticmethod
    def from_layout(
        name_or_path: PathLike, *, horizon: int = 400, old_dynamics: bool = _UNSAID, **overrides: Any
    ) -> "Overcooked":
        """Loads a built-in kitchen or a `.layout` file.

        Args:
            name_or_path: one of `LAYOUTS`, or the path of a file.
            horizon: the steps of an episode.
            old_dynamics: whether a pot starts by itself with its third ingredient, as it did in 2019. If it is
                left out, the layout decides: one with the keys of 2019 plays by the rules of 2019.
            **overrides: any key of a layout file but its grid, where None removes the key; or `observation`,
                `num_pots`, `counter_goals`, `random_start_pos`, `rnd_obj_prob_thresh` or `outer_shape`.
        """
        keys = find_layout(name_or_path)
        with located(name_or_path):
            if old_dynamics is not _UNSAID:
                overrides["old_dynamics"] = old_dynamics
            return build_game(parse_grid(keys["grid"]), overridden(keys, overrides, OPTIONS), horizon)

    @staticmethod
    def from_grid(grid: str | Sequence[str], *, horizon: int = 400, **keys: Any) -> "Overcooked":
        """Makes a kitchen from a string with a row on each line, or a list of rows. The keys are `from_layout`'s."""
        return build_game(parse_grid(grid), overridden({}, keys, OPTIONS), horizon)

    @staticmethod
    def mix(games: Sequence["Overcooked"], weights: Sequence[float] | None = None) -> "Overcooked":
        """Returns the game in which each episode is drawn from `games`, uniformly or in proportion to `weights`."""
        games = as_list("games", games)
        if not games or any(type(game) is not Overcooked for game in games):
            raise BadValue("mix takes a list of one or more games from Overcooked.from_layout or from_grid.")
        settings = {_settings(game) for game in games}
        if len(settings) > 1:
            raise BadValue(
                f"Games that are mixed must agree in their settings, but they have {' and '.join(sorted(settings))}. "
                "Load them with the same options; outer_shape= pads kitchens to one shape."
            )
        cookable = all(game.start.kitchen.cookable for game in games)
        starts = [game.start.replace(kitchen=game.start.kitchen.replace(cookable=cookable)) for game in games]
        pairs = zip(starts, (game.random_start for game in games), strict=True)
        start, random_start = jax.tree.map(lambda *leaves: np.stack(leaves), *pairs)
        fields = vars(games[0]) | {"start": start, "random_start": random_start}
        return MixedOvercooked(**fields, chances=as_chances(weights, len(games)))

    @property
    def num_players(self) -> int:
        return self.start.num_players

    @property
    def max_steps(self) -> int:
        return self.horizon

    bounds_hold_midway, action_names = True, ACTIONS

    @property
    def return_bounds(self) -> tuple[jax.Array, jax.Array]:
        """Every pot cooks without a pause, and all that lies about or is held at the start is a soup."""
        menu, terrain = self.start.kitchen.menu, self.start.kitchen.terrain
        num_pots = jnp.sum(terrain == POT, -1, jnp.float32, keepdims=True)
        num_at_hand = self.num_players + num_pots + jnp.sum(self.start.items != NOTHING, -1, jnp.float32, keepdims=True)
        # `[item]` what the pots would earn with each kind of soup.
        cooked = menu.pay * num_pots * self.horizon / jnp.maximum(jnp.float32(menu.cook_time), 1)
        at_hand = menu.pay * num_at_hand
        return jnp.minimum(cooked.min(), 0) + jnp.minimum(at_hand.min(), 0), cooked.max() + at_hand.max()

    def reset(self, key: jax.Array) -> OvercookedState:
        start = jax.tree.map(jnp.asarray, self.start)
        return start if self.random_start is None else self.random_start.apply(key, start)

    def step(
        self, key: jax.Array, state: OvercookedState, actions: tuple[jax.Array, ...]
    ) -> tuple[OvercookedState, Outcome]:
        if len(actions) != self.num_players:
            raise BadValue(f"This kitchen has {self.num_players} players, but got {len(actions)} actions.")
        state, metrics = advance(state, jnp.array(actions))
        reward = jnp.full(self.num_players, metrics["sparse_reward"].sum())
        return state, Outcome(reward, terminated=state.timestep >= self.horizon, metrics=metrics)

    def observe(self, state: OvercookedState, seat: int) -> jax.Array:
        if self.observation == "features":
            return observations.features(state, seat, self.num_pots)
        if self.observation == "lossless":
            return observations.lossless(state, seat, self.horizon)
        raise BadValue(unknown("observation", self.observation, _OBSERVATIONS))

    def encoding(self, observation: str) -> Callable[[TimeStep], jax.Array]:
        """Returns the `inputs` for a policy that reads "features" or "lossless" planes, whichever the game shows.

        Give its adapter `sees_state=True` too. Wrappers of observations do not reach it.
        """
        if observation not in _OBSERVATIONS:
            raise BadValue(unknown("observation", observation, _OBSERVATIONS))
        seeing = Overcooked(None, None, self.horizon, observation, self.num_pots)  # type: ignore[arg-type]

        def inputs(timestep: TimeStep) -> jax.Array:
            if timestep.state is None:
                raise BadValue("An encoding is computed from the state. Give the adapter sees_state=True.")
            return seeing.observe(timestep.state, timestep.seat)

        return inputs

    def action_space(self, seat: int) -> Discrete:
        return Discrete(6)

    def render_text(self, state: OvercookedState) -> str:
        return pictures.as_text(jax.device_get(state))

    def render_rgb(self, state: OvercookedState) -> np.ndarray:
        return pictures.as_rgb(jax.device_get(state))


class MixedOvercooked(Overcooked):
    """Draws each episode's kitchen by the `[kitchen]` `chances`. Both starts have that axis in front."""

    chances: Any = None
    return_bounds = Overcooked.return_bounds

    def reset(self, key: jax.Array) -> OvercookedState:
        kitchen_key, start_key = jax.random.split(key)
        index = jax.random.choice(kitchen_key, len(self.chances), p=jnp.asarray(self.chances))
        drawn = jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], (self.start, self.random_start))
        return Overcooked(*drawn).reset(start_key)


def build_game(grid: Grid, keys: Mapping[str, Any], horizon: float) -> Overcooked:
    """Makes a game from a checked grid, the keys of its layout and any of `OPTIONS`."""
    steps = as_whole("horizon", horizon, 1, MAX_TIMESTEP)
    if (observation := keys.get("observation", "lossless")) not in _OBSERVATIONS:
        raise BadValue(unknown("observation", observation, _OBSERVATIONS))
    draws_cells = as_flag("random_start_pos", keys.get("random_start_pos", False))
    item_chance = as_number("rnd_obj_prob_thresh", keys.get("rnd_obj_prob_thresh", 0), 0, 1)
    random_start = None
    if draws_cells or item_chance:
        random_start = RandomStart(np.bool_(draws_cells), np.float32(item_chance))
        keys = overridden(keys, {"start_state": None})
    keys = translated(keys, grid, steps)
    start = build_start(padded(grid, keys["outer_shape"]) if "outer_shape" in keys else grid, keys)
    if start.timestep >= steps:
        raise BadValue(f"start_state has the timestep {start.timestep}, so the game is over at horizon {steps}.")
    return Overcooked(start, random_start, steps, observation, as_whole("num_pots", keys.get("num_pots", 2), 0, 32))


def _settings(game: Overcooked) -> str:
    start = "a fixed" if game.random_start is None else "a random"
    return (
        f"(shape {game.start.kitchen.shape}, {game.num_players} players, horizon {game.horizon}, {start} start, "
        f"observation {game.observation!r}, num_pots {game.num_pots})"
    )
