"""Timing the `planning` and `linear` learners against NumPy."""

from arena import Entry
from interfaces import compare
from tables import print_rows

UPDATES = ["standard", "averaging"]
PLANNING = {  # Each entry gives the settings, and the values of γ.
    "51 × 51, slices": ({"features": "slices"}, [step / 20 for step in range(21)]),
    "51 × 51, tabular": ({"features": "tabular"}, [step / 20 for step in range(21)]),
    "101 × 101, tiles": (
        {"features": "tiles", "problem_params": {"size": 101}, "max_sweeps": 300},
        [0.8, 0.9, 0.95],
    ),
}
ONLINE = {
    "maze, tabular": {"problem": "empty-maze", "features": "tabular"},
    "maze, slices": {"problem": "empty-maze", "features": "slices"},
    "MountainCar, tiles": {"env": "MountainCar-v0", "features": "tiles"},
}
STEPS = 50_000


def planning_row(name, options):
    """Time one case of `PLANNING`, and return its table row."""
    settings, gammas = PLANNING[name]
    settings = settings | {"problem": "empty-maze"}
    runs = {"grid": {"gamma": gammas, "update": UPDATES}, "seeds": 4}
    study = {"kind": "planning", "settings": settings} | runs
    baselines = {"NumPy": Entry("numpy_planning.py", settings | runs)}
    return name, compare(study, baselines, options, study | {"seeds": 1})[1]


def online_row(name, options):
    """Time one case of `ONLINE`, and return its table row."""

    def numpy_entry(**job):
        return Entry("numpy_online.py", {"features": ONLINE[name]["features"]} | job)

    def study(seeds, steps):
        settings = ONLINE[name] | {"steps": steps, "epsilon_decay": 0}
        return {"kind": "linear", "settings": settings, "seeds": seeds}

    baselines = {
        "NumPy loop": numpy_entry(steps=STEPS, seeds=1, vectorised=False),
        "NumPy, vectorised": numpy_entry(steps=2000, seeds=1000, vectorised=True),
    }
    runs = 100 if options.device == "cpu" else 1000
    return name, compare(study(runs, STEPS), baselines, options, study(25, 8192))[1]


def main(options):
    """Print the table of each learner."""
    for corner, row, names in (
        ("planning, thousand sweeps/s", planning_row, PLANNING),
        ("linear, thousand updates/s", online_row, ONLINE),
    ):
        print_rows(corner, (row(n, options) for n in names if options.only.search(n)))
