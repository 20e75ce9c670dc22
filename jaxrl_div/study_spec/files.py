"""Reading and writing study files, which are TOML."""

import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import tomlkit

from jaxrl_div.errors import StudyError, reading, unknown_name
from jaxrl_div.study_spec.inputs import stored_reference
from jaxrl_div.study_spec.study import Study

MAX_BYTES = 16 * 2**20
KEYS = [field.name for field in fields(Study) if field.name != "folder"]


def read(path: Path) -> Study:
    """Return the study in a file. Unless it names itself, it has the file's name."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise StudyError(f"a study file may hold at most {MAX_BYTES // 2**20} MB.")
        return loads(path.read_text("utf-8-sig"), path.stem, path.absolute().parent)


def loads(text: str, name: str = "study", folder: Path = Path()) -> Study:
    """Return the study in TOML text, with a default `name` and a `folder` for paths."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise StudyError(f"malformed TOML: {error}.") from None
    for key in document:
        if key not in KEYS:
            unknown_key = unknown_name("key", key, KEYS)
            raise StudyError(f"{unknown_key} Settings go under [settings].")
    document.setdefault("name", name)
    return Study(**document, folder=folder)


def dumps(study: Study, *, stored: bool = False) -> str:
    """Return the text of a file that runs the study, with all defaults written out.

    If `stored` is true, the file is for a results folder, and refers to the copies of
    its inputs there.
    """
    settings_type = study.settings_type
    swept = {
        displaced
        for axis in study.axes
        for bundle in axis.bundles
        for name in bundle
        for displaced in settings_type.displaced_by(name)
    }
    first, *others = study.cells
    defaults = {
        name: value
        for name, value in first
        if name not in swept and all(getattr(cell, name) == value for cell in others)
    }
    top_level = {key: getattr(study, key) or None for key in KEYS}
    copies = {name: stored_reference(obj) for (_, name), obj in study.contents.items()}
    top_level["settings"] = defaults | dict(study.settings)
    return format_document(top_level | {"inputs": copies if stored else study.inputs})


def format_document(document: Mapping[str, Any]) -> str:
    """Return the text of a study file, from its keys and tables."""
    top_level = dict(document)
    settings, grid, paths = (
        top_level.pop(n, None) or {} for n in ("settings", "grid", "inputs")
    )
    lines = [*_toml_lines(top_level), "", "[settings]", *_toml_lines(settings)]
    # Dotted keys keep the axes in order: no list could follow a [grid.name] section.
    lines += ["", "[grid]"]
    for name, axis in grid.items():
        lines += (
            _toml_lines(axis, name)
            if isinstance(axis, dict)
            else _toml_lines({name: axis})
        )
    if paths:
        lines += ["", "[inputs]", *_toml_lines(paths)]
    return "\n".join(lines) + "\n"


def _toml_lines(table: Mapping[str, Any], *prefix: str) -> list[str]:
    """Return a line for each key. A tomlkit table would take quadratic time."""
    return [
        f"{tomlkit.key([*prefix, key]).as_string()} = {_inline_toml(value)}"
        for key, value in table.items()
        if value is not None  # TOML has no None, so such a setting is left out.
    ]


def _inline_toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_toml_lines(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline_toml, value))}]"
    return tomlkit.item(value).as_string()
