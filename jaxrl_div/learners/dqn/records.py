"""What a DQN run keeps of its diagnostics: curves, and its last episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners.dqn.agent import Diagnostics, State, status
from jaxrl_div.learners.dqn.config import Hypers, Structure, curve_stride


class Bins(NamedTuple):
    """Tallies over stretches of a run. Every field has shape [bins]."""

    q_min: Array
    q_max: Array
    steps: Array
    episodes: Array  # that ended here
    episode_return: Array  # summed over those episodes
    discounted_return: Array


class Record(NamedTuple):
    curve: Bins
    recent: Bins  # by age: the current episode, the last finished one, and so on
    reward_min: Array  # []
    reward_max: Array  # []
    returns_so_far: Array  # [2], of the episode at the last step: plain, discounted


def _empty(count: int) -> Bins:
    high, zero = jnp.full(count, jnp.inf, jnp.float32), jnp.zeros(count, jnp.float32)
    none = jnp.zeros(count, jnp.int32)
    return Bins(high, -high, none, none, zero, zero)


def blank(structure: Structure, hypers: Hypers) -> Record:
    return Record(
        curve=_empty(structure.room.points),
        recent=_empty(structure.room.window + 1),
        reward_min=jnp.float32(0),
        reward_max=jnp.float32(0),
        returns_so_far=jnp.zeros(2, jnp.float32),
    )


def record(
    structure: Structure, hypers: Hypers, old: Record, block: Diagnostics
) -> Record:
    """Add a block of steps. Those after the run's end add nothing."""
    ended = block.active & block.episode_over
    # The update that turns non-finite ends the run, and must not erase its record.
    sound = jnp.isfinite(block.q_min) & jnp.isfinite(block.q_max)
    tallies = Bins(
        q_min=jnp.where(sound, block.q_min, jnp.inf),
        q_max=jnp.where(sound, block.q_max, -jnp.inf),
        steps=block.active.astype(jnp.int32),
        episodes=ended.astype(jnp.int32),
        episode_return=jnp.where(ended, block.episode_return, 0),
        discounted_return=jnp.where(ended, block.discounted_return, 0),
    )

    spent = jnp.where(hypers.in_episodes, block.episode, block.step)
    curve = _tally(old.curve, spent // curve_stride(hypers.budget), tallies)

    endings = tallies.episodes.sum()
    ages = jnp.arange(structure.room.window + 1)
    aged = jax.tree.map(
        lambda bins, empty: jnp.where(ages < endings, empty, jnp.roll(bins, endings)),
        old.recent,
        _empty(1),
    )
    recent = _tally(aged, block.episode[0] + endings - block.episode, tallies)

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


def outcome(
    structure: Structure, hypers: Hypers, state: State, record: Record
) -> dict[str, Array]:
    """A run's results, as docs/results.md lists them."""
    updates = status(structure, hypers, state).updates
    # A step sees what the update before it broke, so the last update is checked here.
    weights = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state.model.params)]
    nonfinite = state.nonfinite | ~jnp.stack(weights).all()

    ages = jnp.arange(structure.room.window + 1)
    any_finished = state.episodes > 0
    judged = jnp.where(any_finished, (ages >= 1) & (ages <= hypers.window), ages == 0)
    window = _measures(_tally_all(record.recent, judged))
    curve = _measures(record.curve)
    reached = record.curve.steps > 0
    return {
        "steps": state.steps,
        "updates": updates,
        "episodes": state.episodes,
        "target_syncs": hypers.target_network * -(-updates // hypers.target_period),
        "nonfinite": nonfinite,
        "in_episodes": hypers.in_episodes,
        "reward_min": record.reward_min,
        "reward_max": record.reward_max,
        **window,
        "max_q": jnp.where(nonfinite, jnp.inf, window["max_q"]),
        **{
            name: jnp.where(any_finished, window[name], record.returns_so_far[index])
            for index, name in enumerate(["episode_return", "discounted_return"])
        },
        "curve_steps": reached * record.curve.steps.cumsum(),
        "curve_episodes": reached * record.curve.episodes.cumsum(),
        **{f"curve_{name}": values for name, values in curve.items()},
    }


def _tally(bins: Bins, index: Array, tallies: Bins) -> Bins:
    """Fold each step's tallies into its bin, or drop them if there is no such bin."""
    return Bins(
        bins.q_min.at[index].min(tallies.q_min, mode="drop"),
        bins.q_max.at[index].max(tallies.q_max, mode="drop"),
        *(
            sums.at[index].add(values, mode="drop")
            for sums, values in zip(bins[2:], tallies[2:], strict=True)
        ),
    )


def _tally_all(bins: Bins, chosen: Array) -> Bins:
    """The chosen bins as one."""
    return jax.tree.map(jnp.squeeze, _tally(_empty(1), jnp.where(chosen, 0, 1), bins))


def _measures(bins: Bins) -> dict[str, Array]:
    """Extremes of Q, NaN with no update, and mean returns, NaN with no episode."""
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
    }
