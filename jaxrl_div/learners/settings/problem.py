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
# The results that have an entry for each state, with their dimensions.
STATE_TABLES = dict.fromkeys(["state_values", "true_values", "policy"], ("state",))


class ProblemSettings(Settings):
    """The settings of a learner that can run on a finite MDP."""

    problem: Problem
    """The task is this [finite problem](problems.md): a built-in name, a maze or `.npz`
    file, or a `jd.MDP`.
    """
    problem_params: dict[str, Any] = Field({})
    """These are the parameters of a [built-in problem](problems.md#built-in-problems),
    such as a maze's `size`.
    """
    features: Annotated[Any, AfterValidator(_check_features)] = "tabular"
    """The learner sees a state through these features: the name of a
    [family](problems.md#features), or your own matrix with a row for each state.
    """
    feature_params: dict[str, Any] = Field({})
    """These are the parameters of the family of `features`, such as the number of
    `tiles`.
    """
    normalise: bool | None = None
    """If true, each state's features are scaled to sum to 1."""

    inputs: ClassVar[Mapping[str, Input]] = {
        "problem": Input(
            built_in=examples.EXAMPLES,
            read=sources.read_problem,
            adopt=lambda given: given if isinstance(given, MDP) else None,
            write=sources.write,
        ),
        "features": Input(
            built_in=encoders.FAMILIES,
            read=sources.read_matrix,
            adopt=lambda given: Matrix(given) if getattr(given, "ndim", 0) else None,
            write=sources.write,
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
        """The finite MDP that `problem` and `problem_params` describe."""
        return sources.problem(self.problem, **self.problem_params)

    @property
    def has_true_values(self) -> bool:
        """Whether a run records each state's learned value beside its true value."""
        return self.problem is not None

    def matrix(self) -> Matrix:
        """Return the features of the problem's states."""
        from jaxrl_div.problems import features

        family, normalise = self.features, bool(self.normalise)
        return features.build(
            self.mdp, family, self.feature_params, normalise=normalise
        )
