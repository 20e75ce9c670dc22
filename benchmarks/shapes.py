"""DQN's shapes: one change at a time from the two-tricks network, then random ones."""

import math
import random
from itertools import pairwise
from typing import NamedTuple

from arena import Entry, race
from interfaces import compare
from tables import print_rows

ENVS = {  # inputs and actions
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
CONVOLUTION = 8 * 8 * 36 * 16, 8 * 8 * 16  # on Breakout: its multiply-adds and outputs


class Shape(NamedTuple):
    env: str = "CartPole-v1"
    hidden: tuple = (128,)
    batch_size: int = 32
    capacity: int = 140_000  # 700 episodes of MountainCar
    runs: int = 25
    conv: bool = False

    def __str__(self):
        return (
            f"{self.env.partition('-')[0]}, {'conv, ' * self.conv}{list(self.hidden)}, "
            f"batch {self.batch_size}, capacity {self.capacity:,}, {self.runs:,} runs"
        )

    @property
    def multiply_adds(self):
        """Of an update: two passes forward, and two back but for the first layer."""
        inputs, actions = ENVS[self.env]
        sizes = CONVOLUTION[1] if self.conv else inputs, *self.hidden, actions
        layers = [CONVOLUTION[0]] * self.conv + [a * b for a, b in pairwise(sizes)]
        return self.batch_size * (4 * sum(layers) - layers[0])

    def steps(self, device, seconds, fewest):
        """For a round of about `seconds` at the baselines' speed."""
        if device == "cpu":
            units = self.batch_size * sum(self.hidden)
            step = self.runs * (4e-6 + 2e-9 * units + 4e-11 * self.multiply_adds)
        else:
            step = 1e-4 + self.runs * 1e-12 * self.multiply_adds
        return self.batch_size + max(round(seconds / step), fewest)


TWO_TRICKS = [Shape(env) for env in list(ENVS)[:3]]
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
WIDE = [  # for accelerators
    *(shape._replace(runs=100) for shape in TWO_TRICKS),
    *(shape._replace(runs=10_000, capacity=1000) for shape in TWO_TRICKS),
]


def at_random(rng):
    def spread(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    hidden = tuple(spread(16, 256) for _ in range(rng.choice([1, 1, 2, 2, 3])))
    env = rng.choice(list(ENVS)[:-1])
    return Shape(env, hidden, spread(8, 256), spread(1e3, 1e5), spread(2, 50))


def row(shape, options, limit):
    device = options.device
    shared = shape._asdict() | {"seeds": shape.runs}
    del shared["runs"]
    job = shared | {"steps": shape.steps(device, 0.7, 20)}
    # rejax copies its memory on every step, so it gets the least that holds a batch.
    least = job | {"capacity": shape.batch_size + 1}
    baselines = {
        "recipe": Entry("conventional.py", job, is_peer=True),
        "rejax": Entry("with_rejax.py", least, is_peer=True),
    }
    if options.also:
        baselines[options.also.stem] = Entry(options.also.resolve(), job, is_peer=True)

    def study(steps):
        network = "conv" if shape.conv else "mlp"
        settings = {n: shared[n] for n in ("env", "hidden", "batch_size", "capacity")}
        settings |= {"network": network, "steps": steps}
        return {"settings": settings, "seeds": shape.runs}

    # We pay for starting each run, and the baselines do not, so ours are longer.
    steps = max(
        shape.steps(device, 15 if shape in TWO_TRICKS else 3, 100),
        shape.capacity * (shape.runs == 1 and device == "cpu"),  # to fill the memory
        2000 * (shape.runs >= 1000),
    )
    shorter = -(-job["steps"] // 256) * 256 if job["steps"] > 128 else job["steps"]
    timings, cells = compare(study(steps), baselines, options, study(shorter))
    share = timings["jd.run"].rate * shape.multiply_adds / limit
    return str(shape), {"steps": f"{steps:,}", "÷ limit": f"{share:.0%}"} | cells


def main(options):
    size, repeats = (768, 50) if options.device == "cpu" else (8192, 20)
    products = {"products": Entry("products.py", {"size": size, "repeats": repeats})}
    limit = race(products, 5, options.device)["products"].rate
    print(f"The arithmetic limit is {limit / 1e9:,.0f} billion multiply-adds a second.")
    print(f"The last {options.random} shapes are drawn with seed {options.seed}.\n")

    rng = random.Random(options.seed)
    shapes = [*(WIDE * (options.device != "cpu")), *CHOSEN]
    shapes += [at_random(rng) for _ in range(options.random)]
    rows = (row(s, options, limit) for s in shapes if options.only.search(str(s)))
    print_rows("thousand updates/s", rows)
