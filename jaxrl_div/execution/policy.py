"""An executor's instructions for a batch, which travel with it to where it trains."""

from typing import NamedTuple


class BatchPolicy(NamedTuple):
    """What a batch does between blocks of steps.

    Attributes:
        schedule: The name that results and checkpoints record for the executor.
        compact_after: The number of steps that finished runs may waste on each device
            before they are dropped from the batch. With None they are never dropped.
        collect_early: Whether to hand over finished runs while others still train.
        record_members: Whether to write down which runs share the batch before it
            starts. Rounding depends on the `vmap` width, so a resumed study must
            rebuild the same batch, unless all batches have one width anyway.
    """

    schedule: str
    compact_after: int | None = None
    collect_early: bool = False
    record_members: bool = False
