"""Exact values of a finite MDP, by value iteration and linear solves.

A policy is an array of action probabilities, shape [S, A].
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from jaxrl_div.errors import StudyError
from jaxrl_div.problems.tabular_model import TabularModel

# Value iteration stops when no value moves by more than this share of the largest.
TOLERANCE = 1e-15
TOLERANCE_AFTER_SOLVE = 1e-13  # A linear solve has rounding errors of its own.
SWEEPS_PER_ROUND = 1000
MAX_ROUNDS = 50


def action_values(
    mdp: TabularModel, gamma: float, policy: np.ndarray | None = None
) -> np.ndarray:
    """Return Q*, or the Q of a policy, to within rounding. The shape is [S, A].

    At γ = 1, a policy that circles for ever with no reward is worth 0. The Bellman
    equation then has many solutions, and Q* is the least that is at least 0 there.

    Raises:
        StudyError: At γ = 1, if an episode cannot end or a value is infinite.
    """
    if not 0 <= gamma <= 1:
        raise StudyError(f"gamma = {gamma!r}: must be from 0 to 1.")
    rewards, values = mdp.expected_rewards, np.zeros(mdp.num_states)
    may_stop = np.zeros(mdp.num_states, bool)
    if gamma == 1:
        _check_can_terminate(mdp, policy)
        if policy is None:
            may_stop = _can_avoid_termination(mdp, rewards == 0)
            if rewards.min() < 0 < rewards.max():  # Sweeps from 0 could overshoot.
                values = _evaluate_policy(mdp, gamma, rewards, _proper_policy(mdp))
    return _value_iteration(mdp, gamma, rewards, policy, may_stop, values)


def greatest_value(mdp: TabularModel, gamma: float, rewards: np.ndarray) -> float:
    """Return the greatest Q of any policy that may also stop at any time, for γ < 1.

    Stopping covers time limits, and the values on the way to a fixed point. Only states
    that an episode can reach count. `rewards` are expected ones, of shape [S, A].
    """
    visited = reachable(mdp)
    best = rewards[visited].max()
    if best <= 0:
        return 0.0
    states = np.arange(mdp.num_states)[:, None, None]
    if ((mdp.successors == states).all(2) & (rewards == best))[visited].any():
        # The best reward can be had for ever by staying in place, as in a maze.
        return float(best / (1 - gamma))
    anywhere, zeros = np.ones(mdp.num_states, bool), np.zeros(mdp.num_states)
    q = _value_iteration(mdp, gamma, rewards, None, may_stop=anywhere, values=zeros)
    return float(q[visited].max())


def reachable(
    mdp: TabularModel, start: np.ndarray | None = None, policy: np.ndarray | None = None
) -> np.ndarray:
    """Return whether an episode can take a step in each state, shape [S].

    Args:
        mdp: The problem.
        start: Weights [S] that are above 0 where episodes can start. The default is the
            MDP's own start distribution.
        policy: The action probabilities, shape [S, A]. By default any action is taken.
    """
    start_states = np.flatnonzero(mdp.start if start is None else start)
    steps = _steps_from(start_states, _adjacency(mdp, policy))
    return np.isfinite(steps) & ~mdp.terminal


def has_free_cycle(mdp: TabularModel, values: np.ndarray) -> bool:
    """Return whether some policy goes on for ever, and gains nothing on average.

    At γ = 1, every action of such a cycle is as good as the best under V*, which is
    given as `values`.
    """
    if mdp.expected_rewards[~mdp.terminal].max() < 0:
        return False
    q = mdp.expected_rewards + (mdp.probabilities * values[mdp.successors]).sum(2)
    is_optimal = q >= values[:, None] - 1e-9 * abs(q).max()
    return bool(_can_avoid_termination(mdp, is_optimal).any())


def _value_iteration(
    mdp: TabularModel,
    gamma: float,
    rewards: np.ndarray,
    policy: np.ndarray | None,
    may_stop: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Return Q by value iteration from `values`.

    A state that `may_stop` is worth at least 0. Convergence needs about 36/(1 − γ)
    sweeps. If a round of sweeps is not enough, the next round starts from the exact
    values of the greedy policy.
    """
    # Q has shape [A, S] here, since NumPy is slow to reduce a short last axis.
    num_states, num_actions = mdp.num_states, mdp.num_actions
    pairs = np.arange(num_states * num_actions).reshape(num_states, num_actions)
    nonterminal = ~mdp.terminal
    discounts = gamma * sparse.diags_array(
        np.tile(nonterminal, num_actions), dtype=float
    )
    discounted = discounts @ mdp.transitions[pairs.T.ravel()]
    immediate = rewards.T * nonterminal
    floor = np.where(may_stop, 0, -np.inf)

    for round_number in range(MAX_ROUNDS + num_states // SWEEPS_PER_ROUND):
        tolerance = TOLERANCE_AFTER_SOLVE if round_number else TOLERANCE
        for _ in range(SWEEPS_PER_ROUND):
            q = immediate + (discounted @ values).reshape(num_actions, num_states)
            previous = values
            values = q.max(0) if policy is None else (q * policy.T).sum(0)
            values = np.maximum(values, floor)
            if abs(values - previous).max() <= tolerance * abs(values).max():
                return q.T
        stops = may_stop & (values <= 0)
        greedy = np.eye(num_actions)[q.argmax(0)] * ~stops[:, None]
        evaluated = greedy if policy is None else policy
        if (
            gamma < 1
            or np.isfinite(_steps_to(mdp.terminal | stops, mdp, evaluated)).all()
        ):
            values = np.maximum(_evaluate_policy(mdp, gamma, rewards, evaluated), floor)
    state = mdp.describe(int(abs(values - previous).argmax()))
    raise StudyError(
        f"at gamma = 1 the value of {state} does not settle: a cycle gains reward for "
        "ever. Lower gamma."
    )


def state_values(
    mdp: TabularModel, gamma: float, policy: np.ndarray | None = None
) -> np.ndarray:
    """Return V*, or the V of a policy, to within rounding. The shape is [S]."""
    q = action_values(mdp, gamma, policy)
    return q.max(1) if policy is None else (q * policy).sum(1)


def policy_matrix(policy: np.ndarray) -> sparse.csr_array:
    """Return the [S, S·A] matrix that averages each state's actions under a policy."""
    num_states, num_actions = policy.shape
    pairs = np.arange(num_states * num_actions)
    return sparse.csr_array((policy.ravel(), (pairs // num_actions, pairs)))


def transition_matrix(mdp: TabularModel, policy: np.ndarray) -> sparse.csr_array:
    """Return the [S, S] transition matrix of a policy. A terminal state's row is 0."""
    return policy_matrix(policy * ~mdp.terminal[:, None]) @ mdp.transitions


def _evaluate_policy(
    mdp: TabularModel, gamma: float, rewards: np.ndarray, policy: np.ndarray
) -> np.ndarray:
    """Return a policy's V, which solves (I − γP)V = r."""
    system = sparse.eye_array(mdp.num_states) - gamma * transition_matrix(mdp, policy)
    policy_rewards = (policy * rewards).sum(1) * ~mdp.terminal
    # Iteration is tried first. It suits a chain that mixes fast, whose factorisation
    # would hold a number for each pair of states. A chain that mixes slowly needs many
    # iterations, but has sparse factors.
    values, _ = linalg.lgmres(system, policy_rewards, rtol=1e-13, maxiter=10)
    if abs(system @ values - policy_rewards).max() <= 1e-12 * abs(values).max():
        return values
    return linalg.spsolve(system.tocsc(), policy_rewards)


def _adjacency(mdp: TabularModel, policy: np.ndarray | None) -> sparse.csr_array:
    """Return which state can follow which, under a policy or under any action."""
    any_action = np.ones(mdp.expected_rewards.shape)
    return transition_matrix(mdp, any_action if policy is None else policy) > 0


def _steps_from(states: np.ndarray, adjacency: sparse.csr_array) -> np.ndarray:
    """Return the fewest steps to each state from any of `states`, or infinity."""
    if not len(states):
        return np.full(adjacency.shape[0], np.inf)
    return csgraph.dijkstra(sparse.csr_matrix(adjacency), indices=states, min_only=True)


def _steps_to(
    is_goal: np.ndarray, mdp: TabularModel, policy: np.ndarray | None
) -> np.ndarray:
    """Return the fewest steps from each state to one that `is_goal`, or infinity."""
    return _steps_from(np.flatnonzero(is_goal), _adjacency(mdp, policy).T)


def _proper_policy(mdp: TabularModel) -> np.ndarray:
    """Return a policy that always ends: its actions most often get nearer an end."""
    steps = _steps_to(mdp.terminal, mdp, None)
    nearer = steps[mdp.successors] < steps[:, None, None]
    return np.eye(mdp.num_actions)[(mdp.probabilities * nearer).sum(2).argmax(1)]


def _can_avoid_termination(mdp: TabularModel, allowed: np.ndarray) -> np.ndarray:
    """Return the states [S] from which the `allowed` actions [S, A] need never end."""
    staying = ~mdp.terminal
    while True:
        still_staying = staying & (allowed & staying[mdp.successors].all(2)).any(1)
        if (still_staying == staying).all():
            return staying
        staying = still_staying


def _check_can_terminate(mdp: TabularModel, policy: np.ndarray | None) -> None:
    stranded = np.flatnonzero(np.isinf(_steps_to(mdp.terminal, mdp, policy)))
    if len(stranded):
        end = "goal" if mdp.layout else "terminal state"
        others = f" or {len(stranded) - 1:,} more" if len(stranded) > 1 else ""
        under_policy = "" if policy is None else " under this policy"
        raise StudyError(
            f"at gamma = 1 every episode must be able to end, but no {end} can be "
            f"reached from {mdp.describe(int(stranded[0]))}{others}{under_policy}. "
            "Lower gamma."
        )
