"""Printing measurements as Markdown tables, for docs/speed.md."""

import math
import subprocess
import sys
from importlib.metadata import version

from arena import CORES

from jaxrl_div.store.provenance import cpu_info


def default_device():
    """Return JAX's default platform and the name of its first device.

    A subprocess asks JAX, so that this process does not occupy the device.
    """
    code = "import jax; d = jax.devices()[0]; print(d.platform, d.device_kind, sep='|')"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    return output.strip().split("|")


def describe_machine(accelerator=""):
    """Print the hardware and the version of JAX."""
    facts = cpu_info("model name"), f"{len(CORES)} cores", f"JAX {version('jax')}"
    print(", ".join(filter(None, [accelerator, *facts])), end="\n\n")


def print_rows(corner, rows):
    """Print a table from pairs of (row name, {column: text}), as each one arrives.

    `corner` is the heading of the first column.
    """
    for number, (name, cells) in enumerate(rows):
        if number == 0:
            print(f"| {corner} | {' | '.join(cells)} |\n|{'---|' * (len(cells) + 1)}")
        print(f"| {name} | {' | '.join(cells.values())} |", flush=True)
    print()


def print_table(corner, columns):
    """Print a table from `{column: {row name: text}}`."""
    names = next(iter(columns.values()))
    print_rows(corner, ((n, {c: columns[c][n] for c in columns}) for n in names))


def format_rate(timing):
    """Return a timing's rate in thousands a second, or nothing if it is zero."""
    if not (rate := timing.rate / 1e3):
        return ""
    return f"{rate:,.0f}" if rate >= 20 else f"{rate:.{1 if rate >= 2 else 2}f}"


def format_costs(timing):
    """Return a timing's seconds of compilation, if it has any, and its peak GB."""
    peak = f"{timing.peak_bytes / 1e9:.2f} GB"
    if not math.isfinite(timing.compile_seconds):
        return peak
    return f"{timing.compile_seconds:.1f} s, {peak}"
