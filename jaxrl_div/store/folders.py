"""A results folder: which runs it holds, and which studies may add to it.

A folder is "ours" if jaxrl-div wrote it. Any other is refused, unless it is empty.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from itertools import takewhile
from pathlib import Path

import filelock
import numpy as np
from rich.filesize import decimal

from jaxrl_div.errors import StudyError
from jaxrl_div.store import disk, edits, outputs, results_file
from jaxrl_div.store.checkpoints import PADDING
from jaxrl_div.store.journal import HEADER, JOURNALS, Journal, ResumableBatch
from jaxrl_div.store.outputs import STUDY
from jaxrl_div.store.results_file import RESULTS, ResultsFile
from jaxrl_div.study_spec import joining
from jaxrl_div.study_spec.study import Study

LOCK = ".lock"
# A folder counts as empty if all its files have names that start with one of these.
IGNORED_PREFIXES = LOCK, disk.PARTIAL_PREFIX, ".results.nc.partial", ".DS_Store"
FOREIGN_FILES = "files that this study did not write"
CHOOSE_ANOTHER = "Choose another folder with --out (in Python, out=)"

Source = ResultsFile | Journal


class FolderConflict(StudyError):
    """A folder of ours holds results that a new study cannot be added to."""


class Folder:
    """A results folder as it was when this object was made.

    Attributes:
        path: Where the folder is.
        fresh: Whether to treat it as empty, as it will be once its results have been
            moved aside.
        journals: Its journals, oldest first.
        stored: Its `results.nc`, or None if it has none.
    """

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path = path
        self.fresh = fresh
        self.journals = [] if fresh else list(Journal.all_in(path))
        self.stored = (
            None if fresh or not (path / RESULTS).exists() else ResultsFile(path)
        )

    @property
    def sources(self) -> list[Source]:
        """The folder's `results.nc`, if any, and then its journals, oldest first."""
        return [*filter(None, [self.stored]), *self.journals]

    def with_runs(self) -> list[Source]:
        """Return the sources, without the journals that have no finished run."""
        return [s for s in self.sources if s is self.stored or s.finished.any()]

    def sources_to_read(self) -> list[Source]:
        """Return the sources that loading or merging this folder reads.

        These are the ones with runs. If no run has finished yet, it is the newest
        journal, whose study says which runs to expect.

        Raises:
            StudyError: If the folder has no source at all.
        """
        if not (sources := self.with_runs() or self.sources[-1:]):
            raise results_file.no_results(self.path)
        return sources

    def admit(self, study: Study) -> Study:
        """Return the combined study that the folder will hold once `study` has run.

        Raises:
            FolderConflict: If its settings differ from those of the folder's runs, or
                from those of a `study.toml` that the user has edited.
        """
        try:
            for journal in self.journals:
                if journal.begun.any():  # Its checkpoints must suit this study too.
                    joining.join(joining.narrow(journal.study, journal.begun), study)
            earlier = map(_study_as_run, self.with_runs())
            combined = reduce(joining.join, [*earlier, study])
        except StudyError as error:
            detail = str(error).rstrip(".")
            if edits.is_cut_short(self.path, self._study_texts):
                detail += f". If you ran {self.path / STUDY}, that file is cut short"
            raise conflict(self.path, "a study with other settings", detail) from None
        self._check_study_file(combined)
        return combined

    def is_up_to_date(self, study: Study) -> bool:
        """Return whether `results.nc` is of this study and has every finished run."""
        stored = self.stored
        return (
            stored is not None and self.with_runs() == [stored] and stored.is_of(study)
        )

    def adopt_tables(self) -> None:
        """Log the unedited tables of an earlier release, so that they may be replaced.

        They are recognised by the stored runs, so call this before any of those change.
        """
        edits.adopt_unedited(self.path, self._study_texts, self.stored)

    def finished_runs(self, study: Study) -> np.ndarray:
        """Return whether each run of an admitted study is finished in this folder."""
        # Runs that the study lacks have the position −1, and land in a spare entry.
        finished = np.zeros(study.num_runs + 1, bool)
        for source in self.sources:
            if source.finished.any():
                finished[joining.run_indices(source.study, study)[source.finished]] = (
                    True
                )
        return finished[:-1]

    def unfinished(self, study: Study) -> list[ResumableBatch]:
        """Return the saved batches that a study can resume, the most advanced first.

        It can resume a batch only if it includes every run of that batch.
        """
        resumable = []
        for journal in self.journals:
            if journal.begun.any():
                positions = joining.run_indices(journal.study, study)
                for checkpoint, header in journal.checkpoints:
                    is_run = checkpoint.runs != PADDING
                    runs = np.where(is_run, positions[checkpoint.runs], PADDING)
                    if (runs[is_run] >= 0).all():
                        resumable.append(ResumableBatch(checkpoint, header, runs))
        return sorted(resumable, key=lambda batch: -batch.header.start)

    def open(self, journal: Journal) -> Journal:
        """Make a journal the folder's newest, and return it ready for recording.

        If the folder has that journal already, the existing object is returned. A
        folder with no results yet also gets its `study.toml` now.
        """
        for existing in self.journals:
            if existing.path == journal.path:
                journal = existing
        journal.open()
        self.journals = [*(j for j in self.journals if j is not journal), journal]
        if self.stored is None:
            outputs.write_text(self.path, STUDY, journal.text)
        return journal

    def remove_journals(self, study: Study, finished: np.ndarray) -> None:
        """Remove the journals, except for the checkpoints of runs that are unfinished.

        Args:
            study: The study whose results have just been written to `results.nc`.
            finished: Whether that file has each of the study's runs.
        """
        for journal in self.journals:
            committed = np.ones(journal.study.num_runs, bool)
            if journal.checkpoints and journal.begun.any():
                # A run that the study lacks has the position −1, and so gets False.
                positions = joining.run_indices(journal.study, study)
                committed = np.append(finished, False)[positions]
            journal.remove_committed(committed)
        root = self.path / JOURNALS
        for partial_header in root.glob(f"*/{disk.PARTIAL_PREFIX}{HEADER}"):
            partial_header.unlink()
        for subfolder in (*root.glob("*/"), root):
            with suppress(OSError):  # It stays if it is not empty.
                subfolder.rmdir()

    def _check_study_file(self, study: Study) -> None:
        """Refuse a study if the user has edited `study.toml` to other settings."""
        if self.fresh:
            return
        edited = edits.edited_study(self.path, self._study_texts, self.stored)
        try:
            if edited is not None:
                joining.join(edited, study)
        except StudyError as error:
            raise conflict(self.path, f"a {STUDY} with other settings", error) from None

    @property
    def _study_texts(self) -> list[str]:
        return [source.text for source in self.sources]


def destination(path: Path, *, fresh: bool = False) -> Folder:
    """Return a folder to write to, without locking or changing it.

    Raises:
        StudyError: If the folder is not new, empty or ours.
        FolderConflict: If its results are lost or unreadable, and `fresh` is false.
    """
    is_certainly_ours = _check_is_ours(path)
    if fresh and is_certainly_ours:
        return Folder(path, fresh=True)
    if results_file.has_lost_results(path) and not (path / JOURNALS).exists():
        contents = f"the table of a study whose {RESULTS} was moved or deleted"
        raise conflict(path, contents)
    try:
        folder = Folder(path)
        if folder.stored and not fresh:
            folder.stored.verify()
    except StudyError as error:
        if is_certainly_ours:
            raise conflict(path, "results that cannot be read", error) from None
        contents = f"{FOREIGN_FILES} or cannot read"
        raise StudyError(_refusal(path, contents, error)) from None
    return Folder(path, fresh=True) if fresh else folder


@contextmanager
def locked(path: Path, *, fresh: bool = False) -> Iterator[Folder]:
    """Yield a folder to write to, which no other process may use in the meantime.

    The folder is created if need be, and removed again if nothing was written to it.
    If the process dies, the operating system releases its lock.
    """
    _check_is_ours(path)
    lock = filelock.FileLock(path / LOCK, blocking=False)
    with _as_study_error(path):
        created = list(takewhile(lambda p: not p.exists(), (path, *path.parents)))
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            # Where a file system has no locks, filelock leaves a marker file. It cannot
            # tell whether a process on another machine is still alive.
            raise StudyError(
                f"{_refusal(path, 'a study that is still running')} If you are sure "
                f"that its job has died, on any machine, delete {path / LOCK}."
            ) from None
    try:
        yield destination(path, fresh=fresh)
    finally:
        with ExitStack() as stack, suppress(OSError):
            stack.callback(lock.release)  # This runs even if Ctrl-C comes now.
            (path / LOCK).unlink()
        with suppress(OSError):  # They stay if something was written.
            for new_folder in created:
                new_folder.rmdir()


@contextmanager
def offering_fresh() -> Iterator[None]:
    """Add the offer of `--fresh` to each refusal that it would solve."""
    try:
        yield
    except FolderConflict as error:
        offer = "or move the old results aside with --fresh (fresh=True)"
        message = str(error).replace(CHOOSE_ANOTHER, f"{CHOOSE_ANOTHER}, {offer}")
        raise StudyError(message) from None


def combined_study(sources: Sequence[Source]) -> Study:
    """Return the study that covers the sources of one folder, given oldest first.

    The last source adds its whole study. An earlier journal adds only the seeds and
    labels that it has finished runs for.
    """
    *earlier, last = sources
    return reduce(joining.join, [*map(_study_as_run, earlier), last.study])


def outdated_reason(sources: Sequence[Source]) -> str:
    """Return why new runs may not be added to these sources', or "" if they may."""
    reasons = (source.outdated_reason for source in sources if source.finished.any())
    return next(filter(None, reasons), "")


def check_disk_space(path: Path, needed: int, advice: str) -> None:
    """Raise a `StudyError` that ends with `advice` unless `needed` bytes are free."""
    existing = next(p for p in (path, *path.parents) if p.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise StudyError(
            f"the results need {decimal(needed)} of disk space in {path}, but only "
            f"{decimal(free)} is free. {advice}"
        )


def conflict(path: Path, contents: str, detail: object = None) -> FolderConflict:
    """Return the error that refuses a folder of ours.

    Its message begins "{path} holds {contents}: {detail}".
    """
    return FolderConflict(_refusal(path, contents, detail))


def _refusal(path: Path, contents: str, detail: object = None) -> str:
    detail = f": {str(detail).rstrip('.')}" if detail else ""
    return f"{path} holds {contents}{detail}. It is left as it is. {CHOOSE_ANOTHER}."


def _study_as_run(source: Source) -> Study:
    """Return a source's study. A journal's loses seeds and labels that have no run."""
    if isinstance(source, ResultsFile):
        return source.study
    return joining.narrow(source.study, source.finished)


def _check_is_ours(path: Path) -> bool:
    """Refuse a folder of other files, and return whether this one is certainly ours.

    A `results.nc` alone is not certain, since other programs use that name too.
    """
    with _as_study_error(path):
        names = {entry.name for entry in path.iterdir()} if path.exists() else set()
    if names & {JOURNALS, outputs.LOG} or results_file.has_our_table(path):
        return True
    is_empty = all(name.startswith(IGNORED_PREFIXES) for name in names)
    if RESULTS not in names and not is_empty:
        raise StudyError(_refusal(path, FOREIGN_FILES))
    return False


@contextmanager
def _as_study_error(path: Path) -> Iterator[None]:
    """Report an `OSError` as bad input, since the user chose this path."""
    try:
        yield
    except OSError as error:
        raise StudyError(f"cannot write results to {path}: {error.strerror}.") from None
