"""Journals, which hold a study's work until it is in `results.nc`.

A journal is a folder with a header, pieces (files of finished runs) and checkpoints.
Every file is written atomically, and a damaged piece or checkpoint costs only its own
runs. docs/format.md describes the files.
"""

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
from jaxrl_div.store.finished import FinishedBatch
from jaxrl_div.store.input_copies import save_copies
from jaxrl_div.store.labelling import FORMAT_VERSION
from jaxrl_div.study_spec import files
from jaxrl_div.study_spec.study import Study

JOURNALS = "unfinished-runs"  # the subfolder of a results folder that has its journals
HEADER = "about.json"
PIECE = "runs-*.npz"
CHECKPOINT = "checkpoint-*.npz"
PIECE_SECONDS = 1  # Runs that finish closer together than this share a piece.


class ResumableBatch(NamedTuple):
    """A saved batch that a study can resume.

    Attributes:
        checkpoint: Its file, and its runs as the journal's own study numbers them.
        header: Its header, which says how far it has come.
        runs: The index of each row's run in the study that resumes it, or `PADDING`.
    """

    checkpoint: Checkpoint
    header: CheckpointHeader
    runs: np.ndarray


class Journal:
    """One study's finished runs and checkpoints, as a source of runs.

    Its folder is named by a digest of its header. So a repeated command continues the
    same journal, and damage to the header shows.

    Attributes:
        path: The journal's folder.
        study: The study by which its runs are numbered.
        text: That study as TOML.
        plugins: The fingerprints of the user's code that the runs use.
        layout: The results that each run has.
        outdated_reason: Why new runs may not be added to these, or "" if they may.
    """

    def __init__(self, path: Path, header: str, study: Study | None = None) -> None:
        metadata = json.loads(header)
        self.path = path
        self.study = study or results_file.stored_study(metadata, self._results_folder)
        self.text = metadata["study"]
        self.plugins = metadata["plugins"]
        self.outdated_reason = migrations.outdated_reason(self.study, metadata)
        self.layout = {
            name: ArraySpec(tuple(shape), dtype)
            for name, (shape, dtype) in metadata["layout"].items()
        }
        self._header = header
        self._damaged_pieces: set[Path] = set()

    @classmethod
    def for_study(
        cls, folder: Path, study: Study, layout: Layout, plugins: Sequence[str]
    ) -> Self:
        """Return a study's journal in a results folder, without writing anything."""
        metadata = {
            "format_version": FORMAT_VERSION,
            "layout": layout,
            "plugins": plugins,
            "study": files.dumps(study, stored=True),
        }
        header = json.dumps(metadata)
        return cls(folder / JOURNALS / digest(header.encode()), header, study)

    @classmethod
    def all_in(cls, folder: Path) -> Iterator[Self]:
        """Yield a results folder's journals, oldest first, and warn of damaged ones."""
        headers = (folder / JOURNALS).glob(f"*/{HEADER}")
        for path in sorted(headers, key=lambda path: path.stat().st_mtime):
            header = path.read_bytes()
            with suppress(json.JSONDecodeError, UnicodeDecodeError, KeyError):
                results_file.check_version(json.loads(header)["format_version"], path)
            if digest(header) == path.parent.name:
                yield cls(path.parent, header.decode())
            else:
                warn(f"{path} is damaged, so the runs in its folder count as missing.")

    @cached_property
    def finished(self) -> np.ndarray:
        """Whether each run is in a piece, as of the first time that this is read."""
        finished = np.zeros(self.study.num_runs, bool)
        for batch in self.batches():
            finished[batch.runs] = True
        return finished

    @cached_property
    def checkpoints(self) -> list[tuple[Checkpoint, CheckpointHeader]]:
        """The readable checkpoints, as of the first time that this is read."""
        readable = []
        for path in sorted(self.path.glob(CHECKPOINT)):
            try:
                readable.append(checkpoints.read_header(path))
            except disk.DamagedArchive:
                warn(f"the checkpoint {path} is damaged. Its runs start again.")
            except FileNotFoundError:  # The study is running, and that batch has ended.
                continue
        return readable

    @property
    def begun(self) -> np.ndarray:
        """Whether each run is finished, or has made progress that is saved."""
        begun = self.finished.copy()
        for (_, runs), header in self.checkpoints:
            if header.start > 0:
                begun[runs[runs != PADDING]] = True
        return begun

    def batches(self) -> Iterator[FinishedBatch]:
        """Yield the runs of each piece. A damaged one is skipped, with one warning."""
        for path in sorted(set(self.path.glob(PIECE)) - self._damaged_pieces):
            try:
                with disk.open_archive(path) as (archive, metadata):
                    names = metadata["arrays"]
                    outcome = {name: disk.read_array(archive, name) for name in names}
            except disk.DamagedArchive:
                self._damaged_pieces.add(path)
                warn(f"{path} is damaged, so its runs count as missing.")
            else:
                yield FinishedBatch(
                    runs=np.array(metadata["runs"]),
                    outcome=outcome,
                    origin=metadata["origin"],
                    seconds=np.array(metadata["seconds"]),
                )

    def open(self) -> None:
        """Create the journal on disk, so that runs can be recorded in it.

        The header is written last. Readers find a journal by its header, and they need
        the copies of the inputs to load its study.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        save_copies(self.study.settings_type, self.study.contents, self._results_folder)
        disk.write_text(self.path / HEADER, self._header)

    def record(
        self, events: Iterable[FinishedBatch | Path | None], *, at_once: bool
    ) -> None:
        """Store runs as they finish. If `events` raises, waiting runs are still stored.

        Args:
            events: Finished runs, paths and None. A path is a checkpoint that is no
                longer needed, and is removed once the runs before it are stored. None
                only marks that time has passed.
            at_once: Whether to store each event immediately. Otherwise they are stored
                together, at most once in `PIECE_SECONDS`.
        """
        waiting: list[FinishedBatch | Path] = []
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

    def remove_committed(self, committed: np.ndarray) -> None:
        """Remove the journal's files, once its finished runs are in `results.nc`.

        Args:
            committed: Whether each run is in `results.nc`. A checkpoint with any other
                run is kept, along with the header.
        """
        kept = set()
        for path in self.path.glob(CHECKPOINT):
            with suppress(disk.DamagedArchive):
                (_, runs), _ = checkpoints.read_header(path)
                if not committed[runs[runs != PADDING]].all():
                    kept |= {path, self.path / HEADER}
        # The header is removed last, so that no other file is ever left without it.
        removable = set(self.path.iterdir()) - kept
        for path in sorted(removable, key=lambda path: path.name == HEADER):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    @property
    def _results_folder(self) -> Path:
        return self.path.parents[1]

    def _store(self, events: list[FinishedBatch | Path]) -> None:
        """Write the finished runs among the events, and then remove the checkpoints."""
        groups = defaultdict(list)
        for event in events:
            if isinstance(event, FinishedBatch):
                shapes = ((name, x.shape[1:]) for name, x in event.outcome.items())
                groups[event.origin, *shapes].append(event)
        for batches in groups.values():
            self._write_piece(batches)
        for event in events:
            if isinstance(event, Path):
                event.unlink(missing_ok=True)

    def _write_piece(self, batches: list[FinishedBatch]) -> None:
        """Write batches with the same shapes and provenance to one new file."""
        first = batches[0]
        unique = f"{first.runs[0]}-{uuid.uuid4().hex[:8]}"
        arrays = {
            name: np.concatenate([batch.outcome[name] for batch in batches])
            for name in first.outcome
        }
        disk.write_arrays(
            self.path / PIECE.replace("*", unique),
            arrays,
            runs=np.concatenate([batch.runs for batch in batches]).tolist(),
            origin=first.origin,
            seconds=np.sum([batch.seconds for batch in batches], axis=0).tolist(),
        )
