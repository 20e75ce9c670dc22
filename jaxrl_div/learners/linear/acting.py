"""The behaviour and target policies in one state.

`scores` are the state's action values: learned, or a step of lookahead.
"""

from jax import Array

from jaxrl_div._xla import (
    categorical_from_bits,
    take_unchecked,
    uniform64_from_bits,
    unrolled_sum,
)
from jaxrl_div.learners.exploration import fair_epsilon_greedy, greedy_actions
from jaxrl_div.learners.linear.config import Policy


def choose(
    policy: Policy, epsilon: Array, obs: Array, scores: Array, bits: Array
) -> Array:
    """An action from a fixed policy, or else an ε-greedy one with random ties."""
    if len(policy.chances):
        return categorical_from_bits(_row(policy.cumulative, obs), bits[0])
    return fair_epsilon_greedy(
        scores, epsilon, coin=uniform64_from_bits(bits[0]), bits=bits[1]
    )


def chances(policy: Policy, epsilon: Array, obs: Array, scores: Array) -> Array:
    """The probabilities with which `choose` takes each action, shape [A]."""
    if len(policy.chances):
        return _row(policy.chances, obs)
    greedy = greedy_actions(scores).astype(float)
    return epsilon / len(scores) + (1 - epsilon) * greedy / unrolled_sum(greedy)


def _row(table: Array, obs: Array) -> Array:
    return table[0] if len(table) == 1 else take_unchecked(table, obs)
