"""What results lack, and how their runs differ in origin, in words."""

import json
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np
import xarray as xr

from jaxrl_div.store import provenance
from jaxrl_div.store.labelling import axes, axis_name, origin_of

MOST_CELLS = 40
MOST_SPANS = 40


def describe_missing(results: xr.Dataset) -> list[str]:
    """How many are missing, and then a line for each cell. Empty if none is."""
    absent = ~results["finished"].values
    if not absent.any():
        return []
    names, cells = axes(results), np.argwhere(absent.any(-1))
    lines = [
        f"{absent.sum():,} of {absent.size:,} runs are missing, and count in no rate:"
    ]
    for cell in cells[:MOST_CELLS]:
        labels = [
            f"{axis_name(n)}={results[n].values[i]}"
            for n, i in zip(names, cell, strict=True)
        ]
        seeds = sorted(results["seed"].values[absent[*cell]].tolist())
        spans = list(islice(_spans(seeds), MOST_SPANS + 1))
        spans[MOST_SPANS:] = [f"… ({len(seeds):,} in all)"] * (len(spans) > MOST_SPANS)
        lines.append(
            ", ".join([*labels, f"seed{'s' * (len(seeds) > 1)} {', '.join(spans)}"])
        )
    if len(cells) > MOST_CELLS:
        more = len(cells) - MOST_CELLS
        lines.append(f"and some in {more:,} more cells. `finished` marks each run.")
    return lines


def describe_provenance(results: xr.Dataset) -> list[str]:
    """A sentence for each origin."""
    numbers, lines = origin_of(results), []
    for number, origin in enumerate(provenance.from_attrs(results.attrs)):
        if count := (numbers == number).sum():
            versions = json.loads(origin["versions"]).items()
            lines.append(
                f"{count:,} of {numbers.size:,} runs: on {origin['device']}, with the "
                f"{origin['schedule']} schedule; {', '.join(map(' '.join, versions))}."
            )
    return lines


def mixed_provenance_notes(results: xr.Dataset) -> list[str]:
    """A warning, if the runs did not all round alike."""
    known = provenance.from_attrs(results.attrs)
    used = [known[number] for number in np.unique(origin_of(results)) if number >= 0]
    mixed = [
        name
        for name in provenance.FIELDS
        if len({part for o in used for part in o[name].split(provenance.THEN)}) > 1
    ]
    note = (
        f"These runs are of mixed origin: they differ in {' and '.join(mixed)}. "
        "Rounding differs between them, so a seed need not give the same run on each."
    )
    return [note] * bool(mixed)


def _spans(seeds: list[int]) -> Iterator[str]:
    for _, pairs in groupby(enumerate(seeds), lambda pair: pair[1] - pair[0]):
        first, *others = (seed for _, seed in pairs)
        yield f"{first}-{others[-1]}" if others else str(first)
