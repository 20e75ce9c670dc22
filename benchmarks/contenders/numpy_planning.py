"""Sample-based value iteration in NumPy, vectorised over the seeds of a cell.

It does the same work as the `planning` learner. It stops when no Q-value moves, records
curves of max|V|, the change and the error at the same sweeps, and counts the greedy
policy's steps.
"""

import itertools

import numpy as np
from protocol import serve
from scipy import linalg, sparse

import jaxrl_div as jd
from jaxrl_div.learners.planning.config import FIRST_SWEEPS


def prepare(problem, features, grid, seeds, problem_params=None, max_sweeps=30_000):
    """Return a function that trains the grid, and counts the sweeps of all runs."""
    mdp = jd.problem(problem, **problem_params or {})
    phi, nonterminal = jd.features(mdp, features), ~mdp.terminal[:, None]
    successors, rewards = mdp.successors[..., 0], mdp.expected_rewards[..., None]
    (num_states, num_features), num_actions = phi.shape, mdp.num_actions
    gram, feature_sums = phi.T @ phi, phi.sum(0)[:, None]
    overlapping = gram.nnz > num_features
    if overlapping:
        # Fitting the features in index order is a Gauss-Seidel step.
        inverse, upper = (
            linalg.inv(np.tril(gram.toarray())),
            sparse.triu(gram, 1).toarray(),
        )
    phi, transposed = phi.tocsr(), phi.T.tocsr()

    true_values = {gamma: mdp.q_star(gamma).max(1) for gamma in grid["gamma"]}
    point_ends = set(FIRST_SWEEPS.tolist())

    def max_over_actions(q):
        return np.maximum.reduce([q[:, action] for action in range(num_actions)])

    def greedy_steps(q):
        """Return each run's greedy steps to the goal, summed over the starts."""
        states = np.arange(num_states)[:, None]
        reached = np.where(nonterminal, successors[states, q.argmax(1)], states)
        steps = np.broadcast_to(1.0 * nonterminal, reached.shape)
        for _ in range(10):  # Each pass doubles the number of steps followed.
            steps = steps + np.take_along_axis(steps, reached, 0)
            reached = np.take_along_axis(reached, reached, 0)
        return np.minimum(steps, 1000).sum(0)

    def train_cell(gamma, update):
        """Train all seeds of one cell, and return their total number of sweeps."""
        theta = np.random.default_rng(0).uniform(
            0, 100, (num_features, num_actions * seeds)
        )
        q, curves = phi @ theta, []
        while len(curves) < max_sweeps:
            values = nonterminal * max_over_actions(
                q.reshape(num_states, num_actions, seeds)
            )
            targets = rewards + (gamma * values).take(successors, 0)
            summed = transposed @ targets.reshape(num_states, -1)
            if update == "standard" and overlapping:
                theta = inverse @ (summed - upper @ theta)
            else:
                theta = summed / feature_sums
            q, old_q = phi @ theta, q
            old_q -= q
            change, by_run = max(old_q.max(), -old_q.min()), values.T.copy()
            measured = len(curves) + 1 in point_ends
            error = abs(by_run - true_values[gamma]).sum(1) if measured else None
            curves.append((abs(by_run).max(1), change, error))
            if change <= 1e-9:
                break
        greedy_steps(q.reshape(num_states, num_actions, seeds))
        return len(curves) * seeds

    def train():
        return sum(
            train_cell(*labels)
            for labels in itertools.product(grid["gamma"], grid["update"])
        )

    return train, float("nan")


serve(prepare)
