"""The registration of the `linear` learner. Importing it does not load JAX."""

from typing import TYPE_CHECKING

from jaxrl_div.learners.linear.settings import LinearSettings
from jaxrl_div.learners.spec import LearnerSpec

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner


def _load() -> "Learner":
    from jaxrl_div.learners.linear.learner import LINEAR

    return LINEAR


SPEC = LearnerSpec(
    settings=LinearSettings, load=_load, example={"problem": "baird", "steps": 300}
)
