"""DQN as `jd.rerun` needs it: it stops at a chosen step, and keeps everything.

Training is unchanged. Only the record and the outcome differ, and they hold every
step's diagnostics and the run's whole state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_div.learners.dqn import config
from jaxrl_div.learners.dqn.dqn import State
from jaxrl_div.learners.dqn.learner import DQN
from jaxrl_div.learners.dqn.settings import DQNSettings
from jaxrl_div.learners.dqn.structure import Hypers, Structure
from jaxrl_div.learners.episodic import Diagnostics
from jaxrl_div.learners.protocol import Learner

# The diagnostics that are kept for each step, with their types.
TRACED = {"episode": jnp.int32} | dict.fromkeys(
    ["q_min", "q_max", "mean_q", "td_error"], jnp.float32
)


@dataclass(frozen=True)
class _Configure:
    """DQN's `configure` with a stop. It is a class so that it pickles and compares."""

    stop: int

    def __call__(self, runs: Sequence[DQNSettings]) -> tuple[Structure, Hypers]:
        structure, hypers = config.configure(runs, full_buffer=True)
        # The last block runs past the stop, and must overwrite nothing before it.
        sizes = structure.sizes._replace(
            replay=structure.sizes.replay + config.LONGEST_BLOCK,
            trace=self.stop + config.LONGEST_BLOCK,
        )
        stop: Any = np.full_like(hypers.stop, self.stop)
        return replace(structure, sizes=sizes), hypers._replace(stop=stop)


def learner(stop: int) -> Learner:
    """Return a DQN that takes at most `stop` steps, and traces each of them."""
    dqn: Learner = DQN
    return replace(
        dqn,
        configure=_Configure(stop),
        init_record=_init_record,
        record=_record,
        probe=None,
        outcome=_outcome,
    )


def final_state(structure: Structure, hypers: Hypers, outcome: dict[str, Any]) -> State:
    """Rebuild a run's last state from its outcome, without the environment's state."""
    shapes = jax.eval_shape(lambda: DQN.init(structure, hypers, jnp.uint32(0)))
    leaves, tree = jax.tree.flatten(_without_env_state(shapes))
    return jax.tree.unflatten(tree, (outcome[f"leaf {i}"] for i in range(len(leaves))))


def _without_env_state(state: State) -> State:
    """Drop the environment's state, which may hold what NumPy cannot, such as a key."""
    return state._replace(actor=state.actor._replace(env_state=None))


def _init_record(structure: Structure, hypers: Hypers) -> dict[str, Array]:
    return {n: jnp.zeros(structure.sizes.trace, dtype) for n, dtype in TRACED.items()}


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
    leaves = enumerate(jax.tree.leaves(_without_env_state(state)))
    return record | {f"leaf {i}": leaf for i, leaf in leaves}
