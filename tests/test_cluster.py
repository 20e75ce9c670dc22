"""A real Dask scheduler and worker processes, on 127.0.0.1."""

import socket
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster
from sweeps import QUICK, STUDIES, assert_same, changed, every_learner, interrupted

import jaxrl_div as jd
from jaxrl_div.execution import xla_flags
from jaxrl_div.execution.executors import dask
from jaxrl_div.study_spec import files

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            n_workers=2,
            threads_per_worker=1,
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def until(condition):
    """Wait until `condition` returns something true, and return that."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def busy(client):
    """Return the processes of the Dask workers that are executing a task."""
    found = client.run(
        lambda dask_worker: dask_worker.state.executing and psutil.Process().pid
    )
    return [psutil.Process(pid) for pid in found.values() if pid]


@every_learner
def test_a_cluster_gives_the_local_results(kind, client, undisturbed):
    found = jd.run(STUDIES[kind], client=client)
    assert_same(found, undisturbed(kind))
    assert found.xla_flags == xla_flags.FLAGS
    assert not any(client.run(lambda: "jax" in sys.modules).values())


def test_a_cluster_that_loses_a_worker_midway_gives_the_local_results(client, command):
    study, lost = changed(STUDIES["dqn"], steps=100_000), []

    def kill_one():
        until(lambda: list(Path().rglob("runs-*.npz")))
        worker, *_ = until(lambda: busy(client))
        lost.extend(worker.children())
        worker.kill()

    Path("s.toml").write_text(files.dumps(study))
    (killer := threading.Thread(target=kill_one)).start()
    address = client.scheduler.address
    result = command("run", "s.toml", "--out", "out", "--scheduler", address)
    killer.join()
    assert result.exit_code == 0, result.output
    assert lost
    assert not any(p.is_running() and p.status() != "zombie" for p in lost)
    assert_same(jd.load("out"), jd.run(study, device="cpu"))


def test_an_interrupted_study_frees_the_cluster(client, tmp_path):
    endless = replace(changed(STUDIES["dqn"], steps=10**9), grid={})
    interrupted(endless, tmp_path, look=5, client=client)
    until(lambda: not busy(client))
    assert jd.run(replace(QUICK, seeds=1), client=client).finished.all()


def test_a_worker_with_another_version_is_refused(client, monkeypatch):
    installed = dask.version
    monkeypatch.setattr(client, "run", lambda *_, **__: {"early": "0.0.1"})
    with pytest.raises(jd.StudyError, match=r"worker early has jaxrl-div 0\.0\.1"):
        jd.run(QUICK, client=client)

    monkeypatch.setattr(client, "run", lambda *_, **__: {})  # Every worker joins later.
    monkeypatch.setattr(dask, "version", lambda name: "9.9")
    with pytest.raises(jd.StudyError, match=rf"{installed('jaxrl-div')}, .* has 9\.9"):
        jd.run(QUICK, client=client)


def test_a_scheduler_that_does_not_answer_is_bad_input(command, monkeypatch):
    monkeypatch.setattr(dask, "CONNECT_SECONDS", 0.3)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*not_listening.getsockname())
        result = command("run", "two-tricks", "--scheduler", address)
    assert result.exit_code == 2
    assert f"no Dask scheduler answers at {address}" in result.stderr
    assert not list(Path().iterdir())
