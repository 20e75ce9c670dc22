"""The inside of one DQN run at one step."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from jaxrl_div.learners.deep import replay
from jaxrl_div.learners.dqn import dqn, functional
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.value_range import Range
from jaxrl_div.problems.finite_mdp_env import FiniteMDPEnv

AT_ONCE = 4096  # observations


@dataclass(frozen=True)
class Snapshot:
    """What `jd.rerun` returns.

    Attributes:
        steps: How many the run has taken.
        matches: Whether its max|Q| and step counts equal the stored curve so far.
        note: That finding, in words.
        trace: For each update: its `step` and `episode`, and `max_q`, `q_min`,
            `q_max`, `mean_q` and `td_error` of its batch.
        bound: The stored run's published bound.
        value_range: Its possible range, or ± the bound if the results have none.
    """

    steps: int
    matches: bool
    note: str
    trace: xr.Dataset = field(repr=False)
    bound: float = field(repr=False)
    value_range: Range = field(repr=False)
    structure: Structure = field(repr=False)
    _hypers: Hypers = field(repr=False)
    _state: dqn.State = field(repr=False)

    @property
    def params(self) -> Any:
        return self._state.model.params

    @property
    def target_params(self) -> Any:
        return self._state.model.target_params

    @cached_property
    def memory(self) -> xr.Dataset:
        """The remembered transitions, oldest first, with flat observations."""
        hypers, state = self._hypers.replay, self._state.replay_buffer
        buffer = self.structure.replay_buffer
        whole = max(self.steps + 1 - int(hypers.n_step), 0)
        t: Any = self.steps - 1 - np.arange(min(whole, int(hypers.capacity)))[::-1]
        held = buffer.read(state, t % buffer.size)
        memory = xr.Dataset(
            {
                name: (("transition", "feature")[: values.ndim], np.asarray(values))
                for name, values in held._asdict().items()
            },
            {"step": ("transition", t + 2 - hypers.n_step)},
        )
        if (new := state.new_priorities) is not None:
            values = np.array(state.tree).ravel()
            values[new.leaves] = new.values
            memory["priority"] = "transition", values[replay.leaf_of(hypers, t)]
        return memory

    def q_values(self, obs: ArrayLike | None = None) -> np.ndarray:
        """Q [..., A] of flat observations [..., D]; by default of `observations`."""
        obs = np.asarray(self.observations if obs is None else obs)
        parts = (
            [obs] if obs.ndim < 2 else np.split(obs, range(0, len(obs), AT_ONCE)[1:])
        )
        return np.concatenate(
            [functional.q_values(self.structure, self.params, part) for part in parts]
        )

    def policy(self, obs: ArrayLike | None = None) -> np.ndarray:
        """The greedy action [...]."""
        return self.q_values(obs).argmax(-1)

    @property
    def observations(self) -> np.ndarray:
        """Those of a finite problem's states, or else those in the memory."""
        if isinstance(env := self.structure.env, FiniteMDPEnv):
            return np.asarray(env.observe(np.arange(env.mdp.num_states)))
        return self.memory["obs"].values
