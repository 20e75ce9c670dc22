"""One run of a linear algorithm, as pure functions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div._xla import run_if
from jaxrl_div.learners import episodic, recording
from jaxrl_div.learners.finite import tabular, value_errors
from jaxrl_div.learners.linear.algorithms import ALGORITHMS
from jaxrl_div.learners.linear.expected import Expectation, value_tables
from jaxrl_div.learners.linear.sampled import Sample
from jaxrl_div.learners.linear.state import (
    NO_ACTION,
    Episode,
    Params,
    State,
    StepNoise,
)
from jaxrl_div.learners.linear.structure import Hypers, Structure
from jaxrl_div.learners.linear.tasks import FiniteTask
from jaxrl_div.learners.protocol import PRNG_IMPL, Status
from jaxrl_div.problems.stepping import TimeStep

ERRORS = "value_error", "rms_error"
NOT_MEASURED = -1.0  # It stands for an error, and is below every real one.


class Diagnostics(NamedTuple):
    """What one step did."""

    step: episodic.Diagnostics
    errors: Array  # [ERRORS] if a point of the curves ends here, or else NOT_MEASURED


def step(
    structure: Structure, hypers: Hypers, before: State, noise: StepNoise
) -> tuple[State, Diagnostics]:
    """Make one update, update the target network if that is due, and count the step.

    A run that has ended goes on at a step size of 0. To keep its old weights instead
    would copy them on every step.
    """
    algorithm = ALGORITHMS[structure.algorithm]
    active = ~status(structure, hypers, before).done
    alpha = jnp.where(active, hypers.learning_rate, 0)

    # Learn.
    if structure.expected:
        mean = Expectation(structure, hypers, before, alpha)
        state, values = algorithm.expected_update(mean), mean.values
        # It counts as an episode of one step, which restarts where it ended.
        restart = state.actor.env_state
        timestep = TimeStep(
            env_state=restart,
            reward=jnp.zeros(()),
            terminated=jnp.array(False),
            truncated=jnp.array(True),
        )
    else:
        sample = Sample(structure, hypers, before, noise, alpha)
        state, values = algorithm.sampled_update(sample), sample.values
        timestep, restart = sample.timestep, noise.restart

    params = sync_target(hypers, state.params, noise.t)

    # Count the step, and start a new episode if this one is done.
    actor, diagnostics = episodic.advance_actor(
        hypers.episodic,
        state.actor,
        timestep,
        gamma=hypers.gamma,
        t=noise.t,
        active=active,
        restart=restart,
        episode_limit=structure.task.limit,
        needs_whole_episodes=state.episode is not None,
    )
    done, q_min, q_max = diagnostics.episode_over, values.min(), values.max()
    # The comparison is false for NaN too.
    in_range = q_max - q_min + abs(q_max) < tabular.OVERFLOW_LIMIT
    state = state._replace(
        params=params,
        actor=actor,
        next_action=jnp.where(done, jnp.int32(NO_ACTION), state.next_action),
        episode_length=jnp.where(done, jnp.int32(0), state.episode_length + 1),
        nonfinite=state.nonfinite | (active & ~in_range),
    )
    return state, Diagnostics(
        step=diagnostics._replace(q_min=q_min, q_max=q_max),
        errors=_errors_if_due(structure, hypers, before, state),
    )


def sync_target(hypers: Hypers, params: Params, t: Array) -> Params:
    """Set the target network to the weights, if there is one and step t is due."""
    if params.target_weights is None:
        return params
    due = lax.rem(t, hypers.target_period) == 0
    synced = run_if(due, lambda _: params.weights, params.target_weights)
    return params._replace(target_weights=synced)


def learned_values(
    structure: Structure, hypers: Hypers, weights: Array
) -> tuple[Array, Array]:
    """Return the V [S] to compare with the true values of a finite task, and Q [S, A].

    Under a fixed policy, an on-policy algorithm such as SARSA learns that policy's
    action values. V is then their mean under the policy, and not their maximum.
    """
    algorithm = ALGORITHMS[structure.algorithm]
    values, q = value_tables(structure, weights, hypers.gamma)
    learns_q_of_behaviour = algorithm.action_values and not algorithm.optimal_values
    if learns_q_of_behaviour and structure.behaviour_rows:
        values = (hypers.behaviour_policy.probs * q).sum(1)
    return values, q


def _errors_if_due(
    structure: Structure, hypers: Hypers, before: State, after: State
) -> Array:
    """Measure the errors over all states, but only at the last step of each point."""
    task, skipped = structure.task, jnp.full(len(ERRORS), NOT_MEASURED, float)
    if not isinstance(task, FiniteTask):
        return skipped

    def measure(_: Array) -> Array:
        values, _ = learned_values(structure, hypers, after.params.weights)
        errors = value_errors.errors(task.reachable, values, hypers.true_values)
        return jnp.stack([errors[name] for name in ERRORS])

    budget, points = hypers.episodic.budget, hypers.episodic.curve_points
    used = episodic.budget_used(hypers.episodic, after.actor)
    ends_point = lax.rem(used, recording.bin_width(budget, points)) == 0
    advanced = used > episodic.budget_used(hypers.episodic, before.actor)
    return run_if(advanced & (ends_point | (used == budget)), measure, skipped)


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    """Return the state of a run before its first step."""
    task, algorithm = structure.task, ALGORITHMS[structure.algorithm]
    weights_key, env_key, key = jax.random.split(
        jax.random.key(seed, impl=PRNG_IMPL), 3
    )
    weights = hypers.init_range.sample(weights_key, structure.weights_shape)
    secondary = jnp.zeros_like(weights) if algorithm.has_secondary_weights else None
    env_state, episode = task.reset(hypers.episodic.env_params, env_key), None
    if structure.expected and isinstance(task, FiniteTask):
        env_state = jnp.asarray(task.start)
    elif algorithm.needs_whole_episodes:
        episode = Episode(
            obs=jnp.zeros((task.limit, *env_state.obs.shape), env_state.obs.dtype),
            reward=jnp.zeros(task.limit),
            ratio=jnp.zeros(task.limit),
        )
    return State(
        params=Params(
            weights=weights,
            target_weights=weights if structure.target_network else None,
            secondary_weights=secondary,
        ),
        actor=episodic.init_actor(env_state, float, guarded=task.is_checked),
        next_action=jnp.int32(NO_ACTION),
        episode=episode,
        episode_length=jnp.int32(0),
        nonfinite=jnp.array(False),
        keys=jax.random.key_data(jax.random.split(key, 5)),
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> StepNoise:
    """Return the random numbers of step t.

    Each use has a key of its own, and costs one hash. XLA drops those that go unused.
    """
    dynamics, restart, action, second_action, second_dynamics = (
        jax.random.fold_in(jax.random.wrap_key_data(words, impl=PRNG_IMPL), t)
        for words in state.keys
    )
    return StepNoise(
        t=t,
        dynamics_key=dynamics,
        restart=structure.task.reset(hypers.episodic.env_params, restart),
        action_bits=jax.random.key_data(action),
        second_action_bits=jax.random.key_data(second_action),
        second_dynamics_key=second_dynamics,
    )


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    """Return whether the run has ended, and how many updates it has made."""
    return episodic.status(
        hypers.episodic,
        state.actor,
        nonfinite=state.nonfinite,
        updates=state.actor.steps,
    )
