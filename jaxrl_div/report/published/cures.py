"""What keeps the two-tricks study's diverging agents from diverging."""

from collections.abc import Iterator

import xarray as xr

from jaxrl_div.report import gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import COMPARED, Claim, Publication
from jaxrl_div.report.published.rates import more_often

CURES = {
    "Layer normalisation": ("layer-norm", "none"),
    "Double Q-learning": ("double", "none"),
    "Double Q-learning, against a target network alone,": ("double", "target"),
    "Huber's loss": ("huber", "none"),
    "Weight decay": ("weight-decay", "none"),
    "A five-step return": ("n-step", "none"),
}


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for name in ("soft_diverged", "diverged", "max_q", "greedy_return"):
        yield gallery.sensitivity(results, name, "cure", "agent")
    yield from gallery.curves(results, "max_q", by="cure")


PUBLICATION = Publication(
    "The claims are our hypotheses. Each cure is tried at one common value, untuned.",
    [
        Claim(
            f"{subject} makes soft divergence less likely.",
            COMPARED,
            [more_often("cure", control, cure, agent=a) for a in ("vanilla", "memory")],
        )
        for subject, (cure, control) in CURES.items()
    ],
    [_figures],
)
