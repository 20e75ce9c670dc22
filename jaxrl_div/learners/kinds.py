"""The learners that a study's `kind` can name. A new one is added here."""

from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.settings import Settings

KINDS: dict[str, type[Settings]] = {"dqn": DQNSettings}
