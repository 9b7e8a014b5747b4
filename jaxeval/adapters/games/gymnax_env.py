"""The environments of gymnax, and of Craftax, which follows it, as environments of one player."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Env, Outcome
from jaxeval._dtypes import promoted
from jaxeval._errors import BadType
from jaxeval._libraries import derives_from
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games.adapted import AdaptedEnv, Reductions
from jaxeval.adapters.games.infos import numbers_in
from jaxeval.adapters.games.libraries import defining_module, import_library, refuse_if_bypassed, require_game
from jaxeval.adapters.games.limits import UNKNOWN_LIMIT, Limit, as_steps, candidates
from jaxeval.adapters.games.parameters import require_read
from jaxeval.adapters.games.snapshots import Snapshot, copied
from jaxeval.adapters.games.spaces import as_action, as_space, zero_action

_USUAL_LIMIT = ("params", "max_steps_in_episode")
# By the module of a game's rules, the bounds of a return after so many steps.
_RETURN_BOUNDS = {
    "gymnax.environments.classic_control.cartpole": lambda steps: (0, steps),
    "gymnax.environments.classic_control.acrobot": lambda steps: (-steps, 0),
    "gymnax.environments.classic_control.mountain_car": lambda steps: (-steps, 0),
    "gymnax.environments.bsuite.catch": lambda steps: (-1, 1),
    "gymnax.environments.misc.rooms": lambda steps: (0, 1),
}


@without_checks()
def from_gymnax(
    game: Any, params: Any = None, *, max_steps: int | None = None, reductions: Reductions = None, **changes: Any
) -> Env:
    """Adapts a game of gymnax or Craftax, or makes one by name. Its parameters are leaves, so a sweep compiles once.

    Args:
        game: an environment or its id.
        params: by default, the environment's own.
        max_steps: the steps after which to truncate, if not the game's own limit.
        reductions: by entry of the game's `info`, "sum", "max", "mean" or "last". That makes it a metric.
        **changes: fields of `params` to replace, such as `gravity=5.0`. One that the game never reads is refused.

    Example:
        ```python
        from jaxeval.adapters import from_gymnax

        tasks = {"Earth": from_gymnax("CartPole-v1"), "Moon": from_gymnax("CartPole-v1", gravity=1.6)}
        ```
    """
    if not isinstance(game, str):
        require_game(game, "gymnax")
    snapshot = _make(game) if isinstance(game, str) else Snapshot(copied(game))
    game = snapshot.game
    refuse_if_bypassed(game, "gymnax", step="step_env", reset="reset_env")
    usual = game.default_params
    given = usual if params is None else params
    if max_steps is not None and "max_steps" in getattr(given, "__dataclass_fields__", ()):
        changes, max_steps = changes | {"max_steps": max_steps}, None
    params = given.replace(**changes) if changes else given
    if isinstance(getattr(params, "max_steps_in_episode", None), jax.core.Tracer):
        raise BadType("max_steps_in_episode sets array shapes. Adapt outside jit, and pass the adapted game in.")
    limit = _step_limit(game, params)
    # Under a name of its own, a game may look at its clock before it counts the step.
    own_limit = UNKNOWN_LIMIT if limit is None else limit.steps + (limit.paths != (_USUAL_LIMIT,))
    env = GymnaxEnv(snapshot, params, limit, own_limit).adapted(reductions, max_steps=max_steps)
    require_read(env, usual, changes, also_read=[path[-1] for path in limit.paths] if limit else [])
    return env


def _step_limit(game: Any, params: Any) -> Limit | None:
    if defining_module(game, "step_env").startswith("craftax."):
        return Limit(int(params.max_timesteps), (("params", "max_timesteps"),))
    settings = {"game": game, "params": params}
    steps = as_steps(getattr(params, "max_steps_in_episode", None))
    usual = None if steps is None else Limit(steps, (_USUAL_LIMIT,))
    others = [limit for limit in candidates(settings) if limit != usual]
    # Every game inherits a limit of 1, whether or not it ever reads it.
    trusted = None if steps == 1 else usual
    if type(game).__module__.startswith("gymnax.") or (trusted and not others):
        return usual

    def ended(settings: dict[str, Any], key: jax.Array) -> jax.Array:
        game, params = settings["game"], settings["params"]
        space = game.action_space(params)
        action = as_action(space, zero_action(as_space(space)))
        _, state, _, done, _ = game.step_env(key, game.reset_env(key, params)[1], action, params)
        return jnp.logical_or(done, game.is_truncated(state, params)) if hasattr(game, "is_truncated") else done

    limits = [usual, *others] if usual else others
    return next((limit for limit in limits if limit.ends_game(settings, ended, jax.random.key(0))), trusted)


@functools.cache
def _make(name: str) -> Snapshot:
    """One for each name, so that a long list of tasks traces the game once."""
    if name.startswith("Craftax"):
        return Snapshot(import_library("craftax.craftax_env").make_craftax_env_from_name(name, auto_reset=False))
    return Snapshot(import_library("gymnax").make(name)[0])


class GymnaxState(NamedTuple):
    inner: Any
    obs: Any


class GymnaxEnv(AdaptedEnv):
    params: Any
    limit: Limit | None = struct.field(pytree_node=False)
    max_steps: int
    num_players = 1

    @property
    def library_name(self) -> str:
        return self.game.name

    @property
    def return_bounds(self) -> tuple[int, int] | None:
        bounds = _RETURN_BOUNDS.get(defining_module(self.game, "step_env"))
        return None if bounds is None else bounds(int(self.max_steps))

    def _reset(self, key: jax.Array) -> GymnaxState:
        obs, inner = self.game.reset_env(key, self.params)
        return GymnaxState(inner, obs)

    def _step(self, key: jax.Array, state: GymnaxState, actions: tuple[Any, ...]) -> tuple[GymnaxState, Outcome]:
        action = as_action(self.game.action_space(self.params), actions[0])
        obs, inner, reward, terminated, info = self.game.step_env(key, state.inner, action, self.params)
        if hasattr(self.game, "is_truncated"):
            truncated = self.game.is_truncated(inner, self.params)
        else:
            # Before gymnax 1.1, one flag stands for both.
            done = jnp.asarray(terminated, bool)
            truncated = done & self._timed_out(key, state.inner, action, inner)
            terminated = done & ~truncated
        terminated, truncated = (jnp.asarray(flag, bool).reshape(()) for flag in (terminated, truncated))
        if derives_from(inner, "craftax"):
            info = info | _achievements_so_far(inner)
        outcome = Outcome(jnp.reshape(reward, 1), terminated, truncated, numbers_in(info))
        return GymnaxState(inner, obs), outcome

    def observe(self, state: GymnaxState, seat: int) -> Any:
        return state.obs

    def _space(self, seat: int) -> Any:
        with jax.ensure_compile_time_eval():  # The sizes of a MultiDiscrete come as an array.
            return as_space(self.game.action_space(self.params))

    def _draw(self, inner: Any) -> Any:
        if derives_from(self.game, "craftax"):
            renderer = import_library(f"{type(inner).__module__.rpartition('.')[0]}.renderer")
            if hasattr(renderer, "render_craftax_pixels"):  # Before Craftax 1.6.1.
                return renderer.render_craftax_pixels(inner, 16)
            return renderer.make_craftax_pixel_renderer(16)(inner)
        return self.game.render(inner, self.params) if hasattr(self.game, "render") else None

    def _timed_out(self, key: jax.Array, before: Any, action: jax.Array, after: Any) -> Any:
        """Says whether the game would have gone on under a higher limit."""
        if self.limit is None:
            return False
        settings = {"game": self.game, "params": self.params}
        raised = self.limit.raised(settings)
        rules = defining_module(self.game, "step_env")
        # Asking the state is cheaper than a second step, but these two store a time-out there, as a user may.
        if rules.startswith(("gymnax.", "craftax.")) and not rules.endswith(("breakout", "space_invaders")):
            ended = raised["game"].is_terminal(after, raised["params"])
        else:
            ended = raised["game"].step_env(jax.random.clone(key), before, action, raised["params"])[3]
        time, limit = getattr(after, "time", jnp.inf), self.limit.read(settings)
        return jnp.logical_not(ended) & jnp.greater_equal(*promoted(time, limit))


def _achievements_so_far(inner: Any) -> dict[str, jax.Array]:
    """Craftax reports zeros until the game's own end, which a cut by `max_steps` never reaches."""
    variant = type(inner).__module__.split(".")[1]
    common = import_library(f"craftax.{variant}.envs.common")
    report = getattr(common, "compute_score", None) or common.log_achievements_to_info
    return report(inner, True)
