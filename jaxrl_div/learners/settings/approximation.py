"""The settings that `planning` and `linear` share: the update and initial weights."""

from typing import Any, ClassVar, Literal

import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings.base import Interval
from jaxrl_div.learners.settings.problem import ProblemSettings
from jaxrl_div.problems import arrays
from jaxrl_div.problems.matrix import Matrix


class ApproximationSettings(ProblemSettings):
    """The settings of a value function that is linear in its features."""

    update: Literal["standard", "averaging"] = "standard"
    """With `"standard"`, each weight moves by the error of the whole value. With
    `"averaging"`, each weight moves toward the target by its own error.
    """
    init_range: Interval
    """The initial weights are drawn uniformly from this range, `[lowest, highest]`."""
    init_weights: list[Any] | None = None
    """These initial weights replace `init_range`. Give a weight for each feature, or
    for each feature a row with a weight for each action.
    """

    alternatives: ClassVar[tuple[frozenset[str], ...]] = (
        frozenset({"init_range", "init_weights"}),
    )
    memory_advice: ClassVar[str] = "Use fewer features."

    @property
    def averaging(self) -> bool:
        """Whether the update is the averaging one."""
        return self.update == "averaging"

    def matrix(self) -> Matrix:
        """Return the problem's features, and check that they suit the update."""
        from jaxrl_div.problems import features

        matrix = super().matrix()
        if self.averaging:
            any_sum = self.normalise is not None  # The user has made a choice.
            features.check_averaging(self.mdp, matrix, any_sum=any_sum)
        return matrix

    def init_bounds(self, shape: tuple[int, int]) -> np.ndarray:
        """Return the lowest and the highest initial weights, stacked on a first axis.

        Each broadcasts to `shape`, which is [features, actions], or [features, 1] for
        state values.
        """
        if self.init_weights is None:
            return np.reshape(self.init_range, (2, 1, 1))
        given = arrays.as_floats("init_weights", self.init_weights)
        if given.shape not in (shape[:1], shape):
            table = f", or a row of {shape[1]} for each" if shape[1] > 1 else ""
            raise StudyError(
                f"init_weights has shape {given.shape}: it needs a number for each of "
                f"the {shape[0]:,} features{table}."
            )
        return np.stack([given.reshape(shape[0], -1)] * 2)
