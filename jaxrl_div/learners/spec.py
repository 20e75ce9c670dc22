"""The description by which a learner is registered. Reading it does not load JAX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_div.learners.metrics import (
    CurveSpec,
    FinishedRuns,
    FormerRule,
    Judge,
    Metric,
    SpecialCases,
    Verdict,
)
from jaxrl_div.learners.settings.base import Settings

if TYPE_CHECKING:
    from jaxrl_div.learners.protocol import Learner


@dataclass(frozen=True, kw_only=True)
class LearnerSpec:
    """Everything that the rest of the package knows about one kind of learner.

    Only `settings` and `load` are required. A learner need not have any particular
    result, although two are used if it does: the page adds up `updates`, and figures
    mark the runs that stopped because they were `nonfinite`.

    Attributes:
        settings: The class that checks the settings of one run.
        load: A module-level function that imports JAX and returns the functions that
            train a run. It is called late, so that bad input is refused quickly.
        example: The fewest settings that make a short, valid run.
        metrics: The metrics and verdicts, in the order in which they are shown. A
            result that is not listed is still stored, and is plotted under its name.
        judge: Takes the settings and the measurements of N runs, and returns their
            verdicts and any other results that follow from them, each with shape [N].
            It uses NumPy. It also sees missing runs, whose measurements are NaN or 0,
            and what it returns for those is discarded.
        special_cases: Returns the kinds of run that the report's notes should count.
        curves: How the curves are laid out in time, and drawn.
        q_limit: Returns a label, and the size [N] that each run's |Q| should not pass.
            Figures of max|Q| need it, and draw it as a dashed line.
        maze: Takes one run's settings. It returns the layout of the maze on which the
            run's `state_values`, `true_values` and `policy` can be drawn, or None.
        leading_results: The results that are stored first, in this order.
        former_rule: How runs were judged in formats 1 and 2, if that has changed.
    """

    settings: type[Settings]
    load: Callable[[], "Learner"]
    example: Mapping[str, Any] = field(default_factory=dict)
    metrics: tuple[Metric, ...] = ()
    judge: Judge = lambda settings, measured: {}
    special_cases: SpecialCases = lambda runs: ()
    curves: CurveSpec = field(default_factory=CurveSpec)
    q_limit: Callable[[FinishedRuns], tuple[str, np.ndarray]] | None = None
    maze: Callable[[Any], Any] = lambda settings: None
    leading_results: tuple[str, ...] = ()
    former_rule: FormerRule | None = None

    def __post_init__(self) -> None:
        # A mistake here would otherwise show only after training, in the report.
        names = [metric.name for metric in self.metrics]
        counted = [metric.name for metric in self.metrics if "count" in metric.summary]
        for metric in self.metrics:
            name = metric.name
            if names.count(name) > 1:
                raise ValueError(f"the metric {name!r} is declared more than once.")
            has_value = {"median", "bare median", "count"} & set(metric.summary)
            if metric.column and not has_value:
                raise ValueError(
                    f"the metric {name!r} has a column in the table, so its summary "
                    "needs a median or a count."
                )
            if isinstance(metric, Verdict) and metric.among not in ("", *counted):
                raise ValueError(
                    f"the verdict {name!r} is a share of {metric.among!r}, which must "
                    "be declared as a verdict with a count."
                )

    def metric(self, name: str) -> Metric:
        """Return the metric `name`. An undeclared one is labelled by its name."""
        declared = (metric for metric in self.metrics if metric.name == name)
        return next(declared, None) or Metric(name, name)
