"""Keeping a copy of each file and object that a study's settings stand for."""

from pathlib import Path

from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems.plugin import Plugin
from jaxrl_div.store import disk
from jaxrl_div.study_spec.inputs import Contents, copy_of


def save_copies(kind: type[Settings], contents: Contents, folder: Path) -> None:
    for (setting, _), held in contents.items():
        is_code = isinstance(held, Plugin)
        if is_code and held.ref.text is None:
            continue
        (path := folder / copy_of(held).partition(":")[0]).parent.mkdir(exist_ok=True)
        with disk.replacing(path) as partial:
            if is_code:
                partial.write_bytes(held.ref.text)
            else:
                kind.inputs[setting].write(held, partial)
