"""What a paper needs of tables and figures."""

import io

import numpy as np
import pytest

import jaxeval as je
from jaxeval import report
from jaxeval._io.table import Column, Table
from jaxeval.envs import kuhn
from tests.support import KEY


def table_of(*rows):
    columns = Column("name", list(map(str, range(len(rows))))), Column("x", *np.array(rows, float).T)
    return Table("Title", columns, (), 0.95, "5 seeds")


@pytest.mark.parametrize(
    ("rows", "shown"),
    [
        ([(0.56831, 0.40724, 0.73171)], "0.57 [0.41, 0.73]"),
        ([(150.52, 95.93, 198.41)], "151 [96, 198]"),
        ([(0.055912, 0.054204, 0.057633)], "0.0559 [0.0542, 0.0576]"),
        ([(150.52, 95.93, 198.41), (199.91, 199.79, 200.0), (9, 1, 50)], "199.9 [199.8, 200.0]"),
    ],
)
def test_figures_are_rounded_by_their_intervals(rows, shown):
    assert shown in " ".join(str(table_of(*rows)).split())


def test_plus_minus_reaches_the_farther_end():
    assert r"$5.0$ {\scriptsize $\pm 3.0$}" in table_of((5, 2, 6)).to_latex(plus_minus=True, digits=1)


def test_bands_end_at_the_bounds_and_a_pdf_has_no_type_3_font():
    seeds = {seed: {0: 1.0, 1: last} for seed, last in enumerate((10.0, 10.0, 2.0))}
    figure = report.plot_learning(je.Study({"a": {"game": seeds}}, bounds=(0, 10)))
    assert figure.axes[0].get_ylim() == pytest.approx((-0.3, 10.3))
    figure.savefig(content := io.BytesIO(), format="pdf")
    assert b"/Type3" not in content.getvalue()
    assert b"TrueType" in content.getvalue() or b"CIDFontType2" in content.getvalue()


@pytest.mark.slow
def test_heat_maps_share_a_scale_and_a_format():
    pools = kuhn.eval_pool()[:3], kuhn.eval_pool()[3:6]
    played = {
        str(i): je.cross_play(KEY, kuhn.KuhnPoker(), one, one, seat="all", num_runs=20) for i, one in enumerate(pools)
    }
    figure = report.plot_cross_play(played)
    largest = max(np.abs(one.matrix().estimate).max() for one in played.values())
    np.testing.assert_allclose([ax.images[0].get_clim() for ax in figure.axes[:2]], [(-largest, largest)] * 2)
    assert {len(text.get_text().partition(".")[2]) for ax in figure.axes for text in ax.texts} == {2}
    assert "averaged over the agent's seats 0 and 1" in figure.get_supxlabel()
