"""Results of formats 1 and 2 as today's. Their files are left as they are."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.problems import catalogue
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.axes import XARRAY_KEYWORDS
from jaxrl_div.study_spec.study import Study

LAST_OLD_FORMAT = 2


def results(stored: xr.Dataset) -> xr.Dataset:
    """Return results with today's names for their axes, and in their study's text."""
    if stored.attrs["format_version"] > LAST_OLD_FORMAT:
        return stored
    old, text = tomllib.loads(stored.attrs["study"]), study_text(stored.attrs)
    pairs = zip(old.get("grid", {}), tomllib.loads(text).get("grid", {}), strict=True)
    names = {
        before: f"{now}_setting" if now in XARRAY_KEYWORDS else now
        for before, now in pairs
        if before in XARRAY_KEYWORDS and before in stored.dims
    }
    migrated = stored.rename(names).assign_attrs(study=text)
    migrated.set_close(stored.close)
    return migrated


def study_text(attrs: Mapping[str, Any]) -> str:
    """Return the study that results or a journal hold, as a study file of today."""
    if attrs["format_version"] > LAST_OLD_FORMAT:
        return attrs["study"]
    old = tomllib.loads(attrs["study"])
    kind = LEARNERS[old.get("kind", "dqn")].settings

    def renamed(settings: dict[str, Any]) -> dict[str, Any]:
        return {kind.renamed.get(name, name): value for name, value in settings.items()}

    grid, envs = {}, [old.get("settings", {}).get("env")]
    for name, entries in old.get("grid", {}).items():
        if isinstance(entries, dict):
            entries = {label: renamed(bundle) for label, bundle in entries.items()}
            envs += [bundle.get("env") for bundle in entries.values()]
        elif name == "env":
            envs += entries
        if kind.renamed.get(name, name) not in old["grid"]:
            name = kind.renamed[name]
        elif name in XARRAY_KEYWORDS and name not in kind.model_fields:
            name += "_setting"
        grid[name] = entries

    settings = renamed(old.get("settings", {}))
    # The former default was written out. For a user's environment, "auto" is the same
    # and is what a study that does not name the setting has now.
    has_own_env = not set(envs) <= {None, *catalogue.DISCRETE}
    has_clock = not set(envs).isdisjoint(catalogue.CLOCKED)
    if has_own_env and not has_clock and settings.get("time_limit") == "bootstrap":
        settings["time_limit"] = "auto"

    if (settings, grid) == (old.get("settings", {}), old.get("grid", {})):
        return attrs["study"]
    return files.text_of(old | {"settings": settings, "grid": grid})


def as_it_ran(study: Study, attrs: Mapping[str, Any]) -> Study:
    """A setting that its release lacked had the value that it then stood for."""
    if attrs["format_version"] == 1:
        version = json.loads(attrs["versions"])["jaxrl-div"]
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        for since, former in study.settings_type.former_defaults.items():
            if release < since:
                study = replace(study, settings={**former, **study.settings})
    return study


def outdated(study: Study, attrs: Mapping[str, Any]) -> str:
    """Return why no run of today may join these runs, or "" if any may."""
    if attrs["format_version"] > LAST_OLD_FORMAT:
        return attrs.get("outdated", "")  # which a merge of older runs passes on
    return next(filter(None, (cell.change_since_format_2 for cell in study.cells)), "")
