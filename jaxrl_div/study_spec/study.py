"""The `Study`: settings × seeds, checked as soon as it is made."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import product
from pathlib import Path
from typing import Any

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.learners.settings.base import Settings, check_seed, to_builtin
from jaxrl_div.learners.spec import LearnerSpec
from jaxrl_div.study_spec import inputs
from jaxrl_div.study_spec.axes import (
    XARRAY_KEYWORDS,
    Axis,
    check_labels,
    first_repeat,
    parse_axis,
)
from jaxrl_div.study_spec.inputs import Contents

MAX_RUNS = 1_000_000
MAX_CELLS = 100_000
MAX_AXES = 16


@dataclass(frozen=True, kw_only=True)
class Study:
    """An experiment, as a study file describes it. Bad input raises `StudyError`.

    Each combination of one label from each axis is a cell. A run is one cell with one
    seed.

    Attributes:
        kind: The name of the learner.
        settings: The settings that all runs share.
        grid: The axes, which multiply. Each is a list of values for the setting of its
            name, or a mapping from labels to bundles, which are tables of settings.
        seeds: A count N, which means 1 to N, or the seeds themselves.
        name: The title of the report, and the default folder.
        description: A sentence for the report.
        claims: The built-in study whose published claims the report lists.
        inputs: The path or object that each name of a problem, features or plug-in
            stands for. Any other name is built in, or is itself a path.
        folder: The folder from which relative paths start.
    """

    name: str = "study"
    description: str = ""
    claims: str = ""
    kind: str = "dqn"
    seeds: int | Sequence[int] = 10
    settings: Mapping[str, Any] = field(default_factory=dict)
    grid: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    folder: Path = field(default=Path(), compare=False)

    def __post_init__(self) -> None:
        for name in ("name", "description", "claims", "kind"):
            text = getattr(self, name)
            if not isinstance(text, str) or "\0" in text:
                raise StudyError(f"{name} = {text!r}: must be text.")
        if self.kind not in LEARNERS:
            raise unknown_name("kind", self.kind, LEARNERS)
        for name in ("settings", "grid", "inputs"):
            if not isinstance(table := getattr(self, name), Mapping):
                raise StudyError(f"{name} = {table!r}: must be a table.")
        settings, grid, objects = inputs.name_objects(
            self.settings_type, self.settings, self.grid, self.inputs
        )
        object.__setattr__(self, "settings", to_builtin(settings))
        object.__setattr__(self, "grid", to_builtin(grid))
        object.__setattr__(self, "inputs", to_builtin(self.inputs) | objects)
        object.__setattr__(self, "seeds", _checked_seeds(self.seeds))

        self._check_size()
        self._check_kind()
        self._check_axes_are_independent()
        _ = self.cells  # Making the cells checks the settings of each.
        for axis in self.axes:
            check_labels(axis)
            # A setting of such a name can be swept, and its dimension gets a suffix.
            is_setting = axis.name in self.settings_type.model_fields
            if axis.name in XARRAY_KEYWORDS and not is_setting:
                raise StudyError(
                    f"an axis cannot be named {axis.name!r}: xarray has an option of "
                    f"that name, so results.sel({axis.name}=...) would select nothing."
                )

    @property
    def spec(self) -> LearnerSpec:
        """The registration of the study's learner."""
        return LEARNERS[self.kind]

    @property
    def settings_type(self) -> type[Settings]:
        """The class that checks the settings of one run."""
        return self.spec.settings

    @cached_property
    def axes(self) -> list[Axis]:
        """The axes of the grid, in order."""
        return [parse_axis(name, entries) for name, entries in self.grid.items()]

    @cached_property
    def seed_list(self) -> list[int]:
        """The seeds as a list, even if they were given as a count."""
        return list(
            range(1, self.seeds + 1) if isinstance(self.seeds, int) else self.seeds
        )

    @cached_property
    def cells(self) -> list[Settings]:
        """The settings at each point of the grid. The last axis varies fastest."""
        settings_type = self.settings_type
        merged = (
            reduce(settings_type.overlay, bundles, dict(self.settings))
            for bundles in product(*(axis.bundles for axis in self.axes))
        )
        return [
            settings_type.parse(inputs.substitute(cell, self.contents))
            for cell in merged
        ]

    @cached_property
    def contents(self) -> Contents:
        """What the study's files and objects held when it was made."""
        return inputs.load(
            self.settings_type, self._bundles, self.inputs, Path(self.folder)
        )

    @property
    def has_plugins(self) -> bool:
        """Whether any setting is a user's own code."""
        return any(
            setting in self.settings_type.plugins for setting, _ in self.contents
        )

    @property
    def _bundles(self) -> list[Mapping[str, Any]]:
        return [self.settings, *(b for axis in self.axes for b in axis.bundles)]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis, followed by the number of seeds."""
        return (*(len(axis.labels) for axis in self.axes), len(self.seed_list))

    @property
    def num_runs(self) -> int:
        """The number of cells times the number of seeds."""
        return math.prod(self.shape)

    def by_labels(self) -> dict[frozenset[tuple[str, Any]], Settings]:
        """Return the cells, each keyed by its set of (axis, label) pairs."""
        pairs = ([(axis.name, label) for label in axis.labels] for axis in self.axes)
        return dict(zip(map(frozenset, product(*pairs)), self.cells, strict=True))

    def has_settings_of(self, other: "Study") -> bool:
        """Return whether this study has each cell of `other`, with equal settings."""
        return other.by_labels().items() <= self.by_labels().items()

    def covers(self, other: "Study") -> bool:
        """Return whether this study has each run of `other`."""
        has_seeds = set(other.seed_list) <= set(self.seed_list)
        return has_seeds and self.has_settings_of(other)

    def entries(self, axis: str, kept: Iterable[int]) -> Any:
        """Return `grid[axis]` with only the labels whose indices are in `kept`."""
        given = self.grid[axis]
        entries = list(given.items() if isinstance(given, dict) else given)
        return type(given)(entries[index] for index in sorted(kept))

    def _check_size(self) -> None:
        for count, limit, what in (
            (len(self.grid), MAX_AXES, "axes"),
            (math.prod(self.shape[:-1]), MAX_CELLS, "combinations of settings"),
            (self.num_runs, MAX_RUNS, "runs"),
        ):
            if count > limit:
                raise StudyError(
                    f"the study has {count:,} {what}; the limit is {limit:,}."
                )

    def _check_kind(self) -> None:
        """Refuse a setting of another learner, and say which learners have it."""
        for name in (name for bundle in self._bundles for name in bundle):
            owners = [
                kind
                for kind, spec in LEARNERS.items()
                if name in spec.settings.model_fields
            ]
            if owners and self.kind not in owners:
                raise StudyError(
                    f"{name!r} is a setting of {' and '.join(owners)}, and this study "
                    f"has kind = {self.kind!r}."
                )

    def _check_axes_are_independent(self) -> None:
        """Refuse two axes that set the same setting, or alternatives to each other."""
        axis_of: dict[str, str] = {}
        for axis in self.axes:
            for name in (name for bundle in axis.bundles for name in bundle):
                for displaced in sorted(self.settings_type.displaced_by(name)):
                    if axis_of.setdefault(displaced, axis.name) != axis.name:
                        raise StudyError(
                            f"the axes {axis_of[displaced]!r} and {axis.name!r} both "
                            f"set {name!r}. Keep it in one of them."
                        )


def _checked_seeds(seeds: Any) -> int | list[int]:
    # Sliced first, so that a range of billions is refused without being listed.
    seeds = to_builtin(seeds[: MAX_RUNS + 1] if isinstance(seeds, range) else seeds)
    if isinstance(seeds, bool) or not isinstance(seeds, int | list):
        raise StudyError(f"seeds = {seeds!r}: must be a count or a list of seeds.")
    count = seeds if isinstance(seeds, int) else len(seeds)
    if count < 1:
        raise StudyError(f"seeds = {seeds!r}: a study needs at least one seed.")
    if count > MAX_RUNS:
        raise StudyError(f"too many seeds: a study has at most {MAX_RUNS:,} runs.")
    if isinstance(seeds, list):
        seed = first_repeat([check_seed(seed) for seed in seeds])
        if seed is not None:
            raise StudyError(f"seed {seed} is repeated: it would count one run twice.")
    return seeds
