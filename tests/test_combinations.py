"""Features that are right alone, and once went wrong together."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxeval as je
from jaxeval import adapters, wrappers
from jaxeval.cli import main
from jaxeval.testing import check_agent
from tests.fakes import Constant
from tests.support import KEY


class Duel(je.Env):
    """The higher action wins, after some noise."""

    num_players, max_steps = 2, 1

    def reset(self, key):
        return 0.0

    def step(self, key, state, actions):
        lead = jnp.sign(actions[0] - actions[1] + 4 * jax.random.normal(key))
        return state, je.Outcome(jnp.stack([lead, -lead]), True)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return je.Discrete(9)


PLAYERS = {str(action): Constant(np.int32(action)) for action in (0, 1, 2)}
ONE = PLAYERS["1"]
LOG = {0: 0.0, 50: 50.0, 100: 100.0}


def test_a_window_in_which_one_seed_has_a_hole_is_refused():
    study = je.Study({"a": {"g": {0: LOG, 1: LOG, 2: {0: 0.0, 100: 100.0}}}})
    with pytest.raises(ValueError, match=r"seed 2 .* centre on step 0, and the others' on 25"):
        study.table(checkpoint=slice(0, 50))
    assert study.aggregate("mean", checkpoint=slice(0, 100))["a"].estimate == pytest.approx(50)


def test_the_step_that_is_advised_suits_every_cell(tmp_path):
    cells = {"g": {0: LOG, 1: {0: 0.0, 100: 90.0}}, "h": {0: LOG, 1: {0: 0.0, 50: 40.0}}}
    study = je.Study({"a": cells}, bounds=(0, 100))
    with pytest.raises(ValueError, match="pass checkpoint=0,"):
        study.table()
    study.save(tmp_path / "table.csv", checkpoint="last")
    assert "95.0" in (tmp_path / "table.csv").read_text()


def test_a_log_may_call_its_steps_timesteps(tmp_path):
    (tmp_path / "log.csv").write_text(
        "method,game,seed,Timesteps,score\n" + "a,g,0,1,1\na,g,0,2,3\na,g,1,1,1\na,g,1,2,5"
    )
    assert je.load_study(tmp_path / "log.csv").aggregate("mean")["a"].estimate == 4


@pytest.mark.slow
def test_a_file_that_repeats_an_earlier_step_is_named_and_passes_a_gate(tmp_path, capsys):
    result = je.evaluate(KEY, Duel(), ONE, ONE, num_runs=20)
    for step in (5, 10):
        result.save(tmp_path / f"{step}.npz")
    assert "10.npz is identical to" in str(je.load_study(f"{tmp_path}/{{checkpoint}}.npz"))
    main(["compare", f"{tmp_path}/10.npz", f"{tmp_path}/5.npz", "--gate", "0"])
    assert "same weights" in capsys.readouterr().err


@pytest.mark.slow
def test_a_study_keeps_the_confidence_sequence_of_a_stopped_result(tmp_path):
    result = je.evaluate_until(KEY, Duel(), ONE, ONE, half_width=0.5, bounds=(-1, 1), max_runs=256, batch_runs=20)
    je.Study({"a": {"g": result}}).save(tmp_path / "study.npz")
    column, expected = je.load_study(tmp_path / "study.npz").table().columns[1], result.interval()
    assert_allclose([column.low[0], column.high[0]], [expected.low, expected.high], atol=1e-4)


@pytest.mark.slow
def test_more_runs_of_other_pairs_leave_an_agents_own_score_alone():
    first = je.league(KEY, Duel(), PLAYERS, num_runs=20)
    later = je.league(KEY, Duel(), {name: PLAYERS[name] for name in "02"}, num_runs=40, earlier=first)
    boards = [one.ratings(anchor="0") for one in (first, later)]
    own = [[end[1] for end in (one.against_anchor.low, one.against_anchor.high)] for one in boards]
    assert_allclose(*own, rtol=0.03, atol=2)  # The term of the seat moves a little.
    frame = boards[1].table().to_pandas()
    assert_allclose(frame["return"], frame["won"] - frame["lost"], atol=1e-6)


@pytest.mark.slow
def test_a_wrapper_that_follows_the_agent_joins_by_seat_and_gives_no_ratings():
    env = wrappers.random_actions(Duel(), 0.5)
    apart = [je.evaluate(KEY, env, ONE, ONE, seat=seat, num_runs=20) for seat in (0, 1)]
    assert je.concatenate(apart).seats == (0, 1)
    with pytest.raises(ValueError, match="games differ"):
        je.concatenate([apart[0], je.evaluate(KEY, env.replace(chance=0.1), ONE, ONE, seat=1, num_runs=20)])
    played = je.cross_play(KEY, env, PLAYERS, PLAYERS, seat="all", num_runs=4)
    with pytest.raises(ValueError, match="only the row's agent"):
        played.ratings()
    with pytest.raises(ValueError, match="Pass that itself"):
        je.replay(KEY, env, PLAYERS, PLAYERS, of=played.result, case=0, run=0)


def test_noise_that_cannot_reach_the_agent_is_refused():
    env = wrappers.observation_noise(Duel(), 1.0)
    blind, seeing = (
        adapters.from_function(jnp.int32, inputs=inputs, sees_state=True)
        for inputs in (lambda t: t.state, lambda t: t.obs**2)
    )
    with pytest.raises(ValueError, match="cannot reach it"):
        je.prepare(KEY, env, blind, ONE)
    assert len(je.prepare(KEY, env, seeing, blind).cases) == 1


class Counting(je.Agent):
    """Plays the number of records that it remembers, if `extra` is 0."""

    extra: int = 0
    history_spec = je.HistorySpec(5)

    def summarize(self, records, valid):
        return valid.sum()

    def extend_summary(self, summary, record, count):
        return summary + 1 + self.extra

    def act(self, key, memory, timestep):
        return je.Decision(jnp.minimum(timestep.history.summary_total + timestep.summary, 8)), memory


@pytest.mark.slow
def test_summaries_that_are_extended_and_histories_that_are_given():
    check_agent(Duel(), Counting())
    with pytest.raises(ValueError, match="extend_summary does not add up"):
        check_agent(Duel(), Counting(extra=1))
    options = {"num_episodes": 3, "record": lambda step: step.actions[0]}
    first = je.evaluate(KEY, Duel(), Counting(), ONE, return_history=True, **options)
    assert first.trajectory[0, 0, :, 0].tolist() == [0, 2, 4]  # A decision and the last observation.
    given = jax.tree.map(lambda leaf: leaf[0, 0], first.history)
    parts = [
        je.evaluate(KEY, Duel(), Counting(), ONE, history=history, first_run=run, **options)
        for run, history in enumerate((given, given.clear()))
    ]
    assert [part.trajectory[0, 0, 0, 0] for part in parts] == [6, 0]
    with pytest.raises(ValueError, match="differ in history"):
        je.concatenate(parts)


@pytest.mark.slow
def test_a_batched_policy_that_draws_for_itself_follows_the_key():
    agent = adapters.from_python(lambda obs: np.random.randint(9, size=len(obs)))
    actions = [je.evaluate(KEY, Duel(), agent, ONE, num_runs=20, record=True).trajectory.actions[0] for _ in range(2)]
    assert_array_equal(*actions)
    assert len(np.unique(actions[0])) > 3
