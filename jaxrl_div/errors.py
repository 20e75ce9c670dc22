"""The error that bad input raises, our warning, and wording that messages share."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class StudyError(ValueError):
    """An error in the user's input, on which the command exits with status 2."""


class StudyWarning(UserWarning):
    """A warning that runs are missing, or that stored work has to be done again."""


def warn(message: str, callers: int = 1) -> None:
    """Give a `StudyWarning` that points at the code `callers` frames up the stack."""
    warnings.warn(message, StudyWarning, stacklevel=1 + callers)


def unknown_name(what: str, name: object, known: Iterable[object]) -> StudyError:
    """Return the error for a name that is not in `known`, with the closest match."""
    choices = {str(choice).lower(): str(choice) for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    if nearest:
        hint = f"Did you mean {choices[nearest[0]]!r}?"
    elif choices:
        hint = f"Choose from: {', '.join(choices.values())}."
    else:
        hint = "There are none."
    return StudyError(f"unknown {what} {name!r}. {hint}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to read a user's file into a `StudyError` that names it."""
    try:
        yield
    except StudyError as error:
        raise StudyError(f"{path}: {error}") from None
    except OSError as error:
        raise StudyError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise StudyError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
