"""The registration of the `linear` learner. Importing it does not load JAX."""

from typing import TYPE_CHECKING

from jaxrl_div.learners import value_metrics
from jaxrl_div.learners.finite import results as finite
from jaxrl_div.learners.linear import results
from jaxrl_div.learners.linear.settings import LinearSettings
from jaxrl_div.learners.metrics import CurveSpec
from jaxrl_div.learners.spec import LearnerSpec

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner


def _load() -> "Learner":
    from jaxrl_div.learners.linear.learner import LINEAR

    return LINEAR


SPEC = LearnerSpec(
    settings=LinearSettings,
    load=_load,
    example={"problem": "wall-maze", "steps": 300},
    metrics=results.METRICS,
    judge=results.judge,
    special_cases=finite.special_cases,
    curves=CurveSpec(wide_ranging=True),
    q_limit=value_metrics.q_limit,
    maze=finite.maze_layout,
    leading_results=results.LEADING_RESULTS,
    former_rule=results.FORMER_RULE,
)
