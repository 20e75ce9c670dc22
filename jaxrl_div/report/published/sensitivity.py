"""The settings that the two-tricks study left for future work."""

from collections.abc import Iterator

import xarray as xr

from jaxrl_div.report import gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import Claim, Publication
from jaxrl_div.report.published.rates import POOLED, more_often


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for verdict in ("soft_diverged", "diverged"):
        yield gallery.heatmap(results, verdict, "learning_rate", "loss")
    for name in ("max_q", "episode_return"):
        yield gallery.sensitivity(results, name, "learning_rate", "loss")


PUBLICATION = Publication(
    "The two-tricks study leaves these open, so the claims are our hypotheses.",
    [
        Claim(
            "A higher learning rate makes soft divergence more likely.",
            POOLED,
            [more_often("learning_rate", 1e-2, 1e-4)],
        ),
        Claim(
            "Bounding the loss's gradient makes it less likely.",
            POOLED,
            [more_often("loss", "mse", loss) for loss in ("huber", "clipped")],
        ),
        Claim(
            "A higher γ makes it more likely.",
            POOLED,
            [
                more_often("variant", "base", "γ = 0.9"),
                more_often("variant", "γ = 0.999", "base"),
            ],
        ),
        Claim(
            "A deeper network makes it more likely.",
            POOLED,
            [more_often("variant", f"{depth} layers", "base") for depth in (2, 3)],
        ),
    ],
    [_figures],
)
