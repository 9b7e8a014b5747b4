"""brax's environments."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Box, Env, Outcome
from jaxeval._arguments import positive_int
from jaxeval._errors import BadType, BadValue, Unsupported
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games.adapted import AdaptedEnv, Reductions
from jaxeval.adapters.games.infos import numbers_in
from jaxeval.adapters.games.libraries import import_library, require_game, without_wrappers
from jaxeval.adapters.games.limits import UNKNOWN_LIMIT
from jaxeval.adapters.games.snapshots import Snapshot, copied

_USUAL_LENGTH = 1000  # What `brax.envs.create` gives every game.
_TOTALS = "jaxeval_totals"


@without_checks()
def from_brax(game: Any, *, max_steps: int | None = None, reductions: Reductions = None, **options: Any) -> Env:
    """Adapts a brax environment, or makes one by name with `options`.

    Args:
        game: an environment or its name. Wrappers that reset or batch it are left out.
        max_steps: the decisions after which to truncate. By default, those of its `EpisodeWrapper`, or else 1,000.
        reductions: by name of a metric, how it adds up over an episode: "sum", "max", "mean" or "last". By default they
            are summed, and those named `..._per_step` averaged.
        **options: for `brax.envs.get_environment`, such as `backend="spring"`.
    """
    if isinstance(game, str):
        envs = import_library("brax.envs")
        if game not in envs._envs:
            raise BadValue(f"brax has no environment {game!r}. Choose from {', '.join(envs._envs)}.")
        game = envs.get_environment(game, **options)
    elif options:
        raise BadType(f"The options {list(options)} are for making a game by name. Pass them to brax.envs.create.")
    require_game(game, "brax")
    game, max_steps = with_episodes(for_one_game(copied(game)), max_steps, _USUAL_LENGTH, action_repeat=1)
    return BraxEnv(Snapshot(game), game.action_size, max_steps).adapted(reductions)


def for_one_game(game: Any) -> Any:
    if any(type(layer).__name__.endswith("DomainRandomizationVmapWrapper") for layer in _layers(game)):
        raise BadType("A randomised batch of systems is no single game. Adapt each system, and pass them as a pool.")
    return without_wrappers(game, "env", "AutoResetWrapper", "VmapWrapper", "EvalWrapper")


def with_episodes(game: Any, max_steps: int | None, length: int | None, action_repeat: int) -> tuple[Any, int]:
    """Readies a copy of a game, and returns it with its `max_steps`. Its `EpisodeWrapper` overrules the last two."""
    wrapper_class = import_library("brax.envs.wrappers.training").EpisodeWrapper
    episodes = next((layer for layer in _layers(game) if isinstance(layer, wrapper_class)), None)
    if episodes is None and action_repeat > 1:
        game = episodes = wrapper_class(game, length or UNKNOWN_LIMIT, action_repeat)
    if episodes is not None:
        length, action_repeat = episodes.episode_length, episodes.action_repeat
    if max_steps is None:
        max_steps = UNKNOWN_LIMIT if length is None else math.ceil(length / action_repeat)
    elif episodes is not None and (positive_int("max_steps", max_steps) - 1) * action_repeat >= episodes.episode_length:
        episodes.episode_length = max_steps * action_repeat
    if action_repeat > 1:
        episodes.env = _Totalling(episodes.env)  # type: ignore[union-attr]
    return game, max_steps


def _layers(game: Any) -> Iterator[Any]:
    yield game
    if "env" in vars(game):
        yield from _layers(game.env)


class _Totalling:
    """Stands inside an `EpisodeWrapper` that repeats actions, which would show only the last step's metrics."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self, key: jax.Array) -> Any:
        return _with_fresh_totals(self.env.reset(key))

    def step(self, state: Any, action: jax.Array) -> Any:
        totals, state = state.info[_TOTALS], self.env.step(state, action)
        now = {name: value.astype(float) for name, value in numbers_in(state.metrics).items()}
        sums = {name: total + now[name] for name, total in totals["sum"].items()}
        highest = {name: jnp.maximum(most, now[name]) for name, most in totals["max"].items()}
        return state.replace(info=state.info | {_TOTALS: {"sum": sums, "max": highest}})

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "env"), name)


def _with_fresh_totals(state: Any, names: Any = None) -> Any:
    shapes = {name: value.shape for name, value in (numbers_in(state.metrics) if names is None else names).items()}
    sums = {name: jnp.zeros(shape) for name, shape in shapes.items()}
    highest = {name: jnp.full(shape, -jnp.inf, float) for name, shape in shapes.items()}
    return state.replace(info=state.info | {_TOTALS: {"sum": sums, "max": highest}})


class BraxEnv(AdaptedEnv):
    """Its state is the library's."""

    action_size: int = struct.field(pytree_node=False)
    max_steps: int
    num_players = 1

    def _reset(self, key: jax.Array) -> Any:
        return self.game.reset(key)

    def _step(self, key: jax.Array, state: Any, actions: tuple[jax.Array, ...]) -> tuple[Any, Outcome]:
        if _TOTALS in state.info:
            state = _with_fresh_totals(state, state.info[_TOTALS]["sum"])
        state = self.game.step(jax.tree.map(lambda leaf: leaf, state), actions[0])  # It writes into the dicts.
        done, timed_out = (jnp.asarray(flag, float) > 0 for flag in (state.done, state.info.get("truncation", 0)))
        metrics, totals = numbers_in(state.metrics), state.info.get(_TOTALS)
        if totals is not None:
            totals = totals | {"mean": {name: total / self.game.action_repeat for name, total in totals["sum"].items()}}
            metrics = {name: totals.get(self._reduction(name), {}).get(name, last) for name, last in metrics.items()}
        return state, Outcome(jnp.reshape(state.reward, 1), done & ~timed_out, timed_out, metrics)

    def observe(self, state: Any, seat: int) -> Any:
        return state.obs

    def library_state(self, state: Any) -> Any:
        return state

    def _space(self, seat: int) -> Box:
        return Box(-1.0, 1.0, (self.action_size,))

    def _reduction(self, entry: str) -> str:
        """brax's own evaluator has a rule for every metric of every game."""
        return super()._reduction(entry) or ("mean" if entry.endswith("per_step") else "sum")

    def _draw(self, inner: Any) -> Any:
        try:
            return self._frame(inner)
        except import_library("mujoco").FatalError as error:
            raise Unsupported(f"MuJoCo draws through OpenGL. Set MUJOCO_GL to egl or osmesa: {error}") from None

    def _frame(self, inner: Any) -> Any:
        return self.game.render([inner.pipeline_state])
