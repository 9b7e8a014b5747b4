"""Agents from plain functions and flax modules."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, Unpack

import jax
from flax import struct

from jaxeval import Agent, Decision, HistorySpec, TimeStep
from jaxeval.adapters.policy import decide


class AgentOptions(TypedDict, total=False):
    """The options that every adapter takes.

    Attributes:
        greedy: plays the best legal action, or the mean of a `Gaussian`, in place of a sample.
        memory: the initial state of a recurrent policy, which is then called as `policy(memory, obs)` and returns
            `(memory, output)`, as flax's cells do.
        memory_span: "episode" or "run": how long that state lasts.
        step_at_end: also runs a recurrent policy on the last observation, so that it learns how the episode ended.
        history_spec: the history that the evaluator keeps for the agent; read it with `inputs`.
        inputs: makes the policy's input from the `TimeStep`. By default, the observation.
        outputs: picks logits, a `Gaussian` or an action from the policy's output, such as `(logits, value)`. It may
            wrap that in a `Decision` to add extras.
    """

    greedy: bool
    memory: Any
    memory_span: Literal["episode", "run"]
    step_at_end: bool
    history_spec: HistorySpec | None
    inputs: Callable[[TimeStep], Any]
    outputs: Callable[[Any], Any]


def from_function(
    policy: Callable[..., Any], params: Any = None, *, takes_key: bool = False, **options: Unpack[AgentOptions]
) -> Agent:
    """Makes an agent from `policy(obs)`, which returns logits, a `Gaussian` or an action for one game.

    With every option, the call is `policy(params, key, memory, obs)`. Pass weights as `params`, not in a closure, so
    that agents of one function stack and new weights compile nothing.
    """
    if not callable(policy):
        raise TypeError(f"from_function takes a function, got {type(policy).__name__}.")
    return PolicyAgent(params, _CallFunction(policy, takes_key), **options)


def from_linen(module: Any, params: Any, *, method: str | None = None, **options: Unpack[AgentOptions]) -> Agent:
    """Makes an agent from a `flax.linen` module and either all its variables or its "params" collection."""
    variables = params if isinstance(params, Mapping) and "params" in params else {"params": params}
    return PolicyAgent(variables, _CallLinen(module, method), **options)


def from_nnx(module: Any, *, method: str | None = None, **options: Unpack[AgentOptions]) -> Agent:
    """Makes an agent from a copy of a `flax.nnx` module, in evaluation mode.

    Its `Rngs` get fresh keys at each call. Anything else that a call changes is discarded: carry state in `memory`.
    """
    from flax import nnx  # Slow to import, and few programs need it.

    module = nnx.clone(module)
    module.eval()
    graph, state = nnx.split(module)
    weights, structure = jax.tree.flatten(state)
    return PolicyAgent(weights, _CallNnx(graph, structure, method), **options)


@dataclasses.dataclass(frozen=True)
class _CallFunction:
    """Like its two siblings, it compares by value, so that agents of one architecture are of one kind."""

    function: Callable[..., Any]
    takes_key: bool

    def __call__(self, params: Any, key: jax.Array, *args: Any) -> Any:
        return self.function(*[params] * (params is not None), *[key] * self.takes_key, *args)


@dataclasses.dataclass(frozen=True)
class _CallLinen:
    module: Any
    method: str | None

    def __call__(self, variables: Any, key: jax.Array, *args: Any) -> Any:
        return self.module.apply(variables, *args, method=self.method)


@dataclasses.dataclass(frozen=True)
class _CallNnx:
    graph: Any
    structure: Any
    method: str | None

    def __call__(self, weights: Any, key: jax.Array, *args: Any) -> Any:
        from flax import nnx

        def redrawn(index: int, leaf: Any) -> Any:
            # What a call changes in the module is not kept, so its own random streams would repeat for ever.
            is_key = jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
            return jax.random.split(jax.random.fold_in(key, index), leaf.shape) if is_key else leaf

        weights = list(itertools.starmap(redrawn, enumerate(weights)))
        module = nnx.merge(self.graph, jax.tree.unflatten(self.structure, weights))
        return getattr(module, self.method or "__call__")(*args)


class PolicyAgent(Agent):
    """A policy with its weights. `AgentOptions` describes the other fields."""

    params: Any = struct.field(repr=False)
    call: Callable[..., Any] = struct.field(pytree_node=False)
    memory: Any = None
    greedy: bool = struct.field(pytree_node=False, default=False)
    memory_span: str = "episode"
    step_at_end: bool = struct.field(pytree_node=False, default=False)
    history_spec: HistorySpec | None = None
    inputs: Callable[[TimeStep], Any] | None = struct.field(pytree_node=False, default=None)
    outputs: Callable[[Any], Any] | None = struct.field(pytree_node=False, default=None)

    def init(self, key: jax.Array) -> Any:
        if self.memory is None and (self.step_at_end or self.memory_span == "run"):
            raise ValueError("memory_span and step_at_end are for a recurrent policy: pass its first state as memory=.")
        # `finish` is given no key, so a policy that steps at the end carries one.
        return (self.memory, key) if self.step_at_end else self.memory

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        # The policy's own keys are folded off `key`, which leaves the common case with no derivation to pay for.
        state, output = self._step(jax.random.fold_in(key, 2**31), memory[0] if self.step_at_end else memory, timestep)
        decision = decide(key, output if self.outputs is None else self.outputs(output), timestep, self.greedy)
        return decision, (state, jax.random.fold_in(key, 2**31 + 1)) if self.step_at_end else state

    def finish(self, memory: Any, timestep: TimeStep) -> Any:
        if not self.step_at_end:
            return memory
        key, next_key = jax.random.split(memory[1])
        return self._step(key, memory[0], timestep)[0], next_key

    def _step(self, key: jax.Array, state: Any, timestep: TimeStep) -> tuple[Any, Any]:
        inputs = timestep.obs if self.inputs is None else self.inputs(timestep)
        if self.memory is None:
            return None, self.call(self.params, key, inputs)
        returned = self.call(self.params, key, state, inputs)
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise TypeError("A recurrent policy must return the pair (memory, output); nest anything more in output.")
        return returned
