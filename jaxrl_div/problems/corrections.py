"""Corrections of what gymnax's environments leave undeclared, or declare wrongly.

An environment is recognised by the class of its parameters, which a wrapper passes on.
So an id, a class, a factory and a wrapped object are all treated alike.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnax.environments.bsuite import discounting_chain, memory_chain
from gymnax.environments.classic_control import cartpole
from gymnax.environments.misc import bernoulli_bandit, gaussian_bandit, meta_maze

# For each parameter, the names of those that it follows from, and its formula.
DerivedParameters = dict[str, tuple[tuple[str, ...], Callable[..., float]]]
NUM_SIGMAS = 5  # The range of a normal reward covers this many standard deviations.


def derived_parameters(params: Any) -> DerivedParameters:
    """Return each field that gymnax does not recompute, with its inputs and formula."""
    if not isinstance(params, cartpole.EnvParams):
        return {}
    return {
        "total_mass": (("masscart", "masspole"), sum),
        "polemass_length": (("masspole", "length"), math.prod),
    }


def observes_clock(params: Any) -> bool:
    """Return whether the agent observes the time, so that the limit ends the task."""
    modules = discounting_chain, bernoulli_bandit, gaussian_bandit, meta_maze
    return isinstance(params, tuple(module.EnvParams for module in modules))


def true_ranges(params: Any) -> list[tuple[int | slice, float, float]]:
    """Return the entries of an observation whose declared range is wrong.

    Each comes with its true least and greatest values.
    """
    if isinstance(params, memory_chain.EnvParams):
        return [(slice(2, None), -1, 1)]  # the bits to remember
    if isinstance(params, gaussian_bandit.EnvParams):
        spread = NUM_SIGMAS * np.hypot(params.sigma_p, params.sigma_l)
        rewards = 0, params.mean_mu - spread, params.mean_mu + spread
        return [(0, min(rewards), max(rewards)), (-1, *_observed_time_range(params))]
    if isinstance(params, meta_maze.EnvParams):
        rewards = 0, params.reward, params.punishment
        return [(-2, min(rewards), max(rewards)), (-1, *_observed_time_range(params))]
    if isinstance(params, bernoulli_bandit.EnvParams):
        return [
            (
                -1,
                *_observed_time_range(
                    params, params.min_lim, params.max_lim, params.t_max
                ),
            )
        ]
    return []


def _observed_time_range(params: Any, *scaling: float) -> tuple[float, float]:
    """Return the range of the observed time. All three tasks scale it alike."""
    times = np.array([0, params.max_steps_in_episode])
    if params.normalize_time:
        times = bernoulli_bandit.time_normalization(times, *scaling)
    return times.min(), times.max()
