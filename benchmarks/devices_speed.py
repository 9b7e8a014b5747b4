"""All devices against one, with enough games to fill them. On a CPU, each core is a device."""

import os

import jax
import numpy as np
from overcooked_speed import MLP
from timing import print_machine, race, report_rates, require_close

import jaxeval as je
from jaxeval.adapters import from_linen
from jaxeval.envs import kuhn, overcooked


def compare(title, unit, play, work):
    mesh = jax.sharding.Mesh(jax.devices(), "devices")
    timings = race({"all devices": lambda: play(mesh), "one device": lambda: play(None)}, rounds=5)
    everywhere, alone = (np.asarray(timing.output) for timing in timings.values())
    require_close("all devices", everywhere.mean(), alone.mean(), 0.01 * alone.std())
    report_rates(f"{title} on {mesh.size} devices", timings, dict.fromkeys(timings, work), unit)
    return alone


def main():
    jax.config.update("jax_num_cpu_devices", os.cpu_count())
    print_machine()
    key, scale = jax.random.key(0), jax.device_count() * (1 if jax.default_backend() == "cpu" else 32)

    def poker(mesh):
        return je.evaluate(
            key, kuhn.KuhnPoker(), kuhn.nash(), kuhn.eval_pool(), num_episodes=100, num_runs=4096 * scale, mesh=mesh
        ).returns

    returns = compare("Kuhn poker with a table", "hands", poker, 1000 * 4096 * scale)
    require_close("Nash", returns.mean(dtype=float), -1 / 18, 4 * 2 / returns.size**0.5)

    env = overcooked.Overcooked.from_layout("cramped_room")
    weights = jax.vmap(lambda key: MLP().init(key, env.observe(env.reset(key), 0)))(jax.random.split(key, 32))
    partners = je.Pool.stacked(from_linen(MLP(), weights))
    agent = partners[0]

    def kitchen(mesh):
        return je.evaluate(key, env, agent, partners, num_runs=32 * scale, mesh=mesh).metrics["shaped_reward"]

    compare("Overcooked with two MLPs", "steps", kitchen, 32 * 32 * scale * env.max_steps)


if __name__ == "__main__":
    main()
