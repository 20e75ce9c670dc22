"""One run of DQN (Mnih et al., 2015), as pure functions.

`step` reads from top to bottom: act, store, sample, loss, optimise, sync. The functions
that it calls follow it in the same order. The run's first state, its random numbers and
its status come last.

Every function takes the run's settings in two parts. `structure` holds what is compiled
in, such as the environment and the network. `hypers` holds the traced numbers.

Shapes: B transitions in a batch, D numbers in an observation, and A actions.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxrl_div import operators
from jaxrl_div._xla import (
    barrier,
    extremes_and_means,
    materialize,
    randint_from_bits,
    uniform_from_bits,
)
from jaxrl_div.arithmetic import ceil_div
from jaxrl_div.learners import episodic
from jaxrl_div.learners.deep import checks
from jaxrl_div.learners.deep.networks import CustomNetwork, Params
from jaxrl_div.learners.deep.optimizer import OptimizerState
from jaxrl_div.learners.deep.replay import Batch, NewPriorities, ReplayState
from jaxrl_div.learners.deep.transition import Transition
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.episodic import ActorState, Diagnostics
from jaxrl_div.learners.exploration import fair_epsilon_greedy
from jaxrl_div.learners.protocol import PRNG_IMPL, Status
from jaxrl_div.operators.losses import LOSSES
from jaxrl_div.problems.environment import EnvState


class TrainState(NamedTuple):
    """The online network, the target network and the optimiser's state."""

    params: Params
    target_params: Params
    opt_state: OptimizerState


class State(NamedTuple):
    """Everything that one run carries from a step to the next."""

    model: TrainState
    replay_buffer: ReplayState
    actor: ActorState  # the environment's state, the returns so far, and counters
    nonfinite: Array  # [], whether a TD error has been NaN or infinite
    key: Array  # [2], the words of a key that each step's number is folded into
    checks: checks.Checks  # the tests of divergence so far

    @property
    def steps(self) -> Array:
        """The number of steps that the run has taken."""
        return self.actor.steps

    @property
    def episodes(self) -> Array:
        """The number of episodes that the run has finished."""
        return self.actor.episodes


class StepNoise(NamedTuple):
    """A step's number, and all its random numbers, which are drawn ahead in bulk."""

    t: Array  # [], counted from 0
    update: Array  # [], the number of this step's update, or −1 if it makes none
    coin: Array  # [], uniform on [0, 1): the step explores if it is below ε
    random_action: Array  # []
    action_bits: Array  # [], the random word that `random_action` was made from
    dynamics_key: Array  # for the environment's step
    restart: EnvState  # the next episode's first state, in case this step ends one
    replay: Array  # chooses the batch: see `ReplayBuffer.draw`


class LossAux(NamedTuple):
    """A batch as the network saw it before the update. Both fields have shape [B]."""

    q: Array  # Q(s, a)
    td_error: Array  # δ = target − Q(s, a)


class BatchStatistics(NamedTuple):
    """What a step reports about its batch. Every field has shape []."""

    q_min: Array
    q_max: Array
    mean_q: Array
    td_error: Array  # the mean of |δ|


Update = tuple[TrainState, NewPriorities | None, BatchStatistics]


def step(
    structure: Structure, hypers: Hypers, state: State, noise: StepNoise
) -> tuple[State, Diagnostics]:
    """Take one step in the environment, and learn from one batch if an update is due.

    This is still called after a run has ended, when `active` is false. The networks,
    priorities and counters then stay as they are. The environment and the buffer keep
    changing, but no result depends on them. To freeze them under `vmap` would cost a
    copy of the buffer in every step.
    """
    env, buffer, t = structure.env, structure.replay_buffer, noise.t
    active, env_state = ~status(structure, hypers, state).done, state.actor.env_state

    # Act. `barrier` changes no value: it only stops a GPU from repeating the step.
    action = act(structure, hypers, state, noise)
    timestep = barrier(
        env.step(hypers.episodic.env_params, noise.dynamics_key, env_state, action)
    )

    # Store. `env.pack` gives an observation in the compact form that the buffer keeps.
    transition = Transition(
        obs=env.pack(env_state),
        next_obs=env.pack(timestep.env_state),
        action=action,
        reward=clip_reward(hypers, timestep.reward),
        discount=episodic.discount(hypers.episodic, timestep, hypers.gamma),
    )
    done = timestep.terminated | timestep.truncated
    stored = buffer.add(
        hypers.replay, state.replay_buffer, t, transition, done=done, active=active
    )

    def learn(model: TrainState) -> Update:
        # Sample. The random numbers that choose the batch are in `noise.replay`.
        batch = buffer.sample(hypers.replay, stored, t, noise.replay)
        # Loss.
        grads, aux = loss_gradient(structure, hypers, model, batch)
        revised = buffer.update_priorities(hypers.replay, stored, batch, aux.td_error)
        # Optimise, with one optax update.
        params, opt_state = structure.optimizer.apply_gradients(
            hypers.optimizer,
            hypers.learning_rate,
            model.params,
            model.opt_state,
            grads,
            update=noise.update,
        )
        # Sync.
        model = TrainState(params, model.target_params, opt_state)
        model = sync_target(structure, hypers, model, noise.update)
        # One pass gives the least, greatest and mean Q, and the mean of |δ|.
        statistics = BatchStatistics(*extremes_and_means(aux.q, jnp.abs(aux.td_error)))
        return model, revised.new_priorities, statistics

    def skip(model: TrainState) -> Update:
        inf, zero = jnp.float32(jnp.inf), jnp.float32(0)
        no_batch = BatchStatistics(q_min=inf, q_max=-inf, mean_q=zero, td_error=zero)
        return model, stored.new_priorities, no_batch

    # Under `vmap`, a `cond` selects between its two outputs. So the branches return
    # only the new priorities, and not the whole buffer.
    due = active & (noise.update >= 0)
    model, new_priorities, statistics = lax.cond(due, learn, skip, state.model)

    # Count the step, and start a new episode if this one is done.
    actor, diagnostics = episodic.advance_actor(
        hypers.episodic,
        state.actor,
        timestep,
        gamma=hypers.gamma,
        t=t,
        active=active,
        restart=noise.restart,
        episode_limit=env.max_episode_steps,
    )
    state = state._replace(
        model=model,
        replay_buffer=stored._replace(new_priorities=new_priorities),
        actor=actor,
        nonfinite=state.nonfinite | ~jnp.isfinite(statistics.td_error),
    )
    return state, diagnostics._replace(reward=transition.reward, **statistics._asdict())


def act(structure: Structure, hypers: Hypers, state: State, noise: StepNoise) -> Array:
    """Choose an ε-greedy action with the online network."""
    obs = state.actor.env_state.obs
    q = structure.network.q_values(state.model.params, obs[None])[0]
    epsilon = episodic.epsilon(hypers.episodic, state.actor)
    if isinstance(structure.network, CustomNetwork):
        # The user's network may give ties, or −∞ to mask an action.
        return fair_epsilon_greedy(q, epsilon, coin=noise.coin, bits=noise.action_bits)
    return operators.epsilon_greedy(
        q, epsilon, coin=noise.coin, random_action=noise.random_action
    )


def clip_reward(hypers: Hypers, reward: Array) -> Array:
    """Return the reward that is learned from: clipped to [−1, 1] on request."""
    return jnp.where(hypers.target.clip_rewards, jnp.clip(reward, -1, 1), reward)


def loss_gradient(
    structure: Structure, hypers: Hypers, model: TrainState, batch: Batch
) -> tuple[Params, LossAux]:
    """Return the gradient of the mean TD loss, and each sample's Q and TD error.

        L(θ) = mean of w · loss(y − Q(s, a; θ))

    The targets y are constants. The weights w are prioritised replay's, or else 1.
    """
    transitions, weights = batch.transitions, batch.weights
    # `materialize` makes XLA compute the targets only once. It turns ∞ into NaN, and
    # either ends the run as non-finite.
    targets = materialize(td_targets(structure, hypers, model, transitions))

    def loss(params: Params) -> tuple[Array, LossAux]:
        q = structure.network.q_taken(params, transitions.obs, transitions.action)
        losses = td_losses(structure, hypers, targets - q)
        mean = (losses if weights is None else weights * losses).mean()
        return mean, LossAux(q, targets - q)

    return jax.grad(loss, has_aux=True)(model.params)


def td_targets(
    structure: Structure, hypers: Hypers, model: TrainState, batch: Transition
) -> Array:
    """Return the targets y = r + discount · V(s′), shape [B].

    The setting `bootstrap` chooses V(s′), from the online Q and the target network's Q̄:

        q-learning, target:  max Q̄(s′, ·)    (with no target network, Q̄ is Q)
        double:              Q̄(s′, argmax Q(s′, ·))
        inverse-double:      Q(s′, argmax Q̄(s′, ·))
    """

    def next_q(params: Params) -> Array:
        q = structure.network.q_values(params, batch.next_obs)
        if isinstance(structure.network, CustomNetwork):
            # It may mask every action of a terminal state, and 0 · −∞ is NaN.
            return jnp.where(batch.discount[:, None] == 0, 0, q)
        return q

    q_target = next_q(model.target_params)
    if structure.custom_bootstrap:
        rule = partial(structure.custom_bootstrap, hypers.target.bootstrap_arguments)
        values = jax.vmap(rule)(next_q(model.params), q_target)
        return batch.reward + batch.discount * values
    if structure.flags.double:
        q_online, inverse = next_q(model.params), hypers.target.inverse_double
        return jax.vmap(operators.double_q_target)(
            batch.reward,
            batch.discount,
            jnp.where(inverse, q_online, q_target),
            selector_t=jnp.where(inverse, q_target, q_online),
        )
    return jax.vmap(operators.q_learning_target)(batch.reward, batch.discount, q_target)


def td_losses(structure: Structure, hypers: Hypers, td_error: Array) -> Array:
    """Return the loss of each TD error, shape [B].

    All built-in losses are computed and one is selected. That costs little, and lets
    runs with different losses share a compilation.
    """
    if structure.custom_loss:
        return jax.vmap(partial(structure.custom_loss, hypers.update.loss_arguments))(
            td_error
        )
    losses = [jax.vmap(function)(td_error) for function in LOSSES.values()]
    return lax.select_n(hypers.update.loss_index, *losses)


def sync_target(
    structure: Structure, hypers: Hypers, model: TrainState, update: Array
) -> TrainState:
    """Update the target network if that is due after update number `update`.

    A target update sets θ̄ ← τ θ + (1 − τ) θ̄, which is a copy at τ = 1. To have no
    target network is the same as to copy it after every update. Updates count from 0,
    so the first target update follows the very first.
    """
    synced, target = model.params, hypers.target
    if structure.flags.polyak:
        synced = optax.incremental_update(model.params, model.target_params, target.tau)
    due = ~target.has_network | (lax.rem(update, target.period) == 0)
    target_params = jax.tree.map(partial(jnp.where, due), synced, model.target_params)
    return model._replace(target_params=target_params)


def init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    """Return the state of a run before its first step."""
    params_key, env_key, key = jax.random.split(jax.random.key(seed, impl=PRNG_IMPL), 3)
    env, network = structure.env, structure.network
    params = network.init(params_key)
    opt_state = structure.optimizer.init(hypers.optimizer, hypers.learning_rate, params)
    return State(
        model=TrainState(params, target_params=params, opt_state=opt_state),
        replay_buffer=structure.replay_buffer.init(),
        actor=episodic.init_actor(
            env.reset(hypers.episodic.env_params, env_key),
            jnp.float32,
            guarded=env.is_checked or isinstance(network, CustomNetwork),
        ),
        nonfinite=jnp.array(False),
        key=jax.random.key_data(key),
        checks=checks.init(params),
    )


def draw(structure: Structure, hypers: Hypers, state: State, t: Array) -> StepNoise:
    """Return the random numbers of step t, all from one split of one key.

    The i-th key of a split does not depend on how many follow it. So each use has a
    stream of its own, and runs with equal seeds are paired whatever their settings.
    """
    env, buffer = structure.env, structure.replay_buffer
    count = buffer.num_random_words
    keys = jax.random.split(stream(state, t), 3 + ceil_div(count, 2))
    words = jax.random.key_data(keys)  # Each key is two random words.
    (coin_bits, action_bits), replay_bits = words[2], words[3:].ravel()[:count]
    since, every = t - hypers.update.first_step, hypers.update.every
    due = (since >= 0) & (lax.rem(since, every) == 0)
    return StepNoise(
        t=t,
        update=jnp.where(due, lax.div(since, every), -1),
        coin=uniform_from_bits(coin_bits),
        random_action=randint_from_bits(env.num_actions, action_bits),
        action_bits=action_bits,
        dynamics_key=keys[0],
        restart=env.reset(hypers.episodic.env_params, keys[1]),
        replay=buffer.draw(hypers.replay, t, replay_bits),
    )


def stream(state: State, number: Array) -> Array:
    """Return the run's key with this number. Step t uses number t."""
    key = jax.random.wrap_key_data(state.key, impl=PRNG_IMPL)
    return jax.random.fold_in(key, number)


def status(structure: Structure, hypers: Hypers, state: State) -> Status:
    """Return whether the run has ended, and how many updates it has made."""
    since = jnp.maximum(state.steps - hypers.update.first_step, 0)
    found = episodic.status(
        hypers.episodic,
        state.actor,
        nonfinite=state.nonfinite,
        updates=ceil_div(since, hypers.update.every),
    )
    # Only `jd.rerun` sets a stop, to cut the run short.
    return found._replace(done=found.done | (state.steps >= hypers.stop))
