"""Fixed policies and distributions of states, from what users write for them."""

from typing import Any

import numpy as np

from jaxrl_div.errors import StudyError, unknown_name
from jaxrl_div.problems import arrays
from jaxrl_div.problems.mdp import MDP


def table(name: str, given: Any, states: int | None, actions: int) -> np.ndarray:
    """Action probabilities: [1, A] if all states share them, and otherwise [S, A]."""
    if isinstance(given, str):
        if given != "uniform":
            raise unknown_name(name, given, ["uniform"])
        return np.full((1, actions), 1 / actions)
    chances = arrays.numbers(name, given)
    if chances.shape not in ((actions,), (states, actions)):
        rows = f", or a row of them for each of the {states:,} states" if states else ""
        raise StudyError(
            f"{name} has shape {chances.shape}: it needs a probability for each of the "
            f"{actions} actions{rows}."
        )
    return arrays.distributions(name, chances).reshape(-1, actions)


def check_coverage(behaviour: np.ndarray, target: np.ndarray) -> None:
    """Importance sampling cannot learn about an action that is never tried."""
    if (at := arrays.first((target > 0) & (behaviour == 0))) is not None:
        where = f" in state {at[0]}" if max(len(target), len(behaviour)) > 1 else ""
        raise StudyError(
            f"the target policy can take action {at[1]}{where}, and the behaviour "
            "policy never does."
        )


def sampling(mdp: MDP, given: Any) -> np.ndarray:
    """A fixed distribution of the states to update."""
    if not isinstance(given, str):
        return arrays.over_states("sampling", given, mdp.terminal)
    if given != "uniform":
        raise unknown_name("sampling", given, ["behaviour", "uniform"])
    return arrays.start(None, mdp.terminal)


def sample_counts(mdp: MDP, given: Any) -> np.ndarray:
    """How often each state is in a sample set: named, or listed by number or place."""
    if given is None:
        given = "all" if mdp.layout else "nonterminal"
    if isinstance(given, str):
        if given not in ("all", "nonterminal"):
            raise unknown_name("samples", given, ["all", "nonterminal"])
        return (~mdp.terminal | (given == "all")) * 1.0
    listed = arrays.numbers("samples", given)
    if listed.ndim not in (1, 2) or not listed.size:
        raise StudyError("samples must list states, by number or by coordinates.")
    if listed.ndim == 2:
        at = {tuple(point): s for s, point in enumerate(mdp.coordinates.tolist())}
        for point in given:
            if tuple(point) not in at:
                raise StudyError(f"samples: no state has the coordinates {point}.")
        listed = np.array([at[tuple(point)] for point in given])
    states = arrays.states("samples", listed, mdp.num_states)
    return np.bincount(states, minlength=mdp.num_states) * 1.0
