"""Timing DQN against its peers, on many shapes of work.

The chosen shapes change one thing at a time from the network of the two-tricks study.
Random shapes follow them.
"""

import math
import random
from itertools import pairwise
from typing import NamedTuple

from arena import Entry, race
from interfaces import compare
from tables import print_rows

from jaxrl_div.arithmetic import ceil_div

ENV_SIZES = {  # the numbers of inputs and of actions
    "CartPole-v1": (4, 2),
    "MountainCar-v0": (2, 3),
    "Acrobot-v1": (6, 3),
    "FourRooms-misc": (4, 4),
    "DiscountingChain-bsuite": (2, 5),
    "TenActions": (4, 10),
    "MetaMaze-misc": (15, 4),
    "Catch-bsuite": (50, 3),
    "Breakout-MinAtar": (400, 3),
}
# These describe the convolutional layer on one observation of Breakout.
CONV_MULTIPLY_ADDS = 8 * 8 * 36 * 16
CONV_OUTPUTS = 8 * 8 * 16


class Shape(NamedTuple):
    """The sizes that decide how much work an update of DQN is."""

    env: str = "CartPole-v1"
    hidden: tuple = (128,)
    batch_size: int = 32
    capacity: int = 140_000  # enough for 700 episodes of MountainCar
    runs: int = 25
    conv: bool = False

    def __str__(self):
        conv = "conv, " if self.conv else ""
        return (
            f"{self.env.partition('-')[0]}, {conv}{list(self.hidden)}, "
            f"batch {self.batch_size}, capacity {self.capacity:,}, {self.runs:,} runs"
        )

    @property
    def multiply_adds(self):
        """The number of multiply-adds in one update.

        Each layer has two forward and two backward products, except that the first
        layer needs no gradient of its input.
        """
        inputs, actions = ENV_SIZES[self.env]
        sizes = CONV_OUTPUTS if self.conv else inputs, *self.hidden, actions
        layers = [a * b for a, b in pairwise(sizes)]
        if self.conv:
            layers.insert(0, CONV_MULTIPLY_ADDS)
        return self.batch_size * (4 * sum(layers) - layers[0])

    def steps(self, device, seconds, min_steps):
        """Return the number of steps that takes the baselines about `seconds`."""
        if device == "cpu":
            activations = self.batch_size * sum(self.hidden)
            step_seconds = self.runs * (
                4e-6 + 2e-9 * activations + 4e-11 * self.multiply_adds
            )
        else:
            step_seconds = 1e-4 + self.runs * 1e-12 * self.multiply_adds
        return self.batch_size + max(round(seconds / step_seconds), min_steps)


TWO_TRICKS = [Shape(env) for env in list(ENV_SIZES)[:3]]
CHOSEN = [
    *TWO_TRICKS,
    Shape(runs=1),
    Shape(runs=1000, capacity=1000),
    *(Shape(hidden=h) for h in [(32,), (512,), (64, 64), (128, 128), (256, 256)]),
    Shape(batch_size=8),
    Shape(batch_size=256),
    Shape(hidden=(64, 64), batch_size=8),
    Shape(hidden=(64, 64), batch_size=256),
    Shape(capacity=1000),
    Shape(capacity=10**6, runs=1),
    Shape("DiscountingChain-bsuite"),
    Shape("TenActions"),
    Shape("Breakout-MinAtar", capacity=10_000),
    Shape("Breakout-MinAtar", capacity=10_000, conv=True),
]
MANY_RUNS = [  # These are timed only on an accelerator.
    *(shape._replace(runs=100) for shape in TWO_TRICKS),
    *(shape._replace(runs=10_000, capacity=1000) for shape in TWO_TRICKS),
]


def random_shape(rng):
    """Draw a shape with log-uniform sizes, on any environment but Breakout."""

    def log_uniform(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    hidden = tuple(log_uniform(16, 256) for _ in range(rng.choice([1, 1, 2, 2, 3])))
    env = rng.choice(list(ENV_SIZES)[:-1])
    return Shape(
        env,
        hidden,
        batch_size=log_uniform(8, 256),
        capacity=log_uniform(1e3, 1e5),
        runs=log_uniform(2, 50),
    )


def row(shape, options, limit):
    """Time one shape, and return its table row. `limit` is in multiply-adds/s."""
    device = options.device
    common = shape._asdict() | {"seeds": shape.runs}
    del common["runs"]
    job = common | {"steps": shape.steps(device, seconds=0.7, min_steps=20)}
    # rejax copies its replay buffer on every step, so it gets the smallest possible.
    rejax_job = job | {"capacity": shape.batch_size + 1}
    baselines = {
        "recipe": Entry("conventional.py", job, is_peer=True),
        "rejax": Entry("with_rejax.py", rejax_job, is_peer=True),
    }
    if options.also:
        baselines[options.also.stem] = Entry(options.also.resolve(), job, is_peer=True)

    def study(steps):
        network = "conv" if shape.conv else "mlp"
        settings = {n: common[n] for n in ("env", "hidden", "batch_size", "capacity")}
        settings |= {"network": network, "steps": steps}
        return {"settings": settings, "seeds": shape.runs}

    # `jd.run` pays to start each run and the baselines do not, so its runs are longer.
    steps = shape.steps(device, seconds=15 if shape in TWO_TRICKS else 3, min_steps=100)
    if shape.runs == 1 and device == "cpu":
        steps = max(steps, shape.capacity)  # This fills the replay buffer.
    if shape.runs >= 1000:
        steps = max(steps, 2000)
    pure_steps = job["steps"]
    if pure_steps > 128:
        pure_steps = 256 * ceil_div(pure_steps, 256)
    timings, cells = compare(study(steps), baselines, options, study(pure_steps))
    share = timings["jd.run"].rate * shape.multiply_adds / limit
    return str(shape), {"steps": f"{steps:,}", "÷ limit": f"{share:.0%}"} | cells


def main(options):
    """Measure the arithmetic limit, and then print the table of shapes."""
    size, repeats = (768, 50) if options.device == "cpu" else (8192, 20)
    products = {"products": Entry("products.py", {"size": size, "repeats": repeats})}
    limit = race(products, rounds=5, device=options.device)["products"].rate
    print(f"The arithmetic limit is {limit / 1e9:,.0f} billion multiply-adds a second.")
    print(f"The last {options.random} shapes are drawn with seed {options.seed}.\n")

    rng = random.Random(options.seed)
    shapes = [*CHOSEN] if options.device == "cpu" else [*MANY_RUNS, *CHOSEN]
    shapes += [random_shape(rng) for _ in range(options.random)]
    rows = (row(s, options, limit) for s in shapes if options.only.search(str(s)))
    print_rows("thousand updates/s", rows)
