"""Study files, `jd.Study`, and the options that change a study."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.store import labelling
from jaxrl_div.study_spec import files, overrides

FILE = """\
description = "naïve γ"
seeds = [3, 1]

[settings]
env = "CartPole-v1"
steps = 2e3
learning_rate = 0.5

[grid]
learning_rate = [3e-4, 1e-3]

[grid.agent]
vanilla = { replay = false, capacity = 1 }
dqn = { episodes = 10 }
"""


def with_options(study, seeds=None, only=(), fixed=()):
    return overrides.apply(study, seeds=seeds, only=only, fixed=fixed)


def test_axes_multiply_and_override_settings():
    study = files.loads(FILE)
    found = [
        (c.learning_rate, c.replay, c.steps, c.episodes, c.epsilon_decay)
        for c in study.cells
    ]
    assert found == [
        (3e-4, False, 2000, None, 40_000),
        (3e-4, True, None, 10, 400),
        (1e-3, False, 2000, None, 40_000),
        (1e-3, True, None, 10, 400),
    ]
    assert (study.num_runs, study.seed_list) == (8, [3, 1])


def test_dqn_has_its_documented_defaults():
    [cell] = jd.Study(settings={"env": "CartPole-v1"}).cells
    assert (
        dict(cell).items()
        >= {
            "env": "CartPole-v1",
            "env_params": {},
            "steps": 100_000,
            "episodes": None,
            "gamma": 0.99,
            "hidden": [128],
            "optimizer": "adam",
            "learning_rate": 1e-3,
            "batch_size": 32,
            "replay": True,
            "capacity": 1_000_000,
            "target_network": True,
            "target_period": 1000,
            "loss": "mse",
            "time_limit": "bootstrap",
            "clip_rewards": False,
            "epsilon_start": 1.0,
            "epsilon_end": 0.1,
            "epsilon_decay": 40_000,
            "window": 20,
        }.items()
    )


@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + FILE, FILE.replace("\n", "\r\n"), FILE.replace("\n", " \t\n") + "\n\n"],
    ids=["byte-order mark", "Windows line ends", "trailing blanks"],
)
def test_line_ends_blanks_and_a_byte_order_mark_do_not_change_a_study(tmp_path, saved):
    (tmp_path / "study.toml").write_bytes(saved.encode())
    assert api.find_study(tmp_path / "study.toml") == files.loads(FILE)


def test_arrays_tuples_and_ranges_are_lists():
    study = jd.Study(
        settings={"env": "CartPole-v1", "hidden": (8, 8), "steps": np.int64(50)},
        grid={"gamma": np.linspace(0, 1, 3), "window": range(1, 3)},
        seeds=np.arange(2),
    )
    assert study == files.loads(
        "seeds = [0, 1]\n"
        'settings = { env = "CartPole-v1", hidden = [8, 8], steps = 50 }\n'
        "grid = { gamma = [0.0, 0.5, 1.0], window = [1, 2] }"
    )


def test_a_study_edited_in_place_runs_as_edited():
    study = files.loads(FILE)
    study.settings["gamma"] = 0.5
    assert {cell.gamma for cell in api.find_study(study).cells} == {0.5}


labels = st.text(min_size=1).filter(lambda text: text.strip() and text.isprintable())
bundles = st.fixed_dictionaries(
    {},
    optional={
        "episodes": st.integers(1, 99),
        "hidden": st.lists(st.integers(1, 9), max_size=2),
        "env_params": st.fixed_dictionaries({"gravity": st.floats(1, 20)}),
    },
)


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=3, unique=True),
    st.dictionaries(labels, bundles, min_size=1, max_size=3),
    st.booleans(),
)
def test_a_written_study_reads_back_with_the_same_cells(gammas, agents, bundles_first):
    axes = [("gamma", gammas), ("agent", agents)][:: -1 if bundles_first else 1]
    study = jd.Study(settings={"env": "CartPole-v1"}, grid=dict(axes))
    again = files.loads(files.dumps(study))
    assert again.cells == study.cells
    assert again.axes == study.axes
    assert again.settings["batch_size"] == 32


def test_set_fixes_a_setting_over_any_axis():
    study = with_options(
        files.loads(FILE),
        fixed=["learning_rate=.01", "replay=False", "steps=70", "hidden=[4, 4]"],
    )
    assert [axis.labels for axis in study.axes] == [
        [0.01],
        ["vanilla (steps=70)", "dqn (replay=false) (steps=70)"],
    ]
    for cell in study.cells:
        assert (cell.learning_rate, cell.replay, cell.hidden) == (0.01, False, [4, 4])
        assert (cell.steps, cell.episodes) == (70, None)


def test_set_leaves_no_label_that_misleads():
    study = with_options(api.find_study("two-tricks"), fixed=["env=CartPole-v1"])
    assert study.axes[0].labels[:2] == ["CartPole-v1", "Acrobot-v1 (env=CartPole-v1)"]
    assert {cell.env for cell in study.cells} == {"CartPole-v1"}


def test_set_merges_environment_parameters():
    fixed = ["env_params.gravity=5", "env_params={length=1}"]
    study = with_options(files.loads(FILE), fixed=fixed)
    assert study.cells[0].env_params == {"gravity": 5, "length": 1}


def test_only_keeps_labels_in_the_studys_order():
    only = ["agent=dqn", "learning_rate=0.0003", "agent=vanilla"]
    study = with_options(files.loads(FILE), only=only)
    assert [axis.labels for axis in study.axes] == [[3e-4], ["vanilla", "dqn"]]


@pytest.mark.parametrize(
    ("text", "seeds"), [("3", [1, 2, 3]), ("51-53", [51, 52, 53]), ("9, 0", [9, 0])]
)
def test_seeds_are_a_count_a_range_or_a_list(text, seeds):
    assert with_options(files.loads(FILE), seeds=text).seed_list == seeds


def test_python_changes_a_study_as_the_options_do():
    found = jd.study(
        "deadly-triad",
        seeds=range(51, 54),
        only={"hidden": [32], "n_step": (10, 1), "bootstrap": "double"},
        settings={"priority_alpha": 0.25, "env_params.gravity": 5},
    )
    assert found.grid == {
        "bootstrap": ["double"],
        "n_step": [1, 10],
        "priority_alpha": [0.25],
        "hidden": [[32]],
    }
    assert (found.seed_list, found.cells[0].env_params) == (
        [51, 52, 53],
        {"gravity": 5},
    )
    assert jd.study("deadly-triad").num_runs == 1080


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"only": {"agents": "both"}}, "unknown axis 'agents'. Did you mean 'agent'"),
        ({"only": {"agent": ["both", "memry"]}}, "Did you mean 'memory'"),
        ({"only": {"agent": []}}, "unknown agent label"),
        ({"only": "agent=both"}, "must be a dict"),
        ({"settings": {"gama": 0.9}}, "Did you mean 'gamma'"),
        ({"seeds": 0}, "at least one seed"),
    ],
)
def test_bad_changes_to_a_study_are_refused(changes, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.study("two-tricks", **changes)


@pytest.mark.parametrize(
    ("study", "fixed", "axis", "labels"),
    [
        (
            "two-tricks",
            "target_network=false",
            1,
            [
                "vanilla",
                "memory",
                "target (target_network=false)",
                "both (target_network=false)",
            ],
        ),
        ("two-tricks", "gamma=0.5", 1, ["vanilla", "memory", "target", "both"]),
        ("cures", "layer_norm=true", 1, ["none (layer_norm=true)", "layer-norm"]),
        ("cures", "layer_norm=false", 1, ["none", "layer-norm (layer_norm=false)"]),
    ],
)
def test_an_override_is_named_beside_the_labels_it_changes(study, fixed, axis, labels):
    found = with_options(api.find_study(study), fixed=[fixed]).axes[axis].labels
    assert found[: len(labels)] == labels


def test_no_dimension_is_named_like_an_option_of_xarray():
    with pytest.raises(jd.StudyError, match="cannot be named 'method'"):
        jd.Study(settings={"env": "CartPole-v1"}, grid={"method": {"a": {}}})
    study = jd.Study(
        kind="planning",
        settings={"problem": "baird"},
        grid={"tolerance": [1e-3]},
        seeds=1,
    )
    assert (
        "tolerance_setting"
        in labelling.assemble(study, {"finished": np.ones(1, bool)}, {}).dims
    )
