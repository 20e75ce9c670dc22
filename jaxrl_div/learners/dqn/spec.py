"""The registration of the `dqn` learner. Importing it does not load JAX."""

from typing import TYPE_CHECKING

from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.spec import LearnerSpec

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner


def _load() -> "Learner":
    from jaxrl_div.learners.dqn.learner import DQN

    return DQN


SPEC = LearnerSpec(
    settings=DQNSettings, load=_load, example={"env": "CartPole-v1", "steps": 300}
)
