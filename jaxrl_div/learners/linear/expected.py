"""The exact expectation of a sampled update, over all states of a finite MDP.

Shapes: S states, A actions and F features. The weights have C columns, which is A for
action values and 1 for state values.

An expected run is in no single state. Its actor's `env_state` is a distribution over
the states, shape [S].
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners import episodic
from jaxrl_div.learners.finite.backups import expected_backup
from jaxrl_div.learners.finite.products import LinearMap, product
from jaxrl_div.learners.linear.policies import Policy
from jaxrl_div.learners.linear.state import State, secondary_step_size
from jaxrl_div.learners.linear.structure import Hypers, Structure
from jaxrl_div.learners.linear.tasks import FiniteTask


class _Maps(NamedTuple):
    """A finite task's constant matrices, as functions on arrays."""

    features: LinearMap  # Φ, whose row for a terminal state is 0
    features_transposed: LinearMap  # Φᵀ
    backup: Callable[[Array, Array], Array]  # from V [S] and γ to r + γPV [S, A]
    transitions_transposed: LinearMap  # Pᵀ, from [S·A] to [S]


@lru_cache(8)
def _maps(task: FiniteTask) -> _Maps:
    mdp = task.mdp
    features = task.matrix.values.multiply(~mdp.terminal[:, None]).tocsr()
    return _Maps(
        features=product(features),
        features_transposed=product(features.T),
        backup=expected_backup(mdp.transitions, mdp.expected_rewards),
        transitions_transposed=product(mdp.transitions.T),
    )


def value_tables(
    structure: Structure, weights: Array, gamma: Array
) -> tuple[Array, Array]:
    """Return V [S] and Q [S, A] for every state of a finite task.

    If the weights give action values, V is their maximum. If they give state values, Q
    is a one-step lookahead.
    """
    assert isinstance(structure.task, FiniteTask)
    maps = _maps(structure.task)
    values = maps.features(weights)
    if structure.action_values:
        return values.max(1), values
    return values[:, 0], maps.backup(values[:, 0], gamma)


class Expectation:
    """All transitions of a finite MDP at once, each weighted by its probability.

    It has the operations of `sampled.Sample`, in expectation. A target has shape [S, A]
    for action values, and [S] for state values.

    Attributes:
        alpha: The step size α, which is 0 once the run has ended.
        gamma: The discount γ.
        values: The values of every state, shape [S, C].
        behaviour_probs: The behaviour policy, shape [S, A].
        target_probs: The target policy, shape [S, A].
        bootstrap_q: Q̄, from the target network if any, shape [S, A]. For state values
            it is a one-step lookahead.
        distribution: The probability that the update falls on each value, shape [S, C].
    """

    def __init__(
        self, structure: Structure, hypers: Hypers, state: State, alpha: Array
    ) -> None:
        assert isinstance(structure.task, FiniteTask)
        self.structure, self.hypers, self.state = structure, hypers, state
        self.alpha, self.gamma = alpha, hypers.gamma
        self._mdp, self._maps = structure.task.mdp, _maps(structure.task)
        params, state_probs = state.params, state.actor.env_state

        self.values = self._maps.features(params.weights)
        _, q = value_tables(structure, params.weights, self.gamma)
        epsilon = episodic.epsilon(hypers.episodic, state.actor)
        self.behaviour_probs = _policy_table(hypers.behaviour_policy, epsilon, q)
        self.target_probs = self.behaviour_probs
        if structure.is_off_policy:
            self.target_probs = _policy_table(hypers.target_policy, jnp.zeros(()), q)

        weights = params.bootstrap_weights
        _, self.bootstrap_q = value_tables(structure, weights, self.gamma)
        self.distribution = state_probs[:, None]
        if structure.action_values:
            self.distribution = self.distribution * self.behaviour_probs

    def backup(self, values: Array) -> Array:
        """Return E[r + γ V(s′) | s, a], shape [S, A], for state values V [S]."""
        return self._maps.backup(values, self.gamma)

    def under_policy(self, q: Array) -> Array:
        """Return the target policy's mean of action values [S, A], shape [S]."""
        return (self.target_probs * q).sum(1)

    def secondary_values(self) -> Array:
        """Return wᵀφ, the secondary weights' prediction in each state, shape [S, C]."""
        weights = self.state.params.secondary_weights
        assert weights is not None
        return self._maps.features(weights)

    def error(self, target: Array) -> Array:
        """Return the target minus the values, shape [S, C]."""
        return self._as_columns(target) - self.values

    def toward(self, target: Array) -> Array:
        """Return E[(target − Q(s, a)) φ], shape [F, C].

        The averaging update gives E[(target − θᵢ) φᵢ] for each weight θᵢ instead.
        """
        error, weights = self.error(target), self.state.params.weights
        mean_target = self.along_features(self._as_columns(target))
        mean_features = self._maps.features_transposed(self.distribution)
        return jnp.where(
            self.hypers.averaging,
            mean_target - mean_features * weights,
            self.along_features(error),
        )

    def along_features(self, scale: Array) -> Array:
        """Return E[scale · φ], shape [F, C], for a scale of shape [S, C]."""
        return self._maps.features_transposed(self.distribution * scale)

    def along_next_features(self, scale: Array) -> Array:
        """Return E[scale · φ′] under the target policy, for a scale of shape [S, 1]."""
        by_action = self.distribution * scale * self.target_probs
        by_successor = self._maps.transitions_transposed(by_action.ravel())
        return self._maps.features_transposed(by_successor[:, None])

    def apply(self, direction: Array, *, secondary: Array | None = None) -> State:
        """Return the run's state after θ += α · `direction` and w += β · `secondary`.

        If the states follow the behaviour, their distribution advances by a step.
        """
        params, actor = self.state.params, self.state.actor
        if secondary is not None:
            assert params.secondary_weights is not None
            beta = secondary_step_size(self.alpha, self.hypers.correction_rate)
            weights = params.secondary_weights + beta * secondary
            params = params._replace(secondary_weights=weights)
        if self.structure.follows_behaviour:
            actor = actor._replace(env_state=self._next_state_probs())
        params = params._replace(weights=params.weights + self.alpha * direction)
        return self.state._replace(params=params, actor=actor)

    def _as_columns(self, target: Array) -> Array:
        return target if self.structure.action_values else target[:, None]

    def _next_state_probs(self) -> Array:
        """Return the next step's state distribution. Episodes that end start again."""
        by_action = self.state.actor.env_state[:, None] * self.behaviour_probs
        arrivals = self._maps.transitions_transposed(by_action.ravel())
        terminal = self._mdp.terminal
        continuing = jnp.where(terminal, 0, arrivals)
        return continuing + (terminal * arrivals).sum() * self._mdp.start


def _policy_table(policy: Policy, epsilon: Array, q: Array) -> Array:
    """Return a policy's probabilities [S, A], given all action values [S, A]."""
    states = jnp.arange(len(q), dtype=jnp.int32)
    return jax.vmap(policy.action_probs, in_axes=(None, 0, 0))(epsilon, states, q)
