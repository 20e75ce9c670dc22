"""The check for divergence that every run takes, at regular points and at its end.

A check reads Q(s, a) on a sample of the run's transitions, and measures how much of it
lies outside the range that true values can have. It has random numbers of its own, so
it cannot change the training. docs/results.md gives the rule and its reasons.

Four ranges take part. At γ = 1 an end of the true values' range can be infinite, and a
*stand-in* for that end is the most that one episode can pay.

                          true values only    and the untrained network's values
    as derived            `possible`          `allowed`
    with any stand-in     `finite`            `bounded`

A value well outside `allowed` counts toward divergence. One that is inside it but well
outside `bounded`, such as Q = 10⁶ in episodes that pay 200, cannot be judged.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import max_over_runs, nth_largest
from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.learners import value_range
from jaxrl_div.learners.deep.networks import Network, Params
from jaxrl_div.learners.deep.thresholds import MARGIN, TOLERATED_SHARE
from jaxrl_div.learners.deep.transition import Transition
from jaxrl_div.learners.episodic import Diagnostics, EpisodicHypers
from jaxrl_div.learners.protocol import MONITOR_STEPS
from jaxrl_div.learners.value_range import Range, RangeHypers, RewardRanges

SAMPLE_BITS = 10
SAMPLE_SIZE = 2**SAMPLE_BITS  # transitions
CHUNK_SIZE = 32  # of those at once, so that a check needs no more memory than an update
POINTS = 20  # A check is due after each twentieth of the budget.
FIFTH = POINTS // 5
SHORTEST_GAP = 2000  # steps between checks, except those that end the last three fifths


class CheckHypers(NamedTuple):
    """What the checks know from a run's settings."""

    value_range: RangeHypers
    min_q_star: Array  # [], the least Q* of a finite problem, and otherwise −∞


class SampleValues(NamedTuple):
    """The values of a sample of N transitions."""

    q: Array  # [N], Q(s, a) under the network as it is now
    initial: Range  # of the untrained network's Q(s, ·), over all states and actions


class Measurement(NamedTuple):
    """What one check found in its sample. Every array has shape []."""

    possible: Range  # the range in which true values must lie
    allowed: Range  # that range, widened to hold the untrained network's values
    initial: Range  # the untrained network's values
    q: Range  # the 1st and 99th percentiles of Q
    size: Array  # the 99th percentile of |Q|
    width: Array  # of the allowed range, with a finite stand-in for an open end
    outside_share: Array  # the share of Q beyond the allowed range and its margin
    unbounded_share: Array  # the share beyond a stand-in, which cannot be judged


class Checks(NamedTuple):
    """What a run keeps for its checks, and what they have found."""

    initial_params: Params
    rewards: RewardRanges  # of the rewards so far
    best_return: Array  # [], the greatest discounted return of a finished episode
    latest: Measurement
    point: Array  # [], the latest check's place in the budget, from 0 to POINTS
    step: Array  # [], the step of the latest check
    sizes: Array  # [POINTS + 1], at each point the `size` of the latest check by then
    first_diverged: Array  # [], the step of the first check that failed, or else 0


def init(params: Params) -> Checks:
    """Return the checks of a run that starts from `params`."""
    nan = jnp.float32(jnp.nan)
    unknown = Range(nan, nan)
    return Checks(
        initial_params=params,
        rewards=RewardRanges.init(jnp.float32),
        best_return=jnp.float32(-jnp.inf),
        latest=Measurement(
            possible=unknown,
            allowed=unknown,
            initial=unknown,
            q=unknown,
            size=nan,
            width=nan,
            outside_share=nan,
            unbounded_share=nan,
        ),
        point=jnp.int32(0),
        step=jnp.int32(0),
        sizes=jnp.full(POINTS + 1, nan),
        first_diverged=jnp.int32(0),
    )


def update(
    hypers: CheckHypers,
    episodic: EpisodicHypers,
    old: Checks,
    block: Diagnostics,
    sample: Callable[[], SampleValues],
    *,
    gamma: Array,
    steps: Array,
    budget_used: Array,
    done: Array,
) -> Checks:
    """Take in the rewards of a block of steps, and make a check if one is due.

    Args:
        hypers: What the settings say about the run's values.
        episodic: The run's budget and time limit.
        old: The checks before the block.
        block: The block's stacked diagnostics.
        sample: Returns the values of a sample. It runs only if a check is due.
        gamma: The discount, shape [].
        steps: The number of steps that the run has taken, shape [].
        budget_used: How much of its budget it has used, shape [].
        done: Whether it has ended, shape [].
    """
    ended = block.active & block.episode_over
    old = old._replace(
        rewards=old.rewards.update(block),
        best_return=block.discounted_return.max(where=ended, initial=old.best_return),
    )
    # A check is due at the run's end. It is also due once a new twentieth of the budget
    # is used, at the next multiple of 250 steps (MONITOR_STEPS), if SHORTEST_GAP steps
    # have passed. The last two fifths are compared for `still_growing`, so the checks
    # at their ends do not wait for that gap.
    point = jnp.where(done, POINTS, _point(budget_used, episodic.budget))
    ends_a_fifth = (point >= 3 * FIFTH) & (point // FIFTH > old.point // FIFTH)
    timely = (lax.rem(steps, MONITOR_STEPS) == 0) & (
        ends_a_fifth | (steps - old.step >= SHORTEST_GAP)
    )
    due = (point > old.point) & (timely | done)

    def check() -> Measurement:
        q, initial = sample()
        possible, finite = value_range.possible(
            hypers.value_range, old.rewards, gamma, episodic.limit_is_terminal
        )
        found = measure(q, initial, possible, finite, hypers.min_q_star)
        return jax.tree.map(partial(jnp.where, due), found, old.latest)

    # Under `vmap`, the check runs for all runs if it is due in any.
    latest = lax.cond(max_over_runs(due), check, lambda: old.latest)
    # Before the first check, the size is the untrained network's.
    at_first = jnp.maximum(-latest.initial.low, latest.initial.high)
    sizes = jnp.where(old.point == 0, at_first, old.sizes)
    fails = due & (latest.outside_share > TOLERATED_SHARE)
    fails_first = fails & (old.first_diverged == 0)
    return old._replace(
        latest=latest,
        point=jnp.where(due, point, old.point),
        step=jnp.where(due, steps, old.step),
        sizes=jnp.where(due & (jnp.arange(POINTS + 1) >= point), latest.size, sizes),
        first_diverged=jnp.where(fails_first, steps, old.first_diverged),
    )


def sample_values(
    network: Network,
    params: Params,
    initial_params: Params,
    *,
    read: Callable[[Array], Transition],
    indices: Array,
) -> SampleValues:
    """Return the values of the transitions that `read` gives for `indices` [N]."""

    def values(some: Array) -> tuple[Array, Array]:
        batch = read(some)
        return (
            network.q_taken(params, batch.obs, batch.action),
            network.q_values(initial_params, batch.obs),
        )

    q, untrained = lax.map(values, indices.reshape(-1, CHUNK_SIZE))
    is_legal = untrained > -jnp.inf  # −∞ masks an action.
    lowest = untrained.min(where=is_legal, initial=jnp.inf)
    return SampleValues(q.ravel(), Range(lowest, untrained.max()))


def measure(
    q: Array, initial: Range, possible: Range, finite: Range, min_q_star: Array
) -> Measurement:
    """Compare a sample's values with the range that they are allowed.

    Args:
        q: Q(s, a) of the sample, shape [N].
        initial: The range of the untrained network's Q on the sample's states.
        possible: The range in which true values must lie.
        finite: The same range, with a finite stand-in for an open end.
        min_q_star: The least Q* of a finite problem, and otherwise −∞.
    """
    # A percentile is the most extreme value once the tolerated few are left out.
    count = int(TOLERATED_SHARE * len(q)) + 1
    signed = jnp.where(jnp.isnan(q), jnp.inf, jnp.stack([-q, q, jnp.abs(q)]))
    minus_lowest, highest, size = nth_largest(signed, count)

    allowed, bounded = possible.union(initial), finite.union(initial)
    width = bounded.high - bounded.low
    # A bad policy's values can lie so far below Q* that a share of the whole width
    # would hide an overestimate. So the upper margin counts only the part in use. If
    # the range is [−100, 0] but Q* and Q stay above −2, that margin is 0.2 and not 10.
    in_use = jnp.minimum(jnp.minimum(min_q_star, initial.low), -minus_lowest)
    margins = Range(MARGIN * width, MARGIN * jnp.minimum(width, bounded.high - in_use))
    outside = allowed.excludes(q, margins)
    unbounded = bounded.excludes(q, margins) & ~outside
    return Measurement(
        possible=possible,
        allowed=allowed,
        initial=initial,
        q=Range(-minus_lowest, highest),
        size=size,
        width=width,
        outside_share=outside.mean(dtype=jnp.float32),
        unbounded_share=unbounded.mean(dtype=jnp.float32),
    )


def results(checks: Checks, nonfinite: Array, steps: Array) -> dict[str, Array]:
    """Return a finished run's measurements, as docs/results.md lists them."""
    last, first = checks.latest, checks.first_diverged
    return {
        "value_low": last.possible.low,
        "value_high": last.possible.high,
        "allowed_low": last.allowed.low,
        "allowed_high": last.allowed.high,
        "allowed_width": last.width,
        "sample_low": jnp.where(nonfinite, -jnp.inf, last.q.low),
        "sample_high": jnp.where(nonfinite, jnp.inf, last.q.high),
        "outside_share": last.outside_share,
        "unbounded_share": last.unbounded_share,
        "q_last_fifth": checks.sizes[-FIFTH:].mean(),
        "q_fifth_before": checks.sizes[-2 * FIFTH : -FIFTH].mean(),
        "first_diverged": jnp.where(nonfinite & (first == 0), steps, first),
        "best_return": jnp.where(
            checks.best_return > -jnp.inf, checks.best_return, jnp.nan
        ),
    }


def _point(used: Array, budget: Array) -> Array:
    """Return ⌊POINTS · used / budget⌋, with no product that could overflow int32."""
    points, (whole, rest) = jnp.arange(1, POINTS + 1), jnp.divmod(budget, POINTS)
    marks = points * whole + ceil_div(points * rest, POINTS)
    return (used >= marks).sum(dtype=jnp.int32)
