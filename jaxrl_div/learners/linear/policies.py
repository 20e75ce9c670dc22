"""Acting in one state, by the behaviour policy or by the target policy.

A policy is either a fixed table, or ε-greedy on the state's action values `q` [A].
Those are learned, or else come from a one-step lookahead on learned state values.
"""

from typing import NamedTuple

from jax import Array

from jaxrl_div._xla import (
    categorical_from_bits,
    take_unchecked,
    uniform64_from_bits,
    unrolled_sum,
)
from jaxrl_div.learners.exploration import fair_epsilon_greedy, greedy_actions


class Policy(NamedTuple):
    """A table of action probabilities, and their cumulative sums over the actions.

    Both have shape [rows, A]. There is a row for each state, or one row for all states,
    or no row if the policy is ε-greedy.
    """

    probs: Array
    cumulative: Array

    def sample(self, epsilon: Array, obs: Array, q: Array, bits: Array) -> Array:
        """Return an action, drawn with two random uint32 `bits`. Ties are random."""
        if len(self.probs):
            return categorical_from_bits(_row(self.cumulative, obs), bits[0])
        coin = uniform64_from_bits(bits[0])
        return fair_epsilon_greedy(q, epsilon, coin=coin, bits=bits[1])

    def action_probs(self, epsilon: Array, obs: Array, q: Array) -> Array:
        """Return the probability that `sample` takes each action, shape [A]."""
        if len(self.probs):
            return _row(self.probs, obs)
        greedy = greedy_actions(q).astype(float)
        return epsilon / len(q) + (1 - epsilon) * greedy / unrolled_sum(greedy)


def _row(table: Array, obs: Array) -> Array:
    return table[0] if len(table) == 1 else take_unchecked(table, obs)
