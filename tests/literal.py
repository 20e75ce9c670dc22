"""The linear methods as their papers write them: dense P, one number at a time."""

from typing import NamedTuple

import numpy as np

import jaxrl_div as jd


class Problem(NamedTuple):
    P: np.ndarray  # [S, A, S]
    R: np.ndarray  # [S, A, S]
    terminal: np.ndarray
    start: np.ndarray
    phi: np.ndarray  # [S, F]

    @property
    def mdp(self):
        return jd.MDP(self.P, self.R, terminal=self.terminal, start=self.start)


def distributions(rng, *shape, kept=1.0):
    weights = rng.uniform(0.2, 1, shape) * (rng.random(shape) < kept)
    np.put_along_axis(weights, rng.integers(shape[-1], size=(*shape[:-1], 1)), 1, -1)
    return weights / weights.sum(-1, keepdims=True)


def random_problem(seed, states=6, actions=3, features=4, kept=0.5, signed=False):
    """The last state is terminal. Unless `signed`, features sum to 1."""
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
    """[S, A]. Terminal states count as 0."""
    onward = np.where(problem.terminal, 0, values)
    return (problem.P * (problem.R + gamma * onward)).sum(2)


def sweep(problem, theta, gamma, samples, averaging):
    phi, theta = problem.phi, theta.copy()
    y = backup(problem, (phi @ theta).max(1), gamma)
    for i, a in np.ndindex(theta.shape):
        above = below = 0
        for s in samples:
            others = phi[s] @ theta[:, a] - phi[s, i] * theta[i, a]
            above += phi[s, i] * (y[s, a] if averaging else y[s, a] - others)
            below += phi[s, i] if averaging else phi[s, i] ** 2
        if below:
            theta[i, a] = above / below
    return theta


def policy_values(problem, policy, gamma):
    live = ~problem.terminal
    chain = np.einsum("sa,sat->st", policy, problem.P) * live[:, None]
    rewards = (policy * backup(problem, 0, 0)).sum(1) * live
    return np.linalg.solve(np.eye(len(live)) - gamma * chain, rewards)


class Learner:
    """Its `change` is that of one transition, which callers sample or average."""

    def __init__(self, problem, settings, theta):
        self.problem, self.settings = problem, settings
        self.theta, self.frozen, self.second = theta.copy(), theta.copy(), 0 * theta
        self.algorithm, self.gamma = settings["algorithm"], settings["gamma"]
        self.has_q = self.algorithm in ("q-learning", "sarsa")

    def scores(self, s, theta):
        if self.has_q:
            return self.problem.phi[s] @ theta
        return backup(self.problem, self.problem.phi @ theta[:, 0], self.gamma)[s]

    def policy(self, name, s):
        given = self.settings.get(name, self.settings["behaviour_policy"])
        if not isinstance(given, str):
            return given[s]
        epsilon = 0 if given == "greedy" else self.settings["epsilon_end"]
        chances = np.full(self.problem.P.shape[1], epsilon / self.problem.P.shape[1])
        scores = self.scores(s, self.theta)
        best = np.flatnonzero(scores == scores.max())
        chances[best] += (1 - epsilon) / len(best)
        return chances

    def ratio(self, s, a):
        return (
            self.policy("target_policy", s)[a] / self.policy("behaviour_policy", s)[a]
        )

    def onward(self, s):
        return self.gamma * self.problem.phi[s] * (not self.problem.terminal[s])

    def toward(self, s, column, y):
        phi, change = self.problem.phi[s], 0 * self.theta
        for i, weight in enumerate(self.theta[:, column]):
            averaging = self.settings.get("update") == "averaging"
            estimate = weight if averaging else phi @ self.theta[:, column]
            change[i, column] = self.settings["learning_rate"] * (y - estimate) * phi[i]
        return change

    def change(self, s, a, after, next_action, other_after):
        """Of the weights, and of TDC's second weights."""
        alpha, phi = self.settings["learning_rate"], self.problem.phi[s]
        bootstrap = self.frozen if self.settings.get("target_network") else self.theta
        values = self.onward(after) @ bootstrap
        y = self.problem.R[s, a, after]
        y += values[next_action] if self.algorithm == "sarsa" else values.max()
        if self.algorithm == "value-iteration":
            y = self.scores(s, bootstrap).max()
        change, second = self.toward(s, a * self.has_q, y), 0 * self.theta
        delta, guess = y - phi @ self.theta[:, 0], phi @ self.second[:, 0]
        if self.algorithm == "residual-gradient":
            change[:, 0] -= alpha * delta * self.onward(other_after)
        if self.algorithm == "tdc":
            change[:, 0] -= alpha * guess * self.onward(after)
            second[:, 0] = self.settings["correction_rate"] * (delta - guess) * phi
        return self.ratio(s, a) * np.stack([change, second])

    def apply(self, change, t):
        self.theta, self.second = self.theta + change[0], self.second + change[1]
        if t % self.settings.get("target_period", 1) == 0:
            self.frozen = self.theta

    def expected_change(self, shares):
        P, total = self.problem.P, 0
        for s, a, after in zip(*np.nonzero(shares[:, None, None] * P), strict=True):
            chance = shares[s] * self.policy("behaviour_policy", s)[a] * P[s, a, after]
            if self.algorithm == "sarsa":
                others = self.policy("behaviour_policy", after)
            else:
                others = self.policy("target_policy", s) @ P[s]
            for other, also in enumerate(others):
                total += chance * also * self.change(s, a, after, other, other)
        return total
