"""Agents from plain functions, and from flax and equinox modules."""

import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, Unpack

import jax
from flax import struct

from jaxeval import Agent, Decision, HistorySpec, TimeStep
from jaxeval._errors import BadType, BadValue
from jaxeval._libraries import adapter_for
from jaxeval.adapters.policies.distributions import is_distribution
from jaxeval.adapters.policies.networks import CallFunction, CallLinen, CallNnx, call_module, with_modules_split
from jaxeval.adapters.policies.policy import decide


class AgentOptions(TypedDict, total=False):
    """The options that every adapter takes. `from_function` describes them."""

    greedy: bool
    epsilon: Any
    rescale: bool
    clip: bool
    memory: Any
    memory_span: Literal["episode", "run"]
    step_at_end: bool
    steps_off_turn: bool
    history_spec: HistorySpec | None
    sees_state: bool
    inputs: Callable[[TimeStep], Any]
    outputs: Callable[[Any], Any]
    call: Callable[..., Any]


def from_function(
    policy: Callable[..., Any], params: Any = None, *, takes_key: bool = False, **options: Unpack[AgentOptions]
) -> Agent:
    """Makes an agent from `policy(obs)`, which returns logits, a distribution or an action for one game.

    With every option, the call is `policy(params, key, memory, obs)`. The agent keeps `params` as they are now, while
    whatever the function closes over is read anew by each evaluation. An equinox module can be the `policy` or be
    among the `params`, and runs in inference mode.

    Args:
        policy: a function of one observation, without batch axes.
        params: its weights, if it takes them as its first argument.
        takes_key: whether it takes a key, after the weights.
        **options: those below, which the other adapters take too.

    Other Parameters:
        greedy (bool): plays the best legal action, or the mode, in place of a sample.
        epsilon (float): reads the output as Q-values, and plays at random with this chance.
        rescale (bool): scales actions from -1 to 1 to the `Box`. A squashed policy must say which, unless those
            are the bounds.
        clip (bool): clips actions to the `Box`. By default, only where the game takes no others.
        memory (Any): the first state of a recurrent policy, or a function from the seat to it. The policy then maps
            `(memory, obs)` to `(memory, output, ...)`.
        memory_span (str): "episode" or "run", for how long that state lasts.
        step_at_end (bool): also runs a recurrent policy on the last observation.
        steps_off_turn (bool): also runs it while others move. A game with turns needs this choice.
        inputs (Callable): makes the policy's input from the `TimeStep`. By default, it is the observation.
        outputs (Callable): picks from a larger output. It may return `Decision(logits, extras)`, to record more.
        call (Callable): for any other signature, `call(policy, timestep)` or `call(policy, memory, timestep)`.
            That `policy` has its weights and its key.
        history_spec (HistorySpec): the history to keep for it, as `timestep.history`.
        sees_state (bool): fills in `timestep.state`.

    Example:
        ```python
        import jax.numpy as jnp
        from jaxeval.adapters import from_function

        agent = from_function(lambda weights, obs: obs @ weights, jnp.zeros((13, 2)), greedy=True)
        ```
    """
    if not callable(policy):
        raise BadType(
            f"from_function takes a function, got {type(policy).__name__}. Pass the method that acts, such as a "
            "haiku network's apply."
        )
    if (adapter := adapter_for(policy)) == "from_linen" and policy.scope is None:  # type: ignore[attr-defined]
        raise BadType(f"{type(policy).__name__} is a linen module. Use from_linen(module, params).")
    if adapter == "from_torch":
        raise BadType(f"{type(policy).__name__} is a PyTorch module. Use from_torch(module).")
    if adapter == "from_function":
        params = (policy,) if params is None else (policy, params)
        policy = call_module
    return _agent(with_modules_split(params), CallFunction(policy, takes_key), options)


def from_linen(module: Any, params: Any, *, method: str | None = None, **options: Unpack[AgentOptions]) -> Agent:
    """Makes an agent from a `flax.linen` module and either all its variables or its "params" collection.

    Every random stream that it asks for gets a fresh key at each call.

    Args:
        module: maps one observation to logits, a distribution or an action.
        params: its weights, with any other collections such as batch statistics.
        method: the method to call in place of `__call__`.
        **options: as for `from_function`.

    Example:
        ```python
        import flax.linen as nn
        import jax
        from jaxeval.adapters import from_linen

        network = nn.Dense(2)
        agent = from_linen(network, network.init(jax.random.key(0), jax.numpy.zeros(13)))
        ```
    """
    way_out = adapter_for(module) or "from_function"
    if way_out != "from_linen":
        raise BadType(f"from_linen takes a linen module, got a {type(module).__name__}. Use {way_out}.")
    if hasattr(params, "params"):
        raise BadType(
            f"from_linen takes weights, got a {type(params).__name__}. Pass state.params, or with batch statistics "
            "{'params': state.params, 'batch_stats': state.batch_stats}."
        )
    variables = params if isinstance(params, Mapping) and "params" in params else {"params": params}
    return _agent(variables, CallLinen(module, method), options)


def from_nnx(module: Any, *, method: str | None = None, **options: Unpack[AgentOptions]) -> Agent:
    """Makes an agent from a copy of a `flax.nnx` module, in evaluation mode.

    Its `Rngs` get fresh keys at each call. Anything else that a call changes is discarded: carry state in `memory`.

    Args:
        module: maps one observation to logits, a distribution or an action.
        method: the method to call in place of `__call__`.
        **options: as for `from_function`.
    """
    from flax import nnx  # Slow to import, and few programs need it.

    module = nnx.clone(module)
    module.eval()
    graph, state = nnx.split(module)
    weights, structure = jax.tree.flatten(state)
    return _agent(weights, CallNnx(graph, structure, method), options)


def checked_options(options: AgentOptions) -> AgentOptions:
    if unknown := options.keys() - AgentOptions.__annotations__.keys():
        raise BadType(
            f"There is no option {min(unknown)!r}. The options are {', '.join(AgentOptions.__annotations__)}. "
            "Keyword arguments for the policy itself go in call=."
        )
    if options.get("call") and options.get("inputs"):
        raise BadType("call is given the whole TimeStep, so it leaves nothing for inputs to do. Keep one of them.")
    epsilon = options.get("epsilon")
    if isinstance(epsilon, numbers.Real):
        if not 0 <= float(epsilon) <= 1:
            raise BadValue(f"epsilon is a chance from 0 to 1, got {epsilon}.")
        options["epsilon"] = float(epsilon)
    return options


def _agent(params: Any, network: Callable[..., Any], options: AgentOptions) -> Agent:
    memory = checked_options(options).get("memory")
    if callable(memory) and jax.tree_util.all_leaves([memory]):
        return SeatedPolicyAgent(params, network, **options | {"memory": ()}, memory_of_seat=memory)
    return PolicyAgent(params, network, **options)


class PolicyAgent(Agent):
    """A policy with its weights. `AgentOptions` describes the other fields."""

    params: Any = struct.field(repr=False)
    network: Callable[..., Any] = struct.field(pytree_node=False)
    memory: Any = struct.field(default=None, metadata={"shared": True})
    epsilon: Any = struct.field(default=None, metadata={"shared": True})
    rescale: bool | None = struct.field(pytree_node=False, default=None)
    clip: bool | None = struct.field(pytree_node=False, default=None)
    greedy: bool = struct.field(pytree_node=False, default=False)
    memory_span: str = "episode"
    step_at_end: bool = struct.field(pytree_node=False, default=False)
    steps_off_turn: bool | None = None
    history_spec: HistorySpec | None = None
    sees_state: bool = False
    call: Callable[..., Any] | None = struct.field(pytree_node=False, default=None)
    inputs: Callable[[TimeStep], Any] | None = struct.field(pytree_node=False, default=None)
    outputs: Callable[[Any], Any] | None = struct.field(pytree_node=False, default=None)

    @property
    def _is_memoryless(self) -> bool:
        return type(self) is PolicyAgent and self.memory is None

    def init(self, key: jax.Array) -> Any:
        if self.memory is None and (self.step_at_end or self.memory_span == "run"):
            raise BadValue("memory_span and step_at_end are for a recurrent policy: pass its first state as memory=.")
        # `finish` is given no key, so a policy that steps at the end carries one.
        return (self.memory, key) if self.step_at_end else self.memory

    def act(self, key: jax.Array, memory: Any, timestep: TimeStep) -> tuple[Decision, Any]:
        # The policy's own keys are folded off `key`, which leaves the common case with no derivation to pay for.
        state, output = self._step(jax.random.fold_in(key, 2**31), memory[0] if self.step_at_end else memory, timestep)
        if self.outputs is not None:
            output = self.outputs(output)
        decision = self._decision(key, output, timestep)
        return decision, (state, jax.random.fold_in(key, 2**31 + 1)) if self.step_at_end else state

    def finish(self, memory: Any, timestep: TimeStep) -> Any:
        if not self.step_at_end:
            return memory
        key, next_key = jax.random.split(memory[1])
        return self._step(key, memory[0], timestep)[0], next_key

    def _decision(self, key: jax.Array, output: Any, timestep: TimeStep) -> Decision:
        return decide(key, output, timestep, self.greedy, self.epsilon, self.rescale, self.clip)

    def _step(self, key: jax.Array, state: Any, timestep: TimeStep) -> tuple[Any, Any]:
        policy, memory = functools.partial(self.network, self.params, key), [state] * (self.memory is not None)
        if self.call is None:
            returned = policy(*memory, timestep.obs if self.inputs is None else self.inputs(timestep))
        else:
            returned = self.call(policy, *memory, timestep)
        if not memory:
            return None, returned
        if not (isinstance(returned, tuple) and len(returned) >= 2) or is_distribution(returned[0]):
            raise BadType("A recurrent policy must return (memory, output). Put any other order right with call=.")
        return returned[0], returned[1] if len(returned) == 2 else returned[1:]


class SeatedPolicyAgent(PolicyAgent):
    """A recurrent policy whose first state depends on its seat."""

    memory_of_seat: Callable[[int], Any] = struct.field(pytree_node=False, kw_only=True)

    def init(self, key: jax.Array, seat: int) -> Any:  # type: ignore[override]
        memory = self.memory_of_seat(seat)
        return (memory, key) if self.step_at_end else memory
