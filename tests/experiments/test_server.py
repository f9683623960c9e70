"""A real MLflow server on loopback, behind a proxy that injects faults."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from ntdlab.experiments import load_runs
from ntdlab.experiments.running import monitor

pytestmark = pytest.mark.slow
TOY = "dataset=toy model=ntf pictures=false"
SWEEP = f"-m {TOY} seed=0,1,2,3 hydra.launcher.n_jobs=1"
HANG_UP = 0


@pytest.fixture(scope="module")
def server_port(template_store, tmp_path_factory):
    store = shutil.copytree(template_store, tmp_path_factory.mktemp("server") / "store")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --workers 1 --artifacts-destination {store}"
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    light |= {"MLFLOW_MODEL_CATALOG_URI": "", "PATH": str(Path(sys.executable).parent)}
    command = f"-m mlflow server {options} --backend-store-uri sqlite:///{store}/mlflow.db"
    server = subprocess.Popen(
        [sys.executable, *command.split()], env=os.environ | light, start_new_session=True
    )
    try:
        deadline = time.monotonic() + 180
        while not answers(port):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        yield port
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.fault(self.path), b"refused by the proxy"
        if status == HANG_UP:
            return
        if status is None:
            upstream = HTTPConnection("127.0.0.1", self.server.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            status, answer = response.status, response.read()
            upstream.close()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = forward

    def log_message(self, *args):
        pass


class Proxy(ThreadingHTTPServer):
    pattern, status, skip, times, injected = "", None, 0, 0, 0

    def refuse(self, pattern, status, skip=0, times=10**9):
        self.pattern, self.status, self.skip, self.times = pattern, status, skip, times

    def fault(self, path):
        if re.search(self.pattern, path):
            self.skip -= 1
            if -self.times <= self.skip < 0:
                self.injected += 1
                return self.status
        return None


@pytest.fixture
def proxy(server_port, bare_lab, monkeypatch):
    with Proxy(("127.0.0.1", 0), Forwarder) as proxy:
        proxy.upstream = server_port
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield proxy
        proxy.shutdown()


def assert_complete(lab, project, count):
    runs = load_runs(project)
    assert list(runs.status) == ["FINISHED"] * count
    assert runs.parent_id.count() == count - 1
    for run_id in runs.run_id[runs.parent_id.notna()] if count > 1 else runs.run_id:
        assert "fit.npz" in {file.path for file in lab.client.list_artifacts(run_id)}
        steps = [point.step for point in lab.client.get_metric_history(run_id, "relative_error")]
        assert 1 < len(steps) == len(set(steps))


def test_a_file_that_is_too_large_costs_only_itself(bare_lab, proxy):
    proxy.refuse("fit.npz", 413)
    output = bare_lab(f"{SWEEP} project=large")
    assert "failed for fit.npz" in output and "part of 4 runs" in output
    runs = load_runs("large")
    assert list(runs.status) == ["FINISHED"] * 5
    assert list(runs.unsent_files.dropna()) == ["fit.npz"] * 4
    assert "history.csv" in {file.path for file in bare_lab.client.list_artifacts(runs.run_id[0])}
    assert "still lacks" in bare_lab("sync", status=1)
    proxy.refuse("", None)
    assert "has every run" in bare_lab("sync")
    assert_complete(bare_lab, "large", 5)


@pytest.mark.parametrize(
    ("path", "status", "skip"),
    [
        ("runs/create", 503, 0),
        ("runs/create", 503, 2),
        ("log-batch", 503, 2),
        ("runs/update", 503, 0),
        ("runs/create", HANG_UP, 1),
        ("get-by-name", 503, 0),
    ],
)
def test_one_fault_loses_no_record(bare_lab, proxy, path, status, skip):
    project = f"{path}{status}{skip}"
    proxy.refuse(path, status, skip, times=1)
    assert "lacks" not in bare_lab(f"{SWEEP} project={project}")
    assert proxy.injected == 1
    assert_complete(bare_lab, project, 5)


def test_runs_made_while_the_server_is_down_are_sent_later(bare_lab, proxy):
    proxy.refuse("", HANG_UP)
    output = bare_lab(f"{SWEEP} project=down")
    assert output.count("tracking failed") == 1 and "part of 5 runs" in output
    proxy.refuse("", None)
    bare_lab("sync")
    assert_complete(bare_lab, "down", 5)
    bare_lab(f"repeat={bare_lab.runs('sweeps')[0].children()[0].run_id}")
    assert len(load_runs("down")) == 6


def test_a_curve_is_whole_after_the_server_dies_in_mid_run(bare_lab, proxy, monkeypatch):
    monkeypatch.setattr(monitor, "FLUSH_SECONDS", 0)
    proxy.refuse("log-batch", HANG_UP, skip=3, times=1)
    bare_lab(f"{TOY} project=dies solver=mu initializer=random tol=0 max_iter=30")
    assert proxy.injected == 1
    assert_complete(bare_lab, "dies", 1)
    curve = bare_lab.client.get_metric_history(bare_lab.runs()[0].run_id, "relative_error")
    assert len(curve) == 30
