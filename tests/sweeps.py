"""Small studies of each learner, and ways to compare and disturb them."""

import re
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from unittest import mock

import pytest

import jaxrl_div as jd
from jaxrl_div.execution import stopping

STUDIES = {
    "dqn": jd.Study(
        settings={"env": "CartPole-v1", "steps": 5000, "hidden": [8]},
        grid={"capacity": [100, 5000], "gamma": [0.9, 0.99]},
        seeds=3,
    ),
    "linear": jd.Study(
        kind="linear",
        settings={"problem": "wall-maze", "features": "slices", "steps": 5000},
        grid={"update": ["standard", "averaging"], "curve_points": [20, 100]},
        seeds=3,
    ),
    "planning": jd.Study(
        kind="planning",
        settings={"problem": "wall-maze", "features": "slices", "max_sweeps": 600},
        grid={"update": ["standard", "averaging"], "gamma": [0.8, 0.99]},
        seeds=3,
    ),
}
QUICK = STUDIES["planning"]
TINY = replace(QUICK, grid={"gamma": [0.8, 0.99]}, seeds=2)
every_learner = pytest.mark.parametrize("kind", STUDIES)


def changed(study, **settings):
    """Return the study with some settings replaced."""
    return replace(study, settings=study.settings | settings)


def assert_same(found, expected):
    """Assert that two results have the same bits, order of variables and provenance."""
    assert list(found.variables) == list(expected.variables)
    for name, values in expected.variables.items():
        actual = found.variables[name]
        assert actual.dims == values.dims, name
        if values.dtype.kind in "OU":
            assert actual.values.tolist() == values.values.tolist(), name
        else:
            assert actual.values.tobytes() == values.values.tobytes(), name
    assert found.attrs["origins"] == expected.attrs["origins"]


def computed(capsys):
    """Return how many runs the last study trained, from its last line of progress."""
    lines = re.findall(r"(\d+)/[\d,]+ runs, [\d,]+ updates in", capsys.readouterr().err)
    return int(lines[-1]) if lines else 0


def contents(folder):
    """Return the bytes of every file under a folder, by path."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def interrupted(study, out, look, **options):
    """Run a study until the `look`-th time that the engine checks for Ctrl-C."""
    checks = count(1)

    @contextmanager
    def deferred():
        yield lambda: next(checks) >= look
        raise KeyboardInterrupt

    with (
        mock.patch.object(stopping, "deferred", deferred),
        pytest.raises(KeyboardInterrupt),
    ):
        jd.run(study, out, **options)
