"""The mathematics of one transition, as pure, jitted functions.

They take no batch axis. Apply `jax.vmap` to use one on a batch.
"""

from jaxrl_div.operators.exploration import epsilon_greedy, linear_decay
from jaxrl_div.operators.losses import clipped_loss, huber_loss, squared_loss
from jaxrl_div.operators.targets import double_q_target, q_learning_target
from jaxrl_div.operators.updates import averaging_update, standard_update

__all__ = [
    "averaging_update",
    "clipped_loss",
    "double_q_target",
    "epsilon_greedy",
    "huber_loss",
    "linear_decay",
    "q_learning_target",
    "squared_loss",
    "standard_update",
]
