"""DQN that stops at a chosen step, and keeps every step's diagnostics and its state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_div.learners.dqn import config
from jaxrl_div.learners.dqn.agent import State
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.protocol import Learner
from jaxrl_div.learners.records import Diagnostics

TRACED = {"episode": jnp.int32} | dict.fromkeys(
    ["q_min", "q_max", "mean_q", "td_error"], jnp.float32
)


@dataclass(frozen=True)
class _Configure:
    stop: int

    def __call__(self, runs: Sequence[DQNSettings]) -> tuple[Structure, Hypers]:
        structure, hypers = config.configure(runs, as_if_replay=True)
        # The last block runs past the stop, and must overwrite nothing before it.
        room = structure.room._replace(
            slots=structure.room.slots + config.LONGEST_BLOCK,
            trace=self.stop + config.LONGEST_BLOCK,
        )
        stop: Any = np.full_like(hypers.stop, self.stop)
        return replace(structure, room=room), hypers._replace(stop=stop)


def learner(stop: int) -> Learner:
    return replace(
        DQN,
        configure=_Configure(stop),
        blank=_blank,
        record=_record,
        probe=None,
        outcome=_outcome,
    )


def state_of(structure: Structure, hypers: Hypers, outcome: dict[str, Any]) -> State:
    """From the arrays of one run's outcome."""
    like = jax.eval_shape(lambda: DQN.init(structure, hypers, jnp.uint32(0)))
    leaves, tree = jax.tree.flatten(_without_position(like))
    return jax.tree.unflatten(tree, (outcome[f"leaf {i}"] for i in range(len(leaves))))


def _without_position(state: Any) -> State:
    """An environment's state may hold what NumPy cannot, such as a key."""
    return state._replace(position=None)


def _blank(structure: Structure, hypers: Hypers) -> dict[str, Array]:
    return {n: jnp.zeros(structure.room.trace, dtype) for n, dtype in TRACED.items()}


def _record(
    structure: Structure, hypers: Hypers, old: dict[str, Array], block: Diagnostics
) -> dict[str, Array]:
    return {
        name: lax.dynamic_update_slice(trace, getattr(block, name), block.step[:1])
        for name, trace in old.items()
    }


def _outcome(
    structure: Structure, hypers: Hypers, state: State, record: dict[str, Array]
) -> dict[str, Array]:
    leaves = enumerate(jax.tree.leaves(_without_position(state)))
    return record | {f"leaf {i}": leaf for i, leaf in leaves}
