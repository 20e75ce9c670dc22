"""The functions that join the sweep engine, the analysis and the report.

Heavy libraries are imported late, so that bad input is refused before they load.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_div.errors import StudyError, unknown, warn
from jaxrl_div.learners.settings import plain
from jaxrl_div.studies import BUILT_IN
from jaxrl_div.sweep import files, overrides, placement
from jaxrl_div.sweep.placement import Placement
from jaxrl_div.sweep.study import Study

if TYPE_CHECKING:
    import xarray as xr

    from jaxrl_div.report.claims import Judged
    from jaxrl_div.report.tables import Table
    from jaxrl_div.sweep.plan import Plan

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

    Raises:
        StudyError: For bad input, before anything is compiled or written.
    """
    where = placement.parse(device, schedule, memory, shard, client)
    study = find(study)
    if out is None:
        with _ready(study, where) as where:
            from jaxrl_div import running

            return running.in_memory(study, where, progress)

    results, _ = run_and_report(study, path := _path(out), where, progress)

    if results is None or results["finished"].size > study.num_runs:
        from jaxrl_div.analysis import collation

        return collation.part(path, study)
    return results


def run_and_report(
    study: Study, path: Path, where: Placement, progress: bool
) -> tuple["xr.Dataset", Report] | tuple[None, None]:
    """All that the folder then holds, and what its page says; unless it is a large
    shard.
    """
    with _ready(study, where) as where:
        from jaxrl_div.sweep import folders

        with folders.claimed(path) as folder:
            whole = folder.admit(study)

            from jaxrl_div import running

            planned = running.planned_for(folder, study, where)
            results = running.in_folder(folder, whole, planned, progress)
            return (
                (None, None)
                if results is None
                else (results, write_report(results, path))
            )


def load(folder: PathLike) -> "xr.Dataset":
    """The results stored in a folder. It warns if runs are missing, and names them."""
    from jaxrl_div.analysis import collation

    return _said_if_partial(collation.load(_path(folder)))


def merge(folders: Iterable[PathLike], out: PathLike) -> "xr.Dataset":
    """Join the shards of a study, which stay as they are. It warns as `load` does."""
    return _said_if_partial(merge_and_report(folders, out)[0])


def merge_and_report(
    folders: Iterable[PathLike], out: PathLike
) -> tuple["xr.Dataset", Report]:
    from jaxrl_div import running
    from jaxrl_div.sweep.folders import claimed

    if isinstance(folders, str | os.PathLike) or not (paths := [*map(_path, folders)]):
        raise StudyError(f"merge takes a list of folders, not {folders!r}.")
    with claimed(_path(out)) as folder:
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
    tables = [plain(table or {}) for table in (only, settings)]
    for name, table in zip(("only", "settings"), tables, strict=True):
        if not isinstance(table, dict):
            raise StudyError(f"{name} = {table!r}: must be a dict.")
    return overrides.changed(find(source), seeds, *(table.items() for table in tables))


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
            raise unknown("study", str(study), BUILT_IN)
        study = files.read(path)
    if study.claims and study.claims not in BUILT_IN:
        raise unknown("set of claims", study.claims, BUILT_IN)
    return study


def plan(study: Study, path: Path, where: Placement) -> "Plan":
    """Check everything that could refuse the study, and size it. Nothing is written."""
    from jaxrl_div import running
    from jaxrl_div.sweep import cluster, folders

    folder = folders.destination(path)
    folder.admit(study)
    with cluster.connected(where.client) as client:
        return running.planned_for(folder, study, where._replace(client=client))


def write_report(
    results: "xr.Dataset", folder: Path, formats: Collection[str] = ()
) -> Report:
    """Draw the figures and the page, and return its summary and claims."""
    from jaxrl_div.report import page, tables

    report = tables.summarise(results), claims(results)
    page.write(results, folder, *report, formats)
    return report


def claims(results: "xr.Dataset") -> "Judged | None":
    """The published claims that the study names, judged if its settings are theirs."""
    from jaxrl_div.report.claims import judge

    name = results.attrs["claims"]
    published = find(name) if name in BUILT_IN else None
    if published is None or published.kind != results.attrs["kind"]:
        return None
    try:
        ran = files.loads(results.attrs["study"])
    except StudyError:  # it ran on files, or on an environment not registered here
        return judge(name, results, unchanged=False)
    return judge(name, results, unchanged=published.has_settings_of(ran))


@contextmanager
def _ready(study: Study, where: Placement) -> Iterator[Placement]:
    """With its cluster connected, or its first workers on their way."""
    from jaxrl_div.sweep import cluster, workers

    if where.may_be_local_workers:
        workers.warm_up(study, where.memory)
    with cluster.connected(where.client) as client:
        yield where._replace(client=client)


def _path(folder: PathLike) -> Path:
    return Path(folder).expanduser().absolute()


def _said_if_partial(results: "xr.Dataset") -> "xr.Dataset":
    from jaxrl_div.analysis import inventory

    if lines := inventory.missing(results):
        warn("\n  ".join(lines), callers=3)
    return results
