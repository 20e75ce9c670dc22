"""The results that can be plotted, and how each is labelled and scaled."""

from typing import NamedTuple

import xarray as xr

from jaxrl_div.analysis.cells import check_numeric
from jaxrl_div.errors import unknown_name


class Measure(NamedTuple):
    label: str
    log: bool = False


MEASURES = {
    "max_q": Measure("max|Q|", log=True),
    "max_value": Measure("max|V|", log=True),
    "discounted_return": Measure("discounted return"),
    "episode_return": Measure("episode return"),
    "mean_return": Measure("mean return over all episodes"),
    "value_error": Measure("Σ|V − true V|", log=True),
    "rms_error": Measure("RMS error of V", log=True),
    "change": Measure("largest change of Q in a sweep", log=True),
    "distance": Measure("Σ|V − its limit|", log=True),
    "largest_distance": Measure("max|V − its limit|", log=True),
    "greedy_steps": Measure("greedy steps, summed over starts"),
    "sweeps": Measure("sweeps", log=True),
    "growth": Measure("growth of log max|Q|"),
    "diverged": Measure("share diverged"),
    "soft_diverged": Measure("share soft-diverged"),
    "still_growing": Measure("share still growing"),
    "ever_diverged": Measure("share ever diverged"),
    "best_return": Measure("best discounted return"),
    "too_few_copies": Measure("share with too few copies"),
    "first_crossing": Measure("step of the first crossing", log=True),
    "mean_q": Measure("mean Q"),
    "td_error": Measure("mean |TD error|", log=True),
    "q_percentile": Measure("high percentile of |Q|", log=True),
    "grad_norm": Measure("gradient norm", log=True),
    "weight_norm": Measure("weight norm", log=True),
    "overestimation": Measure("overestimation"),
    "dormant_share": Measure("share of dormant units"),
    "effective_rank": Measure("effective rank"),
    "greedy_return": Measure("greedy return"),
    "q_error": Measure("RMS error of Q", log=True),
    "regret": Measure("regret of the greedy policy"),
}

# The studies whose claims are about the published measure, and the one about copies.
ABOUT_SOFT_DIVERGENCE = (
    *("two-tricks", "target-period", "deadly-triad"),
    *("sensitivity", "cures", "soft-vs-true"),
)
ABOUT_COPIES = "target-period"


def shows_the_bound(results: xr.Dataset) -> bool:
    """Whether the study is about the published bound, or has no possible range."""
    return (
        results.attrs.get("claims") in ABOUT_SOFT_DIVERGENCE
        or "value_low" not in results
    )


def curve(results: xr.Dataset, name: str) -> Measure:
    held = [known for known in MEASURES if f"curve_{known}" in results]
    if name not in held or name == "sweeps":
        raise unknown_name("curve", name, set(held) - {"sweeps"})
    return MEASURES[name]


def scalar(results: xr.Dataset, name: str) -> Measure:
    check_numeric(results, name)
    return MEASURES.get(name, Measure(name))
