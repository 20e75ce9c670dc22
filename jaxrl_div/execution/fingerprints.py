"""Check that the user's code still computes what it did for the stored runs.

A fingerprint is a line of text with a plug-in's name and a digest of what it computes.
One name has a digest for each group that uses it.
"""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, compress, islice
from typing import Any

from jaxrl_div.errors import StudyError
from jaxrl_div.execution import groups
from jaxrl_div.execution.plan import Plan
from jaxrl_div.learners import loop
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems.plugin import Plugin
from jaxrl_div.store.folders import Folder, FolderConflict, Source, conflict
from jaxrl_div.study_spec.study import Study

MAX_DIFF_LINES = 40


def changed_names(stored: Collection[str], current: Collection[str]) -> list[str]:
    """Return the names of the plug-ins with a current digest that was not stored."""
    return sorted(group_by_name(set(current) - set(stored)))


def group_by_name(fingerprints: Collection[str]) -> dict[str, set[str]]:
    """Return the fingerprints of each plug-in, under its name."""
    grouped = defaultdict(set)
    for fingerprint in fingerprints:
        name, _, _ = fingerprint.rpartition(" ")
        grouped[name].add(fingerprint)
    return grouped


def check_unchanged(folder: Folder, plan: Plan) -> None:
    """Raise `FolderConflict` if the study's code has changed since the folder ran it.

    The current code is traced with the settings of each cell that the folder has begun.
    """
    study = plan.study
    user_code = frozenset().union(*(cell.user_code for cell in study.cells))
    if not user_code:
        return
    for source in folder.sources:
        if set(plan.fingerprints) == set(source.plugins):
            continue
        is_begun: Any = source.begun.reshape(len(source.study.cells), -1).any(axis=1)
        cells = [
            _with_current_plugins(cell, study)
            for cell in compress(source.study.cells, is_begun)
            if cell.user_code and cell.user_code <= user_code
        ]
        with loop.numerics(plan.learner):
            current = groups.fingerprints(
                plan.learner, groups.group_cells(plan.learner, cells)
            )
        if names := changed_names(source.plugins, current):
            listed = " and ".join(map(repr, names))
            error = conflict(folder.path, f"results of an earlier version of {listed}")
            diff = islice(_diff_plugins(source.study, study, names), MAX_DIFF_LINES)
            raise FolderConflict("\n".join([str(error), *diff]))


def check_sources_agree(sources: Sequence[Source]) -> None:
    """Raise `StudyError` if two sources of runs used different versions of a plug-in.

    No user's code is run. For each name, one source's digests must include the other's.
    """
    distinct = {frozenset(source.plugins) for source in sources}
    for one, other in combinations(map(group_by_name, distinct), 2):
        for name in one.keys() & other.keys():
            if not (one[name] <= other[name] or other[name] <= one[name]):
                raise StudyError(f"they ran different versions of {name!r}")


def _with_current_plugins(cell: Settings, study: Study) -> Settings:
    """Return a stored cell's settings, with the study's plug-ins of the same names."""
    plugins = {
        setting: study.contents.get((setting, value.name), value)
        for setting, value in cell
        if isinstance(value, Plugin)
    }
    return cell.model_copy(update=plugins)


def _diff_plugins(stored: Study, current: Study, names: list[str]) -> Iterator[str]:
    """Yield a diff of those plug-ins that are files, whose text the folder has kept."""
    for setting, name in stored.contents.keys() & current.contents.keys():
        if name in names:
            before, after = (
                (study.contents[setting, name].ref.text or b"")
                .decode(errors="replace")
                .splitlines()
                for study in (stored, current)
            )
            yield from difflib.unified_diff(
                before, after, "stored", "now", n=1, lineterm=""
            )
