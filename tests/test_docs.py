"""The manual's examples and the notebooks run, and its pages are up to date."""

import os
import re
import shlex
import subprocess
import sys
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


def code_blocks(page, language):
    """Return the text of a page's fenced blocks in this language."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


# One example needs a SLURM cluster, and the first study has a test of its own.
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(code_blocks(page, "python"), 1)
    if "SLURM" not in code and page.stem != "first-study"
}


def assert_prints_numbers(code, capsys):
    """Run an example, and check that it prints a decimal number and no NaN."""
    exec(code, {"__name__": "__main__"})
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert "nan" not in printed.lower()


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_python_example_runs_and_prints_numbers(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert_prints_numbers(EXAMPLES[name], capsys)


@pytest.mark.slow
def test_the_first_study_runs_as_written(command, capsys):
    page = DOCS / "first-study.md"
    [text], [code] = code_blocks(page, "toml"), code_blocks(page, "python")
    Path("returns.toml").write_text(text, "utf-8")
    for line in "".join(code_blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert (program, command(*arguments).exit_code) == ("jaxrl-div", 0), line
    assert jd.load("results/returns").sizes["seed"] == 8
    assert Path("results/returns/figures/heatmap_diverged.pdf").exists()
    assert_prints_numbers(code, capsys)


@pytest.mark.slow
def test_a_loss_in_a_file_runs_as_the_page_on_plug_ins_describes(command):
    page = DOCS / "plugins.md"
    [text], [line] = code_blocks(page, "toml"), code_blocks(page, "sh")
    [function] = re.findall(r"def cauchy.*\n.*\n", page.read_text("utf-8"))
    Path("mine.py").write_text(f"import jax.numpy as jnp\n{function}", "utf-8")
    Path("cauchy.toml").write_text(text, "utf-8")
    _, *arguments = shlex.split(line)
    assert command(*arguments, "--seeds=1", "--no-report").exit_code == 0
    narrow, wide = jd.load("results/cauchy").max_q.values.ravel()
    assert abs(narrow - wide) > 0  # The parameter reached the loss, and neither is NaN.


@pytest.mark.parametrize(
    ("page", "shape"),
    [
        ("studies.md", (2, 2, 25)),
        ("planning.md", (2, 2, 4)),
        ("linear.md", (2, 10)),
    ],
)
def test_an_example_study_file_has_the_expected_grid(page, shape):
    [text] = code_blocks(DOCS / page, "toml")
    assert files.loads(text).shape == shape


def test_the_page_of_settings_follows_their_definitions():
    # The script must configure pydantic before any learner's settings are imported.
    script = [sys.executable, "-X", "utf8", DOCS / "settings.py"]
    page = subprocess.check_output(script, encoding="utf-8")
    advice = "run: python docs/settings.py > docs/settings.md"
    assert page == (DOCS / "settings.md").read_text("utf-8"), advice
    assert re.search(r"\| `n_step` \| `1` \| .*from 1 to 1,000 \| \w", page)


@pytest.mark.parametrize("page", ["architecture.md", "tuning.md"])
def test_every_source_file_that_a_page_names_exists(page):
    text = (DOCS / page).read_text("utf-8")
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert len(paths) > 20
    for path in paths:
        assert (ROOT / path).exists() or any((ROOT / "jaxrl_div").rglob(path)), path


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    def anchors(page):
        """Return the anchors of a page's headings, spelled as GitHub spells them."""
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return [
            "",
            *(re.sub(r"[^\w\- ]", "", t).lower().replace(" ", "-") for t in headings),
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
    def count_figures(notebook):
        outputs = (
            output for cell in notebook.cells for output in cell.get("outputs", [])
        )
        return sum("image/png" in output.get("data", {}) for output in outputs)

    monkeypatch.setenv("IPYTHONDIR", os.fspath(tmp_path))
    notebook = nbformat.read(path, 4)
    saved = count_figures(notebook)
    assert count_figures(nbclient.execute(notebook, cwd=tmp_path)) == saved >= 3
