"""Write the manual's page of settings from the classes that define them.

Run it in a process of its own: python docs/settings.py > docs/settings.md
"""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Literal, get_args, get_origin

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings.base import MAX_FLOAT32, Settings

INTRO = """\
<!-- Written by docs/settings.py, from the definitions in jaxrl_div/learners. -->
# Settings

Each setting goes under `[settings]`, or on an axis of a [study](studies.md). A setting
that does not apply to a run is ignored there. The headings name the learners that have
the settings below them.
"""
TYPES = {
    bool: "true or false",
    int: "a whole number",
    dict: "a table",
    list: "a list",
}
LIMITS = {
    "ge": "from {:,}",
    "gt": "above {:,}",
    "le": "to {:,}",
    "multiple_of": "in multiples of {:,}",
}


def load_learners():
    """Import the learners, with each field's docstring as its `description`.

    The option is off in the package. With it, pydantic parses the source of each
    subclass, which can fail for one that was defined by `exec`.
    """
    Settings.model_config["use_attribute_docstrings"] = True
    from jaxrl_div.learners.registry import LEARNERS

    return LEARNERS


def page():
    """Return the page, with a table for each set of learners that share settings."""
    kinds_of_row = defaultdict(list)
    for kind, spec in load_learners().items():
        for row in table_rows(spec):
            kinds_of_row[row].append(f"`{kind}`")
    sections = defaultdict(list)
    for row, kinds in kinds_of_row.items():
        sections[tuple(kinds)].append(row)
    lines = [INTRO]
    for kinds in sorted(sections, key=len, reverse=True):
        *others, last = kinds
        heading = f"{', '.join(others)} and {last}" if others else last
        lines += [f"## {heading}\n"]
        lines += ["| setting | default | values | meaning |", "|---|---|---|---|"]
        lines += [*sections[kinds], ""]
    return "\n".join(lines)


def table_rows(spec):
    """Yield a row of Markdown for each of a learner's settings."""
    required = required_settings(spec)
    defaults = spec.settings.parse(required)
    for name, field in spec.settings.model_fields.items():
        default = "auto" if field.default == "auto" else getattr(defaults, name)
        has_default = default is not None and name not in required
        columns = (
            f"`{name}`",
            f"`{json.dumps(default)}`" if has_default else "",
            allowed_values(spec.settings, name, field),
            " ".join(description(spec.settings, name).split()).replace("|", r"\|"),
        )
        yield f"| {' | '.join(columns)} |"


def required_settings(spec):
    """Return the learner's example, without the settings that have a default."""
    required = dict(spec.example)
    for name in spec.example:
        fewer = {key: value for key, value in required.items() if key != name}
        with suppress(StudyError):
            spec.settings.parse(fewer)
            required = fewer
    return required


def description(settings_type, name):
    """Return a field's docstring, or its base's if it only changes the default."""
    for base in settings_type.__mro__:
        field = base.model_fields.get(name) if issubclass(base, Settings) else None
        if field is not None and field.description:
            return field.description
    raise ValueError(f"{settings_type.__name__}.{name} has no docstring.")


def allowed_values(settings_type, name, field):
    """Return the choices of a setting, or its type and limits, in words."""
    if name in settings_type.plugins and name != "env":
        return f"{quoted(settings_type.plugins[name])}, or [yours](plugins.md)"
    if get_origin(field.annotation) is Literal:
        return quoted(get_args(field.annotation))
    words = []
    for part in flatten(field.annotation, *field.metadata):
        # A constraint may not be hashable, so it is looked for in a list.
        if (origin := get_origin(part) or part) in list(TYPES):
            words.append(TYPES[origin])
        for limit, wording in LIMITS.items():
            if (value := getattr(part, limit, MAX_FLOAT32)) != MAX_FLOAT32:
                words.append(wording.format(value))
    return " ".join(words).replace("list a whole number", "list of whole numbers")


def flatten(*annotations):
    """Yield the types and constraints in annotations, however they are nested."""
    for annotation in annotations:
        yield annotation
        yield from flatten(*get_args(annotation), *getattr(annotation, "metadata", ()))


def quoted(names):
    """Return the names as a list of TOML strings in Markdown."""
    return ", ".join(f'`"{name}"`' for name in names)


if __name__ == "__main__":
    print(page(), end="")
