"""The rules of Kuhn poker."""

import enum

import jax
import jax.numpy as jnp
from flax import struct

from jaxeval import Discrete, Env, Outcome, _random

JACK, QUEEN, KING = range(3)


class Stage(enum.IntEnum):
    """The moves so far. The first seven are numbered as the first seat observes them."""

    DEAL = 0
    CHECK_BET = 1
    CHECK_CHECK = 2
    CHECK_BET_FOLD = 3
    CHECK_BET_CALL = 4
    BET_FOLD = 5
    BET_CALL = 6
    CHECK = 7
    BET = 8


# The parts of an observation.
STAGE, OWN_CARD, SHOWN_CARD = slice(0, 7), slice(7, 10), slice(10, 13)

# The stage that follows actions 0 and 1.
_NEXT_STAGE = {
    Stage.DEAL: (Stage.CHECK, Stage.BET),
    Stage.CHECK: (Stage.CHECK_CHECK, Stage.CHECK_BET),
    Stage.BET: (Stage.BET_FOLD, Stage.BET_CALL),
    Stage.CHECK_BET: (Stage.CHECK_BET_FOLD, Stage.CHECK_BET_CALL),
}


class KuhnState(struct.PyTreeNode):
    """The card of each seat (0 jack, 1 queen, 2 king) and the `Stage` of the betting."""

    first_card: jax.Array
    second_card: jax.Array
    stage: jax.Array = struct.field(default=int(Stage.DEAL))


class KuhnPoker(Env):
    """Two players, three cards, an ante of 1 and a bet of 1. Action 0 checks or folds; action 1 bets or calls.

    An observation is 13 floats: the stage, the seat's own card and, after a showdown, the other card, each one-hot.
    While a seat is to move, entry 0 says that it may bet and entry 1 that it faces a bet, so a policy that plays both
    seats needs `timestep.seat` to tell opening from acting after a check. The metric `showdown` flags shown cards.
    """

    num_players = 2
    max_steps = 3
    return_bounds = (-2, 2)
    bounds_hold_midway = True

    def reset(self, key: jax.Array) -> KuhnState:
        deal = (6 * _random.uniform(key)).astype(jnp.int32)  # One draw, where randint makes four.
        first, other = deal >> 1, deal & 1
        return KuhnState(first, other + jnp.int32(other >= first), jnp.int32(Stage.DEAL))

    def step(self, key: jax.Array, state: KuhnState, actions: tuple[jax.Array, ...]) -> tuple[KuhnState, Outcome]:
        action = jnp.where(_second_to_move(state.stage), actions[1], actions[0])
        stage = state.stage
        for before, (passive, aggressive) in _NEXT_STAGE.items():
            stage = jnp.where(state.stage == before, jnp.where(action == 1, int(aggressive), int(passive)), stage)
        showdown = _is_showdown(stage)
        stake = jnp.where(stage == Stage.CHECK_CHECK, 1, 2)
        by_cards = jnp.where(state.first_card > state.second_card, stake, -stake)
        by_fold = jnp.int32(stage == Stage.BET_FOLD) - jnp.int32(stage == Stage.CHECK_BET_FOLD)
        winnings = jnp.where(showdown, by_cards, by_fold)
        reward = jnp.stack([winnings, -winnings]).astype(jnp.float32)
        terminated = (stage >= Stage.CHECK_CHECK) & (stage <= Stage.BET_CALL)
        return state.replace(stage=stage), Outcome(reward, terminated, metrics={"showdown": showdown})

    def observe(self, state: KuhnState, seat: int) -> jax.Array:
        cards, stage = (state.first_card, state.second_card), state.stage
        if seat == 0:
            seen_stage = jnp.where(_second_to_move(stage), -1, stage)
        else:
            waiting = stage <= Stage.CHECK_BET
            seen_stage = jnp.where(_second_to_move(stage), stage - Stage.CHECK, jnp.where(waiting, -1, stage))
        shown = jnp.where(_is_showdown(stage), SHOWN_CARD.start + cards[1 - seat], -1)
        entry = jnp.arange(SHOWN_CARD.stop)
        return ((entry == seen_stage) | (entry == OWN_CARD.start + cards[seat]) | (entry == shown)).astype(jnp.float32)

    def action_space(self, seat: int) -> Discrete:
        return Discrete(2)

    def to_move(self, state: KuhnState) -> jax.Array:
        return jnp.stack([state.stage <= Stage.CHECK_BET, _second_to_move(state.stage)])

    def render_text(self, state: KuhnState) -> str:
        moves = Stage(int(state.stage)).name.lower().replace("_", ", ")
        return f"seat 0: {'JQK'[state.first_card]}   seat 1: {'JQK'[state.second_card]}   {moves}"


def _second_to_move(stage: jax.Array) -> jax.Array:
    return jnp.asarray(stage >= Stage.CHECK)


def _is_showdown(stage: jax.Array) -> jax.Array:
    return (stage == Stage.CHECK_CHECK) | (stage == Stage.CHECK_BET_CALL) | (stage == Stage.BET_CALL)
