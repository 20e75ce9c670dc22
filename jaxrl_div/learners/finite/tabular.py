"""What the learners share on a finite MDP: first weights, true values and results."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_div._xla import take_unchecked
from jaxrl_div.errors import StudyError
from jaxrl_div.learners.finite.value_errors import errors
from jaxrl_div.problems import solving
from jaxrl_div.problems.mdp import MDP

OVERFLOW_LIMIT = 1e100  # A run stops at this size, while its squares are still finite.
GREEDY_LIMIT = 1000  # the most steps that `greedy_steps` counts from one state
MAX_TRUE_VALUES = 2**28  # for all the runs that share a compilation


class WeightRange(NamedTuple):
    """The bounds of the first weights. Each broadcasts to the shape of the weights."""

    low: Array
    high: Array

    def sample(self, key: Array, shape: tuple[int, int]) -> Array:
        """Draw weights that are uniform between the bounds."""
        return self.low + (self.high - self.low) * jax.random.uniform(key, shape, float)


def check_true_values_fit(mdp: MDP, cells: Sequence[object]) -> None:
    """Raise a `StudyError` if the true values of these cells would be too many."""
    if len(cells) * mdp.num_states > MAX_TRUE_VALUES:
        raise StudyError(
            f"{len(cells):,} combinations of settings on {mdp.num_states:,} states "
            f"exceed the limit of {MAX_TRUE_VALUES:,} true values. Split the study."
        )


@lru_cache(128)
def true_values(mdp: MDP, gamma: float, policy: bytes | None = None) -> np.ndarray:
    """Return V* [S], or a policy's V if the bytes of its probabilities are given."""
    if policy is None:
        return solving.state_values(mdp, gamma)
    table = np.frombuffer(policy).reshape(-1, mdp.num_actions)
    return solving.state_values(
        mdp, gamma, np.broadcast_to(table, mdp.expected_rewards.shape)
    )


def results(
    mdp: MDP, mask: np.ndarray, values: Array, q: Array, true_values: Array
) -> dict[str, Array]:
    """Return a run's results on a finite MDP, from its last V [S] and Q [S, A].

    The errors count only the states in the mask [S].
    """
    by_state = results_by_state(mdp, values, q, true_values)
    steps = _greedy_steps(mdp, by_state["policy"])
    return {**errors(mask, values, true_values), "greedy_steps": steps, **by_state}


def results_by_state(
    mdp: MDP, values: Array, q: Array, true_values: Array
) -> dict[str, Array]:
    """Return the results with an entry for each state: V, true V and greedy action."""
    return {
        "state_values": jnp.where(mdp.terminal, 0, values),
        "true_values": true_values,
        "policy": lax.argmax(q, 1, jnp.int32),
    }


def missing_results() -> dict[str, Array]:
    """Return NaN and empty arrays under the names of `results`, for an environment."""
    scalars = "value_error", "rms_error", "greedy_steps"
    return {
        **dict.fromkeys(scalars, jnp.full((), jnp.nan, float)),
        **dict.fromkeys(["state_values", "true_values"], jnp.zeros(0)),
        "policy": jnp.zeros(0, jnp.int32),
    }


def _greedy_steps(mdp: MDP, policy: Array) -> Array:
    """Return a policy's expected steps to the end, summed over all first states.

    It counts at most `GREEDY_LIMIT` steps from each.
    """
    states, terminal = np.arange(mdp.num_states), mdp.terminal
    successors = jnp.asarray(mdp.successors)[states, policy]
    if successors.shape[1] > 1:
        probs = ~terminal[:, None] * jnp.asarray(mdp.probabilities)[states, policy]
        return lax.fori_loop(
            0,
            GREEDY_LIMIT,
            lambda _, steps: (probs * (1 + take_unchecked(steps, successors))).sum(1),
            jnp.zeros(mdp.num_states),
        ).sum()

    def double(_: int, walk: tuple[Array, Array]) -> tuple[Array, Array]:
        """Join two deterministic walks end to end, into one of twice the length."""
        steps, reached = walk
        return steps + take_unchecked(steps, reached), take_unchecked(reached, reached)

    first = jnp.asarray(1.0 * ~terminal), jnp.where(terminal, states, successors[:, 0])
    steps, _ = lax.fori_loop(0, GREEDY_LIMIT.bit_length(), double, first)
    return jnp.minimum(steps, GREEDY_LIMIT).sum()
