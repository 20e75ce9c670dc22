"""Settings, split into a structure that is compiled and numbers that are traced."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax import Array

from jaxrl_div.errors import StudyError
from jaxrl_div.learners import recording, value_range
from jaxrl_div.learners.episodic import EpisodicHypers, episodic_hypers
from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.linear.settings import (
    ACTION_VALUES,
    EPSILON_GREEDY,
    GREEDY,
    LinearSettings,
)
from jaxrl_div.learners.linear.tasks import EnvTask, FiniteTask
from jaxrl_div.learners.protocol import stack_hypers
from jaxrl_div.problems import encoders, features, policies


@dataclass(frozen=True)
class Structure:
    world: FiniteTask | EnvTask
    algorithm: str
    expected: bool
    follows_behaviour: bool  # else states come from a fixed distribution
    target_network: bool
    behaviour_rows: int  # of its table of probabilities; 0 if it is ε-greedy
    target_rows: int | None  # likewise 0 if it is greedy, and None on-policy
    start_shape: tuple[int, ...]
    points: int = 0  # of each curve
    window: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        """Of the weights."""
        return _shape(self.world, self.algorithm)


class Policy(NamedTuple):
    chances: Array  # [rows, A]
    cumulative: Array


class Hypers(NamedTuple):
    episodic: EpisodicHypers
    gamma: Array
    learning_rate: Array
    correction_rate: Array
    averaging: Array
    target_period: Array
    behaviour: Policy
    target: Policy
    start: tabular.WeightRange
    known: value_range.RangeHypers
    true_values: Array  # [S], and empty in an environment


def group_key(settings: LinearSettings) -> Structure:
    world = _observed(settings) if settings.env else _finite(settings)
    behaviour, target = _policies(settings, world)
    return Structure(
        world,
        settings.algorithm,
        settings.expected,
        follows_behaviour=settings.sampling == "behaviour",
        target_network=settings.has_target_network,
        behaviour_rows=len(behaviour),
        target_rows=None if settings.target is None else len(target),
        start_shape=settings.start(_shape(world, settings.algorithm)).shape,
    )


def configure(runs: Sequence[LinearSettings]) -> tuple[Structure, Hypers]:
    structure = group_key(runs[0])
    if isinstance(structure.world, FiniteTask):
        tabular.check_room(structure.world.mdp, runs)
    hypers = stack_hypers(
        (_hypers(settings, structure) for settings in runs), np.float64
    )
    points = max(recording.points_needed(s.budget, s.curve_points) for s in runs)
    return replace(structure, points=points, window=max(s.window for s in runs)), hypers


def _shape(world: FiniteTask | EnvTask, algorithm: str) -> tuple[int, int]:
    return world.num_features, world.num_actions if algorithm in ACTION_VALUES else 1


def _finite(settings: LinearSettings) -> FiniteTask:
    mdp, matrix = settings.mdp, settings.matrix()
    if settings.sampling == "behaviour":
        return FiniteTask(mdp, matrix, mdp.start.tobytes(), settings.episode_limit)
    # Independent samples are episodes of one step.
    return FiniteTask(
        mdp, matrix, policies.sampling(mdp, settings.sampling).tobytes(), 1
    )


@jax.enable_x64(False)  # parts of gymnax fail if loaded or traced with it on
def _observed(settings: LinearSettings) -> EnvTask:
    from jaxrl_div.problems import environment

    env, traced = environment.make(str(settings.env), settings.env_params)
    box, family = environment.box(env, traced), settings.features
    if box is None and family in ("tabular", "raw"):
        return EnvTask(env, encoders.Raw(env.obs_size))
    if box is None or family == "tabular":
        choices = "'tiles' or 'rbf'" if box else "'tabular'"
        raise StudyError(
            f"features = {family!r} does not suit the observations of {env.id}. "
            f"Choose {choices}."
        )

    needs_nonnegative = family == "raw" and bool(
        settings.averaging or settings.normalise
    )
    if needs_nonnegative and box[0].min() < 0:
        raise StudyError(
            f"{'averaging' if settings.averaging else 'normalising'} needs features "
            f"that are not negative, and number {box[0].argmin()} of {env.id}'s "
            "observation can be."
        )
    if family in ("raw", "rbf") and settings.averaging and settings.normalise is None:
        raise features.may_expand(f"{family} ones need not")
    encoder = encoders.make(family, settings.feature_params, *box)
    if settings.normalise:
        encoder = encoders.normalised(encoder)
    return EnvTask(env, encoder, needs_nonnegative)


def _policies(
    settings: LinearSettings, world: FiniteTask | EnvTask
) -> tuple[np.ndarray, np.ndarray]:
    """The behaviour's and the target's tables. One that is not fixed has no rows."""
    behaviour = _table("behaviour_policy", settings.behaviour, world)
    target = _table("target_policy", settings.target, world)
    if len(behaviour) and settings.target is not None:
        policies.check_coverage(behaviour, target if len(target) else behaviour + 1)
    return behaviour, target


def _table(name: str, given: Any, world: FiniteTask | EnvTask) -> np.ndarray:
    if given in (None, GREEDY, EPSILON_GREEDY):
        return np.zeros((0, world.num_actions))
    states = world.mdp.num_states if isinstance(world, FiniteTask) else None
    return policies.table(name, given, states, world.num_actions)


def _hypers(settings: LinearSettings, structure: Structure) -> Hypers:
    world = structure.world
    settings.most_steps(world.limit)
    env_params, truth = {}, np.zeros(0)
    if isinstance(world, FiniteTask):
        policy = _table("the policy", settings.evaluated, world).tobytes() or None
        truth = tabular.true_values(world.mdp, settings.gamma, policy)
    else:
        from jaxrl_div.problems import environment

        traced = environment.make(world.env.id, settings.env_params)[1]
        env_params = {name: np.float32(value) for name, value in traced.items()}

    behaviour, target = (
        Policy._make([p, p.cumsum(1)]) for p in _policies(settings, world)
    )
    episodic = episodic_hypers(
        settings, env_params, observes_clock=world.observes_clock
    )
    if not settings.follows_episodes:
        episodic = episodic._replace(limit_is_terminal=cast(Any, False))
    values: dict[str, Any] = dict(settings) | {
        "known": value_range.range_hypers(settings, world.limit, clipped=False),
        "episodic": episodic,
        "averaging": settings.averaging,
        "behaviour": behaviour,
        "target": target,
        "start": tabular.WeightRange(*settings.start(structure.shape)),
        "true_values": truth,
    }
    return Hypers(*(values[name] for name in Hypers._fields))
