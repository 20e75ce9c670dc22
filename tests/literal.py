"""A reference for the linear algorithms, written as in their papers.

It uses dense arrays and plain loops, and state_probs no code with the learners.
"""

from typing import NamedTuple

import numpy as np

import jaxrl_div as jd


class Problem(NamedTuple):
    """A finite MDP as dense arrays, with its features."""

    P: np.ndarray  # [S, A, S]
    R: np.ndarray  # [S, A, S]
    terminal: np.ndarray
    start: np.ndarray
    phi: np.ndarray  # [S, F]

    @property
    def mdp(self):
        return jd.MDP(self.P, self.R, terminal=self.terminal, start=self.start)


def distributions(rng, *shape, kept=1.0):
    """Draw distributions over the last axis. About the share `kept` is numerator 0."""
    weights = rng.uniform(0.2, 1, shape) * (rng.random(shape) < kept)
    np.put_along_axis(weights, rng.integers(shape[-1], size=(*shape[:-1], 1)), 1, -1)
    return weights / weights.sum(-1, keepdims=True)


def random_problem(seed, states=6, actions=3, features=4, kept=0.5, signed=False):
    """Draw a problem whose last state is terminal. Features sum to 1 unless signed."""
    rng = np.random.default_rng(seed)
    phi = distributions(rng, states, features, kept=kept)
    return Problem(
        distributions(rng, states, actions, states, kept=kept),
        rng.normal(size=(states, actions, states)),
        np.arange(states) == states - 1,
        np.append(distributions(rng, states - 1), 0),
        phi * rng.normal(size=phi.shape) if signed else phi,
    )


def backup(problem, values, gamma):
    """Return E[r + γ V(s′) | s, a], shape [S, A]. Terminal states count as 0."""
    next_values = np.where(problem.terminal, 0, values)
    return (problem.P * (problem.R + gamma * next_values)).sum(2)


def sweep(problem, theta, gamma, samples, averaging):
    """Return the weights next_s one planning sweep, fitted one at a time."""
    phi, theta = problem.phi, theta.copy()
    y = backup(problem, (phi @ theta).max(1), gamma)
    for i, a in np.ndindex(theta.shape):
        numerator = denominator = 0
        for s in samples:
            second_probs = phi[s] @ theta[:, a] - phi[s, i] * theta[i, a]
            numerator += phi[s, i] * (y[s, a] if averaging else y[s, a] - second_probs)
            denominator += phi[s, i] if averaging else phi[s, i] ** 2
        if denominator:
            theta[i, a] = numerator / denominator
    return theta


def policy_values(problem, policy, gamma):
    """Return a policy's state values, by solving the Bellman equation."""
    nonterminal = ~problem.terminal
    chain = np.einsum("sa,sat->st", policy, problem.P) * nonterminal[:, None]
    rewards = (policy * backup(problem, 0, 0)).sum(1) * nonterminal
    return np.linalg.solve(np.eye(len(nonterminal)) - gamma * chain, rewards)


class Learner:
    """A learner whose `change` is for one transition. Callers sample or average it."""

    def __init__(self, problem, settings, theta):
        self.problem, self.settings = problem, settings
        self.theta, self.target_theta, self.w = theta.copy(), theta.copy(), 0 * theta
        self.algorithm, self.gamma = settings["algorithm"], settings["gamma"]
        self.action_values = self.algorithm in ("q-learning", "sarsa")

    def q_values(self, s, theta):
        if self.action_values:
            return self.problem.phi[s] @ theta
        return backup(self.problem, self.problem.phi @ theta[:, 0], self.gamma)[s]

    def policy(self, name, s):
        policy = self.settings.get(name, self.settings["behaviour_policy"])
        if not isinstance(policy, str):
            return policy[s]
        epsilon = 0 if policy == "greedy" else self.settings["epsilon_end"]
        probs = np.full(self.problem.P.shape[1], epsilon / self.problem.P.shape[1])
        q = self.q_values(s, self.theta)
        best = np.flatnonzero(q == q.max())
        probs[best] += (1 - epsilon) / len(best)
        return probs

    def ratio(self, s, a):
        return (
            self.policy("target_policy", s)[a] / self.policy("behaviour_policy", s)[a]
        )

    def discounted_features(self, s):
        return self.gamma * self.problem.phi[s] * (not self.problem.terminal[s])

    def toward(self, s, column, y):
        phi, change = self.problem.phi[s], 0 * self.theta
        for i, weight in enumerate(self.theta[:, column]):
            averaging = self.settings.get("update") == "averaging"
            estimate = weight if averaging else phi @ self.theta[:, column]
            change[i, column] = self.settings["learning_rate"] * (y - estimate) * phi[i]
        return change

    def change(self, s, a, next_s, next_action, second_next_s):
        """Return the changes of θ and of TDC's secondary weights w, stacked."""
        alpha, phi = self.settings["learning_rate"], self.problem.phi[s]
        bootstrap = (
            self.target_theta if self.settings.get("target_network") else self.theta
        )
        values = self.discounted_features(next_s) @ bootstrap
        y = self.problem.R[s, a, next_s]
        y += values[next_action] if self.algorithm == "sarsa" else values.max()
        if self.algorithm == "value-iteration":
            y = self.q_values(s, bootstrap).max()
        change, w = self.toward(s, a * self.action_values, y), 0 * self.theta
        delta, predicted = y - phi @ self.theta[:, 0], phi @ self.w[:, 0]
        if self.algorithm == "residual-gradient":
            change[:, 0] -= alpha * delta * self.discounted_features(second_next_s)
        if self.algorithm == "tdc":
            change[:, 0] -= alpha * predicted * self.discounted_features(next_s)
            w[:, 0] = self.settings["correction_rate"] * (delta - predicted) * phi
        return self.ratio(s, a) * np.stack([change, w])

    def apply(self, change, t):
        self.theta, self.w = self.theta + change[0], self.w + change[1]
        if t % self.settings.get("target_period", 1) == 0:
            self.target_theta = self.theta

    def expected_change(self, state_probs):
        P, total = self.problem.P, 0
        possible = np.argwhere(state_probs[:, None, None] * P)
        for s, a, next_s in possible:
            behaviour = self.policy("behaviour_policy", s)
            prob = state_probs[s] * behaviour[a] * P[s, a, next_s]
            if self.algorithm == "sarsa":
                second_probs = self.policy("behaviour_policy", next_s)
            else:
                second_probs = self.policy("target_policy", s) @ P[s]
            # The second draw is a′ for SARSA, and a successor for residual gradient.
            for other, second_prob in enumerate(second_probs):
                total += prob * second_prob * self.change(s, a, next_s, other, other)
        return total
