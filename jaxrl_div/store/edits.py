"""Finding out whether the user has edited a folder's `study.toml` or `runs.csv`.

Throughout, `texts` are the study files that the folder's sources were stored with, and
`stored` is its `results.nc`, if it has one.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jaxrl_div.errors import StudyError, reading, warn
from jaxrl_div.problems.catalogue import allow_unknown_ids
from jaxrl_div.store import migrations, outputs
from jaxrl_div.store.outputs import RUNS, STUDY
from jaxrl_div.store.results_file import ResultsFile
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.study import Study


def adopt_unedited(
    folder: Path, texts: Sequence[str], stored: ResultsFile | None
) -> None:
    """Log the unedited tables of an earlier release, so that they may be replaced.

    Those releases kept no log of what they wrote. So a table counts as unedited if it
    is exactly what the stored runs would give.
    """
    if _study_text(folder) in texts:
        outputs.adopt(folder, folder / STUDY)
    table = folder / RUNS
    if stored and table.is_file() and not outputs.is_logged(folder, table):
        # A table that another program has open cannot be checked, and stays the user's.
        with suppress(PermissionError):
            if _read_text(table) == stored.table_text():
                outputs.adopt(folder, table)


def edited_study(
    folder: Path, texts: Sequence[str], stored: ResultsFile | None
) -> Study | None:
    """Return the study in `study.toml` if the user has changed it to a valid one.

    If the file is no longer valid, a warning says what is wrong with it.
    """
    path = folder / STUDY
    if outputs.is_ours(folder, path) or _study_text(folder) in (None, *texts):
        return None
    if is_cut_short(folder, texts):
        warn(f"{path} is cut short. Remove it, and it will be written again.")
        return None
    try:
        with allow_unknown_ids():
            edited = files.read(path)
            return migrations.as_it_ran(edited, stored.attrs) if stored else edited
    except StudyError as error:
        warn(f"the folder's study file is not valid, so it is ignored. {error}")
        return None


def is_cut_short(folder: Path, texts: Sequence[str]) -> bool:
    """Return whether `study.toml` holds only the beginning of one of these texts."""
    text = _study_text(folder)
    if text is None or text in texts:
        return False
    return any(complete.startswith(text) for complete in texts)


def _study_text(folder: Path) -> str | None:
    with reading(path := folder / STUDY):
        return _read_text(path) if path.is_file() else None


def _read_text(path: Path) -> str:
    """Read a file as UTF-8 with Unix line endings, whatever bytes it holds."""
    return path.read_bytes().replace(b"\r\n", b"\n").decode(errors="surrogateescape")
