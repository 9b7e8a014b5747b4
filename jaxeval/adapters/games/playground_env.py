"""The environments of MuJoCo Playground, which follow brax's."""

from typing import Any

from jaxeval import Env
from jaxeval._errors import BadType, BadValue
from jaxeval._tracing.checks import without_checks
from jaxeval.adapters.games.adapted import Reductions
from jaxeval.adapters.games.brax_env import BraxEnv, for_one_game, with_episodes
from jaxeval.adapters.games.libraries import import_library, require_game
from jaxeval.adapters.games.snapshots import Snapshot, copied


@without_checks()
def from_playground(game: Any, *, max_steps: int | None = None, reductions: Reductions = None, **overrides: Any) -> Env:
    """Adapts an environment of MuJoCo Playground, or makes one by name.

    Args:
        game: an environment or its name. Wrappers that reset or batch it are left out.
        max_steps: the decisions after which to truncate. By default, `episode_length / action_repeat` of its config.
        reductions: by name of a metric, how it adds up over an episode: "sum", "max", "mean" or "last". By default they
            are summed, and those named `..._per_step` averaged.
        **overrides: entries of its config, such as `action_repeat=2`. By name, `impl` is "jax".
    """
    if isinstance(game, str):
        registry = import_library("mujoco_playground", "playground").registry
        game = registry.load(game, config_overrides={"impl": "jax"} | overrides)
    elif overrides:
        raise BadType(f"The options {list(overrides)} are for making a game by name. Pass them to registry.load.")
    require_game(game, "playground")
    game = for_one_game(copied(game))
    config = getattr(game.unwrapped, "_config", {})
    if config.get("impl", "jax") != "jax":
        raise BadValue(
            f"{type(game.unwrapped).__name__} has impl={config['impl']!r}, whose games share their contacts, so they "
            "cannot start and end apart. Load it with config_overrides={'impl': 'jax'}."
        )
    game, max_steps = with_episodes(game, max_steps, config.get("episode_length"), config.get("action_repeat", 1))
    return PlaygroundEnv(Snapshot(game), game.action_size, max_steps).adapted(reductions)


class PlaygroundEnv(BraxEnv):
    def _frame(self, inner: Any) -> Any:
        return self.game.render([inner])[0]
