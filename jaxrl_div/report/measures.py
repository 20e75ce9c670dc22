"""DQN's metrics by name."""

from jaxrl_div.learners.registry import LEARNERS

MEASURES = {metric.name: metric for metric in LEARNERS["dqn"].metrics}
