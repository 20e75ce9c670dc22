"""The claims of `deadly-triad`: van Hasselt et al.'s Atari findings, on CartPole."""

from collections.abc import Iterator

import xarray as xr

from jaxrl_div.report import charts, gallery
from jaxrl_div.report.charts import Captioned
from jaxrl_div.report.findings import Claim, Publication
from jaxrl_div.report.published.rates import POOLED_RULE, no_run_is, soft_diverges_more

RULES = Q, INVERSE, TARGET, DOUBLE = "q-learning", "inverse-double", "target", "double"


def _figures(results: xr.Dataset) -> Iterator[Captioned]:
    for verdict in ("soft_diverged", "diverged"):
        yield Captioned(
            f"factors_{verdict}",
            charts.factors(results, verdict, "bootstrap"),
            "Each panel shows the effect of one factor, pooled over the other two. "
            "The bars are 95% intervals over seeds.",
        )
    yield gallery.heatmap(results, "soft_diverged", "n_step", "bootstrap")
    yield Captioned(
        "factors_episode_return",
        charts.factors(results, "episode_return", "bootstrap"),
        "The panels show the mean return in the last episodes, pooled in the same way.",
    )


PUBLICATION = Publication(
    "H. van Hasselt, Y. Doron, F. Strub, M. Hessel, N. Sonnerat and J. Modayil, “Deep "
    "Reinforcement Learning and the Deadly Triad” (2018). The claims are their "
    "findings on 57 Atari games. The percentages are their shares of soft-diverged "
    "runs.",
    [
        Claim(
            "No run's values become non-finite.",
            "The claim fails if even one run's values do.",
            [no_run_is("nonfinite")],
        ),
        Claim(
            "A separate target network makes soft divergence rarer (on Atari, from 61% "
            "with Q-learning to 14% with target, and from 33% with inverse double to "
            "10% with double).",
            POOLED_RULE,
            [
                soft_diverges_more("bootstrap", Q, TARGET),
                soft_diverges_more("bootstrap", INVERSE, DOUBLE),
            ],
        ),
        Claim(
            "Correcting for overestimation makes soft divergence rarer (on Atari, from "
            "61% to 33% with no separate network, and from 14% to 10% with one).",
            POOLED_RULE,
            [
                soft_diverges_more("bootstrap", Q, INVERSE),
                soft_diverges_more("bootstrap", TARGET, DOUBLE),
            ],
        ),
        Claim(
            "Longer returns make soft divergence rarer under every bootstrap rule (on "
            "Atari with Q-learning, from 94% at n = 1 to 21% at n = 10).",
            POOLED_RULE,
            [soft_diverges_more("n_step", 1, 10, bootstrap=rule) for rule in RULES],
        ),
        Claim(
            "With Q-learning, larger networks make soft divergence more common (on "
            "Atari, from 53% to 67%).",
            POOLED_RULE,
            [soft_diverges_more("hidden", "[512]", "[32]", bootstrap=Q)],
        ),
        Claim(
            "Stronger prioritisation makes soft divergence more common (on Atari with "
            "Q-learning, from 52% to 77%).",
            POOLED_RULE,
            [
                soft_diverges_more("priority_alpha", 1.0, 0.0, bootstrap=r)
                for r in (Q, DOUBLE)
            ],
        ),
    ],
    [_figures],
)
