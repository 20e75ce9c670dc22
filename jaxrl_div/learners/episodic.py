"""The book-keeping that every learner from experience does in the same way.

That is the budget, the schedule of ε, the discount at an episode's end, the return so
far, and the start of the next episode.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_div import operators
from jaxrl_div.learners.guard import Guard
from jaxrl_div.learners.protocol import Status
from jaxrl_div.learners.settings.episodic import EpisodicSettings
from jaxrl_div.problems.stepping import TimeStep


class EpisodicHypers(NamedTuple):
    """The traced settings of a run's episodes. Every array has shape []."""

    env_params: dict[str, Any]  # the environment's real-valued overrides
    budget: Array  # the length of the run
    in_episodes: Array  # whether `budget` and `epsilon_decay` count episodes or steps
    limit_is_terminal: Array  # whether the time limit counts as a termination
    epsilon_start: Array
    epsilon_end: Array
    epsilon_decay: Array
    window: Array  # the number of last episodes that the final results cover
    curve_points: Array  # the most points that a learning curve has


class Returns(NamedTuple):
    """The returns of the current episode so far, from unclipped rewards."""

    total: Array  # []
    discounted: Array  # []
    discount: Array  # [], γᵗ, by which the next reward is multiplied
    rounding: Array | None  # [], the error that float32 sums have added to `total`

    @classmethod
    def init(cls, dtype: Any) -> "Returns":
        """Return the returns at the start of an episode."""
        zero = jnp.zeros((), dtype)
        rounding = zero if zero.dtype == jnp.float32 else None
        return cls(zero, zero, jnp.ones((), dtype), rounding)

    def add(self, reward: Array, gamma: Array) -> "Returns":
        """Add a reward. Kahan's summation keeps a long episode's total right."""
        total, rounding = self.total + reward, None
        discounted = self.discounted + self.discount * reward
        if self.rounding is not None:
            total = self.total + (added := reward - self.rounding)
            rounding = total - self.total - added
            discounted = jnp.where(gamma == 1, total, discounted)
        return Returns(total, discounted, self.discount * gamma, rounding)


class ActorState(NamedTuple):
    """Where a run stands in its environment, and how much experience it has had."""

    env_state: Any
    returns: Returns
    steps: Array  # []
    episodes: Array  # [], the number that have finished
    guard: Guard | None  # None unless the run has code or parameters of the user's


class Diagnostics(NamedTuple):
    """What one step did. Every field has shape []."""

    active: Array  # false once the run has ended: the other fields then mean nothing
    step: Array  # counted from 0
    episode: Array  # counted from 0
    episode_over: Array  # whether the step ended an episode, at its time limit or not
    episode_return: Array  # so far
    discounted_return: Array  # so far
    reward: Array  # as the learner saw it, so clipped if rewards are
    q_min: Any = None  # the least value that the step trained on; +inf with no update
    q_max: Any = None  # the greatest; −inf with no update
    # A learner that trains on batches adds these two, which are 0 with no update.
    mean_q: Any = None
    td_error: Any = None  # the mean |δ|, which is not finite if the weights are not
    terminal: Any = None  # whether the step's target does not bootstrap


def episodic_hypers(
    settings: EpisodicSettings, env_params: dict[str, Any], *, observes_clock: bool
) -> EpisodicHypers:
    """Return one run's hypers.

    Args:
        settings: The run's settings.
        env_params: The overrides of the environment that are traced.
        observes_clock: Whether the agent sees the time. The time limit is then part of
            the task, and by default a termination.
    """
    limit_is_terminal = settings.time_limit == "terminal"
    if settings.time_limit == "auto":
        limit_is_terminal = observes_clock
    values: dict[str, Any] = dict(settings) | {
        "env_params": env_params,
        "budget": settings.budget,
        "in_episodes": settings.episodes is not None,
        "limit_is_terminal": limit_is_terminal,
    }
    return EpisodicHypers(*(values[name] for name in EpisodicHypers._fields))


def init_actor(env_state: Any, dtype: Any, *, guarded: bool) -> ActorState:
    """Return the actor at the start of its first episode. Returns have this `dtype`."""
    return ActorState(
        env_state=env_state,
        returns=Returns.init(dtype),
        steps=jnp.int32(0),
        episodes=jnp.int32(0),
        guard=Guard.init() if guarded else None,
    )


def advance_actor(
    hypers: EpisodicHypers,
    actor: ActorState,
    timestep: TimeStep,
    *,
    gamma: Array,
    t: Array,
    active: Array,
    restart: Any,
    episode_limit: int,
    needs_whole_episodes: bool = False,
) -> tuple[ActorState, Diagnostics]:
    """Count one step of the environment, and start a new episode if it ended one.

    Args:
        hypers: The run's hypers.
        actor: The actor before the step.
        timestep: What the environment's step returned.
        gamma: The discount, shape [].
        t: The step's number, counted from 0.
        active: Whether the run is still going. If not, its counters stand still.
        restart: The first state of the next episode, unless the environment has reset
            itself.
        episode_limit: The environment's time limit.
        needs_whole_episodes: Whether the learner cannot work unless episodes end.

    Returns:
        The actor after the step, and the step's diagnostics. The learner fills in those
        about its values.
    """
    done = timestep.terminated | timestep.truncated
    returns = actor.returns.add(timestep.reward, gamma)
    diagnostics = Diagnostics(
        active=active,
        step=t,
        episode=actor.episodes,
        episode_over=done,
        episode_return=returns.total,
        discounted_return=returns.discounted,
        reward=timestep.reward,
        terminal=is_terminal(hypers, timestep),
    )
    env_state, returns = jax.tree.map(
        partial(jnp.where, done),
        (timestep.restart or restart, Returns.init(returns.total.dtype)),
        (timestep.env_state, returns),
    )
    guard = actor.guard
    if guard is not None and timestep.fault is not None:
        guard = guard.after_step(
            timestep.fault,
            step=t + 1,
            active=active,
            done=done,
            limit_is_terminal=hypers.limit_is_terminal,
            episode_limit=episode_limit,
            must_end=hypers.in_episodes | needs_whole_episodes,
        )
    steps, episodes = actor.steps + active, actor.episodes + (active & done)
    return ActorState(env_state, returns, steps, episodes, guard), diagnostics


def budget_used(hypers: EpisodicHypers, actor: ActorState) -> Array:
    """Return how much of its budget the run has used, in steps or in episodes."""
    return jnp.where(hypers.in_episodes, actor.episodes, actor.steps)


def epsilon(hypers: EpisodicHypers, actor: ActorState) -> Array:
    """Return the probability of a random action, which falls linearly."""
    return operators.linear_decay(
        budget_used(hypers, actor),
        start=hypers.epsilon_start,
        end=hypers.epsilon_end,
        duration=hypers.epsilon_decay,
    )


def is_terminal(hypers: EpisodicHypers, timestep: TimeStep) -> Array:
    """Return whether a step is a termination. A time limit is one only on request."""
    return timestep.terminated | (timestep.truncated & hypers.limit_is_terminal)


def discount(hypers: EpisodicHypers, timestep: TimeStep, gamma: Array) -> Array:
    """Return the discount of the next state's value: γ, or 0 at a termination."""
    return jnp.where(is_terminal(hypers, timestep), 0, gamma)


def status(
    hypers: EpisodicHypers, actor: ActorState, *, nonfinite: Array, updates: Array
) -> Status:
    """Return the run's status. It ends at its budget, at a fault, or if `nonfinite`."""
    used = budget_used(hypers, actor)
    done = (used >= hypers.budget) | nonfinite
    fault = None if actor.guard is None else actor.guard.fault
    if fault is not None:
        done |= fault.kind > 0
    return Status(done, jnp.where(done, 1, used / hypers.budget), updates, fault)
