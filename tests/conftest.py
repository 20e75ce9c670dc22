import os
import tempfile
from functools import cache

# Importing gymnax starts JAX, which reads these.
if "PYTEST_XDIST_WORKER" in os.environ:
    # The tests fill the cores already, and each further worker compiles everything.
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # they share any GPU
# Most tests compile for longer than they run, so this process does not optimise its
# machine code. Workers keep their own flags, and the fixture `with_default_flags` runs
# the pure functions as users compile them.
# The accelerator schedule is spread over three CPU devices.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_force_host_platform_device_count=3 "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters",
)
# One compilation cache for all the tests, which starts empty.
if "JAXRL_DIV_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ["JAXRL_DIV_CACHE"] = _cache.name

import jax
import loky
import matplotlib as mpl
import pytest
import toys  # noqa: F401 (registers the test environments)
from hypothesis import settings
from sweeps import STUDIES
from typer.testing import CliRunner

import jaxrl_div as jd
from jaxrl_div import api
from jaxrl_div.cli import app
from jaxrl_div.execution import process

process.reduce_garbage_collection()
mpl.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40
)
settings.load_profile("seeded")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run `jaxrl-div` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)))


@pytest.fixture(scope="session")
def awkward_labels():
    return ["<b>x</b>", "=1+1", "$a_$", "../x", "γ=0.9", "_[red]:smile:"]


@pytest.fixture(scope="session")
def stored(tmp_path_factory, awkward_labels):
    """A small study on disk, with non-finite runs, γ = 1 and awkward labels."""
    rates = [0.0, 1e-4, 1e-3, 3e-3, 1e-2, 1e30]
    study = jd.Study(
        name="<i>name</i>",
        settings={"env": "CartPole-v1", "optimizer": "sgd", "capacity": 400},
        grid={
            "gamma": [0.9, 1.0],
            "steps": [400, 1500],
            "rate": {
                label: {"learning_rate": rate}
                for label, rate in zip(awkward_labels, rates, strict=True)
            },
        },
        seeds=[7, 0, 2**32 - 1],
    )
    folder = tmp_path_factory.mktemp("stored") / "résultats"
    return study, folder, jd.run(study, out=folder)


@pytest.fixture
def on_the_cpu():
    """For a test of exact bits. A GPU adds up a record's sums in any order."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.fixture(scope="module")
def with_default_flags():
    """Call a function in a process that has no XLA flags, as a user's has none."""
    with loky.ProcessPoolExecutor(1, env={"XLA_FLAGS": ""}) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than a small study."""
    monkeypatch.setattr(api, "write_report", lambda *arguments: None)


@pytest.fixture(scope="session")
def undisturbed():
    """The results of a study of `sweeps.STUDIES`, run in one go."""
    return cache(lambda kind: jd.run(STUDIES[kind], device="cpu", progress=False))
