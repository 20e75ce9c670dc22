"""The page of settings, from their definitions.

python docs/settings.py > docs/settings.md
"""

import ast
import inspect
import json
from collections import defaultdict
from itertools import pairwise
from typing import Literal, get_args, get_origin

from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.learners.settings.base import MAX_FLOAT32

INTRO = """\
<!-- Written by docs/settings.py, from the definitions in jaxrl_div/learners. -->
# Settings

Each goes under `[settings]`, or on an axis of a [study](studies.md). A setting that
does not apply to a run is ignored there.
"""
LEAST = {"dqn": "env", "linear": "env", "planning": "problem"}  # that a run must give
EXAMPLES = {"env": "CartPole-v1", "problem": "baird"}
TYPES = {bool: "true or false", int: "whole,", dict: "a table", list: "a list"}
LIMITS = {
    "ge": "from {:,}",
    "gt": "above {:,}",
    "le": "to {:,}",
    "multiple_of": "in multiples of {:,}",
}


def page():
    kinds_of = defaultdict(list)
    for kind in LEARNERS:
        for row in rows(kind):
            kinds_of[row].append(f"`{kind}`")
    sections = defaultdict(list)
    for row, kinds in kinds_of.items():
        sections[tuple(kinds)].append(row)
    lines = [INTRO]
    for kinds in sorted(sections, key=lambda kinds: -len(kinds)):
        lines += [f"## {' and '.join(kinds).replace(' and ', ', ', len(kinds) - 2)}\n"]
        lines += ["| setting | default | values | meaning |", "|---|---|---|---|"]
        lines += [*sections[kinds], ""]
    return "\n".join(lines)


def rows(kind):
    settings, given = LEARNERS[kind].settings, LEAST[kind]
    defaults, meanings = settings.parse({given: EXAMPLES[given]}), docstrings(settings)
    for name, field in settings.model_fields.items():
        default = "auto" if field.default == "auto" else getattr(defaults, name)
        shown = "" if default is None or name == given else f"`{json.dumps(default)}`"
        meaning = " ".join(meanings[name].split()).replace("|", r"\|")
        yield f"| `{name}` | {shown} | {values(settings, name, field)} | {meaning} |"


def docstrings(settings):
    """Of the fields. A subclass may change a default and keep the meaning."""
    found = {}
    for base in reversed(settings.__mro__[:-2]):
        [definition] = ast.parse(inspect.getsource(base)).body
        for field, after in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = after.value.value
    return found


def values(settings, name, field):
    if name in settings.plugins and name != "env":
        return f"{quoted(settings.plugins[name])}, or [yours](plugins.md)"
    if get_origin(field.annotation) is Literal:
        return quoted(get_args(field.annotation))
    words = []
    for part in parts(field.annotation, *field.metadata):
        if (own := get_origin(part) or part) in list(TYPES):
            words.append(TYPES[own])
        for limit, wording in LIMITS.items():
            if (value := getattr(part, limit, MAX_FLOAT32)) != MAX_FLOAT32:
                words.append(wording.format(value))
    return " ".join(words).replace("list whole,", "list, each")


def parts(*annotations):
    """The types and constraints, however they are nested."""
    for annotation in annotations:
        yield annotation
        yield from parts(*get_args(annotation), *getattr(annotation, "metadata", ()))


def quoted(names):
    return ", ".join(f'`"{name}"`' for name in names)


if __name__ == "__main__":
    print(page(), end="")
