"""Turning the settings of DQN runs into their structure and their hypers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners import episodic, recording, value_range
from jaxrl_div.learners.deep import checks, plugin_checks, probes, value_error
from jaxrl_div.learners.deep.bound_plugin import BoundPlugin, bind, traced_arguments
from jaxrl_div.learners.deep.fast.networks import tune
from jaxrl_div.learners.deep.networks import (
    KERNEL_SIZE,
    CustomNetwork,
    Network,
    QNetwork,
)
from jaxrl_div.learners.deep.optimizer import Optimizer, OptimizerHypers
from jaxrl_div.learners.deep.replay import ReplayHypers
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.dqn.structure import (
    BufferSizes,
    FeatureFlags,
    Hypers,
    MeasurementHypers,
    Structure,
    TargetHypers,
    UpdateHypers,
)
from jaxrl_div.learners.finite import tabular
from jaxrl_div.learners.protocol import MONITOR_STEPS, stack_hypers
from jaxrl_div.operators.losses import LOSSES
from jaxrl_div.problems import environment
from jaxrl_div.problems.environment import Environment
from jaxrl_div.problems.finite_mdp_env import FiniteMDPEnv
from jaxrl_div.problems.plugin import Plugin, PluginRef

LONGEST_BLOCK = recording.CARRY_STEPS  # steps in one compiled call
NEVER = np.iinfo(np.int32).max  # a step that no run reaches


def group_key(settings: DQNSettings) -> Structure:
    """Return a run's structure without its array sizes, which its group decides."""
    env, _ = _environment(settings)
    return Structure(
        env=env,
        network=_network(settings, env),
        optimizer=_optimizer(settings),
        custom_loss=_bind_if_plugin(settings.loss, settings.loss_params),
        custom_bootstrap=_bind_if_plugin(settings.bootstrap, settings.bootstrap_params),
        batch_size=settings.batch_size,
        flags=FeatureFlags(
            double=settings.bootstrap in ("double", "inverse-double"),
            multistep=settings.n_step > 1,
            prioritised=settings.is_prioritised,
            polyak=settings.has_target_network and settings.target_tau < 1,
        ),
        probes=_probes(settings),
    )


def configure(
    runs: Sequence[DQNSettings], *, full_buffer: bool = False
) -> tuple[Structure, Hypers]:
    """Return the structure and the stacked hypers of runs that have one `group_key`.

    Each array is as long as the run that needs most of it requires. With `full_buffer`,
    a run that has replay off still keeps `capacity` transitions.
    """
    structure = group_key(runs[0])
    if runs[0].has_true_values:
        tabular.check_true_values_fit(runs[0].mdp, runs)
    sizes = [_sizes(settings, structure, full_buffer) for settings in runs]
    largest = BufferSizes(*map(max, zip(*sizes, strict=True)))
    hypers = stack_hypers((_hypers(run, structure) for run in runs), np.float32)
    first = jax.tree.map(lambda leaf: leaf[0], hypers)
    fingerprints, classes = plugin_checks.run_trials(_trials(structure, first))
    structure = replace(
        structure, sizes=largest, fingerprints=fingerprints, for_workers=classes
    )
    return structure, hypers


def _environment(settings: DQNSettings) -> tuple[Environment | FiniteMDPEnv, Any]:
    """Return the environment, and those of its parameters that are traced."""
    if (env := settings.env) is not None:
        source = env.ref if isinstance(env, Plugin) else env
        return environment.make(source, settings.env_params)
    matrix = None if settings.features == "tabular" else settings.matrix()
    return FiniteMDPEnv(settings.mdp, matrix, settings.episode_limit), {}


def _network(settings: DQNSettings, env: Environment | FiniteMDPEnv) -> Network:
    if isinstance(settings.network, Plugin):
        plugin = bind(settings.network.ref, settings.network_params, trace=False)
        return CustomNetwork(env.obs_shape, env.num_actions, plugin)
    channels = tuple(settings.channels) if settings.network == "conv" else ()
    side = 1 + len(channels) * (KERNEL_SIZE - 1)
    if channels and (len(env.obs_shape) not in (2, 3) or min(env.obs_shape[:2]) < side):
        raise StudyError(
            f'network = "conv" with channels = {list(channels)} needs images of shape '
            f"[height, width, channels], at least {side} × {side}. These observations "
            f"have shape {list(env.obs_shape)}."
        )
    plain = QNetwork(
        obs_shape=env.obs_shape if channels else (env.obs_size,),
        num_actions=env.num_actions,
        channels=channels,
        hidden=tuple(settings.hidden),
        layer_norm=settings.layer_norm and bool(channels or settings.hidden),
        dueling=settings.dueling,
    )
    return tune(plain)


def _optimizer(settings: DQNSettings) -> Optimizer:
    if isinstance(choice := settings.optimizer, Plugin):
        ref = choice.ref
    else:
        ref = PluginRef(choice, "optax", choice, token=choice)
    return Optimizer(
        bind(ref, settings.optimizer_params),
        clips=settings.max_grad_norm > 0,
        decays=settings.weight_decay > 0,
    )


def _bind_if_plugin(choice: Any, arguments: dict[str, Any]) -> BoundPlugin | None:
    return bind(choice.ref, arguments) if isinstance(choice, Plugin) else None


def _probes(settings: DQNSettings) -> probes.Probes | None:
    names = tuple(
        name
        for name in settings.diagnostics
        if name != "true_error" or settings.has_true_values
    )
    if not names:
        return None
    return probes.Probes(names, settings.diagnostic_interval, settings.eval_episodes)


def _sizes(
    settings: DQNSettings, structure: Structure, full_buffer: bool
) -> BufferSizes:
    most_steps = settings.most_steps(structure.env.max_episode_steps)
    capacity = settings.capacity if settings.replay or full_buffer else 0
    # Checks and probes read the buffer a little after a run's end. The run writes on
    # until then, so it needs spare rows.
    sampled, spare = checks.SAMPLE_SIZE, MONITOR_STEPS
    if structure.probes:
        sampled = max(sampled, 0 if settings.replay else structure.probes.interval)
        spare = LONGEST_BLOCK
    used = max(settings.batch_size, min(max(capacity, sampled), most_steps))
    return BufferSizes(
        replay=used + spare,
        n_step=settings.n_step,
        points=recording.points_needed(settings.budget, settings.curve_points),
        window=settings.window,
    )


def _hypers(settings: Any, structure: Structure) -> Hypers:
    """Return one run's hypers as Python numbers, which `stack_hypers` makes arrays."""
    never: Any = NEVER
    loss_index: Any = 0 if structure.custom_loss else list(LOSSES).index(settings.loss)
    return Hypers(
        gamma=settings.gamma,
        learning_rate=settings.learning_rate,
        episodic=episodic.episodic_hypers(
            settings,
            _environment(settings)[1],
            observes_clock=structure.env.observes_clock,
        ),
        replay=ReplayHypers(
            enabled=settings.replay,
            capacity=settings.capacity,
            n_step=settings.n_step,
            priority_alpha=settings.priority_alpha,
            priority_beta=settings.priority_beta,
        ),
        update=UpdateHypers(
            first_step=settings.first_update,
            every=settings.update_every,
            loss_index=loss_index,
            loss_arguments=_arguments(structure.custom_loss, settings.loss_params),
        ),
        target=TargetHypers(
            clip_rewards=settings.clip_rewards,
            inverse_double=settings.bootstrap == "inverse-double",
            bootstrap_arguments=_arguments(
                structure.custom_bootstrap, settings.bootstrap_params
            ),
            has_network=settings.has_target_network,
            period=settings.target_period,
            tau=settings.target_tau,
        ),
        optimizer=OptimizerHypers(
            arguments=traced_arguments(settings.optimizer_params),
            weight_decay=settings.weight_decay,
            max_grad_norm=settings.max_grad_norm,
        ),
        measurement=_measurement_hypers(settings, structure),
        stop=never,
    )


def _arguments(plugin: BoundPlugin | None, given: dict[str, Any]) -> dict[str, float]:
    return traced_arguments(given) if plugin else {}


def _measurement_hypers(settings: Any, structure: Structure) -> MeasurementHypers:
    gamma, clipped = settings.gamma, settings.clip_rewards
    known = value_range.range_hypers(
        settings, structure.env.max_episode_steps, clipped=clipped
    )
    min_q_star: Any = -np.inf
    if settings.problem is not None and gamma < 1:  # At γ = 1, Q* may not exist.
        min_q_star = value_error.min_q_star(settings.mdp, gamma, clipped)
    q_star: Any = None
    if settings.has_true_values:
        q_star = value_error.q_star(settings.mdp, gamma, clipped)
    return MeasurementHypers(
        checks=checks.CheckHypers(known, min_q_star),
        horizon=_round_down_to_float32(known.horizon),
        percentile=settings.percentile,
        q_star=q_star,
    )


def _round_down_to_float32(exact: float) -> Any:
    nearest = np.float32(exact)
    return nearest if float(nearest) <= exact else np.nextafter(nearest, np.float32(0))


def _trials(structure: Structure, hypers: Hypers) -> Iterator[plugin_checks.Trial]:
    """Yield a trial of each plug-in in the structure, with the hypers of one run."""
    env, network = structure.env, structure.network
    if isinstance(env, Environment) and isinstance(env.id, PluginRef):
        yield plugin_checks.environment_trial(env, hypers.episodic.env_params)
    if isinstance(network, CustomNetwork):
        yield plugin_checks.network_trial(network)
    if structure.custom_loss:
        yield plugin_checks.loss_trial(
            structure.custom_loss, hypers.update.loss_arguments
        )
    if structure.custom_bootstrap:
        yield plugin_checks.bootstrap_trial(
            structure.custom_bootstrap,
            hypers.target.bootstrap_arguments,
            env.num_actions,
        )
    # A built-in optimiser needs a trial only if the user has given it arguments.
    factory = structure.optimizer.factory
    if not factory.ref.is_built_in or factory != bind(factory.ref, {}):
        yield plugin_checks.optimizer_trial(
            factory, hypers.optimizer.arguments, hypers.learning_rate, network
        )
