"""The test of divergence that every run takes, at regular points and at its end.

It reads Q(s, a) of a sample of the replay buffer, with random numbers of its own, so it
cannot change the training. docs/results.md gives the rule and its reasons.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div.learners import value_range
from jaxrl_div.learners.dqn import replay
from jaxrl_div.learners.dqn.networks import Params
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.protocol import HASH, MONITOR_STEPS
from jaxrl_div.learners.records import Diagnostics
from jaxrl_div.learners.value_range import MARGIN, TOLERATED, Range, Rewards
from jaxrl_div.operators.spelling import below, most_of_any_run, nth_largest

SAMPLE_BITS = 10
SAMPLE = 2**SAMPLE_BITS  # transitions
AT_ONCE = 32  # of those, so that a check needs no more memory than an update
POINTS = 20  # of the budget, at which checks are due
FIFTH = POINTS // 5
SHORTEST_GAP = 2000  # steps between checks, except those that end the last three fifths
STREAM = 2**32 - 2  # of random numbers: no step and no diagnostic has this number


class Measured(NamedTuple):
    """What one check found in its sample. Every array has shape []."""

    possible: Range
    allowed: Range  # the possible range and the initial network's values
    initial: Range
    q: Range  # the 1st and 99th percentiles
    size: Array  # the 99th percentile of |Q|
    width: Array  # of the allowed range, with a stand-in for an open end
    outside_share: Array  # beyond the allowed range and its margin
    unbounded_share: Array  # beyond a stand-in, so that no verdict can be given


class Checks(NamedTuple):
    """What a run keeps for its checks, and from them."""

    initial_params: Params
    rewards: Rewards
    best_return: Array  # [], the greatest discounted return of a finished episode
    latest: Measured
    point: Array  # [], of the latest check, from 0 to POINTS
    step: Array  # [], of the latest check
    sizes: Array  # [POINTS + 1], the `size` of the latest check at each point
    first_diverged: Array  # [], the step of the first check that failed; 0 if none


def init(params: Params) -> Checks:
    """Return the checks of a run that starts from `params`."""
    nan, zero = jnp.float32(jnp.nan), jnp.int32(0)
    unknown = Range(nan, nan)
    return Checks(
        initial_params=params,
        rewards=Rewards.none(jnp.float32),
        best_return=jnp.float32(-jnp.inf),
        latest=Measured(unknown, unknown, unknown, unknown, nan, nan, nan, nan),
        point=zero,
        step=zero,
        sizes=jnp.full(POINTS + 1, nan),
        first_diverged=zero,
    )


def after(
    structure: Structure,
    hypers: Hypers,
    state: Any,
    block: Diagnostics,
    *,
    spent: Array,
    done: Array,
) -> Checks:
    """Take in a block of steps, and make a check if one is due.

    Args:
        state: The run's state after the block.
        spent: How much of its budget the run has used, shape [].
        done: Whether it has ended, shape [].
    """
    ended = block.active & block.episode_over
    old: Checks = state.checks
    old = old._replace(
        rewards=old.rewards.after(block),
        best_return=block.discounted_return.max(where=ended, initial=old.best_return),
    )
    point = jnp.where(done, POINTS, _point(spent, hypers.budget))
    ends_a_fifth = (point >= 3 * FIFTH) & (point // FIFTH > old.point // FIFTH)
    timely = (lax.rem(state.steps, MONITOR_STEPS) == 0) & (
        ends_a_fifth | (state.steps - old.step >= SHORTEST_GAP)
    )
    due = (point > old.point) & (timely | done)

    def check() -> Measured:
        q, initial = _sample_values(structure, hypers, state)
        ranges = value_range.possible(
            hypers.known, old.rewards, hypers.gamma, hypers.limit_is_terminal
        )
        found = measure(q, initial, *ranges, hypers.least_optimal)
        return jax.tree.map(partial(jnp.where, due), found, old.latest)

    latest = lax.cond(most_of_any_run(due), check, lambda: old.latest)
    # Before the first check, the size is the initial network's.
    at_first = jnp.maximum(-latest.initial.low, latest.initial.high)
    sizes = jnp.where(old.point == 0, at_first, old.sizes)
    fails_first = due & (latest.outside_share > TOLERATED) & (old.first_diverged == 0)
    return old._replace(
        latest=latest,
        point=jnp.where(due, point, old.point),
        step=jnp.where(due, state.steps, old.step),
        sizes=jnp.where(due & (jnp.arange(POINTS + 1) >= point), latest.size, sizes),
        first_diverged=jnp.where(fails_first, state.steps, old.first_diverged),
    )


def measure(
    q: Array, initial: Range, possible: Range, finite: Range, least_optimal: Array
) -> Measured:
    """Compare a sample's values with their range.

    Args:
        q: Q(s, a) of the sample, shape [N].
        initial: Of the initial network's Q on the sample's states, over all actions.
        possible, finite: From `value_range.possible`.
        least_optimal: The least Q* of a finite problem, and otherwise −∞.
    """
    # A percentile is the most extreme value once the tolerated few are left out.
    count = int(TOLERATED * len(q)) + 1
    signed = jnp.where(jnp.isnan(q), jnp.inf, jnp.stack([-q, q, jnp.abs(q)]))
    lowest, highest, size = nth_largest(signed, count)

    allowed, bounded = possible.widened(initial), finite.widened(initial)
    width = bounded.high - bounded.low
    # A bad policy's values can lie so far below Q* that a share of the whole width
    # would hide an overestimate. So the upper margin counts only the part in use.
    in_use = jnp.minimum(jnp.minimum(least_optimal, initial.low), -lowest)
    margins = Range(MARGIN * width, MARGIN * jnp.minimum(width, bounded.high - in_use))
    outside = allowed.excludes(q, margins)
    unbounded = bounded.excludes(q, margins) & ~outside
    return Measured(
        possible=possible,
        allowed=allowed,
        initial=initial,
        q=Range(-lowest, highest),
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


def sample_slots(structure: Structure, hypers: Hypers, state: Any) -> Array:
    """Return where in the replay buffer the sample is, shape [SAMPLE].

    It has one transition from each of SAMPLE equal stretches of the buffer. With no
    replay the buffer is the latest SAMPLE steps, so the sample is all of them.
    """
    key = jax.random.wrap_key_data(state.key, impl=HASH)
    key = jax.random.fold_in(jax.random.fold_in(key, jnp.uint32(STREAM)), state.steps)
    bits = jax.random.key_data(jax.random.split(key, SAMPLE // 2)).ravel()
    stretch = jnp.arange(SAMPLE, dtype=jnp.uint32) << (32 - SAMPLE_BITS)

    t, reach = state.steps - 1, jnp.where(hypers.replay, hypers.capacity, SAMPLE)
    stored = replay.remembered(t, reach, hypers.n_step)
    ages = below(stored, stretch | (bits >> SAMPLE_BITS))
    return replay.slot_of(structure.room.slots, t, ages)


def _point(spent: Array, budget: Array) -> Array:
    """Return ⌊POINTS · spent / budget⌋, with no product that could overflow."""
    points, (whole, rest) = jnp.arange(1, POINTS + 1), jnp.divmod(budget, POINTS)
    marks = points * whole + (points * rest + POINTS - 1) // POINTS
    return (spent >= marks).sum(dtype=jnp.int32)


def _sample_values(
    structure: Structure, hypers: Hypers, state: Any
) -> tuple[Array, Range]:
    """Return the sample's Q(s, a), and the range of the initial network's Q there."""
    network = structure.network

    def values(slots: Array) -> tuple[Array, Array]:
        batch = replay.read(state.memory, slots, structure.env)
        return (
            network.taken(state.model.params, batch.obs, batch.action),
            network.values(state.checks.initial_params, batch.obs),
        )

    slots = sample_slots(structure, hypers, state)
    q, initial = lax.map(values, slots.reshape(-1, AT_ONCE))
    legal = initial > -jnp.inf
    return q.ravel(), Range(initial.min(where=legal, initial=jnp.inf), initial.max())
