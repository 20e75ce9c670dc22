"""The hand-written layers, however they are compiled, against NumPy in float64."""

import re
from itertools import pairwise

import jax
import numpy as np
import pytest
from helpers import compiled_block, in_a_fused_loop, planned
from jax import lax

import jaxrl_div as jd
from jaxrl_div.execution.executors import processes
from jaxrl_div.learners.deep import networks

SHALLOW = 33  # draws one thin hidden layer, of a width that needs padding


def at_random(seed):
    """Sizes that leave every kind of remainder of a tile, on both sides of `THIN`."""
    rng = np.random.default_rng(seed)
    batch, inputs, actions = rng.integers([1, 1, 2], [40, 33, 30]).tolist()
    hidden = tuple(rng.integers(1, 90, seed % 4).tolist())
    network = networks.layered((inputs,), actions, (), hidden, False, False)
    sizes = [inputs, *hidden, actions]
    params = [
        networks.Layer(rng.normal(0, a**-0.5, (a, b)), rng.normal(size=b))
        for a, b in pairwise(sizes)
    ]
    params[-1] = params[-1]._replace(w=params[-1].w.T)
    obs, dq = rng.normal(size=(batch, inputs)), rng.normal(size=batch)
    params, obs, dq = jax.tree.map(np.float32, (tuple(params), obs, dq))
    return network, (params, obs, rng.integers(actions, size=batch, dtype=np.int32), dq)


def passes_of(network):
    def passes(params, obs, action, dq):
        q, backward = jax.vjp(lambda p: network.q_taken(p, obs, action), params)
        return network.q_values(params, obs), q, backward(dq)[0]

    return passes


def in_numpy(params, obs, action, dq):
    *hidden, head = jax.tree.map(np.float64, params)
    inputs = [np.float64(obs)]
    for w, b in hidden:
        inputs.append(np.maximum(inputs[-1] @ w + b, 0))
    values = inputs[-1] @ head.w.T + head.b
    dz = np.eye(len(head.b))[action] * dq[:, None]
    grads, dx = [(dz.T @ inputs[-1], dz.sum(0))], dz @ head.w
    for (w, _), (x, after) in zip(hidden[::-1], [*pairwise(inputs)][::-1], strict=True):
        dz = dx * (after > 0)
        grads.insert(0, (x.T @ dz, dz.sum(0)))
        dx = dz @ w.T
    return values, values[np.arange(len(action)), action], grads


def assert_right(found, arguments):
    pairs = zip(*map(jax.tree.leaves, (found, in_numpy(*arguments))), strict=True)
    for ours, expected in pairs:
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


def in_a_worker(function, *arguments):
    with processes.Workers(1) as pool:
        return pool.call(function, *arguments).result()


@pytest.mark.parametrize("seed", [*range(10), SHALLOW])
def test_inside_a_workers_fused_loop(seed):
    network, arguments = at_random(seed)
    found, text = in_a_worker(in_a_fused_loop, passes_of(network), arguments)
    assert " while(" not in text[text.index("ENTRY") :]
    assert_right(found, arguments)


@pytest.mark.parametrize("seed", [*range(10, 15), SHALLOW])
def test_as_an_accelerator_spells_them(seed, monkeypatch):
    monkeypatch.setattr(
        lax, "platform_dependent", lambda *args, cpu, default: default(*args)
    )
    network, arguments = at_random(seed)
    two_runs = jax.tree.map(lambda x: np.stack([np.zeros_like(x), x]), arguments)
    found = jax.jit(jax.vmap(passes_of(network)))(*two_runs)
    assert_right(jax.tree.map(lambda x: x[1], found), arguments)


@pytest.mark.parametrize("seed", [2, SHALLOW])
def test_q_values_have_a_forward_derivative(seed):
    network, (params, obs, *_) = at_random(seed)
    _, forward = jax.jvp(lambda x: network.q_values(params, x).sum(), [obs], [obs])
    backward = jax.grad(lambda x: network.q_values(params, x).sum())(obs)
    assert float(forward) == pytest.approx(float((backward * obs).sum()), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hidden", "fused"), [([128], True), ([64, 48, 256], True), ([512, 512], False)]
)
def test_workers_fuse_the_loop_only_where_that_is_faster(hidden, fused):
    study = jd.Study(settings={"env": "Acrobot-v1", "hidden": hidden})
    text = in_a_worker(compiled_block, next(planned(study).tasks()))
    assert (" while(" not in text[text.index("ENTRY") :]) == fused

    # A product with a transposed operand would be computed one number at a time.
    product = r"f32\[(\d+),(\d+)\]\S* dot\(.*?lhs_contracting_dims={(.)}.*?dims={(.)}"
    wide = [x for x in re.findall(product, text) if "1" not in x[:2]]
    assert len(wide) >= 4 * (len(hidden) - 1)
    assert {x[2:] for x in wide} <= {("1", "0")}
