from pathlib import Path

import numpy as np
import pytest

import jaxeval as je
from jaxeval import baselines
from jaxeval.baselines.files import pretrained_names
from jaxeval.envs import kuhn, overcooked, po_overcooked, predator_prey
from tests.support import KEY

# A PaceAgent for Kuhn poker whose weights are all 0, but for the actor's last bias, which makes it always bet.
AGENT_VERSION_1 = Path(__file__).with_name("agent_version_1.npz")


@pytest.mark.slow
def test_version_1_still_opens():
    agent = baselines.load_agent(AGENT_VERSION_1)
    assert (agent.widths, agent.history_spec.num_episodes, baselines.origin_of(AGENT_VERSION_1)) == ((2,), 3, "a note")
    always_folds = kuhn.opponent(*[0] * 6)
    np.testing.assert_array_equal(je.evaluate(KEY, kuhn.KuhnPoker(), agent, always_folds, num_runs=9).returns, 1)


@pytest.mark.slow
def test_version_2_still_opens():
    """Its weights are 0 but for a last bias. A clone in seat 0 goes west, and a generalist in seat 1 south."""
    agent, env = baselines.load_agent(AGENT_VERSION_1.with_stem("agent_version_2")), overcooked.Overcooked.from_layout
    played = je.evaluate(KEY, env("cramped_room", old_dynamics=True, horizon=5), agent, "self", record=True)
    assert [actions[0, 0, 0, :5].tolist() for actions in played.trajectory.actions] == [[3] * 5, [1] * 5]


@pytest.mark.slow
def test_every_shipped_agent_opens_and_says_how_it_was_made():
    for name in pretrained_names():
        assert baselines.origin_of(name).startswith("jaxeval train ")
    assert sum(path.stat().st_size for path in Path(baselines.__file__).with_name("weights").iterdir()) < 5e6


@pytest.mark.sweep
def test_the_shipped_chef_learns_its_partners_dish():
    agent, env = baselines.pretrained("po-overcooked-pace"), po_overcooked.POOvercooked()
    result = je.evaluate(KEY, env, agent, po_overcooked.eval_pool(), num_episodes=5, num_runs=40)
    assert result.interval("success").estimate > 0.5
    assert je.stats.adaptation_gain(result.curves("success")).low > 0


@pytest.mark.sweep
def test_the_shipped_predator_beats_standing_still():
    agent, env = baselines.pretrained("predator-prey-pace"), predator_prey.PredatorPrey()
    assert je.evaluate(KEY, env, agent, predator_prey.eval_pool(), num_episodes=5, num_runs=10).interval().low > -5.01


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"Choose from .*kuhn-pace"):
        baselines.pretrained("kuhn")
