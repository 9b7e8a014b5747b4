import dataclasses
import json
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxeval as je
from jaxeval.baselines import files as agent_files
from jaxeval.envs.kuhn import KuhnState
from jaxeval.results import files as result_files
from tests.fakes import Constant, Counting, Echo, result_of
from tests.report.test_outputs import NAMES
from tests.support import KEY

VERSION_1 = Path(__file__).with_name("result_version_1.npz")


def everything():
    """The evaluation that the file of version 1 holds."""
    pool = je.Pool.of({"=1+1": Constant(5), "対戦": Counting()}, group="test", labels={"class": [3, 4]})
    options = {"history": je.HistorySpec(2), "switching": je.Schedule([1, 1]), "record": True, "return_history": True}
    return je.evaluate(KEY, Echo(), Counting("run"), pool, num_episodes=2, **options)


@pytest.mark.slow
def test_everything_comes_back(tmp_path):
    result = everything()
    result.save(tmp_path / "new folder" / "latest")
    chex.assert_trees_all_equal(je.load_result(tmp_path / "new folder" / "latest"), result)


def test_version_1_still_opens():
    result = je.load_result(VERSION_1)
    assert (result.names, result.groups, result.labels["class"].tolist()) == (("=1+1", "対戦"), ("test",) * 2, [3, 4])
    assert result.seat_returns[0, 0].tolist() == [[3, 15], [12, 3]]
    assert result.opponents[:, 0].tolist() == [[0, 1], [1, 0]]
    assert result.trajectory.opponent_extras[1][0]["twice"][0, 0, 1].tolist() == [0, 2, 4, 0]
    assert (result.history.spec, result.history_cleared[0, 0].tolist()) == (je.HistorySpec(2), [False, True])
    assert "7.500" in str(result)


@pytest.mark.slow
def test_numpy_alone_reads_it(tmp_path):
    returns = np.arange(6.0).reshape(6, 1, 1)
    result_of(returns, {"won": returns > 2}, NAMES).save(tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz", allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["returns"], returns)
        assert arrays["metrics/won"].sum() == 3
        header = json.loads(str(arrays["header"]))
    assert header["version"] == 5
    assert f"jax {jax.__version__}" in header["tree"]["fields"]["protocol"]["fields"]["versions"]
    assert list(je.load_result(tmp_path / "a.npz").names) == NAMES


@pytest.mark.slow
def test_odd_leaves_and_users_classes(tmp_path):
    one = jnp.ones((1, 1, 1))
    trajectory = {"a b": one.astype(jnp.bfloat16), "a_b": 2 * one, "key": KEY, "state": KuhnState(one, one, one)}
    result_of(one).replace(trajectory=trajectory).save(tmp_path / "a.npz")
    loaded = je.load_result(tmp_path / "a.npz").trajectory
    assert (loaded["a b"].dtype, loaded["a b"].item(), loaded["a_b"].item(), loaded["key"]) == (jnp.bfloat16, 1, 2, KEY)
    assert list(loaded["state"]) == ["first_card", "second_card", "stage"]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    (path := tmp_path / "a.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        result_of([[[1]]]).save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def rewritten(path, **changes):
    with np.load(VERSION_1) as arrays:
        np.savez(path, **dict(arrays) | changes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_bytes(VERSION_1.read_bytes()[:-50]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_text("opponent,return"), "not a jaxeval result"),
        (lambda path: np.savez(path, returns=[1]), "not a jaxeval result.*another program"),
        (lambda path: rewritten(path, header='{"format": "jaxeval result", "version": 99}'), "newer format version 99"),
        (lambda path: rewritten(path, returns=np.zeros((3, 1, 2))), "damaged.*differ in size"),
        (lambda path: rewritten(path, returns=np.array([None])), "damaged"),
    ],
)
def test_bad_files(make, message, tmp_path):
    make(tmp_path / "a.npz")
    with pytest.raises(ValueError, match=message):
        je.load_result(tmp_path / "a.npz")


@pytest.mark.slow
def test_no_changed_byte_in_an_arrays_header_goes_unnoticed(tmp_path):
    result_of(np.arange(6000.0).reshape(1, 3, 2000)).replace(trajectory=np.zeros((1, 3, 9000))).save(tmp_path / "a.npz")
    whole = (tmp_path / "a.npz").read_bytes()
    start = whole.rindex(b"{'descr'")
    for place in range(start, whole.index(b"}", start)):
        for byte in set(b"'(1") - {whole[place]}:
            (tmp_path / "b.npz").write_bytes(whole[:place] + bytes([byte]) + whole[place + 1 :])
            with pytest.raises(ValueError, match="damaged"):
                je.load_result(tmp_path / "b.npz")


@pytest.mark.parametrize("schema", [result_files.SCHEMA, agent_files.SCHEMA], ids=["result", "agent"])
def test_the_schema_leaves_no_field_out(schema):
    for name, kind in schema.items():
        fields = dataclasses.fields(je.Result if name == "Result" else kind.build)
        assert set(kind.attributes.values()) == {field.name for field in fields}, f"Raise the version for {name}."


def test_a_part_in_version_1_keeps_its_names_and_finds_its_states():
    part = je.load_result(VERSION_1.with_name("part_version_1.npz"))
    assert [part.opponent_names[index] for index in part.opponents[:, 0, 0]] == ["b", "c"]
    assert (part.states(0).tolist(), part.states(1).tolist()) == ([0, 1, 2], [0, 1, 2, 3])
    assert "is unknown" in str(je.compare(part, part))


def test_version_2_still_opens():
    result = je.load_result(VERSION_1.with_name("result_version_2.npz"))
    assert (result.names, result.opponent_names) == (("対戦",), ("=1+1", "対戦"))
    assert result.opponent_labels["class"].tolist() == [3, 4]
    assert result.seat_returns[0, 0].tolist() == [[3, 3], [12, 15]]
    assert result.digests.shape == (1, 1, 2)


def test_version_3_still_opens():
    result = je.load_result(VERSION_1.with_name("result_version_3.npz"))
    assert (result.returns[0].item(), result.metrics["won"][0].item()) == (3, 1)
    assert "On step 0, seat 1 played the illegal action 100" in " ".join(result.table().notes)


def test_version_4_still_opens():
    result = je.load_result(VERSION_1.with_name("result_version_4.npz"))
    assert result.axis_labels == {"rate": ("slow", "fast"), "seed": (0, 1)}
    assert (result.chosen.tolist(), result.returns.ravel().tolist()) == ([[20, 20]] * 2, [2, 4] * 2)
    assert result.return_bounds[0, 0].tolist() == [[0, 400]]


def test_version_5_still_opens():
    result = je.load_result(VERSION_1.with_name("result_version_5.npz"))
    assert (result.seat_returns[0, :, 0].tolist(), result.names) == ([[6, 15]] * 2, ("five",))
    assert result.protocol.history_specs == ((None, je.HistorySpec(2)),)
    played = je.load_cross_play(VERSION_1.parents[1] / "ratings" / "cross_play_version_5.npz")
    assert (played.agents, played.result.trajectory[:, 0, 0, 0].tolist()) == (("one", "two"), [[1, 5], [2, 5]])


def test_a_part_from_an_older_file_keeps_the_place_of_its_keys():
    assert je.load_result(VERSION_1.with_name("part_version_1.npz")).keyed_as is not None
