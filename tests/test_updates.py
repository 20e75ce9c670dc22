"""Training equals an independent NumPy float64 implementation."""

from functools import partial
from operator import itemgetter

import jax
import numpy as np
import pytest
from helpers import AGENTS
from numpy_dqn import LOSS_DERIVATIVES, NumpyDQN

import jaxrl_div as jd
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.operators.losses import LOSSES

UPDATES, SEED = 50, 3


@partial(jax.jit, static_argnums=0)
def preview_step(structure, hypers, state):
    """Return a step's random numbers, and where each action would lead."""
    noise = DQN.draw(structure, hypers, state, state.steps)
    step = partial(structure.env.step, {}, noise.dynamics_key, state.actor.env_state)
    timesteps = jax.vmap(step)(np.arange(structure.env.num_actions))
    return noise._replace(dynamics_key=None), timesteps


def layers_of(params):
    *hidden, head = params
    return [*hidden, (head.w.T, head.b)]


def train_beside_numpy(**given):
    """Step a run with NumPy beside it, and return NumPy's learner and last batches.

    NumPy keeps its own buffer, and is told only which transitions were sampled.
    """
    settings = {
        "env": "CartPole-v1",
        "batch_size": 32,
        "target_period": 7,
        "epsilon_start": 0.5,
    } | given
    batch, n = settings["batch_size"], settings.get("n_step", 1)
    every = settings.get("update_every", 1)
    first = max(batch + n - 1, settings.get("warmup", 0))
    settings["steps"] = first + every * UPDATES
    structure, hypers = jd.dqn.configure(**settings)
    hypers = jax.tree.map(lambda leaf: leaf[0], hypers)
    state = jd.dqn.init(structure, hypers, SEED)
    start = layers_of(state.model.params)
    rule = {} if settings.get("target_network", True) else {"bootstrap": "q-learning"}
    image = (10, 10, 4) if "MinAtar" in settings["env"] else None
    reference = NumpyDQN(start, **settings | rule, image=image)

    batches, capacity = [], settings.get("capacity", 10**6)
    for t in range(settings["steps"]):
        noise, timesteps = jax.device_get(preview_step(structure, hypers, state))
        obs = np.asarray(state.actor.env_state.obs)
        action = reference.forward(reference.layers, obs[None])[0].argmax()
        if noise.coin < 0.5 - 0.4 * t / 40_000:
            action = noise.random_action
        after, reward, terminated, truncated, *_ = jax.tree.map(
            itemgetter(action), timesteps
        )
        reference.store(
            obs, action, reward, after.obs, terminated, terminated or truncated
        )
        state, diagnostics = jd.dqn.step(structure, hypers, state)
        if t < first or (t - first) % every:
            assert diagnostics.q_max == -np.inf
            continue
        newest = t + 1 - n
        if reference.settings.priority_alpha:
            ages = (
                newest - np.asarray(state.replay_buffer.new_priorities.leaves)
            ) % capacity
        elif settings.get("replay", True):
            ages = (t - noise.replay) % structure.sizes.replay
        else:
            ages = np.arange(batch)
        assert ages.max() <= min(newest, capacity - 1)
        q, error = reference.update(newest - ages)
        np.testing.assert_allclose(
            [
                diagnostics.q_min,
                diagnostics.q_max,
                diagnostics.mean_q,
                diagnostics.td_error,
            ],
            [q.min(), q.max(), q.mean(), np.abs(error).mean()],
            rtol=1e-4,
            atol=1e-4,
        )
        batches.append((int(diagnostics.episode), np.abs(q).max()))

    assert reference.updates == UPDATES
    trees = layers_of(state.model.params), reference.layers, start
    for ours, expected, before in zip(*map(jax.tree.leaves, trees), strict=True):
        moved = np.abs(expected - before).max()
        assert moved > 1e-5
        np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-3 * moved + 3e-7)
    episodes = int(state.episodes)
    window = [q for episode, q in batches if episode < episodes or not episodes]
    return reference, settings, max(window)


def test_the_settings_name_the_losses_that_there_are():
    assert list(DQNSettings.plugins["loss"]) == list(LOSSES) == list(LOSS_DERIVATIVES)


@pytest.mark.parametrize("loss", LOSS_DERIVATIVES)
@pytest.mark.parametrize("agent", AGENTS)
def test_each_loss_and_agent(agent, loss):
    reference, _, _ = train_beside_numpy(loss=loss, **AGENTS[agent])
    sizes = np.abs(reference.errors)
    assert sizes.min() < 1 < sizes.max(), "both pieces of each loss must be used"


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"env": "Acrobot-v1", "loss": "clipped"},
        {"env": "MountainCar-v0", "hidden": [33], "batch_size": 7},
        {"optimizer": "sgd", "hidden": []},
        {"optimizer": "rmsprop", "hidden": [24, 16]},
        # Large enough for the library kernels that XLA keeps for big products.
        {"optimizer": "sgd", "hidden": [512], "batch_size": 512},
        {"optimizer": "sgd", "hidden": [256, 256], "batch_size": 256},
    ],
    ids=str,
)
def test_other_shapes_and_optimisers_on_both_schedules(settings):
    _, settings, max_q = train_beside_numpy(**settings)
    study = jd.Study(settings=settings | {"window": 1000}, seeds=[SEED, 4])
    for schedule in ("cpu", "accelerator"):
        results = jd.run(study, schedule=schedule, device="cpu")
        np.testing.assert_allclose(results.max_q.sel(seed=SEED), max_q, rtol=1e-3)


SHORT = {"max_steps_in_episode": 11}  # so that both kinds of ending occur
FAST = {"learning_rate": 0.01}  # so that the two networks choose different actions


@pytest.mark.parametrize(
    "settings",
    [
        {"bootstrap": "q-learning"} | FAST,
        {"bootstrap": "double"} | FAST,
        {"bootstrap": "inverse-double"} | FAST,
        {"n_step": 4, "env_params": SHORT, "capacity": 40},
        {"n_step": 4, "env_params": SHORT, "capacity": 40, "replay": False},
        {"priority_alpha": 0.7, "priority_beta": 1.0, "capacity": 40},
        {"priority_alpha": 2.0, "priority_beta": 0.3, "capacity": 40},
        {"target_tau": 0.1, "target_period": 1},
        {"target_tau": 0.5, "target_period": 3},
        {"layer_norm": True},
        {"dueling": True, "env": "Acrobot-v1"},
        {"weight_decay": 3.0},
        {"update_every": 3, "warmup": 45},
        {"env": "Breakout-MinAtar", "channels": [3], "hidden": [8], "batch_size": 8},
    ],
    ids=str,
)
def test_each_setting_of_the_triad(settings):
    train_beside_numpy(**settings)


def step_and_train_beside_numpy(settings):
    _, settings, max_q = train_beside_numpy(**settings)
    configured = jd.dqn.configure(**settings | {"window": 1000})
    for schedule in ("cpu", "accelerator"):
        out = jd.dqn.train(*configured, [SEED, 4], schedule=schedule)
        np.testing.assert_allclose(out["max_q"][0], max_q, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"env": "Acrobot-v1"},
        {"hidden": [24, 16], "layer_norm": True, "n_step": 3, "priority_alpha": 0.6},
    ],
    ids=str,
)
def test_the_pure_functions_as_a_user_compiles_them(settings, with_default_flags):
    with_default_flags(step_and_train_beside_numpy, settings)


def test_gradient_clipping():
    reference, _, _ = train_beside_numpy(
        optimizer="sgd", learning_rate=0.02, max_grad_norm=3.5
    )
    assert min(reference.norms) < 3.5 < max(reference.norms)


@pytest.mark.slow
@pytest.mark.parametrize("hidden", [[24], [24, 16]], ids=str)
def test_all_of_them_at_once_on_both_schedules(hidden):
    _, settings, max_q = train_beside_numpy(
        hidden=hidden,
        layer_norm=True,
        dueling=True,
        bootstrap="double",
        n_step=3,
        priority_alpha=0.6,
        capacity=50,
        target_tau=0.3,
        weight_decay=0.5,
        max_grad_norm=1.0,
        update_every=2,
    )
    study = jd.Study(settings=settings | {"window": 1000}, seeds=[SEED, 4])
    for schedule in ("cpu", "accelerator"):
        results = jd.run(study, schedule=schedule, device="cpu")
        np.testing.assert_allclose(results.max_q.sel(seed=SEED), max_q, rtol=1e-3)
