"""Whatever a user has put in a results folder, or changed there, is never lost."""

import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from sweeps import TINY, assert_same, changed, computed, contents

import jaxrl_div as jd
from jaxrl_div.report import gallery
from jaxrl_div.store import folders
from jaxrl_div.study_spec import files

OLD_FOLDERS = Path(__file__).parent / "stored"
MORE, OTHER = replace(TINY, seeds=3), changed(TINY, init_range=[5, 9])
FIGURE = "figures/value_error"
no_warning = pytest.mark.filterwarnings("error::jaxrl_div.errors.StudyWarning")


@pytest.fixture(scope="module", autouse=True)
def one_figure():
    """Draw only one figure, since drawing takes longer than anything else here."""
    all_figures = gallery.default_figures
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gallery, "default_figures", lambda r: all_figures(r)[:1])
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory, one_figure):
    jd.run(TINY, folder := tmp_path_factory.mktemp("original"), device="cpu")
    return folder


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def keep_open(monkeypatch, name):
    """Refuse to replace or move a file, as Windows does while a program has it open."""

    def guarded(act):
        def refuse(path, target):
            if name in (path.name, target.name):
                raise PermissionError(errno.EACCES, "Access is denied")
            return act(path, target)

        return refuse

    monkeypatch.setattr(Path, "replace", guarded(Path.replace))
    monkeypatch.setattr(Path, "rename", guarded(Path.rename))


def test_files_that_were_edited_in_place_are_kept_beside_the_new_ones(out):
    edited = {}
    for name in ("runs.csv", "study.toml", "report.html", f"{FIGURE}.png"):
        edited[out / name] = (out / name).read_bytes() + b"# mine\n"
        (out / name).write_bytes(edited[out / name])
    for study in (TINY, MORE):
        with pytest.warns(jd.StudyWarning) as caught:
            jd.run(study, out)
        for path, edited_bytes in edited.items():
            assert path.read_bytes() == edited_bytes
            assert any(
                f"is {path.stem}.new{path.suffix}" in str(w.message) for w in caught
            )
    assert len(pd.read_csv(out / "runs.new.csv")) == 6
    assert files.read(out / "study.new.toml").seeds == 3
    assert "Runs: 6." in (out / "report.new.html").read_text("utf-8")
    assert len(list(out.rglob("*.new*"))) == 4

    for path in edited:
        path.unlink()
    jd.run(MORE, out)
    assert all(path.exists() for path in edited)
    assert not list(out.rglob("*.new*"))


def test_the_users_own_figure_and_page_are_kept(out, command):
    for name in (f"{FIGURE}.pdf", "report.html"):
        (out / name).write_text("mine")
    result = command("report", "out", "--format", "pdf")
    assert (out / f"{FIGURE}.pdf").read_text() == "mine"
    assert (out / f"{FIGURE}.new.pdf").read_bytes().startswith(b"%PDF")
    assert "value_error.pdf is yours" in result.stderr
    assert result.stdout.endswith("report.new.html\n")


def test_a_report_from_before_the_log_is_kept_unless_it_is_known_unedited(out, command):
    command("report", out, "--format", "svg")
    (out / ".written").unlink()
    with (out / f"{FIGURE}.svg").open("a") as figure:
        figure.write("<!-- mine -->")
    before = contents(out)
    with pytest.warns(
        jd.StudyWarning, match="kept as value_error.old.svg, report.old.html"
    ):
        jd.run(MORE, out)
    assert (out / f"{FIGURE}.old.svg").read_bytes() == before[out / f"{FIGURE}.svg"]
    assert (out / "report.old.html").read_bytes() == before[out / "report.html"]
    assert "mine" not in (out / f"{FIGURE}.svg").read_text("utf-8")
    assert "Runs: 6." in (out / "report.html").read_text("utf-8")
    assert not list(out.rglob("*.new*"))


@pytest.mark.parametrize("name", ["format-1-planning", "format-2-planning"])
@pytest.mark.parametrize("note", [b"", b"mine\n"], ids=["unedited", "edited"])
def test_the_table_of_an_earlier_release_is_replaced_only_if_unedited(
    name, note, tmp_path, recwarn, no_report
):
    folder = shutil.copytree(OLD_FOLDERS / name, tmp_path / "kept")
    (table := folder / "runs.csv").write_bytes(before := table.read_bytes() + note)
    jd.run(replace(files.read(folder / "study.toml"), seeds=[99]), folder)
    assert (table.read_bytes() == before) == bool(note)
    assert 99 in set(
        pd.read_csv(folder / ("runs.new.csv" if note else "runs.csv")).seed
    )
    assert sum(each.category is jd.StudyWarning for each in recwarn) == bool(note)


def test_a_table_that_another_program_has_open_does_not_stop_the_report(
    out, monkeypatch
):
    keep_open(monkeypatch, "runs.csv")
    with pytest.warns(jd.StudyWarning, match=r"runs\.csv cannot be replaced.*program"):
        jd.run(MORE, out)
    assert len(pd.read_csv(out / "runs.new.csv")) == 6
    assert "Runs: 6." in (out / "report.html").read_text("utf-8")


def test_results_that_another_program_has_open_are_completed_later(
    out, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        keep_open(patch, "results.nc")
        with pytest.warns(jd.StudyWarning, match=r"results\.nc: another program"):
            found = jd.run(MORE, out)
    assert computed(capsys) == 2
    assert len(pd.read_csv(out / "runs.csv")) == 6
    assert "Runs: 6." in (out / "report.html").read_text("utf-8")
    assert_same(jd.load(out), found)
    assert_same(jd.run(MORE, out, report=False), found)
    assert computed(capsys) == 0
    assert not (out / "unfinished-runs").exists()


@pytest.mark.skipif(os.name != "posix", reason="uses flock")
def test_the_lock_of_a_dead_job_on_another_host_can_be_cleared(
    out, monkeypatch, no_report
):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", no_locks)
    (out / ".lock").write_text("12345\nanother-host\n")
    with pytest.raises(jd.StudyError, match="still running") as refusal:
        jd.run(TINY, out)
    assert f"delete {out / '.lock'}" in str(refusal.value)
    assert "--fresh" not in str(refusal.value)
    (out / ".lock").unlink()
    assert jd.run(TINY, out).finished.all()


@pytest.mark.parametrize("has_log", [True, False])
def test_the_refusal_says_that_the_results_were_deleted(has_log, out):
    (out / "results.nc").unlink()
    if not has_log:
        (out / ".written").unlink()
    with pytest.raises(
        jd.StudyError, match=r"results\.nc was moved or deleted.*--fresh"
    ):
        jd.run(TINY, out)
    with pytest.raises(jd.StudyError, match=r"results\.nc is missing"):
        jd.load(out)
    assert jd.run(TINY, out, fresh=True, report=False).finished.all()
    assert (out / "earlier-1/runs.csv").exists()


@pytest.mark.filterwarnings("ignore:.*the new one is")
def test_a_study_file_that_is_cut_short_is_reported(out, no_report):
    text = (path := out / "study.toml").read_text("utf-8")
    for cut in (text[:13], text[: text.index("[grid]")]):
        path.write_text(cut, "utf-8")
        with pytest.warns(jd.StudyWarning, match=r"study\.toml is cut short"):
            assert jd.run(TINY, out).finished.all()
    with pytest.raises(jd.StudyError, match=r"study\.toml, that file is cut short"):
        jd.run(path, out)


@no_warning
def test_fresh_moves_the_results_aside_and_leaves_other_files(out, command):
    old = jd.load(out)
    (out / "mine.toml").write_text(files.dumps(changed(TINY, retrace=True)))
    before, arguments = contents(out), ("run", "out/mine.toml", "--out", "out")
    assert "--fresh" in command(*arguments).stderr
    assert "--fresh" in command(*arguments, "--dry-run").stderr
    assert "move to out/earlier-1" in command(*arguments, "--fresh", "--dry-run").stdout
    assert command(*arguments, "--fresh", "--memory", "1kB").exit_code == 2
    assert contents(out) == before

    for number in (1, 2):
        result = command(*arguments, "--fresh", "--no-report")
        assert f"now in out/earlier-{number}" in result.stderr
        assert "4/4 runs" in result.stderr
    assert "retrace = true" in jd.load(out).study
    assert jd.load(out / "earlier-1").identical(old)
    assert (out / "mine.toml").exists()
    for path in before.keys() - {out / "mine.toml"}:
        assert (out / "earlier-1" / path.relative_to(out)).read_bytes() == before[path]


@no_warning
@pytest.mark.slow
def test_fresh_runs_the_folders_own_study_file_with_its_inputs(tmp_path, no_report):
    old = jd.run(changed(TINY, problem=jd.maze("G..\n.#.")), tmp_path)
    path = tmp_path / "study.toml"
    path.write_text(path.read_text().replace("max_sweeps = 600", "max_sweeps = 3"))
    assert jd.run(path, tmp_path, fresh=True).updates.max() == 3
    assert jd.run(path, tmp_path).updates.max() == 3
    assert folders.Folder(tmp_path / "earlier-1").stored.study.num_runs == 4
    assert_same(jd.load(tmp_path / "earlier-1"), old)


def test_fresh_replaces_damaged_results(out, no_report):
    (out / "results.nc").write_text("damaged")
    assert jd.run(TINY, out, fresh=True).finished.all()
    assert (out / "earlier-1/results.nc").read_text() == "damaged"


@pytest.mark.parametrize("name", ["results.nc", "runs.csv", "study.toml"])
def test_fresh_moves_nothing_in_a_folder_that_is_not_ours(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(jd.StudyError, match="did not write") as refusal:
        jd.run(TINY, tmp_path, fresh=True)
    assert "--fresh" not in str(refusal.value)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_fresh_moves_nothing_while_a_study_runs_or_a_file_is_open(out, monkeypatch):
    before = contents(out)
    with folders.locked(out), pytest.raises(jd.StudyError, match="still running"):
        jd.run(OTHER, out, fresh=True)
    keep_open(monkeypatch, "results.nc")
    with pytest.raises(jd.StudyError, match="Nothing was moved"):
        jd.run(OTHER, out, fresh=True)
    assert contents(out) == before
    assert not (out / "earlier-1").exists()


@no_warning
def test_without_a_report_the_summary_is_printed_and_no_stale_page_stays(out, command):
    before = contents(out)
    jd.run(TINY, out, report=False)
    assert contents(out) == before, "the report still shows these results"

    (out / "figures/mine.png").write_text("mine")
    result = command(
        "run", "out/study.toml", "--out", "out", "--seeds", 3, "--no-report"
    )
    assert "0.99" in result.stdout
    assert result.stdout.endswith("Results: out\n")
    assert len(pd.read_csv(out / "runs.csv")) == 6
    left = {path.name for path in contents(out)}
    assert left == {"results.nc", "runs.csv", "study.toml", ".written", "mine.png"}


def test_without_a_report_an_edited_page_is_said_to_be_out_of_date(out):
    (out / "report.html").write_text("mine")
    with pytest.warns(jd.StudyWarning, match="does not show the latest results"):
        jd.run(MORE, out, report=False)
    assert (out / "report.html").read_text() == "mine"
