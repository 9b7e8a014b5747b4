"""JaxMARL's games as environments."""

import contextlib
import dataclasses
import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Discrete, Env, MultiDiscrete, Outcome
from jaxeval._arguments import MadeUpLimit
from jaxeval._dtypes import promoted
from jaxeval._errors import BadType, BadValue
from jaxeval._libraries import derives_from
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games import jaxmarl_pictures
from jaxeval.adapters.games.adapted import AdaptedEnv, Reductions
from jaxeval.adapters.games.infos import numbers_in
from jaxeval.adapters.games.libraries import (
    defining_module,
    import_library,
    refuse_if_bypassed,
    require_game,
    with_attribute,
)
from jaxeval.adapters.games.limits import CLEAR_NAMES, UNKNOWN_LIMIT, as_steps, candidates
from jaxeval.adapters.games.snapshots import Snapshot, copied, running
from jaxeval.adapters.games.spaces import as_action, as_masks, as_space, zero_action


@without_checks()
def from_jaxmarl(game: Any, *, enforce_masks: bool = True, reductions: Reductions = None, **options: Any) -> Env:
    """Adapts a JaxMARL game, or makes one by name. Seat `i` is `game.agents[i]`; in Hanabi, the `i`th to play.

    Args:
        game: an environment or its name.
        enforce_masks: whether a masked action makes the episode invalid. Without, the game deals with it.
        reductions: by name of a metric, how it adds up over an episode: "sum", "max", "mean" or "last".
        **options: for `jaxmarl.make`. A game that is made already takes `max_steps`, after which it is truncated.
    """
    max_steps = None if isinstance(game, str) else options.pop("max_steps", None)
    if isinstance(game, str):
        game = _make(game, options)
    elif options:
        raise BadType(f"The options {list(options)} are for making a game by name. Pass them to jaxmarl.make.")
    require_game(game, "jaxmarl")
    refuse_if_bypassed(game, "jaxmarl", step="step_env")
    return _adapt(copied(game)).adapted(reductions, max_steps=max_steps, enforce_masks=enforce_masks)


def _adapt(game: Any) -> AdaptedEnv:
    num_players = len(game.agents)
    if hasattr(game, "get_legal_moves") and hasattr(game, "deck_size"):
        # Each card is played or discarded once and may buy a hint, beside the first hints and the last round.
        return HanabiEnv(Snapshot(game), num_players, 2 * game.deck_size + game.max_info_tokens + num_players)
    if derives_from(game, "jaxmarl.environments.mabrax"):
        if type(game.env).__name__ == "AutoResetWrapper":
            game = with_attribute(game, "env", game.env.env)
        steps = math.ceil(game.episode_length / game.action_repeat) if game.episode_length else UNKNOWN_LIMIT
        return BraxEnv(Snapshot(game), num_players, steps)
    special = (cls for module, cls in _SPECIAL.items() if derives_from(game, f"jaxmarl.environments.{module}"))
    env = next(special, JaxmarlEnv)(Snapshot(game), num_players, UNKNOWN_LIMIT)
    clock = _find_clock(env)
    if clock is None:
        return env
    # Many games check their limit before they count the step, and so last one step longer.
    exact = hasattr(game, "num_inner_steps") or type(game).__module__.startswith("jaxmarl.environments.overcooked")
    steps = clock.steps + (not exact)
    # Where no trace shows that the game reads this number, its name may mean something else.
    return env.replace(max_steps=MadeUpLimit(steps) if clock.relaxed is None else steps, clock=clock)


def _make(name: str, options: dict[str, Any]) -> Any:
    jaxmarl = import_library("jaxmarl")
    if name == "overcooked" and isinstance(layout := options.get("layout"), str):
        layouts = import_library("jaxmarl.environments.overcooked").overcooked_layouts
        if layout not in layouts:
            raise BadValue(f"JaxMARL has no layout {layout!r}. Choose from {', '.join(layouts)}.")
        options = options | {"layout": layouts[layout]}
    return jaxmarl.make(name, **options)


@dataclasses.dataclass(frozen=True)
class Clock:
    """A game's step limit, and a copy of the game with a higher one where that can be had."""

    steps: int
    relaxed: Any = dataclasses.field(default=None, compare=False, repr=False)


def _find_clock(env: "JaxmarlEnv") -> Clock | None:
    game, key = env.game, jax.random.key(0)
    if hasattr(game, "num_inner_steps"):
        declared = game.num_inner_steps * getattr(game, "num_outer_steps", 1)
        limits = candidates(game, ["num_outer_steps" if hasattr(game, "num_outer_steps") else "num_inner_steps"])
    else:
        declared = next(filter(None, (as_steps(getattr(game, name, None)) for name in CLEAR_NAMES)), None)
        limits = [limit for limit in candidates(game) if declared in (None, limit.steps)]

    def ended(game: Any, key: jax.Array, inner: Any, actions: Any) -> jax.Array:
        return game.step_env(key, inner, actions)[3]["__all__"]

    if limits and "step_env" not in vars(game):  # A copy would step by the first game's closure.
        inner = jax.eval_shape(lambda key: game.reset(key)[1], key)
        spaces = tuple(map(env.action_space, range(env.num_players)))
        actions = jax.eval_shape(lambda: env._for_game(zero_action(spaces)))
        for limit in limits:
            if _is_smax(game) or limit.ends_game(game, ended, key, inner, actions):
                return Clock(declared or limit.steps, limit.raised(game))
    return None if declared is None else Clock(declared)


def _is_smax(game: Any) -> bool:
    return defining_module(game, "step_env").startswith("jaxmarl.environments.smax.")


class JaxmarlState(NamedTuple):
    inner: Any
    obs: tuple[Any, ...]
    time: jax.Array


class JaxmarlEnv(AdaptedEnv):
    num_players: int
    max_steps: int
    clock: Clock | None = struct.field(pytree_node=False, default=None)

    @property
    def library_name(self) -> str:
        return type(self.game).__name__

    def _reset(self, key: jax.Array) -> JaxmarlState:
        obs, inner = self.game.reset(key)
        return JaxmarlState(inner, self._by_seat(inner, obs), jnp.int32(0))

    def _step(
        self, key: jax.Array, state: JaxmarlState, actions: tuple[jax.Array, ...]
    ) -> tuple[JaxmarlState, Outcome]:
        by_agent = self._for_game(actions)
        obs, inner, rewards, dones, info = self.game.step_env(key, state.inner, by_agent)
        # Only the end of the whole game counts: an agent that is done may still share the team's rewards.
        done = jnp.asarray(dones["__all__"], bool).reshape(())
        truncated = done & jnp.reshape(self._timed_out(key, state, by_agent, inner), ())
        reward = jnp.stack(promoted(*(jnp.reshape(one, ()) for one in self._by_seat(inner, rewards))))
        outcome = Outcome(
            reward, done & ~truncated, truncated, numbers_in(info, self.game.agents), self._winners(inner)
        )
        return JaxmarlState(inner, self._by_seat(inner, obs), state.time + 1), outcome

    def observe(self, state: JaxmarlState, seat: int) -> Any:
        return state.obs[seat]

    @property
    def seat_names(self) -> tuple[str, ...]:
        """The roles of the agents, such as "speaker" for `speaker_0`, unless all have the same."""
        roles = tuple(str(agent).rstrip("_0123456789") for agent in self.game.agents)
        return roles if len(set(roles)) > 1 else ()

    def _space(self, seat: int) -> Any:
        with jax.ensure_compile_time_eval():  # The sizes of a MultiDiscrete come as an array.
            return as_space(self.game.action_space(self.game.agents[seat]))

    def legal_actions(self, state: JaxmarlState, seat: int) -> Any:
        space = self.action_space(seat)
        if isinstance(space, Discrete):
            with contextlib.suppress(NotImplementedError):
                mask = self._mask(state, seat)
                if mask.size == space.n:
                    return mask.reshape(space.n)
                with jax.ensure_compile_time_eval():
                    mask = self._mask(state, seat)
                    # JaxNav gives two ones whatever its actions are. Such a constant rules nothing out.
                    if isinstance(mask, jax.core.Tracer) or not mask.all():
                        raise BadValue(
                            f"{self.library_name}.get_avail_actions gives {self.game.agents[seat]!r} a mask of shape "
                            f"{mask.shape} for {space.n} actions. Give one flag per action."
                        )
        elif isinstance(space, MultiDiscrete | dict | tuple):
            with contextlib.suppress(NotImplementedError):
                given = self._by_seat(state.inner, self._masks(state.inner))[seat]
                return as_masks(space, jax.tree.map(lambda mask: jnp.asarray(mask, float) > 0, given))
        return super().legal_actions(state, seat)

    def render_text(self, state: JaxmarlState) -> str:
        with running(self.game):
            return jaxmarl_pictures.text(self.game, state.inner) or super().render_text(state)

    def _draw(self, inner: Any) -> Any:
        return jaxmarl_pictures.picture(self.game, inner)

    def _winners(self, inner: Any) -> jax.Array | None:
        return None

    def _timed_out(self, key: jax.Array, state: JaxmarlState, actions: Any, after: Any) -> Any:
        """Says whether an ending on this step is the clock's alone."""
        if self.clock is None:
            return False
        at_limit, relaxed = state.time + 1 >= self.clock.steps, self.clock.relaxed
        if relaxed is None:
            return at_limit
        if _is_smax(self.game):  # Its ending can be read off the state, which spares a second run of its inner loop.
            return at_limit & ~relaxed.is_terminal(after)
        return at_limit & jnp.logical_not(relaxed.step_env(jax.random.clone(key), state.inner, actions)[3]["__all__"])

    def _mask(self, state: JaxmarlState, seat: int) -> jax.Array:
        return jnp.asarray(self._by_seat(state.inner, self._masks(state.inner))[seat], float) > 0

    def _masks(self, inner: Any) -> dict[str, jax.Array]:
        with running(self.game):
            return self.game.get_avail_actions(inner)

    def _by_seat(self, inner: Any, by_agent: Any) -> tuple[Any, ...]:
        agents = self.game.agents
        if isinstance(by_agent, Mapping) and all(agent in by_agent for agent in agents):
            return tuple(by_agent[agent] for agent in agents)
        if isinstance(by_agent, tuple | list) and not hasattr(by_agent, "_fields") and len(by_agent) == len(agents):
            return tuple(by_agent)
        keyed = isinstance(by_agent, Mapping) and any(agent in by_agent for agent in agents)
        if keyed or {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(by_agent)} != {(len(agents),)}:
            raise BadValue(
                f"{self.library_name} returned the shapes {jax.tree.map(jnp.shape, by_agent)}, which do not split "
                f"among the agents {agents}. Return observations, rewards and masks as dicts with a key for each."
            )
        return tuple(jax.tree.map(operator.itemgetter(seat), by_agent) for seat in range(len(agents)))

    def _for_game(self, actions: tuple[jax.Array, ...]) -> Any:
        return self._by_agent(tuple(map(as_action, map(self.game.action_space, self.game.agents), actions)))

    def _by_agent(self, actions: tuple[Any, ...]) -> Any:
        return dict(zip(self.game.agents, actions, strict=True))


class BraxEnv(JaxmarlEnv):
    def _timed_out(self, key: jax.Array, state: JaxmarlState, actions: Any, after: Any) -> Any:
        return after.info.get("truncation", 0) > 0


class SmaxEnv(JaxmarlEnv):
    def _winners(self, inner: Any) -> jax.Array:
        """A side has won once it alone is alive. If both fall together, nobody has."""
        alive, count = getattr(inner, "state", inner).unit_alive, self.game.num_allies
        allies, enemies = alive[:count].any(), alive[count:].any()
        return jnp.where(jnp.arange(self.num_players) < count, allies & ~enemies, enemies & ~allies)


class StormEnv(JaxmarlEnv):
    def _by_seat(self, inner: Any, by_agent: Any) -> tuple[Any, ...]:
        if isinstance(by_agent, Mapping) and "inventory" in by_agent:  # It alone has the agents on its last axis.
            by_agent = {**by_agent, "inventory": by_agent["inventory"].T}
        return super()._by_seat(inner, by_agent)

    def _by_agent(self, actions: tuple[Any, ...]) -> Any:
        return actions  # storm_2p unpacks its actions, and from a dict would play the keys.


class HanabiEnv(JaxmarlEnv):
    @property
    def return_bounds(self) -> tuple[int, int] | None:
        has_own_rules = defining_module(self.game, "step_env").startswith("jaxmarl.")
        return (0, self.game.num_colors * self.game.num_ranks) if has_own_rules else None

    def to_move(self, state: JaxmarlState) -> jax.Array:
        return state.inner.cur_player_idx.astype(bool)

    def _masks(self, inner: Any) -> dict[str, jax.Array]:
        with running(self.game):
            return self.game.get_legal_moves(inner)

    def _by_seat(self, inner: Any, by_agent: dict[str, Any]) -> tuple[Any, ...]:
        in_order = super()._by_seat(inner, by_agent)
        # JaxMARL 0.0.7 never shuffles the order of play.
        return tuple(jnp.stack(in_order)[inner.seat_order]) if hasattr(inner, "seat_order") else in_order

    def _by_agent(self, actions: tuple[jax.Array, ...]) -> dict[str, jax.Array]:
        return dict.fromkeys(self.game.agents, jnp.stack(actions).sum())  # It reads the mover's; idle seats send 0.


_SPECIAL: dict[str, type[JaxmarlEnv]] = {"storm": StormEnv, "smax": SmaxEnv}
