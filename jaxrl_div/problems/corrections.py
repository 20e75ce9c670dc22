"""What gymnax's environments leave undeclared, or declare wrongly.

Each is recognised by the class of its parameters, which a wrapper passes on. So an id,
a class, a factory and a wrapped object are all treated alike.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnax.environments.bsuite import discounting_chain, memory_chain
from gymnax.environments.classic_control import cartpole
from gymnax.environments.misc import bernoulli_bandit, gaussian_bandit, meta_maze

Derived = dict[str, tuple[tuple[str, ...], Callable[..., float]]]
SIGMAS = 5  # of a normal reward, that its range covers


def derived_parameters(params: Any) -> Derived:
    """Return each field that gymnax does not recompute, with its inputs and formula."""
    if not isinstance(params, cartpole.EnvParams):
        return {}
    return {
        "total_mass": (("masscart", "masspole"), sum),
        "polemass_length": (("masspole", "length"), math.prod),
    }


def observes_clock(params: Any) -> bool:
    """Whether the observation counts down to the time limit, which ends the task."""
    modules = discounting_chain, bernoulli_bandit, gaussian_bandit, meta_maze
    return isinstance(params, tuple(module.EnvParams for module in modules))


def true_ranges(params: Any) -> list[tuple[int | slice, float, float]]:
    """Return the entries of an observation whose declared range is wrong.

    Each comes with its true least and greatest values.
    """
    if isinstance(params, memory_chain.EnvParams):
        return [(slice(2, None), -1, 1)]  # the bits to remember
    if isinstance(params, gaussian_bandit.EnvParams):
        spread = SIGMAS * np.hypot(params.sigma_p, params.sigma_l)
        rewards = 0, params.mean_mu - spread, params.mean_mu + spread
        return [(0, min(rewards), max(rewards)), (-1, *_clock(params))]
    if isinstance(params, meta_maze.EnvParams):
        rewards = 0, params.reward, params.punishment
        return [(-2, min(rewards), max(rewards)), (-1, *_clock(params))]
    if isinstance(params, bernoulli_bandit.EnvParams):
        return [(-1, *_clock(params, params.min_lim, params.max_lim, params.t_max))]
    return []


def _clock(params: Any, *scaling: float) -> tuple[float, float]:
    """Return the range of the observed time. All three scale it in the same way."""
    times = np.array([0, params.max_steps_in_episode])
    if params.normalize_time:
        times = bernoulli_bandit.time_normalization(times, *scaling)
    return times.min(), times.max()
