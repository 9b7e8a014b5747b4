"""Agents from policies that run in Python, on the host: NumPy code, PyTorch modules and scripts."""

import contextlib
import dataclasses
import functools
import inspect
import random
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from jaxeval import Agent, Decision, TimeStep
from jaxeval._errors import BadType, BadValue
from jaxeval._libraries import derives_from
from jaxeval._tracing import host_calls
from jaxeval.adapters.policies.agents import AgentOptions, PolicyAgent, checked_options
from jaxeval.adapters.policies.host_outputs import form_of, in_form, without_torch
from jaxeval.adapters.policies.policy import Gaussian, decide

# These follow the loop's own entries in what a callback is told of each game.
_STEP, _EPISODE, _SEED, _SEED_OF_THE_RUN, _IS_NEW = range(host_calls.SITE_SIZE, host_calls.SITE_SIZE + 5)
_REPEATS = 30


def from_python(
    policy: Callable[..., Any], *, per_run: bool = False, takes_key: bool = False, **options: Unpack[AgentOptions]
) -> Agent:
    """Makes an agent from `policy(obs)`, which runs on the host and returns logits or an action for each game.

    It gets NumPy arrays with a leading axis of games: only those in which it is to move. jaxeval draws from the logits,
    so the episodes are those of the same policy in JAX. No two threads call it at once. The global generators of
    `random` and NumPy are seeded from the key for each call.

    Args:
        policy: a function of a batch of observations; or with `per_run`, a class or another function that makes one.
        per_run: makes an object for each run, by `policy(seed=...)` or, if it takes no seed, `policy()`. That object is
            called for one game, without the leading axis, and keeps its own state. If it has a method `reset`, that is
            called before its first decision in each episode.
        takes_key: whether it takes integer seeds as its first argument, one for each game.
        **options: as for `from_function`. `inputs` runs in JAX, for one game. `call` and `outputs` run on the host,
            with the policy's own arrays.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.adapters import from_python
        from jaxeval.envs import kuhn

        bets_kings = from_python(lambda obs: obs[:, 9] > 0)
        print(je.evaluate(jax.random.key(0), kuhn.KuhnPoker(), bets_kings, kuhn.nash(), num_runs=100))
        ```
    """
    if derives_from(policy, "torch.nn"):
        raise BadType(f"{type(policy).__name__} is a PyTorch module. Use from_torch(module).")
    if not callable(policy) or (isinstance(policy, type) and not per_run):
        raise BadType(f"from_python takes a function, or with per_run=True a class. Got {policy!r}.")
    if per_run and (unused := options.keys() & {"memory", "memory_span", "step_at_end"}):
        raise BadType(f"With per_run, the object keeps its own state. Leave out {min(unused)}.")
    return python_agent(
        HostPolicy(policy, getattr(policy, "__name__", type(policy).__name__), per_run, takes_key), options
    )


def python_agent(host: "HostPolicy", options: AgentOptions) -> Agent:
    fields: dict[str, Any] = dict(checked_options(options))
    host = dataclasses.replace(host, call=fields.pop("call", None), outputs=fields.pop("outputs", None))
    if host.per_run:
        fields = {"steps_off_turn": False} | fields | {"memory_span": "run"}
    if callable(fields.get("memory")):
        fields |= {"memory": (), "memory_of_seat": fields["memory"]}
    return PythonAgent(None, host, **fields)


@dataclasses.dataclass(frozen=True)
class HostPolicy:
    """All that runs on the host. `converted` makes the policy's own arrays, within `context(seed)`."""

    policy: Callable[..., Any]
    name: str
    per_run: bool = False
    takes_key: bool = False
    keeps_no_state: bool = False
    converted: Callable[[Any], Any] | None = None
    context: Callable[[int], Any] = contextlib.nullcontext
    call: Callable[..., Any] | None = None
    outputs: Callable[[Any], Any] | None = None

    def __call__(self, form: Any, seat: int, about: Any, memory: Any, inputs: Any) -> tuple[Any, Any]:
        """The callback. Every array has the leading axes of `about`, which says which games count."""
        leading = about.shape[:-1]
        about, memory, inputs = jax.tree.map(
            lambda leaf: np.asarray(leaf).reshape(-1, *leaf.shape[len(leading) :]), (about, memory, inputs)
        )
        found = jax.tree.map(lambda one: np.zeros((len(about), *one.shape), one.dtype), _blank(form))
        found, asked = (jax.tree.map(np.array, memory), found), np.flatnonzero(about[:, host_calls.IS_ASKED])
        calls: list[Any] = asked.tolist() if self.per_run or not len(asked) else [asked]
        with host_calls.ONE_AT_A_TIME:
            play = host_calls.play_of(int(about[0, host_calls.TOKEN]))
            with play.keeping_failure(), _own_generators(), self.context(int(about[0, _SEED])):
                for rows in calls:
                    play.require_going_on()
                    given = jax.tree.map(lambda leaf, rows=rows: leaf[rows], (about, memory, inputs))
                    random.seed(seed := int(np.atleast_2d(given[0])[0, _SEED]))
                    np.random.seed(seed)
                    with self._blamed(play, seat, given[0], memory is not None):
                        if self.keeps_no_state and len(rows) > 1 and (id(self.policy), seat) not in play.objects:
                            self._require_games_apart(form, given)
                            play.objects[id(self.policy), seat] = None  # Once in a play is enough.
                        policy = self._object(play, (seat, rows), given[0]) if self.per_run else self.policy
                        answer = self._ask(policy, form, *given)
                        for whole, part in zip(jax.tree.leaves(found), jax.tree.leaves(answer), strict=True):
                            whole[rows] = part[0] if self.per_run else part
        return jax.tree.map(lambda leaf: leaf.reshape((*leading, *leaf.shape[1:])), found)

    def _ask(self, policy: Callable[..., Any], form: Any, about: np.ndarray, memory: Any, inputs: Any) -> Any:
        """Returns the new memory, and the output in its form."""
        arguments = [inputs] if memory is None else [memory, inputs]
        arguments = arguments if self.converted is None else self.converted(arguments)
        if self.takes_key:
            policy = functools.partial(policy, int(about[_SEED]) if self.per_run else about[:, _SEED])
        output, new_memory = policy(*arguments) if self.call is None else self.call(policy, *arguments), None
        if memory is not None:
            if not (isinstance(output, tuple) and len(output) >= 2):
                raise BadType("A recurrent policy must return (memory, output). Put any other order right with call=.")
            new_memory, output = without_torch(output[0]), output[1] if len(output) == 2 else output[1:]
            before, after = ([np.shape(leaf) for leaf in jax.tree.leaves(one)] for one in (memory, new_memory))
            if before != after:
                raise BadType(
                    f"The policy got a memory with the shapes {before}, and returned {after}. It must return (memory, "
                    "output), with the games first. Put any other order right with call=."
                )
        output = without_torch(output if self.outputs is None else self.outputs(output))
        return new_memory, in_form(
            form, _as_batch(output) if self.per_run else output, 1 if self.per_run else len(about)
        )

    def _require_games_apart(self, form: Any, given: Any) -> None:
        """Asks about the last game alone. A policy that draws for itself differs in any case, and goes unchecked."""

        def of_the_last(first: int) -> list[np.ndarray]:
            found = self._ask(self.policy, form, *jax.tree.map(lambda leaf: leaf[first:], given))
            return [np.asarray(leaf[-1], float) for leaf in jax.tree.leaves(found)]

        def agree(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
            scale = max(np.abs(one).max(initial=1e-3, where=np.abs(one) < 1e6) for one in ours)
            return all(
                np.allclose(*pair, rtol=0, atol=scale / 50, equal_nan=True) for pair in zip(ours, theirs, strict=True)
            )

        together = of_the_last(0)
        if not agree(together, of_the_last(-1)) and all(agree(together, of_the_last(0)) for _ in range(_REPEATS)):
            raise BadValue(
                f"What {self.name} gives for one game depends on the other games of its batch. Its first axis must be "
                "for games: an LSTM or a GRU takes it for time. Give those their memory=, and reorder with call=."
            )

    def _object(self, play: host_calls.Play, place: tuple[int, int], about: np.ndarray) -> Any:
        """A run keeps its place in its batch, and the next run there takes over that entry."""
        key = id(self.policy), *place, about[host_calls.LOOP], about[host_calls.PIECE]
        if about[_IS_NEW]:
            takes_seed = "seed" in inspect.signature(self.policy).parameters
            play.objects[key] = self.policy(seed=int(about[_SEED_OF_THE_RUN])) if takes_seed else self.policy()
            self._require_new(play, play.objects[key])
        own, last_episode = play.objects[key], play.objects.get((key, "episode"))
        if (about[_IS_NEW] or about[_EPISODE] != last_episode) and hasattr(own, "reset"):
            own.reset()
        play.objects[key, "episode"] = about[_EPISODE]
        return own

    def _require_new(self, play: host_calls.Play, made: Any) -> None:
        """Runs take turns, so those that shared an object would overwrite each other's state."""
        owner = made.__self__ if inspect.ismethod(made) else made
        if play.objects.get((id(self.policy), "newest")) is owner and not inspect.isfunction(owner):
            raise BadValue(
                f"With per_run, each run needs its own object, but {self.name} gave one {type(owner).__name__} twice. "
                "Make a new one in each call, as with copy.deepcopy. If it keeps no state, return a plain function."
            )
        play.objects[id(self.policy), "newest"] = owner

    @contextlib.contextmanager
    def _blamed(self, play: host_calls.Play, seat: int, about: np.ndarray, has_memory: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            first, *others = np.atleast_2d(about)
            index = int(first[host_calls.CASE])
            case = index if play.cases is None else play.cases[min(index, len(play.cases) - 1)]  # A replay has one.
            batch = f", in a batch of {len(others) + 1:,} games" * bool(others)
            where = f"seat {seat}, at its step {first[_STEP]} of episode {first[_EPISODE]}, in the case {case!r}"
            error.add_note(f"jaxeval called the policy {self.name} for {where}{batch}.")
            if has_memory and self.call is None:
                error.add_note(
                    "It was called as policy(memory, obs). For another order, as of torch's cells, use call=."
                )
            raise


class PythonAgent(PolicyAgent):
    """Its `network` is a `HostPolicy`. With `per_run`, its memory is the run's seed and whether the run is new."""

    memory_of_seat: Callable[[int], Any] | None = struct.field(pytree_node=False, default=None)

    @property
    def library_name(self) -> str:
        return self.network.name  # type: ignore[attr-defined]

    def init(self, key: jax.Array, seat: int = 0) -> Any:
        if self.network.per_run:  # type: ignore[attr-defined]
            return jnp.stack([_seed_of(key), jnp.int32(1)])
        return PolicyAgent.init(
            self if self.memory_of_seat is None else self.replace(memory=self.memory_of_seat(seat)), key
        )

    def _step(self, key: jax.Array, state: Any, timestep: TimeStep) -> tuple[Any, Any]:
        host: Any = self.network
        site = host_calls.ANYWHERE if timestep._site_for_python is None else timestep._site
        counters = [0 if one is None else one for one in (timestep.step, timestep.episode)]
        about = jnp.concatenate([site, jnp.array([*counters, _seed_of(key)], jnp.int32), *[state] * host.per_run])
        inputs = timestep.obs if self.inputs is None else self.inputs(timestep)
        inputs = inputs if host.call is None else timestep.replace(_site=None)

        form = form_of(timestep.action_space, timestep.legal_actions, self.rescale)
        memory = None if host.per_run else jax.tree.map(jnp.asarray, state)
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), (memory, _blank(form)))
        callback = functools.partial(_call, host, form, timestep.seat)
        memory, parts = jax.pure_callback(callback, shapes, about, memory, inputs, vmap_method="broadcast_all")
        return state.at[1].set(0) if host.per_run else memory, parts

    def _decision(self, key: jax.Array, output: Any, timestep: TimeStep) -> Decision:
        form = form_of(timestep.action_space, timestep.legal_actions, self.rescale)
        for_deciding = jax.tree.map(lambda part, own: part.for_deciding(*own), form, output)
        # The host has refused a squashed action that needs a choice.
        decision = decide(key, for_deciding, timestep, self.greedy, self.epsilon, bool(self.rescale), self.clip)
        action = jax.tree.map(lambda part, decided, own: part.action(decided, *own), form, decision.action, output)
        return decision.replace(action=action)


def _call(host: HostPolicy, *arguments: Any) -> Any:
    """A program is known by this function and the fields of `host`, so an equal agent compiles nothing."""
    return host(*arguments)


def _blank(form: Any) -> Any:
    return jax.tree.map(lambda part: part.blank, form)


def _seed_of(key: jax.Array) -> jax.Array:
    return (jax.random.bits(key, dtype=jnp.uint32) >> 1).astype(jnp.int32)


def _as_batch(output: Any) -> Any:
    """Takes the output for one game. A list of numbers is one array."""

    def is_array(node: Any) -> bool:
        return isinstance(node, list) and all(np.ndim(one) == 0 for one in node)

    if isinstance(output, Gaussian):
        return output._replace(mean=np.asarray(output.mean)[None])
    return jax.tree.map(lambda leaf: np.asarray(leaf)[None], output, is_leaf=is_array)


@contextlib.contextmanager
def _own_generators() -> Iterator[None]:
    """Puts the global generators back as they were."""
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
