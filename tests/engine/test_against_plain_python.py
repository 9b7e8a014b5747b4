"""The compiled evaluator agrees with a plain one on generated games and protocols."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from tests.engine.plain_evaluator import MODULUS, mix, play_run
from tests.support import KEY

NUM_STATES, NUM_MEMBERS, NUM_RUNS, NUM_EPISODES = 12, 5, 3, 12


class TableGame(je.Env):
    starts: Any
    successors: Any
    movers: Any
    legal: Any
    views: Any
    rewards: Any
    gains: Any
    ends: Any
    cuts: Any
    num_players: int
    max_steps: int
    max_metrics = ("peak",)

    def reset(self, key):
        return self.starts[0]

    def next_episode(self, key, state, episode):
        return self.starts[episode % len(self.starts)]

    def step(self, key, state, actions):
        state = self.successors[state, sum(action * (seat + 1) for seat, action in enumerate(actions)) % 5]
        metrics = {"total": self.gains[state], "peak": self.gains[state]}
        return state, je.Outcome(self.rewards[state], self.ends[state], self.cuts[state], metrics)

    def observe(self, state, seat):
        return {"view": self.views[state, seat]}

    def action_space(self, seat):
        return je.Discrete(3)

    def to_move(self, state):
        return self.movers[state]

    def legal_actions(self, state, seat):
        return self.legal[state, seat]


class Hasher(je.Agent):
    """Its actions depend on everything that it has been shown, so any slip shows in the returns."""

    salt: int
    memory_span: str
    history_spec: Any = None

    def init(self, key):
        return self.salt

    def act(self, key, memory, timestep):
        memory = self.finish(memory, timestep)
        legal = timestep.legal_actions
        return je.Decision(jnp.sum(jnp.cumsum(legal) <= memory % legal.sum())), memory

    def finish(self, memory, timestep):
        t, digest = timestep, 0
        if t.history is not None:
            codes = mix(t.history.age[:, None], jnp.arange(t.history.max_records), code(t.history))
            digest = jnp.sum(codes, where=t.history.valid) + t.history.summary_total
        return mix(memory, t.obs["view"], t.prev_action, t.prev_reward.astype(int), t.step, t.episode, t.seat, digest)

    def summarize(self, records, valid):
        return 7 * valid.sum()


def code(history):
    records = history.records
    fields = {
        "obs": lambda: [records.obs["view"]],
        "actions": lambda: [records.actions],
        "rewards": lambda: [records.rewards.astype(int)],
        "peer_obs": lambda: [obs["view"] for obs in records.peer_obs],
        "peer_actions": lambda: records.peer_actions,
        "meta_time": lambda: [jnp.round(records.meta_time * history.spec.num_episodes).astype(int)],
    }
    return mix(records.acted, *(column for name in history.spec.record for column in fields[name]()))


def random_game(rng, num_players, max_steps, seats_end_apart):
    legal = rng.random((NUM_STATES, num_players, 3)) < 0.7
    legal[..., 1] |= ~legal.any(-1)
    return TableGame(
        starts=rng.integers(NUM_STATES, size=5),
        successors=rng.integers(NUM_STATES, size=(NUM_STATES, 5)),
        movers=rng.random((NUM_STATES, num_players)) < 0.6,
        legal=legal,
        views=rng.integers(1, 50, (NUM_STATES, num_players)),
        rewards=rng.integers(-2, 3, (NUM_STATES, num_players)),
        gains=rng.integers(-5, 3, NUM_STATES),
        ends=rng.random((NUM_STATES, num_players) if seats_end_apart else NUM_STATES) < 0.2,
        cuts=rng.random(NUM_STATES) < 0.08,
        num_players=num_players,
        max_steps=max_steps,
    )


def random_spec(rng, num_players):
    names = ["obs", "actions", "rewards", "meta_time"] + ["peer_obs", "peer_actions"] * (num_players > 1)
    ratio = rng.choice([None, 0.25, 0.5, 1.0])
    return je.HistorySpec(
        int(rng.integers(1, 7)),
        when_full=str(rng.choice(["clear", "drop_oldest"])),
        record=[str(name) for name in rng.permutation(names)[: rng.integers(1, len(names) + 1)]],
        drop_ratio=ratio,
        drop_metric=None if ratio is None else rng.choice([None, "peak"]),
        last_episode_only=bool(rng.random() < 0.2),
        last_obs=bool(rng.random() < 0.8),
    )


def last_memory(step):
    return step.memory, step.valid


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "driver"), [(seed, "streaming" if seed < 4 else "lockstep") for seed in range(10)])
@pytest.mark.sweep_after(6)
def test_generated_protocol(seed, driver):
    rng = np.random.default_rng(seed)
    num_players = 1 + (seed + 1) % 3
    seat, max_steps = int(rng.integers(num_players)), int(rng.integers(3, 8))
    games = [random_game(rng, num_players, max_steps, seats_end_apart=seed % 2) for _ in range(NUM_MEMBERS)]
    spec = random_spec(rng, num_players) if seed else None
    agent = Hasher(3, str(rng.choice(["episode", "run"])))
    kinds = [("episode", None), ("run", random_spec(rng, num_players))]
    line_ups = [
        tuple(Hasher(int(rng.integers(MODULUS)), *kinds[(i + peer) % 2]) for peer in range(num_players - 1))
        for i in range(NUM_MEMBERS)
    ]
    shape = NUM_MEMBERS, NUM_RUNS, NUM_EPISODES
    switches = num_players > 1 and seed % 4 != 0
    met = (np.indices(shape)[0] + switches * np.cumsum(rng.random(shape) < 0.3, -1)) % NUM_MEMBERS

    result = je.evaluate(
        KEY,
        games,
        agent,
        line_ups if num_players > 1 else None,
        num_episodes=NUM_EPISODES,
        num_runs=NUM_RUNS,
        seat=seat,
        history=spec,
        switching=met if switches else None,
        batch_size=int(rng.integers(2, 16)),
        record=last_memory,
        driver=driver,
    )

    memory, valid = map(np.asarray, result.trajectory)
    got = vars(result) | result.metrics | {"memory": np.take_along_axis(memory, valid.sum(-1)[..., None], -1)[..., 0]}
    runs = [[play_run(game, agent, line_ups, seat, spec, run) for run in met[i]] for i, game in enumerate(games)]
    for name in runs[0][0][0]:
        expected = [[[episode[name] for episode in run] for run in case] for case in runs]
        np.testing.assert_array_equal(got[name], expected, err_msg=name)
    np.testing.assert_array_equal(result.opponents, met)
    assert not result.invalid.any()
