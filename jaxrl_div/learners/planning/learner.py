"""The planning learner's functions, in the form that the training loop calls."""

from jaxrl_div.learners.planning import agent, config, records
from jaxrl_div.learners.protocol import Learner, Tuning


def tuning(structure: config.Structure) -> Tuning:
    """Return how a structure is best run. Costlier sweeps get shorter blocks."""
    mdp, features = structure.mdp, structure.features.values
    work_per_sweep = mdp.successors.size + features.nnz * mdp.num_actions
    block = max(min(2**20 // work_per_sweep, 256), 1)
    return Tuning(
        # Four doubles fill a vector register. But batched runs need their weights
        # transposed, which costs more than it saves when they are nearly a full table.
        cpu_width=1 if 2 * features.shape[1] > mdp.num_states else 4,
        cpu_block=block,
        accelerator_block=max(block, 32),
        fuse_loop=False,
        scratch_bytes=4 * mdp.expected_rewards.nbytes,
    )


PLANNING = Learner(
    group_key=config.group_key,
    configure=config.configure,
    tuning=tuning,
    init=agent.init,
    draw=agent.draw,
    step=agent.step,
    status=agent.status,
    init_record=records.init_record,
    record=records.record,
    outcome=records.outcome,
    x64=True,
)
