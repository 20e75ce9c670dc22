"""Sample-based value iteration in vectorised NumPy: all seeds of a cell at once.

Like ours, it stops when no Q-value moves, keeps curves of max|V|, the change and the
error at the same sweeps, and counts the greedy policy's steps.
"""

import itertools

import numpy as np
from protocol import serve
from scipy import linalg, sparse

import jaxrl_div as jd
from jaxrl_div.learners.planning.config import FIRST_SWEEPS


def prepare(problem, features, grid, seeds, problem_params=None, max_sweeps=30_000):
    mdp = jd.problem(problem, **problem_params or {})
    phi, live = jd.features(mdp, features), ~mdp.terminal[:, None]
    successors, rewards = mdp.successors[..., 0], mdp.expected_rewards[..., None]
    (size, count), actions = phi.shape, mdp.num_actions
    gram, totals = phi.T @ phi, phi.sum(0)[:, None]
    overlapping = gram.nnz > count
    if overlapping:
        inverse, later = (
            linalg.inv(np.tril(gram.toarray())),
            sparse.triu(gram, 1).toarray(),
        )
    phi, transposed = phi.tocsr(), phi.T.tocsr()

    truths = {gamma: mdp.q_star(gamma).max(1) for gamma in grid["gamma"]}
    point_ends = set(FIRST_SWEEPS.tolist())

    def best(q):
        return np.maximum.reduce([q[:, action] for action in range(actions)])

    def greedy_steps(q):
        own = np.arange(size)[:, None]
        reached = np.where(live, successors[own, q.argmax(1)], own)
        steps = np.broadcast_to(1.0 * live, reached.shape)
        for _ in range(10):
            steps = steps + np.take_along_axis(steps, reached, 0)
            reached = np.take_along_axis(reached, reached, 0)
        return np.minimum(steps, 1000).sum(0)

    def cell(gamma, update):
        theta = np.random.default_rng(0).uniform(0, 100, (count, actions * seeds))
        q, curves = phi @ theta, []
        while len(curves) < max_sweeps:
            values = live * best(q.reshape(size, actions, seeds))
            targets = rewards + (gamma * values).take(successors, 0)
            summed = transposed @ targets.reshape(size, -1)
            if update == "standard" and overlapping:
                theta = inverse @ (summed - later @ theta)
            else:
                theta = summed / totals
            q, old = phi @ theta, q
            old -= q
            change, by_run = max(old.max(), -old.min()), values.T.copy()
            measured = len(curves) + 1 in point_ends
            error = abs(by_run - truths[gamma]).sum(1) if measured else None
            curves.append((abs(by_run).max(1), change, error))
            if change <= 1e-9:
                break
        greedy_steps(q.reshape(size, actions, seeds))
        return len(curves) * seeds

    def train():
        return sum(
            cell(*labels) for labels in itertools.product(grid["gamma"], grid["update"])
        )

    return train, float("nan")


serve(prepare)
