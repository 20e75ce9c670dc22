"""The names that the setting `diagnostics` takes. Importing them does not load JAX."""

from jaxrl_div.learners.deep.metrics import DIAGNOSTIC_METRICS

# Each diagnostic, with the results that `probes.measure` gives for it.
DIAGNOSTICS = {
    name: tuple(metric.name for metric in metrics)
    for name, metrics in DIAGNOSTIC_METRICS.items()
}
