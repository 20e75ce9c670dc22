"""The functions that join the sweep engine, the analysis and the report.

Heavy libraries are imported late, so that bad input is refused before they load.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_div.errors import StudyError, unknown_name, warn
from jaxrl_div.execution import placement
from jaxrl_div.execution.placement import Placement
from jaxrl_div.learners.settings.base import to_builtin
from jaxrl_div.studies import BUILT_IN
from jaxrl_div.study_spec import files, overrides
from jaxrl_div.study_spec.study import Study

if TYPE_CHECKING:
    import xarray as xr

    from jaxrl_div.execution.plan import Plan
    from jaxrl_div.report.claims import Judged
    from jaxrl_div.report.tables import Table

PathLike = str | os.PathLike[str]
Report = tuple["Table", "Judged | None"]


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
            finish, and those that it has are not computed again.
        device: "cpu", "gpu" or "tpu". The default is JAX's.
        schedule: "cpu" is a worker process for each core, and "accelerator" one `vmap`
            for each group. The default suits the device.
        progress: Whether to show progress on standard error.
        memory: The most to use, in bytes or as text such as "8GB". On accelerators it
            is for each device.
        shard: "I/N" or (I, N), to run only the I-th of N fixed shares.
        client: A Dask client, or its scheduler's address, to run on that cluster.
        workers: How many worker processes to use, as far as they fit in memory. It
            chooses the CPU schedule. The default is one for each available core.
        fresh: Whether to move the results that `out` has into a subfolder, and start
            again.
        report: Whether to draw the figures and the page in `out`.

    Raises:
        StudyError: For bad input, before anything is compiled or written.
        MemoryError: If the memory runs out during training.
    """
    where = placement.parse(device, schedule, memory, shard, client, workers)
    study = find(study)
    if out is None:
        with _ready(study, where) as where:
            from jaxrl_div import running

            return running.in_memory(study, where, progress)

    results, _ = run_and_report(
        study, path := _path(out), where, progress, fresh=fresh, report=report
    )

    if results is None or results["finished"].size > study.num_runs:
        from jaxrl_div.store import collation

        return collation.load_study(path, study)
    return results


def run_and_report(
    study: Study,
    path: Path,
    where: Placement,
    progress: bool,
    *,
    fresh: bool = False,
    report: bool = True,
) -> tuple["xr.Dataset | None", Report | None]:
    """Run a study in a folder, and return all its results and what its page says.

    A shard of a large study gives neither. There is no page either for a shard that has
    no runs, or if `report` is false.
    """
    with _ready(study, where) as where:
        from jaxrl_div.store import folders

        with folders.offering_fresh(), folders.locked(path, fresh=fresh) as folder:
            whole = folder.admit(study)

            from jaxrl_div import running
            from jaxrl_div.report import cleanup

            planned = running.planned_for(folder, study, where)
            if fresh:
                running.afresh(folder, planned, progress)
            is_unchanged = not planned.work and folder.is_up_to_date(whole)
            results = running.in_folder(folder, whole, planned, progress)
            if report and results is not None and results["finished"].any():
                return results, write_report(results, path, (), study)
            if not is_unchanged or cleanup.predates_results(path):
                cleanup.withdraw(path)
            return results, None


def load(folder: PathLike) -> "xr.Dataset":
    """The results stored in a folder. It warns if runs are missing, and names them."""
    from jaxrl_div.store import collation

    return _said_if_partial(collation.load(_path(folder)))


def merge(folders: Iterable[PathLike], out: PathLike) -> "xr.Dataset":
    """Join the shards of a study, which stay as they are. It warns as `load` does."""
    return _said_if_partial(merge_and_report(folders, out)[0])


def merge_and_report(
    folders: Iterable[PathLike], out: PathLike
) -> tuple["xr.Dataset", Report]:
    from jaxrl_div import running
    from jaxrl_div.store.folders import locked

    if isinstance(folders, str | os.PathLike) or not (paths := [*map(_path, folders)]):
        raise StudyError(f"merge takes a list of folders, not {folders!r}.")
    with locked(_path(out)) as folder:
        results = running.merge(paths, folder)
        return results, write_report(results, folder.path)


def study(
    source: Study | PathLike,
    *,
    seeds: int | Sequence[int] | None = None,
    only: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Study:
    """A built-in study or a study file, changed as the command's options would.

    Args:
        source: A built-in study's name, the path of a study file, or a `Study`.
        seeds: In place of its own.
        only: For some axes, the label to keep or a list of them, as `--only`.
        settings: To fix for every run, over any axis, as `--set`.
    """
    tables = [to_builtin(table or {}) for table in (only, settings)]
    for name, table in zip(("only", "settings"), tables, strict=True):
        if not isinstance(table, dict):
            raise StudyError(f"{name} = {table!r}: must be a dict.")
    return overrides.override(find(source), seeds, *(table.items() for table in tables))


def find(study: Study | PathLike) -> Study:
    """The study that a name or path stands for."""
    if isinstance(study, Study):
        study = replace(study)  # afresh, in case its tables were edited in place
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


def plan(study: Study, path: Path, where: Placement, *, fresh: bool = False) -> "Plan":
    """Check everything that could refuse the study, and size it. Nothing is written."""
    from jaxrl_div import running
    from jaxrl_div.execution.executors import dask
    from jaxrl_div.store import folders

    with folders.offering_fresh():
        folder = folders.destination(path, fresh=fresh)
        folder.admit(study)
        with dask.connected(where.client) as client:
            return running.planned_for(folder, study, where._replace(client=client))


def write_report(
    results: "xr.Dataset",
    folder: Path,
    formats: Collection[str] = (),
    asked: Study | None = None,
) -> Report:
    """Draw the figures and the page, and return what `summarise` does."""
    from jaxrl_div.report import page

    report = summarise(results, folder, asked)
    page.write(results, folder, *report, formats)
    return report


def summarise(results: "xr.Dataset", folder: Path, asked: Study | None) -> Report:
    """Return the summary of a folder's results, and the claims as `claims` does."""
    from jaxrl_div.report import tables

    table, judged = tables.summarise(results), claims(results, asked, folder)
    if judged is not None and judged.part is not None:
        runs, seeds = judged.part["finished"].size, judged.part.sizes["seed"]
        note = (
            f"The claims are judged on {runs:,} of the folder's runs: a finished study "
            f"with {seeds:,} of its {results.sizes['seed']:,} seeds."
        )
        table = table._replace(notes=[*table.notes, note])
    return table, judged


def claims(
    results: "xr.Dataset", asked: Study | None = None, folder: Path | None = None
) -> "Judged | None":
    """Return the claims that the study names, judged if its settings are the published.

    They are judged on the runs of `asked` if those are finished, and otherwise on the
    seeds that are complete in `folder`.
    """
    from jaxrl_div.report.claims import judge_finished_part

    name = results.attrs["claims"]
    published = find(name) if name in BUILT_IN else None
    if published is None or published.kind != results.attrs["kind"]:
        return None
    return judge_finished_part(results, published, asked, folder)


@contextmanager
def _ready(study: Study, where: Placement) -> Iterator[Placement]:
    """With its cluster connected, or its first workers on their way."""
    from jaxrl_div.execution.executors import dask, processes

    if where.may_be_local_workers:
        processes.warm_up(study, where.memory, where.workers)
    with dask.connected(where.client) as client:
        yield where._replace(client=client)


def _path(folder: PathLike) -> Path:
    return Path(folder).expanduser().absolute()


def _said_if_partial(results: "xr.Dataset") -> "xr.Dataset":
    from jaxrl_div.analysis import missing_runs

    if lines := missing_runs.describe_missing(results):
        warn("\n  ".join(lines), callers=3)
    return results
