"""Fixed policies and distributions of states, made from what users write for them."""

from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems import arrays
from jaxrl_div.problems.mdp import MDP


def action_probs(
    name: str, given: Any, num_states: int | None, num_actions: int
) -> np.ndarray:
    """Return the action probabilities of the policy that the setting `name` gives.

    The shape is [1, A] if all states share them, and otherwise [S, A]. `num_states` is
    None for an environment, whose states cannot be listed.
    """
    if isinstance(given, str):
        if given != "uniform":
            raise unknown_name(name, given, ["uniform"])
        return np.full((1, num_actions), 1 / num_actions)
    probs = arrays.as_floats(name, given)
    if probs.shape not in ((num_actions,), (num_states, num_actions)):
        rows = ""
        if num_states:
            rows = f", or a row of them for each of the {num_states:,} states"
        raise StudyError(
            f"{name} has shape {probs.shape}: it needs a probability for each of the "
            f"{num_actions} actions{rows}."
        )
    return arrays.as_distributions(name, probs).reshape(-1, num_actions)


def check_coverage(behaviour: np.ndarray, target: np.ndarray) -> None:
    """Refuse a target policy that takes an action which the behaviour never takes.

    Importance sampling cannot learn about an action that is never tried.
    """
    if (index := arrays.first_true((target > 0) & (behaviour == 0))) is not None:
        state, action = index
        location = f" in state {state}" if max(len(target), len(behaviour)) > 1 else ""
        raise StudyError(
            f"the target policy can take action {action}{location}, and the "
            "behaviour policy never does."
        )


def state_distribution(mdp: MDP, given: Any) -> np.ndarray:
    """Return the distribution [S] of states to update that `sampling` names."""
    if not isinstance(given, str):
        return arrays.as_state_distribution("sampling", given, mdp.terminal)
    if given != "uniform":
        raise unknown_name("sampling", given, ["behaviour", "uniform"])
    return arrays.uniform_over_nonterminal(mdp.terminal)


def sample_counts(mdp: MDP, given: Any) -> np.ndarray:
    """Return how often each state is among the setting `samples`, shape [S].

    `given` is the name of a set of states, or a list of state numbers or of
    coordinates.
    """
    if given is None:
        given = "all" if mdp.layout else "nonterminal"
    if isinstance(given, str):
        if given not in ("all", "nonterminal"):
            raise unknown_name("samples", given, ["all", "nonterminal"])
        return (~mdp.terminal | (given == "all")).astype(float)
    listed = arrays.as_floats("samples", given)
    if listed.ndim not in (1, 2) or not listed.size:
        raise StudyError("samples must list states, by number or by coordinates.")
    if listed.ndim == 2:
        state_at = {tuple(point): s for s, point in enumerate(mdp.coordinates.tolist())}
        for point in given:
            if tuple(point) not in state_at:
                raise StudyError(f"samples: no state has the coordinates {point}.")
        listed = np.array([state_at[tuple(point)] for point in given])
    states = arrays.as_states("samples", listed, mdp.num_states)
    return np.bincount(states, minlength=mdp.num_states).astype(float)
