"""The description by which a learner is registered. Reading it does not load JAX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jaxrl_div.learners.settings.base import Settings

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner


@dataclass(frozen=True, kw_only=True)
class LearnerSpec:
    """Everything that the rest of the package knows about one kind of learner.

    Attributes:
        settings: The class that checks the settings of one run.
        load: A module-level function that imports JAX and returns the functions that
            train a run. It is called late, so that bad input is refused quickly.
        example: The fewest settings that make a short, valid run.
    """

    settings: type[Settings]
    load: Callable[[], "Learner"]
    example: Mapping[str, Any] = field(default_factory=dict)
