"""A study's work that is not yet in `results.nc`. docs/format.md describes it."""

import json
import shutil
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from jaxrl_div.errors import warn
from jaxrl_div.problems.plugin import digest
from jaxrl_div.store import checkpoints, disk, migrations, results_file
from jaxrl_div.store.checkpoints import PADDING, Checkpoint, CheckpointHeader
from jaxrl_div.store.columns import ArraySpec, Layout
from jaxrl_div.store.finished import Finished
from jaxrl_div.store.input_copies import save_copies
from jaxrl_div.store.labelling import FORMAT_VERSION
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.study import Study

JOURNALS, HEADER = "unfinished-runs", "about.json"
PIECE, CHECKPOINT = "runs-*.npz", "checkpoint-*.npz"
PIECE_SECONDS = 1  # runs that finish closer together than this share a file


class Unfinished(NamedTuple):
    checkpoint: Checkpoint
    saved: CheckpointHeader
    runs: np.ndarray  # of its lanes, as positions in the study that goes on from it


class Journal:
    """A folder that is named by a digest of its header."""

    def __init__(self, path: Path, header: str, study: Study | None = None) -> None:
        about = json.loads(header)
        self.path, self._header = path, header
        self.text, self.plugins = about["study"], about["plugins"]
        self.study = study or results_file.stored_study(about, path.parents[1])
        self.outdated = migrations.outdated(self.study, about)
        self.layout = {
            name: ArraySpec(tuple(shape), dtype)
            for name, (shape, dtype) in about["layout"].items()
        }
        self._damaged: set[Path] = set()

    @classmethod
    def of(
        cls, folder: Path, study: Study, layout: Layout, plugins: Sequence[str]
    ) -> Self:
        about = {"format_version": FORMAT_VERSION, "layout": layout, "plugins": plugins}
        header = json.dumps(about | {"study": files.dumps(study, stored=True)})
        return cls(folder / JOURNALS / digest(header.encode()), header, study)

    @classmethod
    def all_in(cls, folder: Path) -> Iterator[Self]:
        """The oldest first."""
        headers = (folder / JOURNALS).glob(f"*/{HEADER}")
        for path in sorted(headers, key=lambda path: path.stat().st_mtime):
            header = path.read_bytes()
            with suppress(json.JSONDecodeError, UnicodeDecodeError, KeyError):
                results_file.check_version(json.loads(header)["format_version"], path)
            if digest(header) == path.parent.name:
                yield cls(path.parent, header.decode())
            else:
                warn(f"{path} is damaged, so the runs beside it count as missing.")

    @cached_property
    def finished(self) -> np.ndarray:
        """Whether each run is here, as of the first time this was asked."""
        finished = np.zeros(self.study.num_runs, bool)
        for batch in self.batches():
            finished[batch.runs] = True
        return finished

    @cached_property
    def checkpoints(self) -> list[tuple[Checkpoint, CheckpointHeader]]:
        found = []
        for path in sorted(self.path.glob(CHECKPOINT)):
            try:
                found.append(checkpoints.read_header(path))
            except disk.Damaged:
                warn(f"the checkpoint {path} is damaged. Its runs start again.")
            except FileNotFoundError:  # the study is running, and that batch has ended
                continue
        return found

    @property
    def begun(self) -> np.ndarray:
        """Whether each run is finished or has been saved on its way."""
        begun = self.finished.copy()
        for (_, runs), saved in self.checkpoints:
            begun[runs[runs != PADDING]] |= saved.start > 0
        return begun

    def batches(self) -> Iterator[Finished]:
        for path in sorted(set(self.path.glob(PIECE)) - self._damaged):
            try:
                with disk.archive(path) as (opened, about):
                    outcome = {n: disk.member(opened, n) for n in about["arrays"]}
            except disk.Damaged:
                self._damaged.add(path)
                warn(f"{path} is damaged, so its runs count as missing.")
            else:
                runs, seconds = np.array(about["runs"]), np.array(about["seconds"])
                yield Finished(runs, outcome, about["origin"], seconds)

    def open(self) -> None:
        """Make it ready to write to. Its study must be readable before it is seen."""
        self.path.mkdir(parents=True, exist_ok=True)
        study = self.study
        save_copies(study.settings_type, study.contents, self.path.parents[1])
        disk.write_text(self.path / HEADER, self._header)

    def record(
        self, events: Iterable[Finished | Path | None], *, at_once: bool
    ) -> None:
        """Store runs as they finish, and those still in hand however `events` ends.

        A path among the events is a checkpoint, which is removed once the runs before
        it are stored. None only marks that time has passed.
        """
        waiting: list[Finished | Path] = []
        stored_at = -float("inf")
        try:
            for event in events:
                if event is not None:
                    waiting.append(event)
                if waiting and (
                    at_once or time.monotonic() - stored_at > PIECE_SECONDS
                ):
                    ready, waiting, stored_at = waiting, [], time.monotonic()
                    self._store(ready)
        finally:
            self._store(waiting)

    def tidy(self, safe: np.ndarray) -> None:
        """Remove all but the checkpoints of runs that are not `safe` in the results."""
        kept = set()
        for path in self.path.glob(CHECKPOINT):
            with suppress(disk.Damaged):
                (_, runs), _ = checkpoints.read_header(path)
                if not safe[runs[runs != PADDING]].all():
                    kept |= {path, self.path / HEADER}
        # The header goes last, so that nothing is ever left without it.
        for path in sorted(
            set(self.path.iterdir()) - kept, key=lambda p: p.name == HEADER
        ):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _store(self, events: list[Finished | Path]) -> None:
        alike = defaultdict(list)
        for batch in (event for event in events if isinstance(event, Finished)):
            shapes = ((name, x.shape[1:]) for name, x in batch.outcome.items())
            alike[batch.origin, *shapes].append(batch)
        for batches in alike.values():
            runs, outcomes, (origin, *_), seconds = zip(*batches, strict=True)
            disk.write_arrays(
                self.path / PIECE.replace("*", f"{runs[0][0]}-{uuid.uuid4().hex[:8]}"),
                {
                    n: np.concatenate([each[n] for each in outcomes])
                    for n in outcomes[0]
                },
                runs=np.concatenate(runs).tolist(),
                origin=origin,
                seconds=np.sum(seconds, 0).tolist(),
            )
        for event in events:
            if isinstance(event, Path):
                event.unlink(missing_ok=True)
