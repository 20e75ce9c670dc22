"""A learner needs nothing but its registration to reach a report."""

import html
import subprocess
import sys
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.analysis.declared import finished_runs
from jaxrl_div.learners.deep.metrics import ON_REQUEST
from jaxrl_div.learners.metrics import Metric, Verdict
from jaxrl_div.learners.protocol import Learner, Status, Tuning
from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.learners.spec import LearnerSpec
from jaxrl_div.report import gallery


class HalvingSettings(Settings):
    """A toy learner, which halves seed + 1e-10 until it is under `floor`."""

    floor: float
    patience: int = 8


class State(NamedTuple):
    remainder: jax.Array
    halvings: jax.Array


def status(structure, floor, state):
    done = state.remainder < floor
    return Status(done=done, fraction=done.astype(float), updates=state.halvings)


def step(structure, floor, state, noise):
    active = state.remainder >= floor
    remainder = jnp.where(active, state.remainder / 2, state.remainder)
    return State(remainder, state.halvings + active), ()


def load():
    return Learner(
        group_key=lambda settings: None,
        configure=lambda runs: (None, np.array([run.floor for run in runs])),
        tuning=lambda structure: Tuning(
            cpu_width=4, cpu_block=3, accelerator_block=5, fuse_loop=True
        ),
        init=lambda structure, floor, seed: State(seed + 1e-10, jnp.int32(0)),
        draw=lambda structure, floor, state, t: t,
        step=step,
        status=status,
        init_record=lambda structure, floor: (),
        record=lambda structure, floor, record, block: (),
        outcome=lambda structure, floor, state, record: state._asdict(),
        x64=True,
    )


def judge(settings, measured):
    patience = np.array([run.patience for run in settings])
    return {"slow": measured["halvings"] > patience}


HALVING = LearnerSpec(
    settings=HalvingSettings,
    load=load,
    example={"floor": 0.01},
    metrics=(
        Verdict("slow", "too slow", note="A run is too slow if it outlasts patience."),
        Metric("halvings", "number of halvings"),
    ),
    judge=judge,
)


@pytest.fixture(autouse=True)
def register_the_toy(monkeypatch):
    monkeypatch.setitem(LEARNERS, "halving", HALVING)


def figure_names(folder):
    return {path.stem for path in (folder / "figures").iterdir()}


@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
def test_a_toy_learner_reports_its_own_metric_and_verdict(schedule, tmp_path):
    study = jd.Study(kind="halving", grid={"floor": [1.0, 0.01]}, seeds=[1, 5, 1000])
    results = jd.run(study, tmp_path, device="cpu", schedule=schedule)
    halvings = np.array([[1, 3, 10], [7, 9, 17]])
    np.testing.assert_array_equal(results.halvings, halvings)
    np.testing.assert_array_equal(
        results.remainder, (results.seed.values + 1e-10) / 2**halvings
    )
    assert not jax.config.jax_enable_x64

    summary = jd.summary(jd.load(tmp_path))
    assert summary.halvings.tolist() == [3, 9]
    assert summary.slow_rate.tolist() == [1 / 3, 2 / 3]

    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<th>number of halvings</th>" in page
    assert "<th>too slow</th>" in page
    assert "<td>2/3 <small>[21–94%]" in page
    assert "A run is too slow if it outlasts patience." in page
    assert "Updates:" not in page
    assert figure_names(tmp_path) == {"halvings", "slow"}


def test_a_curve_needs_no_result_for_its_time(monkeypatch, tmp_path):
    def outcome(structure, floor, state, record):
        curve = state.halvings * jnp.arange(4.0)
        return state._asdict() | {"curve_halvings": curve}

    with_curve = replace(HALVING, load=lambda: replace(load(), outcome=outcome))
    monkeypatch.setitem(LEARNERS, "halving", with_curve)
    study = jd.Study(kind="halving", settings={"floor": 1.0}, seeds=[1, 5, 1000])
    results = jd.run(study, tmp_path, device="cpu", schedule="accelerator")
    assert figure_names(tmp_path) == {"curves_halvings", "slow"}
    ax = Figure().add_subplot()
    [median] = jd.plot.curves(results, ax=ax).lines
    assert median.get_xydata().tolist() == [[1, 0], [2, 3], [3, 6], [4, 9]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*LEARNERS, "halving"])
def test_every_learner_reports_what_it_declares(kind, tmp_path):
    spec = LEARNERS[kind]
    study = jd.Study(kind=kind, settings=spec.example, seeds=2)
    results = jd.run(study, device="cpu", schedule="accelerator")
    table, _ = api.write_report(results, tmp_path)
    page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
    summary, figures = jd.summary(results), figure_names(tmp_path)
    runs = finished_runs(results)
    captions = {c.stem: c.caption for c in gallery.default_figures(results)}

    assert any(isinstance(metric, Verdict) for metric in spec.metrics)
    assert table.headings
    assert figures == set(captions) != set()
    for metric in spec.metrics:
        name, column = metric.name, metric.table_column
        is_measured = name in results or metric.derive is not None
        if isinstance(metric, Verdict):
            assert is_measured, f"the verdict {name} is never given"
            assert name in summary
        if is_measured and metric.summary:
            assert name in summary
        is_shown = column and column.shown(runs) and not column.hide_zero
        if is_measured and is_shown and summary[name].notna().all():
            assert f"<th>{column.heading}</th>" in page
            assert metric.note in page
        curve = results.get(f"curve_{name}", np.nan)
        if {"curve", "auto"} & set(metric.figures) and np.isfinite(curve).any():
            assert metric.label in captions[f"curves_{name}"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", LEARNERS)
def test_every_declared_metric_is_a_result_that_some_run_has(kind):
    spec = LEARNERS[kind]
    settings = dict(spec.example)
    if "diagnostics" in spec.settings.model_fields:
        everything = {"problem": "baird", "diagnostics": "all"}
        settings = spec.settings.overlay(settings, everything)
    study = jd.Study(kind=kind, settings=settings, seeds=1)
    results = jd.run(study, device="cpu", schedule="accelerator")
    measured = {str(name).removeprefix("curve_") for name in results}
    if "diagnostics" in settings:  # A diagnostic that nothing computes is left as NaN.
        measured -= {
            metric.name for metric in ON_REQUEST if results[metric.name].isnull()
        }
    needed = {name for m in spec.metrics for name in m.inputs or [m.name]}
    assert needed - measured == set(), "these are declared, but never computed"


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (Metric("halvings", "again"), "more than once"),
        (Metric("remainder", "remainder", summary=("iqm",)), "needs a median"),
        (Verdict("stuck", "stuck", among="judged"), "share of 'judged'"),
    ],
)
def test_a_faulty_declaration_is_refused_before_training(metric, message):
    with pytest.raises(ValueError, match=message):
        replace(HALVING, metrics=(*HALVING.metrics, metric))


def test_the_registry_loads_no_heavy_library():
    code = "import sys, jaxrl_div.learners.registry; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "jaxrl_div.learners.dqn.results" in loaded
    assert not loaded & {"jax", "xarray", "pandas", "scipy", "matplotlib"}
