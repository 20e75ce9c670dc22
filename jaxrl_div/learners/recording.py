"""Learning curves, and statistics of a run's last episodes.

Both are kept as *bins*, each of which tallies a stretch of steps. A curve has a bin for
each equal share of the budget. The last episodes have a bin each.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.learners.episodic import Diagnostics, EpisodicHypers

# A float32 sum drifts once it has many terms. So at each multiple of this many steps,
# the sums of a long bin move into `Bins.carried`, and start again from nearly 0.
CARRY_STEPS = 4000
LONG = 1000  # A sum with more terms than this is long.


class Bins(NamedTuple):
    """Tallies over stretches of a run. Every field has a leading axis of bins."""

    q_min: Array
    q_max: Array
    steps: Array
    episodes: Array  # the number that ended in the bin
    episode_return: Array  # summed over those episodes
    discounted_return: Array
    totals: Array  # the number of updates, and then the sum of each averaged diagnostic
    carried: Any = None  # the earlier part of the two returns and of `totals`


class Record(NamedTuple):
    """What a learner from experience keeps of its steps."""

    curve: Bins
    recent: Bins  # by age: the current episode, the last finished one, and so on
    reward_min: Array  # []
    reward_max: Array  # []
    returns_so_far: Array  # [2], the current episode's return and discounted return


def bin_width(budget: Any, points: Any) -> Any:
    """Return how many steps or episodes one point of a curve covers."""
    return ceil_div(budget, points)


def points_needed(budget: int, most: int) -> int:
    """Return the length of a curve that may have at `most` this many points."""
    return ceil_div(budget, bin_width(budget, most))


def empty_record(points: int, window: int, dtype: Any, means: int = 0) -> Record:
    """Return a record with room for a curve, `window` episodes and `means` averages."""
    zero, totals = jnp.zeros((), dtype), 1 + means if means else 0
    curve, recent = _empty(points, dtype, totals), _empty(window + 1, dtype, totals)
    return Record(
        curve,
        recent,
        reward_min=zero,
        reward_max=zero,
        returns_so_far=jnp.zeros(2, dtype),
    )


def bin_index(hypers: EpisodicHypers, step: Any, episode: Any) -> Array:
    """Return the point of the curves to which each step belongs, in its `episode`."""
    used = jnp.where(hypers.in_episodes, episode, step)
    return used // bin_width(hypers.budget, hypers.curve_points)


def record(
    old: Record, block: Diagnostics, point: Array, means: Sequence[Array] = ()
) -> Record:
    """Return the record with a block of steps added.

    Args:
        old: The record before the block.
        block: The block's stacked diagnostics. Steps after the run's end add nothing.
        point: The point of the curves to which each step belongs.
        means: Further diagnostics of each step, which are averaged over the updates.
    """
    ended = block.active & block.episode_over
    # The update that turns non-finite ends the run, and must not erase its record.
    finite = block.active & jnp.isfinite(block.q_min) & jnp.isfinite(block.q_max)
    totals = jnp.zeros((len(point), 0), block.q_min.dtype)
    if means:
        totals = jnp.stack([jnp.ones_like(block.q_min), *means], 1)
        counted = finite & jnp.isfinite(totals).all(1)
        totals = jnp.where(counted[:, None], totals, 0)
    tallies = Bins(
        q_min=jnp.where(finite, block.q_min, jnp.inf),
        q_max=jnp.where(finite, block.q_max, -jnp.inf),
        steps=block.active.astype(jnp.int32),
        episodes=ended.astype(jnp.int32),
        episode_return=jnp.where(ended, block.episode_return, 0),
        discounted_return=jnp.where(ended, block.discounted_return, 0),
        totals=totals,
    )

    curve = _tally(old.curve, point, tallies)

    # Each episode that ended in the block makes the earlier ones one older.
    endings = tallies.episodes.sum()
    ages = jnp.arange(len(old.recent.steps))
    aged = jax.tree.map(
        lambda bins, empty: (
            jnp.where(ages < endings, empty.T, jnp.roll(bins, endings, 0).T).T
        ),
        old.recent,
        _one_like(old.recent),
    )
    recent = _tally(aged, block.episode[0] + endings - block.episode, tallies)
    if block.q_min.dtype == jnp.float32:
        due = block.active[-1] & ((block.step[-1] + 1) % CARRY_STEPS == 0)
        curve, recent = (_carry(b, due & (b.steps > LONG)) for b in (curve, recent))

    rewards = jnp.where(block.active & jnp.isfinite(block.reward), block.reward, 0)
    last = tallies.steps.sum() - 1
    returns = jnp.stack([block.episode_return[last], block.discounted_return[last]])
    return Record(
        curve=curve,
        recent=recent,
        reward_min=jnp.minimum(old.reward_min, rewards.min()),
        reward_max=jnp.maximum(old.reward_max, rewards.max()),
        returns_so_far=jnp.where(last >= 0, returns, old.returns_so_far),
    )


def results(
    record: Record, window: Array, nonfinite: Array, means: Sequence[str] = ()
) -> dict[str, Array]:
    """Return statistics of the last `window` finished episodes, and their curves.

    If no episode has finished, the current one stands in. `means` names the further
    diagnostics that `record` was given.
    """
    ages = jnp.arange(len(record.recent.steps))
    any_finished = record.curve.episodes.any()
    in_window = jnp.where(any_finished, (ages >= 1) & (ages <= window), ages == 0)
    last = _statistics(_tally_all(_summed(record.recent), in_window), means)
    curve = _statistics(_summed(record.curve), means)
    # If those episodes had no update, Q is from the last point of the curve with one.
    latest = jnp.where(
        jnp.isnan(curve["max_q"]), 0, jnp.arange(len(curve["max_q"]))
    ).max()
    no_update = jnp.isnan(last["max_q"])
    for name in ("max_q", "q_min", "q_max", *means):
        last[name] = jnp.where(no_update, curve[name][latest], last[name])
    reached = record.curve.steps > 0
    return {
        "reward_min": record.reward_min,
        "reward_max": record.reward_max,
        **last,
        "max_q": jnp.where(nonfinite, jnp.inf, last["max_q"]),
        **{
            name: jnp.where(any_finished, last[name], record.returns_so_far[index])
            for index, name in enumerate(["episode_return", "discounted_return"])
        },
        "curve_steps": jnp.where(reached, record.curve.steps.cumsum(), 0),
        "curve_episodes": jnp.where(reached, record.curve.episodes.cumsum(), 0),
        **{f"curve_{name}": values for name, values in curve.items()},
    }


def _empty(count: int, dtype: Any, totals: int) -> Bins:
    high, zero = jnp.full(count, jnp.inf, dtype), jnp.zeros(count, dtype)
    none = jnp.zeros(count, jnp.int32)
    sums, carried = (jnp.zeros((count, n), dtype) for n in (totals, 2 + totals))
    return Bins(
        q_min=high,
        q_max=-high,
        steps=none,
        episodes=none,
        episode_return=zero,
        discounted_return=zero,
        totals=sums,
        carried=carried,
    )


def _one_like(bins: Bins) -> Bins:
    return _empty(1, bins.q_min.dtype, bins.totals.shape[1])


def _tally(bins: Bins, index: Array, tallies: Bins) -> Bins:
    """Fold each step's tallies into its bin, or drop them if there is no such bin."""

    def columns(bins: Bins) -> tuple[Array, ...]:
        """Group the fields, since a scatter of several takes little longer than one."""
        peaks, counts = (-bins.q_min, bins.q_max), (bins.steps, bins.episodes)
        return jnp.column_stack(peaks), jnp.column_stack(counts), _sums(bins)

    (peaks, counts, sums), new = columns(bins), columns(tallies)
    peaks = peaks.at[index].max(new[0], mode="drop")
    counts = counts.at[index].add(new[1], mode="drop")
    sums = sums.at[index].add(new[2], mode="drop")
    return _with_sums(bins, sums)._replace(
        q_min=-peaks[:, 0], q_max=peaks[:, 1], steps=counts[:, 0], episodes=counts[:, 1]
    )


def _tally_all(bins: Bins, chosen: Array) -> Bins:
    """Merge the chosen bins. Many are added in groups, so that sums do not drift."""
    count = len(chosen) // LONG + 1
    groups = _empty(count, bins.q_min.dtype, bins.totals.shape[1])
    index = jnp.where(chosen, jnp.arange(len(chosen)) // LONG, count)
    one = _tally(_one_like(bins), jnp.zeros(count, int), _tally(groups, index, bins))
    return jax.tree.map(lambda field: field[0], one)


def _sums(bins: Bins) -> Array:
    return jnp.column_stack([bins.episode_return, bins.discounted_return, bins.totals])


def _with_sums(bins: Bins, sums: Array) -> Bins:
    return bins._replace(
        episode_return=sums[:, 0], discounted_return=sums[:, 1], totals=sums[:, 2:]
    )


def _carry(bins: Bins, chosen: Array) -> Bins:
    """Move the chosen bins' sums into `carried`. What rounding would lose stays."""
    sums = _sums(bins)
    whole = bins.carried + sums
    carried = jnp.where(chosen[:, None] & jnp.isfinite(whole), whole, bins.carried)
    rest = sums - (carried - bins.carried)
    return _with_sums(bins, rest)._replace(carried=carried)


def _summed(bins: Bins) -> Bins:
    """Return the bins with their carried parts added back into their sums."""
    return _with_sums(bins, _sums(bins) + bins.carried)


def _statistics(bins: Bins, means: Sequence[str]) -> dict[str, Array]:
    """Return each bin's extremes of Q and its means, or NaN where it has no data."""
    updated = bins.q_min <= bins.q_max
    q_min = jnp.where(updated, bins.q_min, jnp.nan)
    q_max = jnp.where(updated, bins.q_max, jnp.nan)
    count = jnp.where(bins.episodes > 0, bins.episodes, jnp.nan)
    return {
        "max_q": jnp.maximum(-q_min, q_max),
        "q_min": q_min,
        "q_max": q_max,
        "episode_return": bins.episode_return / count,
        "discounted_return": bins.discounted_return / count,
        **{
            name: bins.totals[..., column] / bins.totals[..., 0]
            for column, name in enumerate(means, 1)
        },
    }
