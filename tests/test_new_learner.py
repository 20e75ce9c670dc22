"""A new learner needs nothing but its registration."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_div as jd
from jaxrl_div.learners.protocol import Learner, Status, Tuning
from jaxrl_div.learners.registry import LEARNERS
from jaxrl_div.learners.settings.base import Settings
from jaxrl_div.learners.spec import LearnerSpec
from jaxrl_div.store import judging


class Halving(NamedTuple):
    value: jax.Array
    steps: jax.Array


def halving_status(structure, floor, state):
    done = state.value < floor
    return Status(done, 1.0 * done, state.steps)


def halving_step(structure, floor, state, drawn):
    going = state.value >= floor
    return Halving(
        jnp.where(going, state.value / 2, state.value), state.steps + going
    ), ()


class HalvingSettings(Settings):
    """Halve seed + 1e-10 until it is under `floor`: batched, in double precision."""

    floor: float
    measures_truth: bool = False

    @staticmethod
    def learner():
        return Learner(
            group_key=lambda settings: None,
            configure=lambda runs: (None, np.array([run.floor for run in runs])),
            tuning=lambda structure: Tuning(4, 3, 5, fuse_loop=True),
            init=lambda structure, floor, seed: Halving(seed + 1e-10, jnp.int32(0)),
            draw=lambda structure, floor, state, t: t,
            step=halving_step,
            status=halving_status,
            init_record=lambda structure, floor: (),
            record=lambda structure, floor, record, block: (),
            outcome=lambda structure, floor, state, record: state._asdict(),
            x64=True,
        )


@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
def test_the_engine_runs_any_learner(monkeypatch, schedule):
    monkeypatch.setitem(
        LEARNERS,
        "halving",
        LearnerSpec(settings=HalvingSettings, load=HalvingSettings.learner),
    )
    study = jd.Study(kind="halving", grid={"floor": [1.0, 0.01]}, seeds=[1, 5, 1000])
    monkeypatch.setitem(judging.KINDS, "halving", (lambda runs, columns: {}, ""))
    found = jd.run(study, device="cpu", schedule=schedule)
    halvings = np.array([[1, 3, 10], [7, 9, 17]])
    np.testing.assert_array_equal(found.steps, halvings)
    np.testing.assert_array_equal(
        found.value, (found.seed.values + 1e-10) / 2**halvings
    )
    assert not jax.config.jax_enable_x64
