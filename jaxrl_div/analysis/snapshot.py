"""The state of one DQN run at one step, in a form that is easy to inspect."""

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

CHUNK_SIZE = 4096  # the most observations that go through the network at once


@dataclass(frozen=True)
class Snapshot:
    """The weights, replay buffer and traces of one run, as `jd.rerun` returns them.

    Attributes:
        steps: The number of steps that the run has taken.
        matches: Whether its max|Q| and step counts equal the stored curve so far.
        note: A sentence that says whether it matches, and if not, why.
        trace: For each update: its `step` and `episode`, and `max_q`, `q_min`,
            `q_max`, `mean_q` and `td_error` of its batch.
        bound: The stored run's published bound.
        value_range: Its possible range, which is NaN if the results did not measure it.
        structure: The static part of its configuration, as from `jd.dqn.configure`.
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
        """The parameters of the online network."""
        return self._state.model.params

    @property
    def target_params(self) -> Any:
        """The parameters of the target network."""
        return self._state.model.target_params

    @cached_property
    def memory(self) -> xr.Dataset:
        """The replay buffer's transitions, oldest first, with flat observations."""
        hypers, state = self._hypers.replay, self._state.replay_buffer
        buffer = self.structure.replay_buffer
        num_complete = max(self.steps + 1 - int(hypers.n_step), 0)
        num_stored = min(num_complete, int(hypers.capacity))
        t: Any = self.steps - 1 - np.arange(num_stored)[::-1]
        transitions = buffer.read(state, t % buffer.size)
        dataset = xr.Dataset(
            {
                name: (("transition", "feature")[: values.ndim], np.asarray(values))
                for name, values in transitions._asdict().items()
            },
            {"step": ("transition", t + 2 - hypers.n_step)},
        )
        if (new := state.new_priorities) is not None:
            values = np.array(state.tree).ravel()
            values[new.leaves] = new.values
            dataset["priority"] = "transition", values[replay.leaf_of(hypers, t)]
        return dataset

    def q_values(self, obs: ArrayLike | None = None) -> np.ndarray:
        """Return Q [..., A] of flat `obs` [..., D], by default `observations`."""
        obs = np.asarray(self.observations if obs is None else obs)
        boundaries = range(CHUNK_SIZE, len(obs), CHUNK_SIZE)
        parts = [obs] if obs.ndim < 2 else np.split(obs, boundaries)
        return np.concatenate(
            [functional.q_values(self.structure, self.params, part) for part in parts]
        )

    def policy(self, obs: ArrayLike | None = None) -> np.ndarray:
        """Return the greedy action [...] for flat observations [..., D]."""
        return self.q_values(obs).argmax(-1)

    @property
    def observations(self) -> np.ndarray:
        """The observations of a finite problem's states, or else of the buffer."""
        if isinstance(env := self.structure.env, FiniteMDPEnv):
            return np.asarray(env.observe(np.arange(env.mdp.num_states)))
        return self.memory["obs"].values
