"""Time every learner through each interface, beside the baselines.

It runs on JAX's default device. docs/speed.md gives the method and the latest figures.
"""

import argparse
import random
import re
from pathlib import Path

import commands
import linear
import shapes
from tables import default_device, describe_machine

PARTS = {
    "shapes": shapes.main,
    "linear": linear.main,
    "cores": commands.cores,
    "waiting": commands.waiting,
    "studies": commands.studies,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--part", choices=PARTS, action="append", help="default: all")
parser.add_argument("--only", type=re.compile, default="", help="a pattern for rows")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--random", type=int, default=6, help="shapes to draw")
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
parser.add_argument("--also", type=Path, help="a peer: see contenders/protocol.py")
parser.add_argument("--out", help="a new folder, to keep the studies' results")
options = parser.parse_args()

options.device, name = default_device()
describe_machine("" if options.device == "cpu" else name)
for part in options.part or PARTS:
    PARTS[part](options)
