"""What a linear run records, and its results."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div.learners import recording, value_range
from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.linear import expected
from jaxrl_div.learners.linear.agent import ERRORS, Diagnostics
from jaxrl_div.learners.linear.config import Hypers, Structure
from jaxrl_div.learners.linear.state import State
from jaxrl_div.learners.linear.tasks import FiniteTask
from jaxrl_div.learners.value_range import Range, RewardRanges
from jaxrl_div.problems.mdp import MDP


class Record(NamedTuple):
    steps: recording.Record
    errors: Array  # [points, ERRORS]; −1 where not measured
    rewards: RewardRanges  # seen in an environment, or all of a finite problem's


def init_record(structure: Structure, hypers: Hypers) -> Record:
    errors = jnp.full((structure.points, len(ERRORS)), -1.0, float)
    world = structure.world
    rewards = (
        _rewards_of(world.mdp)
        if isinstance(world, FiniteTask)
        else RewardRanges.init(float)
    )
    return Record(
        recording.empty_record(structure.points, structure.window, float),
        errors,
        rewards,
    )


def record(
    structure: Structure, hypers: Hypers, old: Record, block: Diagnostics
) -> Record:
    point = recording.bin_index(hypers.episodic, block.step.step, block.step.episode)
    new = old._replace(steps=recording.record(old.steps, block.step, point))
    if isinstance(structure.world, FiniteTask):
        return new._replace(errors=old.errors.at[point].max(block.errors, mode="drop"))
    return new._replace(rewards=old.rewards.update(block.step))


def outcome(
    structure: Structure, hypers: Hypers, state: State, record: Record
) -> dict[str, Array]:
    """A run's results, as docs/linear.md lists them. NaN where one does not apply."""
    world, weights = structure.world, state.model.weights
    nonfinite = state.nonfinite | ~(abs(weights).max() < tabular.OVERFLOW_LIMIT)
    curve, errors = (
        record.steps.curve,
        jnp.where(record.errors < 0, jnp.nan, record.errors),
    )
    possible, _ = value_range.possible(
        hypers.known, record.rewards, hypers.gamma, hypers.episodic.limit_is_terminal
    )
    results = {
        "value_low": possible.low,
        "value_high": possible.high,
        "steps": state.actor.steps,
        "updates": state.actor.steps,
        "episodes": state.actor.episodes,
        "nonfinite": nonfinite,
        "in_episodes": hypers.episodic.in_episodes,
        "mean_return": curve.episode_return.sum() / state.actor.episodes,
        "weights": weights,
        **recording.results(record.steps, hypers.episodic.window, nonfinite),
        **{f"curve_{name}": errors[:, i] for i, name in enumerate(ERRORS)},
    }
    if structure.expected or not structure.follows_behaviour:
        for name, value in results.items():
            if name.endswith(("return", "episodes")) and name != "in_episodes":
                results[name] = value * (jnp.nan if name.endswith("return") else 0)
    if not isinstance(world, FiniteTask):
        return results | tabular.no_results()
    if structure.expected:
        paid = world.mdp.rewards
        results["reward_min"] = jnp.asarray(paid.min(initial=0))
        results["reward_max"] = jnp.asarray(paid.max(initial=0))
    values, q = expected.learned(structure, world, hypers, weights)
    return results | tabular.results(
        world.mdp, world.visited, values, q, hypers.true_values
    )


def _rewards_of(mdp: MDP) -> RewardRanges:
    """Value iteration and expected updates learn from rewards that no step has paid."""
    ends, live = mdp.terminal[mdp.successors], ~mdp.terminal[:, None, None]
    paid = (mdp.rewards[live & chosen] for chosen in (~ends, ends))
    ranges = (Range(r.min(initial=0), r.max(initial=0)) for r in paid)
    return jax.tree.map(jnp.asarray, RewardRanges(*ranges))
