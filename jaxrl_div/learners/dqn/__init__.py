"""DQN, in which the replay buffer and the target network can be turned off.

The public names are listed in `__init__.pyi` and imported on first use, so that
settings can be checked without loading JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
