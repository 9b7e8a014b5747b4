"""The clones of people, against the figures of Carroll et al. and of the people themselves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval import adapters, baselines, wrappers
from jaxeval.cli import main
from jaxeval.envs import kuhn, overcooked
from jaxeval.envs.overcooked import Overcooked
from tests.support import KEY

# What the paper's proxy earns with itself, from its authors' result files.
PAPER = {
    "cramped_room": 115,
    "asymmetric_advantages": 141,
    "coordination_ring": 67,
    "forced_coordination": 30,
    "counter_circuit_o_1order": 48,
}


def kitchen(layout="cramped_room", **keys):
    return Overcooked.from_layout(layout, **{"old_dynamics": True} | keys)


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout", [pytest.param(one, marks=[pytest.mark.sweep] * (one != "coordination_ring")) for one in PAPER]
)
def test_with_itself_it_earns_most_of_the_papers_return(layout, optimised):
    result = je.evaluate(KEY, kitchen(layout), baselines.human_proxy(layout), "self", num_runs=200)
    assert result.interval().estimate >= 0.85 * PAPER[layout]


def test_every_clone_opens_and_credits_the_data():
    files = list((baselines.files._PEOPLE).iterdir())
    assert {baselines.human_proxy(layout, half=half).layout for layout in PAPER for half in ("test", "train")} == {
        *PAPER
    }
    assert all("Carroll" in baselines.origin_of(path) for path in files)
    assert sum(path.stat().st_size for path in files) < 2e6
    assert baselines.human_proxy(" Random0").layout == "forced_coordination"


@pytest.mark.slow
def test_the_rule_bans_the_last_three_actions_after_three_steps_in_one_pose():
    """This one prefers to stay, then to walk into the wall that it faces, then to interact, then to go south."""
    clone = baselines.human_proxy("cramped_room")
    params = jax.tree.map(np.zeros_like, clone.params)
    params["Dense_2"]["bias"][:] = [200, 50, 0, 0, 300, 100]
    pool = [clone.replace(params=params, unsticks=unsticks) for unsticks in (True, False)]
    played = je.evaluate(KEY, kitchen(horizon=7), overcooked.still(), pool, record=lambda step: step.actions[1])
    assert played.trajectory[:, 0, 0, :7].tolist() == [[4, 4, 4, 0, 5, 1, 4], [4] * 7]


@pytest.mark.parametrize(
    "make",
    [
        lambda: kitchen("coordination_ring"),
        lambda: kitchen("cramped_room"),
        lambda: kitchen("forced_coordination", old_dynamics=False),
        lambda: kitchen("forced_coordination", cook_time=5),
        lambda: wrappers.random_actions(kitchen("coordination_ring"), 0.1),
        lambda: [kitchen("forced_coordination"), kitchen("coordination_ring")],
        lambda: Overcooked.mix([kitchen("forced_coordination"), kitchen("coordination_ring")]),
        kuhn.KuhnPoker,
    ],
)
def test_another_game_is_refused(make):
    with pytest.raises(ValueError, match=r"from_layout\('forced_coordination', old_dynamics=True\)"):
        je.evaluate(KEY, make(), je.RandomAgent(), baselines.human_proxy("forced_coordination"))


@pytest.mark.slow
def test_each_kitchen_of_a_pool_gets_its_clone_and_under_jit_a_wrong_one_is_invalid():
    layouts = "forced_coordination", "coordination_ring"
    games, clones = [kitchen(one, horizon=5) for one in layouts], list(map(baselines.human_proxy, layouts))
    assert not je.evaluate(KEY, games, je.RandomAgent(), clones).invalid.any()
    is_invalid = jax.jit(lambda env: je.evaluate(KEY, env, je.RandomAgent(), clones[0]).invalid.all())
    assert list(map(is_invalid, games)) == [False, True]


@pytest.mark.slow
def test_a_policy_reads_the_encoding_of_its_choice():
    weights, shown = jax.random.normal(KEY, (96, 6)), kitchen(horizon=30, observation="features")
    other = shown.replace(observation="lossless")
    choosing = adapters.from_function(jnp.matmul, weights.T, inputs=other.encoding("features"), sees_state=True)
    actions = [
        je.evaluate(KEY, env, agent, "self", num_runs=3, record=lambda step: jnp.stack(step.actions)).trajectory
        for env, agent in ((shown, adapters.from_function(jnp.matmul, weights.T)), (other, choosing))
    ]
    np.testing.assert_array_equal(*actions)
    with pytest.raises(ValueError, match="sees_state=True"):
        je.evaluate(KEY, other, choosing.replace(sees_state=False), "self")


@pytest.mark.sweep
def test_the_command_line_brings_the_dynamics_of_2019(tmp_path, capsys):
    main(
        ["run", "overcooked", "--agent", "still", "--pool", "Human_Proxy", "--runs", "8", "--out", f"{tmp_path}/r.npz"]
    )
    assert "dynamics of 2019" in capsys.readouterr().out
    expected = je.evaluate(
        KEY, kitchen(), overcooked.still(), baselines.human_proxy("cramped_room"), seat="all", num_runs=8
    )
    np.testing.assert_array_equal(je.load_result(tmp_path / "r.npz").returns, expected.returns)
