"""The page in a real browser, and the LaTeX in a real compiler."""

import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import jaxeval as je
from jaxeval import adapters, report
from jaxeval.cli import main
from jaxeval.envs import kuhn, overcooked
from tests.support import KEY

pytestmark = pytest.mark.slow

NAMES = ["</script><script>document.title='run'</script>", '<img src="x.png"> & "$5_^{#%}~\\', "{{ 7 * 7 }} [a] *b"]
KUHN = kuhn.KuhnPoker()


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not installed.")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def opened(browser):
    """Opens a page on a narrow screen. It may make no request and no error, and may not scroll sideways."""
    context, events = browser.new_context(viewport={"width": 360, "height": 700}, offline=True), []
    context.grant_permissions(["clipboard-read", "clipboard-write"])

    def open_page(path):
        page = context.new_page()
        page.on(
            "request", lambda request: request.url.startswith(("data:", path.as_uri())) or events.append(request.url)
        )
        page.on("pageerror", events.append)
        page.on("console", events.append)
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("[...document.querySelectorAll('.figure')].every(image => image.naturalWidth > 0)")
        return page

    yield open_page
    context.close()
    assert events == []


def rows_of(page, selector):
    return page.locator(f"{selector} tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(c => c.textContent))"
    )


def test_a_result_with_its_numbers_names_and_chances(opened, tmp_path):
    logits, pool = jnp.array([0.0, 1.0]), dict(zip(NAMES, kuhn.eval_pool()[:3], strict=True))
    agent = adapters.from_function(lambda obs: logits)
    result = je.evaluate(KEY, KUHN, agent, pool, num_runs=100)
    again = je.replay(KEY, KUHN, agent, pool, of=result, case=1, run=3)
    report.save_html(tmp_path / "page.html", result, env=KUHN, replays={NAMES[0]: again})
    page, means = opened(tmp_path / "page.html"), np.mean(result.returns, (1, 2))

    names, shown, _ = zip(*rows_of(page, "#table-1 tbody"), strict=True)
    assert names == (*NAMES, "mean")
    np.testing.assert_allclose(np.array(shown, float), [*means, means.mean()], atol=0.0051)
    assert page.title() == result.table().title
    assert page.locator("option").inner_text().startswith(f"{NAMES[0]}: return {result.returns[1, 3, 0]:g}")
    np.testing.assert_allclose(
        page.locator("meter").evaluate_all("all => all.map(m => m.value)"), softmax(logits), atol=1e-3
    )

    for order in (np.argsort(means), np.argsort(-means)):
        page.get_by_role("button", name="return").press("Enter")
        assert [row[0] for row in rows_of(page, "#table-1 tbody")] == [*(NAMES[index] for index in order), "mean"]
    for kind, text in (("LaTeX", result.table().to_latex()), ("CSV", result.table().to_csv())):
        page.get_by_text(f"Copy as {kind}").click()
        assert page.evaluate("navigator.clipboard.readText()").splitlines() == text.splitlines()


def test_the_worst_episode_of_a_command_can_be_watched(opened, tmp_path, capsys):
    main(["run", "overcooked", "--agent", "random", "--pool", "greedy", "--runs", "9", "--out", f"{tmp_path}/a.html"])
    env, cook = overcooked.Overcooked.from_layout("cramped_room"), overcooked.GreedyHuman()
    returns = np.sort(je.evaluate(KEY, env, je.RandomAgent(), [cook], num_runs=9).returns.ravel())
    page = opened(tmp_path / "a.html")
    picture, slider, counter = (page.locator(f".player {one}") for one in ("img", "input", "output"))
    assert (tmp_path / "a.html").stat().st_size < 2e6

    first = picture.get_attribute("src")
    for index, expected in enumerate(returns[[0, 4, 8]]):
        page.locator("select").select_option(index=index)
        assert picture.get_attribute("src") == first
        slider.fill("400")
        assert picture.get_attribute("src") != first
        assert [float(row[-1]) for row in rows_of(page, ".moves tbody")] == [expected] * 2
    page.locator(".player").press("ArrowLeft")
    assert counter.inner_text() == "step 399 of 400"
    assert rows_of(page, ".moves tbody")[0][1] in env.action_names
    page.get_by_role("button", name="Play").click()
    page.get_by_text("step 400 of 400").wait_for()
    assert page.locator(".play").inner_text() == "Play"


class Unseen(je.Env):
    """Pays the speaker its action, and cannot be drawn."""

    num_players, max_steps, seat_names = 2, 3, ("speaker", "listener")

    def reset(self, key):
        return 0

    def step(self, key, state, actions):
        return state, je.Outcome(jnp.array([actions[0], -1.0]), False)

    def observe(self, state, seat):
        return state

    def action_space(self, seat):
        return je.Discrete(3)


def test_a_game_that_cannot_be_drawn_shows_actions_and_rewards(opened, tmp_path):
    players = KEY, Unseen(), adapters.from_function(lambda obs: 2), "self"
    result = je.evaluate(*players, seat="all", num_runs=2)
    assert "1 (listener)" in str(result)
    assert "truncated" not in str(result)
    report.save_html(tmp_path / "a.html", result, env=Unseen(), replays=[je.replay(*players, of=result, case=0, run=0)])
    page = opened(tmp_path / "a.html")
    page.locator(".player input").fill("2")
    assert rows_of(page, ".moves tbody") == [
        ["0 (speaker), the agent", "2", "2", "4"],
        ["1 (listener)", "2", "-1", "-2"],
    ]


def study_of(methods):
    scores = np.random.default_rng(0).integers(0, 100, (len(methods), 2, 3))
    cells = {name: dict(zip(NAMES[1:], own.tolist(), strict=True)) for name, own in zip(methods, scores, strict=True)}
    return je.Study(cells, bounds=(0, 100)), scores


def test_a_cell_of_a_study_leads_to_its_seeds(opened, tmp_path):
    study, scores = study_of(NAMES[:2])
    study.save(tmp_path / "study.html")
    page = opened(tmp_path / "study.html")
    page.locator("#table-1 tbody tr").nth(1).locator("a").first.press("Enter")
    assert page.locator("details[open] summary").inner_text() == f"{NAMES[0]} on {NAMES[2]}"
    assert [float(row[1]) for row in rows_of(page, "details[open] tbody")] == scores[0, 1].tolist()


def test_a_league_and_a_comparison(opened, tmp_path):
    agents = dict(zip(NAMES, kuhn.eval_pool()[:3], strict=True))
    played = je.league(KEY, KUHN, agents, num_runs=20)
    played.save(tmp_path / "league.html")
    page, board = opened(tmp_path / "league.html"), played.ratings()
    assert page.locator("h2").all_inner_texts() == ["Ratings", "Pairs", "Figures", "Origin"]
    assert board.names[board.rank.argmin()] in rows_of(page, "#table-1 tbody")[0]

    results = [je.evaluate(KEY, KUHN, one, agents, num_runs=100) for one in kuhn.eval_pool()[:2]]
    je.compare(*results, names=NAMES[:2]).save(tmp_path / "both.html")
    difference = rows_of(opened(tmp_path / "both.html"), "#table-1 tbody")[-1][-2]
    assert float(difference) == pytest.approx(float(jnp.mean(results[0].returns - results[1].returns)), abs=0.0051)


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="LaTeX is not installed.")
def test_the_latex_compiles_and_fits_alone_and_within_a_float(tmp_path):
    few, many = (study_of(names)[0].table() for names in (NAMES[1:], [f"method {index}" for index in range(12)]))
    wide = je.evaluate(jax.random.key(0), KUHN, kuhn.nash(), kuhn.eval_pool()).table(["showdown", "lengths"] * 2)
    tables = [
        few.to_latex(),
        many.to_latex(),
        many.to_latex(plus_minus=True, digits=1, caption="Mine"),
        wide.to_latex(),
    ]
    within = [
        rf"\begin{{table}}\caption{{Own}}{text}\end{{table}}"
        for text in (tables[0], "\n" + few.to_latex(caption=False))
    ]
    body = "\n\\clearpage\n".join(tables + within)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    printed = subprocess.check_output(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, text=True)
    assert "Overfull" not in printed
    captions = [line for line in (tmp_path / "paper.aux").read_text().splitlines() if "{lot}" in line]
    assert ["Own" in line for line in captions] == [False] * 4 + [True] * 2
    assert "over 3 seeds" in captions[0]
