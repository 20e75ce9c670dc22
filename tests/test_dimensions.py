"""The names of a study's axes, and those of their dimensions in the results."""

import numpy as np
import pytest

import jaxrl_div as jd
from jaxrl_div.analysis import missing_runs, rerun
from jaxrl_div.analysis.cells import select_labels
from jaxrl_div.report import panels
from jaxrl_div.store.dimensions import axis_name, dimension
from jaxrl_div.store.labelling import assemble, axes

BUNDLES = {"low": {"gamma": 0.5}, "high": {"gamma": 0.9}}
# Each grid, with the dimensions that its axes get.
CASES = [
    ({"steps": [10, 20]}, ["steps_setting"]),
    ({"my_setting": BUNDLES}, ["my_setting"]),
    ({"steps_setting": BUNDLES}, ["steps_setting"]),
    (
        {"steps": [10, 20], "steps_setting": BUNDLES},
        ["steps_setting_setting", "steps_setting"],
    ),
    (
        {
            "steps_setting": BUNDLES,
            "steps": [10, 20],
            "steps_setting_setting": {"a": {}},
        },
        ["steps_setting", "steps_setting_setting_setting", "steps_setting_setting"],
    ),
]


def made_up(grid, finished=True):
    settings = {"env": "CartPole-v1"} | ({} if "steps" in grid else {"steps": 5})
    study = jd.Study(settings=settings, grid=grid, seeds=1)
    columns = {
        "finished": np.full(study.num_runs, finished),
        "steps": np.array([cell.steps for cell in study.cells]),
    }
    return study, assemble(study, columns, {})


@pytest.mark.parametrize(("grid", "dims"), CASES)
def test_axes_and_dimensions_map_to_each_other(grid, dims):
    _, results = made_up(grid)
    assert axes(results) == dims
    assert [dimension(results, axis) for axis in grid] == dims
    assert [dimension(results, dim) for dim in dims] == dims
    assert [axis_name(results, dim) for dim in dims] == list(grid)


@pytest.mark.parametrize("grid", [grid for grid, _ in CASES])
def test_a_rerun_finds_the_settings_of_its_labels(grid):
    study, results = made_up(grid)
    last = {axis.name: axis.labels[-1] for axis in study.axes}
    run = select_labels(results, last | {"seed": 1})
    assert rerun._one_run_study(run, results, study).cells == study.cells[-1:]


def test_messages_and_legends_name_the_axes_as_the_study_does():
    _, results = made_up({"steps": [10, 20], "steps_setting": BUNDLES}, finished=False)
    first = missing_runs.describe_missing(results)[1]
    assert first == "steps=10, steps_setting=low, seed 1"
    assert [p.title for p in panels.arrange(results, None)] == ["steps=10", "steps=20"]


def test_an_axis_is_not_found_under_the_start_of_its_name():
    with pytest.raises(jd.StudyError, match="unknown axis 'my'"):
        dimension(made_up({"my_setting": BUNDLES})[1], "my")
