"""Finite MDPs, mazes and features, and the files that hold them."""

import itertools
import shutil

import gymnax
import jax
import literal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import jaxrl_div as jd
from jaxrl_div.problems import encoders

MAZE = "G..\n.#.\n...\n"
P, R = np.full((2, 1, 2), 0.5), np.zeros((2, 1))


@given(st.integers(0, 999), st.sampled_from([0, 0.5, 0.9, 0.999999]))
def test_q_star_is_the_best_of_all_policies(seed, gamma):
    problem = literal.random_problem(seed, states=4, actions=2)
    policies = map(list, itertools.product(range(2), repeat=4))
    best = np.max(
        [literal.policy_values(problem, np.eye(2)[p], gamma) for p in policies], 0
    )
    expected = literal.backup(problem, best, gamma) * ~problem.terminal[:, None]
    np.testing.assert_allclose(
        problem.mdp.q_star(gamma), expected, rtol=1e-8, atol=1e-10
    )


@pytest.mark.parametrize("gamma", [0.99, 0.999999])
def test_scattered_successors_are_solved_without_a_factorisation(gamma, monkeypatch):
    """Its factors would hold a number for most pairs of states."""
    monkeypatch.delattr("scipy.sparse.linalg.spsolve")
    rng = np.random.default_rng(0)
    rewards, successors = (
        rng.normal(size=(3000, 2)),
        rng.integers(3000, size=(3000, 2, 4)),
    )
    q = jd.MDP(np.full((3000, 2, 4), 0.25), rewards, successors=successors).q_star(
        gamma
    )
    np.testing.assert_allclose(q, rewards + gamma * q.max(1)[successors].mean(2), 1e-11)


def test_a_slow_random_walk_is_solved_exactly():
    """From x, in a corridor of n cells, it takes 2x(2n − 1 − x) steps to the goal."""
    found = jd.stability(jd.maze("G" + "." * 799), np.zeros((800, 1)), gamma=1)
    x = np.arange(800)
    assert found.value_error == pytest.approx((2 * x * (1599 - x)).sum(), rel=1e-9)


def test_a_maze_has_the_moves_and_values_worked_out_by_hand():
    mdp = jd.maze(MAZE, walls=[((1, 0), (0, 0))])
    assert mdp.successors[1, :, 0].tolist() == [1, 2, 1, 1]  # north, east, south, west
    assert (-mdp.q_star(1).max(1)).tolist() == [0, 7, 6, 1, 5, 2, 3, 4]
    assert mdp.coordinates[4].tolist() == [2, 1]


@pytest.mark.parametrize(
    "text",
    [
        "G..\r\n.#.\r\n...\r\n",
        "\ufeffG..\n.#.\n...",
        "G.. \t\n.#.\xa0\n...  \n\n \n",
        "\n    G..\n    .#.\n    ...\n    ",
    ],
)
def test_line_ends_indentation_and_a_byte_order_mark_do_not_change_a_maze(
    text, tmp_path
):
    (tmp_path / "mäze.txt").write_bytes(text.encode())
    assert jd.problem(tmp_path / "mäze.txt") == jd.maze(MAZE)
    assert jd.maze(MAZE) != jd.maze("G..\n...\n...")


@pytest.mark.parametrize(
    ("text", "walls", "message"),
    [
        ("...\n...", [], "no goal"),
        ("", [], "no goal"),
        ("G#", [], "no free cell"),
        ("\nG..\n..\n...", [], "line 3 has 2 cells, and line 2 has 3"),
        ("G..\n\n...", [], "line 2 has 0 cells"),
        ("  G..\n  .x.", [], "line 2, column 4: unknown character 'x'"),
        ("G . .", [], "line 1, column 2: unknown character ' '"),
        (MAZE, [((0, 0), (1, 1))], "two neighbouring cells"),
        (MAZE, [(0, 0)], "two neighbouring cells"),
        (MAZE, [((2, 0), (3, 0))], "outside the maze"),
    ],
)
def test_the_error_for_a_bad_maze_names_the_line_or_wall(text, walls, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.maze(text, walls)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"P": [[[0.5, 0.5]], [[0.5, 0.4]]]},
            r"P\[1, 0\] sum to 0.9, .*state 1, action 0",
        ),
        ({"P": [[[1.5, -0.5]], [[1, 0]]]}, r"P\[0, 0, 1\] is -0.5"),
        ({"P": [[[1, 0]], [[0, 0]]]}, "sum to 0, not 1"),
        ({"P": np.full((1, 2, 2), 0.5)}, r"\[states, actions, next states\]"),
        ({"P": [[[1]], [[1, 0]]]}, "different lengths"),
        ({"R": np.zeros((1, 2))}, r"R has shape \(1, 2\)"),
        ({"R": [[0], [np.nan]]}, r"R\[1, 0\] is nan"),
        ({"R": [["a"], ["b"]]}, "real numbers"),
        ({"terminal": [2]}, "numbered 0 to 1"),
        ({"terminal": [0, 0]}, "make it boolean"),
        ({"terminal": [True]}, "there are 2 states"),
        ({"terminal": [0, 1]}, "every state is terminal"),
        ({"terminal": [1], "start": 1}, "state 1, which is terminal"),
        ({"start": [0.2, 0.2]}, "start sum to 0.4"),
        ({"coordinates": [1, 2, 3]}, "each of the 2 states"),
        ({"successors": np.full((2, 1, 2), 5)}, r"successors\[0, 0, 0\] is 5"),
    ],
)
def test_the_error_for_a_bad_mdp_names_the_entry(given, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.MDP(**{"P": P, "R": R} | given)


def test_values_that_do_not_exist_at_gamma_1_are_refused():
    study = jd.Study(kind="planning", settings={"problem": jd.maze("G.#."), "gamma": 1})
    with pytest.raises(
        jd.StudyError, match=r"no goal .* from the cell at x = 3, y = 0"
    ):
        jd.run(study)
    assert jd.maze("G.#.").q_star(0.5)[2] == pytest.approx([-2] * 4)
    rewarding_cycle = jd.MDP(
        [[[1, 0], [0, 1]], [[0, 0], [0, 0]]], [[1, 0], [0, 0]], terminal=[1]
    )
    with pytest.raises(jd.StudyError, match="state 0 does not settle"):
        rewarding_cycle.q_star(1)


class FailsIfUnpickled:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


def test_arrays_are_read_from_files_and_never_unpickled(tmp_path):
    problem = literal.random_problem(0)
    arrays = {name: getattr(problem, name) for name in ("P", "R", "terminal", "start")}
    np.savez(tmp_path / "mdp.npz", **arrays)
    assert jd.problem(tmp_path / "mdp.npz") == problem.mdp
    np.save(tmp_path / "phi.npy", problem.phi)
    sparse.save_npz(tmp_path / "phi.npz", sparse.coo_array(problem.phi))
    for name in ("phi.npy", "phi.npz"):
        found = jd.features(problem.mdp, tmp_path / name)
        np.testing.assert_array_equal(found.toarray(), problem.phi)

    np.savez(tmp_path / "trap.npz", P=np.array([FailsIfUnpickled()]), R=R)
    np.save(tmp_path / "trap.npy", np.array([FailsIfUnpickled()]))
    np.savez(tmp_path / "lower.npz", p=P, R=R)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "mdp.npz").read_bytes()[:200])
    (tmp_path / "wide.txt").write_text(MAZE, "utf-16")
    for name, message in {
        "trap.npz": "more than plain arrays",
        "lower.npz": "Did you mean 'P'",
        "cut.npz": "damaged",
        "wide.txt": "not UTF-8",
        "none.txt": "No such file",
    }.items():
        with pytest.raises(jd.StudyError, match=f"{name}.*{message}"):
            jd.problem(tmp_path / name)
    with pytest.raises(jd.StudyError, match="more than plain arrays"):
        jd.features("baird", tmp_path / "trap.npy")


def test_configure_resolves_paths_and_objects_as_a_study_does(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "maze.txt").write_text(MAZE)
    (tmp_path / "mine.py").write_text("def loss(td_error): return td_error**2")
    np.save(tmp_path / "phi.npy", np.tri(8))
    for features in (tmp_path / "phi.npy", "~/phi.npy", np.tri(8)):
        settings = {"problem": "~/maze.txt", "features": features}
        [cell] = jd.Study(settings=settings).cells
        env = jd.dqn.configure(**settings)[0].env
        assert env.mdp == cell.mdp == jd.maze(MAZE)
        assert env.matrix == cell.matrix()
        np.testing.assert_array_equal(env.matrix.values.toarray(), np.tri(8))
    structure, _ = jd.dqn.configure(problem="baird", loss="~/mine.py:loss")
    assert structure.custom_loss({}, 3.0) == 9


def test_a_finite_mdp_is_a_gymnax_environment():
    problem = literal.random_problem(2, kept=1)
    env, keys = problem.mdp.to_gymnax(1), jax.random.split(jax.random.key(0), 40_000)
    first, states = jax.vmap(env.reset)(keys)
    np.testing.assert_allclose(
        np.bincount(first, minlength=6) / 4e4, problem.start, atol=0.01
    )

    state = jax.tree.map(lambda leaf: leaf[0], states)
    *_, reward, terminated, truncated, info = jax.vmap(
        lambda key: env.step(key, state, 2)
    )(keys)
    s, next_states = first[0], np.asarray(info["final_observation"])
    np.testing.assert_allclose(
        np.bincount(next_states) / 4e4, problem.P[s, 2], atol=0.01
    )
    np.testing.assert_allclose(reward, problem.R[s, 2, next_states], rtol=1e-6)
    np.testing.assert_array_equal(terminated, next_states == 5)
    assert truncated.all()


@pytest.mark.slow
def test_dqn_learns_a_registered_maze():
    gymnax.register("Corridor-test", jd.maze("G..").to_gymnax)
    settings = {
        "env": "Corridor-test",
        "steps": 3000,
        "hidden": [],
        "target_period": 50,
    }
    settings |= {"learning_rate": 0.01, "epsilon_decay": 1500, "epsilon_end": 0}
    assert jd.run(jd.Study(settings=settings, seeds=1)).episode_return >= -2


def test_features_have_the_values_worked_out_by_hand():
    mdp = jd.maze(MAZE)
    assert jd.features(mdp, "slices").toarray()[4].tolist() == [0, 0, 0.5, 0, 0.5, 0]
    assert jd.features(mdp, "raw", normalise=True).toarray()[4] == pytest.approx(
        [2 / 3, 1 / 3]
    )
    squared_distances = np.array([5, 5, 1, 1])  # from (2, 1) to the four corners
    heights = np.exp(-squared_distances / 2)
    found = jd.features(mdp, "rbf", centres=2, width=1).toarray()[4]
    np.testing.assert_allclose(found, heights)
    found = jd.features(mdp, "locally-weighted", centres=2, width=1).toarray()[4]
    np.testing.assert_allclose(found, heights / heights.sum())
    far = jd.features(mdp, "locally-weighted", centres=[[90, 0], [99, 0]], width=0.1)
    assert far.toarray().tolist() == [[1, 0]] * 8


def test_offset_tilings_share_tiles_in_proportion_to_distance():
    line = jd.MDP(np.eye(33)[:, None], np.zeros((33, 1)))
    # Each tile is 8 states wide.
    phi = jd.features(line, "tiles", tiles=4, tilings=8).toarray()
    distance = abs(np.arange(33)[:, None] - np.arange(33))
    np.testing.assert_allclose(8 * phi @ phi.T, np.maximum(1 - distance / 8, 0))


@pytest.mark.parametrize("family", encoders.FAMILIES[1:])
def test_an_encoder_is_the_same_in_numpy_and_jax(family):
    encoder = encoders.make(family, {"tiles": [3, 5]}, np.zeros(2), np.array([1.0, 9]))
    points = np.random.default_rng(0).uniform(-1, 10, (50, 2))
    with jax.enable_x64(True):
        index, values = jax.vmap(encoder)(points)
    np.testing.assert_array_equal(index, encoder(points)[0])
    np.testing.assert_allclose(values, encoder(points)[1], atol=1e-300)
    assert 0 <= index.min() <= index.max() < encoder.size


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"problem": "empty_maze"}, "Did you mean 'empty-maze'"),
        ({"steps": 3}, "'steps' is a setting of dqn and linear"),
        ({"problem": 3}, "a built-in name, a file or a jd.MDP"),
        ({"problem_params": {"sise": 3}}, "Did you mean 'size'"),
        ({"problem_params": {"size": 1e9}}, "from 2 to 1000"),
        ({"features": "tile"}, "Did you mean 'tiles'"),
        ({"features": [1, 2]}, r"must be \[states, features\]"),
        ({"feature_params": {"tiling": 2}}, "Did you mean 'tilings'"),
        ({"features": "tiles", "feature_params": {"tiles": 0}}, "at least 1"),
        ({"features": "rbf", "feature_params": {"width": [1, 2, 3]}}, "2 dimensions"),
        ({"features": "rbf", "feature_params": {"centres": 10**6}}, "the limit is"),
        (
            {"features": -np.ones((2601, 1)), "update": "averaging"},
            "x = 0, y = 0 is -1",
        ),
        ({"samples": [2601]}, "numbered 0 to 2600"),
        ({"samples": [[51, 0]]}, r"no state has the coordinates \[51, 0\]"),
        ({"samples": []}, "must list states"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(jd.StudyError, match=message):
        jd.run(jd.Study(kind="planning", settings={"problem": "empty-maze"} | settings))


def test_a_folder_keeps_its_inputs_and_notices_an_edit(command, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_text(MAZE)
    (tmp_path / "a.txt").write_text("G.")
    (tmp_path / "in/mine.toml").write_text(
        'kind = "planning"\nseeds = 1\n[grid]\nproblem = ["a.txt"]\n'
    )
    assert command("run", "in/mine.toml", "--out", "one").exit_code == 0
    first = jd.load("one")
    assert (first.problem.item(), first.sizes["state"]) == ("a.txt", 8)
    assert str(tmp_path) not in first.attrs["study"]
    assert command("run", "in/mine.toml", "--out", "one").exit_code == 0

    (tmp_path / "in/a.txt").write_text(MAZE.replace("#", "."))
    refused = command("run", "in/mine.toml", "--out", "one")
    assert (refused.exit_code, "other settings" in refused.stderr) == (2, True)

    command("run", "in/mine.toml", "--set", "problem=a.txt", "--out", "two")
    assert jd.load("two").sizes["state"] == 2  # from the working directory

    shutil.rmtree("in")
    shutil.move("one", "moved")
    assert jd.run("moved/study.toml").equals(first)


def test_objects_are_labelled_stored_and_drawn(tmp_path):
    mazes = [jd.maze(MAZE, name="$a_$ <b>"), jd.maze(MAZE, [((0, 0), (1, 0))])]
    study = jd.Study(
        kind="planning",
        settings={"features": np.eye(8)},
        grid={"problem": mazes, "gamma": [0.5, 1.0]},
        seeds=1,
    )
    results = jd.run(study, tmp_path / "out")
    assert results.problem[0] == "$a_$ <b>"
    assert results.greedy_steps.values.ravel().tolist() == [16, 16, 28, 28]
    assert jd.run(tmp_path / "out/study.toml").equals(results)
    assert jd.load(tmp_path / "out").equals(results)

    open_maze, _, walled, _ = jd.plot.maze(results, "values")
    assert (len(open_maze.collections), len(walled.collections)) == (0, 1)
    assert np.isnan(open_maze.images[0].get_array().data[1, 1])
    assert open_maze.images[0].get_array()[0, 2] == pytest.approx(-1.5)
    ax = jd.plot.heatmap(results, "greedy_steps")
    assert ax.images[0].get_array().tolist() == [[16, 16], [28, 28]]
    ax = jd.plot.sensitivity(results, "greedy_steps", "problem")
    assert ax.lines[0].get_ydata().tolist() == [16, 28]
    with pytest.raises(jd.StudyError, match="for dqn and linear"):
        jd.plot.violin(results)
    with pytest.raises(jd.StudyError, match=r"two different values .* named 'x'"):
        jd.Study(
            kind="planning",
            grid={"problem": [jd.maze(m, name="x") for m in ("G.", ".G")]},
        )


def test_waiting_for_free_beats_a_reward_that_costs_more_later():
    P = np.zeros((3, 2, 3))
    P[0, 0, 0] = P[0, 1, 1] = P[1, :, 2] = 1
    q = jd.MDP(P, [[0, 1], [-2, -2], [0, 0]], terminal=[2]).q_star(1)
    assert q.tolist() == [[0, -1], [-2, -2], [0, 0]]


@given(st.integers(0, 9999))
def test_q_star_at_gamma_1_is_the_limit_of_the_discounted(seed):
    # Action 0 gains no reward, and stays on its level. The others go to later levels.
    rng, states = np.random.default_rng(seed), np.arange(8)
    level = states // 2
    next_levels = rng.integers(2 * level + 2, 10, (2, 8)).clip(max=8)
    successors = np.vstack(
        [np.stack([rng.integers(2, size=8) + 2 * level, *next_levels], 1), [8] * 3]
    )
    rewards = rng.integers(-3, 3, (9, 3)) * [0, 1, 1] - (rng.random((9, 1)) < 0.4)
    mdp = jd.MDP(
        np.ones((9, 3, 1)), rewards, successors=successors[..., None], terminal=[8]
    )
    np.testing.assert_allclose(mdp.q_star(1), mdp.q_star(1 - 1e-7), atol=1e-4)
