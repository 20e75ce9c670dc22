"""The linear learner's functions, in the form that the training loop calls."""

from jaxrl_div.learners.linear import agent, config, records
from jaxrl_div.learners.linear.structure import Structure
from jaxrl_div.learners.linear.tasks import FiniteTask
from jaxrl_div.learners.protocol import Learner, Tuning


def tuning(structure: Structure) -> Tuning:
    """Return how a structure is best run. Costlier steps get shorter blocks."""
    task = structure.task
    work_per_step, scratch_bytes = 1, 0
    if isinstance(task, FiniteTask):
        scratch_bytes = 4 * task.mdp.expected_rewards.nbytes
        if structure.expected:
            work_per_step = task.mdp.successors.size + task.matrix.values.nnz
    block = max(min(2**23 // work_per_step, 4096), 1)
    return Tuning(
        cpu_width=1,
        cpu_block=block,
        accelerator_block=min(block, 256),
        fuse_loop=work_per_step < 2**12,
        scratch_bytes=scratch_bytes,
    )


def fingerprints(structure: Structure) -> list[str]:
    """Return the fingerprint of the environment, if the user registered it."""
    if isinstance(structure.task, FiniteTask):
        return []
    from jaxrl_div.problems import environment

    return environment.fingerprints(structure.task.env)


LINEAR = Learner(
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
    fingerprints=fingerprints,
    x64=True,
)
