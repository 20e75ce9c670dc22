"""Training one stored DQN run again, to look inside it."""

import json
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxrl_div.analysis.cells import select_labels
from jaxrl_div.analysis.snapshot import Snapshot
from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.execution import engine, fingerprints, plan
from jaxrl_div.execution.executors import processes
from jaxrl_div.execution.placement import Placement
from jaxrl_div.learners import recording
from jaxrl_div.learners.dqn import tracing
from jaxrl_div.learners.settings.base import to_builtin
from jaxrl_div.learners.value_range import Range
from jaxrl_div.store import collation, dimensions, provenance, results_file
from jaxrl_div.store.finished import FinishedBatch
from jaxrl_div.study_spec.study import Study

# The moments that `until` can name, each with the result that finds it.
MOMENTS = {
    "end": "steps",
    "diverged": "first_diverged",
    "crossing": "first_crossing",
    "finite": "nonfinite",
}


def rerun(
    results: xr.Dataset | str | os.PathLike[str],
    /,
    *,
    until: int | str = "end",
    study: Study | None = None,
    **labels: Any,
) -> Snapshot:
    """Train one `dqn` run again, and return its weights, replay buffer and traces.

    This imports and runs the study's plug-ins. It warns if the run differs from its
    stored curve.

    Args:
        results: Results, or their folder. They may be narrowed with `sel`.
        until: A number of steps; "diverged", the first check that the run failed;
            "crossing", the first update that saw Q past the published bound;
            "finite", the last state with finite values; or "end".
        study: The study that ran. It is needed only if it held Python objects as
            plug-ins, or if it had inputs and was run with no folder.
        **labels: A label for each axis that still has several, and `seed`.
    """
    if not isinstance(results, xr.Dataset):
        results = collation.load(Path(results).expanduser())
    if (kind := results.attrs["kind"]) != "dqn":
        raise StudyError(
            f"rerun is for dqn, and these results are of {kind}. If a learner stores "
            "its weights, they are in the result `weights`."
        )
    run = _one_run(results, labels)
    one_run_study = _one_run_study(run, results, study)
    stop, fallback = _stopping_step(run, one_run_study.cells[0], until)
    snapshot = _train_again(run, one_run_study, stop)
    if fallback and not _is_finite(snapshot):
        snapshot = _train_again(run, one_run_study, fallback)
    if not snapshot.matches:
        warnings.warn(snapshot.note, stacklevel=2)
    return snapshot


def _one_run(results: xr.Dataset, labels: dict[str, Any]) -> xr.Dataset:
    run = select_labels(results, labels)
    for axis in run["finished"].dims:
        if run.sizes[axis] > 1:
            raise StudyError(
                f"rerun takes one run, and {axis} has {run.sizes[axis]} labels. Choose "
                f"one, as in {axis}={run[axis].values.tolist()[0]!r}."
            )
    if not run["finished"].all():
        raise StudyError("this run is missing from the results.")
    return run.squeeze(run["finished"].dims)


def _one_run_study(run: xr.Dataset, results: xr.Dataset, given: Study | None) -> Study:
    """Return a study with only that run, made from `given` or else the stored study."""
    if given is None:
        folder = Path(results.encoding.get("source", "")).parent
        try:
            given = results_file.stored_study(results.attrs, folder)
        except StudyError as error:
            raise StudyError(f"{error} Pass the study that ran, as study=.") from None
    settings, dims = dict(given.settings), dimensions.dimension_names(run)
    for axis in given.axes:
        dim = dims.get(axis.name)
        label = run[dim].item() if dim in run.coords else None
        if label not in axis.labels:
            raise StudyError(
                f"the study and the results disagree on the axis {axis.name!r}."
            )
        bundle = axis.bundles[axis.labels.index(label)]
        settings = given.settings_type.overlay(settings, bundle)
    return replace(given, settings=settings, grid={}, seeds=[run["seed"].item()])


def _stopping_step(
    run: xr.Dataset, settings: Any, until: Any
) -> tuple[int, int | None]:
    """Return the step to stop at, and any earlier one to use if it is not finite."""
    steps, until = run["steps"].item(), to_builtin(until)
    if isinstance(until, int | float) and not isinstance(until, bool):
        if until % 1 or not 1 <= until <= steps:
            raise StudyError(
                f"until = {until}: must be a whole number from 1 to {steps}, the steps "
                "of this run."
            )
        return int(until), None
    if not isinstance(until, str) or until not in MOMENTS:
        raise unknown_name("moment", until, MOMENTS)
    if MOMENTS[until] not in run:
        raise StudyError(
            f"these results did not record {MOMENTS[until]}. Give `until` as a step."
        )
    if until == "diverged":
        if not run["ever_diverged"]:
            raise StudyError("this run never diverged.")
        return run["first_diverged"].item(), None
    if until == "crossing":
        if np.isnan(crossing := run["first_crossing"].item()):
            raise StudyError("this run never crossed the bound.")
        return int(crossing), None
    if until == "finite" and run["nonfinite"]:
        every = settings.update_every
        last = settings.first_update + (run["updates"].item() - 1) * every
        return last, max(last - every, 1)
    return steps, None


def _is_finite(snapshot: Snapshot) -> bool:
    values = [*jax.tree.leaves(snapshot.params), snapshot.q_values()]
    return all(np.isfinite(array).all() for array in values)


def _train_again(run: xr.Dataset, study: Study, stop: int) -> Snapshot:
    """Train the study's one run up to the step `stop`, where the stored run ran."""
    origin = provenance.from_attrs(run.attrs)[int(run["origin"])]
    if origin["schedule"] == "cpu":
        processes.warm_up(study, None)
    device = "cpu" if origin["device"].startswith("cpu") else None
    placement = Placement(device, origin["schedule"])
    planned = plan.make(study, placement, learner=tracing.learner(stop))
    events = engine.run(planned, show_progress=False)
    [finished] = [event for event in events if isinstance(event, FinishedBatch)]
    [group] = planned.groups
    structure = group.structure
    hypers, outcome = jax.tree.map(lambda x: x[0], (group.hypers, finished.outcome))
    state = tracing.final_state(structure, hypers, outcome)

    steps = int(state.steps)
    traced = {name: outcome[name][:steps] for name in tracing.TRACED}
    traced["max_q"] = np.maximum(-traced["q_min"], traced["q_max"])
    updates = np.arange(hypers.update.first_step, steps, hypers.update.every)
    trace = xr.Dataset(
        {name: ("update", values[updates]) for name, values in traced.items()},
        {"update": np.arange(len(updates)), "step": ("update", updates + 1)},
    )
    agreed, compared = _agreement(run, hypers, traced, stop)
    note = f"It equals the stored curve at all {compared:,} points so far."
    digests = json.loads(run.attrs["plugins"])
    changed = " and ".join(
        repr(name)
        for name in fingerprints.changed_names(digests, planned.fingerprints)
        if name in fingerprints.group_by_name(digests)  # Only a stored digest can tell.
    )
    if changed:
        note = f"The plug-in {changed} has changed, so this is not the stored run."
    elif agreed < compared:
        note = (
            f"The rerun differs from the stored curve from point {agreed + 1:,} of "
            f"{compared:,} on, so it is another run of the same settings. "
            + _explain_difference(origin, json.loads(finished.origin))
        )
    return Snapshot(
        steps=steps,
        matches=agreed == compared and not changed,
        note=note,
        trace=trace,
        bound=run["bound"].item(),
        value_range=Range(run["value_low"].item(), run["value_high"].item()),
        structure=structure,
        _hypers=hypers,
        _state=state,
    )


def _agreement(
    run: xr.Dataset, hypers: Any, traced: dict[str, np.ndarray], stop: int
) -> tuple[int, int]:
    """Return how many points of the curve agree, and how many end by step `stop`."""
    ends = run["curve_steps"].values
    count = int(((ends > 0) & (ends <= stop)).sum())
    steps = np.arange(len(traced["episode"]))
    point = np.asarray(recording.bin_index(hypers.episodic, steps, traced["episode"]))
    finite = np.isfinite(traced["q_min"]) & np.isfinite(traced["q_max"])
    sizes = np.full(hypers.episodic.curve_points, np.nan, np.float32)
    np.fmax.at(sizes, point[finite], traced["max_q"][finite])
    stored = run["curve_max_q"].values[:count]
    same = np.isclose(sizes[:count], stored, rtol=1e-6, atol=0, equal_nan=True)
    same &= np.searchsorted(point, np.arange(count), "right") == ends[:count]
    return (count if same.all() else int(same.argmin())), count


def _explain_difference(then: dict[str, str], now: dict[str, str]) -> str:
    """Return the likeliest cause of a difference, from the origins of the two runs."""
    for key in ("device", "versions", "xla_flags"):
        if then[key] != now[key]:
            return f"It ran with {key} {then[key]}, and now with {now[key]}."
    if now["schedule"] != "cpu":
        return "The accelerator schedule rounds one run differently from a batch."
    return "Its device and versions are the same: check the study and its inputs."
