"""Tracing each plug-in once, before anything is compiled.

That finds a plug-in's faults early. It also gives a fingerprint of what the plug-in
computes, which covers its helpers, globals and closures but not its comments or names.

Stored results hold these fingerprints. Each is a digest of a trial's lowered program,
so a change to the name, operations or outputs of a trial would make every stored
plug-in of that kind look edited.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl_div.errors import StudyError
from jaxrl_div.learners.deep.bound_plugin import BoundPlugin
from jaxrl_div.learners.deep.networks import CustomNetwork, Network
from jaxrl_div.problems.environment import Environment, without_faults
from jaxrl_div.problems.plugin import PluginRef, fingerprint
from jaxrl_div.problems.registered import PytreeClasses

Arguments = Mapping[str, Array]


class Trial(NamedTuple):
    """A small program that uses a plug-in as training will."""

    role: str  # completes the message "... does not work as"
    ref: PluginRef
    program: Callable[[Any, Array], Any]  # takes `traced` and a key
    traced: Any


def run_trials(trials: Iterable[Trial]) -> tuple[tuple[str, ...], PytreeClasses]:
    """Trace the trials.

    Returns:
        The fingerprints of the user's plug-ins, and the classes in their outputs that a
        worker process must register as pytrees.

    Raises:
        StudyError: If a plug-in fails, with the line of the user's code at fault.
    """
    fingerprints, outputs = [], []
    for role, ref, program, traced in trials:
        with (
            ref.on_failure(f"does not work as {role}"),
            jax.enable_x64(False),
            # The precision is our choice, and no part of the plug-in.
            jax.default_matmul_precision(None),
        ):
            lowered = jax.jit(program).lower(traced, jax.random.key(0))
        if not ref.is_built_in:
            fingerprints.append(fingerprint(ref.name, lowered))
        if ref.value is not None:
            outputs.append(lowered.out_info)
    return tuple(fingerprints), PytreeClasses(outputs)


def environment_trial(env: Environment, env_params: Arguments) -> Trial:
    """Return a trial that resets the user's environment and takes one step."""
    assert isinstance(env.id, PluginRef)
    return Trial("an environment", env.id, partial(_environment, env), env_params)


def network_trial(network: CustomNetwork) -> Trial:
    """Return a trial that applies and differentiates the user's network."""
    return Trial("a network", network.plugin.ref, partial(_network, network), None)


def loss_trial(loss: BoundPlugin, arguments: Arguments) -> Trial:
    """Return a trial that applies and differentiates the user's loss."""
    return Trial("a loss", loss.ref, partial(_loss, loss), arguments)


def bootstrap_trial(rule: BoundPlugin, arguments: Arguments, num_actions: int) -> Trial:
    """Return a trial that applies the user's bootstrap rule to one state."""
    program = partial(_bootstrap, rule, num_actions)
    return Trial("a bootstrap rule", rule.ref, program, arguments)


def optimizer_trial(
    factory: BoundPlugin, arguments: Arguments, learning_rate: Array, network: Network
) -> Trial:
    """Return a trial that makes one update of a network with the optimiser."""
    program = partial(_optimizer, factory, network)
    return Trial("an optimizer", factory.ref, program, (arguments, learning_rate))


def _environment(env: Environment, env_params: Arguments, key: Array) -> Any:
    action = jax.random.randint(key, (), 0, 2)
    first = env.reset(env_params, key)
    timestep = env.step(env_params, key, first, action)
    _check_like("the state after a step", timestep.env_state, first)
    return without_faults((first, timestep))


def _network(network: Network, _: None, key: Array) -> Any:
    params = network.init(key)
    obs = jax.random.normal(key, [math.prod(network.obs_shape)])
    q, activations = network.forward(params, obs[None])
    _check_like("Q of one observation", q[0], jnp.zeros(network.num_actions))
    grads = jax.grad(lambda params: network.q_values(params, obs[None]).sum())(params)
    return params, q, activations, grads


def _loss(plugin: BoundPlugin, arguments: Arguments, key: Array) -> Any:
    loss, td_error = partial(plugin, arguments), jax.random.normal(key)
    _check_like("the loss of one error", loss(td_error), td_error)
    return jax.value_and_grad(loss)(td_error)


def _bootstrap(
    rule: BoundPlugin, num_actions: int, arguments: Arguments, key: Array
) -> Any:
    q_online, q_target = jax.random.normal(key, (2, num_actions))
    value = rule(arguments, q_online, q_target)
    _check_like("the value of one state", value, q_online[0])
    return value


def _optimizer(
    factory: BoundPlugin, network: Network, traced: tuple[Arguments, Array], key: Array
) -> Any:
    if isinstance(factory.ref.load(), optax.GradientTransformation):
        raise StudyError(
            "optimizer must be a function of the learning rate, such as optax.adamw, "
            "and not what that returns. Give its other arguments as optimizer_params."
        )
    params = network.init(key)
    first = factory(*traced).init(params)
    change, second = factory(*traced).update(params, first, params)
    _check_like("the state after an update", second, first)
    return change, second


def _check_like(what: str, found: Any, expected: Any) -> None:
    """Raise an error unless two pytrees have the same shapes and dtypes."""
    try:
        chex.assert_trees_all_equal_shapes_and_dtypes(
            *jax.tree.map(jnp.asarray, (found, expected))
        )
    except AssertionError as error:
        raise TypeError(f"{what} has the wrong shape or type. {error}") from None
