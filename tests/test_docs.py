"""The manual's examples and the notebooks run, and its pages are up to date."""

import os
import re
import runpy
import shlex
from pathlib import Path

import nbclient
import nbformat
import pytest
from matplotlib import pyplot

import jaxrl_div as jd
from jaxrl_div.study_spec import files

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"), 1)
    if "SLURM" not in code and page.stem != "first-study"
}


def assert_prints_numbers(code, capsys):
    exec(code, {"__name__": "__main__"})
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert "nan" not in printed.lower()


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_python_examples(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert_prints_numbers(EXAMPLES[name], capsys)


@pytest.mark.slow
def test_the_first_study(command, capsys):
    page = DOCS / "first-study.md"
    [text], [code] = blocks(page, "toml"), blocks(page, "python")
    Path("returns.toml").write_text(text, "utf-8")
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert (program, command(*words).exit_code) == ("jaxrl-div", 0), line
    assert jd.load("results/returns").sizes["seed"] == 8
    assert Path("results/returns/figures/heatmap_diverged.pdf").exists()
    assert_prints_numbers(code, capsys)


@pytest.mark.parametrize(
    ("page", "shape"),
    [
        ("studies.md", (2, 2, 25)),
        ("planning.md", (2, 2, 4)),
        ("linear.md", (2, 10)),
        ("plugins.md", (2, 10)),
    ],
)
def test_the_example_study_file(page, shape):
    [text] = blocks(DOCS / page, "toml")
    assert files.loads(text).shape == shape


def test_the_page_of_settings_follows_their_definitions():
    page = runpy.run_path(DOCS / "settings.py")["page"]()
    advice = "run: python docs/settings.py > docs/settings.md"
    assert page == (DOCS / "settings.md").read_text("utf-8"), advice
    assert "| `n_step` | `1` | whole, from 1 to 1,000 | Rewards before" in page


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return [
            "",
            *(re.sub(r"[^\w\- ]", "", t).lower().replace(" ", "-") for t in titles),
        ]

    links = [
        (page, page.parent / name if name else page, anchor)
        for page in PAGES + NOTEBOOKS
        for name, anchor in re.findall(
            r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")
        )
    ]
    assert len(links) > 100
    for page, target, anchor in links:
        assert target.exists(), (page.name, target)
        assert not anchor or anchor in anchors(target), (page.name, target, anchor)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_saved_with_its_figures(path, tmp_path, monkeypatch):
    def figures(notebook):
        outputs = (out for cell in notebook.cells for out in cell.get("outputs", []))
        return sum("image/png" in out.get("data", {}) for out in outputs)

    monkeypatch.setenv("IPYTHONDIR", os.fspath(tmp_path))
    notebook = nbformat.read(path, 4)
    saved = figures(notebook)
    assert figures(nbclient.execute(notebook, cwd=tmp_path)) == saved >= 3
