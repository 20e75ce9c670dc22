"""The names that the setting `diagnostics` takes. Importing them does not load JAX."""

# Each diagnostic, with the results that `probes.measure` gives for it.
DIAGNOSTICS = {
    "percentile": ("q_percentile", "q_low", "q_high"),
    "norms": ("grad_norm", "weight_norm"),
    "overestimation": ("overestimation",),
    "dormant": ("dormant_share",),
    "rank": ("effective_rank",),
    "greedy_return": ("greedy_return",),
    "true_error": ("q_error", "value_error", "rms_error"),
}
