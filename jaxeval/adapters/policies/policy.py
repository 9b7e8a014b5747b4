"""Turns what a policy returns into a legal action."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxeval import Box, Decision, Discrete, MultiDiscrete, TimeStep
from jaxeval._arguments import is_concrete
from jaxeval._dtypes import promoted
from jaxeval._errors import BadType, BadValue
from jaxeval.adapters.policies import distributions
from jaxeval.adapters.policies.choices import choose, choose_each
from jaxeval.adapters.policies.distributions import is_distribution


class Gaussian(NamedTuple):
    """A diagonal Gaussian over the actions of a `Box`. `log_std` broadcasts to the shape of `mean`.

    With `squashed`, the action is the tanh of the draw. The adapters' option `rescale` scales that to the box.
    """

    mean: Any
    log_std: Any
    squashed: bool = False


class _Manner(NamedTuple):
    greedy: bool
    epsilon: Any
    rescale: bool | None
    clip: bool | None


def decide(
    key: jax.Array,
    output: Any,
    timestep: TimeStep,
    greedy: bool,
    epsilon: Any = None,
    rescale: bool | None = None,
    clip: bool | None = None,
) -> Decision:
    """Reads `output` as logits, a distribution or an action; or as a `Decision` that holds one of those and extras."""
    if isinstance(output, Decision):
        decision = decide(key, output.action, timestep, greedy, epsilon, rescale, clip)
        return decision.replace(extras=decision.extras | output.extras)
    return _decide(key, output, timestep.action_space, timestep.legal_actions, _Manner(greedy, epsilon, rescale, clip))


def _decide(key: jax.Array, output: Any, space: Any, legal_actions: Any, manner: _Manner) -> Decision:
    if type(output) is tuple and not isinstance(space, tuple):
        found = [one for one in output if is_distribution(one) or isinstance(one, Gaussian)]
        output = found[0] if len(found) == 1 else output  # As in (distribution, value).
    if isinstance(space, Mapping | tuple):
        return _decide_each(key, output, space, legal_actions, manner)
    if isinstance(space, Box):
        return _in_box(key, output, space, manner)
    if (opened := distributions.values_and_epsilon(output)) is not None:
        values, epsilon = opened[0], None if manner.greedy else opened[1]
        values = [_unbatched(one, 1) for one in values] if isinstance(values, list) else _unbatched(values, 1)
        if isinstance(space, MultiDiscrete):
            return choose_each(key, values, space, legal_actions, manner.greedy, epsilon, draws_ties=True)
        values = _require_shape("values", values, (space.n,))
        return choose(key, values, legal_actions, manner.greedy, epsilon, draws_ties=True)
    if isinstance(space, Discrete) and is_distribution(output) and distributions.logits_of(output) is None:
        return _given_legal(key, output, space, legal_actions, manner)
    if isinstance(space, MultiDiscrete) and isinstance(output, tuple | list):
        if len(output) == len(space.sizes):
            output = [
                distributions.logits_over(one, n) if is_distribution(one) else one
                for one, n in zip(output, space.sizes, strict=True)
            ]
        output = [_unbatched(_logits_or_action(key, one, 0, manner), 1) for one in output]
        output = output if all(map(jnp.ndim, output)) else jnp.stack(promoted(*output))
    else:
        output = _logits_or_action(key, output, len(space.shape), manner)
    if not isinstance(output, list) and output.shape == space.shape and not jnp.issubdtype(output.dtype, jnp.floating):
        return Decision(output)
    if isinstance(space, Discrete):
        return choose(key, _require_shape("logits", output, (space.n,)), legal_actions, manner.greedy, manner.epsilon)
    return choose_each(key, output, space, legal_actions, manner.greedy, manner.epsilon)


def _given_legal(key: jax.Array, distribution: Any, space: Discrete, legal_actions: Any, manner: _Manner) -> Decision:
    """Plays the library's own draw if that is legal, and else draws among the legal actions by their chances."""
    logits = _require_shape("logits", _unbatched(distributions.logits_over(distribution, space.n), 1), (space.n,))
    among_legal = choose(jax.random.fold_in(key, 1), logits, legal_actions, manner.greedy, manner.epsilon)
    if manner.greedy or manner.epsilon is not None:
        return among_legal
    drawn = _require_shape("an action", _unbatched(distributions.sample_of(distribution, key), 0), ())
    is_legal = space.contains(drawn, legal_actions) & (among_legal.action >= 0)
    return among_legal.replace(action=jnp.where(is_legal, drawn.astype(jnp.int32), among_legal.action))


def _decide_each(key: jax.Array, output: Any, space: Any, legal_actions: Any, manner: _Manner) -> Decision:
    output = getattr(output, "distributions", output)  # Those of a joint distribution.
    places = sorted(space) if isinstance(space, Mapping) else list(range(len(space)))
    given = (
        sorted(output) if isinstance(output, Mapping) else isinstance(output, tuple | list) and [*range(len(output))]
    )
    if given != places:
        raise BadType(
            f"The policy returned a {type(output).__name__}, but the action space has the parts {places}. Return "
            f"a {type(space).__name__} with logits, a distribution or an action for each, or build it with outputs=."
        )
    made = {
        place: _decide(part_key, output[place], space[place], legal_actions[place], manner)
        for place, part_key in zip(places, jax.random.split(key, len(places)), strict=True)
    }
    actions = {place: made[place].action for place in (space if isinstance(space, Mapping) else places)}
    extras = {f"{name}/{place}": value for place, one in made.items() for name, value in one.extras.items()}
    return Decision(type(space)(actions) if isinstance(space, Mapping) else tuple(actions.values()), extras)  # type: ignore[call-arg]


def _logits_or_action(key: jax.Array, output: Any, action_ndim: int, manner: _Manner) -> jax.Array:
    if not is_distribution(output):
        return _require_array(output)
    if (logits := distributions.logits_of(output)) is not None:
        return _unbatched(logits, action_ndim + 1)
    return _unbatched(_drawn(key, output, manner), action_ndim)


def _in_box(key: jax.Array, output: Any, space: Box, manner: _Manner) -> Decision:
    if manner.epsilon is not None:
        raise BadValue("epsilon is for the values of discrete actions, but the space is a Box. Leave it out.")
    if isinstance(output, Gaussian):
        draw = _require_shape("a mean", output.mean, space.shape)
        if not manner.greedy:
            std, normal = jnp.broadcast_arrays(jnp.exp(output.log_std), jax.random.normal(key, space.shape))
            draw = draw.astype(float) + std.astype(float) * normal
        in_range, as_drawn = promoted(jnp.tanh(draw), draw)
        action = jnp.where(output.squashed, in_range, as_drawn)
        squashed = not is_concrete(output.squashed) or bool(np.any(output.squashed))
    elif is_distribution(output):
        action, squashed = _unbatched(_drawn(key, output, manner), len(space.shape)), distributions.ends_in_tanh(output)
    else:
        action, squashed = _require_array(output), False
    if jnp.shape(action) == () and space.shape == (1,):  # As from a library that squeezes its actions.
        action = jnp.reshape(action, 1)
    action = _require_shape("an action", action, space.shape)
    bounds = [np.asarray(bound) for bound in (space.low, space.high) if is_concrete(bound)]
    if manner.rescale:
        if not all(np.isfinite(bound).all() for bound in bounds):
            raise BadValue("rescale maps -1 and 1 to the bounds of the Box, but its bounds are infinite. Leave it out.")
        low, high = (jnp.broadcast_to(bound, space.shape) for bound in promoted(space.low, space.high))
        centre, reach, action = promoted((high + low) / 2, (high - low) / 2, action)
        action = centre + reach * action
    elif (
        squashed and manner.rescale is None and not (len(bounds) == 2 and np.all((bounds[0] == -1) & (bounds[1] == 1)))
    ):
        raise BadValue(
            "The policy's actions are squashed to between -1 and 1, and the Box is not known to have those bounds. "
            "Give its adapter rescale=True to scale them to the Box, or rescale=False to play them as they are."
        )
    clips = space.strict if manner.clip is None else manner.clip
    played = jnp.where(jnp.isfinite(action), space.clip(action).astype(float), jnp.nan) if clips else action
    return Decision(played, {"unclipped_action": action})


def _drawn(key: jax.Array, distribution: Any, manner: _Manner) -> jax.Array:
    return distributions.mode_of(distribution) if manner.greedy else distributions.sample_of(distribution, key)


def _unbatched(values: jax.Array, ndim: int) -> jax.Array:
    """Drops the axes of time and batch that a network made for training has kept."""
    while values.ndim > ndim and len(values) == 1:
        values = values[0]
    return values


def _require_array(output: Any) -> jax.Array:
    if not isinstance(output, jax.Array | np.ndarray | np.generic | int | float):
        raise BadType(
            f"The policy returned a {type(output).__name__}, where one array or distribution was expected. "
            f"Pick the logits or the action with outputs=, as in outputs=lambda out: out{_first_part(output)}."
        )
    return jnp.asarray(output)


def _first_part(output: Any) -> str:
    if hasattr(output, "logits"):
        return ".logits"
    paths = [path for path, _ in jax.tree.leaves_with_path(output, is_leaf=is_distribution)]
    return jax.tree_util.keystr(paths[0]) if paths else ""


def _require_shape(what: str, output: Any, shape: tuple[int, ...]) -> jax.Array:
    if jnp.shape(output) != shape:
        raise BadValue(
            f"The policy returned {what} of shape {jnp.shape(output)}, but the action space needs shape {shape}. "
            "It is called for one game, without a batch axis; adjust it with inputs= and outputs=."
        )
    return jnp.asarray(output)
