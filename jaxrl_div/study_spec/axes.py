"""One axis of a study's grid: its labels, and the settings that each stands for."""

import json
import math
from typing import Any, NamedTuple

from jaxrl_div.errors import StudyError

Label = bool | int | float | str
# `Dataset.sel` takes these names for its own options, and silently selects nothing.
XARRAY_KEYWORDS = "method", "tolerance", "drop", "indexers"
SHOWN_DIGITS = 6  # significant digits, for a label such as 10^(1/3)


class Axis(NamedTuple):
    """One dimension of a study's grid.

    Attributes:
        name: The name of the dimension in the results.
        labels: Its coordinate in the results.
        bundles: For each label, the table of settings that it stands for.
    """

    name: str
    labels: list[Label]
    bundles: list[dict[str, Any]]


def parse_axis(name: str, entries: Any) -> Axis:
    """Return the axis for a list of the setting's values, or a table of bundles."""
    if not isinstance(name, str) or not name.isidentifier():
        raise StudyError(
            f"the axis name {name!r} may hold only letters, digits and underscores."
        )
    if not isinstance(entries, list | dict):
        raise StudyError(
            f"the axis {name!r} must be a list of values or a table of named bundles, "
            f"not {entries!r}. A single value belongs under [settings]."
        )
    if not entries:
        raise StudyError(f"the axis {name!r} is empty. Give it at least one value.")
    if isinstance(entries, list):
        return Axis(name, [to_label(v) for v in entries], [{name: v} for v in entries])

    for label, bundle in entries.items():
        if not isinstance(label, str) or not label.strip() or not label.isprintable():
            raise StudyError(
                f"the label {label!r} of the axis {name!r} must be printable text."
            )
        if not isinstance(bundle, dict):
            raise StudyError(
                f"grid.{name}.{label} must be a table of settings, such as "
                f"{{ replay = true }}, not {bundle!r}. To sweep a table, list tables: "
                "env_params = [{ gravity = 5 }, { gravity = 10 }]."
            )
    return Axis(name, list(entries), list(entries.values()))


def check_labels(axis: Axis) -> None:
    """Check that the labels can be a coordinate: distinct, and of one type."""
    types = {float if type(label) is int else type(label) for label in axis.labels}
    if len(types) > 1 or not types <= {bool, float, str}:
        raise StudyError(
            f"the values of the axis {axis.name!r} must be all numbers, all booleans "
            "or all text."
        )
    if (label := first_repeat(axis.labels)) is not None:
        raise StudyError(f"the axis {axis.name!r} repeats {label!r}.")


def to_label(value: Any) -> Label:
    """Return the label of a setting's value: JSON for a list or table, or the value."""
    if isinstance(value, list | dict):
        return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    return value


def label_text(label: Any) -> str:
    """Return a label as it is shown. A number loses the noise of its last digits."""
    if not isinstance(label, float):
        return str(label)
    rounded = float(f"{label:.10g}")
    is_round = math.isclose(rounded, label, rel_tol=1e-14)
    return repr(rounded if is_round else float(f"{label:.{SHOWN_DIGITS}g}"))


def find_label(wanted: Any, labels: list[Any]) -> int | None:
    """Return the index of a label, or None if there is no such label.

    A number also matches a label that is shown like it, if only one label is.
    """
    if wanted in labels:
        return labels.index(wanted)
    matches = [
        index
        for index, label in enumerate(labels)
        if isinstance(label, float)
        and isinstance(wanted, int | float)
        and label_text(label) == label_text(float(wanted))
    ]
    return matches[0] if len(matches) == 1 else None


def first_repeat(items: list[Any]) -> Any:
    """Return the first item that has come before, or None if all are distinct."""
    seen = set()
    for item in items:
        if item in seen:
            return item
        seen.add(item)
    return None
