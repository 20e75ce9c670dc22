"""Which environment ids exist, answered without the seconds that gymnax takes to load.

A test holds these lists equal to gymnax's own.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jaxrl_div.errors import StudyError, unknown_name

MINATAR = (  # images of zeros and ones
    "Asterix-MinAtar",
    "Breakout-MinAtar",
    "Freeway-MinAtar",
    "Seaquest-MinAtar",
    "SpaceInvaders-MinAtar",
)
DISCRETE = (
    "Acrobot-v1",
    "CartPole-v1",
    "MountainCar-v0",
    *MINATAR,
    "Catch-bsuite",
    "DeepSea-bsuite",
    "DiscountingChain-bsuite",
    "MemoryChain-bsuite",
    "MNISTBandit-bsuite",
    "SimpleBandit-bsuite",
    "UmbrellaChain-bsuite",
    "BernoulliBandit-misc",
    "FourRooms-misc",
    "FrozenLake-misc",
    "GaussianBandit-misc",
    "MetaMaze-misc",
    "Pong-misc",
    "Snake-misc",
)
CLOCKED = (  # these observe the time, and their time limit is part of the task
    "DiscountingChain-bsuite",
    "BernoulliBandit-misc",
    "GaussianBandit-misc",
    "MetaMaze-misc",
)
CONTINUOUS = (
    "MountainCarContinuous-v0",
    "Pendulum-v1",
    "PointRobot-misc",
    "Reacher-misc",
    "Swimmer-misc",
)

_trusting = ContextVar("trusting", default=False)


@contextmanager
def any_id() -> Iterator[None]:
    """To read a study that has run: its environments were registered where it did."""
    token = _trusting.set(True)
    try:
        yield
    finally:
        _trusting.reset(token)


def continuous_actions(env_id: str) -> StudyError:
    return StudyError(
        f"{env_id} has a continuous action space, and value-based learning needs "
        "discrete actions. Choose an environment such as 'CartPole-v1'."
    )


def is_registered(env_id: str) -> bool:
    # Nobody can have called `gymnax.register` unless gymnax is loaded.
    return env_id in getattr(sys.modules.get("gymnax"), "registered_envs", ())


def check_id(env_id: str) -> str:
    """Return `env_id` if it names an environment with discrete actions."""
    if env_id in CONTINUOUS:
        raise continuous_actions(env_id)
    if not (env_id in DISCRETE or is_registered(env_id) or _trusting.get()):
        raise unknown_name("environment", env_id, DISCRETE)
    return env_id
