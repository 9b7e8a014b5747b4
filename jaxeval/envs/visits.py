"""Visits to the key place of a game: their statistics, and PACE's bonuses for them.

An *interaction* is a block of consecutive episodes of a run. It is counted by itself, whatever the history does.
"""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval._arguments import positive_int
from jaxeval._errors import BadValue
from jaxeval._tracing.checks import allowing_nans

__all__ = ["VisitBonus", "VisitStatistics", "visit_statistics"]


class VisitBonus(struct.PyTreeNode):
    """Pays `amount` on every step at the key place, or on the first such step of each episode or interaction.

    A game keeps one flag, `paid`, in its state: False after `reset`, then as `pay` and `carry_over` give it.
    """

    amount: Any = 0.0
    per: Literal["step", "episode", "interaction"] = struct.field(pytree_node=False, default="step")
    episodes_per_interaction: int = struct.field(pytree_node=False, default=5)

    def __post_init__(self) -> None:
        if self.per not in ("step", "episode", "interaction"):
            raise BadValue(f"VisitBonus.per must be 'step', 'episode' or 'interaction', got {self.per!r}.")
        length = positive_int("episodes_per_interaction", self.episodes_per_interaction)
        object.__setattr__(self, "episodes_per_interaction", length)

    def pay(self, paid: jax.Array, visiting: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the bonus of a step, and the new `paid`."""
        due = visiting if self.per == "step" else visiting & jnp.logical_not(paid)
        return jnp.where(due, self.amount, 0), paid | visiting

    def bounds(self, num_steps: int) -> tuple[jax.Array, jax.Array]:
        """Returns the least and the most that it pays in an episode."""
        total = self.amount * (num_steps if self.per == "step" else 1)
        return jnp.minimum(total, 0), jnp.maximum(total, 0)

    def carry_over(self, paid: jax.Array, episode: jax.Array) -> jax.Array:
        """Returns `paid` for the start of `episode`, from its value at the end of the one before."""
        return paid & (self.per == "interaction") & (episode % self.episodes_per_interaction != 0)


class VisitStatistics(NamedTuple):
    """Figures of each whole interaction. An invalid episode makes both NaN.

    Attributes:
        episodes: `[..., interaction]` the episodes with a visit.
        first: `[..., interaction]` the index within the interaction of the first such episode; NaN if there is none.
    """

    episodes: jax.Array
    first: jax.Array


@allowing_nans()
def visit_statistics(visits: jax.Array, episodes_per_interaction: int = 5) -> VisitStatistics:
    """Reduces `[..., episode]` steps at the key place, as in `result.metrics["visits"]`, to whole interactions.

    Args:
        visits: `[..., episode]` the steps that were spent at the key place.
        episodes_per_interaction: the block of episodes that makes one interaction.
    """
    episodes_per_interaction = positive_int("episodes_per_interaction", episodes_per_interaction)
    visits = jnp.asarray(visits, float)
    whole = visits.shape[-1] // episodes_per_interaction
    blocks = visits[..., : whole * episodes_per_interaction].reshape(
        *visits.shape[:-1], whole, episodes_per_interaction
    )
    count = jnp.where(jnp.isnan(blocks).any(-1), jnp.nan, jnp.sum(blocks > 0, -1, float))
    return VisitStatistics(count, jnp.where(count > 0, jnp.argmax(blocks > 0, -1).astype(float), jnp.nan))
