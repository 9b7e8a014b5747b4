"""What a seat of Predator-Prey-W observes."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval.envs.predator_prey.world import SEATS, TOWERS, PredatorPreyState, length, on_tower

# Parts of the observation with towers.
SIZE, OWN_POSITION, OTHER_FLAGS, OTHER_OFFSETS = 37, slice(2, 4), slice(22, 25), slice(25, 31)


def observe(state: PredatorPreyState, seat: int, obs_radius: Any, *, towers: bool, shuffle: bool) -> jax.Array:
    """Returns the 37 floats that `seat` sees, or 25 without towers."""
    positions, velocities = jnp.asarray(state.positions), jnp.asarray(state.velocities)
    sight = jnp.where(on_tower(positions, seat), jnp.inf, obs_radius) if towers else obs_radius
    landmarks = jnp.concatenate([state.obstacles, TOWERS]) if towers else state.obstacles

    def of_others(by_seat: jax.Array) -> jax.Array:
        others = jnp.stack([by_seat[other] for other in SEATS if other != seat])
        return others[state.order] if shuffle else others

    def look_at(places: jax.Array, *details: jax.Array) -> list[jax.Array]:
        offsets = places - positions[seat][None]
        visible = length(offsets) <= sight
        return [visible, *(jnp.where(visible[:, None], vectors, 0).ravel() for vectors in (offsets, *details))]

    own = [velocities[seat], positions[seat]]
    parts = own + look_at(landmarks) + look_at(of_others(positions), of_others(velocities))
    return jnp.concatenate(parts, dtype=jnp.float32)
