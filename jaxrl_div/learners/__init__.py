"""The learners, each of which is a few pure functions that describe one run.

`protocol` defines those functions, `loop` runs them, and `registry` lists the learners.
"""

from jaxrl_div.learners import dqn

__all__ = ["dqn"]
