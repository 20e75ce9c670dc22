"""The command: its messages for bad input, and its subcommands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import jaxrl_div as jd
from jaxrl_div import api

ENV = '[settings]\nenv = "CartPole-v1"\n'
BAD_FILES = {
    '[settings]\nenv = "Cartpole-v0"': "unknown environment 'Cartpole-v0'. Did you",
    '[settings]\nenv = "Pendulum-v1"': "Pendulum-v1 has a continuous action space",
    "": "'env' is required",
    'kind = "dqm"': "Did you mean 'dqn'",
    "seed = 3": "Did you mean 'seeds'",
    "settings = 3": "must be a table",
    'claims = "two-trick"\n' + ENV: "Did you mean 'two-tricks'",
    ENV + "gama = 0.9": "unknown setting 'gama'. Did you mean 'gamma'",
    ENV + "gamma = 1.01": "gamma = 1.01: must be less than or equal to 1",
    ENV + "gamma = -0.1": "gamma = -0.1: must be greater than or equal to 0",
    ENV + "learning_rate = nan": "learning_rate = nan: must be a finite number",
    ENV + "env_params = { gravity = nan }": "gravity = nan: must be a finite number",
    ENV + "[grid]\ngamma = [0.9, nan]": "gamma = nan",
    ENV + "capacity = 32": "capacity = 32 must be larger than batch_size = 32",
    ENV + "steps = 10\nepisodes = 10": "`steps` or as `episodes`",
    ENV + "steps = 1e12": "less than or equal to 2000000000",
    ENV + "steps = 2.5": "steps = 2.5: must be a valid integer",
    ENV + "hidden = [64, 0]": "each entry must be greater than or equal to 1",
    ENV + 'loss = "hubre"': "Did you mean 'huber'",
    ENV + "replay = 1": "must be a valid boolean",
    ENV + "[grid]\ngamma = []": "the axis 'gamma' is empty",
    ENV + "[grid.agent]": "the axis 'agent' is empty",
    ENV + "[grid]\ngamma = 0.9": "must be a list of values",
    ENV + "[grid]\ngamma = [1, 1.0]": "repeats 1.0",
    ENV + '[grid."a/b"]\nx = {}': "only letters, digits and underscores",
    ENV + "[grid]\ngamma = [0.5]\nx = { y = { gamma = 0.9 } }": "both set 'gamma'",
    ENV + "[grid]\nsteps = [50]\nepisodes = [5]": "both set 'episodes'",
    "seeds = [1, 2, 1]\n" + ENV: "seed 1 is repeated",
    "seeds = [4294967296]\n" + ENV: "seed 4294967296 is out of range",
    "seeds = [-1]\n" + ENV: "seed -1 is out of range",
    "seeds = 0\n" + ENV: "at least one seed",
    "seeds = 9999999999\n" + ENV: "at most 1,000,000 runs",
    ENV + "gamma = 0,9": "malformed TOML: Expected newline or end of document after a "
    "statement (at line 3, column 10)",
}
BAD_WORDS = {
    "run two-trick": "Did you mean 'two-tricks'",
    "run missing.toml": "cannot read missing.toml",
    "show .": "cannot read .",
    "report .": "is not a results folder",
    "run two-tricks --seeds 9-3": "--seeds takes",
    "run two-tricks --seeds 0-99999999999999": "too many seeds",
    "run two-tricks --seeds 100000": "1,200,000 runs; the limit",
    "run two-tricks --set gamma": "expected --set KEY=VALUE",
    "run two-tricks --set gamma=nan": "finite",
    "run two-tricks --set episodes=5000000": "could pass the limit",
    "run two-tricks --only agnt=both": "Did you mean 'agent'",
    "run two-tricks --only agent=bth": "Did you mean 'both'",
    "run two-tricks --device tpu": "finds no tpu",
    "run two-tricks --device cuda": "unknown device",
    "run two-tricks --schedule vmap": "unknown schedule",
    "run two-tricks --memory 1,5GB": "memory takes a size such as 8GB",
    "run two-tricks --memory 0": "memory takes a size",
    "run two-tricks --memory 1MB": "and 1.0 MB is allowed",
    "run two-tricks --shard 3/2": "shard takes I/N",
    "run two-tricks --shard 0/0": "shard takes I/N",
    "run two-tricks --workers 0": "workers takes a whole number",
    "run two-tricks --workers 1.5": "workers takes a whole number",
    "run two-tricks --workers 2 --schedule accelerator": "does not go with",
    "run two-tricks --workers 2 --device gpu": "does not go with",
    "run two-tricks --scheduler x --device gpu": "Dask workers run on their CPUs",
}


def assert_refused(result, message):
    assert result.exit_code == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout
    assert not Path("results").exists()


@pytest.mark.parametrize(("text", "message"), BAD_FILES.items())
def test_a_bad_file_gets_one_message(command, text, message):
    Path("bad.toml").write_text(text)
    assert_refused(command("run", "bad.toml"), message)


@pytest.mark.parametrize(("words", "message"), BAD_WORDS.items())
def test_bad_options_get_one_message(command, words, message):
    assert_refused(command(*words.split()), message)


def test_a_file_that_is_not_utf8_is_refused(command):
    Path("bad.toml").write_text(ENV, "utf-16")
    assert_refused(command("run", "bad.toml"), "Save it as UTF-8")


def test_bad_input_is_refused_before_heavy_libraries_load():
    words = "-X importtime -m jaxrl_div run two-tricks --set env=Cartpole"
    done = subprocess.run(
        [sys.executable, *words.split()], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 2
    assert "pydantic" in loaded
    assert not loaded & {"jax", "gymnax", "matplotlib", "xarray", "scipy"}


def test_a_listed_study_can_be_shown_and_read_back(command):
    assert re.search(r"two-tricks +300 runs", command("list").stdout)
    Path("mine.toml").write_text(command("show", "two-tricks").stdout)
    assert api.find_study("mine.toml").cells == api.find_study("two-tricks").cells
    assert "results/mine" in command("run", "mine.toml", "--dry-run").stdout


def test_show_writes_utf8_in_any_locale(tmp_path):
    (tmp_path / "s.toml").write_text('description = "γ"\n' + ENV, "utf-8")
    words = [sys.executable, "-m", "jaxrl_div", "show", tmp_path / "s.toml"]
    printed = subprocess.check_output(
        words, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert 'description = "γ"' in printed.decode()


def test_dry_run_counts_and_writes_nothing(command):
    lines = command(
        "run", "two-tricks", "--device=cpu", "--dry-run"
    ).stdout.splitlines()
    found = dict(line.split(maxsplit=1) for line in lines)
    assert found["runs"] == "300 (3 env × 4 agent × 25 seeds)"
    assert found["compilations"] == "3"
    assert found["memory"].endswith("GB")
    assert "MB" in found["disk"]
    assert re.fullmatch(r"cpu, \d+ worker processes", found["device"])
    assert not list(Path().iterdir())


def test_a_studys_name_cannot_leave_the_results_folder(command):
    Path("s.toml").write_text('name = "../../x"\n' + ENV)
    assert command("run", "s.toml", "--dry-run").stdout.endswith("results/_.._x\n")


def test_a_study_runs_again_from_its_folder_and_its_report_is_redrawn(command):
    words = "run two-tricks --seeds 5-6 --only env=CartPole-v1 --set episodes=12"
    result = command(*words.split())
    folder = Path("results/two-tricks")
    assert result.exit_code == 0, result.output
    assert "8/8 runs" in result.stderr
    assert "vanilla" in result.stdout
    assert "not judged" in result.stdout
    table = pd.read_csv(folder / "runs.csv")
    assert table.seed.tolist() == [5, 6] * 4
    assert (table.episodes == 12).all()

    first = jd.load(folder)
    assert command("run", folder / "study.toml").exit_code == 0
    assert jd.load(folder).equals(first)

    page = (folder / "report.html").read_text()
    (folder / "report.html").unlink()
    (folder / "figures/violin.png").unlink()
    assert command("report", folder).stdout == result.stdout
    assert (folder / "report.html").read_text() == page
    assert (folder / "figures/violin.png").exists()
