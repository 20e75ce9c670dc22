"""The operators, against values that are worked out from their equations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl_div import _xla, operators


def test_target_is_reward_plus_discounted_best_and_has_no_gradient():
    target = jax.value_and_grad(lambda q: operators.q_learning_target(1.0, 0.5, q))
    q, other = jnp.array([1.0, 4, 2]), jnp.array([6.0, 3, 5])
    assert (target(q)[0], target(other)[0]) == (3, 4)
    assert not target(q)[1].any()


def test_double_q_target_scores_the_first_action_that_the_selector_prefers():
    q, selector = jnp.array([6.0, 3, 5]), jnp.array([1.0, 4, 4])
    target, gradient = jax.value_and_grad(
        lambda q: operators.double_q_target(1.0, 0.5, q, selector_t=selector)
    )(q)
    assert target == 2.5
    assert not gradient.any()


def test_standard_updates_share_one_error_and_averaging_has_one_for_each_weight():
    weights, features = jnp.array([2.0, 8]), jnp.array([0.75, 0.25])  # Q = 3.5
    assert operators.standard_update(weights, features, 5.5).tolist() == [1.5, 0.5]
    assert operators.averaging_update(weights, features, 6.0).tolist() == [3, -0.5]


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
def test_a_loss_has_the_value_and_slope_of_its_equation(loss, error, value, slope):
    assert jax.value_and_grad(loss)(error) == (value, slope)


def test_epsilon_greedy_explores_with_probability_epsilon():
    def act(coin):
        q = jnp.array([0.0, 2, 2, 1])
        return operators.epsilon_greedy(q, 0.25, coin=coin, random_action=jnp.int32(3))

    actions = jax.vmap(act)(jnp.arange(64) / 64)
    assert np.bincount(actions).tolist() == [0, 48, 0, 16]


@given(st.integers(0, 1000), st.integers(0, 500))
def test_linear_decay_interpolates_and_then_stays(count, duration):
    value = operators.linear_decay(count, start=1.0, end=0.1, duration=duration)
    expected = np.interp(count, [0, duration], [1, 0.1]) if duration else 0.1
    assert value == pytest.approx(expected, abs=1e-6)


@given(st.integers(1, 2**31 - 1), st.integers(0, 2**32 - 1))
def test_randint_from_bits_is_the_high_word_of_the_product(n, bits):
    assert _xla.randint_from_bits(n, jnp.uint32(bits)) == n * bits >> 32
