"""Runs from anywhere, as one set of results: gathered, judged and labelled."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from jaxrl_div.errors import warn
from jaxrl_div.store import columns, disk, folders, labelling, results_file
from jaxrl_div.store.checksums import Replaced
from jaxrl_div.store.columns import Columns, Layout
from jaxrl_div.store.finished import Finished
from jaxrl_div.store.folders import Folder, Source
from jaxrl_div.store.judging import judge
from jaxrl_div.study_spec import joining
from jaxrl_div.study_spec.study import Study


def collate_runs(
    study: Study,
    layout: Layout,
    batches: Iterable[Finished],
    plugins: Iterable[str],
    workers: int,
    scratch: Path | None = None,
) -> xr.Dataset:
    gathered = Columns(study.num_runs, labelling.aligned(study, layout), scratch)
    for batch in batches:
        gathered.add(batch)
    judged, attrs = judge(study, gathered)
    judged["origin"], provenance = gathered.provenance()
    about: dict[str, Any] = {"workers": workers, "plugins": json.dumps(sorted(plugins))}
    return labelling.assemble(study, judged, provenance | about | attrs)


def collate_sources(
    study: Study,
    sources: Sequence[Source],
    workers: int = 0,
    scratch: Path | None = None,
) -> xr.Dataset:
    """The runs of `study` that they hold. Where two have a run, the first counts."""
    # A count or a verdict has no value for "unknown", so every source must have it.
    layout = {
        name: like
        for name, like in columns.merge_layouts(
            source.layout for source in sources
        ).items()
        if like.shape or "f" in like.dtype or all(name in s.layout for s in sources)
    }
    batches = (
        batch._replace(runs=where[batch.runs])
        for source in sources
        for where in [joining.positions(source.study, study)]
        for batch in source.batches()
    )
    plugins = {line for source in sources for line in source.plugins}
    gathered = collate_runs(study, layout, batches, plugins, workers, scratch)
    if reason := folders.outdated(sources):
        gathered.attrs["outdated"] = reason
    return gathered


def commit(
    folder: Folder, study: Study, sources: Sequence[Source], workers: int = 0
) -> xr.Dataset:
    """Write the results of a claimed folder, and only then remove what they replace."""
    if [*sources] == [folder.stored] and folder.is_up_to_date(study):
        written = results_file.load(folder.path)
    else:
        gathered = collate_sources(study, sources, workers, folder.path)
        try:
            written = results_file.save(gathered, study, folder.path)
        except disk.Held as error:
            if not set(sources) <= set(folder.sources):
                raise  # The runs of a merge would be nowhere in this folder.
            warn(
                f"{error} The new runs are safe in {folders.JOURNALS}, where jd.load "
                "finds them. Close that program, and run the study again to add them."
            )
            results_file.save_tables(gathered, folder.path)
            return results_file.with_source(gathered, folder.path)
    results_file.save_tables(written, folder.path)
    folder.tidy(study, written["finished"].values.ravel())
    return written


def load(path: Path) -> xr.Dataset:
    """All the finished runs of a folder, even while a study is writing to it."""
    if not (path / folders.JOURNALS).exists():
        return results_file.load(path)
    try:
        folder = Folder(path)
        if (sources := folder.shown()) == [folder.stored]:
            return results_file.load(path)
        found = collate_sources(folders.combined_study(sources), sources)
    except (FileNotFoundError, Replaced):  # The study has just put them in one file.
        return results_file.load(path)
    return results_file.with_source(found, path)


def load_study(path: Path, study: Study) -> xr.Dataset:
    """The runs of a study that has been run in a folder, which may keep others too."""
    return results_file.with_source(collate_sources(study, Folder(path).shown()), path)
