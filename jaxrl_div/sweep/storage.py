"""`results.nc` and the files made from it. docs/format.md describes them."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_div.errors import StudyError
from jaxrl_div.problems.catalogue import any_id
from jaxrl_div.sweep import columns, disk, files, inputs, origins
from jaxrl_div.sweep.columns import Like
from jaxrl_div.sweep.events import SECONDS, Finished
from jaxrl_div.sweep.results import FORMAT_VERSION, axes, origin_of, runs_table, scalars
from jaxrl_div.sweep.study import Study

RESULTS, STUDY, RUNS = "results.nc", "study.toml", "runs.csv"


class Stored:
    """A folder's `results.nc`, as a source of runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with _open(folder) as results:
            self.attrs, rank = results.attrs, results["finished"].ndim
            self.finished = self.begun = results["finished"].values.ravel()
            self.layout = {
                str(name): Like(values.shape[rank:], values.dtype.str)
                for name, values in results.data_vars.items()
                if name not in ("finished", "origin") and values.dtype.kind in "biuf"
            }
        self.text = self.attrs["study"]
        self.plugins = json.loads(self.attrs.get("plugins", "[]"))
        self.study = study_of(self.attrs, folder)

    def is_of(self, study: Study) -> bool:
        """Whether writing these runs as that study's would change nothing."""
        about = study.name, study.description, study.claims, study.seed_list, study.axes
        own = self.study
        return about == (own.name, own.description, own.claims, own.seed_list, own.axes)

    def batches(self) -> Iterator[Finished]:
        made_by = [json.dumps(origin) for origin in origins.listed(self.attrs)]
        seconds = np.array([self.attrs[name] for name in SECONDS])
        each = seconds / max(self.finished.sum(), 1)
        numbers = np.arange(self.study.num_runs).reshape(self.study.shape)
        with _open(self._folder) as results:
            origin = origin_of(results).ravel()
            for slab in _slabs(numbers.shape, columns.slab_runs(self.layout)):
                runs = numbers[slab].ravel()
                outcome = {
                    name: results.variables[name][slab].values.reshape(
                        len(runs), *like.shape
                    )
                    for name, like in self.layout.items()
                }
                for number in np.unique(origin[runs][self.finished[runs]]):
                    own = origin[runs] == number
                    part = {name: values[own] for name, values in outcome.items()}
                    yield Finished(runs[own], part, made_by[number], each * own.sum())


def study_of(attrs: Mapping[str, Any], folder: Path) -> Study:
    """The study that results ran, with its files read from `folder`."""
    with any_id():
        return as_it_ran(files.loads(attrs["study"], folder=folder), attrs)


def as_it_ran(study: Study, attrs: Mapping[str, Any]) -> Study:
    """A setting that its release lacked had the value that it then stood for."""
    if attrs["format_version"] == 1:
        version = json.loads(attrs["versions"])["jaxrl-div"]
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        for since, former in study.settings_type.former_defaults.items():
            if release < since:
                study = replace(study, settings={**former, **study.settings})
    return study


def save(results: xr.Dataset, study: Study, folder: Path) -> xr.Dataset:
    """Write the results, which replace earlier ones only once they are whole.

    Returns:
        What `load` would.
    """
    inputs.save_copies(study.settings_type, study.contents, folder)
    long = [name for name in results.data_vars if name not in scalars(results)]
    later = long if _is_large(results) else []
    # The rows of missing runs then take no room.
    packing = {} if results["finished"].all() else {"zlib": True, "complevel": 1}

    def write(part: xr.Dataset, mode: Any) -> None:
        encoding = {name: dict(packing) for name in long if name in part}
        part.to_netcdf(partial, mode, engine="h5netcdf", encoding=encoding)

    with disk.replacing(folder / RESULTS) as partial:
        write(results.drop_vars(later), "w")
        for name in later:
            write(xr.Dataset({name: results.variables[name]}), "a")
            columns.release(results[name].values)
    return load(folder) if later else located(results, folder)


def located(results: xr.Dataset, folder: Path) -> xr.Dataset:
    """Marked as xarray marks what it opens. `jd.rerun` finds the inputs by that."""
    results.encoding["source"] = str(folder.absolute() / RESULTS)
    return results


def save_tables(results: xr.Dataset, folder: Path) -> None:
    disk.write_text(folder / STUDY, results.attrs["study"])
    table = runs_table(results)
    for axis in axes(results):
        table[axis] = table[axis].map(_inert)
    with disk.replacing(folder / RUNS) as partial:
        table.to_csv(partial, index=False)


def load(folder: Path) -> xr.Dataset:
    """If the curves and tables are large, they are read as far as they are used."""
    results = _open(folder)
    if _is_large(results):
        for name in scalars(results).data_vars:
            results.variables[name].load()
        return results
    with results:
        return results.load()


def check_version(found: Any, path: Path) -> None:
    if found not in range(1, FORMAT_VERSION + 1):
        raise StudyError(
            f"{path} has format version {found}, and this release reads versions 1 to "
            f"{FORMAT_VERSION}. Upgrade jaxrl-div."
        )


def _open(folder: Path) -> xr.Dataset:
    path = folder / RESULTS
    if not path.is_file():
        raise StudyError(f"{folder} is not a results folder: it has no {RESULTS}.")
    try:
        results = xr.open_dataset(path, engine="h5netcdf", cache=False)
    except (OSError, ValueError) as error:
        raise StudyError(f"{path} is damaged or not a results file: {error}") from None
    try:
        if "format_version" in results.attrs:
            check_version(results.attrs["format_version"], path)
        if not {"format_version", "study"} <= set(results.attrs):
            raise StudyError(f"{path} was not written by jaxrl-div.")
    except StudyError:
        results.close()
        raise
    return results


def _is_large(results: xr.Dataset) -> bool:
    return results.nbytes > columns.IN_MEMORY_BYTES


def _slabs(shape: tuple[int, ...], most: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cover an array in order, with at most `most` entries each."""
    depth = next(d for d in range(len(shape)) if math.prod(shape[d + 1 :]) <= most)
    step = most // math.prod(shape[depth + 1 :])
    for leading in np.ndindex(shape[:depth]):
        for first in range(0, shape[depth], step):
            yield (*leading, slice(first, first + step))


def _inert(label: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; a quote stops that."""
    is_formula = isinstance(label, str) and label.lstrip().startswith(tuple("=+-@"))
    return f"'{label}" if is_formula else label
