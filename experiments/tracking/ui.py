"""Serves the local store in MLflow's web interface, on this machine only."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from .tracker import QUIET_AND_PROMPT, Tracker

HOST = "127.0.0.1"


def serve(tracker: Tracker, results: Path, port: int | None) -> None:
    """Print a link to the table of runs, and serve it until interrupted."""
    page = f"/#/experiments/{tracker.experiment_id}/runs?workflowType=machine_learning"
    if not tracker.online:
        raise ValueError("there are no runs to show while the tracking store is down")
    if tracker.uri.startswith(("http:", "https:")):
        print(f"Runs go to a server of your own: {tracker.uri.rstrip('/')}{page}")
        return
    if port is None:
        port = next(port for port in range(5000, 65536) if _is_free(port))
    elif not _is_free(port):
        raise ValueError(f"port {port} is taken: choose another, or leave out --port")
    # The server sweeps Docker containers at start-up if it finds `docker`, so hide that from it.
    path = [folder for folder in os.get_exec_path() if not shutil.which("docker", path=folder)]
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": os.pathsep.join(path)}
    options = {
        "host": HOST,
        "port": port,
        "workers": 1,
        "backend-store-uri": tracker.uri,
        "default-artifact-root": (results / "mlartifacts").as_uri(),
    }
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += [f"--{key}={value}" for key, value in options.items()]
    log = results / "ui.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, env=QUIET_AND_PROMPT | os.environ | light, stdout=output, stderr=output
        )
    try:
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            print(f"Browse the runs at http://{HOST}:{port}{page}\nCtrl-C stops it.", flush=True)
        if server.wait():
            raise OSError(f"the MLflow server stopped; {log} says why")
    except KeyboardInterrupt:
        pass
    finally:
        server.terminate()
        server.wait()


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
