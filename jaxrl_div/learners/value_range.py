"""The range in which a task's true values must lie. docs/results.md derives it."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div.learners.episodic import Diagnostics
from jaxrl_div.learners.settings.episodic import EpisodicSettings
from jaxrl_div.problems import solving
from jaxrl_div.problems.mdp import MDP


class Range(NamedTuple):
    """An interval of rewards or values. Both ends have shape []."""

    low: Any
    high: Any

    def union(self, other: "Range") -> "Range":
        """Return the least range that holds both."""
        return Range(
            jnp.minimum(self.low, other.low), jnp.maximum(self.high, other.high)
        )

    def excludes(self, values: Array, margins: "Range") -> Array:
        """Return whether each value is NaN, or outside by over that end's margin."""
        return ~(
            (values >= self.low - margins.low) & (values <= self.high + margins.high)
        )


class RewardRanges(NamedTuple):
    """The ranges of the one-step rewards that a run has learned from.

    Both ranges include 0.
    """

    continuing: Range  # on steps that bootstrap
    ending: Range  # on steps that do not

    @classmethod
    def init(cls, dtype: Any) -> "RewardRanges":
        """Return the ranges before any step."""
        zero = jnp.zeros((), dtype)
        return cls(Range(zero, zero), Range(zero, zero))

    def update(self, block: Diagnostics) -> "RewardRanges":
        """Return the ranges that also hold the rewards of a block of steps."""
        seen = jnp.where(block.active & jnp.isfinite(block.reward), block.reward, 0)
        both = jnp.where(jnp.stack([~block.terminal, block.terminal]), seen, 0)
        new = map(Range, both.min(1), both.max(1))
        return RewardRanges(*map(Range.union, self, new))


class RangeHypers(NamedTuple):
    """What the settings say about a run's values, before it has seen any reward."""

    gamma: Any  # the discount for which the next two fields were computed
    horizon: Any  # 1/(1 − γ), which is infinite at γ = 1
    policy_values: Range  # of all policies of a finite problem, or else infinite
    episode_limit: Any  # the time limit, in steps
    given: Range  # the setting `value_range`, or NaN if it is not given


def range_hypers(
    settings: EpisodicSettings, episode_limit: int, *, clipped: bool
) -> RangeHypers:
    """Return what the settings say. `clipped` is for rewards clipped to [−1, 1]."""
    gamma, policy_values = settings.gamma, Range(-np.inf, np.inf)
    if settings.problem is not None and gamma < 1:
        policy_values = _policy_values(settings.mdp, gamma, clipped)
    given = Range(*map(float, settings.value_range or (np.nan, np.nan)))
    horizon = 1 / (1 - gamma) if gamma < 1 else np.inf
    return RangeHypers(gamma, horizon, policy_values, float(episode_limit), given)


def possible(
    hypers: RangeHypers, rewards: RewardRanges, gamma: Array, limit_is_terminal: Array
) -> tuple[Range, Range]:
    """Return the possible range, and the same with a finite stand-in for an open end.

    A return is a weighted mean of the values c/(1 − γ), for the rewards c of steps that
    bootstrap, and of one last reward. So it lies between the extremes of those.

    At γ = 1, an end of the range is infinite unless its c is 0. The stand-in for that
    end is the episode limit times the most extreme reward. If the time limit counts as
    a termination, no return can pass the stand-in, so it is the end itself.
    """
    # A caller of the pure functions may have replaced γ in the hypers.
    stale, anything = gamma != hypers.gamma, Range(-jnp.inf, jnp.inf)
    horizon = jnp.where(stale, jnp.reciprocal(1 - gamma), hypers.horizon)
    policy_values = Range(
        *map(partial(jnp.where, stale), anything, hypers.policy_values)
    )

    one_step = rewards.continuing.union(rewards.ending)
    repeated = (jnp.where(c == 0, 0, c * horizon) for c in rewards.continuing)
    by_rewards = Range(*repeated).union(rewards.ending)
    # Targets scatter as the rewards do, even where the expected values are all alike.
    by_policies = policy_values.union(one_step)
    tightest = (
        jnp.maximum(by_rewards.low, by_policies.low),
        jnp.minimum(by_rewards.high, by_policies.high),
    )
    ends, stand_ins = [], []
    for derived, given, reward in zip(tightest, hypers.given, one_step, strict=True):
        end = jnp.where(jnp.isnan(given), derived, given)
        stand_ins.append(jnp.where(jnp.isinf(end), hypers.episode_limit * reward, end))
        ends.append(jnp.where(limit_is_terminal, stand_ins[-1], end))
    return Range(*ends), Range(*stand_ins)


@lru_cache(128)
def _policy_values(mdp: MDP, gamma: float, clipped: bool) -> Range:
    """Return the least and the greatest value that any policy has in any state."""
    by_outcome = mdp.rewards.clip(-1, 1) if clipped else mdp.rewards
    rewards = (mdp.probabilities * by_outcome).sum(2)
    low, high = (solving.greatest_value(mdp, gamma, s * rewards) for s in (-1, 1))
    return Range(0.0 - low, high)
