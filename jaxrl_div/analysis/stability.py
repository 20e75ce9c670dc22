"""Predict whether a linear algorithm will diverge, before any training."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize

from jaxrl_div.analysis.expected_update import ExpectedUpdate, stationary_distribution
from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.finite import value_errors
from jaxrl_div.learners.linear.moments import feature_moments
from jaxrl_div.learners.linear.settings import LinearSettings
from jaxrl_div.learners.settings.base import to_builtin
from jaxrl_div.learners.settings.resolving import resolve
from jaxrl_div.problems import policies, solving
from jaxrl_div.problems.mdp import MDP

ROUNDING = 1e-13  # the rounding error of an eigenvalue, as a share of the largest
GAMMAS = np.linspace(0, 1, 51)  # the discounts that `critical_gamma` scans
# The settings of `linear` that `stability` takes as keywords.
SETTINGS = (
    *("algorithm", "update", "behaviour_policy", "correction_rate", "normalise"),
    *("target_network", "target_period", "feature_params", "problem_params"),
    "init_weights",
)


@dataclass(frozen=True)
class Stability:
    """What `jd.stability` found.

    Attributes:
        spectral_radius: The spectral radius of one expected update, without the
            directions that it never moves in. With a target network, it is the
            geometric mean over the updates of a period.
        verdict: "stable", "unstable", or "marginal" at a radius of 1.
        value_error: Σ |V − Vπ| at the fixed point, over the states that an episode or a
            sample can reach.
        rms_error: The root mean square of V − Vπ over the same states.
        weights: The fixed point, shape [F] or [F, A], or NaN if there is none. An
            unstable update has one too, and moves away from it.
        values: V at the fixed point, shape [S].
    """

    spectral_radius: float
    verdict: str
    value_error: float
    rms_error: float
    weights: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    _update: ExpectedUpdate = field(repr=False)

    @cached_property
    def critical_gamma(self) -> float | None:
        """The least γ at which the update is unstable, or None if none up to 1 is.

        It is found on first use, by a scan in steps of 0.02 and then bisection.
        """

        def side(gamma: float) -> int:
            """Return 1 if the update is unstable at this discount, or else −1."""
            decay = self._update.decay(gamma)
            # Gershgorin's discs settle large tabular problems without eigenvalues.
            centres = decay.diagonal()
            radii = abs(decay).sum(1) - abs(centres)
            overhang = radii + np.maximum(-centres, centres - 2)
            if (overhang <= ROUNDING * abs(centres)).all():
                return -1
            _, verdict = _radius_and_verdict(decay)
            return 1 if verdict == "unstable" else -1

        if side(0) > 0:
            return 0.0
        for low, high in pairwise(GAMMAS):
            if side(high) > 0:
                return optimize.bisect(side, low, high, xtol=1e-9)
        return None


def stability(
    problem: Any,
    features: Any = "tabular",
    policy: Any = "uniform",
    sampling: Any = "behaviour",
    gamma: float = 0.99,
    learning_rate: float = 0.1,
    **settings: Any,
) -> Stability:
    """Analyse the expected update of a linear algorithm on a finite MDP.

    Args:
        problem: A built-in name, a path or a `jd.MDP`.
        features: A family's name, a matrix [S, F], or the path of one.
        policy: The policy that is bootstrapped from: "uniform", "optimal", or action
            probabilities, [A] or [S, A]. For a control algorithm it stands for the
            greedy policy, and the answer holds for as long as that stays the same.
        sampling: The distribution of the updated states: "uniform", probabilities [S],
            or "behaviour" for the long-run visits of `behaviour_policy`.
        gamma: The discount.
        learning_rate: The step size.
        **settings: Further settings of the `linear` learner: `algorithm` (by default
            "td"), `update`, `behaviour_policy` (by default `policy`),
            `correction_rate`, `target_network`, `target_period`, `normalise`,
            `feature_params`, `problem_params` and `init_weights`. The part of the first
            weights that no update moves stays in the fixed point.

    Returns:
        The verdict, the spectral radius, and the fixed point with its error.
    """
    for name in settings:
        if name not in (*SETTINGS, *LinearSettings.renamed):  # `parse` explains these.
            raise unknown_name("setting", name, SETTINGS)
    behaviour_policy = settings.pop("behaviour_policy", None)
    given = to_builtin(
        {"algorithm": "td", "gamma": gamma, "learning_rate": learning_rate} | settings
    )
    problem = resolve(LinearSettings, "problem", problem)
    features = resolve(LinearSettings, "features", features)
    run = LinearSettings.parse(given | {"problem": problem, "features": features})
    if not run.learning_rate:
        raise StudyError(
            "learning_rate = 0 never moves the weights. It must be above 0."
        )

    mdp, matrix, algorithm = run.mdp, run.matrix().values, run.definition
    target = behaviour = _policy_table("policy", policy, mdp, run.gamma)
    if behaviour_policy is not None:
        behaviour = _policy_table("behaviour_policy", behaviour_policy, mdp, run.gamma)
    if not algorithm.control:
        policies.check_coverage(behaviour, target)
    if isinstance(sampling, str) and sampling == "behaviour":
        distribution = stationary_distribution(mdp, behaviour)
        reachable = solving.reachable(mdp, policy=behaviour)
    else:
        distribution = policies.state_distribution(mdp, sampling)
        reachable = solving.reachable(mdp, mdp.start + distribution)
    moments = feature_moments(
        mdp,
        matrix,
        target_policy=target,
        behaviour_policy=behaviour,
        distribution=distribution,
        gamma=run.gamma,
        action_values=algorithm.action_values,
        averaging=run.averaging,
    )
    update = ExpectedUpdate(run, moments)

    shape = matrix.shape[1], algorithm.num_columns(mdp.num_actions)
    weights = _fixed_point(update, np.broadcast_to(run.init_bounds(shape)[0], shape))
    if algorithm.action_values:
        values = (matrix @ weights * target).sum(1)
    else:
        weights = weights[:, 0]
        values = matrix @ weights
    values = ~mdp.terminal * values
    errors = value_errors.errors(reachable, values, moments.true_values)
    radius, verdict = _radius_and_verdict(update.decay(run.gamma))
    return Stability(
        spectral_radius=radius ** (1 / update.period),
        verdict=verdict,
        value_error=float(errors["value_error"]),
        rms_error=float(errors["rms_error"]),
        weights=weights,
        values=values,
        _update=update,
    )


def _policy_table(name: str, policy: Any, mdp: MDP, gamma: float) -> np.ndarray:
    """Return the probabilities [S, A] of the policy in the argument with this name."""
    if isinstance(policy, str) and policy != "uniform":
        if policy != "optimal":
            raise unknown_name(name, policy, ["uniform", "optimal"])
        return np.eye(mdp.num_actions)[mdp.q_star(gamma).argmax(1)]
    table = policies.action_probs(name, policy, mdp.num_states, mdp.num_actions)
    return np.broadcast_to(table, mdp.expected_rewards.shape)


def _radius_and_verdict(decay: np.ndarray) -> tuple[float, str]:
    """Return the spectral radius of I − decay, and whether that map is stable.

    The verdict comes from |1 − λ|² − 1 = |λ|² − 2 Re λ, for the eigenvalues λ of
    `decay`. In that form, the effect of a very small step size is not lost to rounding.
    """
    eigenvalues = np.linalg.eigvals(decay)
    if not len(eigenvalues):
        return 1.0, "marginal"
    radius = float(abs(1 - eigenvalues).max())
    excess = (abs(eigenvalues) ** 2 - 2 * eigenvalues.real).max()
    if abs(excess) <= ROUNDING * abs(eigenvalues).max():
        return radius, "marginal"
    return radius, "unstable" if excess > 0 else "stable"


def _fixed_point(update: ExpectedUpdate, initial: np.ndarray) -> np.ndarray:
    """Solve A x = b from the weights `initial`, moving only where updates can.

    Returns:
        Weights of the same shape, which are NaN if there is no solution.
    """
    (A, b), basis = update.matrices(update.settings.gamma), update.basis
    x = np.append(initial, np.zeros(len(b) - initial.size))
    reduced, residual = basis.T @ A @ basis, basis.T @ (b - A @ x)
    shift = np.linalg.lstsq(reduced, residual, rcond=ROUNDING)[0]
    tolerance = 1e-6 * abs(residual).max(initial=0)
    if not np.allclose(reduced @ shift, residual, atol=tolerance):
        return np.full(initial.shape, np.nan)
    return (x + basis @ shift)[: initial.size].reshape(initial.shape)
