"""Sentences about the runs that results lack, and about where their runs came from."""

import json
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np
import xarray as xr

from jaxrl_div.store import provenance
from jaxrl_div.store.dimensions import axis_name
from jaxrl_div.store.labelling import axes

MAX_LISTED_CELLS = 40
MAX_LISTED_RANGES = 40  # of seeds, in one cell


def describe_missing(results: xr.Dataset) -> list[str]:
    """Return a line that counts the missing runs, and then a line for each cell.

    The list is empty if no run is missing.
    """
    missing = ~results["finished"].values
    if not missing.any():
        return []
    dims, cells = axes(results), np.argwhere(missing.any(-1))
    lines = [
        f"{missing.sum():,} of {missing.size:,} runs are missing, and count in no rate:"
    ]
    for cell in cells[:MAX_LISTED_CELLS]:
        labels = [
            f"{axis_name(results, dim)}={results[dim].values[index]}"
            for dim, index in zip(dims, cell, strict=True)
        ]
        seeds = sorted(results["seed"].values[missing[*cell]].tolist())
        lines.append(", ".join([*labels, _describe_seeds(seeds)]))
    if len(cells) > MAX_LISTED_CELLS:
        lines.append(
            f"Runs are missing for {len(cells) - MAX_LISTED_CELLS:,} more combinations "
            "of settings. The result `finished` marks each run."
        )
    return lines


def describe_provenance(results: xr.Dataset) -> list[str]:
    """Return a sentence for each origin: its device, schedule and versions."""
    numbers, lines = results["origin"].values, []
    for number, origin in enumerate(provenance.from_attrs(results.attrs)):
        if count := (numbers == number).sum():
            versions = ", ".join(map(" ".join, json.loads(origin["versions"]).items()))
            lines.append(
                f"{count:,} of {numbers.size:,} runs ran on {origin['device']}, with "
                f"the {origin['schedule']} schedule. The versions were {versions}."
            )
    return lines


def mixed_provenance_notes(results: xr.Dataset) -> list[str]:
    """Return a warning if the runs did not all round alike, and otherwise nothing."""
    origins = provenance.from_attrs(results.attrs)
    used = [origins[i] for i in np.unique(results["origin"].values) if i >= 0]

    def distinct(field: str) -> set[str]:
        parts = (origin[field].split(provenance.DEVICE_SEPARATOR) for origin in used)
        return set().union(*parts)

    mixed = [field for field in provenance.FIELDS if len(distinct(field)) > 1]
    if not mixed:
        return []
    return [
        f"These runs are of mixed origin: they differ in {' and '.join(mixed)}. "
        "Rounding differs between them, so a seed need not give the same run on each."
    ]


def _describe_seeds(seeds: list[int]) -> str:
    """Return text such as "seeds 1-3, 7" for sorted seeds."""
    ranges = list(islice(_ranges(seeds), MAX_LISTED_RANGES + 1))
    if len(ranges) > MAX_LISTED_RANGES:
        ranges[-1] = f"… ({len(seeds):,} in all)"
    return f"{'seeds' if len(seeds) > 1 else 'seed'} {', '.join(ranges)}"


def _ranges(seeds: list[int]) -> Iterator[str]:
    for _, pairs in groupby(enumerate(seeds), lambda pair: pair[1] - pair[0]):
        first, *others = (seed for _, seed in pairs)
        yield f"{first}-{others[-1]}" if others else str(first)
