"""The types of a linear run's state, and of its random numbers."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners.episodic import ActorState

NO_ACTION = -1


class Params(NamedTuple):
    """A run's weights. Each set has shape [F, C], or is None if the run lacks it."""

    weights: Array  # θ
    target_weights: Array | None  # the target network
    secondary_weights: Array | None  # w, with which TDC predicts the TD error

    @property
    def bootstrap_weights(self) -> Array:
        """The weights that targets come from: the target network's, or else θ."""
        return self.weights if self.target_weights is None else self.target_weights


class Episode(NamedTuple):
    """The steps of the current episode, in a row each, for Monte Carlo."""

    obs: Array
    reward: Array
    ratio: Array  # the importance ratio ρ


class State(NamedTuple):
    """Everything that one run carries from a step to the next."""

    params: Params
    actor: ActorState  # For expected updates, `env_state` is a state distribution [S].
    next_action: Array  # [], the action that SARSA has chosen already, or NO_ACTION
    episode: Episode | None
    episode_length: Array  # [], the number of steps in the current episode so far
    nonfinite: Array  # [], whether the values have overflowed or become NaN
    keys: Array  # [5, 2], the words of the keys that each step's number is folded into


class StepNoise(NamedTuple):
    """A step's number, and all its random numbers, which are drawn ahead in bulk."""

    t: Array  # [], counted from 0
    dynamics_key: Array  # for the task's step
    restart: Any  # the next episode's first state, in case this step ends one
    action_bits: Array  # [2], the random words that choose the action
    second_action_bits: Array  # [2], for SARSA's next action, or a second successor
    second_dynamics_key: Array  # for a second successor


def secondary_step_size(alpha: Array, correction_rate: Array) -> Array:
    """Return β. It is 0 whenever the step size α is, as after the run has ended."""
    return jnp.where(alpha > 0, correction_rate, 0)
