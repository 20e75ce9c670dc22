"""The results folder: how runs are stored, combined, and read back.

docs/format.md describes the files. These terms are used throughout the package:

- A **journal** is a subfolder of `unfinished-runs/`, which holds one study's work that
  is not yet in `results.nc`. Runs go there as they finish, so a killed command loses
  little.
- A **piece** is one file of finished runs in a journal, `runs-*.npz`.
- A **checkpoint** is a file in a journal with the state of a batch of unfinished runs.
- A **source** is anything that yields finished runs: a `results.nc` or a journal. Each
  has its own study, so runs are matched between sources by their labels and seeds.
- A **layout** gives the shape and dtype of each result of one run.
- An **origin** records what decides a run's rounding, such as versions and the device.

A command that runs a study goes through the modules in this order:

1. `folders` locks the folder, finds its sources, and refuses a study whose settings
   conflict with them. `edits` checks what the user has changed there, and `fresh` moves
   earlier results aside if asked to.
2. `journal` stores the runs that the executors deliver, in the form that `finished`
   defines. Workers write their `checkpoints` beside them, and `input_copies` saves the
   files that the study refers to.
3. `collation` gathers the runs of all sources into flat arrays (`columns`), adds their
   verdicts (`judging`) and origins (`provenance`), and labels their axes (`labelling`).
4. `results_file` writes `results.nc`, by way of `netcdf` and `checksums`. `outputs`
   writes the tables and the report, and never overwrites a file that the user edited.
   Only then are the journals removed.

Loading and merging use the same collation. `migrations` translates older formats as
they are opened, and `disk` provides the atomic writes that all these modules rely on.
"""
