"""The whole two-tricks study through the command: time, overhead and memory."""

import argparse
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from arena import describe_machine

import jaxrl_div as jd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="results/two-tricks")
folder = parser.parse_args().out

describe_machine()
began, peak = time.perf_counter(), 0
words = ["-m", "jaxrl_div", "run", "two-tricks", "--device", "cpu", "--out", folder]
with psutil.Popen([sys.executable, *words], stdout=subprocess.DEVNULL) as command:
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in family))
        time.sleep(0.2)
wall = time.perf_counter() - began
if command.returncode:
    sys.exit(command.returncode)

results = jd.load(folder)
training = results.training_seconds / results.workers
compiling = results.compile_seconds / results.workers
print(f"updates                   {int(results.updates.sum()):,}")
print(f"command, start to report  {wall:.0f} s")
print(f"pure training             {training:.0f} s a worker")
print(f"compilation               {compiling:.0f} s a worker")
print(f"1.15 × training + 20 s    {1.15 * training + 20:.0f} s")
print(f"peak memory, summed RSS   {peak / 1e9:.2f} GB")
