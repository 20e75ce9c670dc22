"""The tuned layers equal the plain network and its `jax.grad`, however they compile.

The plain network is in turn held to an independent implementation in NumPy.
"""

import re
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import compiled_block, in_a_fused_loop, planned
from jax import lax
from numpy_dqn import NumpyDQN

import jaxrl_div as jd
from jaxrl_div.execution.executors import processes
from jaxrl_div.learners.deep.fast.networks import ShallowQNetwork, tune
from jaxrl_div.learners.deep.networks import QNetwork

# For each body: the most inputs and actions, and its convolutions and dense layers.
# The limits lie on both sides of `layers.THIN`.
BODIES = {
    "linear": (32, 0, 0),
    "shallow": (16, 0, 1),
    "wide input": (32, 0, 1),
    "deep": (16, 0, 2),
    "deeper": (32, 0, 3),
    "conv": (8, 1, 1),
    "two convs": (8, 2, 0),
}
CASES = list(product(BODIES, ["", "layer_norm"], ["", "dueling"]))
every_case = pytest.mark.parametrize("case", CASES, ids=" ".join)
# Each body once, with both options on.
each_body = pytest.mark.parametrize("case", CASES[3::4], ids=" ".join)


def random_case(case):
    """Return a plain network and its arguments, with sizes that leave ragged tiles."""
    body, layer_norm, dueling = case
    most, convolutions, depth = BODIES[body]
    rng = np.random.default_rng(CASES.index(case))
    inputs, actions = rng.integers([most // 2 + 1, 2], most + 1).tolist()
    batch = int(rng.integers(2, 40))
    network = QNetwork(
        obs_shape=(inputs, 6, 3) if convolutions else (inputs,),
        num_actions=actions,
        channels=tuple(rng.integers(3, 20, convolutions).tolist()),
        hidden=tuple(rng.integers(3, 90, depth).tolist()),
        layer_norm=bool(layer_norm and (convolutions or depth)),
        dueling=bool(dueling),
    )

    def random_like(leaf):
        return np.float32(rng.normal(0, leaf.shape[0] ** -0.5, leaf.shape))

    params = jax.tree.map(random_like, jax.eval_shape(network.init, jax.random.key(0)))
    obs = np.float32(rng.normal(size=(batch, np.prod(network.obs_shape))))
    action = rng.integers(actions, size=batch, dtype=np.int32)
    return network, (params, obs, action, np.float32(rng.normal(size=batch)))


def values_and_gradients(network):
    def function(params, obs, action, weights):
        def weighted_sum(params, obs):
            q = network.q_taken(params, obs, action)
            return (weights * q).sum(), q

        (grads, obs_grad), q = jax.grad(weighted_sum, (0, 1), has_aux=True)(params, obs)
        return {
            "q_values": network.q_values(params, obs),
            "q_taken": q,
            "activations": network.forward(params, obs)[1],
            "grads": grads,
            "obs_grad": obs_grad,
        }

    return function


def in_float64(network, arguments):
    params, obs, action, weights = arguments
    params, obs, weights = jax.tree.map(np.float64, (params, obs, weights))
    with jax.enable_x64(True):
        function = jax.jit(values_and_gradients(network))
        return jax.device_get(function(params, obs, action, weights))


def assert_close(found, expected):
    def close(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)

    jax.tree.map(close, found, expected)


def in_a_worker(function, *arguments):
    with processes.Workers(1) as pool:
        return pool.call(function, *arguments).result()


def jitted(function, arguments):
    return jax.device_get(jax.jit(function)(*arguments))


@each_body
def test_the_plain_network_equals_numpy(case):
    network, arguments = random_case(case)
    if len(network.channels) > 1:  # The NumPy network has at most one convolution.
        network, arguments = random_case(("conv", "", ""))
    (*body, head), obs, action, weights = arguments
    reference = NumpyDQN(
        [*body, (head.w.T, head.b)],
        dueling=network.dueling,
        image=network.obs_shape if network.channels else None,
    )
    q, tape = reference.forward(reference.layers, obs)
    grads = reference.backward(tape, np.eye(q.shape[1])[action] * weights[:, None])
    grads[-1][0] = grads[-1][0].T

    found = in_float64(network, arguments)
    assert_close(found["q_values"], q)
    assert_close(jax.tree.leaves(found["grads"]), jax.tree.leaves(grads))


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=[] if all(c) else pytest.mark.slow) for c in CASES],
    ids=" ".join,
)
def test_inside_a_workers_fused_loop(case):
    network, arguments = random_case(case)
    assert isinstance(tune(network), ShallowQNetwork) == (case[0] == "shallow")
    function = values_and_gradients(tune(network))
    found, text = in_a_worker(in_a_fused_loop, function, arguments)
    assert " while(" not in text[text.index("ENTRY") :]
    assert_close(found, in_float64(network, arguments))


@pytest.mark.slow
@each_body
def test_as_a_user_compiles_them(case, with_default_flags):
    network, arguments = random_case(case)
    found = with_default_flags(jitted, values_and_gradients(tune(network)), arguments)
    assert_close(found, in_float64(network, arguments))


@each_body
def test_in_the_form_for_accelerators_under_vmap(case, monkeypatch):
    monkeypatch.setattr(
        lax, "platform_dependent", lambda *args, cpu, default: default(*args)
    )
    network, arguments = random_case(case)
    two_runs = jax.tree.map(lambda x: np.stack([np.zeros_like(x), x]), arguments)
    found = jitted(jax.vmap(values_and_gradients(tune(network))), two_runs)
    assert_close(jax.tree.map(lambda x: x[1], found), in_float64(network, arguments))


def with_each_entry_broken(arguments):
    """Stack copies in which one entry of one array is NaN, ∞ or −∞."""
    (leaves, tree), copies = jax.tree.flatten(arguments[:2]), []
    for index, value in product(range(len(leaves)), [np.nan, np.inf, -np.inf]):
        broken = [leaf.copy() for leaf in leaves]
        broken[index].flat[0] = value
        copies.append((*jax.tree.unflatten(tree, broken), *arguments[2:]))
    return jax.tree.map(lambda *x: np.stack(x), *copies)


@pytest.mark.slow
@every_case
def test_the_tuned_layers_hide_no_nan_or_infinity(case):
    network, arguments = random_case(case)
    copies = with_each_entry_broken(arguments)

    def for_each_copy(network):
        function = values_and_gradients(network)
        return lambda *copies: lax.map(lambda copy: function(*copy), copies)

    found, _ = in_a_worker(in_a_fused_loop, for_each_copy(tune(network)), copies)
    expected = jitted(for_each_copy(network), copies)
    for name in ("q_values", "q_taken"):
        broken = ~np.isfinite(expected[name])
        assert 0 < broken.mean() < 1
        if name == "q_taken" and case[0] == "shallow":
            # It never reads the head's weight of an inactive unit, where the plain
            # network has 0 · ∞. These three copies break that weight of unit 0.
            head_copies = slice(-9, -6)
            broken[head_copies] &= expected["activations"][0][head_copies, :, 0] > 0
        assert not np.isfinite(found[name][broken]).any(), name
        # The last three copies break the first observation, and must spare the others.
        assert_close(found[name][-3:, 1:], expected[name][-3:, 1:])


@pytest.mark.parametrize("body", ["shallow", "deep"])
def test_q_values_have_a_forward_derivative(body):
    network, (params, obs, *_) = random_case((body, "", ""))

    def derivative(network):
        return jax.jvp(lambda x: network.q_values(params, x), [obs], [jnp.sin(obs)])

    assert_close(derivative(tune(network)), derivative(network))


def test_parameters_start_uniform_within_one_over_root_fan_in():
    network = QNetwork(
        (4,),
        num_actions=300,
        channels=(),
        hidden=(400,),
        layer_norm=False,
        dueling=False,
    )
    for layer, fan_in in zip(network.init(jax.random.key(0)), (4, 400), strict=True):
        for array in layer:
            scaled = np.ravel(array) * fan_in**0.5
            assert -1 <= scaled.min() < -0.95
            assert 0.95 < scaled.max() <= 1
            assert scaled.std() == pytest.approx(3**-0.5, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hidden", "fused", "matrix_products"),
    [([128], True, 0), ([64, 48, 256], True, 8), ([512, 512], False, 4)],
)
def test_workers_fuse_the_loop_only_where_that_is_faster(
    hidden, fused, matrix_products
):
    study = jd.Study(settings={"env": "Acrobot-v1", "hidden": hidden})
    text = in_a_worker(compiled_block, next(planned(study).tasks()))
    assert (" while(" not in text[text.index("ENTRY") :]) == fused

    dot = r"f32\[(\d+),(\d+)\]\S* dot\(.*?lhs_contracting_dims={(.)}.*?dims={(.)}"
    wide = [x for x in re.findall(dot, text) if "1" not in x[:2]]
    if matrix_products:
        assert len(wide) >= matrix_products
        # A product with a transposed operand would be computed one number at a time.
        assert {x[2:] for x in wide} == {("1", "0")}
    else:  # One thin layer needs only vector-matrix products.
        assert " dot(" in text
        assert wide == []
