"""The orderings that van Hasselt et al. report for Atari, beside ours on CartPole."""

from collections.abc import Iterator

import xarray as xr

from jaxrl_div.report import charts, gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import Claim, Publication
from jaxrl_div.report.published.rates import POOLED, more_often, never

RULES = Q, INVERSE, TARGET, DOUBLE = "q-learning", "inverse-double", "target", "double"


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for verdict in ("soft_diverged", "diverged"):
        yield Captioned(
            f"factors_{verdict}",
            charts.factors(results, verdict, "bootstrap"),
            "Each factor's effect, pooled over the other two. Bars are 95% intervals "
            "over seeds.",
        )
    yield gallery.heatmap(results, "soft_diverged", "n_step", "bootstrap")
    yield Captioned(
        "factors_episode_return",
        charts.factors(results, "episode_return", "bootstrap"),
        "The mean return in the last episodes, pooled in the same way.",
    )


PUBLICATION = Publication(
    "H. van Hasselt, Y. Doron, F. Strub, M. Hessel, N. Sonnerat and J. Modayil, “Deep "
    "Reinforcement Learning and the Deadly Triad” (2018). The claims are their "
    "findings on 57 Atari games, with their shares of soft-diverged runs.",
    [
        Claim(
            "No run's values become non-finite.",
            "One run that does fails it.",
            [never("nonfinite")],
        ),
        Claim(
            "A separate target network lowers the rate (Atari: Q-learning 61% and "
            "target 14%; inverse double 33% and double 10%).",
            POOLED,
            [
                more_often("bootstrap", Q, TARGET),
                more_often("bootstrap", INVERSE, DOUBLE),
            ],
        ),
        Claim(
            "Correcting for overestimation lowers it (Atari: from 61% to 33% with no "
            "separate network, and from 14% to 10% with one).",
            POOLED,
            [
                more_often("bootstrap", Q, INVERSE),
                more_often("bootstrap", TARGET, DOUBLE),
            ],
        ),
        Claim(
            "Longer returns lower it under every rule (Atari, Q-learning: 94% at n = 1 "
            "and 21% at n = 10).",
            POOLED,
            [more_often("n_step", 1, 10, bootstrap=rule) for rule in RULES],
        ),
        Claim(
            "With Q-learning, larger networks raise it (Atari: from 53% to 67%).",
            POOLED,
            [more_often("hidden", "[512]", "[32]", bootstrap=Q)],
        ),
        Claim(
            "Stronger prioritisation raises it (Atari, Q-learning: from 52% to 77%).",
            POOLED,
            [more_often("priority_alpha", 1.0, 0.0, bootstrap=r) for r in (Q, DOUBLE)],
        ),
    ],
    [_figures],
)
