"""Trace each plug-in once, before anything is compiled.

That finds its faults, and gives a fingerprint of what it computes: helpers, globals and
closures included, comments and names not.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.dqn import learning, networks
from jaxrl_div.learners.dqn.plugged import plug
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.problems.environment import without_faults
from jaxrl_div.problems.plugin import Code, fingerprint
from jaxrl_div.problems.registered import Classes

Trial = Callable[[Structure, Hypers, jax.Array], Any]


def vetted(structure: Structure, hypers: Hypers) -> Structure:
    """`structure` with its plug-ins' fingerprints. `hypers` are those of one run."""
    fingerprints, by_value = [], []
    for role, code, trial in _trials(structure):
        with (
            code.blamed(f"does not work as {role}"),
            jax.enable_x64(False),
            # The precision is our choice, and no part of the plug-in.
            jax.default_matmul_precision(None),
        ):
            lowered = jax.jit(partial(trial, structure)).lower(
                hypers, jax.random.key(0)
            )
        if not code.is_built_in:
            fingerprints.append(fingerprint(code.name, lowered))
        if code.value is not None:
            by_value.append(lowered.out_info)
    return replace(
        structure, fingerprints=tuple(fingerprints), for_workers=Classes(by_value)
    )


def _trials(structure: Structure) -> Iterator[tuple[str, Code, Trial]]:
    if isinstance(source := getattr(structure.env, "id", None), Code):
        yield "an environment", source, _environment
    if isinstance(structure.network, networks.Own):
        yield "a network", structure.network.plugged.code, _network
    if structure.loss:
        yield "a loss", structure.loss.code, _loss
    if structure.bootstrap:
        yield "a bootstrap rule", structure.bootstrap.code, _bootstrap
    optimizer = structure.optimizer
    if not optimizer.code.is_built_in or optimizer != plug(optimizer.code, {}):
        yield "an optimizer", optimizer.code, _optimizer


def _environment(structure: Structure, hypers: Hypers, key: jax.Array) -> Any:
    env, action = structure.env, jax.random.randint(key, (), 0, 2)
    first = env.reset(hypers.env_params, key)
    moved = env.step(hypers.env_params, key, first, action)
    _expect("the state after a step", moved.position, first)
    return without_faults((first, moved))


def _network(structure: Structure, hypers: Hypers, key: jax.Array) -> Any:
    network = structure.network
    params, obs = network.init(key), jax.random.normal(key, [structure.env.obs_size])
    q, activations = network.forward(params, obs[None])
    _expect("Q of one observation", q[0], jnp.zeros(network.num_actions))
    grads = jax.grad(lambda params: network.values(params, obs[None]).sum())(params)
    return params, q, activations, grads


def _loss(structure: Structure, hypers: Hypers, key: jax.Array) -> Any:
    assert structure.loss
    loss, td_error = partial(structure.loss, hypers.loss_params), jax.random.normal(key)
    _expect("the loss of one error", loss(td_error), td_error)
    return jax.value_and_grad(loss)(td_error)


def _bootstrap(structure: Structure, hypers: Hypers, key: jax.Array) -> Any:
    assert structure.bootstrap
    online, frozen = jax.random.normal(key, (2, structure.env.num_actions))
    value = structure.bootstrap(hypers.bootstrap_params, online, frozen)
    _expect("the value of one state", value, online[0])
    return value


def _optimizer(structure: Structure, hypers: Hypers, key: jax.Array) -> Any:
    code = structure.optimizer.code
    if isinstance(code.load(), optax.GradientTransformation):
        raise StudyError(
            "optimizer must be a function of the learning rate, such as optax.adamw, "
            "and not what that returns. Give its other arguments as optimizer_params."
        )
    params, _, first, _ = learning.first_model(structure, hypers, key)
    change, second = learning.optimizer(structure, hypers).update(params, first, params)
    _expect("the state after an update", second, first)
    return change, second


def _expect(what: str, found: Any, like: Any) -> None:
    def described(tree: Any) -> Any:
        leaves = map(jnp.asarray, jax.tree.leaves(tree))
        return ", ".join(f"{leaf.dtype}{list(leaf.shape)}" for leaf in leaves)

    if described(found) != described(like):
        raise TypeError(f"{what} is {described(found)}, not {described(like)}")
