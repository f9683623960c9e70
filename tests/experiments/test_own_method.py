"""A user's project, as `ntdlab new` writes it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ntdlab.experiments import load_runs
from ntdlab.experiments.config.compose import Composer
from ntdlab.experiments.config.grid import plan
from ntdlab.experiments.tracking.user_code import source_files

import ntdlab

PEAKS = "-cd mine dataset=peaks dataset.size=8 model=ntf max_iter=5 pictures=false"
SERIAL = "-m hydra.launcher.n_jobs=1"
NESTED = """
from dataclasses import replace
from ntdlab.models.presets import PRESETS

def renamed(name_of="ntf"):
    return replace(PRESETS[name_of], name="mine")

def scaled_error(fit, data, factor=1):
    return factor * fit.relative_error
"""


@pytest.fixture
def project(lab, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    lab("new mine")
    yield lab
    for name in "method", "extra":
        sys.modules.pop(name, None)


def edit(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    sys.modules.pop("method", None)


def test_every_part_is_the_user_s_own_and_its_parameters_are_logged(project):
    Path("mine/extra.py").write_text(NESTED)
    Path("mine/model").mkdir()
    Path("mine/model/renamed.yaml").write_text("_target_: extra.renamed\nrank: 2\n")
    project(
        f"{PEAKS} model=renamed model.name_of=ntd solver=damped solver.power=0.7 loss=logcosh "
        "loss.width=0.2 initializer=nearly_flat initializer.jitter=2 "
        "metrics.twice=extra.scaled_error metrics.twice.factor=2"
    )
    method, (run,), (row,) = sys.modules["method"], project.runs(), load_runs().to_dict("records")
    expected = ntdlab.decompose(
        *(method.Peaks(size=8).load().x, "ntd", 2),
        solver=method.Damped(0.7),
        loss=method.LogCosh(0.2),
        init=lambda problem, rng: method.nearly_flat(problem, rng, 2),
        max_iter=5,
    )
    np.testing.assert_allclose(run.fit.reconstruct(), expected.reconstruct())
    assert (row["solver.name"], row["solver.power"], row["loss.width"]) == ("damped", 0.7, 0.2)
    assert row["twice"] == pytest.approx(2 * expected.relative_error)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("solver=damped solver.powr=1", "did you mean solver.power?"),
        ("-m solver=mu,damped solver.powr=1,2", "no setting solver.powr"),
        ("metrics.x=method.absent", "cannot import method.absent"),
        ("metrics.loss=method.worst_cell", "uses the name loss itself"),
        ("-m seed=0,1 best_by=worst_cell", "not among the metrics"),
    ],
)
def test_a_mistake_in_the_user_s_settings_is_named(project, words, message):
    assert message in project(f"{PEAKS} {words}", status=1)


def test_each_choice_takes_the_parameters_that_it_has(project):
    jobs = plan(Composer(Path("mine")), ["solver=mu,damped", "solver.power=0.4,0.8"])
    assert [job.config.solver.parameters.get("power") for job in jobs] == [None, 0.4, 0.8]


def test_an_edit_is_noticed_by_resume_and_by_repeat(project):
    git = "git -C mine -c user.name=test -c user.email=test@example.org"
    subprocess.run(f"{git} init -q && {git} add . && {git} commit -qm x", shell=True, check=True)
    sweep = f"{SERIAL} {PEAKS} solver=damped seed=0"
    project(sweep)
    assert "1 are already done" in project(sweep)
    (first,) = project.runs("sweeps")[0].children()
    head = subprocess.check_output(f"{git} rev-parse HEAD", shell=True, text=True).strip()
    assert first.tags["git_commit"] == head
    assert "changed" not in project(f"repeat={first.run_id}")
    edit("mine/method.py", "** self.power", "** (self.power / 2)")
    assert "already done" not in project(sweep)
    before, after = project.runs("sweeps")
    assert after.children()[0].metrics["loss"] != first.metrics["loss"]
    assert "self.power / 2" not in (before.folder / "code/method.py").read_text()
    assert "Your code has changed" in project(f"repeat={first.run_id}")


def test_imports_are_followed_through_the_user_s_files_alone(tmp_path, monkeypatch):
    (tmp_path / "kit").mkdir()
    sources = {
        "top.py": "import numpy, ntdlab, os\ndef f():\n    from kit import a",
        "kit/__init__.py": "",
        "kit/a.py": "from .b import x",
        "kit/b.py": "x = 1",
        "kit/unused.py": "",
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert list(source_files(["top.f"])) == ["kit", "kit.a", "kit.b", "top"]


def test_a_new_project_overwrites_nothing(project):
    Path("mine/method.py").write_text("precious")
    assert "would be overwritten" in project("new mine", status=1)
    assert Path("mine/method.py").read_text() == "precious"


def test_a_config_that_a_built_in_one_hides_is_refused(project):
    Path("mine/solver/mu.yaml").write_text("_target_: method.Damped\n")
    assert "another name" in project(f"{PEAKS} solver=mu", status=1)


@pytest.mark.slow
def test_the_figure_is_judged_resumed_and_kept_apart_from_its_variants(project):
    figure = "-cd mine experiment=comparison hydra.launcher.n_jobs=1"
    project(figure)
    page, picture = Path("results/README.md"), Path("results/figures/comparison.pdf")
    before = page.read_text(), picture.read_bytes()
    assert re.search(r"fewer iterations \| \*\*(holds|fails)\*\*", before[0])
    assert "9 fits were already done" in project(figure)
    project(f"{figure} experiment.seeds=1")
    assert (page.read_text(), picture.read_bytes()) == before
    (variant,) = Path("results/variants").iterdir()
    assert "with seeds=1" in (variant / "figures/comparison.tex").read_text()
    runs = load_runs()
    assert runs.groupby("variant").size().to_dict() == {"none": 10, "seeds=1": 4}
    assert set(runs.figure) == {"comparison"} and set(runs["model.name"]) == {"ntf"}
    edit("mine/dataset/peaks.yaml", "noise: 0.01", "noise: 0.02")
    assert "already done" not in project(f"{figure} experiment.seeds=1")
    assert len(load_runs()) == len(runs) + 4


@pytest.mark.slow
def test_a_race_in_workers_draws_its_curves(project):
    # In its own process: joblib would reuse an earlier test's workers, which lack this folder.
    race = project.start("-cd mine sweep=power dataset.size=8 seed=0,1 max_iter=10 pictures=false")
    output = race.communicate()[0]
    assert race.returncode == 0, output
    (sweep,) = project.runs("sweeps")
    assert pd.read_csv(sweep.folder / "table.csv").worst_cell.count() == 6
    assert {"convergence.pdf", "convergence.tex", "summary.tex"} <= {f.name for f in sweep.files()}
