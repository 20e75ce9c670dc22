"""One axis of a study's grid: its labels, and the settings that each stands for."""

import json
import math
from typing import Any, NamedTuple

from jaxrl_div.errors import StudyError

Label = bool | int | float | str
# `Dataset.sel` takes these for its own options, and would select nothing, in silence.
XARRAY_KEYWORDS = "method", "tolerance", "drop", "indexers"
DIGITS = 6  # that are shown of a label such as 10^(1/3)


class Axis(NamedTuple):
    name: str
    labels: list[Label]
    bundles: list[dict[str, Any]]


def parse_axis(name: str, entries: Any) -> Axis:
    """A list of values for the setting `name`, or a table of named bundles."""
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
        return Axis(name, [label_of(v) for v in entries], [{name: v} for v in entries])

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
    """Labels become a coordinate, so they are distinct and of one type."""
    kinds = {float if type(label) is int else type(label) for label in axis.labels}
    if len(kinds) > 1 or not kinds <= {bool, float, str}:
        raise StudyError(
            f"the values of the axis {axis.name!r} must be all numbers, all booleans "
            "or all text."
        )
    if (label := first_repeat(axis.labels)) is not None:
        raise StudyError(f"the axis {axis.name!r} repeats {label!r}.")


def label_of(value: Any) -> Label:
    if isinstance(value, list | dict):
        return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    return value


def label_text(label: Any) -> str:
    """Return a label as it is shown. A number loses the noise of its last digits."""
    if not isinstance(label, float):
        return str(label)
    short = float(f"{label:.10g}")
    is_round = math.isclose(short, label, rel_tol=1e-14)
    return repr(short if is_round else float(f"{label:.{DIGITS}g}"))


def find_label(wanted: Any, labels: list[Any]) -> int | None:
    """Return the place of a label, or of the only number that is shown as it is."""
    if wanted in labels:
        return labels.index(wanted)
    alike = [
        place
        for place, label in enumerate(labels)
        if isinstance(label, float)
        and isinstance(wanted, int | float)
        and label_text(label) == label_text(float(wanted))
    ]
    return alike[0] if len(alike) == 1 else None


def first_repeat(items: list[Any]) -> Any:
    seen = set()
    for item in items:
        if item in seen:
            return item
        seen.add(item)
    return None
