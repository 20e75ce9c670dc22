"""Results of earlier releases open under today's names, and never mix with new runs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from sweeps import contents

import jaxrl_div as jd
from jaxrl_div.report import tables
from jaxrl_div.store import collation, folders, migrations
from jaxrl_div.study_spec import files

STORED = Path(__file__).parent / "stored"
OUTDATED = ["format-1", "format-1-diagnostics", "format-1-linear"]
OUTDATED += ["format-2-dqn", "format-2-linear", "format-2-unfinished"]
pytestmark = pytest.mark.filterwarnings("ignore:.*runs are missing")


def copy_of(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    return folder, folders.Folder(folder).sources_to_read()[0].study


@pytest.mark.parametrize("name", OUTDATED)
def test_runs_of_another_rule_are_never_added_to(name, tmp_path):
    folder, study = copy_of(name, tmp_path)
    before = contents(folder)
    with pytest.raises(jd.StudyError, match=r"0\.5 or earlier.*cannot join.*--fresh"):
        jd.run(replace(study, seeds=[*study.seed_list, 99]), folder)
    assert contents(folder) == before


@pytest.mark.slow
def test_old_results_stay_old_through_a_merge(tmp_path, no_report):
    folder, study = copy_of("format-2-dqn", tmp_path)
    before, more = jd.load(folder), replace(study, seeds=[99])
    assert jd.run(study, folder).identical(before)

    merged = jd.merge([folder], tmp_path / "merged")
    for name in ("diverged", "ever_diverged", "soft_diverged"):
        np.testing.assert_array_equal(merged[name], before[name])
    assert jd.load(tmp_path / "merged").former_rule == before.former_rule
    with pytest.raises(jd.StudyError, match="cannot join"):
        jd.run(more, tmp_path / "merged")

    fresh = jd.run(more, folder, fresh=True)
    assert "still_growing" in fresh
    assert "former_rule" not in fresh.attrs
    with pytest.raises(jd.StudyError, match="cannot join"):
        jd.merge([folder, folder / "earlier-1"], tmp_path / "mixed")


@pytest.mark.parametrize(
    "name", ["format-1", "format-1-diagnostics", "format-2-dqn", "format-2-linear"]
)
def test_old_runs_without_stored_verdicts_are_judged_by_their_own_rule(name):
    stored, before = folders.Folder(STORED / name).stored, jd.load(STORED / name)
    for verdict in ("diverged", "ever_diverged", "soft_diverged"):
        stored.layout.pop(verdict, None)
    again = collation.collate_sources(stored.study, [stored])
    for variable, values in before.items():
        assert again[variable].equals(values), variable


@pytest.mark.parametrize("path", sorted(STORED.glob("*/results.nc")))
def test_opening_adds_to_old_results_and_changes_no_stored_value(path):
    results = jd.load(path.parent)
    with xr.open_dataset(path) as stored:
        assert list(results)[: len(stored)] == list(stored)
        for name, values in stored.items():
            np.testing.assert_array_equal(results[name], values, name, strict=True)
        added = set(results) - set(stored) - {"origin", "judged"}
    assert all(results[name].isnull().all() for name in added)
    origins = json.loads(results.origins)
    assert set(results.origin.values.flat) == set(range(len(origins)))
    assert origins[0]["versions"] == results.versions
    assert "release 0.5 and earlier" in results.former_rule
    assert migrations.upgrade(results).identical(results)


@pytest.mark.parametrize(
    ("name", "unknown"),
    [
        ("format-1", ["still_growing", "sample_low", "value_low", "too_few_copies"]),
        ("format-2-dqn", ["still_growing", "sample_low", "value_low", "best_return"]),
        ("format-2-planning", ["spurious"]),
        ("format-2-unfinished-planning", ["spurious"]),
    ],
)
def test_what_old_runs_did_not_measure_is_not_shown(name, unknown):
    results = jd.load(STORED / name)
    assert jd.summary(results).reindex(columns=unknown).isna().all(axis=None)
    table = tables.summarise(results)
    assert not {"still growing", "Q", "possible range", "spurious"} & {*table.headings}
    notes = " ".join(table.notes)
    assert results.former_rule in notes
    assert "possible range" not in notes, "today's rule must not be stated"


def test_the_axis_method_opens_as_algorithm():
    results = jd.load(STORED / "format-2-linear")
    assert results.sel(algorithm="td").finished.dims == ("seed",)
    study = files.loads(results.attrs["study"], folder=STORED / "format-2-linear")
    assert [cell.algorithm for cell in study.cells] == ["q-learning", "td"]


def migrated(text):
    return files.loads(migrations.study_text({"format_version": 2, "study": text}))


def test_other_axes_that_xarray_would_swallow_get_a_suffix():
    study = migrated(
        "settings.env = 'CartPole-v1'\ngrid.drop.a = {}\ngrid.method.b = {}"
    )
    assert list(study.grid) == ["drop_setting", "method_setting"]


def test_the_former_default_time_limit_keeps_its_meaning():
    text = "settings = { env = '%s', time_limit = 'bootstrap' }"
    assert migrated(text % "MetaMaze-misc").cells[0].time_limit == "bootstrap"
    asked = jd.Study(settings={"env": "OneState-test"})
    assert migrated(text % "OneState-test").has_settings_of(asked)


@pytest.mark.parametrize(
    ("settings", "changed"),
    [
        ({"problem": "wall-maze", "gamma": 1.0}, False),
        ({"problem": "tsitsiklis-van-roy", "gamma": 1.0}, True),
        ({"problem": jd.MDP([[[1.0]]], [[1e-3]])}, True),
    ],
)
def test_planning_is_outdated_only_where_it_has_changed(settings, changed):
    study = jd.Study(kind="planning", settings=settings)
    assert bool(migrations.outdated_reason(study, {"format_version": 2})) == changed
