"""Training one stored run again, to look inside it."""

import jax
import numpy as np
import pytest
from matplotlib import pyplot

import jaxrl_div as jd

pytestmark = pytest.mark.slow
close = np.testing.assert_allclose
HEALTHY = {"learning_rate": 0.01, "hidden": [16], "seed": 2}


@pytest.fixture(scope="module")
def results():
    settings = {
        "env": "CartPole-v1",
        "gamma": 0.9,
        "target_network": False,
        "n_step": 2,
        "priority_alpha": 0.5,
        "capacity": 100,
        "update_every": 2,
    }
    grid = {"learning_rate": [0.01, 1e15], "hidden": [[16]], "episodes": [60]}
    return jd.run(jd.Study(settings=settings, grid=grid, seeds=2), device="cpu")


def test_a_rerun_to_the_first_crossing_shows_its_buffer_weights_and_trace(results):
    stored = results.sel(learning_rate=0.01, seed=2).squeeze()
    run = jd.rerun(results, until="crossing", **HEALTHY)
    assert run.matches
    assert run.steps == stored.first_crossing == run.trace.step[-1]
    assert (run.trace.max_q > 10).values.nonzero()[0].tolist() == [
        len(run.trace["update"]) - 1
    ]

    buffer = run.memory
    assert buffer.step.values.tolist() == [*range(run.steps - 100, run.steps)]
    unended = (buffer.discount > 0).values[:-2]
    np.testing.assert_array_equal(
        buffer.next_obs[:-2][unended], buffer.obs[2:][unended]
    )
    close(buffer.reward[:-2][unended], 1.9)
    assert len(np.unique(buffer.priority)) > 50

    (w, b), (head, bias) = run.params
    q = np.maximum(buffer.obs.values @ w + b, 0) @ head.T + bias
    close(run.q_values(), q, atol=1e-4)
    assert run.policy(buffer.obs[0]) == q[0].argmax()

    values, actions = jd.plot.policy(run, 2, 3)
    close(values.collections[0].get_array(), q.max(1), atol=1e-4)
    assert sum(len(dots.get_offsets()) for dots in actions.collections) == 100
    close(jd.plot.trace(run)[0].lines[0].get_ydata(), run.trace.mean_q)
    pyplot.close("all")


def test_a_rerun_can_stop_at_the_last_finite_state(results):
    broken = results.sel(learning_rate=1e15, seed=1)
    assert broken.nonfinite
    run = jd.rerun(broken, until="finite")
    assert all(
        np.isfinite(x).all() for x in [*jax.tree.leaves(run.params), run.q_values()]
    )
    assert np.abs(run.q_values()).max() > 1e20
    assert broken.steps - 3 <= run.steps < broken.steps


def test_a_rerun_warns_if_it_differs_from_the_stored_curve(results):
    altered = results.copy(deep=True)
    altered["curve_max_q"][..., 9] *= 1.001
    with pytest.warns(
        UserWarning, match="differs from the stored curve from point 10 of 60"
    ):
        assert not jd.rerun(altered, **HEALTHY).matches


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": 1}, "learning_rate has 2 labels"),
        (HEALTHY | {"seed": 9}, "unknown seed label 9"),
        (HEALTHY | {"gama": 9}, "unknown axis 'gama'"),
        (HEALTHY | {"until": 10**6}, "from 1 to"),
        (HEALTHY | {"until": "crosing"}, "Did you mean 'crossing'"),
    ],
)
def test_a_bad_rerun_is_refused_with_its_cause(results, arguments, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.rerun(results, **arguments)
