"""DQN as pure functions, for use in your own JAX program."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_div.errors import StudyError
from jaxrl_div.learners import loop, schedules
from jaxrl_div.learners.deep.networks import Params
from jaxrl_div.learners.dqn import config
from jaxrl_div.learners.dqn.dqn import State
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.learners.dqn.settings import LIST_SETTINGS, DQNSettings
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.episodic import Diagnostics
from jaxrl_div.learners.settings.base import check_seed, to_builtin
from jaxrl_div.learners.settings.resolving import resolve
from jaxrl_div.problems import faults


def configure(**settings: Any) -> tuple[Structure, Hypers]:
    """Split `dqn` settings into a static structure and traced hyper-parameters.

    A list gives a traced setting one value for each of N runs. Lists are zipped, so
    they must be equally long. Every leaf of the hypers has N entries, or 1 if there is
    no list.
    """
    shared = to_builtin(
        {name: resolve(DQNSettings, name, value) for name, value in settings.items()}
    )
    per_run = {
        name: values
        for name, values in shared.items()
        if isinstance(values, list)
        and (
            name not in LIST_SETTINGS
            or any(isinstance(value, list) for value in values)
        )
    }
    lengths = {name: len(values) for name, values in per_run.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise StudyError(
            f"each list needs one value for each run, but their lengths are {lengths}."
        )
    runs = [
        DQNSettings.parse(
            shared | {name: values[run] for name, values in per_run.items()}
        )
        for run in range(max(lengths.values(), default=1))
    ]
    if len(set(map(DQN.group_key, runs))) > 1:
        raise StudyError(
            "one call has one structure: the environment, the network, the optimizer, "
            "batch_size, and whether each costly feature is on. Sweep those with "
            "`jd.run`."
        )
    # With a full buffer, turning `replay` on or off does not change the structure.
    structure, hypers = config.configure(runs, full_buffer=True)
    return structure, jax.tree.map(jnp.asarray, hypers)


def train(
    structure: Structure, hypers: Hypers, seeds: Any, *, schedule: str | None = None
) -> dict[str, Any]:
    """Train N runs in one compiled call. It is pure, and works under `jax.jit`.

    Args:
        structure: The static structure from `configure`.
        hypers: The traced settings from `configure`. Each leaf has N entries, or one
            for all runs.
        seeds: N seeds, or one for all runs.
        schedule: "accelerator" trains all runs in one `vmap`, and "cpu" trains one
            after another. The default suits JAX's default device.

    Returns:
        The measurements that docs/results.md lists, and the final `params`, each with
        a leading axis of N. `jd.verdicts` judges them.

    Raises:
        StudyError: For a fault of your own environment, such as a reward of NaN. Under
            `jax.jit` nothing can be raised, so `jd.verdicts` raises it.
    """
    seeds = jnp.atleast_1d(_as_seeds(seeds))
    counts = _run_counts(hypers) | {seeds.size}
    if len(counts - {1}) > 1 or seeds.ndim > 1 or 0 in counts:
        raise StudyError(
            "seeds and hypers need one entry for each run, but seeds has shape "
            f"{seeds.shape} and the lengths are {sorted(counts)}."
        )
    vectorized = schedules.is_vectorized(schedule, jax.default_backend())
    with loop.numerics(DQN):
        results = _train(structure, hypers, seeds, max(counts), vectorized)
    if "fault" in results and not isinstance(results["steps"], jax.core.Tracer):
        faults.raise_any(results["fault"], results["seed"])
    return results


def init(structure: Structure, hypers: Hypers, seed: Any) -> State:
    """Return the initial state of one run. Each leaf of `hypers` has one entry."""
    with loop.numerics(DQN):
        return _init(structure, hypers, _as_seeds(seed))


def step(
    structure: Structure, hypers: Hypers, state: State
) -> tuple[State, Diagnostics]:
    """Take one step of one run, and return its new state and the step's diagnostics.

    Once the run has used its budget, its network and counters no longer change.
    """
    with loop.numerics(DQN):
        return _step(structure, hypers, state)


def q_values(structure: Structure, params: Params, obs: Any) -> Array:
    """Return one run's Q-values [..., A] for flat observations [..., D]."""
    obs = jnp.asarray(obs, jnp.float32)
    if obs.shape[-1:] != (structure.env.obs_size,):
        raise StudyError(
            f"obs must have shape [..., {structure.env.obs_size}], not {obs.shape}."
        )
    with loop.numerics(DQN):
        q = structure.network.q_values(params, obs.reshape(-1, obs.shape[-1]))
    return q.reshape(*obs.shape[:-1], -1)


@partial(jax.jit, static_argnums=(0, 3, 4))
def _train(
    structure: Structure, hypers: Hypers, seeds: Array, num_runs: int, vectorized: bool
) -> dict[str, Any]:
    hypers = jax.tree.map(
        lambda x, ndim: jnp.broadcast_to(x, (num_runs, *x.shape[x.ndim - ndim :])),
        hypers,
        _ranks(hypers),
    )
    seeds = jnp.broadcast_to(seeds, num_runs)
    state, results = loop.train(DQN, structure, hypers, seeds, vectorized=vectorized)
    if (guard := state.actor.guard) is not None:
        results |= {"fault": guard.fault, "seed": seeds}
    return results | {"params": state.model.params}


@partial(jax.jit, static_argnums=0)
def _init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    return DQN.init(structure, _unbatch(hypers), seed.reshape(()))


@partial(jax.jit, static_argnums=0)
def _step(
    structure: Structure, hypers: Hypers, state: State
) -> tuple[State, Diagnostics]:
    hypers = _unbatch(hypers)
    noise = DQN.draw(structure, hypers, state, state.steps)
    return DQN.step(structure, hypers, state, noise)


def _unbatch(hypers: Hypers) -> Hypers:
    """Return the hypers of one run without their leading axis of length 1."""
    if _run_counts(hypers) != {1}:
        raise StudyError(
            "init and step take the hypers of one run. Use `jax.vmap`, or pick one "
            "with `jax.tree.map(lambda x: x[0], hypers)`."
        )
    return jax.tree.map(
        lambda x, ndim: x.reshape(x.shape[x.ndim - ndim :]), hypers, _ranks(hypers)
    )


def _ranks(hypers: Hypers) -> Hypers:
    """Return the number of axes that each leaf has for one run. Only Q* has any."""
    ranks = jax.tree.map(lambda _: 0, hypers)
    return ranks if hypers.measurement.q_star is None else _with_q_star(ranks, 2)


def _run_counts(hypers: Hypers) -> set[int]:
    """Return the numbers of runs that the leaves have entries for."""
    return {np.size(leaf) for leaf in jax.tree.leaves(_with_q_star(hypers, None))}


def _with_q_star(hypers: Hypers, q_star: Any) -> Hypers:
    return hypers._replace(measurement=hypers.measurement._replace(q_star=q_star))


def _as_seeds(seeds: Any) -> Array:
    """Return the seeds as uint32, and check their range unless they are traced."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(seeds)):
        return jnp.asarray(seeds).astype(jnp.uint32)
    for seed in jax.tree.leaves(to_builtin(seeds)):
        check_seed(seed)
    return jnp.asarray(np.array(seeds, np.uint32))
