"""The moments of the features, from which an algorithm builds its matrices A and b."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from jaxrl_div.problems import solving
from jaxrl_div.problems.mdp import MDP


@dataclass(frozen=True)
class Moments:
    """Expectations of linear features on a finite MDP, under a fixed target policy.

    There are N rows, which are states or, for action values, state-action pairs. There
    are W weights. φ is a row's features, and φ′ the expected features of what that row
    bootstraps from.

    Attributes:
        features: φ, shape [N, W]. A terminal state's are 0.
        next_features: φ′, shape [N, W].
        rewards: The expected reward of each row, shape [N].
        distribution: The probability that an update falls on each row, shape [N].
        true_values: The target policy's state values, shape [S].
        averaging: Whether updates take the averaging form.
    """

    features: sparse.csr_array
    next_features: sparse.csr_array
    rewards: np.ndarray
    distribution: np.ndarray
    true_values: np.ndarray
    averaging: bool

    @cached_property
    def phi_phi(self) -> np.ndarray:
        """E[φ φᵀ], shape [W, W].

        An averaging update moves each weight by its own error, so there it is the
        diagonal matrix of E[φ].
        """
        if self.averaging:
            return np.diag(self.features.T @ self.distribution)
        return self._outer_mean(self.features, self.features)

    @cached_property
    def phi_next(self) -> np.ndarray:
        """E[φ φ′ᵀ], shape [W, W]."""
        return self._outer_mean(self.features, self.next_features)

    @cached_property
    def next_next(self) -> np.ndarray:
        """E[φ′ φ′ᵀ], shape [W, W]."""
        return self._outer_mean(self.next_features, self.next_features)

    def phi_mean(self, x: np.ndarray) -> np.ndarray:
        """Return E[x φ], shape [W], for a number x in each row."""
        return self.features.T @ (self.distribution * x)

    def next_mean(self, x: np.ndarray) -> np.ndarray:
        """Return E[x φ′], shape [W], for a number x in each row."""
        return self.next_features.T @ (self.distribution * x)

    def td_system(self, gamma: float) -> tuple[np.ndarray, np.ndarray]:
        """Return TD's A = E[φ (φ − γφ′)ᵀ] and b = E[r φ], at a step size of 1."""
        return self.phi_phi - gamma * self.phi_next, self.phi_mean(self.rewards)

    def _outer_mean(
        self, left: sparse.csr_array, right: sparse.csr_array
    ) -> np.ndarray:
        return (left.T @ sparse.diags_array(self.distribution) @ right).toarray()


def feature_moments(
    mdp: MDP,
    features: sparse.csr_array,
    *,
    target_policy: np.ndarray,
    behaviour_policy: np.ndarray,
    distribution: np.ndarray,
    gamma: float,
    action_values: bool,
    averaging: bool,
) -> Moments:
    """Return the moments of an MDP's features.

    Args:
        mdp: The problem.
        features: Each state's features, shape [S, F].
        target_policy: The policy that is bootstrapped from, shape [S, A].
        behaviour_policy: The policy that chooses the updated actions, shape [S, A].
        distribution: The probability that an update falls on each state, shape [S].
        gamma: The discount of the true values.
        action_values: Whether each action has weights of its own.
        averaging: Whether updates take the averaging form.
    """
    features = sparse.diags_array(1.0 * ~mdp.terminal) @ features
    policy_mean, rewards = (
        solving.policy_matrix(target_policy),
        mdp.expected_rewards.ravel(),
    )
    if action_values:
        features = sparse.kron(features, sparse.eye_array(mdp.num_actions), "csr")
        next_features = mdp.transitions @ (policy_mean @ features)
        distribution = (distribution[:, None] * behaviour_policy).ravel()
    else:
        next_features = policy_mean @ mdp.transitions @ features
        rewards = policy_mean @ rewards
    return Moments(
        features=features,
        next_features=next_features,
        rewards=rewards,
        distribution=distribution,
        true_values=solving.state_values(mdp, gamma, target_policy),
        averaging=averaging,
    )
