"""One step of a finite MDP, in traced code."""

from jax import Array

from jaxrl_div._xla import take_constant
from jaxrl_div.problems.tabular_model import TabularModel


def step(
    mdp: TabularModel, state: Array, action: Array, outcome: Array
) -> tuple[Array, Array, Array]:
    """Return the next state, the reward, and whether the next state is terminal.

    The caller draws `outcome` from `mdp.probabilities[state, action]`, with a random
    stream of its own. Every argument but the MDP, and every result, has shape [].
    """
    next_state = take_constant(mdp.successors, state, action, outcome)
    reward = take_constant(mdp.rewards, state, action, outcome)
    return next_state, reward, take_constant(mdp.terminal, next_state)
