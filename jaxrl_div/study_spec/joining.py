"""Joining and narrowing studies that differ only in their seeds and labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems.catalogue import allow_unknown_ids
from jaxrl_div.study_spec.axes import Axis
from jaxrl_div.study_spec.study import Study

MAX_DIFFERENCES = 8


def join(stored: Study, requested: Study) -> Study:
    """Return the study that has the seeds and labels of both.

    If `requested` has them all, it is returned itself.

    Raises:
        StudyError: If they differ in anything else. The message says what is "there",
            in `stored`, and what is "here", in `requested`.
    """
    if stored.kind != requested.kind:
        raise StudyError(f"kind is {stored.kind!r} there, and {requested.kind!r} here")
    if set(stored.grid) != set(requested.grid):
        there, here = (list(study.grid) for study in (stored, requested))
        raise StudyError(f"the axes are {there} there, and {here} here")
    _check_same_settings(stored, requested)
    if requested.covers(stored):
        return requested

    axes = {axis.name: axis for axis in requested.axes}
    grid = {
        axis.name: _join_axis(stored, axis, requested, axes[axis.name])
        for axis in stored.axes
    }
    contents = {**stored.contents, **requested.contents}
    seeds = _union(stored.seed_list, requested.seed_list)
    inputs = {name: obj for (_, name), obj in contents.items()}
    with allow_unknown_ids():
        joined = replace(
            requested, grid=grid, seeds=_seeds_setting(seeds), inputs=inputs
        )
    _check_same_settings(stored, joined)
    return joined


def narrow(study: Study, runs: np.ndarray) -> Study:
    """Return the study without the seeds and labels that none of these runs has.

    `runs` is a boolean mask with an entry for each of the study's runs.
    """
    mask, dims = runs.reshape(study.shape), set(range(len(study.shape)))
    *used, seeds = (mask.any(tuple(dims - {dim})) for dim in sorted(dims))
    if all(kept.all() for kept in (*used, seeds)):
        return study
    grid = {
        axis.name: study.entries(axis.name, np.flatnonzero(kept))
        for axis, kept in zip(study.axes, used, strict=True)
    }
    inputs = {name: obj for (_, name), obj in study.contents.items()}
    kept_seeds = _seeds_setting(np.array(study.seed_list)[seeds].tolist())
    with allow_unknown_ids():
        return replace(study, grid=grid, seeds=kept_seeds, inputs=inputs)


def run_indices(study: Study, within: Study) -> np.ndarray:
    """Return the index of each run of `study` among those of `within`, or −1."""
    coordinates = _coordinates(within)
    strides = dict(
        zip(coordinates, within.num_runs // np.cumprod(within.shape), strict=True)
    )
    missing = -within.num_runs  # It makes a sum negative, whatever the other axes add.
    indices = np.zeros((), int)
    for name, labels in _coordinates(study).items():
        index_of = {label: index for index, label in enumerate(coordinates[name])}
        on_axis = np.array([index_of.get(label, missing) for label in labels])
        indices = np.add.outer(indices, on_axis * strides[name])
    return np.maximum(indices.ravel(), -1)


def _coordinates(study: Study) -> dict[str | None, list[Any]]:
    """Return the labels of each axis by its name, and the seeds under None."""
    return {**{axis.name: axis.labels for axis in study.axes}, None: study.seed_list}


def _union(stored: list[Any], requested: list[Any]) -> list[Any]:
    """Return the items of both, in the requested order if it has them all."""
    if set(stored) <= set(requested):
        return requested
    return list(dict.fromkeys(stored + requested))


def _seeds_setting(seeds: list[int]) -> int | list[int]:
    """Return the seeds 1 to N as the count N, and any others as they are."""
    return len(seeds) if seeds == list(range(1, len(seeds) + 1)) else seeds


def _join_axis(stored: Study, old: Axis, requested: Study, new: Axis) -> Any:
    """Return an axis's entries: values if both studies list values, else bundles."""
    bundles = dict(zip(old.labels + new.labels, old.bundles + new.bundles, strict=True))
    labels = _union(old.labels, new.labels)
    if all(isinstance(study.grid[old.name], list) for study in (stored, requested)):
        return [bundles[label][old.name] for label in labels]
    return {label: bundles[label] for label in labels}


def _check_same_settings(stored: Study, requested: Study) -> None:
    """Check that the cells which both studies have are equal in their settings."""
    cells = requested.by_labels()
    differences: dict[str, None] = {}
    for labels, there in stored.by_labels().items():
        if (here := cells.get(labels, there)) != there:
            differences |= dict.fromkeys(_differences(there, here))
        if len(differences) >= MAX_DIFFERENCES:
            break
    if differences:
        raise StudyError("; ".join(differences))


def _differences(there: Settings, here: Settings) -> Iterator[str]:
    def describe(value: Any) -> str:
        if hasattr(value, "digest"):
            return f"a file or array with the digest {value.digest[:8]}"
        if value is None or isinstance(value, bool):
            return {None: "not given", True: "true", False: "false"}[value]
        return repr(getattr(value, "name", value))

    for name, value in there:
        if (other := getattr(here, name)) != value:
            yield f"{name} is {describe(value)} there, and {describe(other)} here"
