"""Turn the settings of linear runs into their structure and their hypers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import jax
import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners import recording, value_range
from jaxrl_div.learners.episodic import episodic_hypers
from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.linear.policies import Policy
from jaxrl_div.learners.linear.settings import EPSILON_GREEDY, GREEDY, LinearSettings
from jaxrl_div.learners.linear.structure import Hypers, Structure
from jaxrl_div.learners.linear.tasks import EnvTask, FiniteTask
from jaxrl_div.learners.protocol import stack_hypers
from jaxrl_div.problems import encoders, features, policies


def group_key(settings: LinearSettings) -> Structure:
    """Return a run's structure, without the sizes that depend on its whole group."""
    task = _env_task(settings) if settings.env else _finite_task(settings)
    behaviour, target = _policy_tables(settings, task)
    algorithm = settings.definition
    shape = task.num_features, algorithm.num_columns(task.num_actions)
    return Structure(
        task=task,
        algorithm=settings.algorithm,
        action_values=algorithm.action_values,
        plans_next_action=algorithm.plans_next_action,
        weights_shape=shape,
        expected=settings.expected,
        follows_behaviour=settings.sampling == "behaviour",
        target_network=settings.has_target_network,
        behaviour_rows=len(behaviour),
        target_rows=None if settings.target is None else len(target),
        init_shape=settings.init_bounds(shape).shape,
    )


def configure(runs: Sequence[LinearSettings]) -> tuple[Structure, Hypers]:
    """Return the structure and the stacked hypers of runs with one `group_key`."""
    structure = group_key(runs[0])
    if isinstance(structure.task, FiniteTask):
        tabular.check_true_values_fit(structure.task.mdp, runs)
    hypers = stack_hypers((_hypers(run, structure) for run in runs), np.float64)
    points = max(recording.points_needed(run.budget, run.curve_points) for run in runs)
    window = max(run.window for run in runs)
    return replace(structure, points=points, window=window), hypers


def _finite_task(settings: LinearSettings) -> FiniteTask:
    mdp, matrix = settings.mdp, settings.matrix()
    if settings.sampling == "behaviour":
        return FiniteTask(mdp, matrix, mdp.start.tobytes(), settings.episode_limit)
    # Independent samples are episodes of one step.
    start = policies.state_distribution(mdp, settings.sampling)
    return FiniteTask(mdp, matrix, start.tobytes(), limit=1)


@jax.enable_x64(False)  # Parts of gymnax fail if they are loaded or traced in float64.
def _env_task(settings: LinearSettings) -> EnvTask:
    from jaxrl_div.problems import environment

    env, traced = environment.make(str(settings.env), settings.env_params)
    box, family = environment.observation_bounds(env, traced), settings.features
    if box is None and family in ("tabular", "raw"):
        return EnvTask(env, encoders.Raw(env.obs_size))
    if box is None or family == "tabular":
        choices = "'tiles' or 'rbf'" if box else "'tabular'"
        raise StudyError(
            f"features = {family!r} does not suit the observations of {env.id}. "
            f"Choose {choices}."
        )

    low, high = box
    needs_nonnegative = family == "raw" and bool(
        settings.averaging or settings.normalise
    )
    if needs_nonnegative and low.min() < 0:
        raise StudyError(
            f"{'averaging' if settings.averaging else 'normalising'} needs features "
            f"that are not negative, but entry {low.argmin()} of {env.id}'s "
            "observation can be negative."
        )
    if family in ("raw", "rbf") and settings.averaging and settings.normalise is None:
        raise features.feature_sum_error(f"{family} ones need not")
    encoder = encoders.make(family, settings.feature_params, low, high)
    if settings.normalise:
        encoder = encoders.normalised(encoder)
    return EnvTask(env, encoder, needs_nonnegative)


def _policy_tables(
    settings: LinearSettings, task: FiniteTask | EnvTask
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities of the behaviour policy and of the target policy."""
    behaviour = _policy_table("behaviour_policy", settings.behaviour, task)
    target = _policy_table("target_policy", settings.target, task)
    if len(behaviour) and settings.target is not None:
        # A greedy target policy may come to take any action.
        possible = target if len(target) else np.ones_like(behaviour)
        policies.check_coverage(behaviour, possible)
    return behaviour, target


def _policy_table(name: str, policy: Any, task: FiniteTask | EnvTask) -> np.ndarray:
    """Return a policy's probabilities [rows, A]. Only a fixed policy has any rows."""
    if policy in (None, GREEDY, EPSILON_GREEDY):
        return np.zeros((0, task.num_actions))
    num_states = task.mdp.num_states if isinstance(task, FiniteTask) else None
    return policies.action_probs(name, policy, num_states, task.num_actions)


def _hypers(settings: LinearSettings, structure: Structure) -> Hypers:
    task = structure.task
    settings.most_steps(
        task.limit
    )  # It refuses a budget that the counters overflow on.
    env_params, true_values = {}, np.zeros(0)
    if isinstance(task, FiniteTask):
        policy = _policy_table("the policy", settings.evaluated_policy, task)
        true_values = tabular.true_values(
            task.mdp, settings.gamma, policy.tobytes() or None
        )
    else:
        from jaxrl_div.problems import environment

        _, traced = environment.make(task.env.id, settings.env_params)
        env_params = {name: np.float32(value) for name, value in traced.items()}

    behaviour, target = (
        Policy._make([probs, probs.cumsum(1)])
        for probs in _policy_tables(settings, task)
    )
    episodic = episodic_hypers(settings, env_params, observes_clock=task.observes_clock)
    if not settings.follows_episodes:
        episodic = episodic._replace(limit_is_terminal=cast(Any, False))
    values: dict[str, Any] = dict(settings) | {
        "episodic": episodic,
        "averaging": settings.averaging,
        "behaviour_policy": behaviour,
        "target_policy": target,
        "value_range": value_range.range_hypers(settings, task.limit, clipped=False),
        "init_range": tabular.WeightRange(
            *settings.init_bounds(structure.weights_shape)
        ),
        "true_values": true_values,
    }
    return Hypers(*(values[name] for name in Hypers._fields))
