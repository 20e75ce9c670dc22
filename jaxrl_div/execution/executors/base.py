"""The interface between a plan and the ways of running it. It does not load JAX."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_div.execution.events import Event
from jaxrl_div.execution.policy import BatchPolicy

if TYPE_CHECKING:
    import jax

    from jaxrl_div.execution.tasks import Task
    from jaxrl_div.learners.protocol import Learner, Tuning


class Executor(ABC):
    """A way to run batches, with every decision that depends on that way.

    A batch's *width* is the length of its leading axis, which has a row for each run
    and may have further rows of padding.

    Attributes:
        platform: JAX's name for the kind of device that trains, such as "gpu".
        stores_at_once: Whether finished runs are written to disk as soon as they
            arrive. Otherwise those that arrive close together share a file.
    """

    platform: str
    stores_at_once: bool

    def supports(self, learner: "Learner", structure: Any) -> bool:
        """Return whether this executor can train a group with this structure."""
        return True

    # How a group is compiled.

    @abstractmethod
    def block_length(self, tuning: "Tuning") -> int:
        """Return the number of steps in one compiled call."""

    @abstractmethod
    def compiler_options(self, tuning: "Tuning") -> dict[str, Any]:
        """Return XLA's options for a block. Those that it rejects are left out."""

    # How a group's runs are split into batches.

    @abstractmethod
    def free_bytes(self) -> int:
        """Return the memory that is free for runs in one worker, or on one device."""

    @abstractmethod
    def min_width(self, tuning: "Tuning") -> int:
        """Return the width of the narrowest batch. A study is refused if none fits."""

    @abstractmethod
    def max_width(self, tuning: "Tuning", run_bytes: int, available_bytes: int) -> int:
        """Return the most runs in a batch, given the memory of one worker or device."""

    @abstractmethod
    def padded_width(self, num_runs: int, max_width: int) -> int:
        """Return the width of the batch that holds `num_runs` runs."""

    def arrange(self, runs: np.ndarray) -> np.ndarray:
        """Return the runs of a new batch in the order of its rows."""
        return runs

    @abstractmethod
    def batch_devices(self, num_runs: int) -> "tuple[jax.Device, ...]":
        """Return the devices of a batch, or none if another process will train it."""

    @abstractmethod
    def batch_policy(self, tuning: "Tuning") -> BatchPolicy:
        """Return the instructions that a batch follows between its blocks."""

    @abstractmethod
    def can_resume(self, saved_width: int, max_width: int) -> bool:
        """Return whether it can continue an earlier command's batch of this width."""

    # How the batches are run. `batch_bytes` is the memory of the largest of them.

    def num_workers(self, num_tasks: int, batch_bytes: int, results_bytes: int) -> int:
        """Return the number of worker processes to start on this machine."""
        return 0

    @abstractmethod
    def peak_bytes(self, num_workers: int, batch_bytes: int) -> int:
        """Return an estimate of the memory that training takes on this machine."""

    @abstractmethod
    def describe(self, num_tasks: int, num_workers: int) -> str:
        """Return the phrase that `--dry-run` prints after the platform."""

    @abstractmethod
    def run(
        self,
        tasks: "Iterator[Task]",
        num_tasks: int,
        num_workers: int,
        should_stop: Callable[[], bool],
    ) -> Generator[Event | None, None, None]:
        """Train the tasks and yield their events, until the end or `should_stop`.

        It may also yield None, which lets the caller redraw and store while it waits.
        """
