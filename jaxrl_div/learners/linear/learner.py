"""The linear learner as the sweep engine sees it."""

from jaxrl_div.learners.linear import agent, config, records, state
from jaxrl_div.learners.linear.tasks import FiniteTask
from jaxrl_div.learners.protocol import Learner, Tuning


def tuning(structure: config.Structure) -> Tuning:
    world = structure.world
    work, scratch = 1, 0
    if isinstance(world, FiniteTask):
        scratch = 4 * world.mdp.expected_rewards.nbytes
        if structure.expected:
            work = world.mdp.successors.size + world.matrix.values.nnz
    block = max(min(2**23 // work, 4096), 1)
    return Tuning(
        cpu_width=1,
        cpu_block=block,
        accelerator_block=min(block, 256),
        fuse_loop=work < 2**12,
        scratch_bytes=scratch,
    )


def fingerprints(structure: config.Structure) -> list[str]:
    if isinstance(structure.world, FiniteTask):
        return []
    from jaxrl_div.problems import environment

    return environment.fingerprints(structure.world.env)


LINEAR = Learner(
    group_key=config.group_key,
    configure=config.configure,
    tuning=tuning,
    init=state.init,
    draw=state.draw,
    step=agent.step,
    status=state.status,
    init_record=records.init_record,
    record=records.record,
    outcome=records.outcome,
    fingerprints=fingerprints,
    x64=True,
)
