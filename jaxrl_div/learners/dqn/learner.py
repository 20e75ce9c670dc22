"""DQN's functions, gathered as the `Learner` that an executor runs."""

from jaxrl_div.learners.deep import checks, probes
from jaxrl_div.learners.dqn import config, dqn, monitoring, records
from jaxrl_div.learners.dqn.structure import Structure
from jaxrl_div.learners.protocol import MONITOR_STEPS, Learner, Tuning
from jaxrl_div.problems import environment

# The lengths that a block may have. Its ends must include every step at which a check
# can be due, or at which `recording` carries its sums.
BLOCK_LENGTHS = [
    length
    for length in range(1, config.LONGEST_BLOCK + 1)
    if config.LONGEST_BLOCK % length == 0
    and (MONITOR_STEPS % length == 0 or length % MONITOR_STEPS == 0)
]
SHORTEST_BLOCK = 10
BLOCK_MULTIPLY_ADDS = 2**28  # the most work in the forward passes of one block
BLOCK_RANDOM_WORDS = 2**20  # about the most that is drawn ahead for one block


def tuning(structure: Structure) -> Tuning:
    """Choose blocks long enough to hide the cost of a call, and small enough to fit."""
    network, batch = structure.network, structure.batch_size
    longest = min(
        BLOCK_MULTIPLY_ADDS // (batch * network.multiply_adds),
        BLOCK_RANDOM_WORDS // (batch + structure.env.obs_size),
    )
    lengths, widest_batch = BLOCK_LENGTHS, max(batch, checks.CHUNK_SIZE)
    if structure.probes:
        # They measure between blocks, so one must end at each multiple of the interval.
        lengths = [n for n in BLOCK_LENGTHS if structure.probes.interval % n == 0]
        widest_batch = max(batch, probes.SAMPLE_SIZE)
    cpu_block = max(n for n in lengths if n <= max(longest, SHORTEST_BLOCK))
    return Tuning(
        cpu_width=1,
        cpu_block=cpu_block,
        accelerator_block=min(cpu_block, MONITOR_STEPS),
        fuse_loop=network.fuses_into_loop,
        # An update holds about three float32 copies of the activations.
        scratch_bytes=3 * 4 * widest_batch * network.num_activations,
    )


def fingerprints(structure: Structure) -> list[str]:
    """Return the fingerprints of the plug-ins, and of a registered environment."""
    return [*structure.fingerprints, *environment.fingerprints(structure.env)]


DQN = Learner(
    group_key=config.group_key,
    configure=config.configure,
    tuning=tuning,
    init=dqn.init,
    draw=dqn.draw,
    step=dqn.step,
    status=dqn.status,
    init_record=records.init_record,
    record=records.record,
    outcome=records.outcome,
    probe=records.probe,
    monitor=monitoring.monitor,
    fingerprints=fingerprints,
)
