"""The diagnostics that are measured on request. docs/diagnostics.md defines each.

A probe reads a run's state between two blocks of steps, with random numbers of its own,
so it cannot change the training.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl_div.learners.deep.diagnostics import DIAGNOSTICS
from jaxrl_div.learners.deep.evaluation import Evaluation
from jaxrl_div.learners.deep.metrics import ON_REQUEST
from jaxrl_div.learners.deep.networks import Network, Params
from jaxrl_div.learners.deep.transition import Transition

SAMPLE_SIZE = 1024  # transitions
GRADIENT_BATCHES = 8  # The gradient's norm is a mean over this many.
DORMANT_THRESHOLD = 0.025  # as a share of the layer's mean activation
RANK_SHARE = 0.99  # of the sum of the singular values
# If a run's weights are not finite, these results are +∞ and not unknown. They are the
# sizes and errors, which are declared with a log scale, and the upper end of Q.
MAGNITUDES = ("q_high", *(metric.name for metric in ON_REQUEST if metric.is_log))


class Probes(NamedTuple):
    """Which diagnostics a program measures, and how often."""

    names: tuple[str, ...]  # keys of DIAGNOSTICS
    interval: int  # the number of steps between measurements
    episodes: int  # the number of episodes in an evaluation

    @property
    def results(self) -> list[str]:
        """The names of the results that `measure` returns."""
        return [result for name in self.names for result in DIAGNOSTICS[name]]


def measure(
    probes: Probes,
    network: Network,
    params: Params,
    key: Array,
    *,
    percentile: Array,
    sample: Callable[[Array, int], Transition],
    gradient: Callable[[Array], Params],
    evaluate: Callable[[Array], Evaluation],
    true_errors: Callable[[], dict[str, Array]],
) -> dict[str, Array]:
    """Measure a network, and return a number for each of `probes.results`.

    The learner supplies the last four arguments. Only those that are needed are called.

    Args:
        probes: The diagnostics to measure.
        network: The Q-network.
        params: Its parameters now.
        key: The source of the measurement's random numbers.
        percentile: The percentile of Q to measure, from 50 to 100.
        sample: Takes a key and a count, and returns that many recent transitions.
        gradient: Takes a key, and returns the loss's gradient on a random batch.
        evaluate: Takes a key, and evaluates the greedy policy.
        true_errors: Returns the errors against Q*.
    """
    sample_key, gradient_key, evaluation_key = jax.random.split(key, 3)
    names, batch = probes.names, sample(sample_key, SAMPLE_SIZE)
    _, activations = network.forward(params, batch.obs)
    found = dict.fromkeys(probes.results, jnp.float32(jnp.nan))
    if "percentile" in names:
        q = network.q_taken(params, batch.obs, batch.action)
        found |= percentiles(q, percentile)
    if "norms" in names:
        norms = jax.lax.map(
            lambda key: optax.tree.norm(gradient(key)),
            jax.random.split(gradient_key, GRADIENT_BATCHES),
        )
        found |= {"grad_norm": norms.mean(), "weight_norm": optax.tree.norm(params)}
    if "dormant" in names and activations:
        found["dormant_share"] = dormant_share(activations)
    if "rank" in names and activations:
        features = activations[-1].reshape(SAMPLE_SIZE, -1)
        found["effective_rank"] = effective_rank(features)
    if wanted := [name for name in Evaluation._fields if name in names]:
        evaluation = evaluate(evaluation_key)
        found |= {name: getattr(evaluation, name) for name in wanted}
    if "true_error" in names:
        found |= true_errors()
    return found | {
        name: jnp.where(jnp.isnan(value), jnp.inf, value)
        for name, value in found.items()
        if name in MAGNITUDES
    }


def percentiles(q: Array, percentile: Array) -> dict[str, Array]:
    """Return the p-th percentile of |Q|, and the (100 − p)-th and p-th of Q [N]."""
    low, high = jnp.percentile(q, jnp.stack([100 - percentile, percentile]))
    size = jnp.percentile(jnp.abs(q), percentile)
    return {"q_percentile": size, "q_low": low, "q_high": high}


def dormant_share(activations: list[Array]) -> Array:
    """Return the share of all hidden units that are dormant (Sokar et al., 2023).

    A unit is dormant if its mean |activation| is at most 2.5% of its layer's mean. A
    channel of a convolution counts as one unit.
    """
    means = [jnp.abs(x).reshape(-1, x.shape[-1]).mean(0) for x in activations]
    dormant = jnp.concatenate([m <= DORMANT_THRESHOLD * m.mean() for m in means])
    nonfinite = ~jnp.isfinite(jnp.concatenate(means).sum())
    return jnp.where(nonfinite, jnp.nan, dormant.mean(dtype=jnp.float32))


def effective_rank(features: Array) -> Array:
    """Return the effective rank of features [N, H] (Kumar et al., 2021).

    It is the least number of singular values that make up 99% of the sum of all.
    """
    largest = jnp.abs(features).max()
    usable = jnp.isfinite(largest) & (largest > 0)
    singular = jnp.linalg.svdvals(jnp.where(usable, features / largest, 0))
    before = jnp.cumsum(singular) - singular
    rank = (before < RANK_SHARE * singular.sum()).sum(dtype=jnp.float32)
    return jnp.where(jnp.isfinite(largest), rank, jnp.nan)
