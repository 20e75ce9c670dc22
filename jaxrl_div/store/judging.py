"""Adding a learner's verdicts to the measurements of a study's runs."""

import json
from dataclasses import asdict

import numpy as np

from jaxrl_div.store import migrations
from jaxrl_div.store.columns import Columns, padding, slab_runs
from jaxrl_div.study_spec.study import Study


def judge(
    study: Study, columns: Columns
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return all results in their stored order, and the attributes that go with them.

    Each result has shape [runs, ...]. One that is empty is left out.
    """
    mazes, attrs = _mazes(study)
    judged = _verdicts(study, columns) | mazes
    measured = {n: values for n, values in columns.arrays.items() if n not in judged}
    results = {"finished": columns.finished, **measured, **judged}
    order = [
        name for name in (*study.spec.leading_results, *results) if name in results
    ]
    return {name: results[name] for name in order if results[name].size}, attrs


def _verdicts(study: Study, columns: Columns) -> dict[str, np.ndarray]:
    """Call the learner's judge on a slab of runs at a time, which bounds the memory."""
    former = migrations.former_rule(study.spec, columns.arrays)
    judge_runs = former.judge if former else study.spec.judge
    num_seeds, slab_size = len(study.seed_list), slab_runs(columns.layout)
    slabs = []
    for first in range(0, study.num_runs, slab_size):
        rows = slice(first, first + slab_size)
        settings = [study.cells[i // num_seeds] for i in range(study.num_runs)[rows]]
        measured = {name: values[rows] for name, values in columns.arrays.items()}
        # A missing run has measurements of NaN or 0.
        with np.errstate(divide="ignore", invalid="ignore"):
            slabs.append(judge_runs(settings, measured))
        columns.release()
    verdicts = {}
    for name in slabs[0]:
        values = np.concatenate([slab[name] for slab in slabs])
        verdicts[name] = np.where(columns.finished, values, padding(values.dtype))
    return verdicts


def _mazes(study: Study) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the result `maze`, and the attribute that lists the layouts it numbers."""
    of_cells = [study.spec.maze(cell) for cell in study.cells]
    layouts = list(dict.fromkeys(filter(None, of_cells)))
    if not layouts:
        return {}, {}
    numbers = {None: -1} | {layout: i for i, layout in enumerate(layouts)}
    maze = np.repeat([numbers[layout] for layout in of_cells], len(study.seed_list))
    return {"maze": maze}, {"mazes": json.dumps([*map(asdict, layouts)])}
