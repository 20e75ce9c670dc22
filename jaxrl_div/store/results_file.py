"""`results.nc` and the files made from it. docs/format.md describes them."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrl_div.errors import StudyError, reading
from jaxrl_div.problems.catalogue import allow_unknown_ids
from jaxrl_div.store import columns, disk, migrations, netcdf, outputs, provenance
from jaxrl_div.store.checksums import CheckedFile
from jaxrl_div.store.columns import ArraySpec
from jaxrl_div.store.finished import SECONDS, FinishedBatch
from jaxrl_div.store.input_copies import save_copies
from jaxrl_div.store.labelling import (
    FORMAT_VERSION,
    axes,
    runs_table,
    scalars,
)
from jaxrl_div.store.outputs import RUNS, STUDY
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.study import Study

RESULTS = "results.nc"


class ResultsFile:
    """A folder's `results.nc`, as a source of runs.

    It only ever reads the file that it first opened, and holds no handle between reads.
    """

    def __init__(self, folder: Path) -> None:
        self._file = _find(folder)
        stored = _open(self._file)
        with closing(self._file):
            results = self._results = migrations.upgrade(stored)
            self.attrs, rank = results.attrs, results["finished"].ndim
            self.finished = self.begun = results["finished"].values.ravel()
            self.layout = {
                str(name): ArraySpec(values.shape[rank:], values.dtype.str)
                for name, values in results.data_vars.items()
                if name not in ("finished", "origin") and values.dtype.kind in "biuf"
            }
        self.text = stored.attrs["study"]  # as it was written to `study.toml`
        self.plugins = json.loads(self.attrs["plugins"])
        self.study = stored_study(stored.attrs, folder)
        self.outdated_reason = migrations.outdated_reason(self.study, self.attrs)

    def verify(self) -> None:
        """Raise a `StudyError` if any part of the file is damaged."""
        with closing(self._file):
            self._file.verify()

    def table_text(self) -> str:
        """Return `runs.csv` as it was written with these results.

        It is made from the file as it stands, whatever its format version.
        """
        with closing(self._file):
            return _table(netcdf.read(self._file)).to_csv(
                index=False, lineterminator="\n"
            )

    def is_of(self, study: Study) -> bool:
        """Return whether writing these runs as that study's would change nothing."""
        fields = "name", "description", "claims", "seed_list", "axes"
        return all(getattr(study, name) == getattr(self.study, name) for name in fields)

    def batches(self) -> Iterator[FinishedBatch]:
        """Yield the finished runs in batches that fit in memory and share an origin."""
        origins = [json.dumps(origin) for origin in provenance.from_attrs(self.attrs)]
        seconds = np.array([self.attrs[name] for name in SECONDS])
        seconds_per_run = seconds / max(self.finished.sum(), 1)
        run_indices = np.arange(self.study.num_runs).reshape(self.study.shape)
        with closing(self._file):
            results = self._results
            origin = results["origin"].values.ravel()
            for slab in _slabs(run_indices.shape, columns.slab_runs(self.layout)):
                runs = run_indices[slab].ravel()
                outcome = {
                    name: results.variables[name][slab].values.reshape(
                        len(runs), *spec.shape
                    )
                    for name, spec in self.layout.items()
                }
                for number in np.unique(origin[runs][self.finished[runs]]):
                    rows = origin[runs] == number
                    part = {name: values[rows] for name, values in outcome.items()}
                    spent = seconds_per_run * rows.sum()
                    yield FinishedBatch(runs[rows], part, origins[number], spent)


def stored_study(attrs: Mapping[str, Any], folder: Path) -> Study:
    """Return the study that results ran, with its files read from `folder`."""
    with allow_unknown_ids():
        study = files.loads(migrations.study_text(attrs), folder=folder)
        return migrations.as_it_ran(study, attrs)


def save(results: xr.Dataset, study: Study, folder: Path) -> xr.Dataset:
    """Write the results, which replace earlier ones only once they are complete.

    Returns:
        The results, as `load` would return them.
    """
    save_copies(study.settings_type, study.contents, folder)
    arrays = [name for name in results.data_vars if name not in scalars(results)]
    mapped = arrays if _is_large(results) else []
    # Compressed, the rows of missing runs take no room.
    compressed = [] if results["finished"].all() else arrays
    with disk.atomic_write(folder / RESULTS) as partial:
        netcdf.write(results, partial, compressed=compressed, mapped=mapped)
    return load(folder) if mapped else with_source(results, folder)


def with_source(results: xr.Dataset, folder: Path) -> xr.Dataset:
    """Note the results' file as xarray does, so that `jd.rerun` can find the inputs."""
    results.encoding["source"] = str(folder.absolute() / RESULTS)
    return results


def save_tables(results: xr.Dataset, folder: Path) -> None:
    """Write `study.toml` and `runs.csv`, beside any that the user has edited."""
    outputs.write_text(folder, STUDY, results.attrs["study"])
    table = _table(results)
    outputs.write(folder, RUNS, lambda path: table.to_csv(path, index=False))


def load(folder: Path) -> xr.Dataset:
    """Read the results. Large curves and tables are read as far as they are used.

    They go on giving the same numbers if the file is replaced in the meantime.
    """
    results = migrations.upgrade(_open(_find(folder)))
    if _is_large(results):
        for name in scalars(results).data_vars:
            results.variables[name].load()
        return results
    with results:
        return results.load()


def no_results(folder: Path) -> StudyError:
    """Return the error for a folder that has nothing to read."""
    if has_lost_results(folder):
        return StudyError(f"{folder / RESULTS} is missing: it was moved or deleted.")
    return StudyError(f"{folder} is not a results folder: it has no {RESULTS}.")


def has_lost_results(folder: Path) -> bool:
    """Return whether `results.nc` is gone from beside the table that was made of it."""
    return not (folder / RESULTS).exists() and has_our_table(folder)


def has_our_table(folder: Path) -> bool:
    """Return whether the folder has a `runs.csv` from any release, edited or not."""
    if not (table := folder / RUNS).is_file():
        return False
    if outputs.is_logged(folder, table):
        return True
    with reading(table), table.open("rb") as file:
        headings = set(file.readline(2**16).strip().split(b","))
    return {b"seed", b"updates", b"finished"} <= headings and (folder / STUDY).exists()


def check_version(found: Any, path: Path) -> None:
    """Raise a `StudyError` unless this release can read the format version `found`."""
    if found not in range(1, FORMAT_VERSION + 1):
        raise StudyError(
            f"{path} has format version {found}, and this release reads versions 1 to "
            f"{FORMAT_VERSION}. Upgrade jaxrl-div."
        )


def _find(folder: Path) -> CheckedFile:
    if not (folder / RESULTS).is_file():
        raise no_results(folder)
    return CheckedFile(folder / RESULTS)


def _open(file: CheckedFile) -> xr.Dataset:
    path = file.path
    try:
        results = netcdf.read(file)
        if "format_version" in results.attrs:
            check_version(results.attrs["format_version"], path)
        if not {"format_version", "study", "kind"} <= set(results.attrs):
            raise StudyError(f"{path} was not written by jaxrl-div.")
    except StudyError:
        file.close()
        raise
    return results


def _table(results: xr.Dataset) -> pd.DataFrame:
    table = runs_table(results)
    for axis in axes(results):
        table[axis] = table[axis].map(_escape_formula)
    return table


def _is_large(results: xr.Dataset) -> bool:
    return results.nbytes > columns.IN_MEMORY_BYTES


def _slabs(shape: tuple[int, ...], max_size: int) -> Iterator[tuple[Any, ...]]:
    """Yield indices that cover an array in order, `max_size` entries at most each."""
    depth = next(d for d in range(len(shape)) if math.prod(shape[d + 1 :]) <= max_size)
    step = max_size // math.prod(shape[depth + 1 :])
    for leading in np.ndindex(shape[:depth]):
        for first in range(0, shape[depth], step):
            yield (*leading, slice(first, first + step))


def _escape_formula(label: Any) -> Any:
    """Put a quote before text that a spreadsheet would otherwise run as a formula."""
    is_formula = isinstance(label, str) and label.lstrip().startswith(tuple("=+-@"))
    return f"'{label}" if is_formula else label
