import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl_div import operators
from jaxrl_div.learners.deep import networks, replay


def test_target_is_reward_plus_discounted_best_and_has_no_gradient():
    target = jax.value_and_grad(lambda q: operators.q_learning_target(1.0, 0.5, q))
    online, frozen = jnp.array([1.0, 4, 2]), jnp.array([6.0, 3, 5])
    assert (target(online)[0], target(frozen)[0]) == (3, 4)
    assert not target(online)[1].any()


def test_operators_refuse_a_batch():
    with pytest.raises(AssertionError, match="rank"):
        operators.q_learning_target(jnp.ones(3), jnp.ones(3), jnp.ones((3, 2)))


@pytest.mark.parametrize(
    ("loss", "error", "value", "slope"),
    [
        (operators.squared_loss, -3.0, 9, -6),
        (operators.huber_loss, 0.5, 0.125, 0.5),
        (operators.huber_loss, -3.0, 2.5, -1),
        (operators.clipped_loss, -0.5, 0.25, -1),
        (operators.clipped_loss, 3.0, 1, 0),
    ],
)
def test_losses(loss, error, value, slope):
    assert jax.value_and_grad(loss)(error) == (value, slope)


def test_epsilon_greedy_explores_with_probability_epsilon():
    def act(coin):
        q = jnp.array([0.0, 2, 2, 1])
        return operators.epsilon_greedy(q, 0.25, coin=coin, random_action=jnp.int32(3))

    actions = jax.vmap(act)(jnp.arange(64) / 64)
    assert np.bincount(actions).tolist() == [0, 48, 0, 16]


@given(st.integers(0, 1000), st.integers(0, 500))
def test_linear_decay(count, duration):
    value = operators.linear_decay(count, start=1.0, end=0.1, duration=duration)
    expected = np.interp(count, [0, duration], [1, 0.1]) if duration else 0.1
    assert value == pytest.approx(expected, abs=1e-6)


@given(st.integers(1, 2**31 - 1), st.integers(0, 2**32 - 1))
def test_random_index_is_exact(n, bits):
    assert replay.below(n, jnp.uint32(bits)) == n * bits >> 32


@pytest.mark.parametrize("seed", range(4))
def test_shallow_network_equals_the_plain_form_and_its_gradient(seed):
    rng = np.random.default_rng(seed)
    inputs, actions, batch = rng.integers(1, [17, 11, 40])
    sizes = (inputs,), actions, (), (20 + seed,), seed in (1, 3), seed in (2, 3)
    params = networks.QNetwork(*sizes).init(jax.random.key(seed))
    params = jax.tree.map(lambda x: x + rng.normal(0, 0.1, x.shape).astype("f"), params)
    obs = jnp.asarray(rng.normal(size=(batch, inputs)), jnp.float32)
    action = jnp.asarray(rng.integers(actions, size=batch), jnp.int32)

    def everything(network):
        def loss(params, obs):
            return jnp.sin(network.q_taken(params, obs, action)).sum()

        return network.q_values(params, obs), jax.value_and_grad(loss, (0, 1))(
            params, obs
        )

    fast, plain = (
        jax.tree.leaves(jax.jit(everything, static_argnums=0)(kind(*sizes)))
        for kind in (networks.Shallow, networks.QNetwork)
    )
    for ours, expected in zip(fast, plain, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=2e-5)


def test_parameters_start_uniform_within_one_over_root_fan_in():
    params = networks.QNetwork((4,), 300, (), (400,), False, False).init(
        jax.random.key(0)
    )
    for layer, fan_in in zip(params, (4, 400), strict=True):
        for array in layer:
            scaled = np.ravel(array) * fan_in**0.5
            assert -1 <= scaled.min() < -0.95 < 0.95 < scaled.max() <= 1
            assert scaled.std() == pytest.approx(3**-0.5, rel=0.1)
