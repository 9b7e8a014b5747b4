"""What a history that the evaluator keeps is made of."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval._errors import BadValue
from jaxeval.core import trees
from jaxeval.core.env import Env
from jaxeval.core.history import History, HistorySpec
from jaxeval.core.spaces import no_action
from jaxeval.core.traced_game import GameShapes, trace_game
from jaxeval.core.trees import PyTree, Shapes


class Record(struct.PyTreeNode):
    """One decision of an agent, with what followed until its next. Fields that the spec leaves out are None.

    A record with `acted` false holds the last observation of an episode, or something that no decision has room
    for: a peer's move or a reward before the agent's first decision, or a peer's second move in a row.

    Attributes:
        acted: whether the agent made a decision.
        obs: the observation that it acted on, or its last one; else zeros.
        actions: its action; else -1, or zeros for a `Box`.
        rewards: all that it earned during the record.
        peer_acted: `[peer]` whether each other seat moved, in seat order. Comes with either peer field.
        peer_obs: a tuple with the observation that each peer acted on; else zeros.
        peer_actions: a tuple with the action of each peer; else -1, or zeros for a `Box`.
        meta_time: the finished episodes in the history at the time, as a share of its capacity.
    """

    acted: Any
    obs: PyTree = None
    actions: Any = None
    rewards: Any = None
    peer_acted: Any = None
    peer_obs: Any = None
    peer_actions: Any = None
    meta_time: Any = None

    @classmethod
    def blank(cls, env: Env, spec: HistorySpec, seat: int = 0) -> "Record":
        """Returns the record in which nothing happened: the example for a history that you fill for `evaluate`."""
        return blank_record(trace_game(env, jax.random.key(0)).shapes, seat, spec)


def blank_record(shapes: GameShapes, seat: int, spec: HistorySpec) -> Record:
    """Returns the record in which nothing happened, having checked `spec` against the game."""
    name = shapes.settings.name
    peers = [other for other in range(shapes.settings.num_players) if other != seat]
    records_peers = not {"peer_obs", "peer_actions"}.isdisjoint(spec.record)
    if records_peers and not peers:
        raise BadValue(f"{name} has one player, so there are no peers to record. Change HistorySpec.record.")
    scalars = [key for key, metric in shapes.outcome.metrics.items() if metric.shape == ()]
    if spec.drop_metric not in (None, *scalars):
        raise BadValue(f"drop_metric is {spec.drop_metric!r}, but the scalar metrics of {name} are {scalars}.")
    fields = {
        "obs": trees.zeros(shapes.obs[seat]),
        "actions": no_action(shapes.spaces[seat]),
        "rewards": jnp.zeros((), shapes.outcome.reward.dtype),
        "peer_obs": tuple(trees.zeros(shapes.obs[peer]) for peer in peers),
        "peer_actions": tuple(no_action(shapes.spaces[peer]) for peer in peers),
        "meta_time": jnp.float32(0),
    }
    peer_acted = jnp.zeros(len(peers), bool) if records_peers else None
    return Record(jnp.bool_(False), peer_acted=peer_acted, **{field: fields[field] for field in spec.record})


def first_history(
    game: GameShapes,
    seat: int,
    spec: HistorySpec,
    given: History | None,
    summarize: Callable[..., Any],
    summary: Shapes,
) -> History:
    """Returns the history with which a run starts: an empty one, or the `given` one with the agent's summaries."""
    if given is None:
        return History.empty(
            spec, blank_record(game, seat, spec), game.settings.max_steps + 1, summary=trees.zeros(summary)
        )
    return given.summarized(summarize).replace(cleared=jnp.bool_(False), reward_dropped=jnp.bool_(False))


def check_given(history: History, blank: Shapes, game: GameShapes, seat: int) -> None:
    """Refuses a history whose records this seat could not have written."""
    name, needed = game.settings.name, game.settings.max_steps + 1
    record = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[2:], leaf.dtype), history.records)
    if not trees.alike(record, blank):
        raise BadValue(
            f"The given history holds {trees.describe(record)}, but seat {seat} of {name} records "
            f"{trees.describe(blank)}. Build it from Record.blank(env, spec, seat)."
        )
    if history.max_records < needed and not history.frozen:
        raise BadValue(
            f"The given history has room for {history.max_records} records an episode, but {name} may need "
            f"{needed}. Raise max_records, or freeze the history."
        )
