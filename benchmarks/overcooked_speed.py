"""Steps per second in Overcooked, beside JaxMARL and beside Overcooked-AI's own evaluator.

1. A 2x64 MLP plays 1,024 games of 400 steps with 32 MLP partners. JaxMARL gets a hand-written vmap and scan over
   `step_env`, with the weights batched per partner, in two forms. It has only the old dynamics, so both sides use them.
   Untrained networks hardly ever serve a soup, so the check is on their shaped rewards.
2. Two greedy models play, checked by their mean return.

jaxeval also adds up its 27 metrics in both. Each part runs on `cramped_room` and on `corridor`, the largest kitchen.
"""

import contextlib
import io
import warnings

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from timing import installed, print_machine, race, report_rates, require_close

import jaxeval as je
from jaxeval.adapters import from_linen
from jaxeval.envs.overcooked import GreedyHuman, Overcooked

NUM_PARTNERS, NUM_RUNS, HORIZON = 32, 32, 400
NUM_GAMES = NUM_PARTNERS * NUM_RUNS
ORIGINAL_GAMES = 10  # A Python loop's rate does not depend on the count.
GRIDS = {
    "cramped_room": ["XXPXX", "O  2O", "X1  X", "XDXSX"],
    "corridor": [
        "XXXXXOXXDXXXXX",
        "X  1  XX  2  X",
        "X     XX     X",
        "X  XXXXXXXX  X",
        "X            X",
        "X  XXXXXXXX  X",
        "X     XX     X",
        "X     XX     X",
        "XXXXXSXXPPXXXX",
    ],
}


class MLP(nn.Module):
    @nn.compact
    def __call__(self, obs):
        x = obs.reshape(*obs.shape[:-3], -1).astype(jnp.float32)
        for _ in range(2):
            x = nn.relu(nn.Dense(64)(x))
        return nn.Dense(6, kernel_init=nn.initializers.orthogonal(0.01))(x)


def jaxmarl_loop(grid, scan_outside):
    """Returns a function that gives the `[partner, run]` returns and the shaped rewards."""
    from jaxmarl.environments.overcooked import Overcooked as Port
    from jaxmarl.environments.overcooked.layouts import layout_grid_to_dict

    with warnings.catch_warnings(action="ignore"):
        env = Port(layout_grid_to_dict("\n".join(grid).translate(str.maketrans("XSD12", "WXBAA"))), max_steps=HORIZON)
    starts = jnp.array([(row.find(digit), y) for digit in "12" for y, row in enumerate(grid) if digit in row])

    def reset(key):
        # The port seats players in reading order and turns them at random. This is the original's start.
        state = env.reset(key)[1]
        facing_north = {
            "agent_dir_idx": jnp.zeros_like(state.agent_dir_idx),
            "agent_dir": state.agent_dir * 0 + jnp.array([0, -1], state.agent_dir.dtype),
        }
        state = state.replace(agent_pos=starts.astype(state.agent_pos.dtype), **facing_north)
        return env.get_obs(state), state, jnp.zeros(2)

    def step(params, partner, carry, key):
        obs, state, totals = carry
        logits = jnp.stack([MLP().apply(params, obs["agent_0"]), MLP().apply(partner, obs["agent_1"])])
        actions = jax.random.categorical(key, logits)
        obs, state, reward, _, info = env.step_env(key, state, {"agent_0": actions[0], "agent_1": actions[1]})
        return obs, state, totals + jnp.stack([reward["agent_0"], sum(info["shaped_reward"].values())])

    def over_games(function, *in_axes):
        return jax.vmap(jax.vmap(function, (None, None, *in_axes)), (None, 0, *in_axes))

    def game(params, partner, key):
        keys = jax.random.split(key, HORIZON)
        return jax.lax.scan(lambda carry, key: (step(params, partner, carry, key), None), reset(key), keys)[0][2]

    @jax.jit
    def play(key, params, partners):
        keys = jax.random.split(key, (NUM_PARTNERS, NUM_RUNS))
        if not scan_outside:
            return over_games(game, 0)(params, partners, keys)

        def step_all(carry, key):
            return over_games(step, 0, 0)(params, partners, carry, jax.random.split(key, keys.shape)), None

        return jax.lax.scan(step_all, jax.vmap(jax.vmap(reset))(keys), jax.random.split(key, HORIZON))[0][2]

    return play


def original_evaluator(name):
    """Returns a function that gives the returns of greedy pairs. The planner is built beforehand."""
    np.Inf = np.inf  # The package predates NumPy 2.
    from overcooked_ai_py.agents.benchmarking import AgentEvaluator

    evaluator = AgentEvaluator.from_layout_name({"layout_name": name}, {"horizon": HORIZON, "info_level": 0})

    def play(num_games=ORIGINAL_GAMES):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return np.array(evaluator.evaluate_human_model_pair(num_games, native_eval=True)["ep_returns"], float)

    play(1)
    return play


def require_same_mean(name, got, ours):
    error = np.std(ours) * np.sqrt(1 / np.size(got) + 1 / np.size(ours))
    require_close(name, np.mean(got), np.mean(ours), 4 * error)


def networks(name, rounds):
    key = jax.random.key(0)
    env = Overcooked.from_grid(GRIDS[name], start_all_orders=[["onion"] * 3], old_dynamics=True)
    obs = env.observe(env.reset(key), 0)
    params = MLP().init(key, obs)
    partners = jax.vmap(lambda key: MLP().init(key, obs))(jax.random.split(key, NUM_PARTNERS))
    agent, pool = from_linen(MLP(), params), je.Pool.stacked(from_linen(MLP(), partners))
    contenders = {"jaxeval": lambda: je.evaluate(key, env, agent, pool, num_runs=NUM_RUNS)}
    if installed("jaxmarl"):
        inside, outside = jaxmarl_loop(GRIDS[name], scan_outside=False), jaxmarl_loop(GRIDS[name], scan_outside=True)
        contenders["JaxMARL, vmap of scan"] = lambda: inside(key, params, partners)
        contenders["JaxMARL, scan of vmap"] = lambda: outside(key, params, partners)
    timings = race(contenders, rounds)
    shaped = timings["jaxeval"].output.metrics["shaped_reward"].sum(-1)
    for peer in list(timings)[1:]:
        require_same_mean(peer, timings[peer].output[..., 1], shaped)
    report_rates(f"{name}, an MLP with MLP partners", timings, dict.fromkeys(timings, NUM_GAMES * HORIZON), "steps")


def greedy_pair(name, original):
    key, env = jax.random.key(0), Overcooked.from_grid(GRIDS[name], start_all_orders=[["onion"] * 3])
    contenders = {"jaxeval": lambda: je.evaluate(key, env, GreedyHuman(), GreedyHuman(), num_runs=NUM_GAMES).returns}
    timings = race(contenders | ({"Overcooked-AI": original_evaluator(name)} if original else {}), rounds=5)
    if original:
        require_same_mean("Overcooked-AI", timings["Overcooked-AI"].output, timings["jaxeval"].output)
    steps = {contender: timing.output.size * HORIZON for contender, timing in timings.items()}
    report_rates(f"{name}, a greedy pair", timings, steps, "steps")


def main():
    print_machine()
    networks("cramped_room", rounds=7)
    greedy_pair("cramped_room", original=installed("overcooked_ai_py"))
    networks("corridor", rounds=2)
    greedy_pair("corridor", original=False)


if __name__ == "__main__":
    main()
