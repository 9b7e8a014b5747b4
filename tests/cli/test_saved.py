import pytest

from jaxeval.cli import main
from tests.cli.test_run import mean_row


def test_run_show_and_compare(tmp_path, monkeypatch, capsys):
    def printed(command):
        main(command.split())
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    ran = printed("run kuhn --agent best-fixed --runs 200 --out fixed.npz --plot curve.png")
    printed("run kuhn --agent nash --runs 200 --out nash.npz")
    assert mean_row(printed("show fixed.npz --out table.tex")) == mean_row(ran)[:4]
    compared = printed("compare fixed.npz nash.npz --plot both.svg")
    assert float(mean_row(compared)[-3]) == pytest.approx(0.0214 + 1 / 18, abs=0.01)
    assert "Paired" in compared
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert r"\bottomrule" in (tmp_path / "table.tex").read_text()
    assert (tmp_path / "both.svg").exists()
    with pytest.raises(SystemExit):
        main(["show", "table.tex"])
    assert "not a jaxeval result" in capsys.readouterr().err
