"""What `--seeds`, `--only` and `--set` do to a study, from text or from Python."""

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
from jaxrl_div.study_spec.axes import find_label, label_of, label_text
from jaxrl_div.study_spec.study import Study

Pairs = Iterable[tuple[str, Any]]


def apply(
    study: Study, *, seeds: str | None, only: Sequence[str], fixed: Sequence[str]
) -> Study:
    """The study with the options' text applied."""
    assignments = (_split(assignment, "--set KEY=VALUE") for assignment in fixed)
    return override(
        study,
        None if seeds is None else _seeds(seeds),
        [_split(choice, "--only AXIS=LABEL") for choice in only],
        [(key, _value(text)) for key, text in assignments],
    )


def override(study: Study, seeds: Any, only: Pairs, fixed: Pairs) -> Study:
    """It is checked once, as a whole."""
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
        grid = dict(_fix(study, *axis, name, value) for axis in grid.items())
    chosen = study.seeds if seeds is None else seeds
    return replace(study, settings=settings, grid=grid, inputs=inputs, seeds=chosen)


def _keep_labels(study: Study, only: Pairs) -> dict[str, Any]:
    axes = {axis.name: axis for axis in study.axes}
    kept: dict[str, set[int]] = defaultdict(set)
    for name, given in only:
        if name not in axes:
            raise unknown_name("axis", name, axes)
        labels = axes[name].labels
        several = given and isinstance(given, list) and label_of(given) not in labels
        for each in given if several else [given]:
            is_written = isinstance(each, str) and each not in labels
            label = label_of(_value(each) if is_written else each)
            if (place := find_label(label, labels)) is None:
                raise unknown_name(f"{name} label", each, map(label_text, labels))
            kept[name].add(place)

    return {**study.grid, **{name: study.entries(name, kept[name]) for name in kept}}


def _fix(
    study: Study, axis: str, entries: Any, name: str, value: Any
) -> tuple[str, Any]:
    """An axis under a fixed setting. No label may name a value that is not run."""
    kind = study.settings_type
    rivals = kind.displaced_by(name)

    def fixed(bundle: dict[str, Any]) -> dict[str, Any]:
        return kind.overlay(bundle, {name: value}) if rivals & set(bundle) else bundle

    if isinstance(entries, list):
        if axis not in rivals:
            return axis, entries
        values = [fixed({axis: entry})[name] for entry in entries]
        return name, list({repr(label_of(v)): v for v in values}.values())

    # The axis is about this setting if any label sets it. A label that does not set it
    # then stands for the study's own value.
    touched = [
        bundle[key] for bundle in entries.values() for key in rivals & set(bundle)
    ]
    if isinstance(value, dict):  # tables merge, so only their own keys are overridden
        touched = [
            x for x in touched if isinstance(x, dict) and x.keys() & value.keys()
        ]
    field = kind.model_fields.get(name)
    usual = {name: field and field.default} | dict(study.settings)

    def relabel(label: str, bundle: dict[str, Any]) -> str:
        before = kind.overlay(usual, bundle)
        if not touched or kind.overlay(before, {name: value}) == before:
            return label
        return f"{label} ({name}={_shown(value)})"

    return axis, {relabel(*entry): fixed(entry[1]) for entry in entries.items()}


def _shown(value: Any) -> str:
    """Return a setting's value as a label shows it: as TOML has it, or by its name."""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str | int | float | list | dict):
        return label_text(label_of(value))
    return getattr(value, "__name__", None) or type(value).__name__


def _split(text: str, form: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise StudyError(f"expected {form}, not {text!r}.")
    return key.strip(), value.strip()


def _value(text: str) -> Any:
    """A value as TOML or Python would write it; anything else is a bare word."""
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def _seeds(text: str) -> int | Sequence[int]:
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
