"""Every built-in study gives a report, however few of its runs were asked for."""

from dataclasses import replace

import pytest

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.store import collation
from jaxrl_div.studies import BUILT_IN
from jaxrl_div.study_spec import files

SHORT = {"steps": 80, "episodes": 6, "max_sweeps": 30}


def shortened(study):
    """Return the study with short budgets, or short episodes if it sweeps budgets."""

    def cut(settings):
        return settings | {key: SHORT[key] for key in SHORT.keys() & settings.keys()}

    settings = cut(study.settings)
    if study.kind == "planning":
        settings["max_sweeps"] = SHORT["max_sweeps"]
    if "episodes" in study.grid:
        settings["env_params"] = {"max_steps_in_episode": 1}
    grid = {
        name: {label: cut(bundle) for label, bundle in axis.items()}
        if isinstance(axis, dict)
        else axis
        for name, axis in study.grid.items()
    }
    return replace(study, settings=settings, grid=grid, seeds=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_study_reports_at_one_seed_and_at_each_label(
    name, tmp_path, monkeypatch, command
):
    # The short study stands in for the published one, so that its claims are judged.
    study = shortened(api.find_study(name))
    (tmp_path / "short.toml").write_text(files.dumps(study), "utf-8")
    monkeypatch.setitem(BUILT_IN, name, tmp_path / "short.toml")
    done = command(
        "run", name, "--out", "all", "--device=cpu", "--schedule=accelerator"
    )
    assert done.exit_code == 0, done.exception
    assert "not judged" not in done.stdout
    assert "<h2>Claims" in (tmp_path / "all/report.html").read_text("utf-8")

    def narrowed(only):
        return collation.load_study(tmp_path / "all", jd.study(name, only=only))

    for axis in study.axes:
        for label in axis.labels:
            results = narrowed({axis.name: label})
            judged = api.judge_claims(results)
            assert not judged.caveat
            assert all(figure.chart.panels for figure in judged.figures(results))
    for end in (0, -1):
        (folder := tmp_path / f"end{end}").mkdir()
        api.write_report(narrowed({a.name: a.labels[end] for a in study.axes}), folder)
        assert "data:image/png" in (folder / "report.html").read_text("utf-8")
