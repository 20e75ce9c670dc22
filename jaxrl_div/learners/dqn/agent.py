"""One DQN run: its state, its random numbers and one step."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxrl_div import operators
from jaxrl_div.learners.dqn import replay
from jaxrl_div.learners.dqn.config import LOSSES, OPTIMIZERS, Hypers, Structure
from jaxrl_div.learners.dqn.networks import Params
from jaxrl_div.learners.dqn.spelling import extremes, once
from jaxrl_div.learners.protocol import Status
from jaxrl_div.problems.environment import Position

HASH = "threefry2x32"  # named, so that the caller's default changes nothing


class Model(NamedTuple):
    params: Params
    target_params: Params
    opt_state: Any


class Returns(NamedTuple):
    """Of the episode so far, from unclipped rewards."""

    total: Array  # []
    discounted: Array  # []
    weight: Array  # [], of the next reward


class State(NamedTuple):
    model: Model
    memory: Array  # a row for each slot; see `replay`
    position: Position
    returns: Returns
    steps: Array  # []
    episodes: Array  # [], finished ones
    nonfinite: Array  # []
    key: Array  # [2], the words of a key that each step number is folded into


class Drawn(NamedTuple):
    t: Array  # []
    coin: Array  # []
    random_action: Array  # []
    dynamics_key: Array
    restart: Position
    slots: Array  # [B]


class Diagnostics(NamedTuple):
    """What one step did. Every field has shape []."""

    active: Array  # false once the run is done: the other fields then mean nothing
    step: Array  # counted from 0
    episode: Array  # counted from 0
    episode_over: Array
    episode_return: Array  # so far
    discounted_return: Array  # so far
    reward: Array  # as learned from
    q_min: Array  # of the batch's Q(s, a); +inf with no update
    q_max: Array  # −inf with no update


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    weights, start, key = jax.random.split(jax.random.key(seed, impl=HASH), 3)
    params = structure.network.init(weights)
    return State(
        model=Model(params, params, _optimizer(structure, hypers).init(params)),
        memory=replay.empty(structure.room.slots, structure.env.obs_size),
        position=structure.env.reset(hypers.env_params, start),
        returns=_no_returns(),
        steps=jnp.int32(0),
        episodes=jnp.int32(0),
        nonfinite=jnp.array(False),
        key=jax.random.key_data(key),
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> Drawn:
    """Step t's random numbers, from one vectorised hash.

    The i-th key of a split does not depend on how many follow it, so each use has a
    stream of its own, and equal seeds pair up whatever the settings.
    """
    key = jax.random.wrap_key_data(state.key, impl=HASH)
    pairs = -(-structure.batch_size // 2)
    keys = jax.random.split(jax.random.fold_in(key, t), 3 + pairs)
    words = jax.random.key_data(keys)  # two random words from each
    coin, action = words[2]
    return Drawn(
        t=t,
        coin=(coin >> 8).astype(jnp.float32) * 2**-24,
        random_action=replay.below(structure.env.num_actions, action),
        dynamics_key=keys[0],
        restart=structure.env.reset(hypers.env_params, keys[1]),
        slots=replay.choose_slots(
            structure.room.slots,
            t,
            words[3:].ravel()[: structure.batch_size],
            capacity=hypers.capacity,
            uniform=hypers.replay,
        ),
    )


def step(
    structure: Structure, hypers: Hypers, state: State, drawn: Drawn
) -> tuple[State, Diagnostics]:
    """Act, store the transition, and learn from one batch.

    A run that is done keeps its model and counters. Its environment and memory run
    on unread, which under `vmap` spares a copy of the memory on every step.
    """
    active = ~status(structure, hypers, state).done
    obs = state.position.obs
    epsilon = operators.linear_decay(
        _spent(hypers, state),
        start=hypers.epsilon_start,
        end=hypers.epsilon_end,
        duration=hypers.epsilon_decay,
    )
    action = operators.epsilon_greedy(
        structure.network.values(state.model.params, obs[None])[0],
        epsilon,
        coin=drawn.coin,
        random_action=drawn.random_action,
    )
    position, paid, terminated, truncated = structure.env.step(
        hypers.env_params, drawn.dynamics_key, state.position, action
    )

    reward = jnp.where(hypers.clip_rewards, jnp.clip(paid, -1, 1), paid)
    terminal = terminated | (truncated & hypers.limit_is_terminal)
    discount = jnp.where(terminal, 0, hypers.gamma)
    experience = replay.Experience(obs, position.obs, action, reward, discount)
    memory = replay.write(state.memory, drawn.t, experience)

    update = drawn.t - structure.batch_size
    model, q_min, q_max, finite = lax.cond(
        active & (update >= 0),
        lambda model: _learn(
            structure, hypers, model, replay.read(memory, drawn.slots, len(obs)), update
        ),
        lambda model: (model, jnp.float32(jnp.inf), jnp.float32(-jnp.inf), True),
        state.model,
    )

    over = terminated | truncated
    total, discounted, weight = state.returns
    returns = Returns(total + paid, discounted + weight * paid, weight * hypers.gamma)
    diagnostics = Diagnostics(
        active=active,
        step=drawn.t,
        episode=state.episodes,
        episode_over=over,
        episode_return=returns.total,
        discounted_return=returns.discounted,
        reward=reward,
        q_min=q_min,
        q_max=q_max,
    )
    position, returns = jax.tree.map(
        lambda fresh, going: jnp.where(over, fresh, going),
        (drawn.restart, _no_returns()),
        (position, returns),
    )
    return State(
        model=model,
        memory=memory,
        position=position,
        returns=returns,
        steps=state.steps + active,
        episodes=state.episodes + (active & over),
        nonfinite=state.nonfinite | ~finite,
        key=state.key,
    ), diagnostics


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    spent = _spent(hypers, state)
    done = (spent >= hypers.budget) | state.nonfinite
    updates = jnp.maximum(state.steps - structure.batch_size, 0)
    return Status(done, jnp.where(done, 1, spent / hypers.budget), updates)


def _learn(
    structure: Structure,
    hypers: Hypers,
    model: Model,
    batch: replay.Experience,
    update: Array,
) -> tuple[Model, Array, Array, Array]:
    """One update. Also returns the least and greatest Q(s, a), and if all is finite."""
    network = structure.network
    target = jax.vmap(operators.q_learning_target)(
        batch.reward,
        batch.discount,
        network.values(model.target_params, batch.next_obs),
    )
    target = once(target)

    def loss(params: Params) -> tuple[Array, Array]:
        q = network.taken(params, batch.obs, batch.action)
        losses = [jax.vmap(function)(target - q) for function in LOSSES.values()]
        return lax.select_n(hypers.loss, *losses).mean(), q

    grads, q = jax.grad(loss, has_aux=True)(model.params)
    change, opt_state = _optimizer(structure, hypers).update(
        grads, model.opt_state, model.params
    )
    params = optax.apply_updates(model.params, change)

    # Having no target network is the same as copying it after every update.
    copy = ~hypers.target_network | (lax.rem(update, hypers.target_period) == 0)
    target_params = jax.tree.map(
        lambda new, old: jnp.where(copy, new, old), params, model.target_params
    )
    return Model(params, target_params, opt_state), *extremes(q, check=target - q)


def _optimizer(structure: Structure, hypers: Hypers) -> optax.GradientTransformation:
    return OPTIMIZERS[structure.optimizer](hypers.learning_rate)


def _no_returns() -> Returns:
    return Returns(jnp.float32(0), jnp.float32(0), jnp.float32(1))


def _spent(hypers: Hypers, state: State) -> Array:
    return jnp.where(hypers.in_episodes, state.episodes, state.steps)
