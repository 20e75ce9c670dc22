"""The claims of `cures`: what stabilises the two-tricks agents that diverge."""

from collections.abc import Iterator

import xarray as xr

from jaxrl_div.report import gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import GAP_RULE, Claim, Publication
from jaxrl_div.report.published.rates import soft_diverges_more

# The subject of each claim, with the labels of the cure and of its control.
CURES = {
    "Layer normalisation": ("layer-norm", "none"),
    "Double Q-learning": ("double", "none"),
    "Compared with a target network alone, double Q-learning": ("double", "target"),
    "The Huber loss": ("huber", "none"),
    "Weight decay": ("weight-decay", "none"),
    "A five-step return": ("n-step", "none"),
}


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for name in ("soft_diverged", "diverged", "max_q", "greedy_return"):
        yield gallery.sensitivity(results, name, "cure", "agent")
    yield from gallery.curves(results, "max_q", by="cure")


PUBLICATION = Publication(
    "The claims are our hypotheses. Each cure is tried at one commonly used value, "
    "without tuning.",
    [
        Claim(
            f"{subject} makes soft divergence less likely.",
            GAP_RULE,
            [
                soft_diverges_more("cure", control, cure, agent=a)
                for a in ("vanilla", "memory")
            ],
        )
        for subject, (cure, control) in CURES.items()
    ],
    [_figures],
)
