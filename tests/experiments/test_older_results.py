"""The records that version 0.1.0 wrote for a fit, a sweep and a figure."""

import shutil
from pathlib import Path

import pytest
from ntdlab.experiments import Run, load_runs
from ntdlab.experiments.tracking.tracker import Tracker

RECORDS = Path(__file__).parents[1] / "data" / "results_0.1.0"


def tracked(kind):
    """Put an old run's folder in results/ and its files in the store; return its id."""
    folder = shutil.copytree(RECORDS / kind, Path("results/runs") / kind)
    run, tracker = Run.read(folder), Tracker.connect(Path.cwd() / "results", "ntdlab")
    run_id = tracker.start(run.name, run.tags, 0)
    assert all(tracker.upload(run_id, file) for file in run.files())
    return run_id


def test_a_fit_is_repeated_and_needs_no_sync(lab):
    assert "packages have changed" in lab(f"repeat={tracked('fit')}")
    assert load_runs()["model.theta"][0] == 0.8
    assert "has every run" in lab("sync")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "key", "values"),
    [("sweep", "model.rank", [2, 3]), ("figure", "model.name", ["nsntf", "ntf"])],
)
def test_a_parent_is_repeated(lab, kind, key, values):
    lab(f"repeat={tracked(kind)} hydra.launcher.n_jobs=1")
    assert sorted(load_runs().dropna(subset="parent_id")[key]) == values
