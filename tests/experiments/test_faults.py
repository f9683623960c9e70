import os
import shutil
import signal
import socket
import sys
import urllib.request
from pathlib import Path

import pytest
from ntdlab.experiments import load_runs
from ntdlab.experiments.running.monitor import Monitor
from ntdlab.experiments.tracking import tracker as tracking

TOY = "dataset=toy model=ntf pictures=false"
ENDLESS = f"{TOY} tol=0 max_iter=100000000"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(address):
    try:
        return urllib.request.urlopen(f"{address}/health", timeout=5).status == 200
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_fit_so_far_as_do_checkpoints(lab, monkeypatch, number):
    step, checkpoints = Monitor.__call__, []

    def signalled(monitor, state):
        if state.iteration == 30:
            checkpoints.append(monitor.run.fit)
            signal.raise_signal(number)
        return step(monitor, state)

    monkeypatch.setattr(Monitor, "__call__", signalled)
    lab(f"{ENDLESS} solver=mu initializer=random checkpoint_seconds=0", status=128 + number)
    (run,) = lab.runs()
    assert (run.fit.status, run.fit.n_iter) == ("interrupted", 30)
    assert run.fit.relative_error < checkpoints[0].relative_error < 1
    assert lab.client.get_run(run.run_id).info.status == "KILLED"
    assert "fit.npz" in {file.path for file in lab.client.list_artifacts(run.run_id)}


def test_a_moved_folder_with_an_awkward_name_keeps_its_runs(lab, tmp_path, monkeypatch):
    lab(TOY)
    old, new = Path.cwd(), tmp_path / "résultats (v2), 100%20 a=b? #1"
    old.rename(new)
    monkeypatch.chdir(new)
    (first,) = lab.runs()
    lab(f"repeat={first.run_id}")
    lab(f"-m {TOY} seed=1")
    assert list(load_runs().status) == ["FINISHED"] * 4
    assert all(lab.client.list_artifacts(run_id) for run_id in load_runs().run_id)
    assert list(tmp_path.iterdir()) == [new]
    assert [path.name for path in new.iterdir()] == ["results"]


def test_a_deleted_experiment_is_restored(lab):
    lab(TOY)
    lab.client.delete_experiment(lab.client.get_experiment_by_name("ntdlab").experiment_id)
    assert "Restored" in lab(TOY)
    assert len(load_runs()) == 2


def test_an_interrupted_first_migration_leaves_no_broken_store(bare_lab, monkeypatch):
    def interrupted(engine):
        raise KeyboardInterrupt

    monkeypatch.setattr("mlflow.store.db.utils._upgrade_db", interrupted)
    bare_lab(TOY, status=130)
    assert not list(Path("results").rglob("*.db"))


def test_infinity_is_not_stored_as_a_huge_number(lab):
    tracker = tracking.Tracker.connect(Path.cwd() / "results", "ntdlab")
    tracker.log(tracker.start("perfect", {}, 0), [("psnr", float("inf"), 1, 0)])
    assert list(load_runs().psnr) == [float("inf")]


def test_a_server_that_is_down_is_reported_and_the_fit_saved(lab, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    assert lab(TOY).count("tracking failed") == 1
    assert lab.runs()[0].fit.status == "converged"


@pytest.mark.slow
def test_several_first_runs_at_once_in_an_awkward_folder(bare_lab, monkeypatch):
    Path("é 50%?").mkdir()
    monkeypatch.chdir("é 50%?")
    processes = [bare_lab.start(f"{TOY} seed={seed}") for seed in range(4)]
    assert all("failed" not in process.communicate()[0] for process in processes)
    assert list(load_runs().status) == ["FINISHED"] * 4
    assert len(bare_lab.runs()) == 4


@pytest.mark.slow
def test_a_server_tracks_runs_and_may_die_in_mid_run(lab, monkeypatch, tmp_path):
    address = f"http://127.0.0.1:{(port := free_port())}"
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
        patch.setenv("PATH", str(Path(sys.executable).parent))
        store = shutil.copytree("results", tmp_path / "server")
        server = lab.start(
            f"server --host 127.0.0.1 --port {port} --workers 1 --artifacts-destination {store} "
            f"--backend-store-uri sqlite:///{store}/mlflow.db",
            [sys.executable, "-m", "mlflow"],
        )
    lab.wait_for(lambda: answers(address))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    lab(f"{TOY} project=remote")
    lab(f"repeat={lab.runs()[0].run_id}")
    assert list(load_runs("remote").status) == ["FINISHED"] * 2

    process = lab.start(f"{ENDLESS} project=remote")
    lab.wait_for(lambda: load_runs("remote").relative_error.count() == 3)
    os.killpg(server.pid, signal.SIGKILL)
    assert any("tracking failed" in line for line in process.stdout)
    assert process.poll() is None
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert lab.runs()[-1].fit.status == "interrupted"
