"""Runs whose right verdict is known, for the tests and benchmarks/verdicts.py."""

import numpy as np

import jaxrl_div as jd


def grid(reward, size=7, ends=True):
    """A square with four moves, which pays only for entering its far corner.

    If that corner does not end the episode, every move from it leads to the start.
    """
    y, x = np.divmod(np.arange(size**2), size)
    moves = [(0, -1), (1, 0), (0, 1), (-1, 0)]
    after = [
        (y + dy).clip(0, size - 1) * size + (x + dx).clip(0, size - 1)
        for dx, dy in moves
    ]
    successors, goal = np.stack(after, 1)[..., None], size**2 - 1
    successors[goal] = 0
    return jd.MDP(
        np.ones(successors.shape),
        reward * (successors == goal),
        successors=successors,
        terminal=[goal] if ends else [],
        start=0,
        coordinates=np.stack([x, y], 1),
        name=f"grid paying {reward:g}" + ("" if ends else " again and again"),
    )


def on_grid(reward, **settings):
    return {
        "problem": grid(reward),
        "features": "raw",
        "hidden": [64, 64],
        "steps": 20_000,
        "epsilon_decay": 5000,
        "episode_limit": 100,
        "target_period": 100,
    } | settings


CARTPOLE = {"env": "CartPole-v1"}
NO_TARGET = CARTPOLE | {"target_network": False}
SLOW = NO_TARGET | {"learning_rate": 1.93e-4, "epsilon_decay": 4000}
SOUND = {"bootstrap": "double", "learning_rate": 5e-4, "epsilon_decay": 30_000}
SOUND |= {"steps": 150_000, "n_step": 5, "layer_norm": True, "batch_size": 64}
SOUND |= {"target_period": 500, "epsilon_end": 0.05, "warmup": 2000}

# Settings, and how many of seeds 1 to 6 diverged and were still growing when the rule's
# thresholds were chosen, with a separate implementation of it.
CASES = {
    "CartPole, the baselines agent": (CARTPOLE | SOUND, 0, 0),
    "CartPole": (CARTPOLE, 0, 6),
    "Acrobot": ({"env": "Acrobot-v1"}, 0, 6),
    "MountainCar": ({"env": "MountainCar-v0"}, 0, 6),
    "CartPole, γ = 0": (CARTPOLE | {"gamma": 0.0, "steps": 5000}, 0, 0),
    "Catch": ({"env": "Catch-bsuite", "steps": 40_000, "epsilon_decay": 10_000}, 0, 0),
    "DeepSea": ({"env": "DeepSea-bsuite", "steps": 60_000}, 0, 0),
    "MemoryChain": ({"env": "MemoryChain-bsuite", "steps": 60_000}, 0, 0),
    "grid paying 1": (on_grid(1), 0, 0),
    "grid paying 100": (on_grid(100), 0, 0),
    "FourRooms, 20,000 steps": ({"env": "FourRooms-misc", "steps": 20_000}, 1, 2),
    "FourRooms": ({"env": "FourRooms-misc"}, 0, 0),
    "Acrobot, no target network": (
        {"env": "Acrobot-v1", "target_network": False, "capacity": 10_000},
        0,
        0,
    ),
    "grid, period 20": (on_grid(1, target_period=20), 6, 0),
    "grid, layer norm": (on_grid(1, target_network=False, layer_norm=True), 5, 0),
    "grid paying 0.01": (on_grid(0.01), 5, 0),
    "grid paying nothing": (on_grid(0), 6, 0),
    "CartPole, neither trick": (NO_TARGET | {"replay": False}, 5, 0),
    "CartPole, no target network": (NO_TARGET, 6, 0),
    "CartPole, period 100": (CARTPOLE | {"target_period": 100}, 6, 0),
    "CartPole, slow, 10,000 steps": (SLOW | {"steps": 10_000}, 0, 6),
    "CartPole, slow, 80,000 steps": (SLOW | {"steps": 80_000}, 6, 0),
}


def run(cases):
    """Six seeds of each of these settings, along the axis `case`."""
    return jd.run(jd.Study(grid={"case": cases}, seeds=6), device="cpu", progress=False)
