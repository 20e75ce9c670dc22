"""Count how often DQN's verdict is right.

The three parts are the settings on which the thresholds were calibrated, other tasks,
and finite problems whose Q* is known. docs/verdicts.md gives the figures.
"""

import argparse
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from true_error import with_true_error

import jaxrl_div as jd
from jaxrl_div.execution import engine, placement, plan
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.store import collation
from jaxrl_div.store.finished import FinishedBatch
from jaxrl_div.store.labelling import runs_table

CALIBRATION = runpy.run_path(Path(__file__).parents[1] / "tests/calibration.py")
grid, on_grid = CALIBRATION["grid"], CALIBRATION["on_grid"]

QUICK_LEARNING = {"target_period": 100, "steps": 60_000, "epsilon_decay": 20_000}
OTHER_TASKS = {
    "CartPole, γ = 0.9": {"env": "CartPole-v1", "gamma": 0.9},
    "CartPole, γ = 0.999, no target": {
        "env": "CartPole-v1",
        "gamma": 0.999,
        "target_network": False,
    },
    "CartPole, γ = 1, no target": {
        "env": "CartPole-v1",
        "gamma": 1.0,
        "target_network": False,
        "loss": "huber",
    },
    "MountainCar, γ = 0.9": {"env": "MountainCar-v0", "gamma": 0.9} | QUICK_LEARNING,
    "Acrobot, γ = 0.95": {"env": "Acrobot-v1", "gamma": 0.95} | QUICK_LEARNING,
    "FrozenLake": {"env": "FrozenLake-misc"} | QUICK_LEARNING,
    "UmbrellaChain": {"env": "UmbrellaChain-bsuite"} | QUICK_LEARNING,
    "SimpleBandit": {"env": "SimpleBandit-bsuite"} | QUICK_LEARNING,
    "BernoulliBandit": {"env": "BernoulliBandit-misc"} | QUICK_LEARNING,
    "DiscountingChain": {"env": "DiscountingChain-bsuite"} | QUICK_LEARNING,
    "DiscountingChain, bootstrapped": {
        "env": "DiscountingChain-bsuite",
        "time_limit": "bootstrap",
    }
    | QUICK_LEARNING,
    "MetaMaze paying 1,000": {"env": "MetaMaze-misc", "env_params": {"reward": 1000.0}}
    | QUICK_LEARNING,
    "grid paying 10,000, γ = 0.9": on_grid(1e4, gamma=0.9),
    "grid paying 0.001, γ = 0.5": on_grid(1e-3, gamma=0.5),
    "grid paying −1, no target": on_grid(-1, target_network=False),
    "grid paying 1 again and again, period 20": on_grid(
        1, problem=grid(1, ends=False), target_period=20
    ),
}


def random_mdp(seed, scale, reward_share):
    """Return an MDP of 30 states in a plane, which has no terminal state.

    Each state has 3 actions with 3 successors each. A share `reward_share` of the
    actions has a reward, drawn from a normal with standard deviation `scale`.
    """
    rng, shape = np.random.default_rng(seed), (30, 3, 3)
    return jd.MDP(
        rng.dirichlet(np.ones(3), shape[:2]),
        scale * rng.normal(size=shape[:2]) * (rng.random(shape[:2]) < reward_share),
        successors=rng.integers(30, size=shape),
        coordinates=rng.uniform(0, 5, (30, 2)),
        name=f"random, {reward_share:.0%} paying about {scale:g}",
    )


def verdict_counts(cases):
    """Run six seeds of each `{name: settings}`, and summarise their verdicts."""
    summary = jd.summary(CALIBRATION["run"](cases))
    verdicts = ["diverged", "judged", "still_growing"]
    values = ["sample_low", "sample_high", "value_low", "value_high", "best_return"]
    return summary[verdicts + values]


def errors_against_q_star(seed):
    """Count the accurate runs flagged and the inflated runs missed, by problem."""
    problems = [grid(0.01, 5), grid(1, 5), grid(100, 5), grid(1, 5, ends=False)]
    problems += [grid(0.05, 4, ends=False), jd.maze("G...\n.#..\n....", name="maze")]
    problems += [
        random_mdp(seed, 1, 0.05),
        random_mdp(seed + 1, 10, 1),
        random_mdp(seed + 2, 0.1, 0.2),
    ]
    settings = {"steps": 20_000, "epsilon_decay": 5000, "episode_limit": 100}
    settings |= {"hidden": [32, 32], "curve_points": 12}
    study = jd.Study(
        settings=settings
        | {"diagnostics": "true_error", "diagnostic_interval": 20_000},
        grid={
            "problem": problems,
            "features": ["tabular", "raw"],
            "gamma": [0.9, 0.99, 0.999],
            "learning_rate": [3e-4, 3e-3],
            "target_period": [1, 20, 200],
            "loss": ["mse", "huber"],
        },
        seeds=[seed, seed + 1],
    )
    on_cpu = placement.Placement("cpu")
    planned = plan.make(study, on_cpu, learner=replace(DQN, outcome=with_true_error))
    events = engine.run(planned, show_progress=False)
    batches = (event for event in events if isinstance(event, FinishedBatch))
    runs = runs_table(collation.collate_runs(study, planned.layout, batches, [], 0))
    accurate = runs.sample_error < 0.05 * runs.true_size
    highest = np.maximum(runs.true_max, runs.initial_max)
    inflated = runs.sample_mean > highest + runs.true_size
    table = (
        pd.DataFrame(
            {
                "runs": 1,
                "accurate": accurate,
                "flagged": accurate & runs.diverged,
                "inflated": inflated,
                "missed": inflated & ~runs.diverged,
            }
        )
        .groupby(runs.problem)
        .sum()
    )
    return pd.concat([table, table.sum().to_frame("all").T])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--part", choices=["calibration", "others", "truth"], action="append"
)
parser.add_argument(
    "--seed", type=int, default=1, help="Seed the runs and MDPs of the part `truth`."
)
options = parser.parse_args()
parts = {
    "calibration": lambda: verdict_counts(
        {n: case[0] for n, case in CALIBRATION["CASES"].items()}
    ),
    "others": lambda: verdict_counts(OTHER_TASKS),
    "truth": lambda: errors_against_q_star(options.seed),
}
for name in options.part or parts:
    print(parts[name]().to_string(float_format="{:.3g}".format), end="\n\n")
