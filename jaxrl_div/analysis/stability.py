"""Whether a linear method will diverge, computed before any training."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize

from jaxrl_div.analysis.expected_update import ExpectedUpdate, visits
from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.learners.linear.settings import ACTION_VALUES, CONTROL, LinearSettings
from jaxrl_div.learners.settings.base import to_builtin
from jaxrl_div.problems import features as matrices
from jaxrl_div.problems import policies, solving, sources
from jaxrl_div.problems.mdp import MDP

ROUNDING = 1e-13  # in an eigenvalue, as a share of the largest
GAMMAS = np.linspace(0, 1, 51)
SETTINGS = (
    *("algorithm", "update", "behaviour_policy", "correction_rate", "normalise"),
    *("target_network", "target_period", "feature_params", "problem_params"),
    "init_weights",
)


@dataclass(frozen=True)
class Stability:
    """What `jd.stability` found.

    Attributes:
        spectral_radius: Of one expected update, without the directions that it never
            moves in. With a target network, the geometric mean over a period.
        verdict: "stable", "unstable", or "marginal" at a radius of 1.
        value_error, rms_error: Σ |V − Vπ| and its root mean square at the fixed point,
            over the states that an episode or a sample can reach.
        weights: The fixed point, [F] or [F, A]; NaN if there is none. An unstable
            update has one too, and moves away from it.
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
            decay = self._update.decay(gamma)
            # Gershgorin's discs settle large tabular problems without eigenvalues.
            own = decay.diagonal()
            reach = abs(decay).sum(1) - abs(own) + np.maximum(-own, own - 2)
            inside = (reach <= ROUNDING * abs(own)).all()
            return 1 if not inside and _radius(decay)[1] == "unstable" else -1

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
    """Analyse the expected update of a linear method on a finite MDP.

    Args:
        problem: A built-in name, a path or a `jd.MDP`.
        features: A family's name, a matrix [S, F], or the path of one.
        policy: The policy that is bootstrapped from: "uniform", "optimal", or action
            probabilities, [A] or [S, A]. For a control method it stands for the greedy
            policy, and the answer holds for as long as that stays the same.
        sampling: The distribution of the updated states: "uniform", probabilities [S],
            or "behaviour" for the long-run visits of `behaviour_policy`.
        gamma: The discount.
        learning_rate: The step size.
        **settings: Of the `linear` learner: `algorithm` (by default "td"), `update`,
            `behaviour_policy` (by default `policy`), `correction_rate`,
            `target_network`, `target_period`, `normalise`, `feature_params`,
            `problem_params`, and `init_weights`, whose part that no update moves stays
            in the fixed point.
    """
    for name in settings:
        if name not in (*SETTINGS, *LinearSettings.renamed):  # `parse` explains those
            raise unknown_name("setting", name, SETTINGS)
    acting = settings.pop("behaviour_policy", None)
    given = to_builtin(
        {"algorithm": "td", "gamma": gamma, "learning_rate": learning_rate} | settings
    )
    if not isinstance(problem, str) or sources.is_file_name(problem):
        problem = sources.problem(problem)
    run = LinearSettings.parse(
        given | {"problem": problem, "features": matrices.resolve(features)}
    )
    if not run.learning_rate:
        raise StudyError(
            "learning_rate = 0 never moves the weights: it must be above 0."
        )

    mdp, matrix = run.mdp, run.matrix().values
    target = _policy("policy", policy, mdp, run.gamma)
    behaviour = (
        target
        if acting is None
        else _policy("behaviour_policy", acting, mdp, run.gamma)
    )
    if run.algorithm not in CONTROL:
        policies.check_coverage(behaviour, target)
    if isinstance(sampling, str) and sampling == "behaviour":
        shares = visits(mdp, behaviour)
        visited = solving.reachable(mdp, policy=behaviour)
    else:
        shares = policies.sampling(mdp, sampling)
        visited = solving.reachable(mdp, mdp.start + shares)
    update = ExpectedUpdate.of(run, matrix, target, behaviour, shares)

    columns = mdp.num_actions if run.algorithm in ACTION_VALUES else 1
    shape = matrix.shape[1], columns
    weights = _fixed_point(update, np.broadcast_to(run.start(shape)[0], shape))
    estimates = matrix @ weights
    values = ~mdp.terminal * (estimates * (target if columns > 1 else 1)).sum(1)
    gaps = (values - solving.state_values(mdp, run.gamma, target))[visited]
    radius, verdict = _radius(update.decay(run.gamma))
    return Stability(
        radius ** (1 / update.period),
        verdict,
        float(abs(gaps).sum()),
        float(np.sqrt(np.square(gaps).mean())),
        weights if run.algorithm in ACTION_VALUES else weights[:, 0],
        values,
        update,
    )


def _policy(name: str, given: Any, mdp: MDP, gamma: float) -> np.ndarray:
    if isinstance(given, str) and given != "uniform":
        if given != "optimal":
            raise unknown_name(name, given, ["uniform", "optimal"])
        return np.eye(mdp.num_actions)[mdp.q_star(gamma).argmax(1)]
    table = policies.table(name, given, mdp.num_states, mdp.num_actions)
    return np.broadcast_to(table, mdp.expected_rewards.shape)


def _radius(decay: np.ndarray) -> tuple[float, str]:
    """Of I − decay. The verdict is from |λ|² − 2 Re λ, which keeps small steps."""
    rates = np.linalg.eigvals(decay)
    if not len(rates):
        return 1.0, "marginal"
    excess = (abs(rates) ** 2 - 2 * rates.real).max()
    verdict = "unstable" if excess > 0 else "stable"
    marginal = abs(excess) <= ROUNDING * abs(rates).max()
    return float(abs(1 - rates).max()), "marginal" if marginal else verdict


def _fixed_point(update: ExpectedUpdate, first: np.ndarray) -> np.ndarray:
    (A, b), basis = update.system(update.settings.gamma), update.basis
    x = np.append(first, np.zeros(len(b) - first.size))
    reduced, pull = basis.T @ A @ basis, basis.T @ (b - A @ x)
    move = np.linalg.lstsq(reduced, pull, rcond=ROUNDING)[0]
    if not np.allclose(reduced @ move, pull, atol=1e-6 * abs(pull).max(initial=0)):
        return np.full(first.shape, np.nan)
    return (x + basis @ move)[: first.size].reshape(first.shape)
