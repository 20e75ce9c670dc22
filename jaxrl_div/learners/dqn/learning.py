"""One update of a DQN's weights from a batch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxrl_div import operators
from jaxrl_div.learners.dqn import annealing
from jaxrl_div.learners.dqn.networks import Own, Params
from jaxrl_div.learners.dqn.replay import Experience
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.operators.spelling import once

LOSSES: dict[str, Callable[[Array], Array]] = {
    "mse": operators.squared_loss,
    "huber": operators.huber_loss,
    "clipped": operators.clipped_loss,
}


class Model(NamedTuple):
    params: Params
    target_params: Params
    opt_state: Any
    peak_step: Array | None = None  # if weight decay follows a schedule: `annealing`


class Fit(NamedTuple):
    """A batch, as the weights saw it before the update. Both have shape [B]."""

    q: Array  # of the actions taken
    td_error: Array


def first_model(structure: Structure, hypers: Hypers, key: Array) -> Model:
    params = structure.network.init(key)
    transformation = optimizer(structure, hypers)
    peak = annealing.peak(transformation, params) if structure.on.weight_decay else None
    return Model(params, params, transformation.init(params), peak)


def optimizer(structure: Structure, hypers: Hypers) -> optax.GradientTransformation:
    return structure.optimizer(hypers.optimizer_params, hypers.learning_rate)


def gradient(
    structure: Structure,
    hypers: Hypers,
    model: Model,
    batch: Experience,
    weights: Array | None = None,
) -> tuple[Params, Fit]:
    """Of the batch's mean loss. `weights` [B] correct for its sampling."""
    target = once(_targets(structure, hypers, model, batch))

    def loss(params: Params) -> tuple[Array, Fit]:
        q = structure.network.taken(params, batch.obs, batch.action)
        losses = _losses(structure, hypers, target - q)
        mean = (losses if weights is None else weights * losses).mean()
        return mean, Fit(q, target - q)

    return jax.grad(loss, has_aux=True)(model.params)


def descend(
    structure: Structure, hypers: Hypers, model: Model, grads: Params, update: Array
) -> Model:
    """Make update number `update`, and refresh the target network if it is due."""
    on = structure.on
    if on.clipping:
        clip = optax.clip_by_global_norm(hypers.max_grad_norm)
        grads, _ = clip.update(grads, optax.EmptyState())
    change, opt_state = optimizer(structure, hypers).update(
        grads, model.opt_state, model.params
    )
    if on.weight_decay:  # decoupled from the gradient, as in AdamW
        decay = hypers.learning_rate * hypers.weight_decay
        if (peak := model.peak_step) is not None:
            now = annealing.step_size(
                optimizer(structure, hypers), model.params, update
            )
            decay *= jnp.where(peak > 0, now / peak, 1)
        change = jax.tree.map(lambda c, p: c - decay * p, change, model.params)
    params = fresh = optax.apply_updates(model.params, change)

    if on.polyak:
        fresh = optax.incremental_update(params, model.target_params, hypers.target_tau)
    # Having no target network is the same as copying it after every update.
    copy = ~hypers.target_network | (lax.rem(update, hypers.target_period) == 0)
    target_params = jax.tree.map(partial(jnp.where, copy), fresh, model.target_params)
    return Model(params, target_params, opt_state, model.peak_step)


def _targets(
    structure: Structure, hypers: Hypers, model: Model, batch: Experience
) -> Array:
    def next_values(params: Params) -> Array:
        q = structure.network.values(params, batch.next_obs)
        if isinstance(structure.network, Own):  # it may mask every action at an ending
            return jnp.where(batch.discount[:, None] == 0, 0, q)
        return q

    frozen = next_values(model.target_params)
    if not (structure.bootstrap or structure.on.double):
        return jax.vmap(operators.q_learning_target)(
            batch.reward, batch.discount, frozen
        )
    online = next_values(model.params)
    if structure.bootstrap:
        rule = partial(structure.bootstrap, hypers.bootstrap_params)
        return batch.reward + batch.discount * jax.vmap(rule)(online, frozen)
    return jax.vmap(operators.double_q_target)(
        batch.reward,
        batch.discount,
        jnp.where(hypers.inverse, online, frozen),
        selector_t=jnp.where(hypers.inverse, frozen, online),
    )


def _losses(structure: Structure, hypers: Hypers, td_error: Array) -> Array:
    if structure.loss:
        return jax.vmap(partial(structure.loss, hypers.loss_params))(td_error)
    losses = [jax.vmap(function)(td_error) for function in LOSSES.values()]
    return lax.select_n(hypers.loss, *losses)
