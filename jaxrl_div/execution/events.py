"""The events that a task reports. They need no JAX, so any process can relay them."""

from pathlib import Path
from typing import NamedTuple

from jaxrl_div.store.finished import FinishedBatch


class Tick(NamedTuple):
    """A report of how far one task has come.

    Attributes:
        task_id: A number that no other task of the plan has.
        runs_done: The number of its runs that have ended.
        progress: The sum over its runs of the fraction of its budget that each has
            used. It rises from 0 to the number of runs.
        updates: The number of updates that its runs have made in this command.
    """

    task_id: int
    runs_done: int
    progress: float
    updates: int


class Notice(NamedTuple):
    """A warning for the user, about something that does not stop the study."""

    text: str


class TaskEnded(NamedTuple):
    """The last event of a task, whether its runs finished or it was stopped.

    Attributes:
        tick: How far the task came.
        obsolete_checkpoint: A file that can be removed once its runs are stored.
    """

    tick: Tick
    obsolete_checkpoint: Path | None


Event = Tick | Notice | FinishedBatch | TaskEnded
