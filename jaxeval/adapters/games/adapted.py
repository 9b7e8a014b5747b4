"""What the games of all libraries share: the library's object, the way to its state, and the kinds of its metrics."""

import contextlib
from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Box, Discrete, Env, MultiDiscrete, Outcome
from jaxeval._arguments import MadeUpLimit
from jaxeval._errors import BadValue, Unsupported
from jaxeval._tracing.programs import traced
from jaxeval.adapters.games import pictures
from jaxeval.adapters.games.infos import known_reduction
from jaxeval.adapters.games.libraries import is_a_librarys
from jaxeval.adapters.games.snapshots import Snapshot, running, traced_once
from jaxeval.adapters.games.spaces import zero_action

Reduction: TypeAlias = Literal["sum", "max", "mean", "last"]
Reductions: TypeAlias = Mapping[str, Reduction] | None


class AdaptedEnv(Env):
    """Another library's game. A subclass defines `_reset`, `_step` with every number of the `info`, and `_space`.

    Attributes:
        snapshot: holds a copy of the library's own object.
        reductions: the user's choices for metrics, by name.
        enforce_masks: whether a masked action makes an episode invalid. If not, the game deals with it.
        limit_is_made_up: follows from `max_steps`. As a field, it keeps 10,000 apart from a made-up 10,000.
    """

    snapshot: Snapshot = struct.field(pytree_node=False)
    reductions: tuple[tuple[str, str], ...] = struct.field(pytree_node=False, default=(), kw_only=True)
    enforce_masks: bool = struct.field(pytree_node=False, default=True, kw_only=True)
    limit_is_made_up: bool = struct.field(pytree_node=False, default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "limit_is_made_up", isinstance(vars(self).get("max_steps"), MadeUpLimit))

    @property
    def game(self) -> Any:
        """The library's own object, as it was when it was adapted."""
        return self.snapshot.game

    @property
    def library_name(self) -> str:
        return type(getattr(self.game, "unwrapped", self.game)).__name__

    @property
    def max_metrics(self) -> tuple[str, ...]:
        return self._reduced_by("max")

    @property
    def mean_metrics(self) -> tuple[str, ...]:
        return self._reduced_by("mean")

    @property
    def last_metrics(self) -> tuple[str, ...]:
        return self._reduced_by("last")

    def reset(self, key: jax.Array) -> Any:
        return _library_reset(self, key)

    def step(self, key: jax.Array, state: Any, actions: tuple[Any, ...]) -> tuple[Any, Outcome]:
        state, outcome = _library_step(self, key, state, actions)
        return state, outcome.replace(metrics={name: x for name, x in outcome.metrics.items() if self._reduction(name)})

    def action_space(self, seat: int) -> Any:
        """The library's game takes any finite action, whatever box it declares."""

        def as_the_library_has_it(part: Any) -> Any:
            return part.replace(strict=self.enforce_masks and not isinstance(part, Box))

        def is_part(node: Any) -> bool:
            return isinstance(node, Box | Discrete | MultiDiscrete)

        with running(self.game):
            space = self._space(seat)
        return jax.tree.map(as_the_library_has_it, space, is_leaf=is_part)

    def library_state(self, state: Any) -> Any:
        """Returns what the library's own `step` takes, from `timestep.state` or a recorded state."""
        return state.inner

    def render_text(self, state: Any) -> str:
        return pictures.fields_as_text(self.library_state(state))

    def render_rgb(self, state: Any) -> np.ndarray:
        with running(self.game):
            drawn = self._draw(jax.tree.map(jnp.asarray, self.library_state(state)))
        if (picture := pictures.as_rgb(drawn)) is None:
            raise Unsupported(f"{self.library_name} has no picture in its library. Step through it as text.")
        return picture

    def adapted(self, reductions: Reductions = None, **fields: Any) -> Self:
        """Ends every adapter: takes in the user's choices, of which None is none, and traces the game as it is now."""
        env = self.replace(**{name: value for name, value in fields.items() if value is not None})
        if reductions:
            env = env.replace(reductions=tuple(sorted(reductions.items())))
            names = _entries(env)
            for name, how in reductions.items():
                if name not in names or how not in get_args(Reduction):
                    raise BadValue(
                        f"reductions maps an entry from {names} to one of {get_args(Reduction)}, got {name!r}: {how!r}."
                    )
        known = env.snapshot.known
        if known is None:
            # A game that cannot be traced is left to `evaluate`, which says what was called and with what.
            with contextlib.suppress(Exception):
                known = env.snapshot.known_by(traced(first_step, env, jax.random.key(0), keep_numpy=True))
        return env.replace(snapshot=known or env.snapshot)

    def _reset(self, key: jax.Array) -> Any:
        raise NotImplementedError

    def _step(self, key: jax.Array, state: Any, actions: tuple[Any, ...]) -> tuple[Any, Outcome]:
        raise NotImplementedError

    def _space(self, seat: int) -> Any:
        raise NotImplementedError

    def _draw(self, inner: Any) -> Any:
        """Returns an array, an image or a figure, or None if the library has none."""
        return None

    def _reduction(self, entry: str) -> str | None:
        """Returns how an entry of the `info` adds up over an episode, or None if it is no metric."""
        return dict(self.reductions).get(entry) or known_reduction(getattr(self.game, "unwrapped", self.game), entry)

    def _reduced_by(self, how: str) -> tuple[str, ...]:
        return tuple(name for name in _entries(self) if self._reduction(name) == how)


def first_step(env: AdaptedEnv, key: jax.Array) -> list[Any]:
    """Calls every method that plays."""
    seats, state = range(env.num_players), env.reset(key)
    spaces = tuple(map(env.action_space, seats))
    shown = [(env.observe(state, seat), env.legal_actions(state, seat)) for seat in seats]
    steps = [_library_step(env, key, state, zero_action(spaces))]
    if not is_a_librarys(type(env.game)):
        # In play, a Python number in the state has become an array. By then, a global of the game may have changed.
        settled = jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), steps[0][0])
        steps.append(_library_step(env, key, settled, zero_action(spaces)))
    return [spaces, shown, env.to_move(state), steps]


@traced_once
def _library_reset(env: AdaptedEnv, key: jax.Array) -> Any:
    return env._reset(key)


@traced_once
def _library_step(env: AdaptedEnv, key: jax.Array, state: Any, actions: tuple[Any, ...]) -> tuple[Any, Outcome]:
    return env._step(key, state, actions)


def _entries(env: AdaptedEnv) -> list[str]:
    """Returns the names of the numbers in the `info` of a step."""
    return list(jax.eval_shape(_first_info, env))


def _first_info(env: AdaptedEnv) -> dict[str, jax.Array]:
    """At the top level, so that JAX traces it once for each kind of game."""
    actions = zero_action(tuple(map(env.action_space, range(env.num_players))))
    return _library_step(env, jax.random.key(0), env.reset(jax.random.key(0)), actions)[1].metrics
