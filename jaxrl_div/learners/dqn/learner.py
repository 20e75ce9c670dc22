"""DQN as the sweep engine sees it."""

from jaxrl_div.learners.dqn import agent, checks, config, probes, records
from jaxrl_div.learners.dqn.structure import Structure
from jaxrl_div.learners.protocol import MONITOR_STEPS, Learner, Tuning
from jaxrl_div.problems import environment

# The lengths of block that end wherever a check can be due, or a record's sums move.
BLOCKS = [
    length
    for length in range(1, config.LONGEST_BLOCK + 1)
    if config.LONGEST_BLOCK % length == 0
    and (MONITOR_STEPS % length == 0 or length % MONITOR_STEPS == 0)
]
SHORTEST_BLOCK = 10


def tuning(structure: Structure) -> Tuning:
    """Blocks long enough to hide the cost of a call, and short enough to stay small."""
    network, batch = structure.network, structure.batch_size
    drawn = batch + structure.env.obs_size
    fitting = min(2**28 // (batch * network.work), 2**20 // drawn)
    lengths, at_once = BLOCKS, max(batch, checks.AT_ONCE)
    if structure.probes:
        # They measure between blocks, so one must end at each multiple of the interval.
        lengths = [n for n in BLOCKS if structure.probes.interval % n == 0]
        at_once = max(batch, probes.SAMPLE)
    cpu_block = max(n for n in lengths if n <= max(fitting, SHORTEST_BLOCK))
    return Tuning(
        cpu_width=1,
        cpu_block=cpu_block,
        accelerator_block=min(cpu_block, MONITOR_STEPS),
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
    monitor=agent.monitor,
    fingerprints=fingerprints,
)
