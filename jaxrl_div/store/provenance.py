"""What made a run: everything that decides its last bits, as JSON text."""

import json
import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

LIBRARIES = ("jaxrl-div", "jax", "jaxlib", "optax", "gymnax", "numpy")
FIELDS = "versions", "device", "schedule", "xla_flags"
THEN = ", then "


@cache
def current(schedule: str, accelerator: str | None) -> str:
    versions = {"python": platform.python_version()}
    versions |= {name: version(name) for name in LIBRARIES}
    device = accelerator or f"cpu ({cpu_info('model name')})"
    values = json.dumps(versions), device, schedule, os.environ.get("XLA_FLAGS", "")
    return json.dumps(dict(zip(FIELDS, values, strict=True)))


def resumed(before: str, now: str) -> str | None:
    """Of a run that is resumed here, or None if more than its device would change."""
    old, new = json.loads(before), json.loads(now)
    if old | {"device": new["device"]} != new:
        return None
    devices = dict.fromkeys([*old["device"].split(THEN), new["device"]])
    return json.dumps(new | {"device": THEN.join(devices)})


def from_attrs(attrs: Mapping[str, Any]) -> list[dict[str, str]]:
    """The origins of some results, by the number that each run has as its `origin`."""
    if "origins" in attrs:
        return json.loads(attrs["origins"])
    return [{name: attrs[name] for name in FIELDS}]  # format 1 has only one


def to_attrs(origins: list[str]) -> dict[str, str]:
    known = [json.loads(origin) for origin in origins]
    first = known[0] if known else dict.fromkeys(FIELDS, "") | {"versions": "{}"}
    return first | {"origins": json.dumps(known)}


def cpu_info(name: str) -> str:
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(x for x in lines if x.startswith(name)).partition(":")[2].strip()
    return platform.processor() or platform.machine()
