"""A plug-in together with its arguments, some compiled in and the others traced."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jax import Array

from jaxrl_div.problems.plugin import PluginRef


@dataclass(frozen=True)
class BoundPlugin:
    """A function with the keyword arguments that are part of the compiled program.

    Attributes:
        ref: Where the function is found.
        fixed: JSON of its arguments that are integers, booleans, text or lists.
        traced_names: The names of its real-valued arguments, which each call supplies.
    """

    ref: PluginRef
    fixed: str
    traced_names: tuple[str, ...]

    def __call__(self, traced: Mapping[str, Array], *args: Any) -> Any:
        """Call the function with `args`, its fixed arguments and the `traced` ones."""
        return self.ref.load()(*args, **json.loads(self.fixed), **traced)


def traced_arguments(arguments: Mapping[str, Any]) -> dict[str, float]:
    """Return the real-valued arguments, which can be swept with no new compilation."""
    return {
        name: value for name, value in arguments.items() if isinstance(value, float)
    }


def bind(
    ref: PluginRef, arguments: Mapping[str, Any], *, trace: bool = True
) -> BoundPlugin:
    """Bind a plug-in to its arguments. Unless `trace` is true, all are compiled in."""
    traced = traced_arguments(arguments) if trace else {}
    fixed = {name: value for name, value in arguments.items() if name not in traced}
    return BoundPlugin(ref, json.dumps(fixed, sort_keys=True), tuple(sorted(traced)))
