"""DQN as pure functions, for use in your own JAX program."""

from functools import partial
from pathlib import Path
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
from jaxrl_div.learners.dqn.settings import LISTS, DQNSettings
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.episodic import Diagnostics
from jaxrl_div.learners.settings.base import check_seed, to_builtin
from jaxrl_div.problems import faults, features, plugin


def configure(**settings: Any) -> tuple[Structure, Hypers]:
    """Split `dqn` settings into a static structure and traced hypers.

    A list gives a traced setting one value for each run. Lists are zipped, so they
    must be equally long. Every leaf of the hypers has N entries, or 1 with no list.
    """
    shared = to_builtin(
        {name: _resolved(name, value) for name, value in settings.items()}
    )
    lists = {
        name: values
        for name, values in shared.items()
        if isinstance(values, list)
        and (name not in LISTS or any(isinstance(value, list) for value in values))
    }
    lengths = {name: len(values) for name, values in lists.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise StudyError(
            f"each list needs one value for each run, but their lengths are {lengths}."
        )
    runs = [
        DQNSettings.parse(
            shared | {name: values[run] for name, values in lists.items()}
        )
        for run in range(max(lengths.values(), default=1))
    ]
    if len(set(map(DQN.group_key, runs))) > 1:
        raise StudyError(
            "one call has one structure: the environment, the network, the optimizer, "
            "batch_size, and whether each costly feature is on. Sweep those with "
            "`jd.run`."
        )
    # So that turning `replay` on or off changes no structure.
    structure, hypers = config.configure(runs, full_buffer=True)
    return structure, jax.tree.map(jnp.asarray, hypers)


def train(
    structure: Structure, hypers: Hypers, seeds: Any, *, schedule: str | None = None
) -> dict[str, Any]:
    """Train N runs in one compiled call. It is pure, and works under `jax.jit`.

    Args:
        structure: From `configure`. It is static.
        hypers: From `configure`. Each leaf has N entries, or one for all runs.
        seeds: N seeds, or one for all runs.
        schedule: "accelerator" is one `vmap`, and "cpu" one run after another. The
            default suits JAX's default device.

    Returns:
        The measurements that docs/results.md lists, and the final `params`, each with
        a leading axis of N. `jd.verdicts` judges them.

    Raises:
        StudyError: For a fault of your own environment, such as a reward of NaN. Under
            `jax.jit` nothing can be raised, so `jd.verdicts` raises it.
    """
    seeds = jnp.atleast_1d(_as_seeds(seeds))
    counts = _counts(hypers) | {seeds.size}
    if len(counts - {1}) > 1 or seeds.ndim > 1 or 0 in counts:
        raise StudyError(
            "seeds and hypers need one entry for each run, but seeds has shape "
            f"{seeds.shape} and the lengths are {sorted(counts)}."
        )
    vectorized = schedules.side_by_side(schedule, jax.default_backend())
    with loop.numerics(DQN):
        measured = _train(structure, hypers, seeds, max(counts), vectorized)
    if "fault" in measured and not isinstance(measured["steps"], jax.core.Tracer):
        faults.raise_any(measured["fault"], measured["seed"])
    return measured


def init(structure: Structure, hypers: Hypers, seed: Any) -> State:
    """The first state of one run. Each leaf of `hypers` has one entry."""
    with loop.numerics(DQN):
        return _init(structure, hypers, _as_seeds(seed))


def step(
    structure: Structure, hypers: Hypers, state: State
) -> tuple[State, Diagnostics]:
    """One step of one run. Past its budget, the model and counters stand still."""
    with loop.numerics(DQN):
        return _step(structure, hypers, state)


def q_values(structure: Structure, params: Params, obs: Any) -> Array:
    """One run's Q for flat observations: [..., D] -> [..., A]."""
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
    structure: Structure, hypers: Hypers, seeds: Array, runs: int, vectorized: bool
) -> dict[str, Any]:
    hypers = jax.tree.map(
        lambda x, ndim: jnp.broadcast_to(x, (runs, *x.shape[x.ndim - ndim :])),
        hypers,
        _ranks(hypers),
    )
    seeds = jnp.broadcast_to(seeds, runs)
    state, outcome = loop.train(DQN, structure, hypers, seeds, vectorized=vectorized)
    if (guard := state.actor.guard) is not None:
        outcome |= {"fault": guard.fault, "seed": seeds}
    return outcome | {"params": state.model.params}


@partial(jax.jit, static_argnums=0)
def _init(structure: Structure, hypers: Hypers, seed: Array) -> State:
    return DQN.init(structure, _single(hypers), seed.reshape(()))


@partial(jax.jit, static_argnums=0)
def _step(
    structure: Structure, hypers: Hypers, state: State
) -> tuple[State, Diagnostics]:
    hypers = _single(hypers)
    drawn = DQN.draw(structure, hypers, state, state.steps)
    return DQN.step(structure, hypers, state, drawn)


def _single(hypers: Hypers) -> Hypers:
    if _counts(hypers) != {1}:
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


def _counts(hypers: Hypers) -> set[int]:
    """Return the numbers of runs that the leaves have entries for."""
    return {np.size(leaf) for leaf in jax.tree.leaves(_with_q_star(hypers, None))}


def _with_q_star(hypers: Hypers, q_star: Any) -> Hypers:
    return hypers._replace(measurement=hypers.measurement._replace(q_star=q_star))


def _resolved(name: str, value: Any) -> Any:
    """A plug-in, a problem or a feature matrix, or the file of one, as in a study."""
    if name in DQNSettings.plugins:
        is_text = isinstance(value, str)
        return (
            plugin.find(value, value, Path()) if is_text else plugin.adopt(value)
        ) or value
    if name == "features" and not isinstance(value, list):
        return features.resolve(value)
    return value


def _as_seeds(seeds: Any) -> Array:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(seeds)):
        return jnp.asarray(seeds).astype(jnp.uint32)
    for seed in jax.tree.leaves(to_builtin(seeds)):
        check_seed(seed)
    return jnp.asarray(np.array(seeds, np.uint32))
