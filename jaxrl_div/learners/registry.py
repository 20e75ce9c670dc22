"""The learners that a study's `kind` can name. A new learner is added here alone."""

from jaxrl_div.learners.dqn.spec import SPEC as DQN
from jaxrl_div.learners.linear.spec import SPEC as LINEAR
from jaxrl_div.learners.planning.spec import SPEC as PLANNING
from jaxrl_div.learners.spec import LearnerSpec

LEARNERS: dict[str, LearnerSpec] = {"dqn": DQN, "linear": LINEAR, "planning": PLANNING}
