"""The origin of a run: everything that decides its last bits, as JSON text."""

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
DEVICE_SEPARATOR = ", then "  # between the devices of a run that was resumed elsewhere


@cache
def current(schedule: str, accelerator: str | None) -> str:
    """Return the origin of runs in this process, on the accelerator or else the CPU."""
    versions = {"python": platform.python_version()}
    versions |= {name: version(name) for name in LIBRARIES}
    device = accelerator or f"cpu ({cpu_info('model name')})"
    values = json.dumps(versions), device, schedule, os.environ.get("XLA_FLAGS", "")
    return json.dumps(dict(zip(FIELDS, values, strict=True)))


def resumed(before: str, now: str) -> str | None:
    """Return a resumed run's origin, or None if more than its device would change."""
    old, new = json.loads(before), json.loads(now)
    if old | {"device": new["device"]} != new:
        return None
    devices = dict.fromkeys([*old["device"].split(DEVICE_SEPARATOR), new["device"]])
    return json.dumps(new | {"device": DEVICE_SEPARATOR.join(devices)})


def from_attrs(attrs: Mapping[str, Any]) -> list[dict[str, str]]:
    """Return the origins of some results, in the list that `origin` indexes."""
    return json.loads(attrs["origins"])


def to_attrs(origins: list[str]) -> dict[str, str]:
    """Return the attributes that list these origins, and the fields of the first."""
    parsed = [json.loads(origin) for origin in origins]
    first = parsed[0] if parsed else dict.fromkeys(FIELDS, "") | {"versions": "{}"}
    return first | {"origins": json.dumps(parsed)}


def cpu_info(name: str) -> str:
    """Return a field of /proc/cpuinfo, or the processor's name on other systems."""
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(x for x in lines if x.startswith(name)).partition(":")[2].strip()
    return platform.processor() or platform.machine()
