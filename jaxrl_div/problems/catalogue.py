"""The ids of gymnax's environments, known without the seconds that it takes to load.

A test checks that these lists equal gymnax's own.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jaxrl_div.errors import StudyError, unknown_name

MINATAR = (  # Their observations are images of zeros and ones.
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
CLOCKED = (  # These observe the time, so their time limit is part of the task.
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

_unknown_ids_allowed = ContextVar("unknown_ids_allowed", default=False)


@contextmanager
def allow_unknown_ids() -> Iterator[None]:
    """Accept any environment id within this context.

    It is for reading a study that has already run. The user's environments were
    registered in the process that ran it, and may not be in this one.
    """
    token = _unknown_ids_allowed.set(True)
    try:
        yield
    finally:
        _unknown_ids_allowed.reset(token)


def continuous_actions_error(env_id: str) -> StudyError:
    """Return the error for an environment whose actions are continuous."""
    return StudyError(
        f"{env_id} has a continuous action space, and value-based learning needs "
        "discrete actions. Choose an environment such as 'CartPole-v1'."
    )


def is_registered(env_id: str) -> bool:
    """Return whether gymnax knows this id, without importing gymnax."""
    # Nobody can have called `gymnax.register` unless gymnax is loaded.
    return env_id in getattr(sys.modules.get("gymnax"), "registered_envs", ())


def check_id(env_id: str) -> str:
    """Return `env_id` if it names an environment with discrete actions."""
    if env_id in CONTINUOUS:
        raise continuous_actions_error(env_id)
    if not (env_id in DISCRETE or is_registered(env_id) or _unknown_ids_allowed.get()):
        raise unknown_name("environment", env_id, DISCRETE)
    return env_id
