import dataclasses

import jax
import numpy as np
import pytest

import jaxeval as je
from jaxeval.baselines import PPO, EmbeddingAgent, Generalist, pretrained, train
from jaxeval.envs import kuhn, point
from jaxeval.envs.tasks import task_pool
from tests.baselines.test_pace import shaken
from tests.support import KEY

TASKS = task_pool([point.Point((x, 0.0), horizon=4) for x in (-1.0, 1.0)], {"train": [0, 1]})
SETTINGS = PPO(30, num_episodes=1, num_runs=32, num_minibatches=2, learning_rate=0.01, entropy_weight=0)


def untrained():
    return EmbeddingAgent.create(KEY, TASKS, widths=(16,), embedding_widths=(8,), window=2)


def latent(step):
    return step.extras["latent"]


@pytest.mark.sweep
def test_it_learns_to_tell_the_tasks_apart_and_logs_garages_figures():
    agent, log = train(KEY, TASKS, untrained(), None, SETTINGS)
    # An agent that is blind to its task averages at most -4, and one that walks straight to the goal gets -3.
    assert je.evaluate(KEY, TASKS, agent.replace(greedy=True)).returns.min() > -3.5
    assert log[-1]["Inference/RRSE"] < 1  # Better than guessing the mean latent.
    for row in log:
        assert row["Evaluation/AverageReturn"] == pytest.approx(row["reward"], abs=1e-4)
        assert row["Tasks/NumEpisodes/t=0"] == row["Tasks/NumEpisodes/t=1"] == 32


@pytest.mark.slow
def test_the_shipped_agent_reaches_every_goal_with_one_latent_an_episode():
    result = je.evaluate(KEY, point.train_pool(), pretrained("point-embedding"), num_runs=20, record=latent)
    np.testing.assert_array_equal(result.metrics["success"], np.ones((4, 20, 1)))
    latents = np.asarray(result.trajectory)[:, :, 0]
    np.testing.assert_array_equal(latents[:, :, 0], latents[:, :, 20])
    assert np.all(latents[:, 0, 0] != latents[:, 1, 0])


@pytest.mark.slow
def test_an_unknown_task_is_an_invalid_episode():
    known = task_pool([point.Point()] * 3, {"train": [0, 2]})
    agent = shaken(lambda: EmbeddingAgent.create(KEY, known, widths=(), embedding_widths=()))
    assert je.evaluate(KEY, point.random_pool(KEY, 4), agent).invalid.ravel().tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: EmbeddingAgent.create(KEY, kuhn.KuhnPoker()), "needs continuous actions.*use a Generalist"),
        (lambda: EmbeddingAgent.create(KEY, point.Point()), "must be told its task"),
        (lambda: train(KEY, TASKS, untrained(), None, dataclasses.replace(SETTINGS, num_episodes=2)), "num_episodes=1"),
    ],
)
def test_games_that_do_not_fit(attempt, message):
    """Following the last two pieces of advice leads to the training above."""
    with pytest.raises(ValueError, match=message):
        jax.eval_shape(attempt)


def test_a_generalist_takes_the_discrete_actions():
    assert jax.eval_shape(lambda: Generalist.create(KEY, kuhn.KuhnPoker(), widths=())).action_size == 2
