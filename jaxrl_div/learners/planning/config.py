"""Turn planning settings into a compiled structure and traced hypers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.planning.settings import PlanningSettings
from jaxrl_div.learners.protocol import stack_hypers
from jaxrl_div.problems import policies, solving
from jaxrl_div.problems.matrix import Matrix
from jaxrl_div.problems.mdp import MDP

# The first sweep of each point of a curve. One run may last ten sweeps and the next ten
# thousand, so each of the first sweeps has a point, and later points are 2% apart.
FIRST_SWEEPS = np.append(np.arange(128), 128 * 1.02 ** np.arange(805)).astype(np.int32)


@dataclass(frozen=True)
class Structure:
    """What fixes a run's compiled program.

    Attributes:
        mdp: The problem.
        features: The features of every state, shape [S, F].
        samples: How often each state is a sample, as bytes so that it is hashable.
        init_shape: The shape of the bounds of the first weights.
        points: The number of points in each curve.
    """

    mdp: MDP
    features: Matrix
    samples: bytes
    init_shape: tuple[int, ...]
    points: int = 0

    @property
    def weights_shape(self) -> tuple[int, int]:
        """The shape [F, A] of the weights."""
        return self.features.values.shape[1], self.mdp.num_actions


class Hypers(NamedTuple):
    """A run's traced settings. An array has shape [] unless a comment gives another."""

    gamma: Array
    max_sweeps: Array
    tolerance: Array
    retrace: Array
    averaging: Array  # whether sweeps use the averaging update
    many_solutions: Array  # whether the Bellman equation has solutions besides V*
    init_range: tabular.WeightRange
    true_values: Array  # [S], which is V*


def first_sweeps(points: int) -> np.ndarray:
    """Return the first sweep of each of these points, and of the one after the last."""
    return FIRST_SWEEPS[: points + 1]


def group_key(settings: PlanningSettings) -> Structure:
    """Return a run's structure, without the sizes that depend on its whole group."""
    mdp, features = settings.mdp, settings.matrix()
    return Structure(
        mdp=mdp,
        features=features,
        samples=policies.sample_counts(mdp, settings.samples).tobytes(),
        init_shape=settings.init_bounds(
            (features.values.shape[1], mdp.num_actions)
        ).shape,
    )


def configure(runs: Sequence[PlanningSettings]) -> tuple[Structure, Hypers]:
    """Return the structure and the stacked hypers of runs with one `group_key`."""
    structure = group_key(runs[0])
    tabular.check_true_values_fit(structure.mdp, runs)
    hypers = (_hypers(settings, structure) for settings in runs)
    longest = max(settings.max_sweeps for settings in runs)
    points = int(np.searchsorted(FIRST_SWEEPS, longest, "right"))
    return replace(structure, points=points), stack_hypers(hypers, np.float64)


def _hypers(settings: PlanningSettings, structure: Structure) -> Hypers:
    mdp = structure.mdp
    v_star = tabular.true_values(mdp, settings.gamma)
    values: dict[str, Any] = dict(settings) | {
        "tolerance": settings.tolerance * mdp.reward_unit,
        "many_solutions": settings.gamma == 1 and solving.has_free_cycle(mdp, v_star),
        "averaging": settings.averaging,
        "init_range": tabular.WeightRange(
            *settings.init_bounds(structure.weights_shape)
        ),
        "true_values": v_star,
    }
    return Hypers(*(values[name] for name in Hypers._fields))
