"""Starting afresh in a folder, by moving its results into a subfolder.

The folder itself stays where it is, along with the user's other files. It may be the
working directory or hold the study file, and a renamed shard would still match the
pattern that is given to `merge`.
"""

import os
import shutil
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from jaxrl_div.errors import StudyError
from jaxrl_div.store import outputs
from jaxrl_div.store.journal import JOURNALS
from jaxrl_div.store.outputs import FIGURES, LOG, PAGE, RUNS, STUDY
from jaxrl_div.store.results_file import RESULTS

INPUTS = "inputs"


def destination(folder: Path) -> Path | None:
    """Return where the folder's results would be moved to, or None if it has none."""
    if not _movable(folder):
        return None
    names = (folder / f"earlier-{number}" for number in count(1))
    return next(path for path in names if not os.path.lexists(path))


def set_aside(folder: Path) -> Path | None:
    """Move the results of a locked folder into a new subfolder, and return its path.

    It returns None if there are no results. If one move fails, all are undone.
    """
    if (aside := destination(folder)) is None:
        return None
    try:
        with ExitStack() as undo:
            (folder / LOG).touch()  # It marks the folder as ours once the results go.
            aside.mkdir()
            undo.callback(aside.rmdir)
            undo.callback((aside / LOG).unlink, missing_ok=True)
            undo.callback(shutil.rmtree, aside / INPUTS, ignore_errors=True)
            shutil.copy(folder / LOG, aside)
            if (folder / INPUTS).is_dir():  # The new study's file may read these too.
                shutil.copytree(folder / INPUTS, aside / INPUTS)
            for path in _movable(folder):
                moved = path.rename(aside / path.name)
                undo.callback(moved.rename, path)
            undo.pop_all()
    except OSError as error:
        raise StudyError(
            f"cannot move the results in {folder} aside: {error}. Another program may "
            "have one of them open. Nothing was moved."
        ) from None
    return aside


def _movable(folder: Path) -> list[Path]:
    """Return the paths to move.

    The runs come last, so that a process that is killed midway leaves a valid folder.
    """
    tables = [
        path for name in (PAGE, RUNS, STUDY) for path in outputs.versions(folder, name)
    ]
    others = (folder / name for name in (FIGURES, RESULTS, JOURNALS))
    return [*tables, *filter(os.path.lexists, others)]
