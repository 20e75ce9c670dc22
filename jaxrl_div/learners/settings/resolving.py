"""Turning the value of a setting into the plug-in, problem or matrix that it names.

Studies, `jd.dqn.configure` and `jd.stability` all resolve their settings here, so they
accept the same names, paths and objects.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxrl_div.errors import unknown_name
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems import plugin
from jaxrl_div.problems.catalogue import is_registered
from jaxrl_div.problems.plugin import Plugin
from jaxrl_div.problems.sources import is_file_name


def resolve(
    settings_type: type[Settings],
    setting: str,
    value: Any,
    *,
    aliases: Mapping[str, Any] | None = None,
    folder: Path = Path(),
) -> Any:
    """Return what a setting's value stands for. It reads files, but runs no code.

    Args:
        settings_type: The learner's settings, which say what each setting may be.
        setting: The name of the setting.
        value: A built-in name, a path, "module:function", a Python object or an alias.
        aliases: The path or the object that each of some further names stands for.
        folder: The folder from which relative paths start.

    Returns:
        A `Plugin`, an `MDP` or a `Matrix`. A built-in name comes back as it is, and so
        does any value that stands for nothing else. `Settings.parse` checks those.

    Raises:
        StudyError: If a file cannot be read, or a problem or features are unknown.
    """
    built_in = settings_type.built_in(setting)
    if built_in is None:
        return value
    if not isinstance(value, str | os.PathLike):
        return adopt(settings_type, setting, value) or value

    name, aliases = os.fspath(value), aliases or {}
    if name in built_in and name not in aliases:
        return name
    source = aliases.get(name, name)
    if isinstance(source, str):
        source = os.path.expanduser(source)  # noqa: PTH111 (Path's method can raise)
    if setting in settings_type.plugins:
        return _find_plugin(name, source, folder) or name
    if not isinstance(source, str):
        return name if source is None else source
    if not is_file_name(folder / source):
        raise unknown_name(setting, name, built_in)
    return settings_type.inputs[setting].read(folder / source)


def adopt(settings_type: type[Settings], setting: str, value: Any) -> Any:
    """Return the `Plugin`, `MDP` or `Matrix` for a Python object, or else None."""
    if setting in settings_type.plugins:
        return plugin.adopt(value)
    if setting in settings_type.inputs:
        return settings_type.inputs[setting].adopt(value)
    return None


def _find_plugin(name: str, source: Any, folder: Path) -> Plugin | None:
    """Return the plug-in called `name`, or None if `source` refers to no code."""
    if isinstance(source, str):
        return None if is_registered(name) else plugin.find(name, source, folder)
    adopted = plugin.adopt(source)
    return adopted and adopted.renamed(name)
