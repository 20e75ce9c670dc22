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
from jaxrl_div.problems.catalogue import any_id
from jaxrl_div.sweep import disk, files, joining, storage
from jaxrl_div.sweep.checkpoints import PADDING
from jaxrl_div.sweep.journal import HEADER, JOURNALS, Journal, Unfinished
from jaxrl_div.sweep.storage import RESULTS, STUDY, Stored
from jaxrl_div.sweep.study import Study

LOCK = ".lock"
LITTER = LOCK, disk.PARTIAL, ".results.nc.partial", ".DS_Store"  # starts of names
FOREIGN = "files that this study did not write"

Source = Stored | Journal


class Folder:
    """As it was when this was made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.journals = list(Journal.all_in(path))
        self.stored = Stored(path) if (path / RESULTS).exists() else None

    @property
    def sources(self) -> list[Source]:
        """The oldest first."""
        return [*filter(None, [self.stored]), *self.journals]

    def with_runs(self) -> list[Source]:
        return [s for s in self.sources if s is self.stored or s.finished.any()]

    def shown(self) -> list[Source]:
        """Those that have runs, or else the study that is about to have some."""
        if not (sources := self.with_runs() or self.sources[-1:]):
            raise StudyError(
                f"{self.path} is not a results folder: it has no {RESULTS}."
            )
        return sources

    def admit(self, study: Study) -> Study:
        """The study that the folder will hold once `study` has run. Or refuse it."""
        try:
            for journal in self.journals:
                if journal.begun.any():  # its checkpoints must suit this study too
                    joining.joined(
                        joining.narrowed(journal.study, journal.begun), study
                    )
            whole = reduce(joining.joined, [*map(_kept, self.with_runs()), study])
        except StudyError as error:
            raise occupied(self.path, "a study with other settings", error) from None
        self._check_unedited(whole)
        return whole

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
            disk.write_text(self.path / STUDY, journal.text)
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

    def _check_unedited(self, whole: Study) -> None:
        """Its study file is written anew, which must lose nothing of the user's."""
        path = self.path / STUDY
        if not path.exists():
            return
        try:
            with any_id():
                texts = [source.text.encode() for source in self.sources]
                if path.read_bytes().replace(b"\r\n", b"\n") in texts:
                    return
                edited = files.read(path)
                if self.stored:
                    edited = storage.as_it_ran(edited, self.stored.attrs)
            if joining.joined(edited, whole) is not whole:
                raise StudyError("it has seeds or labels that this study leaves out")
        except StudyError as error:
            raise occupied(self.path, f"a {STUDY} with other settings", error) from None


def destination(path: Path) -> Folder:
    """A folder to write to: new, empty, or ours."""
    _check_is_ours(path)
    try:
        return Folder(path)
    except StudyError as error:
        raise occupied(path, f"{FOREIGN} or cannot read", error) from None


@contextmanager
def claimed(path: Path) -> Iterator[Folder]:
    """`destination`, for this process alone. The system frees a dead one's lock."""
    _check_is_ours(path)
    lock = filelock.FileLock(path / LOCK, blocking=False)
    with _as_bad_input(path):
        made = list(takewhile(lambda each: not each.exists(), (path, *path.parents)))
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise occupied(path, "a study that is still running") from None
    try:
        yield destination(path)
    finally:
        with ExitStack() as stack, suppress(OSError):
            stack.callback(lock.release)  # even if Ctrl-C comes now
            (path / LOCK).unlink()
        with suppress(OSError):  # unless something was written
            for each in made:
                each.rmdir()


def whole_of(sources: Sequence[Source]) -> Study:
    """Of one folder's. An earlier journal counts only as far as it has runs."""
    *earlier, last = sources
    return reduce(joining.joined, [*map(_kept, earlier), last.study])


def check_room(path: Path, needed: int, advice: str) -> None:
    existing = next(each for each in (path, *path.parents) if each.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise StudyError(
            f"the results need {decimal(needed)} of disk in {path}, and "
            f"{decimal(free)} is free. {advice}"
        )


def occupied(path: Path, contents: str, detail: object = None) -> StudyError:
    detail = f": {str(detail).rstrip('.')}" if detail else ""
    return StudyError(
        f"{path} holds {contents}{detail}. It is left as it is. Choose another folder "
        "with --out (in Python, out=)."
    )


def _kept(source: Source) -> Study:
    """Seeds and labels that were asked for and never run leave no trace."""
    if isinstance(source, Stored):
        return source.study
    return joining.narrowed(source.study, source.finished)


def _check_is_ours(path: Path) -> None:
    with _as_bad_input(path):
        names = {each.name for each in path.iterdir()} if path.exists() else set()
    if not names & {RESULTS, JOURNALS} and not all(n.startswith(LITTER) for n in names):
        raise occupied(path, FOREIGN)


@contextmanager
def _as_bad_input(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StudyError(f"cannot write results to {path}: {error.strerror}.") from None
