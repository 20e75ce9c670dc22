"""CartPole with five copies of each action. Both versions of gymnax can run it."""

import gymnax
from gymnax.environments import CartPole, spaces


class TenActions(CartPole):
    num_actions = 10

    def action_space(self, params=None):
        return spaces.Discrete(self.num_actions)

    def step_env(self, key, state, action, params):
        return super().step_env(key, state, action % 2, params)


def register():
    if hasattr(gymnax, "register"):
        gymnax.register("TenActions", TenActions)
    else:  # the peers' version
        gymnax.make = lambda name: (TenActions(), TenActions().default_params)
