"""Measuring how far a plug-in optimiser's own schedule has lowered its learning rate.

Weight decay must fall with the learning rate, but optax hides a schedule in a closure.
So the rate is measured. The first update of a fresh optimiser is in proportion to its
rate, whichever step its schedules have been set to.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxrl_div.learners.deep.networks import Params
from jaxrl_div.learners.settings.base import MAX_STEPS

# The states that count a schedule's steps. The second is `inject_hyperparams`'s.
COUNTERS = optax.ScaleByScheduleState, type(optax.schedules.WrappedSchedule(abs).init())
# The updates at which the peak is looked for: all early ones, and then 0.3% apart.
UPDATES = np.unique(np.geomspace(1, MAX_STEPS, 8192).astype(np.int32) - 1)


def peak_step(optimizer: optax.GradientTransformation, params: Params) -> Array | None:
    """Return the greatest `step_size` of a run, or None if there is no schedule."""
    state = jax.eval_shape(optimizer.init, params)
    if not any(map(_is_counter, jax.tree.leaves(state, is_leaf=_is_counter))):
        return None
    return jnp.nanmax(jax.vmap(lambda t: step_size(optimizer, params, t))(UPDATES))


def step_size(
    optimizer: optax.GradientTransformation, params: Params, update: Array
) -> Array:
    """Return a number in proportion to the learning rate of update number `update`."""
    # One zero stands for each array of parameters, so the optimiser's own decay is 0.
    zeros = jax.tree.map(lambda p: jnp.zeros((1,) * p.ndim, p.dtype), params)
    state = jax.tree.map(
        lambda node: node._replace(count=update) if _is_counter(node) else node,
        optimizer.init(zeros),
        is_leaf=_is_counter,
    )
    change, _ = optimizer.update(jax.tree.map(jnp.ones_like, zeros), state, zeros)
    return optax.tree.norm(change, ord=1)


def _is_counter(node: Any) -> bool:
    return isinstance(node, COUNTERS)
