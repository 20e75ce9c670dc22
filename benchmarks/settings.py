"""Measure how much training time each setting and diagnostic adds to plain DQN."""

import argparse
import os
import statistics
from dataclasses import replace

from arena import CORES
from tables import describe_machine, print_table

import jaxrl_div as jd
from jaxrl_div.execution import engine, placement, plan
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.learners.dqn.settings import DIAGNOSTICS
from jaxrl_div.store.finished import TRAINING, FinishedBatch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument(
    "--checks", action="store_true", help="Time the verdict's checks instead."
)
options = parser.parse_args()

STEPS = 100_000
PLAIN = {"env": "CartPole-v1", "steps": STEPS}
MAZE = {"problem": "empty-maze", "problem_params": {"size": 4}, "steps": STEPS}
PRIORITISED = {"env": "CartPole-v1", "priority_alpha": 0.6, "steps": 20 * STEPS}
SETTINGS = {
    "bootstrap": "double",
    "n_step": 10,
    "priority_alpha": 0.6,
    "target_tau": 0.01,
    "layer_norm": True,
    "weight_decay": 0.01,
    "max_grad_norm": 10,
    "dueling": True,
    "update_every": 4,
    "loss": "optax:l2_loss",
}


def cost_of_change(base, change):
    """Return, as text, the ratio of the times with and without `change` to `base`.

    The time of one step with the change follows in brackets. The two take turns.
    """
    studies = [jd.Study(settings=s, seeds=1) for s in (base, base | change)]
    pairs = [
        [
            jd.run(study, device="cpu", progress=False).training_seconds
            for study in studies
        ]
        for _ in range(options.rounds)
    ]
    ratio = statistics.median(changed / plain for plain, changed in pairs)
    step_seconds = statistics.median(changed for _, changed in pairs) / base["steps"]
    return f"{ratio:.2f} ({step_seconds * 1e6:.1f} µs)"


def cost_of_checks(settings):
    """Return, as text, the ratio of the times with and without the verdict's checks.

    The two take turns.
    """
    study, on_cpu = jd.Study(settings=settings, seeds=1), placement.Placement("cpu")
    plans = [
        plan.make(study, on_cpu, learner=learner)
        for learner in (DQN, replace(DQN, monitor=None))
    ]

    def training_seconds(planned):
        events = engine.run(planned, show_progress=False)
        return sum(e.seconds[TRAINING] for e in events if isinstance(e, FinishedBatch))

    pairs = ([*map(training_seconds, plans)] for _ in range(options.rounds))
    return f"{statistics.median(checked / plain for checked, plain in pairs):.3f}"


describe_machine()
os.sched_setaffinity(0, CORES[-1:])
if options.checks:
    shapes = {
        "CartPole": PLAIN,
        "Acrobot": PLAIN | {"env": "Acrobot-v1"},
        "CartPole, 700 episodes": {"env": "CartPole-v1", "episodes": 700},
        "CartPole, 20,000 steps": PLAIN | {"steps": 20_000},
        "CartPole, 5,000 steps": PLAIN | {"steps": 5000},
        "[64, 64], 20,000 steps": PLAIN | {"steps": 20_000, "hidden": [64, 64]},
    }
    print_table(
        "", {"time ÷ unchecked": {n: cost_of_checks(s) for n, s in shapes.items()}}
    )
    raise SystemExit
cases = {
    f"{name} = {value}": (PLAIN, {name: value}) for name, value in SETTINGS.items()
}
for name in DIAGNOSTICS:
    cases[name] = MAZE if name == "true_error" else PLAIN, {"diagnostics": [name]}
# The larger replay buffer is full for half of the run.
cases["prioritised, capacity 1e6 ÷ 1e4"] = (
    PRIORITISED | {"capacity": 10**4},
    {"capacity": 10**6},
)
column = {name: cost_of_change(*case) for name, case in cases.items()}
print_table("", {"time ÷ plain (a step)": column})
