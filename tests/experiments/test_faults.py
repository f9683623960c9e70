import errno
import os
import re
import shutil
import signal
import socket
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from ntdlab.experiments import load_runs
from ntdlab.experiments.running.monitor import Monitor
from ntdlab.experiments.tracking import tracker as tracking

import ntdlab
from ntdlab import selection

TOY = "dataset=toy model=ntf pictures=false"
ENDLESS = f"{TOY} tol=0 max_iter=100000000"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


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


def test_an_interrupted_choice_of_rank_claims_no_saved_fit(lab, monkeypatch):
    monkeypatch.setattr(
        selection, "select_rank", lambda *a, **k: signal.raise_signal(signal.SIGINT)
    )
    assert "no fit had been saved" in lab(f"{TOY} model.rank=auto", status=130)


@pytest.mark.parametrize("room_elsewhere", [True, False])
def test_a_full_disk_gets_a_true_message(lab, monkeypatch, tmp_path, room_elsewhere):
    save = ntdlab.Fit.save

    def full(fit, path):
        if "results" in path.parts or not room_elsewhere:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(fit, path)

    monkeypatch.setattr(ntdlab.Fit, "save", full)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    output = lab(f"{TOY} checkpoint_seconds=0", status=1)
    assert "the fit goes on" in output
    assert list(load_runs().status) == ["FAILED"]
    if room_elsewhere:
        assert ntdlab.load(re.search(r"It is in (\S+) instead", output)[1]).status == "converged"
    else:
        assert "it is lost" in output


@pytest.mark.slow
def test_an_older_store_is_kept_as_it_was_and_a_newer_one_left_alone(lab):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    lab(TOY)
    shutil.copytree("results", "old/results")
    os.chdir("old")
    database = Path("results/mlflow.db").resolve()
    command.downgrade(_get_alembic_config(f"sqlite:///{database}"), "-2")
    before = database.read_bytes()
    assert "older MLflow" in lab(TOY)
    (kept,) = Path("results").glob("mlflow.*.db")
    assert kept.read_bytes() == before
    assert list(load_runs().status) == ["FINISHED"] * 2

    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = database.read_bytes()
    assert "is unchanged" in lab(TOY)
    assert database.read_bytes() == before


def test_infinity_is_not_stored_as_a_huge_number(lab):
    tracker = tracking.Tracker.connect(Path.cwd() / "results", "ntdlab")
    tracker.log(tracker.start("perfect", {}, 0), [("psnr", float("inf"), 1, 0)])
    assert list(load_runs().psnr) == [float("inf")]


def test_a_server_that_is_down_is_reported_and_the_fit_saved(lab, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{free_port()}")
    output = lab(TOY)
    assert output.count("tracking failed") == 1 and "hunter2" not in output
    assert lab.runs()[0].fit.status == "converged"


@pytest.mark.slow
def test_several_first_runs_at_once_in_an_awkward_folder(bare_lab, monkeypatch):
    Path("é 50%?").mkdir()
    monkeypatch.chdir("é 50%?")
    processes = [bare_lab.start(f"{TOY} seed={seed}") for seed in range(4)]
    assert all("failed" not in process.communicate()[0] for process in processes)
    assert list(load_runs().status) == ["FINISHED"] * 4
    assert len(bare_lab.runs()) == 4
