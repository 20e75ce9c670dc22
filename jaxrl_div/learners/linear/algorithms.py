"""The linear algorithms, with one class for each.

A class states its algorithm in three forms:

- `sampled_update` learns from one transition (s, a, r, s′).
- `expected_update` takes the mean of that update over all of a finite MDP.
- `matrices` writes the expected update as θ ← θ + b − Aθ, for `jd.stability`.

To add an algorithm, write such a class and list it in `ALGORITHMS`. The settings are
checked against this module, so it must not load JAX: the arguments of the methods
provide the operations on arrays.

In the equations, φ and φ′ are the features of s and s′, and α is the learning rate. The
importance ratio ρ = π(a | s) / b(a | s) is 1 on-policy. γ is 0 at a termination. V̄ and
Q̄ come from the target network, and are V and Q if there is none.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    from jaxrl_div.learners.linear.expected import Expectation
    from jaxrl_div.learners.linear.moments import Moments
    from jaxrl_div.learners.linear.sampled import Sample
    from jaxrl_div.learners.linear.state import State


class Algorithm(ABC):
    """An algorithm that learns linear values. The defaults are those of TD(0).

    Attributes:
        action_values: Whether it learns Q(s, a), and not V(s).
        control: Whether it improves its policy, and does not predict a given one. It
            then acts ε-greedily by default, and ignores `target_policy`.
        optimal_values: Whether its values aim at V* or Q*, whatever its behaviour is.
        needs_model: Whether it reads the transition probabilities of a finite MDP.
        needs_whole_episodes: Whether it learns only when an episode ends.
        plans_next_action: Whether its update chooses the action of the next step.
        has_secondary_weights: Whether it learns a second set of weights, w.
        has_averaging_form: Whether the setting `update` applies to it.
        takes_target_network: Whether the setting `target_network` applies to it.
    """

    action_values: ClassVar[bool] = False
    control: ClassVar[bool] = False
    optimal_values: ClassVar[bool] = False
    needs_model: ClassVar[bool] = False
    needs_whole_episodes: ClassVar[bool] = False
    plans_next_action: ClassVar[bool] = False
    has_secondary_weights: ClassVar[bool] = False
    has_averaging_form: ClassVar[bool] = True
    takes_target_network: ClassVar[bool] = True

    @abstractmethod
    def sampled_update(self, sample: Sample) -> State:
        """Return the run's state after learning from one transition."""

    @abstractmethod
    def expected_update(self, mean: Expectation) -> State:
        """Return the run's state after one exact expected update."""

    def matrices(
        self, moments: Moments, *, gamma: float, alpha: float, beta: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return A and b of the expected update θ ← θ + b − Aθ, for a fixed policy.

        `alpha` is the learning rate, and `beta` that of any secondary weights. The
        default suits every one-step semi-gradient algorithm:

            A = α E[φ (φ − γφ′)ᵀ]        b = α E[r φ]
        """
        A, b = moments.td_system(gamma)
        return alpha * A, alpha * b

    def update_grams(self, moments: Moments) -> list[np.ndarray]:
        """Return a Gram matrix for each set of weights, whose range holds its updates.

        `jd.stability` leaves out all other directions, since no update moves in them.
        """
        return [moments.phi_phi]

    def num_columns(self, num_actions: int) -> int:
        """Return C, the number of weights that each feature has."""
        return num_actions if self.action_values else 1


class QLearning(Algorithm):
    """Q-learning (Watkins, 1989).

    θ ← θ + α (r + γ max Q̄(s′, ·) − Q(s, a)) φ
    """

    action_values = control = optimal_values = True

    def sampled_update(self, sample: Sample) -> State:
        """Move Q(s, a) toward the reward plus the best next value."""
        target = sample.td_target(sample.next_values)
        return sample.apply(sample.toward(target))

    def expected_update(self, mean: Expectation) -> State:
        """Move every Q(s, a) toward the backup of the best next values."""
        target = mean.backup(mean.bootstrap_q.max(1))
        return mean.apply(mean.toward(target))


class Sarsa(Algorithm):
    """SARSA(0) (Rummery and Niranjan, 1994), where a′ is the next action taken.

    θ ← θ + α (r + γ Q̄(s′, a′) − Q(s, a)) φ
    """

    action_values = control = plans_next_action = True

    def sampled_update(self, sample: Sample) -> State:
        """Choose a′, and move Q(s, a) toward the reward plus the value of a′."""
        next_action = sample.choose_next_action()
        target = sample.td_target(sample.next_values, action=next_action)
        return sample.apply(sample.toward(target))._replace(next_action=next_action)

    def expected_update(self, mean: Expectation) -> State:
        """Move every Q(s, a) toward the backup of the policy's mean next values."""
        target = mean.backup(mean.under_policy(mean.bootstrap_q))
        return mean.apply(mean.toward(target))


class ValueIteration(Algorithm):
    """Online value iteration, which backs up each visited state through the model.

    θ ← θ + α (maxₐ E[r + γ V̄(s′) | s, a] − V(s)) φ
    """

    control = optimal_values = needs_model = True

    def sampled_update(self, sample: Sample) -> State:
        """Move V(s) toward the best one-step lookahead from s."""
        return sample.apply(sample.toward(sample.lookahead().max()))

    def expected_update(self, mean: Expectation) -> State:
        """Move every V(s) toward its best one-step lookahead."""
        return mean.apply(mean.toward(mean.bootstrap_q.max(1)))


class TD(Algorithm):
    """Semi-gradient TD(0) (Sutton, 1988).

    θ ← θ + α ρ (r + γ V̄(s′) − V(s)) φ
    """

    def sampled_update(self, sample: Sample) -> State:
        """Move V(s) toward the reward plus the next value."""
        target = sample.td_target(sample.next_values)
        return sample.apply(sample.toward(target))

    def expected_update(self, mean: Expectation) -> State:
        """Move every V(s) toward the target policy's mean one-step lookahead."""
        return mean.apply(mean.toward(mean.under_policy(mean.bootstrap_q)))


class MonteCarlo(Algorithm):
    """Every-visit Monte Carlo, with per-decision importance sampling.

    θ ← θ + α (G − V(s)) φ,    G = ρ (r + γ G′)

    G′ is the next step's return. At a time limit it is V(s′).
    """

    needs_whole_episodes = True
    takes_target_network = False

    def sampled_update(self, sample: Sample) -> State:
        """Store the step. If it ends the episode, move each visit toward its return."""
        return sample.learn_from_returns()

    def expected_update(self, mean: Expectation) -> State:
        """Move every V(s) toward its expected return, which is its true value."""
        return mean.apply(mean.toward(mean.hypers.true_values))

    def matrices(
        self, moments: Moments, *, gamma: float, alpha: float, beta: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return A = α E[φ φᵀ] and b = α E[Vπ(s) φ]."""
        return alpha * moments.phi_phi, alpha * moments.phi_mean(moments.true_values)


class TDC(Algorithm):
    """TD(0) with gradient correction (Sutton et al., 2009).

    δ = r + γ V(s′) − V(s)
    θ ← θ + α ρ (δ φ − γ (wᵀφ) φ′)
    w ← w + β ρ (δ − wᵀφ) φ

    The secondary weights w learn to predict δ, at the step size β, `correction_rate`.
    """

    has_secondary_weights = True
    has_averaging_form = takes_target_network = False

    def sampled_update(self, sample: Sample) -> State:
        """Take TD's step, correct it along φ′, and move wᵀφ toward δ."""
        target = sample.td_target(sample.next_values)
        td_step = sample.toward(target)
        td_error = sample.ratio * (target - sample.values[0])
        predicted = sample.ratio * sample.secondary_value()
        correction = -sample.alpha * sample.discount * predicted
        return sample.apply(
            td_step,
            sample.along(sample.next_features, correction),
            sample.along(
                sample.features, sample.beta * (td_error - predicted), secondary=True
            ),
        )

    def expected_update(self, mean: Expectation) -> State:
        """Take the mean of each of the three steps of the sampled update."""
        target = mean.under_policy(mean.bootstrap_q)
        td_error, predicted = mean.error(target), mean.secondary_values()
        return mean.apply(
            mean.toward(target) - mean.gamma * mean.along_next_features(predicted),
            secondary=mean.along_features(td_error - predicted),
        )

    def matrices(
        self, moments: Moments, *, gamma: float, alpha: float, beta: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the system of θ and w together, in that order."""
        A, b = moments.td_system(gamma)
        blocks = [
            [alpha * A, alpha * gamma * moments.phi_next.T],
            [beta * A, beta * moments.phi_phi],
        ]
        return np.block(blocks), np.append(alpha * b, beta * b)

    def update_grams(self, moments: Moments) -> list[np.ndarray]:
        """Return the Gram matrices of θ, which moves along φ and φ′, and of w."""
        return [moments.phi_phi + moments.next_next, moments.phi_phi]


class ResidualGradient(Algorithm):
    """Gradient descent on the mean squared Bellman error (Baird, 1995).

    δ = r + γ V(s′) − V(s)
    θ ← θ + α ρ δ (φ − γ φ″)

    The gradient of a squared expectation is a product of two expectations. So φ″ comes
    from a second successor of s, which is drawn independently of s′.
    """

    has_averaging_form = takes_target_network = False

    def sampled_update(self, sample: Sample) -> State:
        """Take TD's step, and the opposite step on a second successor."""
        target = sample.td_target(sample.next_values)
        td_step = sample.toward(target)
        td_error = sample.ratio * (target - sample.values[0])
        features, discount = sample.second_successor()
        return sample.apply(
            td_step, sample.along(features, -sample.alpha * discount * td_error)
        )

    def expected_update(self, mean: Expectation) -> State:
        """Take TD's mean step, and the opposite step on the successors."""
        target = mean.under_policy(mean.bootstrap_q)
        td_error = mean.error(target)
        return mean.apply(
            mean.toward(target) - mean.gamma * mean.along_next_features(td_error)
        )

    def matrices(
        self, moments: Moments, *, gamma: float, alpha: float, beta: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return A = α E[(φ − γφ′)(φ − γφ′)ᵀ] and b = α E[r (φ − γφ′)]."""
        A, b = moments.td_system(gamma)
        A = A - gamma * moments.phi_next.T + gamma**2 * moments.next_next
        b = b - gamma * moments.next_mean(moments.rewards)
        return alpha * A, alpha * b

    def update_grams(self, moments: Moments) -> list[np.ndarray]:
        """Return the Gram matrix of θ, which moves along both φ and φ′."""
        return [moments.phi_phi + moments.next_next]


# The names that the setting `algorithm` takes.
ALGORITHMS: dict[str, Algorithm] = {
    "q-learning": QLearning(),
    "sarsa": Sarsa(),
    "value-iteration": ValueIteration(),
    "td": TD(),
    "monte-carlo": MonteCarlo(),
    "tdc": TDC(),
    "residual-gradient": ResidualGradient(),
}
