"""DQN as the sweep engine sees it."""

from itertools import pairwise

from jaxrl_div.learners.dqn import agent, config, networks, records
from jaxrl_div.learners.protocol import Learner, Tuning


def tuning(structure: config.Structure) -> Tuning:
    """Blocks long enough to hide the cost of a call, and short enough to stay small."""
    sizes, batch = structure.network.sizes, structure.batch_size
    work = batch * sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    drawn = batch + sizes[0]
    block = max(min(4096, 2**28 // work, 2**20 // drawn), 8)
    return Tuning(
        cpu_width=1,
        cpu_block=block,
        accelerator_block=min(block, 256),
        # Inside one function, XLA multiplies matrices by naive loops, up to 30 times
        # slower than its library. Only thin linear and shallow networks escape that.
        fuse_loop=len(sizes) <= 3 and max(sizes[0], sizes[-1]) <= networks.THIN,
    )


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
)
