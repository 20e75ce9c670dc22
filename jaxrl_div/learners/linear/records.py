"""What a linear run records while it trains, and its results."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners import recording, value_range
from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.linear.agent import (
    ERRORS,
    NOT_MEASURED,
    Diagnostics,
    learned_values,
)
from jaxrl_div.learners.linear.state import State
from jaxrl_div.learners.linear.structure import Hypers, Structure
from jaxrl_div.learners.linear.tasks import FiniteTask
from jaxrl_div.learners.value_range import Range, RewardRanges
from jaxrl_div.problems.mdp import MDP


class Record(NamedTuple):
    """What a run keeps of its steps."""

    steps: recording.Record
    errors: Array  # [points, ERRORS], with NOT_MEASURED in the gaps
    rewards: RewardRanges  # those seen in an environment, or all of a finite problem's


def init_record(structure: Structure, hypers: Hypers) -> Record:
    """Return the record of a run before its first step."""
    task = structure.task
    if isinstance(task, FiniteTask):
        rewards = _reward_ranges(task.mdp)
    else:
        rewards = RewardRanges.init(float)
    return Record(
        steps=recording.empty_record(structure.points, structure.window, float),
        errors=jnp.full((structure.points, len(ERRORS)), NOT_MEASURED, float),
        rewards=rewards,
    )


def record(
    structure: Structure, hypers: Hypers, old: Record, block: Diagnostics
) -> Record:
    """Return the record with a block of steps added."""
    point = recording.bin_index(hypers.episodic, block.step.step, block.step.episode)
    new = old._replace(steps=recording.record(old.steps, block.step, point))
    if isinstance(structure.task, FiniteTask):
        return new._replace(errors=old.errors.at[point].max(block.errors, mode="drop"))
    return new._replace(rewards=old.rewards.update(block.step))


def outcome(
    structure: Structure, hypers: Hypers, state: State, record: Record
) -> dict[str, Array]:
    """Return the results that docs/linear.md lists. One that does not apply is NaN."""
    task, weights, actor = structure.task, state.params.weights, state.actor
    nonfinite = state.nonfinite | ~(abs(weights).max() < tabular.OVERFLOW_LIMIT)
    errors = jnp.where(record.errors < 0, jnp.nan, record.errors)
    possible, _ = value_range.possible(
        hypers.value_range,
        record.rewards,
        hypers.gamma,
        hypers.episodic.limit_is_terminal,
    )
    results = {
        "value_low": possible.low,
        "value_high": possible.high,
        "steps": actor.steps,
        "updates": actor.steps,
        "episodes": actor.episodes,
        "nonfinite": nonfinite,
        "in_episodes": hypers.episodic.in_episodes,
        "mean_return": record.steps.curve.episode_return.sum() / actor.episodes,
        "weights": weights,
        **recording.results(record.steps, hypers.episodic.window, nonfinite),
        **{f"curve_{name}": errors[:, i] for i, name in enumerate(ERRORS)},
    }
    if structure.expected or not structure.follows_behaviour:
        results = _without_episodes(results)
    if not isinstance(task, FiniteTask):
        return results | tabular.missing_results()
    if structure.expected:
        results["reward_min"] = jnp.asarray(task.mdp.rewards.min(initial=0))
        results["reward_max"] = jnp.asarray(task.mdp.rewards.max(initial=0))
    values, q = learned_values(structure, hypers, weights)
    return results | tabular.results(
        task.mdp, task.reachable, values, q, hypers.true_values
    )


def _without_episodes(results: dict[str, Array]) -> dict[str, Array]:
    """Set returns to NaN and counts of episodes to 0, for a run with no episodes."""
    results = dict(results)
    for name, value in results.items():
        if name.endswith("return"):
            results[name] = value * jnp.nan
        elif name.endswith("episodes") and name != "in_episodes":
            results[name] = value * 0
    return results


def _reward_ranges(mdp: MDP) -> RewardRanges:
    """Return the ranges of all of an MDP's rewards, on other steps and on last ones.

    The rewards seen would not do, since value iteration and expected updates learn from
    rewards that no step has received.
    """
    is_last, nonterminal = mdp.terminal[mdp.successors], ~mdp.terminal[:, None, None]
    groups = (mdp.rewards[nonterminal & mask] for mask in (~is_last, is_last))
    ranges = (Range(group.min(initial=0), group.max(initial=0)) for group in groups)
    return jax.tree.map(jnp.asarray, RewardRanges(*ranges))
