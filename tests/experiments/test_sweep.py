import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import submitit
from ntdlab.experiments import load_runs
from ntdlab.experiments.running import sweep_plots, sweep_report
from ntdlab.experiments.running.monitor import Monitor
from ntdlab.experiments.tracking.provenance import library_tags

SERIAL = "-m hydra.launcher.n_jobs=1 pictures=false"
TOY = "dataset=toy model=nsntf"


@pytest.fixture
def no_plots(monkeypatch):
    from matplotlib.figure import Figure

    monkeypatch.setattr(sweep_plots, "against_setting", lambda *args: Figure((0.1, 0.1)))


def table_of(sweep):
    return pd.read_csv(sweep.folder / "table.csv")


def test_a_sweep_is_a_parent_with_a_table_a_plot_and_a_command_that_runs(lab):
    environment = dict(os.environ)
    output = lab(f"{SERIAL} dataset=toy model=ntd 'model.rank=[1,1,1],[3,3,3]' seed=0,1")
    (sweep,) = lab.runs("sweeps")
    table, runs = table_of(sweep), load_runs()
    assert set(runs[runs.parent_id == sweep.run_id].run_id) == set(table.run_id)
    assert "rank=[1,1,1] seed=1" in set(runs.name)
    assert runs.seed.max() == 1 and set(runs["model.name"]) == {"ntd"}
    assert dict(os.environ) == environment
    artifacts = {file.path for file in lab.client.list_artifacts(sweep.run_id)}
    assert {"table.csv", "summary.csv", "by_model.rank.png", "best.txt"} <= artifacts
    best = (sweep.folder / "best.txt").read_text().strip()
    assert best in output
    assert "'model.rank=[3,3,3]'" in best
    lab(best.removeprefix("ntdlab"))
    assert lab.runs()[0].metrics["relative_error"] == pytest.approx(table.relative_error.min())


def test_best_goes_by_the_mean_over_seeds_within_each_dataset():
    table = pd.DataFrame(
        {"dataset": list("aaaabb"), "solver": list("xxyyxy"), "psnr": [30, 10, 21, 22, 5, 4]}
    )
    assert sweep_report.best_jobs(table, ["dataset", "solver"], "psnr", True) == [3, 4]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dataset=toy solver=hals loss=ls,kl", "loss=kl is refused"),
        ("dataset=toy seed=0,1 best_by=holdout_error", "not among the metrics"),
        ("dataset=toy model.rank=null seed=0,1", "no default rank"),
    ],
)
def test_what_cannot_work_is_refused_before_any_run(lab, words, message):
    assert message in lab(f"{SERIAL} {words}", status=1)
    assert not lab.runs("sweeps")


def test_a_repeated_sweep_takes_the_changes(lab, no_plots):
    lab(f"{SERIAL} {TOY} model.rank=2,3 max_iter=3")
    lab(f"repeat={lab.runs('sweeps')[0].run_id} model.rank=5 hydra.launcher.n_jobs=1")
    (job,) = lab.runs("sweeps")[-1].children()
    assert len(job.fit.core) == 5 and "model.rank=5" in job.tags["command"]


def test_a_failing_job_is_marked_and_the_rest_go_on(lab, no_plots):
    output = lab(f"{SERIAL} {TOY} dataset.noise=0.1,-1,0.2", status=1)
    table = table_of(lab.runs("sweeps")[0])
    assert list(table.status) == ["FINISHED", "FAILED", "FINISHED"]
    assert "noise" in table.error[1]
    assert table.error[1] in output
    assert lab.client.get_run(table.run_id[1]).info.status == "FAILED"
    page = lab.client.get_run(lab.runs("sweeps")[0].run_id).data.tags["mlflow.note.content"]
    assert all(text in page for text in ("2 of 3", "Best by", table.error[1], table.run_id[1]))


def test_an_interrupted_sweep_does_only_what_is_missing(lab, no_plots, monkeypatch):
    command, step = f"{SERIAL} {TOY} seed=0,1,2", Monitor.__call__

    def interrupted_in_the_second_job(monitor, state):
        if monitor.config.seed == 1 and state.iteration == 3:
            signal.raise_signal(signal.SIGINT)
        return step(monitor, state)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "__call__", interrupted_in_the_second_job)
        lab(command, status=130)
    before = load_runs()
    assert list(before.status) == ["KILLED", "FINISHED", "KILLED"]
    assert "1 are already done" in lab(command)
    after = load_runs()
    assert list(after.status) == ["FINISHED"] * 4
    assert set(before.run_id) & set(after.run_id) == set(before.run_id[1:])


def test_changed_data_settings_or_code_are_never_taken_for_done(lab, no_plots, rng, monkeypatch):
    command = f"{SERIAL} dataset=file dataset.path=x.npy model=nmf model.rank=1 seed=0,1"
    np.save("x.npy", rng.random((4, 5)))
    lab(command)
    assert "2 are already done" in lab(command)
    np.save("x.npy", rng.random((4, 5)))
    assert "already done" not in lab(command)
    assert "already done" not in lab(f"{command} max_iter=3")
    monkeypatch.setitem(library_tags(), "code_hash", "edited")
    assert "already done" not in lab(command)
    assert "already done" not in lab(f"repeat={lab.runs('sweeps')[-1].run_id}")
    assert [len(sweep.children()) for sweep in lab.runs("sweeps")] == [2] * 5


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["hydra.launcher.n_jobs=2", "hydra/launcher=slurm"])
def test_other_processes_give_the_same_numbers(lab, no_plots, monkeypatch, launcher):
    executor = submitit.AutoExecutor
    monkeypatch.setattr(
        submitit, "AutoExecutor", lambda cluster, **options: executor(cluster="local", **options)
    )
    grid = f"{TOY} model.theta=0.1,0.5 resume=false"
    lab(f"{SERIAL} {grid}")
    lab(f"-m {launcher} pictures=false {grid}")
    serial, parallel = lab.runs("sweeps")
    assert len({run.tags["process"] for run in (*serial.children(), *parallel.children())}) > 1
    np.testing.assert_allclose(table_of(parallel).psnr, table_of(serial).psnr, rtol=1e-9)


TROUBLED = """
import dataclasses, os, pathlib, signal
import ntdlab

@dataclasses.dataclass(frozen=True)
class Troubled(ntdlab.Solver):
    trouble: str = "none"

    def update(self, problem, blocks, key):
        count = pathlib.Path(self.trouble)
        if problem.shapes[0][0] == 10 and key == 0:  # The toy tensor, not the warm-up's.
            count.write_text(seen := (count.read_text() if count.exists() else "") + ".")
            if len(seen) == 10 and self.trouble != "none":
                os.kill(os.getpid(), getattr(signal, self.trouble))
        numerator, denominator = problem.gradient(blocks, key)
        return blocks[key] * numerator / denominator
"""


@pytest.mark.slow
def test_on_a_cluster_a_dead_task_fails_alone_and_a_requeued_one_carries_on(lab, no_plots):
    Path("troubled.py").write_text(TROUBLED)
    solver = "solver._target_=troubled.Troubled solver.trouble=SIGKILL,SIGUSR2,none"
    fit = f"{TOY} initializer=random tol=0 max_iter=30 pictures=false"
    lab(f"-m hydra/launcher=submitit_local {fit} {solver}", status=1)
    (sweep,) = lab.runs("sweeps")
    table = table_of(sweep)
    assert list(table.status) == ["FAILED", "FINISHED", "FINISHED"]
    assert "worker died" in table.error[0]
    assert Path("none").read_text() == Path("SIGUSR2").read_text() == "." * 30
    assert list(table.iterations[1:]) == [30, 30]
    assert table.loss[1] == pytest.approx(table.loss[2], rel=1e-9)
    (stopped,) = (run for run in sweep.children() if run.status == "KILLED")
    assert stopped.fit.n_iter == 10


@pytest.mark.slow
def test_workers_share_the_cores_and_survive_a_crash(lab, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "64")
    Path("crashing.py").write_text(
        "import dataclasses, multiprocessing, os, pathlib\n"
        "from ntdlab.experiments.datasets import Toy\n"
        "@dataclasses.dataclass\n"
        "class Crashing(Toy):\n"
        "    def load(self):\n"
        "        if multiprocessing.parent_process():\n"
        "            pathlib.Path('threads').write_text(os.environ['OPENBLAS_NUM_THREADS'])\n"
        "            self.seed == 0 and os._exit(1)\n"
        "        return super().load()\n"
    )
    grid = "dataset._target_=crashing.Crashing dataset.seed=range(5) pictures=false"
    assert lab.start(f"-m {TOY} {grid} hydra.launcher.n_jobs=2").wait() == 1
    table = table_of(lab.runs("sweeps")[0])
    assert "worker died" in table.error[0]
    assert list(table.status) == ["FAILED"] + ["FINISHED"] * 4
    assert int(Path("threads").read_text()) <= max(1, os.cpu_count() // 2)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_a_signal_saves_the_fit_of_every_worker(lab, number, send):
    endless = "tol=0 max_iter=100000000 checkpoint_seconds=0.2 pictures=false"
    process = lab.start(f"-m {TOY} {endless} seed=0,1,2,3 hydra.launcher.n_jobs=2")
    lab.wait_for(lambda: len(list(Path().glob("results/sweeps/*/*/fit.npz"))) == 2)
    send(process.pid, number)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 128 + number
    assert "Traceback" not in output
    assert list(load_runs().status) == ["KILLED"] * 3
    assert all(run.metrics["psnr"] > 10 for run in lab.runs("sweeps")[0].children())
