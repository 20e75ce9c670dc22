"""Benchmarks print Markdown, which docs/speed.md takes as it is."""

import math
import subprocess
import sys
from importlib.metadata import version

from arena import CORES

from jaxrl_div.store.provenance import cpu_info


def default_device():
    """JAX's platform and the name of its device. This process keeps off the device."""
    code = "import jax; d = jax.devices()[0]; print(d.platform, d.device_kind, sep='|')"
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    return said.strip().split("|")


def describe_machine(accelerator=""):
    facts = cpu_info("model name"), f"{len(CORES)} cores", f"JAX {version('jax')}"
    print(", ".join(filter(None, [accelerator, *facts])), end="\n\n")


def print_rows(corner, rows):
    """A table of (name, {column: text}), each row as soon as it is there."""
    for number, (name, cells) in enumerate(rows):
        if not number:
            print(f"| {corner} | {' | '.join(cells)} |\n|{'---|' * (len(cells) + 1)}")
        print(f"| {name} | {' | '.join(cells.values())} |", flush=True)
    print()


def print_table(corner, columns):
    """A table of {column: {row: text}}."""
    names = next(iter(columns.values()))
    print_rows(corner, ((n, {c: columns[c][n] for c in columns}) for n in names))


def thousands(timing):
    if not (rate := timing.rate / 1e3):
        return ""
    return f"{rate:,.0f}" if rate >= 20 else f"{rate:.{1 if rate >= 2 else 2}f}"


def costs(timing):
    """Seconds of compilation, and peak GB."""
    seconds = f"{timing.compile_seconds:.1f} s, " * math.isfinite(
        timing.compile_seconds
    )
    return f"{seconds}{timing.peak_bytes / 1e9:.2f} GB"
