"""Settings, split into a structure that is compiled and numbers that are traced."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxrl_div.errors import StudyError
from jaxrl_div.learners import finite, records, value_range
from jaxrl_div.learners.dqn import checks, networks, truth, vetting
from jaxrl_div.learners.dqn.learning import LOSSES
from jaxrl_div.learners.dqn.plugged import Plugged, plug, reals
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.dqn.structure import Hypers, Probes, Room, Structure, Switches
from jaxrl_div.learners.protocol import MONITOR_STEPS, stacked
from jaxrl_div.problems import environment
from jaxrl_div.problems.environment import Environment
from jaxrl_div.problems.featured import Featured
from jaxrl_div.problems.plugin import Code, Plugin

LONGEST_BLOCK = records.CARRY_STEPS
NEVER = np.iinfo(np.int32).max


def group_key(settings: DQNSettings) -> Structure:
    """The structure before it is given room, which is the most that its runs need."""
    env, _ = _environment(settings)
    return Structure(
        env=env,
        network=_network(settings, env),
        optimizer=plug(_optimizer(settings.optimizer), settings.optimizer_params),
        loss=_own(settings.loss, settings.loss_params),
        bootstrap=_own(settings.bootstrap, settings.bootstrap_params),
        batch_size=settings.batch_size,
        on=Switches(
            double=settings.bootstrap in ("double", "inverse-double"),
            multistep=settings.n_step > 1,
            prioritised=settings.is_prioritised,
            polyak=settings.has_target_network and settings.target_tau < 1,
            weight_decay=settings.weight_decay > 0,
            clipping=settings.max_grad_norm > 0,
        ),
        probes=_probes(settings),
    )


def configure(
    runs: Sequence[DQNSettings], *, as_if_replay: bool = False
) -> tuple[Structure, Hypers]:
    """The structure of runs that have one `group_key`, and their stacked hypers.

    With `as_if_replay`, a run keeps its memory even if it never samples from it.
    """
    structure = group_key(runs[0])
    if runs[0].measures_truth:
        finite.check_room(runs[0].mdp, runs)
    rooms = [_room(settings, structure, as_if_replay) for settings in runs]
    hypers = stacked((_hypers(settings, structure) for settings in runs), np.float32)
    structure = replace(structure, room=Room(*map(max, zip(*rooms, strict=True))))
    first = jax.tree.map(lambda leaf: leaf[0], hypers)
    return vetting.vetted(structure, first), hypers


def _environment(settings: DQNSettings) -> tuple[Environment | Featured, Any]:
    if (env := settings.env) is not None:
        source = env.code if isinstance(env, Plugin) else env
        return environment.make(source, settings.env_params)
    matrix = None if settings.features == "tabular" else settings.matrix()
    return Featured(settings.mdp, matrix, settings.episode_limit), {}


def _network(settings: DQNSettings, env: Environment | Featured) -> networks.Network:
    if isinstance(settings.network, Plugin):
        own = plug(settings.network.code, settings.network_params, trace=False)
        return networks.Own(env.obs_shape, env.num_actions, own)
    channels = tuple(settings.channels) if settings.network == "conv" else ()
    side = 1 + len(channels) * (networks.KERNEL - 1)
    if channels and (len(env.obs_shape) not in (2, 3) or min(env.obs_shape[:2]) < side):
        raise StudyError(
            f'network = "conv" with channels = {list(channels)} needs images of shape '
            f"[height, width, channels], at least {side} × {side}. These observations "
            f"have shape {list(env.obs_shape)}."
        )
    return networks.layered(
        env.obs_shape if channels else (env.obs_size,),
        env.num_actions,
        channels,
        tuple(settings.hidden),
        settings.layer_norm and bool(channels or settings.hidden),
        settings.dueling,
    )


def _optimizer(choice: str | Plugin) -> Code:
    if isinstance(choice, Plugin):
        return choice.code
    return Code(choice, "optax", choice, token=choice)


def _own(choice: Any, params: dict[str, Any]) -> Plugged | None:
    return plug(choice.code, params) if isinstance(choice, Plugin) else None


def _probes(settings: DQNSettings) -> Probes | None:
    names = [
        name
        for name in settings.diagnostics
        if name != "true_error" or settings.measures_truth
    ]
    if not names:
        return None
    return Probes(tuple(names), settings.diagnostic_interval, settings.eval_episodes)


def _room(settings: DQNSettings, structure: Structure, as_if_replay: bool) -> Room:
    most_steps = settings.most_steps(structure.env.max_episode_steps)
    capacity = settings.capacity if settings.replay or as_if_replay else 0
    # Checks and probes read the buffer soon after a run's end, while it writes on.
    reach, spare = checks.SAMPLE, MONITOR_STEPS
    if structure.probes:
        reach = max(reach, 0 if settings.replay else structure.probes.interval)
        spare = LONGEST_BLOCK
    slots = max(settings.batch_size, min(max(capacity, reach), most_steps)) + spare
    return Room(
        slots=slots,
        points=records.points_needed(settings.budget, settings.curve_points),
        window=settings.window,
        pending=settings.n_step,
    )


def _hypers(settings: DQNSettings, structure: Structure) -> Hypers:
    env = structure.env
    values: dict[str, Any] = settings.traced(observes_clock=env.observes_clock) | {
        "known": value_range.known(
            settings, env.max_episode_steps, clipped=settings.clip_rewards
        ),
        "env_params": _environment(settings)[1],
        "optimizer_params": reals(settings.optimizer_params),
        "loss_params": reals(settings.loss_params) if structure.loss else {},
        "bootstrap_params": reals(settings.bootstrap_params)
        if structure.bootstrap
        else {},
        "stop": NEVER,
        "q_star": truth.q_star(settings.mdp, settings.gamma, settings.clip_rewards)
        if settings.measures_truth
        else None,
        "least_optimal": _least_optimal(settings),
        "horizon": _horizon(settings.gamma),
        "first_update": settings.first_update,
        "inverse": settings.bootstrap == "inverse-double",
        "target_network": settings.has_target_network,
        "loss": 0 if structure.loss else list(LOSSES).index(settings.loss),
    }
    return Hypers(*(values[name] for name in Hypers._fields))


def _least_optimal(settings: DQNSettings) -> float:
    if settings.problem is None or settings.gamma == 1:  # where Q* may not exist
        return -np.inf
    return truth.least_q_star(settings.mdp, settings.gamma, settings.clip_rewards)


def _horizon(gamma: float) -> np.float32:
    exact = 1 / (1 - gamma) if gamma < 1 else np.inf
    nearest = np.float32(exact)
    return nearest if float(nearest) <= exact else np.nextafter(nearest, np.float32(0))
