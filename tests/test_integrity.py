"""Reading `results.nc` gives the numbers that were written, or says why it cannot."""

import copy
import os
import pickle
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sweeps import TINY, assert_same, changed, contents

import jaxrl_div as jd
from jaxrl_div.store import columns

pytestmark = pytest.mark.usefixtures("no_report")
OTHER = changed(TINY, init_range=[5, 9])
posix = pytest.mark.skipif(os.name != "posix", reason="replaces a file that is open")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A folder with text labels, and its results."""
    study = replace(TINY, grid={"update": ["standard", "averaging"]})
    folder = tmp_path_factory.mktemp("original")
    return study, folder, jd.run(study, folder, device="cpu", report=False)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original[1], tmp_path / "out")


@pytest.fixture
def large(monkeypatch):
    """Treat any results as too large for memory, so that curves are read lazily."""
    monkeypatch.setattr(columns, "IN_MEMORY_BYTES", 0)


@posix
@pytest.mark.slow
def test_new_results_are_read_while_the_user_has_the_old_file_open(folder):
    with xr.open_dataset(folder / "results.nc"):
        shutil.rmtree(folder)
        expected = jd.run(OTHER, folder, device="cpu")
        assert_same(jd.load(folder), expected)
        jd.run(replace(OTHER, seeds=[3]), folder, device="cpu")
        assert_same(jd.load(folder).sel(seed=[1, 2]), expected)


@posix
def test_large_results_keep_their_own_numbers_when_the_folder_grows(
    original, folder, large
):
    study, _, expected = original
    loaded = jd.load(folder)
    assert loaded.encoding["source"] == str(folder / "results.nc")
    early = pickle.dumps(loaded)
    assert len(early) < expected.nbytes / 2
    assert_same(pickle.loads(early), expected)

    assert jd.run(replace(study, seeds=[9, 1, 2]), folder).sizes["seed"] == 3
    assert len(pd.read_csv(folder / "runs.csv")) == 6
    assert not loaded.curve_change.variable._in_memory
    for same in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded))):
        assert_same(same, expected)
        picked = {"seed": [1, 0], "time": slice(None, None, -7)}
        assert_same(same.isel(picked), expected.isel(picked))
    with pytest.raises(jd.StudyError, match="has been replaced"):
        pickle.loads(early).load()


@pytest.mark.parametrize("has_checksums", [True, False])
def test_large_results_refuse_a_file_that_is_copied_over_theirs(
    has_checksums, original, folder, large
):
    expected = original[2]
    if not has_checksums:
        expected.to_netcdf(folder / "results.nc")
    with jd.load(folder) as loaded:
        pass
    assert_same(loaded, expected)  # which opens the file again
    expected.isel(seed=[1]).to_netcdf(folder / "other.nc")
    shutil.copy(folder / "other.nc", folder / "results.nc")
    with pytest.raises(jd.StudyError, match=r"written into it|replaced"):
        loaded.load()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_damage_anywhere_is_refused(original, folder):
    path = folder / "results.nc"
    intact = path.read_bytes()
    flips = [*random.Random(0).sample(range(len(intact)), 25), *range(-30, 0, 3), 8, 40]
    faults = [(place % len(intact), bytes([intact[place] ^ 1])) for place in flips]
    starts = [*range(0, len(intact), 4096), len(intact) - 4096]
    faults += [(start, bytes(len(intact[start : start + 4096]))) for start in starts]
    for start, wrong in faults:
        damaged = intact[:start] + wrong + intact[start + len(wrong) :]
        path.write_bytes(damaged)
        if damaged != intact:
            with pytest.raises(jd.StudyError, match=r"results\.nc is damaged"):
                jd.load(folder)
    for length in (0, 20, len(intact) // 2, len(intact) - 1):
        path.write_bytes(intact[:length])
        with pytest.raises(jd.StudyError, match=r"results\.nc is damaged"):
            jd.load(folder)


def test_damage_to_a_large_curve_shows_when_it_is_read_and_before_training(
    original, folder, large, monkeypatch
):
    monkeypatch.setattr("jaxrl_div.store.checksums.BLOCK_BYTES", 512)
    study = replace(original[0], seeds=3)
    shutil.rmtree(folder)
    jd.run(original[0], folder)
    with h5py.File(path := folder / "results.nc") as opened:
        assert all(
            opened[name].fletcher32 for name in ("seed", "finished", "curve_change")
        )
        chunk = opened["curve_change"].id.get_chunk_info(0)
    with path.open("rb+") as file:
        file.seek(chunk.byte_offset + chunk.size // 2)
        file.write(b"wrong")
    loaded, before = jd.load(folder), contents(folder)
    with pytest.raises(jd.StudyError, match="is damaged"):
        loaded.curve_change.load()
    with pytest.raises(jd.StudyError, match=r"is damaged.*--fresh"):
        jd.run(study, folder)
    assert contents(folder) == before


@pytest.mark.slow
def test_a_process_that_has_read_damaged_results_exits_cleanly(folder):
    code = """
import gc, pathlib, sys, jaxrl_div as jd
path, errors = pathlib.Path(sys.argv[1], "results.nc"), []
intact = path.read_bytes()
for start in range(1000, len(intact), 2**16):
    path.write_bytes(intact[:start] + b"wrong" + intact[start + 5 :])
    try:
        jd.load(path.parent)
    except jd.StudyError as error:
        errors.append(error)
assert errors
gc.freeze()  # As in the command, cycles are not collected at exit.
"""
    done = subprocess.run([sys.executable, "-c", code, folder], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_damage_to_a_file_without_checksums_raises_a_study_error(tmp_path):
    folder = shutil.copytree(
        Path(__file__).parent / "stored/format-2-dqn", tmp_path / "a"
    )
    intact = (folder / "results.nc").read_bytes()
    (folder / "results.nc").write_bytes(
        intact.replace(b"OHDR", b"XHDR").replace(b"XHDR", b"OHDR", 3)
    )
    with pytest.raises(jd.StudyError, match="is damaged"):
        jd.load(folder)


@posix
def test_a_file_that_another_process_has_locked_is_read(original, folder):
    code = (
        "import h5py, sys; f = h5py.File(sys.argv[1], 'r+'); print(flush=True); input()"
    )
    arguments = [sys.executable, "-c", code, folder / "results.nc"]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        try:
            assert other.stdout.readline() == b"\n"
            assert_same(jd.load(folder), original[2])
        finally:
            other.communicate(b"\n")


def test_a_permission_error_is_not_reported_as_damage(folder, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", path)

    monkeypatch.setattr("jaxrl_div.store.checksums.io.FileIO", refuse)
    with pytest.raises(jd.StudyError, match=r"cannot read .*Another program"):
        jd.load(folder)


def test_an_array_of_python_objects_is_refused_by_name(tmp_path):
    np.savez(tmp_path / "a.npz", P=np.ones((1, 1, 1)), R=np.array([[None]]))
    with pytest.raises(jd.StudyError, match=r"a\.npz: the array 'R' holds Python obj"):
        jd.problem(tmp_path / "a.npz")
