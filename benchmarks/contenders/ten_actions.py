"""An environment with ten actions, which works in our gymnax and in the peers'."""

import gymnax
from gymnax.environments import CartPole, spaces


class TenActions(CartPole):
    """CartPole with five copies of each of its two actions."""

    num_actions = 10

    def action_space(self, params=None):
        return spaces.Discrete(self.num_actions)

    def step_env(self, key, state, action, params):
        return super().step_env(key, state, action % 2, params)


def register():
    """Make `gymnax.make("TenActions")` return this environment."""
    if hasattr(gymnax, "register"):
        gymnax.register("TenActions", TenActions)
    else:  # The peers' older gymnax has no `register`.
        gymnax.make = lambda name: (TenActions(), TenActions().default_params)
