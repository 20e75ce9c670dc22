"""The settings that name a finite problem and its features."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.settings.base import Input, Settings
from jaxrl_div.problems import encoders, examples, sources
from jaxrl_div.problems.matrix import Matrix
from jaxrl_div.problems.mdp import MDP


def _check_problem(given: Any) -> Any:
    if not isinstance(given, str | MDP):
        raise StudyError(
            f"problem = {given!r}: must be a built-in name, a file or a jd.MDP."
        )
    return given


def _check_features(given: Any) -> Any:
    return given if isinstance(given, str | Matrix) else Matrix(given)


Problem = Annotated[Any, AfterValidator(_check_problem)]
STATE_TABLES = dict.fromkeys(["state_values", "true_values", "policy"], ("state",))


class ProblemSettings(Settings):
    problem: Problem
    """A [finite problem](problems.md): a built-in name, a maze or `.npz` file, or a
    `jd.MDP`.
    """
    problem_params: dict[str, Any] = Field({})
    """Parameters of a [built-in problem](problems.md#built-in-problems)."""
    features: Annotated[Any, AfterValidator(_check_features)] = "tabular"
    """How a state is seen: a [family of features](problems.md#features), or a matrix
    of your own.
    """
    feature_params: dict[str, Any] = Field({})
    """Parameters of that family."""
    normalise: bool | None = None
    """True scales each state's features to sum to 1."""

    inputs: ClassVar[Mapping[str, Input]] = {
        "problem": Input(
            examples.EXAMPLES,
            sources.read_problem,
            lambda given: given if isinstance(given, MDP) else None,
            sources.write,
        ),
        "features": Input(
            encoders.FAMILIES,
            sources.read_matrix,
            lambda given: Matrix(given) if getattr(given, "ndim", 0) else None,
            sources.write,
        ),
    }
    result_dims: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "weights": ("feature", "action"),
        **STATE_TABLES,
    }

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        examples.check_params(self.problem_params)
        encoders.check_params(self.feature_params)
        return self

    @property
    def mdp(self) -> MDP:
        return sources.problem(self.problem, **self.problem_params)

    @property
    def measures_truth(self) -> bool:
        """Whether a run keeps each state's value, beside the true one."""
        return self.problem is not None

    def matrix(self) -> Matrix:
        """The problem's features."""
        from jaxrl_div.problems import features

        family, normalise = self.features, bool(self.normalise)
        return features.build(
            self.mdp, family, self.feature_params, normalise=normalise
        )
