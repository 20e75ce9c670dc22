"""Study files: TOML in, and resolved TOML out."""

import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import tomlkit

from jaxrl_div.errors import StudyError, reading, unknown_name
from jaxrl_div.study_spec.inputs import copy_of
from jaxrl_div.study_spec.study import Study

MAX_BYTES = 16 * 2**20
KEYS = [field.name for field in fields(Study) if field.name != "folder"]


def read(path: Path) -> Study:
    """The study in a file. Unless it names itself, it is named after the file."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise StudyError(f"a study file may hold at most {MAX_BYTES // 2**20} MB.")
        return loads(path.read_text("utf-8-sig"), path.stem, path.absolute().parent)


def loads(text: str, name: str = "study", folder: Path = Path()) -> Study:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise StudyError(f"malformed TOML: {error}.") from None
    for key in document:
        if key not in KEYS:
            refusal = unknown_name("key", key, KEYS)
            raise StudyError(f"{refusal} Settings go under [settings].")
    document.setdefault("name", name)
    return Study(**document, folder=folder)


def dumps(study: Study, *, stored: bool = False) -> str:
    """A file that reruns the study, with today's defaults written out.

    If `stored`, it is for a results folder, and reads the copies of its inputs there.
    """
    kind = study.settings_type
    swept = {
        rival
        for axis in study.axes
        for bundle in axis.bundles
        for name in bundle
        for rival in kind.displaced_by(name)
    }
    first, *others = study.cells
    defaults = {
        name: value
        for name, value in first
        if name not in swept and all(getattr(cell, name) == value for cell in others)
    }
    about = {key: getattr(study, key) or None for key in KEYS}
    copies = {name: copy_of(held) for (_, name), held in study.contents.items()}
    about["settings"] = defaults | dict(study.settings)
    return text_of(about | {"inputs": copies if stored else study.inputs})


def text_of(document: Mapping[str, Any]) -> str:
    """Return the text of a study file, from its keys and tables."""
    about = dict(document)
    settings, grid, paths = (
        about.pop(n, None) or {} for n in ("settings", "grid", "inputs")
    )
    lines = [*_lines(about), "", "[settings]", *_lines(settings)]
    # Dotted keys keep the axes in order: no list could follow a [grid.name] section.
    lines += ["", "[grid]"]
    for name, axis in grid.items():
        lines += _lines(axis, name) if isinstance(axis, dict) else _lines({name: axis})
    if paths:
        lines += ["", "[inputs]", *_lines(paths)]
    return "\n".join(lines) + "\n"


def _lines(table: Mapping[str, Any], *prefix: str) -> list[str]:
    """Line by line, since a tomlkit table takes time quadratic in its length."""
    return [
        f"{tomlkit.key([*prefix, key]).as_string()} = {_inline(value)}"
        for key, value in table.items()
        if value is not None  # TOML has no None: such a setting is one not given
    ]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_lines(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomlkit.item(value).as_string()
