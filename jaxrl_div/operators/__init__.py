"""The mathematics of one transition: unbatched, pure and jitted. Batch with `vmap`."""

from jaxrl_div.operators.exploration import epsilon_greedy, linear_decay
from jaxrl_div.operators.losses import clipped_loss, huber_loss, squared_loss
from jaxrl_div.operators.targets import q_learning_target

__all__ = [
    "clipped_loss",
    "epsilon_greedy",
    "huber_loss",
    "linear_decay",
    "q_learning_target",
    "squared_loss",
]
