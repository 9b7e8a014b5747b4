"""An agent as the evaluator plays it in one seat: each method traced as it is at this call, and checked."""

import dataclasses
import inspect
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval._errors import BadType, BadValue
from jaxeval._tracing import host_calls
from jaxeval._tracing.programs import Outline, Program, traced
from jaxeval.core import spaces, trees
from jaxeval.core.action_checks import check_action
from jaxeval.core.agent import Agent, Decision, TimeStep, looks_at_seat
from jaxeval.core.contracts import Subject, require_pair, settle, strong
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.records import blank_record, check_given, first_history
from jaxeval.core.traced_game import COUNTER, GameShapes, is_shape
from jaxeval.core.tracing import calling, reach, working_bytes
from jaxeval.core.trees import PyTree, Shapes
from jaxeval.core.wrapper import bare_state


@dataclasses.dataclass(frozen=True)
class AgentSettings:
    """What an agent declares. `history_spec` is that of the history which it is given, if it is given one."""

    name: str
    memory_span: str
    history_spec: HistorySpec | None
    sees_state: bool
    steps_off_turn: bool | None
    extends_summary: bool = False

    @property
    def lasting(self) -> tuple[Any, ...]:
        """The part that goes into the digests of saved results, and so is the same in every release."""
        return self.name, self.memory_span


@dataclasses.dataclass(frozen=True)
class AgentShapes:
    """What an agent holds and gives. All follows from its programs.

    Attributes:
        summary: what its history caches for an episode.
        finishes: whether `finish` can change the memory.
        knows_seat: whether it has looked at its seat.
        calls_python: whether its policy runs on the host.
        ignores_obs: whether it sees the state, and no observation has any effect on it.
    """

    memory: Shapes = dataclasses.field(compare=False)
    extras: Shapes = dataclasses.field(compare=False)
    summary: Shapes = dataclasses.field(compare=False)
    finishes: bool
    knows_seat: bool
    calls_python: bool = False
    ignores_obs: bool = False


class TracedAgent(struct.PyTreeNode):
    """It has the methods of an `Agent`, whose results have the dtypes of `shapes`. It runs only programs."""

    programs: dict[str, Program]
    settings: AgentSettings = struct.field(pytree_node=False)
    shapes: AgentShapes = struct.field(pytree_node=False)
    weights: list[Any] | None = None

    def init(self, key: jax.Array) -> PyTree:
        if "init" not in self.programs:
            return self.shapes.memory
        return trees.cast(self.programs["init"](self.weights, key), self.shapes.memory)

    def act(self, key: jax.Array, memory: PyTree, timestep: TimeStep) -> tuple[Decision, PyTree]:
        decision, memory = self.programs["act"](self.weights, key, memory, timestep)
        action = spaces.as_action(timestep.action_space, decision.action)
        return Decision(action, trees.cast(decision.extras, self.shapes.extras)), trees.cast(memory, self.shapes.memory)

    def finish(self, memory: PyTree, timestep: TimeStep) -> PyTree:
        if not self.shapes.finishes:
            return memory
        return trees.cast(self.programs["finish"](self.weights, memory, timestep), self.shapes.memory)

    def summarize(self, records: PyTree, valid: jax.Array) -> PyTree:
        return self.programs["summarize"](self.weights, records, valid)

    def extend_summary(self, summary: PyTree, record: PyTree, count: jax.Array) -> PyTree:
        return trees.cast(self.programs["extend_summary"](self.weights, summary, record, count), summary)

    @property
    def bytes_in_acting(self) -> int:
        return working_bytes(self.programs["act"], len(self.weights or ()))

    @property
    def working_bytes(self) -> int:
        """What the methods hold at once, beside the memory and the history."""
        busy = (self.programs[name] for name in ("act", "summarize") if name in self.programs)
        return max(working_bytes(program, len(self.weights or ())) for program in busy)


def trace_agent(
    agent: Agent,
    key: jax.Array,
    game: GameShapes,
    seat: int,
    history: History | HistorySpec | None = None,
    is_stacked: bool = False,
) -> TracedAgent:
    """Returns `agent` without its weights, or refuses it. A `history` takes the place of the one that it asks for."""
    _check_settings(own := agent._in_seat(seat))
    spec = history.spec if isinstance(history, History) else history or own.history_spec
    steps_off_turn = None if own.steps_off_turn is None else bool(own.steps_off_turn)
    extends = spec is not None and type(own).extend_summary is not Agent.extend_summary
    settings = AgentSettings(type(agent).__name__, own.memory_span, spec, bool(own.sees_state), steps_off_turn, extends)
    given = Outline.of(history, skip_axes=history.num_finished.ndim) if isinstance(history, History) else None
    key_shape = jax.ShapeDtypeStruct((), key.dtype)
    return Subject.of(agent, is_stacked).inspect(_trace_agent, settings, key_shape, game, seat, given)


def _trace_agent(
    subject: Subject, settings: AgentSettings, key: Shapes, game: GameShapes, seat: int, given: Outline | None
) -> TracedAgent:
    name, space, programs, history = subject.name, game.spaces[seat], {}, None
    if settings.history_spec is not None:
        programs["summarize"], history = _trace_history(subject, settings.history_spec, game, seat, given)
    summary = () if history is None else programs["summarize"].shapes
    if settings.extends_summary:
        programs["extend_summary"] = _trace_extension(subject, seat, summary, history.records)  # type: ignore[union-attr]
    reward: Any = jax.ShapeDtypeStruct((), game.outcome.reward.dtype)
    timestep = TimeStep(
        obs=game.obs[seat],
        legal_actions=game.masks[seat],
        prev_action=game.actions[seat],
        prev_reward=reward,
        seat=seat,
        step=COUNTER,
        episode=COUNTER,
        history=history,
        state=bare_state(game.state) if settings.sees_state else None,
        action_space=space,
        summary=strong(summary) if settings.extends_summary else None,
        _site=jax.ShapeDtypeStruct((host_calls.SITE_SIZE,), jnp.int32),
    )
    finishes, looks = False, list[str]()

    def call(agent: Agent, method: str, *keys: jax.Array, memory: PyTree, seen: TimeStep) -> Any:
        known_space = jax.tree.map(lambda known, bound: bound if is_shape(known) else known, space, seen.action_space)
        seen = seen.replace(action_space=known_space)
        watching = looks_at_seat.set(looks)
        try:
            with calling(f"{name}.{method}", obs=seen.obs, memory=memory):
                returned = getattr(agent._in_seat(seat), method)(*keys, memory, seen)
            jax.tree.leaves(returned)  # To hand the time step on is to look at it.
            return returned
        finally:
            looks_at_seat.reset(watching)

    def init(agent: Agent, key: jax.Array) -> PyTree:
        if (own := agent._in_seat(seat)) is not agent:
            looks.append("seat")
        with calling(f"{name}.init"):
            if "seat" not in inspect.signature(own.init).parameters:
                return own.init(key)
            looks.append("init")
            return own.init(key, seat=seat)  # type: ignore[call-arg]

    def act(agent: Agent, key: jax.Array, memory: PyTree, seen: TimeStep) -> tuple[Decision, PyTree]:
        returned = call(agent, "act", key, memory=memory, seen=seen)
        require_pair(returned, 0, Decision, f"{name}.act must return (Decision, memory)")
        check_action(f"{name}.act", space, returned[0].action, seat)
        return returned

    def finish(agent: Agent, memory: PyTree, seen: TimeStep) -> PyTree:
        nonlocal finishes
        before = jax.tree.leaves(memory)
        after = call(agent, "finish", memory=memory, seen=seen)
        finishes = any(map(operator.is_not, jax.tree.leaves(after), before))
        return after

    def after_acting(memory: Shapes) -> tuple[Program, Shapes]:
        program = subject.trace(act, key, memory, timestep)
        return program, program.shapes[1]

    def after_finishing(memory: Shapes) -> tuple[Program, Shapes]:
        program = subject.trace(finish, memory, timestep)
        return program, program.shapes

    if (like := subject.outline.filled(subject.outline.leaves))._is_memoryless:  # Two traces fewer at every call.
        memory, (programs["act"],) = settle("memory", "init", init(like, key), {f"{name}.act": after_acting})
    else:
        programs["init"] = subject.trace(init, key)
        updates = {f"{name}.act": after_acting, f"{name}.finish": after_finishing}
        memory, (programs["act"], programs["finish"]) = settle("memory", "init", programs["init"].shapes, updates)
    ignores_obs = settings.sees_state and history is None and not _reads_obs(programs["act"], timestep)
    shapes = AgentShapes(
        memory,
        strong(programs["act"].shapes[0].extras),
        summary,
        finishes,
        bool(looks),
        "_site_for_python" in looks,
        ignores_obs,
    )
    return TracedAgent(programs, settings, shapes)


def _reads_obs(act: Program, timestep: TimeStep) -> bool:
    """The time step is the last argument, and starts with the observation."""
    count = len(jax.tree.leaves(timestep.obs))
    return any(reach(act, [place < count for place in range(len(jax.tree.leaves(timestep)))]))


def _trace_history(
    subject: Subject, spec: HistorySpec, game: GameShapes, seat: int, given: Outline | None
) -> tuple[Program, Shapes]:
    """Returns the program of `summarize`, and the shapes of the history."""
    start = None if given is None else given.filled(given.leaves)
    blank = traced(lambda: blank_record(game, seat, spec)).shapes
    if start is not None:
        check_given(start, blank, game, seat)
    length = game.settings.max_steps + 1 if start is None else start.max_records
    records = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((length, *leaf.shape), leaf.dtype), blank)

    def summarize(agent: Agent, records: PyTree, valid: jax.Array) -> PyTree:
        with calling(f"{subject.name}.summarize", records=records):
            return agent._in_seat(seat).summarize(records, valid)

    program = subject.trace(summarize, records, jax.ShapeDtypeStruct((length,), jnp.bool_))

    def begin(start: History | None) -> History:
        return first_history(game, seat, spec, start, lambda *episode: trees.zeros(program.shapes), program.shapes)

    return program, traced(begin, start).shapes


def _trace_extension(subject: Subject, seat: int, summary: Shapes, records: Shapes) -> Program:
    def extend(agent: Agent, summary: PyTree, record: PyTree, count: jax.Array) -> PyTree:
        with calling(f"{subject.name}.extend_summary", summary=summary, record=record):
            return agent._in_seat(seat).extend_summary(summary, record, count)

    record = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[2:], leaf.dtype), records)
    program = subject.trace(extend, strong(summary), record, COUNTER)
    if not trees.alike(strong(program.shapes), strong(summary)):
        raise BadValue(
            f"{subject.name}.extend_summary returned {trees.describe(program.shapes)}, but summarize gives "
            f"{trees.describe(summary)}. Make them alike."
        )
    return program


def _check_settings(agent: Agent) -> None:
    name = type(agent).__name__
    if agent.memory_span not in ("episode", "run"):
        raise BadValue(f"{name}.memory_span must be 'episode' or 'run', got {agent.memory_span!r}.")
    if not isinstance(agent.history_spec, HistorySpec | None):
        raise BadType(f"{name}.history_spec must be a HistorySpec or None, got {agent.history_spec!r}.")
    if not isinstance(agent.steps_off_turn, bool | np.bool_ | None):
        raise BadType(f"{name}.steps_off_turn must be True or False, got {agent.steps_off_turn!r}.")
