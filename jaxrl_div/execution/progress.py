"""Show the runs done, the updates per second and the time left, on standard error."""

import math
import sys
import time
from datetime import timedelta
from typing import Self

import rich.progress
from rich.console import Console

from jaxrl_div.execution.events import Tick

LOG_SECONDS = 10  # The time between two lines of a log file.
REFRESH_SECONDS = 0.25
BAR_WIDTH = 20


class Progress:
    """A bar in a terminal, a line redrawn in a notebook, or plain lines in a log.

    rich estimates the rates for all three. It measures from the first progress that it
    is told of, so the first compilation does not slow the estimate.
    """

    def __init__(self, num_runs: int, *, show: bool) -> None:
        self._num_runs, self._show = num_runs, show
        self._ended = Tick(task_id=0, runs_done=0, progress=0, updates=0)  # A sum.
        self._training: dict[int, Tick] = {}  # The latest tick of each task under way.
        self._started_at = self._drawn_at = time.monotonic()
        self._refreshed_at = -math.inf

        console = Console(stderr=True)
        self._in_notebook = show and console.is_jupyter
        self._in_terminal = show and console.is_interactive and not console.is_jupyter
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(BAR_WIDTH),
            rich.progress.TextColumn("{task.description}"),
            console=console,
            disable=not self._in_terminal,
            # A cluster reports only as tasks end, so no report is too old to count.
            # rich still keeps no more than the last thousand.
            speed_estimate_period=math.inf,
            get_time=time.monotonic,
        )
        self._bar.add_task("", total=num_runs)
        self._bar.add_task("", total=None, visible=False)
        self._runs, self._updates = self._bar.tasks

    def __enter__(self) -> Self:
        if self._in_terminal:
            self._bar.start()
        self._draw(f"0/{self._num_runs:,} runs, compiling")
        return self

    def __exit__(self, *error: object) -> None:
        total, seconds = self._update_totals(), time.monotonic() - self._started_at
        self._draw(
            f"{total.runs_done:,}/{self._num_runs:,} runs, {total.updates:,} updates "
            f"in {seconds:,.1f} s, {total.updates / seconds:,.0f} updates/s overall"
        )
        if self._in_terminal:
            self._bar.stop()
        elif self._in_notebook:
            print(file=sys.stderr)

    def update_task(self, tick: Tick) -> None:
        """Note how far a task has come."""
        self._training[tick.task_id] = tick

    def end_task(self, last_tick: Tick) -> None:
        """Note that a task has ended."""
        self._training.pop(last_tick.task_id, None)
        self._ended = _sum_ticks([self._ended, last_tick])

    def refresh(self) -> None:
        """Update the estimates and redraw the display, if it is time to."""
        now = time.monotonic()
        if now - self._refreshed_at < REFRESH_SECONDS:
            return
        self._refreshed_at = now
        total = self._update_totals()
        if not self._runs.speed:
            return
        if (
            self._in_terminal
            or self._in_notebook
            or now - self._drawn_at >= LOG_SECONDS
        ):
            left = timedelta(seconds=self._runs.time_remaining or 0)
            self._draw(
                f"{total.runs_done:,}/{self._num_runs:,} runs, "
                f"{self._updates.speed or 0:,.0f} updates/s, {left} left"
            )

    def _update_totals(self) -> Tick:
        """Tell rich the sums over all tasks, and return them."""
        total = _sum_ticks([self._ended, *self._training.values()])
        self._bar.update(self._runs.id, completed=total.progress)
        self._bar.update(self._updates.id, completed=total.updates)
        return total

    def _draw(self, text: str) -> None:
        self._drawn_at = time.monotonic()
        if self._in_terminal:
            self._bar.update(self._runs.id, description=text)
        elif self._in_notebook:
            filled = "█" * round(BAR_WIDTH * self._runs.percentage / 100)
            line = f"\r{filled:░<{BAR_WIDTH}} {text:<72}"
            print(line, end="", file=sys.stderr, flush=True)
        elif self._show:
            print(text, file=sys.stderr, flush=True)


def _sum_ticks(ticks: list[Tick]) -> Tick:
    """Return the sum of each field. The sum of the ids has no meaning."""
    return Tick(*map(sum, zip(*ticks, strict=True)))
