"""Time every learner through each of its interfaces, and compare it with baselines.

This runs on JAX's default device. docs/speed.md gives the method and the figures.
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
parser.add_argument(
    "--part", choices=PARTS, action="append", help="Print this table. Default: all."
)
parser.add_argument(
    "--only",
    type=re.compile,
    default="",
    help="Time only the rows that match this regex.",
)
parser.add_argument(
    "--rounds", type=int, default=3, help="Take the median of this many rounds."
)
parser.add_argument(
    "--random", type=int, default=6, help="Draw this many random shapes."
)
parser.add_argument(
    "--seed",
    type=int,
    default=random.randrange(10**6),
    help="Draw the random shapes with this seed.",
)
parser.add_argument(
    "--also", type=Path, help="Add this script as a peer. See contenders/protocol.py."
)
parser.add_argument(
    "--out", help="Keep the built-in studies' results in this new folder."
)
options = parser.parse_args()

options.device, device_name = default_device()
describe_machine("" if options.device == "cpu" else device_name)
for part in options.part or PARTS:
    PARTS[part](options)
