"""The registration of the `planning` learner. Importing it does not load JAX."""

from typing import TYPE_CHECKING

from jaxrl_div.learners.finite import results as finite
from jaxrl_div.learners.planning import results
from jaxrl_div.learners.planning.settings import PlanningSettings
from jaxrl_div.learners.spec import LearnerSpec

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner


def _load() -> "Learner":
    from jaxrl_div.learners.planning.learner import PLANNING

    return PLANNING


SPEC = LearnerSpec(
    settings=PlanningSettings,
    load=_load,
    example={"problem": "baird", "max_sweeps": 30},
    metrics=results.METRICS,
    judge=results.judge,
    special_cases=results.special_cases,
    curves=results.CURVES,
    maze=finite.maze_layout,
    leading_results=results.LEADING_RESULTS,
    former_rule=results.FORMER_RULE,
)
