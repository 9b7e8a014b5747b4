"""XLand-MiniGrid's environments, and its benchmarks as pools of tasks."""

import functools
import re
from typing import Any

import jax
import jax.numpy as jnp

from jaxeval import Discrete, Env, Outcome, Pool
from jaxeval._errors import BadType
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games.adapted import AdaptedEnv
from jaxeval.adapters.games.libraries import defining_module, import_library, require_game, without_wrappers
from jaxeval.adapters.games.snapshots import Snapshot, copied


@without_checks()
def from_xminigrid(
    game: Any, params: Any = None, *, benchmark: Any = None, group: Any = None, **changes: Any
) -> Env | Pool:
    """Adapts an XLand-MiniGrid environment, or makes one by name. With a `benchmark`, it is a pool of tasks.

    Args:
        game: an environment or its id. Wrappers that change the observation stay; those that reset are left out.
        params: what `xminigrid.make` gave with the environment. By name, its own.
        benchmark: an `xminigrid.benchmarks.Benchmark`, with a task for each of its rule sets.
        group: the group of those tasks, such as "train"; or one for each.
        **changes: fields of `params` to replace, such as `max_steps=100`.
    """
    if isinstance(game, str):
        snapshot, own_params = _make(game)
        params = own_params if params is None else params
    else:
        require_game(game, "xminigrid")
        snapshot = Snapshot(without_wrappers(copied(game), "_env", "AutoResetWrapper"))
    if params is None:
        raise BadType("An XLand-MiniGrid environment does not know its size. Pass the params that came with it.")
    env = XLandEnv(snapshot, params.replace(**changes)).adapted()
    if benchmark is None:
        return env if group is None else Pool.of([env], group=group)
    if not (hasattr(benchmark, "get_ruleset") and hasattr(params, "ruleset")):
        raise BadType(
            "benchmark takes what xminigrid.load_benchmark returns, for an XLand-MiniGrid-... environment. "
            f"Got a {type(benchmark).__name__} for {env.library_name}."
        )

    def task(index: jax.Array) -> Env:
        return env.replace(params=env.params.replace(ruleset=benchmark.get_ruleset(index)))

    return Pool.stacked(jax.vmap(task)(jnp.arange(benchmark.num_rulesets())), group=group)


@functools.cache
def _make(name: str) -> tuple[Snapshot, Any]:
    """One for each name, so that a long list of tasks traces the game once."""
    game, params = import_library("xminigrid").make(name)
    return Snapshot(game), params


class XLandEnv(AdaptedEnv):
    """Its state is the library's time step."""

    params: Any
    num_players = 1

    @property
    def max_steps(self) -> int:
        return self.params.max_steps

    @property
    def library_name(self) -> str:
        return type(without_wrappers(self.game, "_env", "")).__name__

    @property
    def return_bounds(self) -> tuple[int, int] | None:
        layers = [self.game, without_wrappers(self.game, "_env", "")]
        return (0, 1) if all(defining_module(layer, "step").startswith("xminigrid.") for layer in layers) else None

    def _reset(self, key: jax.Array) -> Any:
        return self.game.reset(self.params, key)

    def _step(self, key: jax.Array, state: Any, actions: tuple[jax.Array, ...]) -> tuple[Any, Outcome]:
        state = self.game.step(self.params, state.replace(state=state.state.replace(**self._fixed_rules())), actions[0])
        decided = state.last() & (state.discount == 0)
        # In the Memory games a wrong exit ends the game too, and pays nothing.
        return state, Outcome(
            state.reward[None], decided, state.last() & ~decided, {"success": decided & (state.reward > 0)}
        )

    def observe(self, state: Any, seat: int) -> Any:
        return state.observation

    def _space(self, seat: int) -> Discrete:
        return Discrete(self.game.num_actions(self.params))

    def library_state(self, state: Any) -> Any:
        return state

    def render_text(self, state: Any) -> str:
        coloured = self.game.render(self.params.replace(render_mode="rich_text"), state)
        return re.sub(r"\[/?bold \w+\]", "", coloured)

    def _fixed_rules(self) -> dict[str, jax.Array]:
        """Returns the goal and the rules, unless a reset draws them or the user's own step may change them.

        The library branches on both. Read from each game's own state, they make `vmap` compute every branch.
        """

        def rules(key: jax.Array) -> dict[str, jax.Array]:
            return {name: getattr(self.reset(key).state, name) for name in ("goal_encoding", "rule_encoding")}

        if not defining_module(without_wrappers(self.game, "_env", ""), "step").startswith("xminigrid.environment"):
            return {}
        try:
            return jax.vmap(rules, out_axes=None)(jax.random.split(jax.random.key(0), 1))
        except ValueError:  # They depend on the key.
            return {}

    def _draw(self, inner: Any) -> Any:
        return self.game.render(self.params.replace(render_mode="rgb_array"), inner)
