"""What learners do alike on a finite MDP: first weights, and results."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_div._xla import take_unchecked
from jaxrl_div.errors import StudyError
from jaxrl_div.problems import solving
from jaxrl_div.problems.mdp import MDP

OVERFLOW_LIMIT = 1e100  # a run stops here, while its squares are still finite
GREEDY_LIMIT = 1000
MAX_TRUE_VALUES = 2**28


class WeightRange(NamedTuple):
    """Weights start uniform between these, which broadcast to [F, A]."""

    low: Array
    high: Array

    def weights(self, key: Array, shape: tuple[int, int]) -> Array:
        return self.low + (self.high - self.low) * jax.random.uniform(key, shape, float)


def check_room(mdp: MDP, cells: Sequence[object]) -> None:
    if len(cells) * mdp.num_states > MAX_TRUE_VALUES:
        raise StudyError(
            f"{len(cells):,} combinations of settings on {mdp.num_states:,} states "
            f"pass the limit of {MAX_TRUE_VALUES:,} true values. Split the study."
        )


@lru_cache(128)
def true_values(mdp: MDP, gamma: float, policy: bytes | None = None) -> np.ndarray:
    """V*, or V of the policy whose table of probabilities has these bytes."""
    if policy is None:
        return solving.state_values(mdp, gamma)
    table = np.frombuffer(policy).reshape(-1, mdp.num_actions)
    return solving.state_values(
        mdp, gamma, np.broadcast_to(table, mdp.expected_rewards.shape)
    )


def errors(counted: np.ndarray, values: Array, truth: Array) -> dict[str, Array]:
    """Return Σ|V − true V| and the RMS error, over the states in the mask `counted`."""
    gaps = jnp.where(counted, values - truth, 0)
    return {
        "value_error": abs(gaps).sum(),
        "rms_error": rms_error(counted, values, truth),
    }


def rms_error(counted: np.ndarray, values: Array, truth: Array) -> Array:
    """Return the RMS error of V [S] or Q [S, A], over the states in `counted` [S]."""
    mask = counted if values.ndim == 1 else counted[:, None]
    squares = jnp.square(jnp.where(mask, values - truth, 0))
    by_state = squares if values.ndim == 1 else squares.mean(1)
    return jnp.sqrt(by_state.sum() / counted.sum())


def results(
    mdp: MDP, counted: np.ndarray, values: Array, q: Array, truth: Array
) -> dict[str, Array]:
    """From a run's last state values [S] and action values [S, A]."""
    found = tables(mdp, values, q, truth)
    steps = _greedy_steps(mdp, found["policy"])
    return {**errors(counted, values, truth), "greedy_steps": steps, **found}


def tables(mdp: MDP, values: Array, q: Array, truth: Array) -> dict[str, Array]:
    return {
        "state_values": jnp.where(mdp.terminal, 0, values),
        "true_values": truth,
        "policy": lax.argmax(q, 1, jnp.int32),
    }


def no_results() -> dict[str, Array]:
    """What stands for `results` in an environment that is no finite MDP."""
    numbers = "value_error", "rms_error", "greedy_steps"
    return {
        **dict.fromkeys(numbers, jnp.full((), jnp.nan, float)),
        **dict.fromkeys(["state_values", "true_values"], jnp.zeros(0)),
        "policy": jnp.zeros(0, jnp.int32),
    }


def _greedy_steps(mdp: MDP, policy: Array) -> Array:
    """The expected steps to the end, up to `GREEDY_LIMIT`, summed over starts."""
    taken, ends = (np.arange(mdp.num_states), policy), mdp.terminal
    successors = jnp.asarray(mdp.successors)[taken]
    if successors.shape[1] > 1:
        going = ~ends[:, None] * jnp.asarray(mdp.probabilities)[taken]
        return lax.fori_loop(
            0,
            GREEDY_LIMIT,
            lambda _, steps: (going * (1 + take_unchecked(steps, successors))).sum(1),
            jnp.zeros(mdp.num_states),
        ).sum()

    def doubled(_: int, walk: tuple[Array, Array]) -> tuple[Array, Array]:
        """Where moves are certain, two walks end to end are one of twice the length."""
        steps, reached = walk
        return steps + take_unchecked(steps, reached), take_unchecked(reached, reached)

    first = jnp.asarray(1.0 * ~ends), jnp.where(ends, taken[0], successors[:, 0])
    steps, _ = lax.fori_loop(0, GREEDY_LIMIT.bit_length(), doubled, first)
    return jnp.minimum(steps, GREEDY_LIMIT).sum()
