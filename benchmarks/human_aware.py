"""Repeats the finding of Carroll et al. (2019): does training with a clone of people help with other people?

It trains each seed in self-play and with the training clone, and tests both with the human proxy in both seats. A
finished or interrupted training is kept in the folder, so the script goes on where it stopped.
"""

import argparse
from pathlib import Path

import jax

import jaxeval as je
from jaxeval import baselines
from jaxeval.envs.overcooked import Overcooked

UPDATES = {"cramped_room": 300, "coordination_ring": 500}
PEOPLE = {"cramped_room": 97.5, "coordination_ring": 82.5}  # What the test half earns, from human_clones.py.
METHODS = ("self-play", "with the clone")


def shaped_reward(step):
    return step.metrics["shaped_reward"].sum()


def trained(folder, env, layout, method, seed):
    path = folder / f"{layout}-{method.replace(' ', '-')}-{seed}.npz"
    if not path.exists():
        key = jax.random.fold_in(jax.random.key(seed), 2 * list(UPDATES).index(layout) + METHODS.index(method))
        ppo = baselines.PPO(
            UPDATES[layout],
            num_episodes=1,
            num_runs=16,
            num_epochs=2,
            learning_rate=2e-3,
            gae_lambda=0.9,
            entropy_weight=0.02,
            reward_scale=0.1,
            shaping=shaped_reward,
            shaping_updates=UPDATES[layout] * 2 // 3,
        )
        start = baselines.Generalist.create(jax.random.fold_in(key, 1), env, widths=(64, 64))
        partner = "self" if method == "self-play" else baselines.human_proxy(layout, half="train")
        checkpoint = path.with_suffix(".checkpoint")
        agent, log = baselines.train(key, env, start, partner, ppo, seat="all", checkpoint=checkpoint)
        baselines.save_agent(path, agent, origin=f"{log[-1]['steps']:,} steps in {log[-1]['seconds']:.0f} s")
        print(f"{path.stem}: {baselines.origin_of(path)}, and {log[-1]['reward']:.0f} with its partner", flush=True)
    return baselines.load_agent(path)


def main(folder, num_seeds):
    folder.mkdir(exist_ok=True)
    with_proxy, with_itself = ({method: {} for method in METHODS} for _ in range(2))
    for layout in UPDATES:
        env = Overcooked.from_layout(layout, old_dynamics=True, observation="features")
        for method in METHODS:
            agents = [trained(folder, env, layout, method, seed) for seed in range(num_seeds)]
            for results, partner in ((with_proxy, baselines.human_proxy(layout)), (with_itself, "self")):
                results[method][layout] = [
                    je.evaluate(jax.random.key(100 + seed), env, agent, partner, seat="all", num_runs=200)
                    for seed, agent in enumerate(agents)
                ]
    print("With itself:", je.Study(with_itself, trained_apart=True), sep="\n")
    study = je.Study(with_proxy, bounds={layout: (0, PEOPLE[layout]) for layout in UPDATES}, trained_apart=True)
    print("With the human proxy:", study, study.compare(*METHODS[::-1]), sep="\n")
    study.save(folder / "study.html")
    je.report.plot_aggregates(study, ["iqm", "mean"]).savefig(folder / "human-aware.png", dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    main(options.folder, options.seeds)
