"""The thresholds of a deep learner's verdict. Importing them does not load JAX.

A run has diverged if more than TOLERATED_SHARE of a sample of its values lies outside
their range, by more than MARGIN times the range's width.
"""

TOLERATED_SHARE = 0.01
MARGIN = 0.1
