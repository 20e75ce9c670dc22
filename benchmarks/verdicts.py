"""How often the verdict is right: on its calibration, other tasks, and against Q*."""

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
from jaxrl_div.store.finished import Finished
from jaxrl_div.store.labelling import runs_table

KNOWN = runpy.run_path(Path(__file__).parents[1] / "tests/calibration.py")
grid, on_grid = KNOWN["grid"], KNOWN["on_grid"]

FAST = {"target_period": 100, "steps": 60_000, "epsilon_decay": 20_000}
OTHERS = {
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
    "MountainCar, γ = 0.9": {"env": "MountainCar-v0", "gamma": 0.9} | FAST,
    "Acrobot, γ = 0.95": {"env": "Acrobot-v1", "gamma": 0.95} | FAST,
    "FrozenLake": {"env": "FrozenLake-misc"} | FAST,
    "UmbrellaChain": {"env": "UmbrellaChain-bsuite"} | FAST,
    "SimpleBandit": {"env": "SimpleBandit-bsuite"} | FAST,
    "BernoulliBandit": {"env": "BernoulliBandit-misc"} | FAST,
    "DiscountingChain": {"env": "DiscountingChain-bsuite"} | FAST,
    "DiscountingChain, bootstrapped": {
        "env": "DiscountingChain-bsuite",
        "time_limit": "bootstrap",
    }
    | FAST,
    "MetaMaze paying 1,000": {"env": "MetaMaze-misc", "env_params": {"reward": 1000.0}}
    | FAST,
    "grid paying 10,000, γ = 0.9": on_grid(1e4, gamma=0.9),
    "grid paying 0.001, γ = 0.5": on_grid(1e-3, gamma=0.5),
    "grid paying −1, no target": on_grid(-1, target_network=False),
    "grid paying 1 again and again, period 20": on_grid(
        1, problem=grid(1, ends=False), target_period=20
    ),
}


def random_mdp(seed, scale, paying):
    """30 states in a plane, with 3 actions of 3 successors, and no end."""
    rng, shape = np.random.default_rng(seed), (30, 3, 3)
    return jd.MDP(
        rng.dirichlet(np.ones(3), shape[:2]),
        scale * rng.normal(size=shape[:2]) * (rng.random(shape[:2]) < paying),
        successors=rng.integers(30, size=shape),
        coordinates=rng.uniform(0, 5, (30, 2)),
        name=f"random, {paying:.0%} paying about {scale:g}",
    )


def counts(cases):
    summary = jd.summary(KNOWN["run"](cases))
    shown = "diverged judged still_growing sample_low sample_high value_low value_high"
    return summary[[*shown.split(), "best_return"]]


def against_the_truth(seed):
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
    where = placement.Placement("cpu")
    planned = plan.make(study, where, learner=replace(DQN, outcome=with_true_error))
    events = engine.run(planned, show_progress=False)
    batches = (event for event in events if isinstance(event, Finished))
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
    "--seed", type=int, default=1, help="of the runs and MDPs against Q*"
)
options = parser.parse_args()
parts = {
    "calibration": lambda: counts({n: case[0] for n, case in KNOWN["CASES"].items()}),
    "others": lambda: counts(OTHERS),
    "truth": lambda: against_the_truth(options.seed),
}
for name in options.part or parts:
    print(parts[name]().to_string(float_format="{:.3g}".format), end="\n\n")
