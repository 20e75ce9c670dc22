"""The registration of the `dqn` learner. Importing it does not load JAX."""

from typing import TYPE_CHECKING

from jaxrl_div.learners.deep import metrics, verdicts
from jaxrl_div.learners.dqn import results
from jaxrl_div.learners.dqn.former_rule import FORMER_RULE
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.finite import results as finite
from jaxrl_div.learners.spec import LearnerSpec

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner


def _load() -> "Learner":
    from jaxrl_div.learners.dqn.learner import DQN

    return DQN


SPEC = LearnerSpec(
    settings=DQNSettings,
    load=_load,
    example={"env": "CartPole-v1", "steps": 300},
    metrics=results.METRICS,
    judge=results.judge,
    special_cases=verdicts.special_cases,
    q_limit=metrics.q_limit,
    maze=finite.maze_layout,
    leading_results=results.LEADING_RESULTS,
    former_rule=FORMER_RULE,
)
