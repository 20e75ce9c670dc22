"""The whole two-tricks study through the command: time, overhead and memory."""

import argparse
import tempfile

from arena import command, describe_machine

import jaxrl_div as jd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", help="a new folder, to keep the results")
scratch = tempfile.TemporaryDirectory()
folder = parser.parse_args().out or scratch.name

describe_machine()
wall, peak = command("run", "two-tricks", "--out", folder)

results = jd.load(folder)
training = results.training_seconds / results.workers
compiling = results.compile_seconds / results.workers
print(f"updates                   {int(results.updates.sum()):,}")
print(f"command, start to report  {wall:.0f} s")
print(f"pure training             {training:.0f} s a worker")
print(f"compilation               {compiling:.0f} s a worker")
print(f"1.15 × training + 20 s    {1.15 * training + 20:.0f} s")
print(f"peak memory, summed RSS   {peak / 1e9:.2f} GB")
