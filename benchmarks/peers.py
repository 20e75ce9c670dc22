"""Updates per second beside the baselines, at equal network, batch and update rate."""

import argparse
from pathlib import Path

from arena import CORES, cell, describe_machine, ours, peer, print_table, race

ENVS = "CartPole-v1", "MountainCar-v0", "Acrobot-v1"
CAPACITY = 140_000  # 700 episodes of MountainCar
OURS, ALL_CORES = "jaxrl_div", f"jaxrl_div, {len(CORES)} cores"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument(
    "--also", type=Path, help="another peer: see contenders/protocol.py"
)
options = parser.parse_args()

describe_machine()
columns = {}
for env in ENVS:
    job = {"env": env, "hidden": [128], "batch_size": 32, "capacity": CAPACITY}
    # We fill the memory. The peers stop far short of that, which spares their caches.
    long, short = (
        job | {"steps": CAPACITY, "seeds": 4},
        job | {"steps": 8000, "seeds": 25},
    )
    baselines = {
        "conventional recipe": peer("conventional.py", **short),
        "rejax": peer("with_rejax.py", **short | {"steps": 132}),
        "rejax, capacity 1,000": peer("with_rejax.py", **short | {"capacity": 1000}),
        # Its best is the least that can hold more than a batch.
        "rejax, capacity 33": peer("with_rejax.py", **short | {"capacity": 33}),
    }
    if options.also:
        baselines[options.also.stem] = peer(options.also.resolve(), **short)
    timings = race(
        baselines
        | {
            OURS: ours(**long),
            f"{OURS}, capacity 1,000": ours(**long | {"capacity": 1000}),
            f"{OURS}, capacity 1,000,000, filled": ours(
                **job | {"capacity": 10**6, "steps": 10**6, "seeds": 1}
            ),
            ALL_CORES: ours(**long | {"cores": CORES, "seeds": 4 * len(CORES)}),
        },
        options.rounds,
    )
    fastest = max(timings[name].rate for name in baselines)
    scaling = timings[ALL_CORES].rate / timings[OURS].rate
    columns[env] = {name: cell(timing) for name, timing in timings.items()} | {
        "**one core ÷ fastest baseline**": f"**{timings[OURS].rate / fastest:.2f}**",
        "**all cores ÷ one**": f"**{scaling:.2f}**",
    }
print_table("thousand updates/s (compilation)", columns)
