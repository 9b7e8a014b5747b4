"""A game as the evaluator plays it: each method traced as it is at this call, and checked against its contract."""

import dataclasses
import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._arguments import MadeUpLimit, is_concrete, positive_int
from jaxeval._dtypes import common_dtype
from jaxeval._errors import BadType, BadValue
from jaxeval._tracing.programs import Code, Outline, Program
from jaxeval._tracing.spelling import digest_of_array
from jaxeval.core import trees
from jaxeval.core.action_checks import check_masks, check_space, require_flags
from jaxeval.core.contracts import Subject, require_pair, settle, strong
from jaxeval.core.env import Env, Outcome
from jaxeval.core.spaces import Box, Space, as_masks, map_parts
from jaxeval.core.tracing import calling, reach, working_bytes
from jaxeval.core.trees import PyTree, Shapes

COUNTER: Any = jax.ShapeDtypeStruct((), jnp.int32)
WON, OTHERS_WON = "won", "others_won"


@dataclasses.dataclass(frozen=True)
class GameSettings:
    """What a game declares.

    Attributes:
        reductions: pairs each metric with "sum", "max", "mean" or "last".
        limit_is_made_up: whether an adapter chose `max_steps`.
        names_winners: whether its metric `won` is the `[player]` flags of `Outcome.winners`.
    """

    name: str
    num_players: int
    max_steps: int
    reductions: tuple[tuple[str, str], ...]
    limit_is_made_up: bool
    names_winners: bool

    @property
    def lasting(self) -> tuple[Any, ...]:
        """The part that goes into the digests of saved results, and so is the same in every release."""
        return self.name, self.num_players, self.max_steps


@dataclasses.dataclass(frozen=True)
class GameShapes:
    """What one game gives. Rewards and metrics are floats, as they are added up.

    Attributes:
        codes: those of its methods. With the settings and the bounds, they determine all else.
        bounds: digests of the numbers in `spaces`.
        is_masked: by seat, whether an action within its space can be illegal.
        spaces: by seat. A bound that depends on the game's weights is only a shape.
        flag_metrics: the metrics that a step gives as bools.
        is_symmetric: whether all seats have the same observations, masks and actions.
    """

    settings: GameSettings
    codes: tuple[Code, ...]
    bounds: tuple[tuple[str | None, ...], ...]
    is_masked: tuple[bool, ...]
    spaces: tuple[Space, ...] = dataclasses.field(compare=False)
    state: Shapes = dataclasses.field(compare=False)
    obs: tuple[Shapes, ...] = dataclasses.field(compare=False)
    masks: tuple[Shapes, ...] = dataclasses.field(compare=False)
    actions: tuple[Shapes, ...] = dataclasses.field(compare=False)
    outcome: Outcome = dataclasses.field(compare=False)
    flag_metrics: frozenset[str] = dataclasses.field(compare=False)
    is_symmetric: bool = dataclasses.field(compare=False)


class TracedGame(struct.PyTreeNode):
    """It has the methods of an `Env`, whose results have the dtypes of `shapes`. It runs only programs."""

    programs: dict[str, Program]
    shapes: GameShapes = struct.field(pytree_node=False)
    weights: list[Any] | None = None

    @property
    def num_players(self) -> int:
        return self.shapes.settings.num_players

    @property
    def max_steps(self) -> int:
        return self.shapes.settings.max_steps

    @property
    def reductions(self) -> dict[str, str]:
        return dict(self.shapes.settings.reductions)

    def reset(self, key: jax.Array) -> PyTree:
        return trees.cast(self._call("reset", key), self.shapes.state)

    def next_episode(self, key: jax.Array, state: PyTree, episode: jax.Array) -> PyTree:
        return trees.cast(self._call("next_episode", key, state, episode), self.shapes.state)

    def step(self, key: jax.Array, state: PyTree, actions: tuple[Any, ...]) -> tuple[PyTree, Outcome]:
        return trees.cast(self._call("step", state, actions, key), (self.shapes.state, self.shapes.outcome))

    def observe(self, state: PyTree, seat: int) -> PyTree:
        return trees.cast(self._call(f"observe {seat}", state), self.shapes.obs[seat])

    def legal_actions(self, state: PyTree, seat: int) -> PyTree:
        return self._call(f"legal_actions {seat}", state)

    def to_move(self, state: PyTree) -> jax.Array:
        return self._call("to_move", state)

    def action_space(self, seat: int) -> Space:
        space = self.shapes.spaces[seat]
        return self._call("action_space")[seat] if any(map(is_shape, jax.tree.leaves(space))) else space

    @property
    def has_return_bounds(self) -> bool:
        return "return_bounds" in self.programs

    @property
    def return_bounds(self) -> jax.Array:
        """`[2]` the least and the greatest return; infinite if the game states none."""
        return self._call("return_bounds") if self.has_return_bounds else jnp.array([-np.inf, np.inf], float)

    @property
    def carries_over(self) -> bool:
        """Whether later episodes start from `next_episode`."""
        return "next_episode" in self.programs

    @property
    def takes_turns(self) -> bool:
        """Whether the seats that move depend on the state."""
        return any(reach(self.programs["to_move"], self._whole_state))

    @property
    def has_even_length(self) -> bool:
        """Whether neither chance nor actions can change when an episode ends."""
        if self.carries_over:
            return False
        # Follows the key and the actions through the state, until it is known whether they reach the end flags.
        varying = reach(self.programs["reset"], [True])
        actions_and_key = [True] * (len(jax.tree.leaves(self.shapes.actions)) + 1)
        while True:
            flags = reach(self.programs["step"], [*varying, *actions_and_key])
            before, varying = varying, list(map(operator.or_, varying, flags))
            if varying == before:
                outcome = jax.tree.unflatten(jax.tree.structure(self.shapes.outcome), flags[len(varying) :])
                return not (outcome.terminated or outcome.truncated)

    @property
    def working_bytes(self) -> int:
        """What the methods hold at once, beside the state."""
        sizes = {name: working_bytes(one, len(self.weights or ())) for name, one in self.programs.items()}
        observing = sum(sizes[f"observe {seat}"] for seat in range(self.num_players))
        return max(sizes["reset"], sizes["step"], observing)

    @property
    def _whole_state(self) -> list[bool]:
        return [True] * len(jax.tree.leaves(self.shapes.state))

    def _call(self, method: str, *arguments: Any) -> Any:
        return self.programs[method](self.weights, *arguments)


def trace_game(env: Env, key: jax.Array, is_stacked: bool = False) -> TracedGame:
    """Returns `env` without its weights, or refuses it. If it `is_stacked`, those have a leading axis of members."""
    game = Subject.of(env, is_stacked).inspect(_trace_game, jax.ShapeDtypeStruct((), key.dtype))
    if any(map(is_shape, jax.tree.leaves(game.shapes.spaces))):
        game = _with_unit_boxes_known(game, jax.tree.leaves(env), is_stacked)
    return game


def is_shape(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def env_size(env: Any, attribute: str) -> int:
    """Returns `num_players` or `max_steps` of `env`, checked."""
    name = type(env).__name__
    if not hasattr(env, attribute):
        raise BadType(f"{name} must set {attribute}, as a class attribute, a property or a field.")
    return positive_int(f"{name}.{attribute}", getattr(env, attribute))


def _with_unit_boxes_known(game: TracedGame, weights: list[Any], is_stacked: bool) -> TracedGame:
    """Shows agents the bounds -1 and 1 as numbers, though they come from weights: a squashed policy needs to know."""
    program = game.programs["action_space"]
    if not all(map(is_concrete, jax.tree.leaves((weights, program)))):
        return game
    with jax.ensure_compile_time_eval():
        spaces = jax.vmap(program)(weights) if is_stacked and weights else program(weights)

    def known(traced: Any, actual: Any) -> Any:
        is_unit = (
            isinstance(actual, Box) and np.all(np.asarray(actual.low) == -1) and np.all(np.asarray(actual.high) == 1)
        )
        return jax.tree.map(_filled, traced, traced.replace(low=-1, high=1)) if is_unit else traced

    spaces = map_parts(known, game.shapes.spaces, spaces)
    return game.replace(shapes=dataclasses.replace(game.shapes, spaces=spaces, bounds=_digests_of_bounds(spaces)))


def _filled(bound: Any, number: int) -> Any:
    return np.full(bound.shape, number, bound.dtype) if is_shape(bound) else bound


def _trace_game(game: Subject, key: Shapes) -> TracedGame:
    name, found, is_masked = game.name, dict[str, Any](), dict[int, bool]()

    def call(env: Env, method: str, *arguments: Any, **given: PyTree) -> Any:
        with calling(f"{name}.{method}", **given):
            return getattr(env, method)(*arguments)

    def action_space(env: Env) -> tuple[Space, ...]:
        found["num_players"], found["max_steps"] = env_size(env, "num_players"), env_size(env, "max_steps")
        found["limit_is_made_up"] = isinstance(env.max_steps, MadeUpLimit)
        found["carries_over"] = env.carries_over
        found["has_bounds"] = env.return_bounds is not None
        with jax.ensure_compile_time_eval():  # So that an agent can look at bounds that are constants.
            spaces = tuple(call(env, "action_space", seat) for seat in range(found["num_players"]))
        for space in spaces:
            check_space(f"{name}.action_space", space)
        found["spaces"] = jax.tree.map(_number_or_shape, spaces)
        return spaces

    def reset(env: Env, key: jax.Array) -> PyTree:
        return call(env, "reset", key)

    def step(env: Env, state: PyTree, actions: tuple[Any, ...], key: jax.Array) -> tuple[PyTree, Outcome]:
        returned = call(env, "step", key, state, actions, state=state, actions=actions)
        require_pair(returned, 1, Outcome, f"{name}.step must return (state, Outcome)")
        outcome = _checked_outcome(env, returned[1])
        reductions, found["names_winners"] = _reductions(env, sorted(outcome.metrics)), returned[1].winners is not None
        if found["names_winners"]:
            outcome, reductions[WON] = _with_winners(env, outcome, returned[1].winners), "last"
        found["reductions"] = tuple(reductions.items())
        found["flag_metrics"] = frozenset(metric for metric, value in outcome.metrics.items() if value.dtype == bool)
        return returned[0], _standard_outcome(outcome)

    def next_episode(env: Env, key: jax.Array, state: PyTree, episode: jax.Array) -> PyTree:
        return call(env, "next_episode", key, state, episode, state=state)

    def to_move(env: Env, state: PyTree) -> jax.Array:
        flags = call(env, "to_move", state, state=state)
        require_flags(f"{name}.to_move", flags, [(found["num_players"],)], "one flag per seat")
        return jnp.asarray(flags)

    def legal_actions(seat: int, env: Env, state: PyTree) -> PyTree:
        legal = call(env, "legal_actions", state, seat, state=state)
        check_masks(f"{name}.legal_actions", found["spaces"][seat], legal, seat)
        is_masked[seat] = not all(is_concrete(mask) and np.asarray(mask).all() for mask in jax.tree.leaves(legal))
        return as_masks(found["spaces"][seat], legal)

    def observe(seat: int, env: Env, state: PyTree) -> PyTree:
        return call(env, "observe", state, seat, state=state)

    def after_step(state: Shapes) -> tuple[Program, Shapes]:
        program = game.trace(step, state, actions, key)
        return program, program.shapes[0]

    def after_episode(state: Shapes) -> tuple[Program, Shapes]:
        program = game.trace(next_episode, key, state, COUNTER)
        return program, program.shapes

    programs = {"action_space": game.trace(action_space)}
    programs["reset"] = game.trace(reset, key)
    seats = range(found["num_players"])
    actions = map_parts(lambda part: jax.ShapeDtypeStruct(part.shape, part.dtype), found["spaces"])
    updates = {f"{name}.step": after_step}
    if found["carries_over"]:
        updates[f"{name}.next_episode"] = after_episode
    state, updating = settle("state", "reset", programs["reset"].shapes, updates)
    programs |= zip(("step", "next_episode"), updating, strict=False)
    programs["to_move"] = game.trace(to_move, state)
    if found["has_bounds"]:
        programs["return_bounds"] = game.trace(return_bounds)
    for seat in seats:
        programs[f"legal_actions {seat}"] = game.trace(functools.partial(legal_actions, seat), state)
        programs[f"observe {seat}"] = game.trace(functools.partial(observe, seat), state)

    obs = tuple(strong(programs[f"observe {seat}"].shapes) for seat in seats)
    masks = tuple(strong(programs[f"legal_actions {seat}"].shapes) for seat in seats)
    bounds = _digests_of_bounds(found["spaces"])
    views = [(Outline.of(view), own) for *view, own in zip(obs, masks, found["spaces"], bounds, strict=True)]
    shapes = GameShapes(
        settings=GameSettings(
            name, **{field.name: found[field.name] for field in dataclasses.fields(GameSettings)[1:]}
        ),
        codes=tuple(program.code for program in programs.values()),
        bounds=bounds,
        is_masked=tuple(is_masked[seat] for seat in seats),
        spaces=found["spaces"],
        state=state,
        obs=obs,
        masks=masks,
        actions=actions,
        outcome=strong(programs["step"].shapes[1]),
        flag_metrics=found["flag_metrics"],
        is_symmetric=all(view == views[0] for view in views) and None not in bounds[0],
    )
    return TracedGame(programs, shapes)


def return_bounds(env: Env) -> jax.Array:
    bounds: Any = env.return_bounds
    is_pair = (isinstance(bounds, tuple | list) and len(bounds) == 2) or getattr(bounds, "shape", ()) == (2,)
    if not is_pair or any(map(np.ndim, bounds)) or (all(map(is_concrete, bounds)) and not bounds[0] <= bounds[1]):
        raise BadValue(
            f"{type(env).__name__}.return_bounds must be two numbers, the lower first, or None. Got {bounds!r}."
        )
    return jnp.array(bounds, float)


def _digests_of_bounds(spaces: tuple[Space, ...]) -> tuple[tuple[str | None, ...], ...]:
    def digest(bound: Any) -> str | None:
        return None if is_shape(bound) else digest_of_array(np.asarray(bound, np.float32))

    return tuple(tuple(map(digest, jax.tree.leaves(space))) for space in spaces)


def _number_or_shape(bound: Any) -> Any:
    if not is_concrete(bound):
        return jax.ShapeDtypeStruct(bound.shape, bound.dtype, weak_type=jax.typeof(bound).weak_type)
    return bound if isinstance(bound, int | float) else np.array(bound)


def _reductions(env: Env, metrics: list[str]) -> dict[str, str]:
    found, name = dict.fromkeys(metrics, "sum"), type(env).__name__
    for how in ("max", "mean", "last"):
        chosen = getattr(env, f"{how}_metrics")
        if isinstance(chosen, str) or not set(chosen) <= found.keys():
            raise BadValue(f"{name}.{how}_metrics must be a tuple of names from {metrics}, got {chosen!r}.")
        if twice := [metric for metric in chosen if found[metric] != "sum"]:
            raise BadValue(f"{name} has {twice[0]!r} in {found[twice[0]]}_metrics and {how}_metrics. Keep one.")
        found |= dict.fromkeys(chosen, how)
    return found


def _checked_outcome(env: Env, outcome: Outcome) -> Outcome:
    name, per_seat = type(env).__name__, (env.num_players,)
    if (shape := jnp.asarray(outcome.reward).shape) != per_seat:
        raise BadValue(f"{name}.step returned a reward of shape {shape}. Give one reward per seat: shape {per_seat}.")
    for flag in ("terminated", "truncated"):
        require_flags(f"{name}.step ({flag})", getattr(outcome, flag), [(), per_seat], "one flag, or one per seat")
    metrics = outcome.metrics
    if not isinstance(metrics, dict) or not all(
        isinstance(key, str) and not isinstance(value, dict) for key, value in metrics.items()
    ):
        raise BadType(f"{name}.step must give its metrics as a flat dict from names to arrays, got {metrics!r}.")
    reward, terminated, truncated = map(jnp.asarray, (outcome.reward, outcome.terminated, outcome.truncated))
    return Outcome(reward, terminated, truncated, {key: jnp.asarray(value) for key, value in metrics.items()})


def _with_winners(env: Env, outcome: Outcome, winners: Any) -> Outcome:
    name = type(env).__name__
    require_flags(f"{name}.step (winners)", winners, [(env.num_players,)], "one flag per seat")
    if taken := outcome.metrics.keys() & {WON, OTHERS_WON}:
        raise BadValue(f"{name} names its winners, which makes the metric {min(taken)!r}. Rename the game's own.")
    return outcome.replace(metrics=outcome.metrics | {WON: jnp.asarray(winners)})


def _standard_outcome(outcome: Outcome) -> Outcome:
    """Returns `outcome` with float rewards and metrics, and with both end flags in one shape."""

    def as_float(value: Any) -> jax.Array:
        array = jnp.asarray(value)
        return array.astype(common_dtype(array.dtype, jnp.float32))

    terminated, truncated = jnp.broadcast_arrays(jnp.asarray(outcome.terminated), jnp.asarray(outcome.truncated))
    metrics = {name: as_float(value) for name, value in outcome.metrics.items()}
    return Outcome(as_float(outcome.reward), terminated, truncated, metrics)
