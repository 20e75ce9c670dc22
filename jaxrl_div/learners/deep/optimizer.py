"""An optax optimiser, with gradient clipping before it and weight decay after it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl_div.learners.deep import annealing
from jaxrl_div.learners.deep.bound_plugin import BoundPlugin
from jaxrl_div.learners.deep.networks import Params


class OptimizerHypers(NamedTuple):
    """The optimiser's traced settings, besides its learning rate."""

    arguments: dict[str, Any]  # the real numbers among `optimizer_params`
    weight_decay: Array  # []
    max_grad_norm: Array  # []


class OptimizerState(NamedTuple):
    """What the optimiser carries from one update to the next."""

    optax_state: Any
    # The largest step of the optimiser's own schedule, if weight decay follows one.
    peak_step: Array | None


@dataclass(frozen=True)
class Optimizer:
    """The part of the optimiser that is compiled in.

    Attributes:
        factory: A function from a learning rate to an optax transformation.
        clips: Whether a gradient longer than `max_grad_norm` is scaled down.
        decays: Whether weight decay is on.
    """

    factory: BoundPlugin
    clips: bool
    decays: bool

    def init(
        self, hypers: OptimizerHypers, learning_rate: Array, params: Params
    ) -> OptimizerState:
        """Return the state before the first update."""
        transformation = self.factory(hypers.arguments, learning_rate)
        peak = annealing.peak_step(transformation, params) if self.decays else None
        return OptimizerState(transformation.init(params), peak)

    def apply_gradients(
        self,
        hypers: OptimizerHypers,
        learning_rate: Array,
        params: Params,
        state: OptimizerState,
        grads: Params,
        *,
        update: Array,
    ) -> tuple[Params, OptimizerState]:
        """Make update number `update`, and return the new parameters and state.

        Weight decay is decoupled from the gradient, as in AdamW (Loshchilov and Hutter,
        2019): θ ← θ + optax's change − learning rate · weight decay · θ.
        """
        if self.clips:
            clip = optax.clip_by_global_norm(hypers.max_grad_norm)
            grads, _ = clip.update(grads, optax.EmptyState())
        transformation = self.factory(hypers.arguments, learning_rate)
        change, optax_state = transformation.update(grads, state.optax_state, params)
        if self.decays:
            decay = learning_rate * hypers.weight_decay
            if (peak := state.peak_step) is not None:
                now = annealing.step_size(transformation, params, update)
                decay *= jnp.where(peak > 0, now / peak, 1)
            change = jax.tree.map(lambda c, p: c - decay * p, change, params)
        params = optax.apply_updates(params, change)
        return params, state._replace(optax_state=optax_state)
