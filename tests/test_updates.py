"""Training equals an independent NumPy float64 implementation."""

import jax
import numpy as np
import pytest
from helpers import AGENTS, stored_transitions
from numpy_dqn import NumpyDQN

import jaxrl_div as jd
from jaxrl_div.learners.dqn.learner import DQN

UPDATES, SEED = 50, 3
draw = jax.jit(DQN.draw, static_argnums=0)


def arrays_of(params):
    *hidden, head = params
    return [*(array for layer in hidden for array in layer), head.w.T, head.b]


def follow(**given):
    """Step a run with NumPy beside it, and return NumPy's learner and last batches."""
    settings = {
        "env": "CartPole-v1",
        "batch_size": 32,
        "target_period": 7,
        "loss": "mse",
        "optimizer": "adam",
        "epsilon_start": 0.5,
        **AGENTS["both"],
    } | given
    batch = settings["batch_size"]
    settings["steps"] = batch + UPDATES
    structure, hypers = jd.dqn.configure(**settings)
    hypers = jax.tree.map(lambda leaf: leaf[0], hypers)
    state = jd.dqn.init(structure, hypers, SEED)
    start = arrays_of(state.model.params)
    theirs = NumpyDQN(
        start,
        loss=settings["loss"],
        optimizer=settings["optimizer"],
        rate=1e-3,
        period=settings["target_network"] and 7,
    )

    batches = []
    for t in range(settings["steps"]):
        drawn = draw(structure, hypers, state, state.steps)
        greedy = theirs.layers(theirs.arrays, state.position.obs)[-1].argmax()
        explores = drawn.coin < 0.5 - 0.4 * t / 40_000
        state, seen = jd.dqn.step(structure, hypers, state)
        [action] = stored_transitions(structure, state, [t]).action
        assert action == (drawn.random_action if explores else greedy)
        if t >= batch:
            slots = drawn.slots if settings["replay"] else range(t - batch + 1, t + 1)
            q = theirs.update(*stored_transitions(structure, state, slots))
            np.testing.assert_allclose(
                [seen.q_min, seen.q_max], [q.min(), q.max()], rtol=1e-4, atol=1e-4
            )
            batches.append((int(seen.episode), np.abs(q).max()))

    for ours, expected, first in zip(
        arrays_of(state.model.params), theirs.arrays, start, strict=True
    ):
        moved = np.abs(expected - first).max()
        assert moved > 1e-4
        np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-3 * moved)
    episodes = int(state.episodes)
    window = [q for episode, q in batches if episode < episodes or not episodes]
    return theirs, settings, max(window)


@pytest.mark.parametrize("loss", ["mse", "huber", "clipped"])
@pytest.mark.parametrize("agent", AGENTS)
def test_each_loss_and_agent(agent, loss):
    theirs, _, _ = follow(loss=loss, **AGENTS[agent])
    sizes = np.abs(theirs.errors)
    assert sizes.min() < 1 < sizes.max(), "both pieces of each loss must be used"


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
    _, settings, max_q = follow(**settings)
    study = jd.Study(settings=settings | {"window": 1000}, seeds=[SEED, 4])
    for schedule in ("cpu", "accelerator"):
        results = jd.run(study, schedule=schedule, device="cpu")
        np.testing.assert_allclose(results.max_q.sel(seed=SEED), max_q, rtol=1e-3)
