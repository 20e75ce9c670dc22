"""Changing a study with `--seeds`, `--only` and `--set`, or their Python forms."""

import ast
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.study_spec.axes import find_label, label_text, to_label
from jaxrl_div.study_spec.study import Study

Pairs = Iterable[tuple[str, Any]]


def apply(
    study: Study, *, seeds: str | None, only: Sequence[str], fixed: Sequence[str]
) -> Study:
    """Return the study changed by the text of `--seeds`, `--only` and `--set`."""
    assignments = (
        _split_assignment(assignment, "--set KEY=VALUE") for assignment in fixed
    )
    return override(
        study,
        None if seeds is None else _parse_seeds(seeds),
        [_split_assignment(choice, "--only AXIS=LABEL") for choice in only],
        [(key, _parse_value(text)) for key, text in assignments],
    )


def override(study: Study, seeds: Any, only: Pairs, fixed: Pairs) -> Study:
    """Return the study with other seeds, fewer labels or fixed settings.

    The result is checked once, as a whole, so the changes may depend on each other.

    Args:
        study: The study to start from.
        seeds: The new seeds, or None to keep the study's.
        only: Pairs of an axis and the label, or list of labels, to keep on it.
        fixed: Pairs of a setting and its value for all runs. A dotted name, such as
            "env_params.gravity", sets one key of a table.
    """
    grid = _keep_labels(study, only)
    settings, inputs = dict(study.settings), dict(study.inputs)
    for key, given in fixed:
        name, dot, entry = key.partition(".")
        value = {entry: given} if dot else given
        built_in = study.settings_type.built_in(name)
        if built_in and isinstance(value, str) and value not in built_in:
            # A path on the command line starts from the working directory.
            inputs[value] = value if value.startswith("~") else Path(value).absolute()
        settings = study.settings_type.overlay(settings, {name: value})
        grid = dict(_override_axis(study, *axis, name, value) for axis in grid.items())
    new_seeds = study.seeds if seeds is None else seeds
    return replace(study, settings=settings, grid=grid, inputs=inputs, seeds=new_seeds)


def _keep_labels(study: Study, only: Pairs) -> dict[str, Any]:
    """Return the study's grid with only the chosen labels on the axes in `only`."""
    axes = {axis.name: axis for axis in study.axes}
    kept: dict[str, set[int]] = defaultdict(set)
    for name, given in only:
        if name not in axes:
            raise unknown_name("axis", name, axes)
        labels = axes[name].labels
        is_several = given and isinstance(given, list) and to_label(given) not in labels
        for wanted in given if is_several else [given]:
            needs_parsing = isinstance(wanted, str) and wanted not in labels
            label = to_label(_parse_value(wanted) if needs_parsing else wanted)
            if (index := find_label(label, labels)) is None:
                raise unknown_name(f"{name} label", wanted, map(label_text, labels))
            kept[name].add(index)

    return {**study.grid, **{name: study.entries(name, kept[name]) for name in kept}}


def _override_axis(
    study: Study, axis: str, entries: Any, name: str, value: Any
) -> tuple[str, Any]:
    """Return an axis's name and entries once the setting `name` is fixed at `value`.

    No label may name a value that is not run, so a label whose meaning changes gains a
    note of the override.
    """
    settings_type = study.settings_type
    displaced = settings_type.displaced_by(name)

    def override_bundle(bundle: dict[str, Any]) -> dict[str, Any]:
        if displaced.isdisjoint(bundle):
            return bundle
        return settings_type.overlay(bundle, {name: value})

    if isinstance(entries, list):
        if axis not in displaced:
            return axis, entries
        values = [override_bundle({axis: entry})[name] for entry in entries]
        return name, list({repr(to_label(v)): v for v in values}.values())

    # The axis is about this setting if any label sets it. A label that does not set it
    # then stands for the study's own value.
    axis_values = [
        bundle[key] for bundle in entries.values() for key in displaced & set(bundle)
    ]
    if isinstance(value, dict):  # Tables merge, so only shared keys are overridden.
        axis_values = [
            x for x in axis_values if isinstance(x, dict) and x.keys() & value.keys()
        ]
    field = settings_type.model_fields.get(name)
    base_settings = {name: field and field.default} | dict(study.settings)

    def relabel(label: str, bundle: dict[str, Any]) -> str:
        before = settings_type.overlay(base_settings, bundle)
        if not axis_values or settings_type.overlay(before, {name: value}) == before:
            return label
        return f"{label} ({name}={_format_value(value)})"

    return axis, {
        relabel(label, bundle): override_bundle(bundle)
        for label, bundle in entries.items()
    }


def _format_value(value: Any) -> str:
    """Return a setting's value as a label shows it: as TOML has it, or by its name."""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str | int | float | list | dict):
        return label_text(to_label(value))
    return getattr(value, "__name__", None) or type(value).__name__


def _split_assignment(text: str, form: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise StudyError(f"expected {form}, not {text!r}.")
    return key.strip(), value.strip()


def _parse_value(text: str) -> Any:
    """Read a value as TOML or Python writes it. Any other text stays as it is."""
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def _parse_seeds(text: str) -> int | Sequence[int]:
    """Read a count, a range such as "51-70", or a list such as "3,5,8"."""
    text = text.strip()
    if re.fullmatch(r"\d{1,20}", text):
        return int(text)
    if re.fullmatch(r"\d{1,20}(\s*,\s*\d{1,20})+", text):
        return [int(seed) for seed in text.split(",")]
    span = re.fullmatch(r"(\d{1,20})\s*-\s*(\d{1,20})", text)
    if span and int(span[1]) <= int(span[2]):
        return range(int(span[1]), int(span[2]) + 1)
    raise StudyError(
        "--seeds takes a count such as 25, a rising range such as 51-70 or a list such "
        f"as 3,5,8, not {text!r}."
    )
