"""The settings that `planning` and `linear` share: the update and first weights."""

from typing import Any, ClassVar, Literal

import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings.base import Interval
from jaxrl_div.learners.settings.problem import ProblemSettings
from jaxrl_div.problems import arrays
from jaxrl_div.problems.matrix import Matrix


class ApproximationSettings(ProblemSettings):
    update: Literal["standard", "averaging"] = "standard"
    """Whether a weight moves by the error of the whole value, or toward the target by
    itself.
    """
    init_range: Interval
    """Weights start uniform in `[lowest, highest]`."""
    init_weights: list[Any] | None = None
    """In place of `init_range`: a weight for each feature, or a row of them for the
    actions.
    """

    alternatives: ClassVar[tuple[frozenset[str], ...]] = (
        frozenset({"init_range", "init_weights"}),
    )
    to_save_memory: ClassVar[str] = "Use fewer features."

    @property
    def averaging(self) -> bool:
        return self.update == "averaging"

    def matrix(self) -> Matrix:
        """The problem's features, checked against the update."""
        from jaxrl_div.problems import features

        matrix, any_sum = super().matrix(), self.normalise is not None
        if self.averaging:
            features.check_averaging(self.mdp, matrix, any_sum=any_sum)
        return matrix

    def start(self, shape: tuple[int, int]) -> np.ndarray:
        """The lowest and the highest first weights, which broadcast to `shape`."""
        if self.init_weights is None:
            return np.reshape(self.init_range, (2, 1, 1))
        given = arrays.numbers("init_weights", self.init_weights)
        if given.shape not in (shape[:1], shape):
            table = f", or a row of {shape[1]} for each" if shape[1] > 1 else ""
            raise StudyError(
                f"init_weights has shape {given.shape}: it needs a number for each of "
                f"the {shape[0]:,} features{table}."
            )
        return np.stack([given.reshape(shape[0], -1)] * 2)
