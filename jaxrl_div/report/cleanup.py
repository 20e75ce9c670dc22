"""Clearing away a folder's earlier report, without losing any of the user's work."""

import base64
import os
from pathlib import Path

from jaxrl_div.errors import warn
from jaxrl_div.report import FORMATS
from jaxrl_div.store import outputs
from jaxrl_div.store.outputs import FIGURES, PAGE
from jaxrl_div.store.results_file import RESULTS

# This is on the page of every release that kept no log of the files that it wrote.
PAGE_MARK = b"<h2>How it was run</h2>"


def figure_mark(name: str) -> str:
    """Return the "Creator" to put in a figure's metadata, which marks it as ours.

    It includes the file's name, so that a copy under another name counts as the user's.
    """
    return f"jaxrl-div report: {name}"


def clear(folder: Path) -> set[str]:
    """Remove the unedited page and figures, and return the figures' formats.

    An earlier release kept no log, so its files may or may not have been edited. They
    are kept under new names. Only a figure whose bytes are embedded in the old page is
    known to be unedited, and is removed.
    """
    pages = [path for path in outputs.versions(folder, PAGE) if path.is_file()]
    candidates = (
        path for suffix in FORMATS for path in folder.glob(f"{FIGURES}/*.{suffix}")
    )
    figures = sorted(path for path in candidates if path.is_file())
    old_pages = [path for path in pages if _is_unlogged(folder, path, PAGE_MARK)]
    old_page = b"".join(path.read_bytes() for path in old_pages)
    ours = [path for path in (*figures, *pages) if outputs.is_ours(folder, path)]
    maybe_edited: list[Path] = []
    for path in figures:
        if _is_unlogged(folder, path, os.fsencode(figure_mark(path.name))):
            is_embedded = b',%b"' % base64.b64encode(path.read_bytes()) in old_page
            (ours if is_embedded else maybe_edited).append(path)

    renamed = []
    for path in (*ours, *maybe_edited, *old_pages):
        try:
            if path in ours:
                path.unlink(missing_ok=True)
            else:
                renamed.append(path.rename(outputs.free_name(path, "old")).name)
        except PermissionError:
            warn(
                f"{path} is out of date, but cannot be removed: another program may "
                "have it open."
            )
    if renamed:
        warn(
            f"{folder} has a report from an earlier release, which you may have "
            f"edited. It is kept as {', '.join(renamed)}."
        )
    return {path.suffix[1:] for path in (*ours, *maybe_edited)} & set(FORMATS)


def withdraw(folder: Path) -> None:
    """Clear a report that no longer describes the results, when none will follow it."""
    clear(folder)
    if (page := folder / PAGE).exists() and not outputs.is_ours(folder, page):
        warn(f"{page} is yours and is kept. It does not show the latest results.")


def predates_results(folder: Path) -> bool:
    """Return whether the page is older than `results.nc`, as after an interruption."""
    page, results = outputs.latest(folder, PAGE) or folder / PAGE, folder / RESULTS
    return not page.exists() or page.stat().st_mtime_ns <= results.stat().st_mtime_ns


def _is_unlogged(folder: Path, path: Path, mark: bytes) -> bool:
    """Return whether a file bears our mark, although its name is not in the log."""
    if path.is_symlink() or outputs.is_logged(folder, path):
        return False
    return os.access(path, os.R_OK) and mark in path.read_bytes()
