"""The one call, the same in two steps, and its form for every pair of two pools."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
from jax.sharding import Mesh

from jaxeval._arguments import is_concrete
from jaxeval._pools import Members
from jaxeval.core import trees
from jaxeval.core.agent import Agent
from jaxeval.core.env import Env
from jaxeval.core.pool import Pool
from jaxeval.core.step import Step
from jaxeval.core.switching import Switching
from jaxeval.crossplay.matrix import CrossPlay
from jaxeval.engine.pairing import cross_up, pair_up
from jaxeval.engine.parties import GivenHistory
from jaxeval.prepared import Evaluation
from jaxeval.results.protocol import Seat, distinct_names
from jaxeval.results.result import Result

Seats: TypeAlias = Seat | list[Seat] | Literal["all"]


def evaluate(
    key: jax.Array,
    env: Env | Members,
    agent: Agent | tuple[Agent, ...] | Members,
    opponents: Agent | tuple[Agent, ...] | Members | Literal["self"] | None = None,
    *,
    num_episodes: int = 1,
    num_runs: int = 1,
    seat: Seats = 0,
    history: GivenHistory = None,
    switching: Switching | None = None,
    share_randomness: bool = False,
    record: bool | Callable[[Step], Any] | None = None,
    return_history: bool = False,
    discount: float | None = None,
    first_run: int | jax.Array = 0,
    batch_size: int | None = None,
    driver: Literal["lockstep", "streaming"] | None = None,
    mesh: Mesh | None = None,
    progress: bool = False,
) -> Result:
    """Plays `agent` against each of `opponents`, for `num_runs` independent runs of `num_episodes` episodes.

    The call is pure, and plays the games and agents as they are now, whatever they close over. It works inside `jit`,
    `vmap` and `scan`, and new keys, weights or names compile nothing. Pools among `env`, `agent` and `opponents` pair
    up into cases: by name where they have the same names, else by position. A small job returns without waiting for
    the device. Outside `jit`, a large one uses every core of a CPU, and can be interrupted.

    Args:
        key: the source of all randomness. Two agents evaluated with one key have common random numbers.
        env: the game, or a pool of tasks.
        agent: the agent, or a pool with a specialist for each case. In a team it fills every seat, with a memory for
            each; or it is a tuple with an agent for each.
        opponents: a pool, a list or a dict of members, or one member. A member is an agent, which takes every other
            seat, or a tuple with an agent for each other seat. "self" is copies of the agent; None, no other seat.
        num_episodes: the consecutive episodes of a run. Memory that spans a run and the history last across them.
        num_runs: the runs of each case. They are the unit of every interval.
        seat: the agent's seat, or a tuple of seats for a team. A list of seats or teams repeats the cases for each in
            turn, and "all" does so for every seat.
        history: replaces the agent's `history_spec`. Given a `History`, each run starts from it; it may have a
            leading `[case]` or `[case, run]` axis, and may be frozen. A team also takes a dict of them by seat.
        switching: changes opponents between episodes, by a `Schedule`, a `RandomPeriod` or `[case, run, episode]`
            indices into the pool.
        share_randomness: gives every case the same random numbers.
        record: True keeps every `Step` as `result.trajectory`; a function of a `Step` picks what to keep.
        return_history: keeps the agent's history at the end of each run as `result.history`.
        discount: adds the metric `discounted_return`, which discounts by the seat's own decisions.
        first_run: the index of the first run, to extend an earlier call with the same key. It may be traced.
        batch_size: the most games to play at a time on a device. It bounds working memory and changes no result.
        driver: "lockstep" starts each episode in all games together. With "streaming", a game that ends makes room
            for the next, which suits episodes of uneven length. By default it is chosen. It changes no result.
        mesh: spreads the cases and runs over all its devices, on one host or several. It changes no result.
        progress: shows a progress bar on standard error.

    Returns:
        Every episode, in arrays with the axes `[case, run, episode]`.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        result = je.evaluate(jax.random.key(0), kuhn.KuhnPoker(), kuhn.nash(), kuhn.eval_pool(), num_runs=100)
        assert result.returns.shape == (10, 100, 1)
        print(result)
        ```
    """
    return Evaluation._of(
        key,
        pair_up(env, agent, opponents, seat),
        num_episodes=num_episodes,
        num_runs=num_runs,
        history=history,
        switching=switching,
        share_randomness=share_randomness,
        record=record,
        return_history=return_history,
        discount=discount,
        first_run=first_run,
        batch_size=batch_size,
        driver=driver,
        mesh=mesh,
        progress=progress,
    ).play()


def prepare(
    key: jax.Array, env: Any, agent: Any, opponents: Any = None, *, seat: Seats = 0, **options: Any
) -> Evaluation:
    """Checks and traces an evaluation without playing it, so that a loop can play its runs a few at a time.

    `evaluate(...)` is `prepare(...).play()`. Later changes to the weights do not reach a prepared evaluation,
    unless a policy of `from_python` reads them as it runs.

    Args:
        key: the source of all randomness.
        env: the game, or a pool of tasks.
        agent: the agent, or a pool of specialists.
        opponents: their pool.
        seat: the agent's seat, its team, a list of those, or "all".
        **options: those of `evaluate`.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        evaluation = je.prepare(jax.random.key(0), kuhn.KuhnPoker(), kuhn.nash(), kuhn.eval_pool(), num_runs=100)
        result = je.concatenate([evaluation.play(first_run=first) for first in (0, 100, 200)])
        assert result.returns.shape == (10, 300, 1)
        ```
    """
    return Evaluation._of(key, pair_up(env, agent, opponents, seat), **options)


def cross_play(
    key: jax.Array,
    env: Env,
    agents: Members,
    opponents: Members,
    *,
    seat: Seats = 0,
    paired: bool = False,
    **options: Any,
) -> CrossPlay:
    """Plays every one of `agents` with every one of `opponents`, in one compiled program.

    Args:
        key: the source of all randomness.
        env: the game.
        agents: a pool, a list or a dict. They are the rows of the matrix.
        opponents: its columns. Pass the agents again for self-play on the diagonal.
        seat: the seat of the row's agent, a list of seats, or "all".
        paired: gives all agents the same random numbers against an opponent, so that rows compare as pairs.
        **options: those of `evaluate`, such as `num_runs`. Each pair is a case.

    Returns:
        Every episode of every pair. Its `matrix()` has the `[agent, opponent]` means.

    Example:
        ```python
        import jax
        import jaxeval as je
        from jaxeval.envs import kuhn

        pool = kuhn.eval_pool()
        played = je.cross_play(jax.random.key(0), kuhn.KuhnPoker(), pool, pool, num_runs=100)
        assert played.matrix().estimate.shape == (10, 10)
        ```
    """
    pairing = cross_up(env, agents, opponents, seat, paired)
    pools = pairing.given["agent"], pairing.given["opponents"]
    rows, columns = (distinct_names(pool.names, pool.groups) for pool in pools)
    return CrossPlay(Evaluation._of(key, pairing, **options).play(), rows, columns, _is_same(*pools))


def _is_same(first: Pool, second: Pool) -> bool:
    def equal(a: Any, b: Any) -> bool:
        with jax.ensure_compile_time_eval():
            return a is b or (is_concrete(a) and is_concrete(b) and a.shape == b.shape and bool((a == b).all()))

    return trees.same_structure(first, second) and all(map(equal, jax.tree.leaves(first), jax.tree.leaves(second)))
