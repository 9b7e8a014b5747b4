"""Tables, plots and logs, with names that each of them could mistake for markup."""

import csv
import io
import json
import struct
import types
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

import jaxeval as je
from tests.fakes import result_of, stacked
from tests.support import KEY

NAMES = ["=1+1", "[bold]x", "a_b & $c$", "<b>", "対戦", "_a|*b*\\ :smile:"]
RETURNS = np.random.default_rng(0).normal(size=(len(NAMES), 4, 3))


@pytest.fixture(scope="module")
def result():
    return result_of(RETURNS, {"won": RETURNS > 0}, NAMES, ["x", "y"] * 3)


def first_cells(markup):
    return ["".join(row[0].itertext()) for row in ElementTree.fromstring(f"<p>{markup}</p>").iter("tr")][1:7]


def test_names_stay_text_in_tables(result):
    table = result.table(["won"])
    assert [line[: len(name)] for line, name in zip(str(table).splitlines()[3:], NAMES, strict=False)] == NAMES
    assert first_cells(result._repr_html_()) == NAMES
    assert first_cells(MarkdownIt().enable("table").render(table.to_markdown())) == NAMES
    assert table.to_pandas()["opponent"][:6].tolist() == NAMES
    for escaped in (r"{[}bold]x &", r"a\_b \& \$c\$ &", r"\textless{}b\textgreater{} &", "対戦 &"):
        assert escaped in table.to_latex()


def test_a_csv_file_has_every_digit_and_no_formula(result, tmp_path):
    result.table().save(tmp_path / "table.CSV")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "table.CSV").read_text("utf-8-sig"))))
    assert [row["opponent"] for row in rows[:6]] == ["'=1+1", *NAMES[1:]]
    np.testing.assert_allclose([float(row["return"]) for row in rows[:6]], RETURNS.mean((1, 2)), atol=1e-6)
    assert rows[0]["interval"] == "95% over 4 runs"


def test_control_characters_are_spelt_out():
    assert "\na\\nb\\x1b[2J " in str(result_of([[[1]]], names=["a\nb\x1b[2J"]))


@pytest.mark.slow
def test_ten_thousand_opponents_fit_on_a_screen():
    returns = np.random.default_rng(0).permutation(10_000).reshape(-1, 1, 1) + np.array([[0.0], [1]])
    returns[77] = np.nan
    table = result_of(returns).table()
    shown = [line.split()[0] for line in str(table).splitlines()]
    assert len(shown) < 30
    assert {"77", str(np.nanargmin(returns[:, 0])), str(np.nanargmax(returns[:, 0]))} <= set(shown)
    assert table._repr_html_().count("<tr>") < 30
    assert len(table.to_pandas()) == 10_001


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Glyph")
def test_plots_show_the_figures_and_keep_names(result):
    axes, named = Figure().subplots(4), dict.fromkeys(NAMES, result)
    switched = result.replace(switches=np.broadcast_to([0, 0, 1], RETURNS.shape))
    je.report.plot_adaptation(named | {"switched": switched}, yardsticks={"$level$": [1, 2]}, ax=axes[0])
    je.report.plot_cases(result, yardsticks={"best": np.ones(6)}, ax=axes[1])
    je.report.plot_cross_play(je.CrossPlay(result, ("$a$", "b"), tuple(NAMES[:3])), ax=axes[2])
    assert je.report.plot_profiles(KEY, {"$a$": result.scores()}, [0, 9], num_replicates=20, ax=axes[3]) is axes[3]

    np.testing.assert_allclose(axes[0].lines[0].get_ydata(), RETURNS.mean((0, 1)), atol=1e-6)
    assert (axes[0].lines[-2].get_xdata()[0], axes[0].lines[-1].get_ydata()[0]) == (2.5, 1.5)
    np.testing.assert_allclose(axes[1].lines[0].get_xdata(), RETURNS.mean((1, 2)), atol=1e-6)
    np.testing.assert_allclose(axes[2].images[0].get_array(), RETURNS.mean((1, 2)).reshape(2, 3), atol=1e-6)
    np.testing.assert_allclose(axes[3].lines[0].get_ydata(), [np.mean(RETURNS.mean(2) > 0), 0])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        axes[0].figure.savefig(svg := io.BytesIO(), format="svg")
    texts = [node.text for node in ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")]
    assert [texts.count(name) for name in (*NAMES, "$level$", "$a$")] == [3, 3, 3, 2, 2, 2, 1, 2]


def assert_logged(logged):
    assert logged["eval/num_runs"] == 4
    assert logged["eval/reward_low"] < logged["eval/reward"] == pytest.approx(RETURNS.mean(), abs=1e-6)
    assert logged["eval/won_per_group/y"] == pytest.approx(np.mean(RETURNS[1::2] > 0))
    by_name = [logged[f"eval/reward_per_opponent/{name}"] for name in NAMES]
    np.testing.assert_allclose(by_name, RETURNS.mean((1, 2)), atol=1e-6)


def test_json_lines_survive_a_killed_writer(result, tmp_path):
    (path := tmp_path / "log.jsonl").write_text('{"step": 1, "ev')
    result.log(path, 2)
    result_of([[[np.nan]]]).log(path, np.int32(3), prefix="")
    first, second = map(json.loads, path.read_text("utf-8").splitlines()[1:])
    assert_logged(first)
    assert (first["step"], second["step"], second["reward"], second["num_invalid"]) == (2, 3, None, 1)


@pytest.mark.slow
def test_tensorboard(result, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(tmp_path)) as writer:
        result.log(writer, 500)
    events = EventAccumulator(str(tmp_path)).Reload()
    assert_logged({tag: events.Scalars(tag)[0].value for tag in events.Tags()["scalars"]})
    assert events.Scalars("eval/reward")[0].step == 500


def wandb_records(path):
    """Reads wandb's log: a 7-byte header, then 32 KiB blocks of framed pieces of records."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = path.read_bytes(), 7, b""
    while (at := at + (-at % 2**15 if -at % 2**15 < 7 else 0)) + 7 <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pieces, at = pieces + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # A whole record, or its last piece.
            yield Record.FromString(pieces)
            pieces = b""


def test_wandb_in_shared_mode(result):
    rows = []

    class Shared:
        """Such a run needs a server, and has no step."""

        settings = types.SimpleNamespace(mode="shared")
        log = rows.append

        def define_metric(self, name, **options):
            pass

    for turn in (1, 2):
        result.log(Shared(), turn)
    assert [row["eval/train_step"] for row in rows] == [1, 2]


def test_marl_eval_is_given_no_name_that_it_would_drop(result, tmp_path):
    metrics = dict.fromkeys(("discounted_return", "win_rate"), result.returns)
    je.report.save_marl_eval(tmp_path / "a.json", {"ours": result.replace(metrics=metrics)})
    written = json.loads((tmp_path / "a.json").read_text())["Echo"]["対戦"]["ours"]["run_0"]["absolute_metrics"]
    assert list(written) == ["return", "discounted-return", "win_rate"]
    assert je.load_study(tmp_path / "a.json", metric="discounted_return").methods == ("ours",)


@pytest.mark.slow
@pytest.mark.oldest
def test_wandb(result, tmp_path, monkeypatch):
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    import wandb

    with wandb.init(settings=wandb.Settings(console="off", x_disable_stats=True, x_disable_meta=True)) as run:
        for turn in (1, 2):
            run.log({"loss": 1})
            run.log({"speed": 1})
            result.log(run, turn)
        for turn in (10, 11):
            result.log(run, turn)
            run.log({"before": 1}, step=turn)
            result.log(run, turn, prefix="other/")
            run.log({"after": 1}, step=turn)
        for turn in (12, 13):
            run.log({"before": 1}, step=turn)
            result.log(run, turn)
        result.log(run, 14)
        result.log(run, 14)
        run.log({"after": 1}, step=13)
    wandb.teardown()
    records = list(wandb_records(next(tmp_path.rglob("*.wandb"))))
    rows = [
        {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
        for record in records
    ]
    assert [row["eval/train_step"] for row in rows if "eval/reward" in row] == [1, 2, 10, 11, 12, 13, 14, 14]
    assert [sum(name in row for row in rows) for name in ("before", "other/reward", "after")] == [4, 2, 3]
    assert sum("loss" in row for row in rows) == sum("speed" in row for row in rows) == 2
    assert_logged(next(row for row in rows if "eval/reward" in row))
    assert {record.metric.step_metric for record in records if record.metric.name == "eval/reward"} == {
        "eval/train_step"
    }


@pytest.mark.slow
def test_marl_eval(result, tmp_path):
    seeds = [
        stacked([result.replace(returns=result.returns + 10 * seed + step) for step in range(2)]) for seed in range(3)
    ]
    trained, path = stacked(seeds).with_axes("seed", "checkpoint"), tmp_path / "metrics.json"
    je.report.save_marl_eval(path, {"ours": trained}, steps=[0, 1000])
    tasks = json.loads(path.read_text())["Echo"]
    run = tasks["対戦"]["ours"]["seed_2"]
    assert (list(tasks), list(run)) == (NAMES, ["step_0", "step_1", "absolute_metrics"])
    assert run["step_1"] == {"step_count": 1000, **run["absolute_metrics"]}
    np.testing.assert_allclose(run["step_1"]["return"], RETURNS[4].ravel() + 21, atol=1e-5)
    for results, message in (
        ({"a,b": result}, "no comma"),
        ({"a": result, "A": result}, "letter case"),
        ({"a": trained}, "2 checkpoints"),
        ({"a": result.replace(metrics={"Env_Step_Count": RETURNS})}, "its own counter"),
    ):
        with pytest.raises(ValueError, match=message):
            je.report.save_marl_eval(path, results)
