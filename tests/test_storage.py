"""What a results folder contains, and which folders and formats are refused."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sweeps import contents

import jaxrl_div as jd
from jaxrl_div.store import folders, labelling, results_file


@pytest.fixture
def copy(stored, tmp_path):
    return shutil.copytree(stored[1], tmp_path / "copy")


def test_the_folder_opens_with_plain_xarray(stored):
    _, folder, results = stored
    names = {path.name for path in folder.iterdir()} - {".written"}
    assert names == {"study.toml", "results.nc", "runs.csv", "figures", "report.html"}
    with xr.open_dataset(folder / "results.nc") as opened:
        assert opened.identical(results)
    assert jd.load(folder).identical(results)
    assert results.curve_max_q.dims == (
        "gamma",
        "steps_setting",
        "rate",
        "seed",
        "time",
    )
    assert results.seed.values.tolist() == [7, 0, 2**32 - 1]
    assert results.finished.all()
    assert "jax" in json.loads(results.versions)


def test_a_shorter_curve_is_padded(stored):
    run = stored[2].sel(steps_setting=400).isel(gamma=0, rate=0, seed=0)
    assert run.curve_steps.values.tolist() == [*range(1, 401), *[0] * 350]
    assert np.isfinite(run.curve_max_q).values.nonzero()[0].tolist() == [
        *range(32, 400)
    ]


def test_the_csv_has_a_row_for_each_run_and_no_formula(stored, awkward_labels):
    _, folder, results = stored
    table = pd.read_csv(folder / "runs.csv")
    assert list(table)[:16] == [
        *("gamma", "steps_setting", "rate", "seed"),
        *("steps", "updates", "episodes", "target_syncs", "max_q", "bound"),
        *("soft_diverged", "diverged", "ever_diverged", "nonfinite"),
        *("discounted_return", "episode_return"),
    ]
    expected = [label.replace("=1+1", "'=1+1") for label in awkward_labels]
    assert table.rate.unique().tolist() == expected
    np.testing.assert_allclose(table.max_q, results.max_q.values.ravel(), rtol=1e-6)


def test_every_kind_of_label_survives_storage(tmp_path):
    study = jd.Study(
        settings={"env": "CartPole-v1"},
        grid={
            "replay": [True, False],
            "hidden": [[], [4, 4]],
            "gamma": [1, 0.5],
            "time": {"é": {}},
        },
        seeds=1,
    )
    results_file.save(
        labelling.assemble(study, {"finished": np.ones(8, bool)}, {}), study, tmp_path
    )
    found = jd.load(tmp_path)
    assert found.replay.dtype == bool
    assert {name: found[name].values.tolist() for name in labelling.axes(found)} == {
        "replay": [True, False],
        "hidden": ["[]", "[4, 4]"],
        "gamma": [1.0, 0.5],
        "time_setting": ["é"],
    }


def test_an_edited_study_file_is_not_overwritten(stored, copy):
    text = (copy / "study.toml").read_text().replace("window = 20", "window = 5")
    (copy / "study.toml").write_text(text)
    with pytest.raises(jd.StudyError, match="other settings"):
        jd.run(stored[0], out=copy)
    assert (copy / "study.toml").read_text() == text


@pytest.mark.parametrize("name", ["thesis.tex", "study.toml", "results.nc", ".env"])
def test_a_folder_with_anything_else_is_left_alone(stored, tmp_path, name):
    (tmp_path / name).write_text(stored[2].study)
    before = contents(tmp_path)
    with pytest.raises(jd.StudyError, match="did not write"):
        jd.run(stored[0], out=tmp_path)
    with pytest.raises(jd.StudyError, match="cannot write results"):
        jd.run(stored[0], out=tmp_path / name)
    assert contents(tmp_path) == before


def test_two_studies_cannot_write_one_folder(stored, tmp_path):
    with (
        folders.locked(tmp_path),
        pytest.raises(jd.StudyError, match="running"),
    ):
        jd.run(stored[0], out=tmp_path)


def test_a_failed_write_keeps_the_earlier_results(stored, copy, monkeypatch):
    def fill_the_disk(self, path, mode, **options):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(xr.Dataset, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        results_file.save(stored[2], stored[0], copy)
    assert jd.load(copy).identical(stored[2])


def test_a_newer_format_is_refused(stored, copy):
    stored[2].assign_attrs(format_version=99).to_netcdf(copy / "results.nc")
    with pytest.raises(jd.StudyError, match=r"version 99.*Upgrade"):
        jd.load(copy)
    with pytest.raises(jd.StudyError, match=r"version 99.*Upgrade"):
        jd.run(stored[0], copy)

    kept = Path(__file__).parent / "stored/format-2-unfinished"
    [header] = shutil.copytree(kept, copy / "begun").rglob("about.json")
    header.write_text(
        json.dumps(json.loads(header.read_text()) | {"format_version": 4})
    )
    with pytest.raises(jd.StudyError, match=r"version 4.*Upgrade"):
        jd.load(copy / "begun")


@pytest.mark.filterwarnings("ignore:.*runs are missing")
@pytest.mark.parametrize("kept", sorted(Path(__file__).parent.glob("stored/format-*")))
def test_results_in_every_released_format_open_with_all_their_columns(
    kept, tmp_path, command
):
    folder = shutil.copytree(kept, tmp_path / "kept")
    expected = pd.read_csv(folder / "runs.csv").rename(columns={"method": "algorithm"})
    found = labelling.runs_table(jd.load(folder))[list(expected)]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    report = command("report", folder)
    assert report.exit_code == 0
    output = " ".join(report.stdout.split())
    assert ("release 0.5 and earlier" in output) == (kept.name < "format-3")


def test_minatar_results_from_before_the_convolution_are_not_overwritten(tmp_path):
    def stored_by(release, env):
        (folder := tmp_path / f"{release}-{env}").mkdir()
        study = jd.Study(settings={"env": env}, seeds=1)
        versions = {"versions": json.dumps({"jaxrl-div": release}), "format_version": 1}
        results = labelling.assemble(study, {"finished": np.ones(1, bool)}, versions)
        results.attrs["study"] = f"seeds = 1\nsettings = {{ env = '{env}' }}"
        results_file.save(results, study, folder)
        return folder, study

    def admit(folder, study):
        folders.destination(folder).admit(study)

    admit(*stored_by("0.2.0", "CartPole-v1"))
    admit(*stored_by("0.3.0", "Breakout-MinAtar"))
    folder, study = stored_by("0.2.0", "Breakout-MinAtar")
    with pytest.raises(jd.StudyError, match="network is 'mlp' there"):
        admit(folder, study)
    admit(folder, replace(study, settings=study.settings | {"network": "mlp"}))
