"""The diagnostics on request. docs/diagnostics.md defines each.

They read a run's state between two blocks of steps, with random numbers of their own,
so they cannot change its training.
"""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl_div.learners.dqn import greedy, learning, replay, truth
from jaxrl_div.learners.dqn.agent import State
from jaxrl_div.learners.dqn.checks import SAMPLE
from jaxrl_div.learners.dqn.settings import DIAGNOSTICS
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.protocol import HASH

BATCHES = 8  # over which the gradient's norm is averaged
DORMANT = 0.025  # of its layer's mean activity
RANK_SHARE = 0.99  # of the sum of the singular values
STREAM = 2**32 - 1  # no step has this number

# The results that are infinite, and not unknown, for a run whose weights have broken.
SIZES = (
    *("q_percentile", "q_high", "grad_norm", "weight_norm"),
    *("q_error", "value_error", "rms_error"),
)


def results(structure: Structure) -> list[str]:
    """The names of what `measure` returns."""
    names = structure.probes.names if structure.probes else ()
    return [result for name in names for result in DIAGNOSTICS[name]]


def measure(structure: Structure, hypers: Hypers, state: State) -> dict[str, Array]:
    assert structure.probes
    names, params = structure.probes.names, state.model.params
    key = jax.random.fold_in(
        jax.random.wrap_key_data(state.key, impl=HASH), jnp.uint32(STREAM)
    )
    for_sample, for_batches, for_episodes = jax.random.split(
        jax.random.fold_in(key, state.steps), 3
    )
    sample = _sample(structure, hypers, state, SAMPLE, for_sample)
    _, activations = structure.network.forward(params, sample.obs)

    found = dict.fromkeys(results(structure), jnp.float32(jnp.nan))
    if "percentile" in names:
        q = structure.network.taken(params, sample.obs, sample.action)
        found |= percentiles(q, hypers.percentile)
    if "norms" in names:
        norm = partial(_gradient_norm, structure, hypers, state)
        norms = jax.lax.map(norm, jax.random.split(for_batches, BATCHES))
        found |= {"grad_norm": norms.mean(), "weight_norm": optax.tree.norm(params)}
    if "dormant" in names and activations:
        found["dormant_share"] = dormant_share(activations)
    if "rank" in names and activations:
        found["effective_rank"] = effective_rank(activations[-1].reshape(SAMPLE, -1))
    if "greedy_return" in names or "overestimation" in names:
        both = greedy.evaluate(
            structure, hypers, params, for_episodes, tail="overestimation" in names
        )
        named = zip(("greedy_return", "overestimation"), both, strict=True)
        found |= {name: value for name, value in named if name in names}
    if "true_error" in names:
        found |= truth.errors(structure, hypers, params)
    sizes = {
        name: jnp.where(jnp.isnan(value), jnp.inf, value)
        for name, value in found.items()
        if name in SIZES
    }
    return found | sizes


def percentiles(q: Array, percentile: Array) -> dict[str, Array]:
    """Of |Q|, and of Q at both ends."""
    low, high = jnp.percentile(q, jnp.stack([100 - percentile, percentile]))
    size = jnp.percentile(jnp.abs(q), percentile)
    return {"q_percentile": size, "q_low": low, "q_high": high}


def dormant_share(activations: list[Array]) -> Array:
    """Of all hidden units, by the score of Sokar et al. (2023). A channel is a unit."""
    means = [jnp.abs(x).reshape(-1, x.shape[-1]).mean(0) for x in activations]
    dormant = jnp.concatenate([mean <= DORMANT * mean.mean() for mean in means])
    broken = ~jnp.isfinite(jnp.concatenate(means).sum())
    return jnp.where(broken, jnp.nan, dormant.mean(dtype=jnp.float32))


def effective_rank(features: Array) -> Array:
    """The fewest singular values that make 99% of their sum (Kumar et al., 2021)."""
    largest = jnp.abs(features).max()
    usable = jnp.isfinite(largest) & (largest > 0)
    singular = jnp.linalg.svdvals(jnp.where(usable, features / largest, 0))
    before = jnp.cumsum(singular) - singular
    rank = (before < RANK_SHARE * singular.sum()).sum(dtype=jnp.float32)
    return jnp.where(jnp.isfinite(largest), rank, jnp.nan)


def _sample(
    structure: Structure, hypers: Hypers, state: State, count: int, key: Array
) -> replay.Experience:
    """Uniformly from the memory, or with no replay from the last interval's steps."""
    assert structure.probes
    t = state.steps - 1
    reach = jnp.where(hypers.replay, hypers.capacity, structure.probes.interval)
    slots = replay.choose_slots(
        structure.room.slots,
        t,
        jax.random.bits(key, (count,), jnp.uint32),
        stored=replay.remembered(t, reach, hypers.n_step),
        uniform=jnp.array(True),
    )
    return replay.read(state.memory, slots, structure.env)


def _gradient_norm(
    structure: Structure, hypers: Hypers, state: State, key: Array
) -> Array:
    batch = _sample(structure, hypers, state, structure.batch_size, key)
    return optax.tree.norm(learning.gradient(structure, hypers, state.model, batch)[0])
