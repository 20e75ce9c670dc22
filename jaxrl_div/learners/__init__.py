"""Learners: a few pure functions that describe one run. See `protocol.Learner`."""

from jaxrl_div.learners import dqn

__all__ = ["dqn"]
