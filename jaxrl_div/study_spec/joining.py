"""Two studies that differ only in their seeds and labels, as one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems.catalogue import any_id
from jaxrl_div.study_spec.axes import Axis
from jaxrl_div.study_spec.study import Study

MOST_DIFFERENCES = 8


def join(held: Study, asked: Study) -> Study:
    """The study with the seeds and labels of both. It is `asked` if that has them all.

    Raises:
        StudyError: With what differs "there", in `held`, and "here".
    """
    if held.kind != asked.kind:
        raise StudyError(f"kind is {held.kind!r} there, and {asked.kind!r} here")
    if set(held.grid) != set(asked.grid):
        there, here = (list(study.grid) for study in (held, asked))
        raise StudyError(f"the axes are {there} there, and {here} here")
    _check_same_settings(held, asked)
    if asked.covers(held):
        return asked

    axes = {axis.name: axis for axis in asked.axes}
    grid = {
        axis.name: _entries(held, axis, asked, axes[axis.name]) for axis in held.axes
    }
    seeds = _union(held.seed_list, asked.seed_list)
    inputs = {name: x for (_, name), x in {**held.contents, **asked.contents}.items()}
    with any_id():
        whole = replace(asked, grid=grid, seeds=_short(seeds), inputs=inputs)
    _check_same_settings(held, whole)
    return whole


def narrow(study: Study, runs: np.ndarray) -> Study:
    """Without the seeds and labels that none of these runs has."""
    cube, dims = runs.reshape(study.shape), set(range(len(study.shape)))
    *used, seeds = (cube.any(tuple(dims - {dim})) for dim in sorted(dims))
    if all(kept.all() for kept in (*used, seeds)):
        return study
    grid = {
        axis.name: study.entries(axis.name, np.flatnonzero(kept))
        for axis, kept in zip(study.axes, used, strict=True)
    }
    inputs = {name: held for (_, name), held in study.contents.items()}
    chosen = _short(np.array(study.seed_list)[seeds].tolist())
    with any_id():
        return replace(study, grid=grid, seeds=chosen, inputs=inputs)


def positions(study: Study, within: Study) -> np.ndarray:
    """Where each run of `study` is among those of `within`, or −1."""
    theirs, found = _coordinates(within), np.zeros((), int)
    strides = within.num_runs // np.cumprod(within.shape)
    for name, labels in _coordinates(study).items():
        index = {label: place for place, label in enumerate(theirs[name])}
        places = np.array([index.get(label, -within.num_runs) for label in labels])
        found = np.add.outer(found, places * strides[list(theirs).index(name)])
    return np.maximum(found.ravel(), -1)


def _coordinates(study: Study) -> dict[str | None, list[Any]]:
    return {**{axis.name: axis.labels for axis in study.axes}, None: study.seed_list}


def _union(held: list[Any], asked: list[Any]) -> list[Any]:
    return asked if set(held) <= set(asked) else list(dict.fromkeys(held + asked))


def _short(seeds: list[int]) -> int | list[int]:
    return len(seeds) if seeds == list(range(1, len(seeds) + 1)) else seeds


def _entries(held: Study, old: Axis, asked: Study, new: Axis) -> Any:
    """Of one axis: values if both studies list values, and otherwise bundles."""
    bundles = dict(zip(old.labels + new.labels, old.bundles + new.bundles, strict=True))
    labels = _union(old.labels, new.labels)
    if all(isinstance(study.grid[old.name], list) for study in (held, asked)):
        return [bundles[label][old.name] for label in labels]
    return {label: bundles[label] for label in labels}


def _check_same_settings(held: Study, asked: Study) -> None:
    """Of the cells that both have."""
    cells = asked.by_labels()
    differences: dict[str, None] = {}
    for labels, there in held.by_labels().items():
        if (here := cells.get(labels, there)) != there:
            differences |= dict.fromkeys(_differences(there, here))
        if len(differences) >= MOST_DIFFERENCES:
            break
    if differences:
        raise StudyError("; ".join(differences))


def _differences(there: Settings, here: Settings) -> Iterator[str]:
    def shown(value: Any) -> str:
        if hasattr(value, "digest"):
            return f"a file or array with the digest {value.digest[:8]}"
        if value is None or isinstance(value, bool):
            return {None: "not given", True: "true", False: "false"}[value]
        return repr(getattr(value, "name", value))

    for name, value in there:
        if (other := getattr(here, name)) != value:
            yield f"{name} is {shown(value)} there, and {shown(other)} here"
