"""The row that recording keeps of each step."""

from typing import Any

import jax
from flax import struct

from jaxeval.core.trees import PyTree


class Step(struct.PyTreeNode):
    """One step of one game. In `result.trajectory`, every leaf has the axes `[case, run, episode, step]` in front.

    The step axis has `max_steps + 1` rows, by the longest task. After the `valid` rows comes one that holds the last
    state, observations and memory; the rest are zeros. A field that belongs to a pool of several kinds is a dict by
    index of kind, with zeros where another kind played. Where `seat` is a team, the last four fields are dicts by seat,
    with zeros in the cases where the other side has that seat.

    Attributes:
        valid: whether a step was played.
        state: the state before the step. By kind of task.
        obs: a tuple with the observation of each seat before the step; its last one once the seat has ended.
        legal_actions: a tuple with the `[n]` mask of each seat, or None for a `Box`.
        acted: `[players]` whether each seat made a decision.
        actions: a tuple with the action of each seat; zeros where it made none.
        rewards: `[players]` the rewards of the step.
        terminated: `[players]` whether the rules ended each seat on this step.
        truncated: `[players]` whether each seat was cut short on this step, without being terminated.
        metrics: the metrics of the step.
        memory: the agent's memory before the step. By kind of agent.
        extras: the extras of the agent's decision. By kind of agent.
        opponent_memory: a tuple with the memory of each opponent, in seat order. By kind of opponent.
        opponent_extras: a tuple with the extras of each opponent's decision, in the same form.
    """

    valid: jax.Array
    state: PyTree
    obs: tuple[PyTree, ...]
    legal_actions: tuple[Any, ...]
    acted: jax.Array
    actions: tuple[Any, ...]
    rewards: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    metrics: dict[str, jax.Array]
    memory: PyTree
    extras: PyTree
    opponent_memory: Any
    opponent_extras: Any
