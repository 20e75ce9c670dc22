"""The files and Python objects that a study's settings stand for.

A setting holds only a name, which is also its label. Results folders keep a copy of
what each name meant, so that they rerun wherever they are moved.
"""

import os
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems import plugin
from jaxrl_div.problems.catalogue import is_registered
from jaxrl_div.problems.plugin import Plugin
from jaxrl_div.problems.sources import is_file_name

Contents = Mapping[tuple[str, str], Any]  # by setting and name


def name_objects(
    kind: type[Settings],
    settings: Mapping[str, Any],
    grid: Mapping[str, Any],
    known: Mapping[str, Any],
) -> tuple[dict[str, Any], ...]:
    """The settings and grid with a name for each object, and the objects by name."""
    objects = {name: held for name, held in known.items() if isinstance(held, Plugin)}

    def named(setting: str, value: Any) -> Any:
        if setting in kind.plugins and (own := plugin.adopt(value)):
            name = _free_name(own, objects, kind)
            return objects.setdefault(name, own.called(name)).name
        held = kind.inputs[setting].adopt(value) if setting in kind.inputs else None
        if held is None:
            return value
        name = held.name or f"{setting}-{held.digest[:8]}"
        if not isinstance(name, str) or not name.isprintable():
            raise StudyError(f"the name {name!r} must be printable text.")
        if objects.setdefault(name, held) != held:
            raise StudyError(f"two different values of {setting} are named {name!r}.")
        return name

    def bundle(table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        return {setting: named(setting, value) for setting, value in table.items()}

    def axis(name: str, entries: Any) -> Any:
        if isinstance(entries, Mapping):
            return {label: bundle(table) for label, table in entries.items()}
        if isinstance(entries, list | tuple):
            return [named(name, value) for value in entries]
        return entries

    return bundle(settings), {n: axis(n, e) for n, e in grid.items()}, objects


def load(
    kind: type[Settings],
    bundles: Iterable[Mapping[str, Any]],
    known: Mapping[str, Any],
    folder: Path,
) -> Contents:
    """Read each file once. `known` maps names to objects, or to other paths."""
    contents = {}
    for setting, name in (pair for bundle in bundles for pair in bundle.items()):
        if not isinstance(name, str) or (setting, name) in contents:
            continue
        built_in = kind.built_in(setting)
        if built_in is None or (name in built_in and name not in known):
            continue
        source = known.get(name, name)
        if isinstance(source, str):
            source = os.path.expanduser(source)  # noqa: PTH111 (never raises)
        if setting in kind.plugins:
            source = _plugin(name, source, folder)
        elif isinstance(source, str):
            if not is_file_name(folder / source):
                raise unknown_name(setting, name, built_in)
            source = kind.inputs[setting].read(folder / source)
        if source is not None:
            contents[setting, name] = source
    return contents


def resolved(bundle: Mapping[str, Any], contents: Contents) -> dict[str, Any]:
    return {
        setting: contents.get((setting, value), value)
        if isinstance(value, str)
        else value
        for setting, value in bundle.items()
    }


def copy_of(held: Any) -> str:
    """Where a results folder keeps it, or for an imported plug-in where it is from."""
    if not isinstance(held, Plugin):
        return f"inputs/{held.digest}.npz"
    place = f"inputs/{held.file_name}" if held.file_name else held.ref.module
    return f"{place}:{held.ref.attribute}"


def _plugin(name: str, source: Any, folder: Path) -> Plugin | None:
    """None for text that names no code, which the settings then judge."""
    if isinstance(source, str):
        return None if is_registered(name) else plugin.find(name, source, folder)
    own = plugin.adopt(source)
    return own and own.called(name)


def _free_name(own: Plugin, objects: Mapping[str, Any], kind: type[Settings]) -> str:
    """Its own name, numbered if a built-in or another object has that."""
    built_in = {name for names in kind.plugins.values() for name in names}
    numbered = (own.name if n == 1 else f"{own.name}-{n}" for n in count(1))
    return next(
        name
        for name in numbered
        if name not in built_in and (name not in objects or own.is_like(objects[name]))
    )
