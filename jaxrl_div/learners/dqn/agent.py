"""One DQN run: its state, its random numbers and one step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_div import operators
from jaxrl_div.learners import experience
from jaxrl_div.learners.dqn import (
    checks,
    learning,
    multistep,
    networks,
    priorities,
    replay,
)
from jaxrl_div.learners.dqn.learning import Model
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.experience import Guard, Returns
from jaxrl_div.learners.protocol import HASH, Status
from jaxrl_div.learners.records import Diagnostics
from jaxrl_div.operators.exploration import fair_epsilon_greedy
from jaxrl_div.operators.spelling import below, extremes_and_means, settled, uniform
from jaxrl_div.problems import faults
from jaxrl_div.problems.environment import Position

# An untrained network gives so low a value only to mask an action. Exploration would
# take it all the same, and the allowed range would grow too wide to show divergence.
LIKE_A_MASK = -1e6


class State(NamedTuple):
    model: Model
    memory: Array  # a row for each slot; see `replay`
    pending: multistep.Pending | None
    priorities: priorities.Priorities | None
    position: Position
    returns: Returns
    steps: Array  # []
    episodes: Array  # [], finished ones
    nonfinite: Array  # []
    key: Array  # [2], the words of a key that each step number is folded into
    checks: checks.Checks
    guard: Guard | None


class Drawn(NamedTuple):
    t: Array  # []
    update: Array  # [], the number of this step's, or −1 if it makes none
    coin: Array  # []
    random_action: Array  # []
    action_bits: Array  # [], the random word that it was made from
    dynamics_key: Array
    restart: Position
    slots: Array  # [B]; with priorities, random bits [levels, B] to choose them by


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    weights, start, key = jax.random.split(jax.random.key(seed, impl=HASH), 3)
    env, room, on = structure.env, structure.room, structure.on
    model = learning.first_model(structure, hypers, weights)
    is_guarded = env.is_checked or isinstance(structure.network, networks.Own)
    return State(
        model=model,
        memory=replay.empty(room.slots, env.words),
        pending=multistep.empty(room.pending, env.words) if on.multistep else None,
        priorities=priorities.empty(room.slots, structure.batch_size)
        if on.prioritised
        else None,
        position=env.reset(hypers.env_params, start),
        returns=Returns.none(jnp.float32),
        steps=jnp.int32(0),
        episodes=jnp.int32(0),
        nonfinite=jnp.array(False),
        key=jax.random.key_data(key),
        checks=checks.init(model.params),
        guard=Guard.none() if is_guarded else None,
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> Drawn:
    """Step t's random numbers, from one vectorised hash.

    The i-th key of a split does not depend on how many follow it, so each use has a
    stream of its own, and equal seeds pair up whatever the settings.
    """
    size, batch = structure.room.slots, structure.batch_size
    count = batch * (len(priorities.levels(size)) if structure.on.prioritised else 1)
    key = jax.random.wrap_key_data(state.key, impl=HASH)
    keys = jax.random.split(jax.random.fold_in(key, t), 3 + -(-count // 2))
    words = jax.random.key_data(keys)  # two random words from each
    (coin, action), bits = words[2], words[3:].ravel()[:count]
    if structure.on.prioritised:
        slots = bits.reshape(-1, batch)
    else:
        stored = replay.remembered(t, hypers.capacity, hypers.n_step)
        slots = replay.choose_slots(size, t, bits, stored=stored, uniform=hypers.replay)
    since = t - hypers.first_update
    due = (since >= 0) & (lax.rem(since, hypers.update_every) == 0)
    return Drawn(
        t=t,
        update=jnp.where(due, lax.div(since, hypers.update_every), -1),
        coin=uniform(coin),
        random_action=below(structure.env.num_actions, action),
        action_bits=action,
        dynamics_key=keys[0],
        restart=structure.env.reset(hypers.env_params, keys[1]),
        slots=slots,
    )


def step(
    structure: Structure, hypers: Hypers, state: State, drawn: Drawn
) -> tuple[State, Diagnostics]:
    """Act, store the transition, and learn from one batch if an update is due.

    A run that is done keeps its model, priorities and counters. Its environment and
    memory run on unread, which under `vmap` spares a copy of the memory on every step.
    """
    active, env = ~status(structure, hypers, state).done, structure.env
    action = _act(structure, hypers, state, drawn)
    position, paid, terminated, truncated, fault, restart = settled(
        env.step(hypers.env_params, drawn.dynamics_key, state.position, action)
    )

    over, reward = terminated | truncated, learned_from(hypers, paid)
    discount = experience.discount(hypers, terminated, truncated)
    transition = replay.Experience(
        env.pack(state.position), env.pack(position), action, reward, discount
    )
    pending = state.pending
    if pending is not None:
        pending, transition = multistep.push(
            pending, drawn.t, transition, over=over, n=hypers.n_step
        )
    stored = state._replace(memory=replay.write(state.memory, drawn.t, transition))
    learned, statistics = _learn(structure, hypers, stored, drawn, active)

    returns = state.returns.after(paid, hypers.gamma)
    diagnostics = Diagnostics(
        active, drawn.t, state.episodes, over, *returns[:2], reward, *statistics
    )._replace(terminal=experience.is_terminal(hypers, terminated, truncated))
    position, returns = experience.restarted(
        over, (restart or drawn.restart, Returns.none(jnp.float32)), (position, returns)
    )
    guard = state.guard
    if guard is not None and fault is not None:
        guard = guard.after(
            hypers,
            fault,
            step=drawn.t + 1,
            active=active,
            over=over,
            limit=env.max_episode_steps,
            must_end=hypers.in_episodes,
        )
    return learned._replace(
        pending=pending,
        position=position,
        returns=returns,
        steps=state.steps + active,
        episodes=state.episodes + (active & over),
        nonfinite=state.nonfinite | ~jnp.isfinite(diagnostics.td_error),
        guard=guard,
    ), diagnostics


def monitor(
    structure: Structure, hypers: Hypers, state: State, block: Diagnostics
) -> State:
    """Test the run for divergence, if that is due after this block of steps."""
    spent, done = experience.spent(hypers, state), status(structure, hypers, state).done
    checked = checks.after(structure, hypers, state, block, spent=spent, done=done)
    guard = state.guard
    if guard is not None and structure.env.is_checked:
        # Read from the buffer, since to look within a step would change its rounding.
        slots = lax.rem(block.step, len(state.memory))
        stored = replay.read(state.memory, slots, structure.env)
        seen = jnp.concatenate([stored.obs, stored.next_obs], 1)
        first = (block.active & ~jnp.isfinite(seen).all(1)).argmax()
        broken = faults.of_observations(seen[first])
        guard = guard.noting(broken, block.step[first] + 1, block.active[first])
    if guard is not None and isinstance(structure.network, networks.Own):
        lowest = checked.latest.initial.low
        masked = faults.where(lowest < LIKE_A_MASK, faults.Kind.FINITE_MASK, lowest)
        guard = guard.noting(masked, state.steps, active=jnp.array(True))
    return state._replace(checks=checked, guard=guard)


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    since = jnp.maximum(state.steps - hypers.first_update, 0)
    found = experience.status(hypers, state, -(-since // hypers.update_every))
    return found._replace(done=found.done | (state.steps >= hypers.stop))


def learned_from(hypers: Hypers, reward: Array) -> Array:
    return jnp.where(hypers.clip_rewards, jnp.clip(reward, -1, 1), reward)


def leaf_of(hypers: Hypers, t: Array) -> Array:
    """Where the priority is kept of the transition that became whole at step t."""
    return lax.rem(jnp.maximum(t + 1 - hypers.n_step, 0), hypers.capacity)


def _act(structure: Structure, hypers: Hypers, state: State, drawn: Drawn) -> Array:
    """Choose an ε-greedy action. Only a user's network has ties, or masks an action."""
    q = structure.network.values(state.model.params, state.position.obs[None])[0]
    epsilon = experience.epsilon(hypers, state)
    if isinstance(structure.network, networks.Own):
        return fair_epsilon_greedy(q, epsilon, coin=drawn.coin, bits=drawn.action_bits)
    return operators.epsilon_greedy(
        q, epsilon, coin=drawn.coin, random_action=drawn.random_action
    )


def _learn(
    structure: Structure, hypers: Hypers, state: State, drawn: Drawn, active: Array
) -> tuple[State, tuple[Array, ...]]:
    """Also returns `q_min`, `q_max`, `mean_q` and `td_error`."""
    size, tree = structure.room.slots, state.priorities
    newest = leaf_of(hypers, drawn.t)
    if tree is not None:
        tree = priorities.insert(tree, size, newest, real=active)

    def update(model: Model) -> tuple[Model, tuple[Array, ...], tuple[Array, ...]]:
        slots, weights = drawn.slots, None
        if tree is not None:
            leaves = priorities.sample(tree, size, drawn.slots)
            before = priorities.at(tree, leaves)
            weights = priorities.weights(before, hypers.priority_beta)
            age = newest - leaves + jnp.where(leaves > newest, hypers.capacity, 0)
            # Only a finished run, whose update is discarded, can look back too far.
            slots = replay.slot_of(size, drawn.t, jnp.minimum(age, size - 1))
        batch = replay.read(state.memory, slots, structure.env)
        grads, fit = learning.gradient(structure, hypers, model, batch, weights)
        return (
            learning.descend(structure, hypers, model, grads, drawn.update),
            extremes_and_means(fit.q, jnp.abs(fit.td_error)),
            ()
            if tree is None
            else (leaves, priorities.of_errors(fit.td_error, hypers.priority_alpha)),
        )

    def wait(model: Model) -> tuple[Model, tuple[Array, ...], tuple[Array, ...]]:
        nothing = tuple(map(jnp.float32, (jnp.inf, -jnp.inf, 0, 0)))
        return model, nothing, () if tree is None else (tree.leaves, tree.values)

    # The tree is written outside: under `vmap`, a `cond` would select between two.
    due = active & (drawn.update >= 0)
    model, statistics, revision = lax.cond(due, update, wait, state.model)
    if tree is not None:
        tree = priorities.revised(tree, *revision)
    return state._replace(model=model, priorities=tree), statistics
