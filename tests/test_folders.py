"""Folders that grow, shards that are merged, and reports of what is there."""

import html
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gymnax
import numpy as np
import pandas as pd
import pytest
import toys
import xarray as xr
from helpers import planned
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from sweeps import (
    QUICK,
    STUDIES,
    TINY,
    assert_same,
    changed,
    computed,
    contents,
    every_learner,
    interrupted,
)

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.analysis import missing_runs
from jaxrl_div.execution import placement
from jaxrl_div.report import claims, gallery, tables
from jaxrl_div.report.findings import Claim, Finding, Publication, Verdict, holds_if
from jaxrl_div.store import collation, columns
from jaxrl_div.study_spec import files, joining

OLD_FOLDERS = Path(__file__).parent / "stored"
runs_may_be_missing = pytest.mark.filterwarnings("ignore:.*runs are missing")


@pytest.mark.slow
@every_learner
def test_more_seeds_and_labels_compute_only_the_missing_runs(
    kind, tmp_path, capsys, undisturbed, no_report
):
    study = STUDIES[kind]
    axis, (first, _) = next(iter(study.grid.items()))
    part = replace(study, grid=study.grid | {axis: [first]}, seeds=[3, 1])
    before = jd.run(part, tmp_path, device="cpu")
    assert_same(jd.run(study, tmp_path, device="cpu"), undisturbed(kind))
    assert computed(capsys) == 8

    stored = contents(tmp_path)
    again = jd.run(part, tmp_path, device="cpu")
    assert computed(capsys) == 0
    assert_same(again, before)
    assert contents(tmp_path) == stored


def test_a_folder_keeps_runs_that_a_study_leaves_out(tmp_path, undisturbed, no_report):
    one = replace(QUICK, grid=QUICK.grid | {"gamma": [0.8]}, seeds=[1, 2])
    other = replace(QUICK, grid={"gamma": [0.99], "update": ["averaging"]}, seeds=[3])
    jd.run(one, tmp_path, device="cpu")
    (tmp_path / "notes.txt").write_text("mine")
    assert jd.run(other, tmp_path, device="cpu").finished.shape == (1, 1, 1)
    with pytest.warns(jd.StudyWarning, match="7 of 12 runs are missing") as caught:
        assert jd.load(tmp_path).finished.sum() == 5
    assert "update=averaging, gamma=0.99, seeds 1-2" in str(caught[0].message)
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 5
    completed = jd.run(tmp_path / "study.toml", tmp_path, device="cpu")
    assert_same(completed, undisturbed("planning"))
    assert (tmp_path / "notes.txt").read_text() == "mine"


@runs_may_be_missing
def test_labels_that_were_never_run_leave_no_trace(tmp_path, no_report):
    def study(**bundles):
        return replace(QUICK, grid={"case": bundles}, seeds=1)

    def first_run_of(study):
        stopped = mock.patch.object(collation, "commit", side_effect=KeyboardInterrupt)
        with stopped, pytest.raises(KeyboardInterrupt):
            jd.run(study, tmp_path, shard="1/9")

    first_run_of(study(a={}, typo={"gamma": 0.1}, b={"gamma": 0.2}))
    first_run_of(study(b={"gamma": 0.3}, c={}))
    assert jd.load(tmp_path).finished.to_series().to_dict() == {
        ("a", 1): True,
        ("b", 1): True,
        ("c", 1): False,
    }
    jd.run(study(a={}), tmp_path)
    assert jd.load(tmp_path).case.values.tolist() == ["a", "b"]


@given(st.data())
def test_a_run_keeps_its_labels_in_a_joined_study(data):
    def random_study():
        def subset(pool):
            return data.draw(st.lists(st.sampled_from(pool), min_size=1, unique=True))

        names = data.draw(st.permutations(["gamma", "tolerance"]))
        grid = {name: subset([0, 0.5, 0.7, 1]) for name in names}
        return replace(QUICK, grid=grid, seeds=subset([0, 1, 2, 9]))

    def runs(study):
        return [(cell, seed) for cell in study.cells for seed in study.seed_list]

    one, other = random_study(), random_study()
    joined = joining.join(one, other)
    for study in (one, other):
        expected = [runs(joined).index(run) for run in runs(study)]  # None may be lost.
        assert joining.run_indices(study, joined).tolist() == expected

    available = runs(other)
    expected = [available.index(run) if run in available else -1 for run in runs(one)]
    assert joining.run_indices(one, other).tolist() == expected


@pytest.mark.parametrize(
    ("study", "difference"),
    [
        (changed(QUICK, max_sweeps=7), "max_sweeps is 600 there, and 7 here"),
        (changed(QUICK, problem=jd.maze("G.")), "problem is 'wall-maze' there, and a"),
        (
            replace(QUICK, grid={}),
            "the axes are ['update', 'gamma'] there, and [] here",
        ),
        (STUDIES["linear"], "kind is 'planning' there, and 'linear' here"),
        (
            replace(changed(QUICK, retrace=True), grid=QUICK.grid | {"gamma": [0.5]}),
            "retrace is false there, and true here",
        ),
    ],
)
def test_other_settings_are_refused_with_the_difference(
    study, difference, tmp_path, no_report
):
    jd.run(QUICK, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(jd.StudyError, match=re.escape(difference)):
        jd.run(study, tmp_path)
    assert contents(tmp_path) == before


def test_changed_code_is_refused_even_for_runs_that_are_all_new(tmp_path, no_report):
    (code := tmp_path / "mine.py").write_text("def loss(d):\n    return d**2\n")

    def study(*sizes):
        settings = {"env": "OneState-test", "steps": 50, "loss": f"{code}:loss"}
        return jd.Study(settings=settings, grid={"batch_size": sizes}, seeds=1)

    jd.run(study(2), folder := tmp_path / "out", schedule="accelerator")
    api.plan(study(3), folder, placement.Placement())
    code.write_text("def loss(d):\n    return d**4\n")
    with pytest.raises(jd.StudyError, match=r"(?s)earlier.*-    return d\*\*2\n\+ "):
        jd.run(study(3), folder, schedule="accelerator")


def test_a_registered_environment_is_checked_but_not_needed_to_read(
    tmp_path, monkeypatch, no_report
):
    study = jd.Study(
        kind="linear", settings={"env": "OneState-test", "features": "raw", "steps": 9}
    )
    interrupted(study, tmp_path, look=99, schedule="accelerator")
    with monkeypatch.context() as patch:
        patch.setattr(gymnax, "registered_envs", [])
        assert jd.load(tmp_path).finished.all()
    monkeypatch.setattr(toys.OneState, "observe_time", lambda *_: np.full(1, 2.0))
    with pytest.raises(jd.StudyError, match="earlier version of 'OneState-test'"):
        jd.run(study, tmp_path, schedule="accelerator")


@every_learner
@runs_may_be_missing
def test_merged_shards_equal_the_unsharded_study(
    kind, tmp_path, undisturbed, no_report
):
    shards = [tmp_path / str(index) for index in range(3)]  # numbered from 0 or from 1
    for index, shard in enumerate(shards):
        found = jd.run(STUDIES[kind], shard, shard=(index, 3), device="cpu")
        assert found.finished.sum() == 4
    before = contents(tmp_path)
    jd.merge(shards[:0:-1], merged := tmp_path / "merged")
    assert_same(jd.merge(shards[:2], merged), undisturbed(kind))
    assert contents(tmp_path).items() >= before.items()


@pytest.mark.slow
@runs_may_be_missing
@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
@pytest.mark.parametrize("in_memory_bytes", [2**28, 0], ids=["small", "large"])
def test_an_empty_shard_has_nothing_to_do_and_merges(
    schedule, in_memory_bytes, command, monkeypatch, no_report
):
    monkeypatch.setattr(columns, "IN_MEMORY_BYTES", in_memory_bytes)
    Path("s.toml").write_text(files.dumps(study := replace(TINY, seeds=1)))
    for _ in range(2):
        result = command(
            "run", "s.toml", "--out", 3, "--shard", "3/3", "--schedule", schedule
        )
        assert result.exit_code == 0, result.output
        assert "nothing to do" in result.stdout
    assert not jd.run(study, shard="3/3", schedule=schedule).finished.any()
    assert not jd.merge(["3"], "all").finished.any()
    for shard in "12":
        jd.run(study, shard, shard=f"{shard}/3", device="cpu")
    assert jd.merge([*"312"], "all").equals(jd.run(study, device="cpu"))


@pytest.mark.slow
def test_a_finished_study_keeps_its_verdicts_in_a_folder_with_gaps(
    command, monkeypatch
):
    # The published study is made small, and its claim is true of two seeds alone.
    published = replace(
        api.find_study("cmac-init"), grid=QUICK.grid, settings=QUICK.settings
    )
    Path("s.toml").write_text(files.dumps(published))
    monkeypatch.setitem(api.BUILT_IN, "cmac-init", Path("s.toml").absolute())

    def has_two_seeds(results):
        return Finding("", holds_if(results.finished.shape == (2, 2, 2)))

    publication = Publication("", [Claim("Two seeds.", "", [has_two_seeds])])
    monkeypatch.setitem(claims.PUBLICATIONS, "cmac-init", publication)
    monkeypatch.setattr(gallery, "default_figures", lambda results: [])

    def verdict(words):
        result = command(*words.split())
        assert result.exit_code == 0, result.output
        return re.search(r"Two seeds\. +(.*\S)", result.stdout)[1]

    folder = "results/cmac-init"
    assert verdict("run cmac-init --seeds 2") == "holds"
    assert verdict("run cmac-init --seeds 3 --only update=standard") == "fails"
    assert verdict("run cmac-init --seeds 2") == "holds"
    assert verdict("run cmac-init --seeds 1 --no-report") == "fails"
    assert verdict(f"report {folder}") == "holds"
    assert "judged on 8 of the folder" in Path(folder, "report.html").read_text("utf-8")

    # The seeds that a stopped command happens to have completed do not count.
    stopped = mock.patch.object(collation, "commit", side_effect=KeyboardInterrupt)
    with stopped, pytest.raises(KeyboardInterrupt):
        jd.run(replace(published, seeds=4), folder, shard="3/4")
    assert verdict(f"report {folder}") == "holds"
    assert verdict("run cmac-init --seeds 3") == "fails"
    jd.run(replace(published, grid=QUICK.grid | {"gamma": [0.5]}, seeds=1), folder)
    assert verdict("run cmac-init --seeds 2") == "holds"


def test_merge_names_missing_runs_and_refuses_another_study(command, no_report):
    Path("s.toml").write_text(files.dumps(replace(QUICK, name="s")))
    jd.run(changed(QUICK, max_sweeps=590), "other")
    jd.run("s.toml", "one", shard="1/4")
    refusal = command("merge", "one", "other", "--out", "all")
    assert refusal.exit_code == 2
    assert "max_sweeps is 600 there, and 590 here" in refusal.stderr
    assert command("merge", "one", "nowhere", "--out", "all").exit_code == 2
    assert not Path("all").exists()
    plan = command("run", "s.toml", "--shard", "2/4", "--dry-run").stdout
    assert "of which 3 to do" in plan
    assert plan.endswith("results/s.shard-2-of-4\n")
    with pytest.warns(jd.StudyWarning, match="standard, gamma=0.99, seeds 1, 3"):
        jd.merge(["one"], "all")


@every_learner
def test_a_partial_folder_has_a_report_that_says_what_is_missing(kind, command):
    study = STUDIES[kind]
    interrupted(study, "out", look=1, schedule="accelerator")
    result = command("report", "out")
    assert result.exit_code == 0, result.output
    assert "12 of 12 runs are missing" in result.stdout

    jd.run(study, "shard", shard="1/6", device="cpu")  # two cells have no run
    page = Path("shard/report.html").read_text("utf-8")
    assert "10 of 12 runs are missing" in page
    assert "nan" not in re.sub(r'src="[^"]*"', "", page)


def test_a_report_replaces_the_figures_of_the_one_before(tmp_path):
    results = jd.run(replace(QUICK, grid={}, seeds=1), tmp_path)
    figure, *_ = (tmp_path / "figures").iterdir()
    kept = {shutil.copy(figure, figure.with_stem("mine")), figure.with_stem("text")}
    figure.with_stem("text").write_text("no picture")
    api.write_report(results.assign(finished=~results.finished), tmp_path)
    assert set((tmp_path / "figures").iterdir()) == kept


def test_rates_and_plots_leave_out_missing_runs(undisturbed):
    results = undisturbed("dqn").copy(deep=True)
    results["diverged"][:] = results["finished"][:] = False
    results["diverged"][0, :, 0] = results["finished"][0, :, 0] = True
    assert jd.summary(results).diverged_rate.fillna(-1).tolist() == [1, 1, -1, -1]
    cells = jd.plot.heatmap(results, "diverged", "gamma", "capacity").images[0]
    assert cells.get_array().filled(-1).tolist() == [[1, 1], [-1, -1]]
    line = jd.plot.sensitivity(results, "diverged", "capacity").lines[0]
    np.testing.assert_array_equal(line.get_ydata(), [1, np.nan])
    pyplot.close("all")
    assert jd.compare(results, "gamma", 0.9, 0.99).pairs.tolist() == [1, 0]
    with pytest.raises(jd.StudyError, match="this run is missing"):
        jd.rerun(results, capacity=100, gamma=0.9, seed=2)


def test_claims_get_no_verdict_while_runs_are_missing():
    study = api.find_study("two-tricks")
    coords = {axis.name: axis.labels for axis in study.axes} | {"seed": range(1, 9)}
    everywhere = xr.DataArray(np.ones((3, 4, 8), bool), coords)
    finished = everywhere & ((everywhere.seed < 8) | (everywhere.agent != "vanilla"))
    names = "soft_diverged", "finished"
    numbers = dict.fromkeys(
        ["max_q", "discounted_return"], everywhere.seed * everywhere
    )
    results = xr.Dataset(dict.fromkeys(names, finished) | numbers)
    judged = claims.judge("two-tricks", results, unchanged=True)
    assert "7 of 8 seeds" in judged.caveat
    assert "7 of 7" in judged.claims[0].findings[0].measured
    assert {claim.verdict for claim in judged.claims} == {Verdict.NOT_JUDGED}
    results["finished"] &= results.agent != "both"
    assert "0 of 8 seeds" in claims.judge("two-tricks", results, unchanged=True).caveat


def test_a_folder_in_format_1_takes_another_seed(tmp_path, capsys, no_report):
    folder = shutil.copytree(OLD_FOLDERS / "format-1-planning", tmp_path / "kept")
    before = jd.load(folder)
    study = files.loads(before.attrs["study"], folder=folder)
    more = replace(study, seeds=[*study.seed_list, 99])
    after = jd.run(more, folder, schedule="accelerator")
    assert computed(capsys) == len(study.cells)
    for name, values in before.drop_vars("origin").items():
        np.testing.assert_array_equal(after[name].sel(seed=before.seed), values, name)

    counts = {int(line.split()[0]) for line in missing_runs.describe_provenance(after)}
    assert counts == {study.num_runs, len(study.cells)}
    origins = json.loads(after.origins)
    assert origins[after.origin.values.flat[0]]["versions"] == before.versions
    assert origins[after.origin.values.flat[-1]]["schedule"] == "accelerator"
    assert "differ in versions and" in tables.summarise(after).notes[-1]
    assert not missing_runs.mixed_provenance_notes(after.sel(seed=[99]))


def test_a_stored_unfinished_folder_is_finished(tmp_path, capsys, no_report):
    folder = shutil.copytree(
        OLD_FOLDERS / "format-2-unfinished-planning", tmp_path / "kept"
    )
    before = pd.read_csv(folder / "runs.csv")
    after = jd.run(folder / "study.toml", folder, device="cpu")
    assert computed(capsys) == 2
    assert after.finished.all()
    assert after.value_error[:, 0].values == pytest.approx(before.value_error, 1e-15)
    assert not (folder / "unfinished-runs").exists()


def test_a_curve_that_only_shorter_runs_have_is_padded_to_the_longest():
    grid = {
        "case": {"long": {"steps": 60}, "short": {"steps": 40, "diagnostics": "norms"}}
    }
    study = replace(STUDIES["dqn"], grid=grid, seeds=1)
    layout = planned(study).layout
    assert layout["curve_grad_norm"].shape == (40,)
    found = collation.collate_runs(study, layout, [], [], 0)
    assert found.curve_grad_norm.shape == found.curve_steps.shape == (2, 1, 60)


def test_a_byte_order_mark_and_windows_line_endings_change_no_result(
    command, awkward_labels
):
    labels = [*awkward_labels, "café"]
    grid = "".join(f"{json.dumps(label)} = {{}}\n" for label in labels)
    study = (
        'kind = "planning"\nseeds = 2\n[settings]\nproblem = "dédale.txt"\n'
        f"max_sweeps = 20\n[grid.name]\n{grid}"
    )
    for home, saved in {
        "clean": lambda text: text,
        "saved": lambda text: "\ufeff" + text.replace("\n", " \t\r\n") + "\r\n",
    }.items():
        Path(home).mkdir()
        for name, text in (("s.toml", study), ("dédale.txt", "G..\n.#.\n")):
            Path(home, name).write_bytes(saved(text).encode())
    assert (
        command("run", "saved/s.toml", "--out", "out", "--shard", "1/2").exit_code == 0
    )
    page = Path("out/report.html").read_text("utf-8")
    assert all(f"<li>name={html.escape(label)}, seed 2" in page for label in labels)
    assert {path.name for path in Path().iterdir()} == {"clean", "saved", "out"}
    with pytest.warns(jd.StudyWarning):
        assert_same(jd.load("out"), jd.run("clean/s.toml", shard="1/2"))
