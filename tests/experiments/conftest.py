import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from ntdlab.experiments.cli import main
from ntdlab.experiments.tracking.runs import Run
from ntdlab.experiments.tracking.tracker import Tracker

COMMAND = [sys.executable, "-c", "from ntdlab.experiments.cli import main; exit(main())"]


@pytest.fixture(scope="session")
def template_store(tmp_path_factory):
    """An empty store, since migrating a new one takes seconds."""
    results = tmp_path_factory.mktemp("template") / "results"
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        Tracker.connect(results, "ntdlab")
    return results


class Lab:
    """A working folder in which to type `ntdlab` commands."""

    def __init__(self, capture):
        self.capture, self.processes = capture, []

    def __call__(self, command, status=0):
        """Run a command in this process, and return all that it printed."""
        returned = main(shlex.split(command))
        output = "".join(self.capture.readouterr())
        assert returned == status, output
        assert "Traceback" not in output
        return output

    def start(self, command, program=COMMAND):
        """Start a command in a process group of its own, as a shell would."""
        process = subprocess.Popen(
            [*program, *shlex.split(command)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def wait_for(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.1)
        return found

    def runs(self, kind="runs"):
        records = Path.cwd().glob(f"results/{kind}/*/run.json")
        return [Run.read(file.parent) for file in sorted(records, key=os.path.getmtime)]

    @property
    def client(self):
        from mlflow import MlflowClient
        from ntdlab.experiments.tracking.store import store_uri

        return MlflowClient(store_uri(Path.cwd() / "results"))


@pytest.fixture
def bare_lab(tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path / "lab")
    lab = Lab(capfd)
    yield lab
    for process in lab.processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


@pytest.fixture
def lab(template_store, bare_lab):
    shutil.copytree(template_store, "results")
    return bare_lab
