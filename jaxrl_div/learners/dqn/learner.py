"""DQN as the sweep engine sees it."""

import math

from jaxrl_div.learners.dqn import agent, config, probes, records
from jaxrl_div.learners.dqn.structure import Structure
from jaxrl_div.learners.protocol import Learner, Tuning
from jaxrl_div.problems import environment

ACCELERATOR_BLOCK = 256


def tuning(structure: Structure) -> Tuning:
    """Blocks long enough to hide the cost of a call, and short enough to stay small."""
    network, batch = structure.network, structure.batch_size
    drawn = batch + structure.env.obs_size
    fitting = min(2**28 // (batch * network.work), 2**20 // drawn)
    block = min(max(fitting, 8), config.LONGEST_BLOCK)
    blocks, at_once = [block, min(block, ACCELERATOR_BLOCK)], batch
    if structure.probes:
        # They measure between blocks, so one must end at each multiple of the interval.
        interval, at_once = structure.probes.interval, max(batch, probes.SAMPLE)
        blocks = [
            max(math.gcd(interval, n + 1) for n in range(most)) for most in blocks
        ]
    return Tuning(
        cpu_width=1,
        cpu_block=blocks[0],
        accelerator_block=blocks[1],
        fuse_loop=not network.needs_library,
        scratch_bytes=3 * 4 * at_once * network.activations,
    )


def fingerprints(structure: Structure) -> list[str]:
    return [*structure.fingerprints, *environment.fingerprints(structure.env)]


DQN = Learner(
    group_key=config.group_key,
    configure=config.configure,
    tuning=tuning,
    init=agent.init,
    draw=agent.draw,
    step=agent.step,
    status=agent.status,
    blank=records.blank,
    record=records.record,
    outcome=records.outcome,
    probe=records.probe,
    fingerprints=fingerprints,
)
