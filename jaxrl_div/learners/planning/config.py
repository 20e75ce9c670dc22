"""Settings, split into a structure that is compiled and numbers that are traced."""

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

# The first sweep of each point of a curve: every sweep at first, and then 2% apart,
# since one run may last ten sweeps and the next ten thousand.
FIRST_SWEEPS = np.append(np.arange(128), 128 * 1.02 ** np.arange(805)).astype(np.int32)


@dataclass(frozen=True)
class Structure:
    mdp: MDP
    features: Matrix
    samples: bytes  # of the count for each state
    start_shape: tuple[int, ...]
    points: int = 0  # of each curve

    @property
    def shape(self) -> tuple[int, int]:
        """Of the weights."""
        return self.features.values.shape[1], self.mdp.num_actions


class Hypers(NamedTuple):
    gamma: Array
    max_sweeps: Array
    tolerance: Array
    retrace: Array
    averaging: Array
    many_solutions: Array  # whether the Bellman equation has others than V*
    start: tabular.WeightRange
    true_values: Array  # [S]


def first_sweeps(points: int) -> np.ndarray:
    """Of each point, and of the one after the last."""
    return FIRST_SWEEPS[: points + 1]


def group_key(settings: PlanningSettings) -> Structure:
    mdp, features = settings.mdp, settings.matrix()
    return Structure(
        mdp,
        features,
        policies.sample_counts(mdp, settings.samples).tobytes(),
        settings.start((features.values.shape[1], mdp.num_actions)).shape,
    )


def configure(runs: Sequence[PlanningSettings]) -> tuple[Structure, Hypers]:
    structure = group_key(runs[0])
    tabular.check_room(structure.mdp, runs)
    hypers = (_hypers(settings, structure) for settings in runs)
    longest = max(settings.max_sweeps for settings in runs)
    points = int(np.searchsorted(FIRST_SWEEPS, longest, "right"))
    return replace(structure, points=points), stack_hypers(hypers, np.float64)


def _hypers(settings: PlanningSettings, structure: Structure) -> Hypers:
    mdp = structure.mdp
    truth = tabular.true_values(mdp, settings.gamma)
    values: dict[str, Any] = dict(settings) | {
        "tolerance": settings.tolerance * mdp.reward_unit,
        "many_solutions": settings.gamma == 1 and solving.has_free_cycle(mdp, truth),
        "averaging": settings.averaging,
        "start": tabular.WeightRange(*settings.start(structure.shape)),
        "true_values": truth,
    }
    return Hypers(*(values[name] for name in Hypers._fields))
