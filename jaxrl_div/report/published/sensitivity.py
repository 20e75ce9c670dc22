"""The claims of `sensitivity`, on settings that the two-tricks study left open."""

from collections.abc import Iterator

import xarray as xr

from jaxrl_div.report import gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import Claim, Publication
from jaxrl_div.report.published.rates import POOLED_RULE, soft_diverges_more


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for verdict in ("soft_diverged", "diverged"):
        yield gallery.heatmap(results, verdict, "learning_rate", "loss")
    for name in ("max_q", "episode_return"):
        yield gallery.sensitivity(results, name, "learning_rate", "loss")


PUBLICATION = Publication(
    "The two-tricks study leaves these settings for future work, so the claims are our "
    "hypotheses.",
    [
        Claim(
            "A higher learning rate makes soft divergence more likely.",
            POOLED_RULE,
            [soft_diverges_more("learning_rate", 1e-2, 1e-4)],
        ),
        Claim(
            "Bounding the loss's gradient makes soft divergence less likely.",
            POOLED_RULE,
            [soft_diverges_more("loss", "mse", loss) for loss in ("huber", "clipped")],
        ),
        Claim(
            "A higher γ makes soft divergence more likely.",
            POOLED_RULE,
            [
                soft_diverges_more("variant", "base", "γ = 0.9"),
                soft_diverges_more("variant", "γ = 0.999", "base"),
            ],
        ),
        Claim(
            "A deeper network makes soft divergence more likely.",
            POOLED_RULE,
            [
                soft_diverges_more("variant", f"{depth} layers", "base")
                for depth in (2, 3)
            ],
        ),
    ],
    [_figures],
)
