"""A results folder: what it holds, and which studies may add to it."""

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
from jaxrl_div.store.journal import HEADER, JOURNALS, Journal, Unfinished
from jaxrl_div.store.outputs import STUDY
from jaxrl_div.store.results_file import RESULTS, ResultsFile
from jaxrl_div.study_spec import joining
from jaxrl_div.study_spec.study import Study

LOCK = ".lock"
LITTER = LOCK, disk.PARTIAL, ".results.nc.partial", ".DS_Store"  # starts of names
FOREIGN = "files that this study did not write"
ELSEWHERE = "Choose another folder with --out (in Python, out=)"

Source = ResultsFile | Journal


class FolderConflict(StudyError):
    """A folder of ours holds results that are in the way of a new study."""


class Folder:
    """A results folder as it was when this object was made.

    With `fresh`, it is the folder as it will be once its results are moved aside.
    """

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path, self.fresh = path, fresh
        self.journals = [] if fresh else list(Journal.all_in(path))
        self.stored = (
            None if fresh or not (path / RESULTS).exists() else ResultsFile(path)
        )

    @property
    def sources(self) -> list[Source]:
        """The oldest first."""
        return [*filter(None, [self.stored]), *self.journals]

    def with_runs(self) -> list[Source]:
        return [s for s in self.sources if s is self.stored or s.finished.any()]

    def shown(self) -> list[Source]:
        """Those that have runs, or else the study that is about to have some."""
        if not (sources := self.with_runs() or self.sources[-1:]):
            raise results_file.no_results(self.path)
        return sources

    def admit(self, study: Study) -> Study:
        """The study that the folder will hold once `study` has run. Or refuse it."""
        try:
            for journal in self.journals:
                if journal.begun.any():  # its checkpoints must suit this study too
                    joining.join(joining.narrow(journal.study, journal.begun), study)
            whole = reduce(joining.join, [*map(_kept, self.with_runs()), study])
        except StudyError as error:
            detail = str(error).rstrip(".")
            if edits.is_cut_short(self.path, self._texts):
                detail += f". If you ran {self.path / STUDY}, that file is cut short"
            raise conflict(self.path, "a study with other settings", detail) from None
        self._check_study_file(whole)
        return whole

    def is_up_to_date(self, whole: Study) -> bool:
        """Return whether `results.nc` is of this study and has every finished run."""
        stored = self.stored
        return (
            stored is not None and self.with_runs() == [stored] and stored.is_of(whole)
        )

    def adopt_tables(self) -> None:
        """Log the unedited tables of an earlier release, so that they may be replaced.

        They are recognised by the stored runs, so call this before any of those change.
        """
        edits.adopt_unedited(self.path, self._texts, self.stored)

    def has(self, study: Study) -> np.ndarray:
        """Whether each run of an admitted study is finished."""
        has = np.zeros(study.num_runs + 1, bool)  # the last takes the runs at −1
        for source in self.sources:
            if source.finished.any():
                has[joining.positions(source.study, study)[source.finished]] = True
        return has[:-1]

    def unfinished(self, study: Study) -> list[Unfinished]:
        """The checkpoints all of whose runs it has, the most advanced first."""
        found = []
        for journal in self.journals:
            if journal.begun.any():
                where = joining.positions(journal.study, study)
                for checkpoint, saved in journal.checkpoints:
                    real = checkpoint.runs != PADDING
                    runs = np.where(real, where[checkpoint.runs], PADDING)
                    if (runs[real] >= 0).all():
                        found.append(Unfinished(checkpoint, saved, runs))
        return sorted(found, key=lambda each: -each.saved.start)

    def open(self, journal: Journal) -> Journal:
        """Start on a journal, or go on with it. The folder's study is then readable."""
        for known in self.journals:
            journal = known if known.path == journal.path else journal
        journal.open()
        self.journals = [*(j for j in self.journals if j is not journal), journal]
        if self.stored is None:
            outputs.write_text(self.path, STUDY, journal.text)
        return journal

    def tidy(self, whole: Study, finished: np.ndarray) -> None:
        """Once the `finished` runs of `whole` are in the results."""
        for journal in self.journals:
            safe = np.ones(journal.study.num_runs, bool)
            if journal.checkpoints and journal.begun.any():
                where = joining.positions(journal.study, whole)
                safe = np.append(finished, False)[where]
            journal.tidy(safe)
        home = self.path / JOURNALS
        for begun in home.glob(f"*/{disk.PARTIAL}{HEADER}"):
            begun.unlink()
        for each in (*home.glob("*/"), home):
            with suppress(OSError):  # unless it still holds something
                each.rmdir()

    def _check_study_file(self, whole: Study) -> None:
        """Refuse to go on under a `study.toml` that was edited to other settings."""
        if self.fresh:
            return
        edited = edits.edited_study(self.path, self._texts, self.stored)
        try:
            if edited is not None:
                joining.join(edited, whole)
        except StudyError as error:
            raise conflict(self.path, f"a {STUDY} with other settings", error) from None

    @property
    def _texts(self) -> list[str]:
        return [source.text for source in self.sources]


def destination(path: Path, *, fresh: bool = False) -> Folder:
    """Return a folder to write to, which must be new, empty or ours."""
    is_marked = _check_is_ours(path)
    if fresh and is_marked:
        return Folder(path, fresh=True)
    if results_file.has_lost_results(path) and not (path / JOURNALS).exists():
        contents = f"the table of a study whose {RESULTS} was moved or deleted"
        raise conflict(path, contents)
    try:
        folder = Folder(path)
        if folder.stored and not fresh:
            folder.stored.verify()
    except StudyError as error:
        if is_marked:
            raise conflict(path, "results that cannot be read", error) from None
        raise StudyError(_refusal(path, f"{FOREIGN} or cannot read", error)) from None
    return Folder(path, fresh=True) if fresh else folder


@contextmanager
def locked(path: Path, *, fresh: bool = False) -> Iterator[Folder]:
    """`destination`, for this process alone. The system frees a dead one's lock."""
    _check_is_ours(path)
    lock = filelock.FileLock(path / LOCK, blocking=False)
    with _as_bad_input(path):
        made = list(takewhile(lambda each: not each.exists(), (path, *path.parents)))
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
            stack.callback(lock.release)  # even if Ctrl-C comes now
            (path / LOCK).unlink()
        with suppress(OSError):  # unless something was written
            for each in made:
                each.rmdir()


@contextmanager
def offering_fresh() -> Iterator[None]:
    """Add the offer of `--fresh` to each refusal that it would solve."""
    try:
        yield
    except FolderConflict as error:
        offer = "or move the old results aside with --fresh (fresh=True)"
        message = str(error).replace(ELSEWHERE, f"{ELSEWHERE}, {offer}")
        raise StudyError(message) from None


def combined_study(sources: Sequence[Source]) -> Study:
    """Of one folder's. An earlier journal counts only as far as it has runs."""
    *earlier, last = sources
    return reduce(joining.join, [*map(_kept, earlier), last.study])


def outdated(sources: Sequence[Source]) -> str:
    """Return why no run of today may join the runs of these sources, or ""."""
    reasons = (source.outdated for source in sources if source.finished.any())
    return next(filter(None, reasons), "")


def check_room(path: Path, needed: int, advice: str) -> None:
    existing = next(each for each in (path, *path.parents) if each.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise StudyError(
            f"the results need {decimal(needed)} of disk in {path}, and "
            f"{decimal(free)} is free. {advice}"
        )


def conflict(path: Path, contents: str, detail: object = None) -> FolderConflict:
    """Return the refusal of a folder of ours, which has these `contents`."""
    return FolderConflict(_refusal(path, contents, detail))


def _refusal(path: Path, contents: str, detail: object = None) -> str:
    detail = f": {str(detail).rstrip('.')}" if detail else ""
    return f"{path} holds {contents}{detail}. It is left as it is. {ELSEWHERE}."


def _kept(source: Source) -> Study:
    """Seeds and labels that were asked for and never run leave no trace."""
    if isinstance(source, ResultsFile):
        return source.study
    return joining.narrow(source.study, source.finished)


def _check_is_ours(path: Path) -> bool:
    """Refuse a folder of other files, and return whether this one is certainly ours.

    A `results.nc` alone is not certain, since other programs use that name too.
    """
    with _as_bad_input(path):
        names = {each.name for each in path.iterdir()} if path.exists() else set()
    if names & {JOURNALS, outputs.LOG} or results_file.has_our_table(path):
        return True
    if RESULTS not in names and not all(name.startswith(LITTER) for name in names):
        raise StudyError(_refusal(path, FOREIGN))
    return False


@contextmanager
def _as_bad_input(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StudyError(f"cannot write results to {path}: {error.strerror}.") from None
