"""From a study to its results, in memory or in a folder that may have some already."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import xarray as xr

from jaxrl_div.errors import StudyError
from jaxrl_div.execution import engine, fingerprints, plan, stopping
from jaxrl_div.execution.events import Ended, Event
from jaxrl_div.execution.placement import Placement
from jaxrl_div.execution.plan import Plan
from jaxrl_div.store import collation, columns, folders, fresh
from jaxrl_div.store.finished import Finished
from jaxrl_div.store.folders import Folder
from jaxrl_div.store.journal import Journal
from jaxrl_div.study_spec import joining
from jaxrl_div.study_spec.study import Study


def in_memory(study: Study, placement: Placement, progress: bool) -> xr.Dataset:
    planned = plan.make(study, placement)
    with closing(engine.run(planned, show_progress=progress)) as events:
        batches = (event for event in events if isinstance(event, Finished))
        return collation.collate_runs(
            study, planned.layout, batches, planned.fingerprints, planned.workers
        )


def planned_for(folder: Folder, study: Study, placement: Placement) -> Plan:
    """Of the runs that the folder lacks. `study` has been admitted to it."""
    planned = plan.make(
        study, placement, stored=folder.has(study), unfinished=folder.unfinished(study)
    )
    if planned.work and (reason := folders.outdated(folder.sources)):
        contents = "runs of release 0.5 or earlier, which new ones cannot join"
        raise folders.conflict(folder.path, contents, reason)
    fingerprints.check_unchanged(folder, planned)
    if planned.work:
        advice = "Make room, or store less: lower `curve_points`, or split the study."
        folders.check_room(folder.path, planned.disk_bytes, advice)
    return planned


def afresh(folder: Folder, planned: Plan, progress: bool) -> None:
    """Move the folder's results aside, now that nothing can refuse the study."""
    _ = planned.fingerprints  # This traces the user's code, which may still fail.
    if (aside := fresh.set_aside(folder.path)) and progress:
        print(f"The earlier results are now in {aside}", file=sys.stderr)


def in_folder(
    folder: Folder, whole: Study, planned: Plan, progress: bool
) -> xr.Dataset | None:
    """The results of `whole`, or None if a shard of a large study is left in pieces."""
    study, sources = planned.study, folder.with_runs()
    folder.adopt_tables()
    stored = folder.has(study)
    if progress and stored.any():
        said = f"{stored.sum():,} of {study.num_runs:,} runs are stored already"
        print(said, file=sys.stderr)
    if planned.work or not sources:
        journal = Journal.of(folder.path, study, planned.layout, planned.fingerprints)
        journal = folder.open(journal)
        sources = [*(source for source in sources if source is not journal), journal]
        with stopping.deferred() as stop:
            events = engine.run(
                planned, show_progress=progress, checkpoints=journal.path, stop=stop
            )
            with closing(events):
                journal.record(
                    map(_for_the_journal, events), at_once=planned.side_by_side
                )
    covered = stored | planned.placement.share(study.num_runs)
    if planned.is_large and not covered.all():
        return None  # each shard's results would be as long as the whole study's
    return collation.commit(folder, whole, sources, planned.workers)


def _for_the_journal(event: Event | None) -> Finished | Path | None:
    if isinstance(event, Ended):
        return event.spent
    return event if isinstance(event, Finished) else None


def merge(paths: Sequence[Path], folder: Folder) -> xr.Dataset:
    """Into a claimed folder, which keeps the runs that it has."""
    sources, whole = folder.with_runs(), None
    for path in paths:
        is_target = path.exists() and path.samefile(folder.path)
        theirs = (folder if is_target else Folder(path)).shown()
        sources += [source for source in theirs if source not in sources]
        try:
            own = folders.combined_study(theirs)
            whole = joining.join(whole, own) if whole else own
            fingerprints.check_agree(sources)
        except StudyError as error:
            raise StudyError(
                f"{path} (here) is not of the same study as the folders before it "
                f"(there): {error}."
            ) from None
    assert whole is not None
    recent = [s for s in sources if not s.outdated and s.finished.any()]
    if recent and (reason := folders.outdated(sources)):
        raise StudyError(
            "some of these folders have runs of release 0.5 or earlier, which newer "
            f"ones cannot join: {reason}. Run those shards again with --fresh."
        )
    whole = folder.admit(whole)
    layout = columns.merge_layouts(source.layout for source in sources)
    needed = columns.bytes_on_disk(layout, whole.num_runs)
    folders.check_room(folder.path, needed, "Make room, or merge elsewhere.")
    (folder.path / folders.JOURNALS).mkdir(exist_ok=True)  # marks the folder as ours
    folder.adopt_tables()
    return collation.commit(folder, whole, sources)
