"""The one place where results of formats 1 and 2 are given today's shape.

`upgrade` is applied to all results as they are opened or gathered. It changes no stored
value and no file. A measurement that old runs never made stays absent or NaN, like a
diagnostic that nobody asked for. What is special to a learner is declared by that
learner, in its `FormerRule` and in its settings.
"""

import json
import re
import tomllib
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from jaxrl_div.learners.metrics import FormerRule
from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.learners.spec import LearnerSpec
from jaxrl_div.problems import catalogue
from jaxrl_div.store import dimensions, provenance
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.axes import XARRAY_KEYWORDS
from jaxrl_div.study_spec.study import Study

LAST_OLD_FORMAT = 2


def upgrade(stored: xr.Dataset) -> xr.Dataset:
    """Return results in today's shape, whichever release made their runs.

    Runs that a former rule judged get the attribute `former_rule`, which states it.
    """
    results = stored
    if stored.attrs["format_version"] <= LAST_OLD_FORMAT:
        results = _with_provenance(_with_todays_names(results))
    # A merge of old runs has today's format, so the version does not tell their rule.
    spec, finished = LEARNERS.get(stored.attrs["kind"]), results["finished"]
    if spec and (rule := former_rule(spec, results)):
        added = rule.complete(finished.values)
        results = results.assign({n: (finished.dims, x) for n, x in added.items()})
        results = results.assign_attrs(former_rule=rule.note)
    if results is not stored:
        results.set_close(stored.close)
    return results


def former_rule(spec: LearnerSpec, measured: Container[Any]) -> FormerRule | None:
    """Return the learner's former rule, if today's cannot judge these measurements."""
    rule = spec.former_rule
    return rule if rule and rule.lacks not in measured else None


def _with_todays_names(stored: xr.Dataset) -> xr.Dataset:
    """Rename the axes that xarray takes for options, and update the study's text."""
    text = study_text(stored.attrs)
    old_axes = tomllib.loads(stored.attrs["study"]).get("grid", {})
    new_axes = tomllib.loads(text).get("grid", {})
    new_dims = dimensions.name_dimensions(new_axes, XARRAY_KEYWORDS)
    names = {
        old: new_dims[new]
        for old, new in zip(old_axes, new_axes, strict=True)
        if old in XARRAY_KEYWORDS and old in stored.dims
    }
    return stored.rename(names).assign_attrs(study=text)


def _with_provenance(stored: xr.Dataset) -> xr.Dataset:
    """Give format 1 its list of origins, which has only the one in its attributes."""
    if "origins" in stored.attrs:
        return stored
    origin = json.dumps({n: stored.attrs.get(n, "") for n in provenance.FIELDS})
    finished = stored["finished"]
    results = stored.assign(origin=(finished.dims, np.where(finished, 0, -1)))
    # Releases before 0.3 had no plug-ins.
    attrs = provenance.to_attrs([origin]) | {"plugins": "[]"} | stored.attrs
    return results.assign_attrs(attrs)


def study_text(attrs: Mapping[str, Any]) -> str:
    """Return the study that results or a journal hold, as a study file of today."""
    if attrs["format_version"] > LAST_OLD_FORMAT:
        return attrs["study"]
    old = tomllib.loads(attrs["study"])
    settings_type = LEARNERS[old.get("kind", Study.kind)].settings
    new_names = settings_type.renamed

    def renamed(settings: dict[str, Any]) -> dict[str, Any]:
        return {new_names.get(name, name): value for name, value in settings.items()}

    grid, envs = {}, [old.get("settings", {}).get("env")]
    for name, entries in old.get("grid", {}).items():
        if isinstance(entries, dict):
            entries = {label: renamed(bundle) for label, bundle in entries.items()}
            envs += [bundle.get("env") for bundle in entries.values()]
        elif name == "env":
            envs += entries
        if new_names.get(name, name) not in old["grid"]:
            name = new_names[name]
        elif name in XARRAY_KEYWORDS and name not in settings_type.model_fields:
            name += dimensions.SUFFIX
        grid[name] = entries

    settings = renamed(old.get("settings", {}))
    # Old studies spell out the former default of `time_limit`. For a user's own
    # environment "auto" means the same, and is what a study that omits it has now.
    has_own_env = not set(envs) <= {None, *catalogue.DISCRETE}
    has_clock = not set(envs).isdisjoint(catalogue.CLOCKED)
    if has_own_env and not has_clock and settings.get("time_limit") == "bootstrap":
        settings["time_limit"] = "auto"

    if (settings, grid) == (old.get("settings", {}), old.get("grid", {})):
        return attrs["study"]
    return files.format_document(old | {"settings": settings, "grid": grid})


def as_it_ran(study: Study, attrs: Mapping[str, Any]) -> Study:
    """Return the study with the former value of any setting its release lacked."""
    if attrs["format_version"] == 1:
        version = json.loads(attrs["versions"])["jaxrl-div"]
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        for since, former in study.settings_type.former_defaults.items():
            if release < since:
                study = replace(study, settings={**former, **study.settings})
    return study


def outdated_reason(study: Study, attrs: Mapping[str, Any]) -> str:
    """Return why no run of today may join these runs, or "" if any may."""
    if attrs["format_version"] > LAST_OLD_FORMAT:
        return attrs.get("outdated", "")  # A merge of older runs passes it on.
    return next(filter(None, (cell.change_since_format_2 for cell in study.cells)), "")
