"""Each workload is an evaluation and, where one is usual, the loop that a user would write for it."""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from suite.networks import mlp_for
from suite.own_policies import Moody

import jaxeval as je
from jaxeval import adapters, baselines
from jaxeval.envs import kuhn, overcooked, po_overcooked, predator_prey


@dataclasses.dataclass(frozen=True)
class Workload:
    """`ours` and `by_hand` take a key and the `weights`. Both give the returns, and the totals of the metrics."""

    ours: Callable[[Any, Any], Any]
    by_hand: Callable[[Any, Any], Any] | None
    weights: Any


def hand_loop(env, act, num_games):
    """A `vmap` of a `scan` over the same game. `act(weights, seat, key, state)` gives an action."""

    def episode(weights, key):
        def step(carry, _):
            key, state, alive, totals = carry
            key, *keys = jax.random.split(key, env.num_players + 2)
            moves = env.to_move(state)  # A seat that waits has to send 0.
            actions = tuple(moves[seat] * act(weights, seat, keys[seat], state) for seat in range(env.num_players))
            state, outcome = env.step(keys[-1], state, actions)
            totals = jax.tree.map(lambda total, new: total + alive * new, totals, (outcome.reward[0], outcome.metrics))
            return (key, state, alive & ~jnp.all(outcome.terminated | outcome.truncated), totals), None

        start = env.reset(key)
        blank = jax.eval_shape(lambda: env.step(key, start, (jnp.int32(0),) * env.num_players)[1].metrics)
        totals = 0.0, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape), blank)
        return jax.lax.scan(step, (jax.random.fold_in(key, 1), start, True, totals), length=env.max_steps)[0][3]

    return lambda key, weights: jax.vmap(functools.partial(episode, weights))(jax.random.split(key, num_games))


def totals_of(result):
    return result.returns, result.metrics


def with_mlps(make_env, num_games):
    """Each seat has a 2x64 MLP of its own."""
    env = make_env()
    networks, weights = zip(*(mlp_for(env, seed=seat) for seat in range(env.num_players)), strict=True)

    def ours(key, weights):
        return totals_of(je.evaluate(key, env, *map(adapters.from_linen, networks, weights), num_runs=num_games))

    def act(weights, seat, key, state):
        logits, legal = networks[seat].apply(weights[seat], env.observe(state, seat)), env.legal_actions(state, seat)
        return jax.random.categorical(key, jnp.where(legal, logits, -jnp.inf))

    return Workload(ours, hand_loop(env, act, num_games), weights)


def with_pace(name, game, make_env, num_episodes, runs_each):
    agent, env, pool = baselines.pretrained(f"{name}-pace"), make_env(), game.eval_pool()

    def ours(key, agent):
        options = {"num_episodes": num_episodes, "num_runs": runs_each}
        return totals_of(je.evaluate(key, env, agent, pool, **options))

    return Workload(ours, None, agent)


def uneven_cartpole(num_games):
    """Two episodes in a hundred last 500 steps, and the others about 22."""
    env, agent = adapters.from_gymnax("CartPole-v1"), Moody(0.02)

    def by_hand(key, agent):
        def in_a_mood(key):
            def act(agent, seat, act_key, state):
                return agent.choose(act_key, agent.init(key), env.observe(state, seat))

            return hand_loop(env, act, 1)(jax.random.fold_in(key, 1), agent)

        return jax.vmap(in_a_mood)(jax.random.split(key, num_games))

    return Workload(lambda key, agent: totals_of(je.evaluate(key, env, agent, num_runs=num_games)), by_hand, agent)


def _if_installed(library, workloads):
    return workloads if importlib.util.find_spec(library) else {}


def _cramped_room():
    return overcooked.Overcooked.from_layout("cramped_room")


# Each takes the number of games; with PACE, the runs against each opponent.
WITH_MLPS = {
    "Kuhn poker": functools.partial(with_mlps, kuhn.KuhnPoker),
    **_if_installed("gymnax", {"CartPole": functools.partial(with_mlps, lambda: adapters.from_gymnax("CartPole-v1"))}),
    **_if_installed("pgx", {"Connect four": functools.partial(with_mlps, lambda: adapters.from_pgx("connect_four"))}),
    "Overcooked": functools.partial(with_mlps, _cramped_room),
}
WITH_PACE = {
    "Kuhn poker": functools.partial(with_pace, "kuhn", kuhn, kuhn.KuhnPoker, 100),
    "PO-Overcooked": functools.partial(with_pace, "po-overcooked", po_overcooked, po_overcooked.POOvercooked, 5),
    "Predator-Prey-W": functools.partial(with_pace, "predator-prey", predator_prey, predator_prey.PredatorPrey, 5),
}
UNEVEN = _if_installed("gymnax", {"CartPole, 2 episodes in 100 long": uneven_cartpole})
