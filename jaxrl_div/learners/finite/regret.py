"""The exact regret of a policy: the value that it loses against an optimal one."""

import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.finite.tabular import true_values
from jaxrl_div.problems.mdp import MDP


def policy_regret(mdp: MDP, gamma: float, actions: np.ndarray) -> float:
    """Return V* − V of the policy that takes `actions` [S], averaged over the starts.

    At γ = 1 it is infinite if there is a state from which the policy never ends.
    """
    policy = np.eye(mdp.num_actions)[actions]
    try:
        values = true_values(mdp, gamma, policy.tobytes())
    except StudyError:
        return np.inf
    return max(float(mdp.start @ (true_values(mdp, gamma) - values)), 0)
