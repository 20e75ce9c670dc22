"""A JAX sweep engine that shows when and why value-based RL diverges.

The public names are listed in `__init__.pyi` and imported on first use: the command
must start quickly, and a worker must set its XLA flags before JAX loads.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
