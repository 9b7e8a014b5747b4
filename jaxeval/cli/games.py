"""Suites for the games of other libraries and the user's own: `library:name` and `module:factory`."""

from typing import Any

from jaxeval import Env, Pool, RandomAgent, adapters
from jaxeval._errors import BadValue
from jaxeval._libraries import GAME_LIBRARIES, adapter_for
from jaxeval._pools import kinds_of
from jaxeval.cli import recipes
from jaxeval.cli.choices import as_pool, call_factory
from jaxeval.cli.families import family_of_tasks
from jaxeval.cli.suite import Suite

_ADAPTERS = {library: f"from_{library}" for library in GAME_LIBRARIES} | {"craftax": "from_gymnax"}


def suite_of_game(reference: str) -> Suite:
    """The agent plays at random until `--agent` says otherwise, and so do its opponents."""
    made = _make(reference)
    tasks = as_pool(made, reference)
    if not all(isinstance(kind, Env) for kind in kinds_of(tasks, reference)):
        raise BadValue(f"{reference} must return a game, or a list, a dict or a Pool of jaxeval.Env, got {made!r}.")
    is_solo = tasks.kinds[0].num_players == 1
    return Suite(
        None if is_solo else tasks if len(tasks) > 1 else tasks[0],
        agents={"random": lambda pool: RandomAgent()},
        pools={"tasks": lambda: tasks} if is_solo else {"random": lambda: Pool.of({"random": RandomAgent()})},
        episodes=1,
        runs=1000 if len(tasks) <= 100 else 10,
        recipe=recipes.for_any_game(self_play=not is_solo),
        metrics=None,
        record=("obs", "actions"),
        family=family_of_tasks(tasks[0]) if is_solo and len(tasks) == 1 else None,
    )


def _make(reference: str) -> Any:
    library, _, name = reference.partition(":")
    if (adapter := _ADAPTERS.get(library.strip().lower())) is not None:
        try:
            return getattr(adapters, adapter)(name.strip())
        except (ValueError, KeyError, NotImplementedError) as error:  # Each library has its own for an unknown name.
            raise BadValue(f"{library} cannot make {name!r}: {error}") from None
    made = call_factory(reference)
    given = made if type(made) is tuple and made else (made,)  # A game, and perhaps its parameters.
    adapter = adapter_for(given[0])
    if adapter is not None and adapter in _ADAPTERS.values():
        return getattr(adapters, adapter)(*given)
    if not isinstance(made, Env | Pool | list | dict):
        raise BadValue(f"{reference} must return a game or a pool of tasks, got a {type(made).__name__}.")
    return made
