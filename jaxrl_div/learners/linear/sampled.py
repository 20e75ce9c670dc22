"""Act once, and learn from that one transition."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div import operators
from jaxrl_div._xla import materialize, max_over_runs, take_unchecked, unrolled_sum
from jaxrl_div.learners import episodic
from jaxrl_div.learners.linear import acting
from jaxrl_div.learners.linear.config import Hypers, Structure
from jaxrl_div.learners.linear.settings import ACTION_VALUES
from jaxrl_div.learners.linear.state import Episode, Model, State, StepNoise
from jaxrl_div.learners.linear.tasks import ActiveFeatures, FiniteTask
from jaxrl_div.problems.stepping import TimeStep

NEVER = 0.0  # the ε of a greedy target policy


def learn(
    structure: Structure, hypers: Hypers, state: State, drawn: StepNoise, rate: Array
) -> tuple[State, TimeStep, Array]:
    """The state with what it has learned, the move, and the values it started from."""
    world, algorithm, model = structure.world, structure.algorithm, state.model
    obs, epsilon = (
        state.actor.env_state.obs,
        episodic.epsilon(hypers.episodic, state.actor),
    )
    bootstrap = model.weights if model.frozen is None else model.frozen
    here = world.features(obs)
    scores = values = here.estimates(model.weights)
    if algorithm not in ACTION_VALUES and isinstance(world, FiniteTask):
        scores = world.lookahead(model.weights, hypers.gamma, obs)

    action = acting.choose(hypers.behaviour, epsilon, obs, scores, drawn.choice)
    if algorithm == "sarsa":
        action = jnp.where(state.planned < 0, action, state.planned)
    behaving = hypers.behaviour, epsilon, obs, scores
    aiming, ratio = behaving, jnp.ones(())
    if structure.target_rows is not None:
        aiming = hypers.target, jnp.asarray(NEVER), obs, scores
        ratio = take_unchecked(acting.chances(*aiming), action)
        ratio /= take_unchecked(acting.chances(*behaving), action)

    move = world.step(
        hypers.episodic.env_params, drawn.dynamics_key, state.actor.env_state, action
    )
    there = world.features(move.env_state.obs)
    discount = episodic.discount(hypers.episodic, move, hypers.gamma)
    onward = there.estimates(bootstrap)
    if algorithm == "sarsa":
        ahead = move.env_state.obs, there.estimates(model.weights), drawn.second_choice
        planned = acting.choose(hypers.behaviour, epsilon, *ahead)
        state, onward = (
            state._replace(planned=planned),
            take_unchecked(onward, planned)[None],
        )
    target = operators.q_learning_target(move.reward, discount, onward)
    if algorithm == "value-iteration" and isinstance(world, FiniteTask):
        target = world.lookahead(bootstrap, hypers.gamma, obs).max()

    if state.episode is not None:
        # Waiting for `values` orders that read before the writes, and spares a copy.
        ends = (move.terminated | move.truncated) & (rate > 0) & jnp.isfinite(values[0])
        latest, tail = Episode(obs, move.reward, ratio), discount * onward[0]
        return _monte_carlo(structure, hypers, state, latest, ends, tail), move, values

    column = action if algorithm in ACTION_VALUES else jnp.int32(0)
    change = rate * ratio * _update(hypers, here, model.weights, column, target)
    changes = [("weights", here, change)]
    error = ratio * (target - values[0])
    if algorithm == "residual-gradient":
        # The gradient of a squared expectation needs a second, independent sample.
        other = acting.choose(*aiming, drawn.second_choice)
        again = world.step(
            hypers.episodic.env_params, drawn.second_key, state.actor.env_state, other
        )
        there = world.features(again.env_state.obs)
        discount = episodic.discount(hypers.episodic, again, hypers.gamma)
        changes += [("weights", there, -rate * discount * error * there.values)]
    if model.correction is not None:  # TDC
        guess = ratio * here.estimates(model.correction)[0]
        pace = jnp.where(rate > 0, hypers.correction_rate, 0)
        changes += [
            ("weights", there, -rate * discount * guess * there.values),
            ("correction", here, pace * (error - guess) * here.values),
        ]
    return _changed(state, column, changes), move, values


def _changed(
    state: State, column: Array, changes: list[tuple[str, ActiveFeatures, Array]]
) -> State:
    """Each change is computed once and checked, and so is ready before it is written.

    Fused into its own write, it would read the weights there, and XLA would copy them.
    """
    model, nonfinite = state.model._asdict(), state.nonfinite
    for name, features, change in changes:
        change = materialize(change)
        nonfinite |= jnp.isnan(unrolled_sum(change))
        model[name] = features.add(model[name], column, change)
    return state._replace(model=Model(**model), nonfinite=nonfinite)


def _update(
    hypers: Hypers, here: ActiveFeatures, weights: Array, column: Array, target: Array
) -> Array:
    own = lax.dynamic_index_in_dim(here.of(weights), column, 1, keepdims=False)
    return jnp.where(
        hypers.averaging,
        operators.averaging_update(own, here.values, target),
        operators.standard_update(own, here.values, target),
    )


def _monte_carlo(
    structure: Structure,
    hypers: Hypers,
    state: State,
    latest: Episode,
    ends: Array,
    tail: Array,
) -> State:
    """Keep the latest step. If the episode ends, learn from every visit, last first.

    `tail` is the discounted value of what follows. Importance sampling is by decision.
    """
    episode = jax.tree.map(
        lambda kept, new: lax.dynamic_update_index_in_dim(kept, new, state.length, 0),
        state.episode,
        latest,
    )
    length = ends * (state.length + 1)

    def back(count: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        weights, tail = carry
        step = jnp.maximum(length - 1 - count, 0)
        obs, reward, ratio = (take_unchecked(kept, step) for kept in episode)
        here, target = structure.world.features(obs), ratio * (reward + tail)
        change = _update(hypers, here, weights, jnp.int32(0), target)
        change = jnp.where(count < length, hypers.learning_rate * change, 0)
        return here.add(weights, jnp.int32(0), change), hypers.gamma * target

    passes, model = max_over_runs(length), state.model
    weights, _ = lax.fori_loop(jnp.int32(0), passes, back, (model.weights, tail))
    return state._replace(model=model._replace(weights=weights), episode=episode)
