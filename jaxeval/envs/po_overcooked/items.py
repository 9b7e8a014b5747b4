"""The ten items. A set of them is an integer with one bit for each slot, so most rules are scalar arithmetic."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

NAMES = ("plate", "lettuce", "tomato", "potato", "broccoli", "broccoli", "onion", "onion", "carrot", "carrot")
SLOT_BITS = 1 << np.arange(len(NAMES), dtype=np.int32)

# A kind goes by the bit of its copy in the left room. A second copy, in the right room, has the next bit.
KINDS = {name: 1 << NAMES.index(name) for name in NAMES}
PLATE, LETTUCE, TOMATO, POTATO, BROCCOLI, ONION, CARROT = KINDS.values()

# A dish is a base and a topping.
BASES, TOPPINGS = ("lettuce", "tomato", "potato"), ("onion", "carrot", "broccoli")
ANY_BASE, ANY_TOPPING = LETTUCE | TOMATO | POTATO, ONION | CARROT | BROCCOLI
_SECOND_COPIES = ANY_TOPPING << 1


def kinds(items: Any) -> Any:
    """Returns the set with each second copy replaced by its kind."""
    return (items & ~_SECOND_COPIES) | ((items & _SECOND_COPIES) >> 1)


def has_any(items: Any, wanted: Any) -> Any:
    return (items & wanted) != 0


def count(items: Any) -> jax.Array:
    return jax.lax.population_count(items)


def as_set(flags: jax.Array) -> jax.Array:
    """Turns `[10]` flags into a set."""
    return jnp.sum(jnp.where(flags, SLOT_BITS, 0), dtype=jnp.int32)


def is_dish(food_kinds: Any) -> jax.Array:
    one_of_each = (count(food_kinds & ANY_BASE) == 1) & (count(food_kinds & ANY_TOPPING) == 1)
    return one_of_each & (count(food_kinds) == 2)
