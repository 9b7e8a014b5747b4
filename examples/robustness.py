"""How does a trained policy hold up under noise and delay, and what does its worst episode look like?

It writes noise.png, delay.png and worst.gif to the current folder.
"""

import jax

import jaxeval as je
from jaxeval import baselines, report, wrappers
from jaxeval.envs import predator_prey

key, env, agent = jax.random.key(0), predator_prey.PredatorPrey(), baselines.pretrained("predator-prey-generalist")
partner, options = predator_prey.eval_pool()[0], {"num_runs": 200, "share_randomness": True}
sweeps = {
    "noise": (wrappers.observation_noise, [0, 0.1, 0.2, 0.4, 0.8]),
    "delay": (wrappers.action_delay, [0, 1, 2, 4, 8]),
}

falls = {}
for name, (disturb, strengths) in sweeps.items():
    games = {str(strength or "nominal"): disturb(env, strength, seats=0) for strength in strengths}
    result = je.evaluate(key, games, agent, partner, **options)
    falls[name] = result.relative_to("nominal")
    print(name, falls[name], sep=": ")
    report.plot_sweep(falls[name], strengths).figure.savefig(f"{name}.png")

((case, run, _),) = result.worst()
again = je.replay(key, games, agent, partner, of=result, case=case, run=run)
report.save_gif("worst.gif", games, again)
print(f"The worst episode had a delay of {again.names[0]} and earned {again.returns.item():.1f}.")
