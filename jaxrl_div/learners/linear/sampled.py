"""One sampled transition, and the operations that algorithms learn from it with.

A step reads all the weights that it needs before it writes any, so XLA updates them in
place. A test checks the compiled code for copies.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div import operators
from jaxrl_div._xla import materialize, max_over_runs, take_unchecked, unrolled_sum
from jaxrl_div.learners import episodic
from jaxrl_div.learners.linear.state import (
    Episode,
    State,
    StepNoise,
    secondary_step_size,
)
from jaxrl_div.learners.linear.structure import Hypers, Structure
from jaxrl_div.learners.linear.tasks import ActiveFeatures, FiniteTask
from jaxrl_div.operators.updates import semi_gradient_update
from jaxrl_div.problems.stepping import TimeStep


class Change(NamedTuple):
    """What to add to the weights of one state's active features."""

    features: ActiveFeatures
    amounts: Array  # [K]
    secondary: bool = False  # whether it is for the secondary weights w, and not for θ


class Sample:
    """A transition (s, a, r, s′). Making one acts, and steps the task.

    Attributes:
        alpha: The step size α, which is 0 once the run has ended.
        features: The features φ of s.
        values: The values of s, shape [C].
        action: The action a.
        ratio: The importance ratio ρ of a, which is 1 on-policy.
        timestep: What the task's step returned.
        discount: γ, or 0 if the step is a termination.
        next_features: The features φ′ of s′.
        next_values: The values of s′, from the target network if any, shape [C].
    """

    def __init__(
        self,
        structure: Structure,
        hypers: Hypers,
        state: State,
        noise: StepNoise,
        alpha: Array,
    ) -> None:
        self.structure, self.hypers, self.state = structure, hypers, state
        self.noise, self.alpha = noise, alpha
        task, params, obs = structure.task, state.params, state.actor.env_state.obs

        # Evaluate s.
        self._epsilon = epsilon = episodic.epsilon(hypers.episodic, state.actor)
        self.features = task.features(obs)
        self._q = self.values = self.features.dot(params.weights)
        if not structure.action_values and isinstance(task, FiniteTask):
            self._q = task.lookahead(params.weights, hypers.gamma, obs)

        # Act.
        behaviour, q = hypers.behaviour_policy, self._q
        action = behaviour.sample(epsilon, obs, q, noise.action_bits)
        if structure.plans_next_action:
            action = jnp.where(state.next_action < 0, action, state.next_action)
        self.action, self.ratio = action, jnp.ones(())
        if structure.is_off_policy:
            target_probs = hypers.target_policy.action_probs(jnp.zeros(()), obs, q)
            self.ratio = take_unchecked(target_probs, action) / take_unchecked(
                behaviour.action_probs(epsilon, obs, q), action
            )

        # Step, and evaluate s′.
        self.timestep = self._step(noise.dynamics_key, action)
        self.next_features = task.features(self.timestep.env_state.obs)
        self.discount = episodic.discount(hypers.episodic, self.timestep, hypers.gamma)
        self.next_values = self.next_features.dot(params.bootstrap_weights)

    @property
    def beta(self) -> Array:
        """The step size β of the secondary weights."""
        return secondary_step_size(self.alpha, self.hypers.correction_rate)

    def td_target(self, next_values: Array, *, action: Array | None = None) -> Array:
        """Return r + γ max(next_values), or r + γ next_values[action] for an action."""
        if action is not None:
            next_values = take_unchecked(next_values, action)[None]
        reward = self.timestep.reward
        return operators.q_learning_target(reward, self.discount, next_values)

    def lookahead(self) -> Array:
        """Return the model's E[r + γ V̄(s′) | s, a] for every action, shape [A]."""
        task, obs = self.structure.task, self.state.actor.env_state.obs
        assert isinstance(task, FiniteTask)
        weights = self.state.params.bootstrap_weights
        return task.lookahead(weights, self.hypers.gamma, obs)

    def secondary_value(self) -> Array:
        """Return wᵀφ, the secondary weights' prediction for s."""
        weights = self.state.params.secondary_weights
        assert weights is not None
        return self.features.dot(weights)[0]

    def choose_next_action(self) -> Array:
        """Return the behaviour policy's action in s′, given the action values there."""
        obs, bits = self.timestep.env_state.obs, self.noise.second_action_bits
        q = self.next_features.dot(self.state.params.weights)
        return self.hypers.behaviour_policy.sample(self._epsilon, obs, q, bits)

    def second_successor(self) -> tuple[ActiveFeatures, Array]:
        """Step from s again, independently, and by the target policy.

        Returns:
            The features of the state that this reaches, and the step's discount.
        """
        hypers, noise = self.hypers, self.noise
        policy, epsilon = hypers.behaviour_policy, self._epsilon
        if self.structure.is_off_policy:
            policy, epsilon = hypers.target_policy, jnp.zeros(())
        obs = self.state.actor.env_state.obs
        action = policy.sample(epsilon, obs, self._q, noise.second_action_bits)
        timestep = self._step(noise.second_dynamics_key, action)
        features = self.structure.task.features(timestep.env_state.obs)
        return features, episodic.discount(hypers.episodic, timestep, hypers.gamma)

    def toward(self, target: Array) -> Change:
        """Return the change α ρ (target − Q(s, a)) φ, or its averaging form."""
        weights = self.state.params.weights
        direction = self._direction(self.features, weights, self._column, target)
        return Change(self.features, self.alpha * self.ratio * direction)

    def along(
        self, features: ActiveFeatures, scale: Array, *, secondary: bool = False
    ) -> Change:
        """Return the change `scale` · `features` of θ, or of the secondary weights."""
        return Change(features, scale * features.values, secondary)

    def apply(self, *changes: Change) -> State:
        """Return the run's state with these changes added to its weights.

        Each change is computed once and checked for NaN, so it is ready before it is
        written. If XLA fused it into the write, it would read the weights there, and
        so would have to copy them.
        """
        params, nonfinite = self.state.params, self.state.nonfinite
        for features, amounts, secondary in changes:
            amounts = materialize(amounts)
            nonfinite |= jnp.isnan(unrolled_sum(amounts))
            name = "secondary_weights" if secondary else "weights"
            weights = features.add(getattr(params, name), self._column, amounts)
            params = params._replace(**{name: weights})
        return self.state._replace(params=params, nonfinite=nonfinite)

    def learn_from_returns(self) -> State:
        """Store this step. If it ends the episode, learn from every visit, last first.

        Each visit's target is its return, with per-decision importance sampling.
        """
        hypers, state, timestep = self.hypers, self.state, self.timestep
        # Depending on `values` orders that read before the writes, which saves a copy.
        due = (timestep.terminated | timestep.truncated) & (self.alpha > 0)
        due &= jnp.isfinite(self.values[0])
        final_value = self.discount * self.next_values[0]

        def store(rows: Array, row: Array) -> Array:
            return lax.dynamic_update_index_in_dim(rows, row, state.episode_length, 0)

        latest = Episode(state.actor.env_state.obs, timestep.reward, self.ratio)
        episode = jax.tree.map(store, state.episode, latest)
        num_visits, column = jnp.where(due, state.episode_length + 1, 0), jnp.int32(0)

        def learn(count: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            weights, discounted_future = carry
            step = jnp.maximum(num_visits - 1 - count, 0)
            obs, reward, ratio = (take_unchecked(rows, step) for rows in episode)
            features = self.structure.task.features(obs)
            target = ratio * (reward + discounted_future)
            direction = self._direction(features, weights, column, target)
            amounts = jnp.where(count < num_visits, hypers.learning_rate * direction, 0)
            return features.add(weights, column, amounts), hypers.gamma * target

        first = state.params.weights, final_value
        weights, _ = lax.fori_loop(
            jnp.int32(0), max_over_runs(num_visits), learn, first
        )
        params = state.params._replace(weights=weights)
        return state._replace(params=params, episode=episode)

    @property
    def _column(self) -> Array:
        """The column of the weights that this transition updates."""
        return self.action if self.structure.action_values else jnp.int32(0)

    def _step(self, key: Array, action: Array) -> TimeStep:
        params, env_state = self.hypers.episodic.env_params, self.state.actor.env_state
        return self.structure.task.step(params, key, env_state, action)

    def _direction(
        self, features: ActiveFeatures, weights: Array, column: Array, target: Array
    ) -> Array:
        """Return the standard or the averaging update at a step size of 1 [K]."""
        rows, phi = features.rows(weights), features.values
        theta = lax.dynamic_index_in_dim(rows, column, 1, keepdims=False)
        return jnp.where(
            self.hypers.averaging,
            operators.averaging_update(theta, phi, target),
            semi_gradient_update(unrolled_sum(theta * phi), phi, target),
        )
