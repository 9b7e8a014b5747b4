"""The examples of the manual run, and its links lead somewhere."""

import importlib
import inspect
import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
TESTED_APART = ("README.md", "recipes.md")  # Below, and in tests/adapters/test_recipes.py.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n?(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def examples(page):
    """Returns the code of each, and what it is shown to print."""
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def without_figures(text):
    """Figures follow the first weights that flax draws, and the rules of a table follow their widths."""
    return re.sub(r"\*?-?\d+(,\d{3})*(\.\d+)?|-{3,}", "#", text).split()


def run(blocks, capsys):
    names = {"__name__": "__main__"}
    for code, shown in blocks:
        exec(re.sub(r"= \d+  # The tests use (\d+)\.", r"= \1", code), names)
        printed = capsys.readouterr().out
        assert not shown or without_figures(printed) == without_figures(shown)


def needs_torch(page):
    return any("import torch" in code for code, _ in examples(page))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.torch] * needs_torch(page))
        for page in PAGES
        if examples(page) and page.name not in TESTED_APART
    ],
)
def test_examples(page, tmp_path, monkeypatch, capsys):
    if needs_torch(page):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    run(examples(page), capsys)


def test_the_readme(capsys):
    run(examples(PAGES[0])[:1], capsys)  # The second is the end of examples/study.py, and is compared there.


@pytest.mark.slow
@pytest.mark.parametrize("module", ["jaxeval", "jaxeval.adapters", "jaxeval.stats"])
def test_docstrings(module, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(module)
    sections = [inspect.getdoc(getattr(module, name)).partition("Example:\n")[2] for name in module.__all__]
    blocks = [EXAMPLE.findall(textwrap.dedent(section)) for section in sections]
    assert any(blocks)
    assert list(map(bool, blocks)) == list(map(bool, sections))
    for own in blocks:
        run(own, capsys)


def test_every_benchmark_has_its_figure():
    from suite import ROWS

    page = (ROOT / "docs" / "reference" / "benchmarks.md").read_text(encoding="utf-8").partition("## On a GPU")[0]
    assert set(re.findall(r"^\| (.+?) \|", page, re.MULTILINE)) - {"Work", "Measure"} == set(ROWS)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    links = {
        ((page.parent / target).resolve() if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    }
    assert [link for link in links if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))] == []
    assert {target for target, _ in links} >= {*PAGES[1:], *(ROOT / "examples").glob("*.py")}
