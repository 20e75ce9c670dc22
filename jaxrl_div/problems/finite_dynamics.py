"""One step of a finite MDP, in traced code.

Stored results identify an environment from `MDP.to_gymnax` by a digest of this step as
it is traced. To reorder its operations would make such an environment look edited.
"""

from collections.abc import Callable

from jax import Array

from jaxrl_div.problems.tabular_model import TabularModel


def step(
    mdp: TabularModel,
    state: Array,
    time: Array,
    action: Array,
    *,
    draw: Callable[[Array], Array | int],
    take: Callable[..., Array],
) -> tuple[Array, Array, Array, Array]:
    """Return the next state and time, the reward, and whether that state is terminal.

    Args:
        mdp: The MDP, in which each state-action pair has K outcomes.
        state: The state's number, shape [].
        time: The number of steps that the episode has taken, shape [].
        action: The action, shape [].
        draw: Chooses an outcome, given their probabilities [K]. Each caller has its own
            random stream.
        take: Called as `take(table, *index)`, it returns `table[index]`.
    """
    successors, probs, rewards = (
        take(table, state, action)
        for table in (mdp.successors, mdp.probabilities, mdp.rewards)
    )
    outcome = draw(probs)
    next_time, next_state = time + 1, successors[outcome]
    terminated = take(mdp.terminal, next_state)
    return next_state, next_time, rewards[outcome], terminated
