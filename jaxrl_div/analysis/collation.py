"""Runs from anywhere, as one set of results: gathered, judged and labelled."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from jaxrl_div.analysis.judging import judge
from jaxrl_div.errors import warn
from jaxrl_div.sweep import columns, disk, folders, joining, results, storage
from jaxrl_div.sweep.checksums import Replaced
from jaxrl_div.sweep.columns import Columns, Layout
from jaxrl_div.sweep.events import Finished
from jaxrl_div.sweep.folders import Folder, Source
from jaxrl_div.sweep.study import Study


def of_runs(
    study: Study,
    layout: Layout,
    batches: Iterable[Finished],
    plugins: Iterable[str],
    workers: int,
    scratch: Path | None = None,
) -> xr.Dataset:
    gathered = Columns(study.num_runs, results.aligned(study, layout), scratch)
    for batch in batches:
        gathered.add(batch)
    judged, attrs = judge(study, gathered)
    judged["origin"], provenance = gathered.provenance()
    about: dict[str, Any] = {"workers": workers, "plugins": json.dumps(sorted(plugins))}
    return results.assemble(study, judged, provenance | about | attrs)


def of_sources(
    study: Study,
    sources: Sequence[Source],
    workers: int = 0,
    scratch: Path | None = None,
) -> xr.Dataset:
    """The runs of `study` that they hold. Where two have a run, the first counts."""
    # A count or a verdict has no value for "unknown", so every source must have it.
    layout = {
        name: like
        for name, like in columns.widest(source.layout for source in sources).items()
        if like.shape or "f" in like.dtype or all(name in s.layout for s in sources)
    }
    batches = (
        batch._replace(runs=where[batch.runs])
        for source in sources
        for where in [joining.positions(source.study, study)]
        for batch in source.batches()
    )
    plugins = {line for source in sources for line in source.plugins}
    gathered = of_runs(study, layout, batches, plugins, workers, scratch)
    if reason := folders.outdated(sources):
        gathered.attrs["outdated"] = reason
    return gathered


def store(
    folder: Folder, study: Study, sources: Sequence[Source], workers: int = 0
) -> xr.Dataset:
    """Write the results of a claimed folder, and only then remove what they replace."""
    if [*sources] == [folder.stored] and folder.is_up_to_date(study):
        written = storage.load(folder.path)
    else:
        gathered = of_sources(study, sources, workers, folder.path)
        try:
            written = storage.save(gathered, study, folder.path)
        except disk.Held as error:
            if not set(sources) <= set(folder.sources):
                raise  # The runs of a merge would be nowhere in this folder.
            warn(
                f"{error} The new runs are safe in {folders.JOURNALS}, where jd.load "
                "finds them. Close that program, and run the study again to add them."
            )
            storage.save_tables(gathered, folder.path)
            return storage.located(gathered, folder.path)
    storage.save_tables(written, folder.path)
    folder.tidy(study, written["finished"].values.ravel())
    return written


def load(path: Path) -> xr.Dataset:
    """All the finished runs of a folder, even while a study is writing to it."""
    if not (path / folders.JOURNALS).exists():
        return storage.load(path)
    try:
        folder = Folder(path)
        if (sources := folder.shown()) == [folder.stored]:
            return storage.load(path)
        found = of_sources(folders.whole_of(sources), sources)
    except (FileNotFoundError, Replaced):  # The study has just put them in one file.
        return storage.load(path)
    return storage.located(found, path)


def part(path: Path, study: Study) -> xr.Dataset:
    """The runs of a study that has been run in a folder, which may keep others too."""
    return storage.located(of_sources(study, Folder(path).shown()), path)
