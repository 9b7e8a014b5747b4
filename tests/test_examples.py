"""Each program in `examples/` runs, and finds what follows from its setting."""

import runpy
from pathlib import Path

import pytest

from tests.test_docs import PAGES, examples, without_figures

EXAMPLES = Path(__file__).parents[1] / "examples"
ALSO_IN_A_GUIDE = ("league", "robustness", "seeds", "stop_early", "training_loop", "worst_case")
FINDINGS = {
    "cluster": lambda names: "fast on seen has 4 seeds" in str(names["table"]) and Path("learning.png").exists(),
    "levels": lambda names: names["comparison"].difference.low > 0,  # A table knows nothing of a new goal.
    "league": lambda names: names["leaderboard"].against_anchor.high[-1] < 0,  # Edges lie on the fewest lines.
    "recurrent_checkpoint": lambda names: list(names["partners"]) == ["seed 1", "seed 2", "seed 3"],
    "robustness": lambda names: all(
        fall.select(task=fall.names[-1]).interval().high < 0 for fall in names["falls"].values()
    ),
    "study": lambda names: names["study"].aggregate()["baseline"].low > 0.5 and Path("table.tex").exists(),
    "seeds": lambda names: names["comparison"].difference.estimate > 0,
    "stop_early": lambda names: names["comparison"].difference.low > 0,
    "training_loop": lambda names: names["result"].at_checkpoint(-1).interval().low > 0,
    "worst_case": lambda names: names["found"].score.high < 250,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.sweep] * (path.stem in ALSO_IN_A_GUIDE))
        for path in sorted(EXAMPLES.glob("*.py"))
    ],
)
def test_example(path, tmp_path, monkeypatch, capsys, request):
    if path.stem == "stop_early":
        request.getfixturevalue("optimised")
    monkeypatch.chdir(tmp_path)
    assert FINDINGS[path.stem](runpy.run_path(str(path), run_name="__main__"))
    printed = capsys.readouterr().out
    assert "95% interval" in printed
    if path.stem == "study":
        code, shown = examples(PAGES[0])[1]
        assert path.read_text(encoding="utf-8").endswith(code)
        assert without_figures(printed) == without_figures(shown)
