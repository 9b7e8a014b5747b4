"""navix's environments."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxeval import Discrete, Env, Outcome
from jaxeval._errors import BadType
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games.adapted import AdaptedEnv
from jaxeval.adapters.games.libraries import import_library, require_game
from jaxeval.adapters.games.snapshots import Snapshot, copied


@without_checks()
def from_navix(game: Any, **options: Any) -> Env:
    """Adapts a navix environment, or makes one by name.

    Args:
        game: an environment or its id.
        **options: for `navix.make`, such as `max_steps=100`.
    """
    if isinstance(game, str):
        game = import_library("navix").make(game, **options)
    elif options:
        raise BadType(f"The options {list(options)} are for making a game by name. Pass them to navix.make.")
    require_game(game, "navix")
    return NavixEnv(Snapshot(copied(game)), game.max_steps).adapted()


class NavixEnv(AdaptedEnv):
    """Its state is the library's time step."""

    max_steps: int
    num_players = 1

    def _reset(self, key: jax.Array) -> Any:
        return self.game.reset(key)

    def _step(self, key: jax.Array, state: Any, actions: tuple[jax.Array, ...]) -> tuple[Any, Outcome]:
        # Told that the game goes on, navix does not reset it, and the compiler drops that branch.
        state = self.game.step(state.replace(step_type=jnp.zeros_like(state.step_type)), actions[0])
        return state, Outcome(jnp.reshape(state.reward, 1), state.is_termination(), state.is_truncation())

    def observe(self, state: Any, seat: int) -> Any:
        return state.observation

    def _space(self, seat: int) -> Discrete:
        return Discrete(len(self.game.action_set))

    def library_state(self, state: Any) -> Any:
        return state

    def _draw(self, inner: Any) -> Any:
        return import_library("navix").observations.rgb(inner.state)
