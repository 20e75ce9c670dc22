"""Copying a study's inputs into its results folder, so that it can be run again."""

from pathlib import Path

from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.problems.plugin import Plugin
from jaxrl_div.store import disk
from jaxrl_div.study_spec.inputs import Contents, stored_reference


def save_copies(
    settings_type: type[Settings], contents: Contents, folder: Path
) -> None:
    """Write a copy of each file and object that a study's settings refer to.

    A plug-in that has no source text is left out.

    Args:
        settings_type: The learner's settings, which know how to write each input.
        contents: The study's loaded inputs.
        folder: The results folder. The copies go in its subfolder `inputs`.
    """
    for (setting, _), content in contents.items():
        is_code = isinstance(content, Plugin)
        if is_code and content.ref.text is None:
            continue
        # A plug-in is referred to as "file:name".
        path = folder / stored_reference(content).partition(":")[0]
        path.parent.mkdir(exist_ok=True)
        with disk.atomic_write(path) as partial:
            if is_code:
                partial.write_bytes(content.ref.text)
            else:
                settings_type.inputs[setting].write(content, partial)
