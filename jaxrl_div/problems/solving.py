"""Exact values of a finite MDP, by value iteration."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from jaxrl_div.errors import StudyError
from jaxrl_div.problems.mdp import MDP

ROUNDING = 1e-15, 1e-13  # of the largest value: at first, and after an exact solution
SWEEPS_A_ROUND = 1000
ROUNDS = 50


def action_values(
    mdp: MDP, gamma: float, policy: np.ndarray | None = None
) -> np.ndarray:
    """Q*, or Q of a policy of shape [S, A], to within rounding.

    At γ = 1, a policy that circles for ever with no reward is worth 0. The Bellman
    equation then has many solutions, and Q* is the least that is at least 0 there.
    """
    if not 0 <= gamma <= 1:
        raise StudyError(f"gamma = {gamma!r}: must be from 0 to 1.")
    rewards, values = mdp.expected_rewards, np.zeros(mdp.num_states)
    may_stop = np.zeros(mdp.num_states, bool)
    if gamma == 1:
        _check_ends(mdp, policy)
        if policy is None:
            may_stop = _can_stay(mdp, rewards == 0)
            if rewards.min() < 0 < rewards.max():  # sweeps from 0 could overshoot
                values = _evaluate(mdp, gamma, rewards, _toward_an_end(mdp))
    return _iterate(mdp, gamma, rewards, policy, may_stop, values)


def greatest_value(mdp: MDP, gamma: float, rewards: np.ndarray) -> float:
    """The greatest Q of any policy that may also stop at any time, for γ < 1.

    Stopping covers time limits, and the values on the way to a fixed point. Only states
    that an episode can reach count. `rewards` are expected ones, of shape [S, A].
    """
    visited = reachable(mdp)
    best = rewards[visited].max()
    if best <= 0:
        return 0.0
    own = np.arange(mdp.num_states)[:, None, None]
    if ((mdp.successors == own).all(2) & (rewards == best))[visited].any():
        return float(best / (1 - gamma))  # as in a maze, where no solving is needed
    anywhere, zeros = np.ones(mdp.num_states, bool), np.zeros(mdp.num_states)
    return float(_iterate(mdp, gamma, rewards, None, anywhere, zeros)[visited].max())


def reachable(
    mdp: MDP, start: np.ndarray | None = None, policy: np.ndarray | None = None
) -> np.ndarray:
    """Whether an episode can take a step in each state, shape [S].

    Args:
        start: Is above 0 where episodes can start. The default is the MDP's own.
        policy: The action probabilities, shape [S, A]. By default any action is taken.
    """
    first = np.flatnonzero(mdp.start if start is None else start)
    return np.isfinite(_steps_from(first, _moves(mdp, policy))) & ~mdp.terminal


def has_free_cycle(mdp: MDP, values: np.ndarray) -> bool:
    """Whether some policy goes on for ever, and gains nothing on average.

    At γ = 1, every action of such a cycle is as good as the best under V*, `values`.
    """
    if mdp.expected_rewards[~mdp.terminal].max() < 0:
        return False
    q = mdp.expected_rewards + (mdp.probabilities * values[mdp.successors]).sum(2)
    return bool(_can_stay(mdp, q >= values[:, None] - 1e-9 * abs(q).max()).any())


def _iterate(
    mdp: MDP,
    gamma: float,
    rewards: np.ndarray,
    policy: np.ndarray | None,
    may_stop: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Value iteration from `values`. A state that `may_stop` is worth at least 0.

    It needs about 36/(1 − γ) sweeps. If a round of them is not enough, it goes on from
    the exact values of its greedy policy.
    """
    # Action-major, since NumPy is slow to reduce a short last axis.
    size, actions = mdp.num_states, mdp.num_actions
    order = np.arange(size * actions).reshape(size, actions).T.ravel()
    live = ~mdp.terminal
    onward = gamma * sparse.diags_array(np.tile(live, actions), dtype=float)
    onward = onward @ mdp.transitions[order]
    paid, floor = rewards.T * live, np.where(may_stop, 0, -np.inf)

    for solved in range(ROUNDS + size // SWEEPS_A_ROUND):
        for _ in range(SWEEPS_A_ROUND):
            q = paid + (onward @ values).reshape(actions, size)
            old, values = values, q.max(0) if policy is None else (q * policy.T).sum(0)
            values = np.maximum(values, floor)
            if abs(values - old).max() <= ROUNDING[solved > 0] * abs(values).max():
                return q.T
        stops = may_stop & (values <= 0)
        greedy = np.eye(actions)[q.argmax(0)] * ~stops[:, None]
        followed = greedy if policy is None else policy
        if (
            gamma < 1
            or np.isfinite(_steps_to(mdp.terminal | stops, mdp, followed)).all()
        ):
            values = np.maximum(_evaluate(mdp, gamma, rewards, followed), floor)
    state = mdp.describe(int(abs(values - old).argmax()))
    raise StudyError(
        f"at gamma = 1 the value of {state} does not settle: a cycle pays for ever. "
        "Lower gamma."
    )


def state_values(
    mdp: MDP, gamma: float, policy: np.ndarray | None = None
) -> np.ndarray:
    q = action_values(mdp, gamma, policy)
    return q.max(1) if policy is None else (q * policy).sum(1)


def choices(policy: np.ndarray) -> sparse.csr_array:
    """The [S, S·A] matrix that averages over each state's actions."""
    size, actions = policy.shape
    pairs = np.arange(size * actions)
    return sparse.csr_array((policy.ravel(), (pairs // actions, pairs)))


def chain(mdp: MDP, policy: np.ndarray) -> sparse.csr_array:
    """The [S, S] transition matrix of a policy. Nothing leaves a terminal state."""
    return choices(policy * ~mdp.terminal[:, None]) @ mdp.transitions


def _evaluate(
    mdp: MDP, gamma: float, paid: np.ndarray, policy: np.ndarray
) -> np.ndarray:
    system = sparse.eye_array(mdp.num_states) - gamma * chain(mdp, policy)
    rewards = (policy * paid).sum(1) * ~mdp.terminal
    # A chain that mixes fast suits iteration, and would fill a factorisation with a
    # number for each pair of states. One that mixes slowly is the other way round.
    values, _ = linalg.lgmres(system, rewards, rtol=1e-13, maxiter=10)
    if abs(system @ values - rewards).max() <= 1e-12 * abs(values).max():
        return values
    return linalg.spsolve(system.tocsc(), rewards)


def _moves(mdp: MDP, policy: np.ndarray | None) -> sparse.csr_array:
    """Which state can follow which, under a policy or under any action."""
    any_action = np.ones(mdp.expected_rewards.shape)
    return chain(mdp, any_action if policy is None else policy) > 0


def _steps_from(states: np.ndarray, moves: sparse.csr_array) -> np.ndarray:
    """The fewest moves to each state from any of `states`, or infinity."""
    if not len(states):
        return np.full(moves.shape[0], np.inf)
    return csgraph.dijkstra(sparse.csr_matrix(moves), indices=states, min_only=True)


def _steps_to(ends: np.ndarray, mdp: MDP, policy: np.ndarray | None) -> np.ndarray:
    return _steps_from(np.flatnonzero(ends), _moves(mdp, policy).T)


def _toward_an_end(mdp: MDP) -> np.ndarray:
    """A policy that ends from every state, by the action most likely to get nearer."""
    steps = _steps_to(mdp.terminal, mdp, None)
    nearer = steps[mdp.successors] < steps[:, None, None]
    return np.eye(mdp.num_actions)[(mdp.probabilities * nearer).sum(2).argmax(1)]


def _can_stay(mdp: MDP, allowed: np.ndarray) -> np.ndarray:
    """The states from which the `allowed` actions [S, A] can avoid an end for ever."""
    staying = ~mdp.terminal
    while True:
        still = staying & (allowed & staying[mdp.successors].all(2)).any(1)
        if (still == staying).all():
            return staying
        staying = still


def _check_ends(mdp: MDP, policy: np.ndarray | None) -> None:
    stranded = np.flatnonzero(np.isinf(_steps_to(mdp.terminal, mdp, policy)))
    if len(stranded):
        end = "goal" if mdp.layout else "terminal state"
        others = f" or {len(stranded) - 1:,} more" if len(stranded) > 1 else ""
        how = "" if policy is None else " under this policy"
        raise StudyError(
            f"at gamma = 1 every episode must be able to end, but no {end} can be "
            f"reached from {mdp.describe(int(stranded[0]))}{others}{how}. Lower gamma."
        )
