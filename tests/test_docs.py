"""The manual's examples run, and its table of settings is complete."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.sweep import files

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    text = (DOCS / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("code", blocks("python.md", "python"), ids=["studies", "pure"])
def test_python_examples(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    pyplot.close("all")
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert "nan" not in printed.lower()


def test_the_example_study_file():
    [text] = blocks("studies.md", "toml")
    assert files.loads(text).shape == (2, 2, 25)


def test_every_setting_is_documented():
    rows = re.findall(r"^\| (.*?) \|", (DOCS / "studies.md").read_text("utf-8"), re.M)
    assert set(DQNSettings.model_fields) <= set(re.findall(r"`(\w+)`", " ".join(rows)))
