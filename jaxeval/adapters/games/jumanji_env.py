"""jumanji's environments."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Box, Discrete, Env, MultiDiscrete, Outcome
from jaxeval._errors import BadType
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games.adapted import AdaptedEnv, Reductions
from jaxeval.adapters.games.infos import numbers_in
from jaxeval.adapters.games.libraries import import_library, require_game, with_attribute, without_wrappers
from jaxeval.adapters.games.limits import UNKNOWN_LIMIT, as_steps
from jaxeval.adapters.games.snapshots import Snapshot, copied
from jaxeval.adapters.games.spaces import as_masks


@without_checks()
def from_jumanji(
    game: Any,
    *,
    masks: bool = True,
    enforce_masks: bool = True,
    max_steps: int | None = None,
    reductions: Reductions = None,
    **options: Any,
) -> Env:
    """Adapts a jumanji environment, or makes one by name with `options`.

    A game with `num_agents` has a seat for each, and every seat is shown the library's whole observation.

    Args:
        game: an environment or its id. Wrappers that reset or batch it are left out.
        masks: whether agents are shown `action_mask` as their legal actions.
        enforce_masks: whether a masked action makes the episode invalid. Without, the game deals with it.
        max_steps: the steps after which to truncate, if not the game's own limit.
        reductions: by name of a metric, how it adds up over an episode: "sum", "max", "mean" or "last".
        **options: for `jumanji.make`, such as `time_limit=100`.
    """
    if isinstance(game, str):
        game = import_library("jumanji").make(game, **options)
    elif options:
        raise BadType(f"The options {list(options)} are for making a game by name. Pass them to jumanji.make.")
    require_game(game, "jumanji")
    game = without_wrappers(copied(game), "_env", "AutoResetWrapper", "VmapWrapper")
    spec, count = game.action_spec, getattr(game, "num_agents", None)
    mask = getattr(jax.eval_shape(game.reset, jax.random.key(0))[1].observation, "action_mask", None)
    has_seats = getattr(spec, "shape", ())[:1] == (count,)
    if not hasattr(spec, "maximum"):
        raise BadType(f"from_jumanji takes actions with bounds, got a {type(spec).__name__}. Subclass jaxeval.Env.")
    low, high = (np.broadcast_to(bound, spec.shape) for bound in (spec.minimum, spec.maximum))
    is_choice = hasattr(spec, "num_values")
    if not is_choice and mask is not None and mask.shape[:-1] == spec.shape:  # MultiCVRP gives its choices as a box.
        is_choice, high = True, np.full(spec.shape, mask.shape[-1] - 1)
    bounds = zip(low, high, strict=True) if has_seats else [(low, high)]
    spaces = tuple(_choices(top + 1) if is_choice else _Bounds.of(least, top, spec.dtype) for least, top in bounds)
    steps = as_steps(getattr(game, "time_limit", None)) or UNKNOWN_LIMIT
    return JumanjiEnv(Snapshot(game), spaces, has_seats, masks and is_choice and mask is not None, steps).adapted(
        reductions, max_steps=max_steps, enforce_masks=enforce_masks
    )


def _choices(sizes: np.ndarray) -> Any:
    return MultiDiscrete(sizes.tolist()) if sizes.ndim else Discrete(int(sizes))


class _Bounds(NamedTuple):
    """A `Box` that hashes."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: tuple[int, ...]
    dtype: Any

    @classmethod
    def of(cls, low: np.ndarray, high: np.ndarray, dtype: Any) -> "_Bounds":
        return cls(tuple(low.ravel().tolist()), tuple(high.ravel().tolist()), low.shape, dtype)


class JumanjiState(NamedTuple):
    inner: Any
    obs: Any


class JumanjiEnv(AdaptedEnv):
    spaces: tuple[Any, ...] = struct.field(pytree_node=False)
    has_seats: bool = struct.field(pytree_node=False)
    is_masked: bool = struct.field(pytree_node=False)
    max_steps: int

    @property
    def num_players(self) -> int:
        return len(self.spaces)

    def _reset(self, key: jax.Array) -> JumanjiState:
        inner, timestep = self.game.reset(key)
        return JumanjiState(inner, timestep.observation)

    def _step(self, key: jax.Array, state: JumanjiState, actions: tuple[Any, ...]) -> tuple[JumanjiState, Outcome]:
        action = jnp.asarray(jnp.stack(actions) if self.has_seats else actions[0], self.game.action_spec.dtype)
        # Some games write into the state that they are given.
        inner, timestep = self.game.step(jax.tree.map(lambda leaf: leaf, state.inner), action)
        decided = timestep.last() & jnp.all(timestep.discount == 0)
        reward, metrics = (
            jnp.broadcast_to(timestep.reward, self.num_players),
            numbers_in(timestep.extras or {}),
        )
        return JumanjiState(inner, timestep.observation), Outcome(reward, decided, timestep.last() & ~decided, metrics)

    def observe(self, state: JumanjiState, seat: int) -> Any:
        return state.obs

    def _space(self, seat: int) -> Any:
        space = self.spaces[seat]
        if isinstance(space, _Bounds):
            return Box(
                np.reshape(space.low, space.shape), np.reshape(space.high, space.shape), space.shape, space.dtype
            )
        return space

    def legal_actions(self, state: JumanjiState, seat: int) -> Any:
        if not self.is_masked:
            return super().legal_actions(state, seat)
        flags = jnp.asarray(state.obs.action_mask[seat] if self.has_seats else state.obs.action_mask, bool)
        # A snake that is walled in has no legal move, and has to make one all the same.
        return jax.tree.map(lambda legal: legal | ~legal.any(), as_masks(self.spaces[seat], flags))

    def _draw(self, inner: Any) -> Any:
        game, drawn = self.game.unwrapped, list[Any]()
        name = next((name for name in ("_viewer", "viewer") if hasattr(getattr(game, name, None), "_display")), None)
        if name is None:
            return game.render(inner)
        # A viewer shows its figure in a window, unless it was made to return an array.
        viewer = with_attribute(getattr(game, name), "_display", drawn.append)
        with_attribute(game, name, viewer).render(inner)
        return drawn[0] if drawn else None
