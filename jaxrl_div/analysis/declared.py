"""Results seen through what their learner declares: its metrics and verdicts."""

from functools import partial

import xarray as xr

from jaxrl_div.analysis.cells import by_run, check_numeric
from jaxrl_div.errors import unknown_name
from jaxrl_div.learners.metrics import FinishedRuns, Metric, Verdict
from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.learners.spec import LearnerSpec
from jaxrl_div.study_spec.study import Study


def learner_spec(results: xr.Dataset) -> LearnerSpec:
    """Return the registration of the results' learner, or of the default learner."""
    kind = results.attrs.get("kind", Study.kind)
    if kind not in LEARNERS:
        raise unknown_name("kind", kind, LEARNERS)
    return LEARNERS[kind]


def finished_runs(results: xr.Dataset) -> FinishedRuns:
    """Return the results in the form that a learner's own functions take."""
    return FinishedRuns(
        read=partial(by_run, results),
        claims=results.attrs.get("claims", ""),
        by_former_rule="former_rule" in results.attrs,
    )


def with_derived(results: xr.Dataset) -> xr.Dataset:
    """Return the results with each declared metric that is computed from others."""
    derived = (metric for metric in learner_spec(results).metrics if metric.derive)
    found = {metric.name: _values(results, metric) for metric in derived}
    return results.assign(
        {n: values for n, values in found.items() if values is not None}
    )


def counts_toward(results: xr.Dataset, name: str) -> xr.DataArray:
    """Return whether each run counts toward the rate or the average of a result."""
    spec, finished = learner_spec(results), results["finished"]
    metric = spec.metric(name)
    if isinstance(metric, Verdict) and metric.among:
        among = _values(results, spec.metric(metric.among))
        if among is not None:
            return finished & among
    return finished


def scalar_metric(results: xr.Dataset, name: str) -> Metric:
    """Return the metric `name`, and refuse it unless each run has one number for it."""
    check_numeric(results, name)
    return learner_spec(results).metric(name)


def curve_metrics(results: xr.Dataset) -> list[Metric]:
    """Return the declared metrics of which the results have a curve."""
    spec = learner_spec(results)
    return [
        metric
        for metric in spec.metrics
        if f"curve_{metric.name}" in results and metric.name != spec.curves.unit
    ]


def curve_metric(results: xr.Dataset, name: str) -> Metric:
    """Return the metric `name`, and refuse it unless the results have its curve."""
    known = {metric.name: metric for metric in curve_metrics(results)}
    if name not in known:
        raise unknown_name("curve", name, known)
    return known[name]


def _values(results: xr.Dataset, metric: Metric) -> xr.DataArray | None:
    """Return a stored or derived metric, or None if the results cannot give it."""
    if metric.name in results.data_vars:
        return results[metric.name]
    if metric.derive and all(name in results.data_vars for name in metric.inputs):
        return xr.apply_ufunc(metric.derive, *(results[n] for n in metric.inputs))
    return None
