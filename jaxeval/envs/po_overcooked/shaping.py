"""A reward for training only, which tells the partner's foods from the others."""

import jax
import jax.numpy as jnp

from jaxeval import Step
from jaxeval._errors import BadValue
from jaxeval.envs.po_overcooked.game import POOvercooked
from jaxeval.envs.po_overcooked.items import ANY_BASE, ANY_TOPPING, count, kinds
from jaxeval.envs.po_overcooked.rewards import FIRST_PLATE_STAGE
from jaxeval.envs.po_overcooked.state import POOvercookedState

_RIGHT_FOOD, _OTHER_FOOD, _LIFTED_PLATE = 2.0, -0.5, -2.0


def taste_shaping(step: Step) -> jax.Array:
    """Pays seat 0 for lifting the foods of its `Partner`, and no others. It is meant for `PPO(shaping=...)`.

    The game pays all nine dishes alike until delivery, so a learner settles on the handiest before it finds out that
    the choice matters.
    """
    (extras,) = step.opponent_extras if isinstance(step.opponent_extras, tuple) else ({},)
    if "dish" not in extras:
        raise BadValue("taste_shaping needs the agent in seat 0, and only po_overcooked.Partner as opponents.")
    after, _ = POOvercooked().step(jax.random.key(0), step.state, step.actions)  # The rules draw nothing.
    return _merit(after, extras["dish"]) - _merit(step.state, extras["dish"])


def _merit(state: POOvercookedState, dish: jax.Array) -> jax.Array:
    """Scores the items that seat 0 has lifted. The plate costs, or the game's bonus would teach holding it."""
    handled = state.chefs[0].handled
    merit = jnp.where(handled >> FIRST_PLATE_STAGE != 0, _LIFTED_PLATE, 0)
    for group in (ANY_BASE, ANY_TOPPING):
        lifted = kinds(handled) & group
        merit += jnp.where(lifted == dish & group, _RIGHT_FOOD, _OTHER_FOOD * count(lifted).astype(float))
    return merit
