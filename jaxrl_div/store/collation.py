"""Gathering finished runs from any sources into one set of judged, labelled results."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_div.errors import warn
from jaxrl_div.store import columns, disk, folders, labelling, migrations, results_file
from jaxrl_div.store.checksums import FileReplaced
from jaxrl_div.store.columns import Columns, Layout
from jaxrl_div.store.finished import FinishedBatch
from jaxrl_div.store.folders import Folder, Source
from jaxrl_div.store.judging import judge
from jaxrl_div.study_spec import joining
from jaxrl_div.study_spec.study import Study


def collate_runs(
    study: Study,
    layout: Layout,
    batches: Iterable[FinishedBatch],
    plugins: Iterable[str],
    workers: int,
    scratch: Path | None = None,
) -> xr.Dataset:
    """Gather batches of finished runs, judge them, and label them as the study's.

    Args:
        study: The study that the runs belong to.
        layout: The shape and type of each measurement of one run.
        batches: The runs, in any order. A run that never comes is marked as missing.
        plugins: The fingerprints of the user's code.
        workers: The number of worker processes that made the runs.
        scratch: A folder for curves that are too large to keep in memory.
    """
    gathered = Columns(study.num_runs, labelling.align_layout(study, layout), scratch)
    for batch in batches:
        gathered.add(batch)
    # Runs on mazes also get an attribute with the mazes, so that they can be drawn.
    results, maze_attrs = judge(study, gathered)
    results["origin"], provenance = gathered.provenance()
    attrs: dict[str, Any] = {"workers": workers, "plugins": json.dumps(sorted(plugins))}
    return labelling.assemble(study, results, provenance | attrs | maze_attrs)


def collate_sources(
    study: Study,
    sources: Sequence[Source],
    workers: int = 0,
    scratch: Path | None = None,
) -> xr.Dataset:
    """Gather a study's runs from the sources. If two have a run, the first counts."""
    layout = {
        name: spec
        for name, spec in columns.merge_layouts(s.layout for s in sources).items()
        if _can_be_padded(spec) or all(name in source.layout for source in sources)
    }
    batches = (batch for source in sources for batch in _batches_in(study, source))
    plugins = {line for source in sources for line in source.plugins}
    gathered = collate_runs(study, layout, batches, plugins, workers, scratch)
    if reason := folders.outdated_reason(sources):
        gathered.attrs["outdated"] = reason
    return migrations.upgrade(gathered)


def _can_be_padded(spec: columns.ArraySpec) -> bool:
    """Return whether a run may lack this result. A count or a verdict has no NaN."""
    return bool(spec.shape) or np.dtype(spec.dtype).kind == "f"


def _batches_in(study: Study, source: Source) -> Iterator[FinishedBatch]:
    """Yield a source's batches, with their runs numbered as `study` numbers them."""
    indices = joining.run_indices(source.study, study)
    for batch in source.batches():
        yield batch._replace(runs=indices[batch.runs])


def commit(
    folder: Folder, study: Study, sources: Sequence[Source], workers: int = 0
) -> xr.Dataset:
    """Write the results of a locked folder, and only then remove what they replace."""
    # If the folder's `results.nc` is the only source, there may be nothing to add.
    if [*sources] == [folder.stored] and folder.is_up_to_date(study):
        written = results_file.load(folder.path)
    else:
        gathered = collate_sources(study, sources, workers, folder.path)
        try:
            written = results_file.save(gathered, study, folder.path)
        except disk.FileInUse as error:
            if not set(sources) <= set(folder.sources):
                raise  # Merged runs of other folders are in no journal of this one.
            warn(
                f"{error} The new runs are safe in {folders.JOURNALS}, where jd.load "
                "finds them. Close that program, and run the study again to add them."
            )
            results_file.save_tables(gathered, folder.path)
            return results_file.with_source(gathered, folder.path)
    results_file.save_tables(written, folder.path)
    folder.remove_journals(study, written["finished"].values.ravel())
    return written


def load(path: Path) -> xr.Dataset:
    """Return all the finished runs of a folder, even while a study is writing to it."""
    if not (path / folders.JOURNALS).exists():
        return results_file.load(path)
    try:
        folder = Folder(path)
        if (sources := folder.sources_to_read()) == [folder.stored]:
            return results_file.load(path)
        gathered = collate_sources(folders.combined_study(sources), sources)
    except (
        FileNotFoundError,
        FileReplaced,
    ):  # The study has just put them in one file.
        return results_file.load(path)
    return results_file.with_source(gathered, path)


def load_study(path: Path, study: Study) -> xr.Dataset:
    """Return the runs of one study from a folder, which may keep others too."""
    return results_file.with_source(
        collate_sources(study, Folder(path).sources_to_read()), path
    )
