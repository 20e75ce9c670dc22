"""The notes under the summary table, which define its terms and count special runs."""

from collections.abc import Sequence

import xarray as xr

from jaxrl_div.analysis import missing_runs
from jaxrl_div.analysis.declared import finished_runs, learner_spec
from jaxrl_div.analysis.statistics import FEWEST_SEEDS
from jaxrl_div.learners.metrics import Metric, Verdict

MEDIANS = "Apart from counts of runs, the table gives medians over seeds."
FEW_SEEDS = (
    f"With fewer than {FEWEST_SEEDS} seeds, the interval of a median understates its "
    "uncertainty."
)


def table_notes(results: xr.Dataset, shown: Sequence[Metric]) -> list[str]:
    """Return the paragraphs that go under a table with columns for these metrics."""
    verdicts = [metric for metric in shown if isinstance(metric, Verdict)]
    numbers = [metric for metric in shown if not isinstance(metric, Verdict)]
    how_to_read = "Square brackets hold 95% confidence intervals."
    if numbers:
        how_to_read = f"{MEDIANS} {how_to_read}"
    notes = [
        " ".join(filter(None, (definition(results, metric) for metric in metrics)))
        for metrics in (verdicts, numbers)
    ]
    seeds = results["finished"].sum("seed").values
    if numbers and (seeds[seeds > 0] < FEWEST_SEEDS).any():
        how_to_read += f" {FEW_SEEDS}"
    notes += [how_to_read, *_special_cases(results)]
    return [*filter(None, notes), *missing_runs.mixed_provenance_notes(results)]


def definition(results: xr.Dataset, metric: Metric) -> str:
    """Return the sentences that define a metric, by the rule that judged these runs."""
    former = learner_spec(results).former_rule
    if former and metric.name == former.verdict:
        return results.attrs.get("former_rule", metric.note)
    return metric.note


def _special_cases(results: xr.Dataset) -> list[str]:
    spec, runs = learner_spec(results), finished_runs(results)
    former = spec.former_rule if runs.by_former_rule else None
    find_cases = (former and former.special_cases) or spec.special_cases
    return [
        f"{mask.sum():,} of {mask.size:,} runs {text}."
        for mask, text in find_cases(runs)
        if mask.any()
    ]
