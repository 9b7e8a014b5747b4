"""Finds the shapes that an environment and an agent produce, and refuses those that break their contract.

Everything here runs under `jax.eval_shape` while the loop is traced, so an error comes before compilation and a
cached call pays nothing.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval._arguments import is_concrete, positive_int
from jaxeval.core import trees
from jaxeval.core.action_checks import check_action, check_masks, check_space, require_flags
from jaxeval.core.agent import Agent, Decision, TimeStep
from jaxeval.core.env import Env, Outcome
from jaxeval.core.history import HistorySpec
from jaxeval.core.spaces import as_masks, map_parts
from jaxeval.core.tracing import Trace, calling, trace
from jaxeval.core.trees import PyTree, Shapes


@dataclasses.dataclass(frozen=True)
class GameShapes:
    """What one game gives. Rewards and metrics are floats, as they are added up.

    Attributes:
        reductions: by metric, "sum", "max", "mean" or "last".
        flag_metrics: the metrics that a step gives as bools.
        takes_turns: whether the seats that move depend on the state.
        masked: for each seat, whether an action within its space can be illegal.
        carries_over: whether later episodes start from `next_episode`.
        has_even_length: whether neither luck nor actions can change when an episode ends.
        working_bytes: what the game's methods hold at once, beside its state.
    """

    state: Shapes
    obs: tuple[Shapes, ...]
    actions: tuple[Shapes, ...]
    outcome: Outcome
    reductions: dict[str, str]
    flag_metrics: frozenset[str]
    takes_turns: bool
    masked: tuple[bool, ...]
    carries_over: bool
    has_even_length: bool
    working_bytes: int

    def observe(self, env: Env, state: PyTree, seat: int) -> PyTree:
        return trees.cast(env.observe(state, seat), self.obs[seat])

    def legal_actions(self, env: Env, state: PyTree, seat: int) -> PyTree:
        return as_masks(env.action_space(seat), env.legal_actions(state, seat))


@dataclasses.dataclass(frozen=True)
class AgentShapes:
    memory: Shapes
    extras: Shapes
    finishes: bool  # Whether `finish` can change the memory.
    working_bytes: int


def env_size(env: Any, attribute: str) -> int:
    """Returns `num_players` or `max_steps` of `env`, checked."""
    name = type(env).__name__
    if not hasattr(env, attribute):
        raise TypeError(f"{name} must set {attribute}, as a class attribute, a property or a field.")
    return positive_int(f"{name}.{attribute}", getattr(env, attribute))


def game_shapes(env: Env, key: jax.Array) -> GameShapes:
    name = type(env).__name__
    seats = range(env_size(env, "num_players"))
    env_size(env, "max_steps")
    spaces = tuple(map(env.action_space, seats))
    for space in spaces:
        check_space(f"{name}.action_space", space)
    actions = map_parts(lambda part: jax.ShapeDtypeStruct(part.shape, part.dtype), spaces)

    def call(method: str, *arguments: Any, **given: PyTree) -> Any:
        with calling(f"{name}.{method}", **given):
            return getattr(env, method)(*arguments)

    def step(state: PyTree, played: tuple[jax.Array, ...], key: jax.Array = key) -> tuple[PyTree, Outcome]:
        returned = call("step", key, state, played, state=state, actions=played)
        _require_pair(returned, 1, Outcome, f"{name}.step must return (state, Outcome)")
        return returned[0], _checked_outcome(env, returned[1])

    def next_episode(state: PyTree) -> PyTree:
        return call("next_episode", key, state, jnp.int32(1), state=state)

    carries_over = type(env).next_episode is not Env.next_episode
    updates = {f"{name}.step": lambda state: step(state, trees.zeros(actions))[0]}
    updates |= {f"{name}.next_episode": next_episode} if carries_over else {}
    reset = trace(lambda key: call("reset", key), key)
    state = _settle("state", "reset", reset.shapes, updates)

    def to_move(state: PyTree) -> jax.Array:
        flags = call("to_move", state, state=state)
        require_flags(f"{name}.to_move", flags, [(len(seats),)], "one flag per seat")
        return flags

    def legal_actions(state: PyTree, seat: int) -> PyTree:
        legal = call("legal_actions", state, seat, state=state)
        check_masks(f"{name}.legal_actions", spaces[seat], legal, seat)
        return legal

    takes_turns = trace(to_move, state).varies
    masked = tuple(_can_be_false(functools.partial(legal_actions, seat=seat), state) for seat in seats)
    observed = trace(lambda state: tuple(call("observe", state, seat, state=state) for seat in seats), state)
    stepped = trace(step, state, actions, key)
    outcome = stepped.shapes[1]
    return GameShapes(
        state=state,
        obs=_strong(observed.shapes),
        actions=actions,
        outcome=jax.eval_shape(standard_outcome, outcome),
        reductions=_reductions(env, list(outcome.metrics)),
        flag_metrics=frozenset(metric for metric, value in outcome.metrics.items() if value.dtype == bool),
        takes_turns=takes_turns,
        masked=masked,
        carries_over=carries_over,
        has_even_length=not carries_over and not _ending_varies(reset, stepped, len(jax.tree.leaves(actions))),
        working_bytes=max(one.working_bytes for one in (reset, observed, stepped)),
    )


def _reductions(env: Env, metrics: list[str]) -> dict[str, str]:
    found, name = dict.fromkeys(metrics, "sum"), type(env).__name__
    for how in ("max", "mean", "last"):
        chosen = getattr(env, f"{how}_metrics")
        if isinstance(chosen, str) or not set(chosen) <= found.keys():
            raise ValueError(f"{name}.{how}_metrics must be a tuple of names from {metrics}, got {chosen!r}.")
        if twice := [metric for metric in chosen if found[metric] != "sum"]:
            raise ValueError(f"{name} has {twice[0]!r} in {found[twice[0]]}_metrics and {how}_metrics. Keep one.")
        found |= dict.fromkeys(chosen, how)
    return found


def _ending_varies(reset: Trace, step: Trace, num_actions: int) -> bool:
    """Follows the key and the actions through the state, until it is known whether they reach the end flags."""
    varying = reset.reach([True])
    while True:
        flags = step.reach([*varying, *[True] * (num_actions + 1)])
        before, varying = varying, list(map(operator.or_, varying, flags))
        if varying == before:
            outcome = jax.tree.unflatten(jax.tree.structure(step.shapes[1]), flags[len(varying) :])
            return outcome.terminated or outcome.truncated


def _can_be_false(flags_of: Callable[[PyTree], PyTree], state: Shapes) -> bool:
    """Says whether a function of the state gives anything but None or a constant that is true throughout."""
    if trace(flags_of, state).varies:
        return True
    found = []

    def look(state: PyTree) -> None:
        with jax.ensure_compile_time_eval():
            flags = flags_of(state)
        found.append(not all(is_concrete(leaf) and np.asarray(leaf).all() for leaf in jax.tree.leaves(flags)))

    jax.eval_shape(look, state)
    return found[0]


def standard_outcome(outcome: Outcome) -> Outcome:
    """Returns `outcome` with float rewards and metrics, and with both end flags in one shape."""

    def as_float(value: Any) -> jax.Array:
        array = jnp.asarray(value)
        return array.astype(jnp.promote_types(array.dtype, jnp.float32))

    terminated, truncated = jnp.broadcast_arrays(jnp.asarray(outcome.terminated), jnp.asarray(outcome.truncated))
    metrics = {name: as_float(value) for name, value in outcome.metrics.items()}
    return Outcome(as_float(outcome.reward), terminated, truncated, metrics)


def check_settings(agent: Agent) -> None:
    name = type(agent).__name__
    if agent.memory_span not in ("episode", "run"):
        raise ValueError(f"{name}.memory_span must be 'episode' or 'run', got {agent.memory_span!r}.")
    if not isinstance(agent.history_spec, HistorySpec | None):
        raise TypeError(f"{name}.history_spec must be a HistorySpec or None, got {agent.history_spec!r}.")
    if not isinstance(agent.steps_off_turn, bool | np.bool_ | None):
        raise TypeError(f"{name}.steps_off_turn must be True or False, got {agent.steps_off_turn!r}.")


def agent_shapes(agent: Agent, key: jax.Array, timestep: TimeStep) -> AgentShapes:
    name = type(agent).__name__
    space = timestep.action_space

    def call(method: str, memory: PyTree, *arguments: Any) -> Any:
        with calling(f"{name}.{method}", obs=timestep.obs, memory=memory):
            return getattr(agent, method)(*arguments)

    def act(memory: PyTree, key: jax.Array = key, seen: TimeStep = timestep) -> tuple[Decision, PyTree]:
        returned = call("act", memory, key, memory, seen.replace(action_space=space))
        _require_pair(returned, 0, Decision, f"{name}.act must return (Decision, memory)")
        check_action(f"{name}.act", space, returned[0].action, timestep.seat)
        return returned

    finishes = False

    def finish(memory: PyTree) -> PyTree:
        nonlocal finishes
        after = call("finish", memory, memory, timestep)
        finishes = any(map(operator.is_not, jax.tree.leaves(after), jax.tree.leaves(memory)))
        return after

    updates: dict[str, Any] = {f"{name}.act": lambda memory: act(memory)[1], f"{name}.finish": finish}
    with calling(f"{name}.init"):
        first = jax.eval_shape(agent.init, key)
    memory = _settle("memory", "init", first, updates)
    acted = trace(act, memory, key, timestep.replace(action_space=None))
    return AgentShapes(memory, _strong(acted.shapes[0].extras), finishes, acted.working_bytes)


def _checked_outcome(env: Env, outcome: Outcome) -> Outcome:
    name, per_seat = type(env).__name__, (env.num_players,)
    if (shape := jnp.asarray(outcome.reward).shape) != per_seat:
        raise ValueError(f"{name}.step returned a reward of shape {shape}. Give one reward per seat: shape {per_seat}.")
    for flag in ("terminated", "truncated"):
        require_flags(f"{name}.step ({flag})", getattr(outcome, flag), [(), per_seat], "one flag, or one per seat")
    metrics = outcome.metrics
    if not isinstance(metrics, dict) or not all(
        isinstance(key, str) and not isinstance(value, dict) for key, value in metrics.items()
    ):
        raise TypeError(f"{name}.step must give its metrics as a flat dict from names to arrays, got {metrics!r}.")
    reward, terminated, truncated = map(jnp.asarray, (outcome.reward, outcome.terminated, outcome.truncated))
    return Outcome(reward, terminated, truncated, {key: jnp.asarray(value) for key, value in metrics.items()})


def _require_pair(returned: Any, position: int, cls: type, demand: str) -> None:
    if not (isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[position], cls)):
        parts = returned if isinstance(returned, tuple) else (returned,)
        kinds = ("array" if isinstance(part, jax.Array) else type(part).__name__ for part in parts)
        raise TypeError(f"{demand}, got ({', '.join(kinds)}).")


def _settle(what: str, origin: str, shapes: Shapes, updates: dict[str, Callable[[PyTree], PyTree]]) -> Shapes:
    """Returns the shapes that a carried value keeps under `updates`, once its weakly typed leaves are promoted."""
    while True:
        before = shapes
        for method, update in updates.items():
            shapes = _promote(what, origin, method, shapes, jax.eval_shape(update, shapes))
        if jax.tree.leaves(shapes) == jax.tree.leaves(before):
            return _strong(shapes)


def _promote(what: str, origin: str, method: str, old: Shapes, new: Shapes) -> Shapes:
    if not trees.same_structure(old, new):
        raise ValueError(
            f"{method} returned {what} with the structure {trees.describe(new)}, but {origin} gave "
            f"{trees.describe(old)}. The {what} must keep its structure: create every part of it in {origin}."
        )

    def promote_leaf(path: Any, a: Any, b: Any) -> Any:
        got = f"{method} returned {what}{jax.tree_util.keystr(path)} with"
        if a.shape != b.shape:
            raise ValueError(
                f"{got} shape {b.shape}, but {origin} gave {a.shape}. "
                f"The {what} must keep its shape: allocate it in full in {origin}."
            )
        if a.dtype == b.dtype and not a.weak_type:
            return a
        if a.weak_type or b.weak_type:
            joined = jax.eval_shape(jnp.add, a, b)
            if a.weak_type or joined.dtype == a.dtype:
                return joined
        raise ValueError(
            f"{got} dtype {b.dtype}, but {origin} gave {a.dtype}. The {what} must keep its dtype: cast one of the two."
        )

    return jax.tree.map_with_path(promote_leaf, old, new)


def _strong(shapes: Shapes) -> Shapes:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), shapes)
