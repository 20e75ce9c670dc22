"""The claims of the built-in studies, in our words, with their checks and figures.

Each study has a `findings.Publication` here, which `claims.PUBLICATIONS` lists. Checks
take the results as their last argument, so that `functools.partial` can bind the rest.
`rates` and `predictions` hold what several studies share.
"""

WIERING = (
    "M. Wiering, “Convergence and Divergence in Standard and Averaging Reinforcement "
    "Learning” (2004)."
)
