"""The top-level functions, which join the sweep engine, the analysis and the report.

Heavy libraries are imported late, so that bad input is refused before they load.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_div.errors import StudyError, unknown_name, warn
from jaxrl_div.execution.placement import Placement
from jaxrl_div.execution.placement import parse as parse_placement
from jaxrl_div.learners.settings.base import to_builtin
from jaxrl_div.studies import BUILT_IN
from jaxrl_div.study_spec import files, overrides
from jaxrl_div.study_spec.study import Study

if TYPE_CHECKING:
    import xarray as xr

    from jaxrl_div.execution.plan import Plan
    from jaxrl_div.report.claims import JudgedPublication
    from jaxrl_div.report.tables import Table

PathLike = str | os.PathLike[str]
# The summary, and the claims if there are any.
Report = tuple["Table", "JudgedPublication | None"]


def run(
    study: Study | PathLike,
    out: PathLike | None = None,
    *,
    device: str | None = None,
    schedule: str | None = None,
    progress: bool = True,
    memory: int | str | None = None,
    shard: str | tuple[int, int] | None = None,
    client: Any = None,
    workers: int | None = None,
    fresh: bool = False,
    report: bool = True,
) -> "xr.Dataset":
    """Run a study and return its results.

    Args:
        study: A built-in study's name, the path of a study file, or a `Study`.
        out: A folder for the results, figures and page. Runs are stored there as they
            finish, and those that it already holds are not trained again.
        device: "cpu", "gpu" or "tpu". The default is JAX's.
        schedule: With "cpu", each core has a worker process. With "accelerator", each
            group of runs that share a compilation is one `vmap`. The default suits the
            device.
        progress: Whether to show progress on standard error.
        memory: The most memory to use, in bytes or as text such as "8GB". On
            accelerators the limit applies to each device.
        shard: "I/N" or (I, N), to run only the I-th of N fixed shares.
        client: A Dask client, or its scheduler's address, to run on that cluster.
        workers: How many worker processes to use, as far as they fit in memory. It
            chooses the CPU schedule. The default is one for each available core.
        fresh: Whether to move the results in `out` to a subfolder, and start again.
        report: Whether to draw the figures and the page in `out`.

    Raises:
        StudyError: For bad input, before anything is compiled or written.
        MemoryError: If the memory runs out during training.
    """
    placement = parse_placement(
        device=device,
        schedule=schedule,
        memory=memory,
        shard=shard,
        client=client,
        workers=workers,
    )
    study = find_study(study)
    if out is None:
        with _start_workers(study, placement) as placement:
            from jaxrl_div import running

            return running.run_in_memory(study, placement, progress=progress)

    path = _absolute(out)
    results, _ = run_and_report(
        study, path, placement, progress=progress, fresh=fresh, report=report
    )
    if results is None or results["finished"].size > study.num_runs:
        from jaxrl_div.store import collation

        return collation.load_study(path, study)
    return results


def run_and_report(
    study: Study,
    path: Path,
    placement: Placement,
    *,
    progress: bool,
    fresh: bool = False,
    report: bool = True,
) -> tuple["xr.Dataset | None", Report | None]:
    """Run a study in a folder, and return all the folder's results and its report.

    Both are None for a shard of a large study. The report is also None for a shard that
    has no runs, and if `report` is false.
    """
    with _start_workers(study, placement) as placement:
        from jaxrl_div.store import folders

        with folders.offering_fresh(), folders.locked(path, fresh=fresh) as folder:
            combined_study = folder.admit(study)

            from jaxrl_div import running
            from jaxrl_div.report import cleanup

            planned = running.plan_missing_runs(folder, study, placement)
            if fresh:
                running.set_results_aside(folder, planned, progress=progress)
            is_unchanged = not planned.work and folder.is_up_to_date(combined_study)
            results = running.run_in_folder(
                folder, combined_study, planned, progress=progress
            )
            if report and results is not None and results["finished"].any():
                return results, write_report(results, path, (), study)
            if not is_unchanged or cleanup.predates_results(path):
                cleanup.withdraw(path)
            return results, None


def load(folder: PathLike) -> "xr.Dataset":
    """Return the results stored in a folder, with a warning if any runs are missing."""
    from jaxrl_div.store import collation

    return _warn_if_incomplete(collation.load(_absolute(folder)))


def merge(folders: Iterable[PathLike], out: PathLike) -> "xr.Dataset":
    """Join the shards of a study in the folder `out`, and return its results.

    The shards' folders are not changed. A warning names any runs that are missing.
    """
    return _warn_if_incomplete(merge_and_report(folders, out)[0])


def merge_and_report(
    folders: Iterable[PathLike], out: PathLike
) -> tuple["xr.Dataset", Report]:
    """Join the shards of a study in `out`, and return its results and its report."""
    from jaxrl_div import running
    from jaxrl_div.store.folders import locked

    is_one_path = isinstance(folders, str | os.PathLike)
    if is_one_path or not (paths := [_absolute(folder) for folder in folders]):
        raise StudyError(f"merge takes a list of folders, not {folders!r}.")
    with locked(_absolute(out)) as folder:
        results = running.merge(paths, folder)
        return results, write_report(results, folder.path)


def study(
    source: Study | PathLike,
    *,
    seeds: int | Sequence[int] | None = None,
    only: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Study:
    """Return a built-in study or a study file, changed as the command's options would.

    Args:
        source: A built-in study's name, the path of a study file, or a `Study`.
        seeds: A number of seeds or a list of them, in place of the study's own.
        only: For some axes, the label to keep or a list of them, as `--only`.
        settings: Values to fix for every run, even if an axis varies them, as `--set`.
    """
    tables = [to_builtin(table or {}) for table in (only, settings)]
    for name, table in zip(("only", "settings"), tables, strict=True):
        if not isinstance(table, dict):
            raise StudyError(f"{name} = {table!r}: must be a dict.")
    return overrides.override(
        find_study(source), seeds, *(table.items() for table in tables)
    )


def find_study(study: Study | PathLike) -> Study:
    """Return the checked study that a name, a path or a `Study` stands for."""
    if isinstance(study, Study):
        study = replace(study)  # Its tables may have been edited in place.
    else:
        if not isinstance(study, str | os.PathLike):
            raise StudyError(f"expected a name, a path or a jd.Study, not {study!r}.")
        is_built_in = isinstance(study, str) and study in BUILT_IN
        path = BUILT_IN[str(study)] if is_built_in else Path(study).expanduser()
        if not path.suffix and not os.path.exists(path):  # noqa: PTH110 (never raises)
            raise unknown_name("study", str(study), BUILT_IN)
        study = files.read(path)
    if study.claims and study.claims not in BUILT_IN:
        raise unknown_name("set of claims", study.claims, BUILT_IN)
    return study


def plan(
    study: Study, path: Path, placement: Placement, *, fresh: bool = False
) -> "Plan":
    """Check a study against its folder, and return its plan. Nothing is written."""
    from jaxrl_div import running
    from jaxrl_div.execution.executors import dask
    from jaxrl_div.store import folders

    with folders.offering_fresh():
        folder = folders.destination(path, fresh=fresh)
        folder.admit(study)
        with dask.connect(placement.client) as client:
            connected = placement._replace(client=client)
            return running.plan_missing_runs(folder, study, connected)


def write_report(
    results: "xr.Dataset",
    folder: Path,
    formats: Collection[str] = (),
    requested: Study | None = None,
) -> Report:
    """Draw the figures and the page in a folder, and return the report's contents."""
    from jaxrl_div.report import page

    report = summarise(results, folder, requested)
    page.write(results, folder, *report, formats)
    return report


def summarise(results: "xr.Dataset", folder: Path, requested: Study | None) -> Report:
    """Return the summary table of a folder's results, and their judged claims."""
    from jaxrl_div.report import tables

    table, judged = tables.summarise(results), judge_claims(results, requested, folder)
    if judged is not None and judged.part is not None:
        runs, seeds = judged.part["finished"].size, judged.part.sizes["seed"]
        note = (
            f"The claims are judged on {runs:,} of the folder's runs: a finished study "
            f"with {seeds:,} of its {results.sizes['seed']:,} seeds."
        )
        table = table._replace(notes=[*table.notes, note])
    return table, judged


def judge_claims(
    results: "xr.Dataset", requested: Study | None = None, folder: Path | None = None
) -> "JudgedPublication | None":
    """Return the published claims that the study names, or None if it names none.

    They are judged only if the study has the published settings. The judgement uses the
    runs of `requested` if those are finished, and otherwise the seeds that are complete
    in `folder`.
    """
    from jaxrl_div.report.claims import judge_finished_part

    name = results.attrs["claims"]
    published = find_study(name) if name in BUILT_IN else None
    if published is None or published.kind != results.attrs["kind"]:
        return None
    return judge_finished_part(results, published, requested, folder)


@contextmanager
def _start_workers(study: Study, placement: Placement) -> Iterator[Placement]:
    """Start the first local workers or connect to the cluster, before JAX loads here.

    The placement that is yielded has a Dask client in place of a scheduler's address.
    """
    from jaxrl_div.execution.executors import dask, processes

    if placement.may_use_local_workers:
        processes.warm_up(study, placement.memory, placement.workers)
    with dask.connect(placement.client) as client:
        yield placement._replace(client=client)


def _absolute(folder: PathLike) -> Path:
    return Path(folder).expanduser().absolute()


def _warn_if_incomplete(results: "xr.Dataset") -> "xr.Dataset":
    from jaxrl_div.analysis import missing_runs

    if lines := missing_runs.describe_missing(results):
        warn("\n  ".join(lines), callers=3)
    return results
