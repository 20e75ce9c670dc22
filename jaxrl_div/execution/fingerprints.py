"""Whether the user's code still computes what it did for the stored runs.

A fingerprint is a name and a digest. One name has a digest for each group that uses it.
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

MOST_LINES = 40  # of a difference


def changed(then: Collection[str], now: Collection[str]) -> list[str]:
    """The names that have a digest now which they had not then."""
    return sorted(by_name(set(now) - set(then)))


def by_name(fingerprints: Collection[str]) -> dict[str, set[str]]:
    found = defaultdict(set)
    for line in fingerprints:
        found[line.rpartition(" ")[0]].add(line)
    return found


def check_unchanged(folder: Folder, plan: Plan) -> None:
    """Trace the study's code as it is now, in each setting that the folder ran."""
    study = plan.study
    ours = frozenset().union(*(cell.own_code for cell in study.cells))
    for source in folder.sources if ours else ():
        if set(plan.fingerprints) == set(source.plugins):
            continue
        begun: Any = source.begun.reshape(len(source.study.cells), -1).any(1)
        cells = [
            _with_code_of(study, cell)
            for cell in compress(source.study.cells, begun)
            if cell.own_code and cell.own_code <= ours
        ]
        with loop.numerics(plan.learner):
            now = groups.fingerprints(
                plan.learner, groups.group_cells(plan.learner, cells)
            )
        if names := changed(source.plugins, now):
            listed = " and ".join(map(repr, names))
            refusal = conflict(
                folder.path, f"results of an earlier version of {listed}"
            )
            lines = islice(_difference(source.study, study, names), MOST_LINES)
            raise FolderConflict("\n".join([str(refusal), *lines]))


def check_agree(sources: Sequence[Source]) -> None:
    """Without running any of it: one source's digests must include the other's."""
    distinct = {frozenset(source.plugins) for source in sources}
    for one, other in combinations(map(by_name, distinct), 2):
        for name in one.keys() & other.keys():
            if not (one[name] <= other[name] or other[name] <= one[name]):
                raise StudyError(f"they ran different versions of {name!r}")


def _with_code_of(study: Study, cell: Settings) -> Settings:
    held = ((name, value) for name, value in cell if isinstance(value, Plugin))
    own = {name: study.contents.get((name, old.name), old) for name, old in held}
    return cell.model_copy(update=own)


def _difference(held: Study, asked: Study, names: list[str]) -> Iterator[str]:
    """Of the plug-ins that are files, whose text the folder has kept."""
    for key in held.contents.keys() & asked.contents.keys():
        if key[1] in names:
            there, here = (
                (study.contents[key].ref.text or b"").decode(errors="replace")
                for study in (held, asked)
            )
            yield from difflib.unified_diff(
                there.splitlines(), here.splitlines(), "stored", "now", n=1, lineterm=""
            )
