"""Runs done, updates per second and time left, on standard error."""

import sys
import time
from collections import deque
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from jaxrl_div.execution.events import Tick

LOG_SECONDS = 10  # between the lines of a log file
DRAW_SECONDS = 0.25
RATE_SECONDS = 5  # over which updates per second are averaged


class Progress:
    """A bar in a terminal, a line redrawn in a notebook, and plain lines in a log."""

    def __init__(self, runs: int, *, show: bool) -> None:
        self._runs, self._show = runs, show
        self._finished = Tick(0, 0, 0, 0)
        self._going: dict[int, Tick] = {}
        self._began = self._drawn = time.monotonic()
        # From the first sign of training on, so that compiling skews no estimate.
        self._first: tuple[float, float] | None = None
        self._recent: deque[tuple[float, int]] = deque()

        console = Console(stderr=True)
        self._notebook = console.is_jupyter
        self._bar = None
        if show and console.is_interactive and not self._notebook:
            self._bar = Bar(
                BarColumn(20), TextColumn("{task.description}"), console=console
            )
            self._bar.add_task("", total=runs)

    def __enter__(self) -> Self:
        if self._bar is not None:
            self._bar.start()
        self._draw(0, f"0/{self._runs:,} runs, compiling")
        return self

    def __exit__(self, *error: object) -> None:
        _, done, fraction, updates = self._total()
        seconds = time.monotonic() - self._began
        self._draw(
            fraction,
            f"{done:,}/{self._runs:,} runs, {updates:,} updates in {seconds:,.1f} s, "
            f"{updates / seconds:,.0f} updates/s overall",
        )
        if self._bar is not None:
            self._bar.stop()
        elif self._show and self._notebook:
            print(file=sys.stderr)

    def finish(self, last: Tick) -> None:
        self._going.pop(last.task, None)
        self._finished = _sum([self._finished, last])

    def tick(self, tick: Tick | None) -> None:
        """Take in a tick, if there is one, and redraw if it is time."""
        if tick is not None:
            self._going[tick.task] = tick
        now = time.monotonic()
        if self._recent and now - self._recent[-1][0] < DRAW_SECONDS:
            return
        _, done, fraction, updates = self._total()
        if not fraction:
            return
        self._first = self._first or (now, fraction)
        self._recent.append((now, updates))
        while len(self._recent) > 2 and now - self._recent[0][0] > RATE_SECONDS:
            self._recent.popleft()

        live = self._bar is not None or self._notebook
        if fraction > self._first[1] and (live or now - self._drawn >= LOG_SECONDS):
            then, before = self._recent[0]
            pace = (now - self._first[0]) / (fraction - self._first[1])
            left = timedelta(seconds=round(pace * (self._runs - fraction)))
            self._draw(
                fraction,
                f"{done:,}/{self._runs:,} runs, "
                f"{(updates - before) / (now - then):,.0f} updates/s, {left} left",
            )

    def _total(self) -> Tick:
        return _sum([self._finished, *self._going.values()])

    def _draw(self, fraction: float, text: str) -> None:
        self._drawn = time.monotonic()
        if self._bar is not None:
            self._bar.update(
                self._bar.task_ids[0], completed=fraction, description=text
            )
        elif self._show and self._notebook:
            bar = "█" * round(20 * fraction / self._runs)
            print(f"\r{bar:░<20} {text:<72}", end="", file=sys.stderr, flush=True)
        elif self._show:
            print(text, file=sys.stderr, flush=True)


def _sum(ticks: list[Tick]) -> Tick:
    return Tick(*map(sum, zip(*ticks, strict=True)))
