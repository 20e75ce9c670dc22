"""The files and Python objects that a study's settings stand for.

A setting holds only a name, which is also its label. A results folder keeps a copy of
what each name meant, so that it can be run again wherever it is moved.
"""

from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings import resolving
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems.plugin import Plugin

# The plug-in, MDP or matrix that each pair of a setting and a name stands for.
Contents = Mapping[tuple[str, str], Any]


def name_objects(
    settings_type: type[Settings],
    settings: Mapping[str, Any],
    grid: Mapping[str, Any],
    aliases: Mapping[str, Any],
) -> tuple[dict[str, Any], ...]:
    """Replace each Python object in a study's settings and grid with a name.

    `aliases` are the study's `inputs`, whose plug-ins keep the names that they have.

    Returns:
        The new settings, the new grid, and the objects by name.
    """
    objects = {name: obj for name, obj in aliases.items() if isinstance(obj, Plugin)}

    def name_value(setting: str, value: Any) -> Any:
        obj = resolving.adopt(settings_type, setting, value)
        if obj is None:
            return value
        if isinstance(obj, Plugin):
            name = _unique_name(obj, objects, settings_type)
            return objects.setdefault(name, obj.renamed(name)).name
        name = obj.name or f"{setting}-{obj.digest[:8]}"
        if not isinstance(name, str) or not name.isprintable():
            raise StudyError(f"the name {name!r} must be printable text.")
        if objects.setdefault(name, obj) != obj:
            raise StudyError(f"two different values of {setting} are named {name!r}.")
        return name

    def name_bundle(bundle: Any) -> Any:
        if not isinstance(bundle, Mapping):
            return bundle
        return {key: name_value(key, value) for key, value in bundle.items()}

    def name_axis(axis: str, entries: Any) -> Any:
        if isinstance(entries, Mapping):
            return {label: name_bundle(bundle) for label, bundle in entries.items()}
        if isinstance(entries, list | tuple):
            return [name_value(axis, value) for value in entries]
        return entries

    named_settings = name_bundle(settings)
    named_grid = {axis: name_axis(axis, entries) for axis, entries in grid.items()}
    return named_settings, named_grid, objects


def load(
    settings_type: type[Settings],
    bundles: Iterable[Mapping[str, Any]],
    aliases: Mapping[str, Any],
    folder: Path,
) -> Contents:
    """Return what the names in these bundles stand for, reading each file once."""
    contents = {}
    for setting, name in (pair for bundle in bundles for pair in bundle.items()):
        if isinstance(name, str) and (setting, name) not in contents:
            value = resolving.resolve(
                settings_type, setting, name, aliases=aliases, folder=folder
            )
            if not isinstance(value, str):
                contents[setting, name] = value
    return contents


def substitute(bundle: Mapping[str, Any], contents: Contents) -> dict[str, Any]:
    """Return a bundle of settings with each name replaced by what it stands for."""
    return {
        setting: contents.get((setting, value), value)
        if isinstance(value, str)
        else value
        for setting, value in bundle.items()
    }


def stored_reference(obj: Any) -> str:
    """Return the text by which a stored study refers to a plug-in, MDP or matrix.

    That is the path of its copy in the results folder. An imported plug-in has no copy,
    so it is referred to by its module.
    """
    if not isinstance(obj, Plugin):
        return f"inputs/{obj.digest}.npz"
    location = f"inputs/{obj.file_name}" if obj.file_name else obj.ref.module
    return f"{location}:{obj.ref.attribute}"


def _unique_name(
    plugin: Plugin, objects: Mapping[str, Any], settings_type: type[Settings]
) -> str:
    """Return a plug-in's name, numbered if a built-in or another object has it."""
    built_in = {name for names in settings_type.plugins.values() for name in names}
    candidates = (plugin.name if n == 1 else f"{plugin.name}-{n}" for n in count(1))
    return next(
        name
        for name in candidates
        if name not in built_in
        and (name not in objects or plugin.has_same_object(objects[name]))
    )
