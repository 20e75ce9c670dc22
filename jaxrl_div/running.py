"""Take a study to its results, in memory or in a folder that may hold some already."""

import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import xarray as xr

from jaxrl_div.errors import StudyError
from jaxrl_div.execution import engine, fingerprints, stopping
from jaxrl_div.execution.events import Event, TaskEnded
from jaxrl_div.execution.placement import Placement
from jaxrl_div.execution.plan import Plan
from jaxrl_div.execution.plan import make as make_plan
from jaxrl_div.store import collation, columns, folders, fresh
from jaxrl_div.store.finished import FinishedBatch
from jaxrl_div.store.folders import Folder
from jaxrl_div.store.journal import Journal
from jaxrl_div.study_spec import joining
from jaxrl_div.study_spec.study import Study


def run_in_memory(study: Study, placement: Placement, *, progress: bool) -> xr.Dataset:
    """Train a study and return its results, without a results folder."""
    plan = make_plan(study, placement)
    with closing(engine.run(plan, show_progress=progress)) as events:
        batches = (event for event in events if isinstance(event, FinishedBatch))
        return collation.collate_runs(
            study, plan.layout, batches, plan.fingerprints, plan.num_workers
        )


def plan_missing_runs(folder: Folder, study: Study, placement: Placement) -> Plan:
    """Return a plan for the runs that a folder lacks. It must have admitted the study.

    Raises:
        StudyError: If the new runs cannot join the stored ones, or do not fit.
    """
    plan = make_plan(
        study,
        placement,
        stored=folder.finished_runs(study),
        unfinished=folder.unfinished(study),
    )
    if plan.work and (reason := folders.outdated_reason(folder.sources)):
        contents = "runs of release 0.5 or earlier, which new ones cannot join"
        raise folders.conflict(folder.path, contents, reason)
    fingerprints.check_unchanged(folder, plan)
    if plan.work:
        advice = "Make room, or store less: lower `curve_points`, or split the study."
        folders.check_disk_space(folder.path, plan.disk_bytes, advice)
    return plan


def set_results_aside(folder: Folder, plan: Plan, *, progress: bool) -> None:
    """Move the folder's results aside, once nothing can refuse the planned study."""
    _ = plan.fingerprints  # This traces the user's code, which may still fail.
    if (destination := fresh.set_aside(folder.path)) and progress:
        print(f"The earlier results are now in {destination}", file=sys.stderr)


def run_in_folder(
    folder: Folder, combined_study: Study, plan: Plan, *, progress: bool
) -> xr.Dataset | None:
    """Train the planned runs, store them as they finish, and write the results file.

    Args:
        folder: A results folder that this process has locked.
        combined_study: The planned study, joined with the one that the folder holds.
        plan: The runs to train.
        progress: Whether to show progress on standard error.

    Returns:
        The results of `combined_study`. For a shard of a large study it returns None,
        and the runs stay in the journal until the shards are merged.
    """
    study, sources = plan.study, folder.with_runs()
    folder.adopt_tables()
    stored = folder.finished_runs(study)
    if progress and stored.any():
        message = f"{stored.sum():,} of {study.num_runs:,} runs are stored already"
        print(message, file=sys.stderr)
    if plan.work or not sources:
        journal = Journal.for_study(folder.path, study, plan.layout, plan.fingerprints)
        journal = folder.open(journal)
        sources = [*(source for source in sources if source is not journal), journal]
        with stopping.deferred() as should_stop:
            events = engine.run(
                plan,
                show_progress=progress,
                checkpoint_folder=journal.path,
                should_stop=should_stop,
            )
            with closing(events):
                journal.record(map(_journal_entry, events), at_once=plan.stores_at_once)
    covered = stored | plan.placement.in_shard(study.num_runs)
    if plan.is_large and not covered.all():
        return None  # Each shard's results file would be as large as the whole study's.
    return collation.commit(folder, combined_study, sources, plan.num_workers)


def _journal_entry(event: Event | None) -> FinishedBatch | Path | None:
    """Return the runs to store, or the checkpoint to remove, that an event holds."""
    if isinstance(event, TaskEnded):
        return event.obsolete_checkpoint
    return event if isinstance(event, FinishedBatch) else None


def merge(paths: Sequence[Path], folder: Folder) -> xr.Dataset:
    """Merge the runs at `paths` into a locked folder, which keeps those that it has."""
    sources, combined = folder.with_runs(), None
    for path in paths:
        is_target = path.exists() and path.samefile(folder.path)
        shard_sources = (folder if is_target else Folder(path)).sources_to_read()
        sources += [source for source in shard_sources if source not in sources]
        try:
            study = folders.combined_study(shard_sources)
            combined = joining.join(combined, study) if combined else study
            fingerprints.check_sources_agree(sources)
        except StudyError as error:
            raise StudyError(
                f"{path} (here) is not of the same study as the folders before it "
                f"(there): {error}."
            ) from None
    assert combined is not None
    has_recent_runs = any(not s.outdated_reason and s.finished.any() for s in sources)
    if has_recent_runs and (reason := folders.outdated_reason(sources)):
        raise StudyError(
            "some of these folders have runs of release 0.5 or earlier, which newer "
            f"ones cannot join: {reason}. Run those shards again with --fresh."
        )
    combined = folder.admit(combined)
    layout = columns.merge_layouts(source.layout for source in sources)
    needed = columns.bytes_on_disk(layout, combined.num_runs)
    folders.check_disk_space(folder.path, needed, "Make room, or merge elsewhere.")
    (folder.path / folders.JOURNALS).mkdir(exist_ok=True)  # It marks a results folder.
    folder.adopt_tables()
    return collation.commit(folder, combined, sources)
