"""Checks of the arrays that users give, with messages that name the entry at fault.

In shapes, S is the number of states, A of actions, and K of successors of a state and
action. A parameter called `name` is what messages call the array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError

# How far a sum of probabilities may be from 1. They may have been float32.
SUM_TOLERANCE = 1e-6
# A sum this near to 1 is not rescaled, so that saving and loading changes nothing.
SUM_ROUNDING = 1e-12


def as_floats(name: str, given: Any) -> np.ndarray:
    """Return `given` as a float64 array, and refuse anything but finite numbers."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise StudyError(f"{name} has rows of different lengths.") from None
    if values.dtype.kind not in "biuf":
        raise StudyError(f"{name} must hold real numbers.")
    values = values.astype(np.float64)
    if (index := first_true(~np.isfinite(values))) is not None:
        raise StudyError(
            f"{_entry_name(name, index)} is {values[index]}: it must be finite."
        )
    return values


def as_distributions(
    name: str, probs: np.ndarray, describe: Callable[..., str] = lambda *index: ""
) -> np.ndarray:
    """Check that the last axis holds probabilities, and rescale it to sum to 1.

    `describe` takes the index of a faulty row, and returns words to end the message.
    """
    if (index := first_true(probs < 0)) is not None:
        raise StudyError(
            f"{_entry_name(name, index)} is {probs[index]:g}: a probability cannot be "
            f"negative{describe(*index[:-1])}."
        )
    sums = probs.sum(-1)
    if (index := first_true(abs(sums - 1) > SUM_TOLERANCE)) is not None:
        raise StudyError(
            f"the probabilities in {_entry_name(name, index)} sum to "
            f"{sums[index]:.8g}, not 1{describe(*index)}."
        )
    return probs / np.where(abs(sums - 1) > SUM_ROUNDING, sums, 1)[..., None]


def as_states(name: str, given: Any, num_states: int) -> np.ndarray:
    """Return `given` as int32 state numbers, each from 0 to `num_states` − 1."""
    values = as_floats(name, given)
    invalid = (values % 1 != 0) | (values < 0) | (values >= num_states)
    if (index := first_true(invalid)) is not None:
        raise StudyError(
            f"{_entry_name(name, index)} is {values[index]:g}: states are numbered 0 "
            f"to {num_states - 1}."
        )
    return values.astype(np.int32)


def as_dynamics(P: Any, R: Any, successors: Any) -> tuple[np.ndarray, ...]:
    """Return an MDP's successors, probabilities and rewards, each of shape [S, A, K].

    The arguments are those of `MDP`. If `successors` is None, K is S.
    """
    probs, rewards = as_floats("P", P), as_floats("R", R)
    shape = probs.shape
    if len(shape) != 3 or 0 in shape or (successors is None and shape[0] != shape[2]):
        raise StudyError(
            f"P has shape {shape}: it must be [states, actions, next states]."
        )
    if rewards.shape not in (shape[:2], shape):
        raise StudyError(
            f"R has shape {rewards.shape}, and P has {shape}: R must be {shape[:2]} or "
            f"{shape}."
        )
    next_states = np.arange(shape[0], dtype=np.int32)
    if successors is not None:
        next_states = as_states("successors", successors, shape[0])
        if next_states.shape != shape:
            raise StudyError(
                f"successors has shape {next_states.shape}, and P has {shape}: they "
                "must agree."
            )
    rewards = rewards.reshape(*shape[:2], -1)
    return np.broadcast_to(next_states, shape), probs, np.broadcast_to(rewards, shape)


def compact_dynamics(
    successors: np.ndarray, probs: np.ndarray, rewards: np.ndarray, terminal: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Check the probabilities, and return the first three arrays with the least K.

    The possible successors come first. The padding after them stays in place for no
    reward, and so does an action of a terminal state whose probabilities are all 0.
    """
    unspecified = terminal[:, None] & ~probs.any(2)
    probs[unspecified, 0] = 1
    probs = as_distributions(
        "P", probs, lambda state, action: f" (state {state}, action {action})"
    )
    max_successors = np.count_nonzero(probs, axis=2).max()
    order = np.argsort(probs == 0, axis=2, kind="stable")[..., :max_successors]
    successors, probs, rewards = (
        np.take_along_axis(array, order, 2) for array in (successors, probs, rewards)
    )
    stays = (probs == 0) | unspecified[..., None]
    states = np.arange(len(terminal), dtype=np.int32)[:, None, None]
    return np.where(stays, states, successors), probs, np.where(stays, 0, rewards)


def as_terminal_mask(given: Any, num_states: int) -> np.ndarray:
    """Return which states are terminal, shape [S], from their numbers or a mask."""
    listed = as_states("terminal", given, num_states).ravel()
    if np.asarray(given).dtype == bool:
        if np.shape(given) != (num_states,):
            raise StudyError(
                f"terminal has shape {np.shape(given)}, and there are {num_states} "
                "states."
            )
        mask = listed.astype(bool)
    elif len(np.unique(listed)) < len(listed):
        raise StudyError(
            "terminal repeats a state. If it is a mask of 0s and 1s, make it boolean."
        )
    else:
        mask = np.isin(np.arange(num_states), listed)
    if mask.all():
        raise StudyError("every state is terminal, so there is nothing to learn.")
    return mask


def as_start_distribution(given: Any, terminal: np.ndarray) -> np.ndarray:
    """Return the distribution of an episode's first state, shape [S].

    `given` is a distribution, the number of one state, or None for the uniform one.
    """
    if given is None:
        return uniform_over_nonterminal(terminal)
    probs = as_floats("start", given)
    if probs.ndim == 0:
        state = as_states("start", given, len(terminal))
        probs = (np.arange(len(terminal)) == state).astype(float)
    return as_state_distribution("start", probs, terminal)


def uniform_over_nonterminal(terminal: np.ndarray) -> np.ndarray:
    """Return the uniform distribution over the states that are not terminal."""
    return ~terminal / (~terminal).sum()


def as_state_distribution(name: str, given: Any, terminal: np.ndarray) -> np.ndarray:
    """Return `given` as a distribution [S] that never chooses a terminal state."""
    probs = as_floats(name, given)
    if probs.shape != terminal.shape:
        raise StudyError(
            f"{name} has shape {probs.shape}: it needs a probability for each of the "
            f"{len(terminal):,} states."
        )
    if (index := first_true(terminal & (probs > 0))) is not None:
        raise StudyError(f"{name} can choose state {index[0]}, which is terminal.")
    return as_distributions(name, probs)


def as_coordinates(given: Any, num_states: int) -> np.ndarray:
    """Return each state's coordinates, shape [S, D]. The default is its number."""
    points = as_floats("coordinates", np.arange(num_states) if given is None else given)
    if points.ndim not in (1, 2) or len(points) != num_states or not points.size:
        raise StudyError(
            f"coordinates has shape {points.shape}: it needs a row for each of the "
            f"{num_states:,} states."
        )
    return points.reshape(num_states, -1)


def first_true(mask: np.ndarray) -> tuple[int, ...] | None:
    """Return the index of the first true entry, or None if all are false."""
    if not mask.any():
        return None
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def _entry_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}{list(index)}" if index else name
