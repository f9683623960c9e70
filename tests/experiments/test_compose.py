import inspect
import shlex
from dataclasses import fields
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from ntdlab.experiments.config import compose
from ntdlab.experiments.config.arguments import decompose_options
from ntdlab.experiments.config.compose import Composer
from ntdlab.experiments.config.grid import plan
from ntdlab.experiments.config.schema import as_settings
from ntdlab.experiments.datasets import File
from ntdlab.experiments.reporting.tables import write_table
from ntdlab.experiments.running.launchers import Launcher

import ntdlab
from ntdlab.regularizers import L2


@pytest.fixture(scope="module")
def composer():
    return Composer()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("+model.rnak=3", "no setting model.rnak; did you mean model.rank?"),
        ("++sead=3", "did you mean seed?"),
        ("theta=0.5", "did you mean model.theta?"),
        ("solver.max_iter=3", "did you mean max_iter?"),
        ("dataset=toy +dataset.nois=1", "did you mean dataset.noise?"),
        ("model=pca", "choose from nmf, nsnmf"),
        ("seed=one", "seed: Value 'one'"),
        ("seed=1,2", "add -m"),
        ("model.rank=[1,2", "cannot read"),
        ("toy", "write key=value"),
        ("dataset=file", "dataset.path is required"),
        ("dataset=file dataset.path=absent.npy", "absent.npy"),
        ("dataset=toy dataset.sample_mode=5", "no mode of shape"),
        ("quick=true", "add experiment=NAME"),
        ("-m seed=interval(0,1)", "not a grid"),
        ("-m seed=0,1 +model.rnak=3", "did you mean model.rank?"),
        ("hydra.run.dir=elsewhere", "would ignore hydra.run.dir"),
        ("-m seed=0,1 hydra.sweeper.max_batch_size=1", "would ignore"),
        ("hydra.job.chdir=true", "would ignore hydra.job.chdir"),
        ("hydra.launcher.n_jobs=2", "add -m"),
        ("-m hydra.launcher.n_jobs=1,2", "cannot be swept"),
        ("hydra/sweeper=optuna", "add -m"),
        ("--config-dir nowhere", "does not exist"),
    ],
)
def test_a_mistake_gets_one_line(bare_lab, command, message):
    output = bare_lab(command, status=1)
    assert message in output
    assert output.count("\n") == 1


def test_every_option_of_the_library_is_reachable(composer):
    options = {*decompose_options(composer.config([])), "mask", "progress", "callback"}
    elsewhere = {"x", "model", "rank", "layer"}  # A layer is chosen as the file is read.
    assert options == set(inspect.signature(ntdlab.decompose).parameters) - elsewhere
    assert set(inspect.signature(ntdlab.read).parameters) <= {f.name for f in fields(File)}


def test_blocks_and_constraints_become_the_library_s_own(composer):
    command = (
        "constraints.0=simplex constraints.0.axis=1 constraints.core={kind:box,upper:2} "
        "constraints.1=unit_norm l1.2=0.5 l2={core:1} frozen=[1,core] loss=itakura-saito "
        "penalties.1=l2 penalties.1.strength=3"
    )
    options = decompose_options(composer.config(command.split()))
    assert options["constraints"] == {
        0: ntdlab.Simplex(axis=1),
        1: ntdlab.UnitNorm(),
        "core": ntdlab.Box(upper=2),
    }
    assert (options["l1"], options["l2"]) == ({2: 0.5}, {"core": 1.0})
    assert options["penalties"] == {1: L2(3)}
    assert (options["frozen"], options["loss"]) == ((1, "core"), 0.0)


@pytest.mark.parametrize("name", ["a,b.npy", "données (1).npy", "x=1.npy", "it's.npy", "1e3"])
def test_a_file_name_needs_no_inner_quotes(bare_lab, composer, name):
    open(name, "w").close()  # noqa: PTH123
    (job,) = plan(composer, ["dataset=file", f"dataset.path={name}"])
    assert job.config.dataset.path == name
    again = composer.config(shlex.split(shlex.join(job.overrides)))
    assert again.dataset.path == name


def test_labels_and_file_names_are_taken_as_typed(bare_lab, composer):
    Path("a${seed}.npy").touch()
    words = ["dataset=file", "dataset.path=a${seed}.npy", "dataset.index=[site,Conc (mg),007,2]"]
    config = composer.config([*words, "dataset.sheet=2020.10"])
    assert (config.dataset.path, config.dataset.sheet) == ("a${seed}.npy", "2020.10")
    assert config.dataset.index == ["site", "Conc (mg)", "007", 2]
    assert composer.config([], as_settings(config)) == config
    jobs = plan(composer, [*words, "dataset.sheet=2020.10,2020.1"])
    assert [job.config.dataset.sheet for job in jobs] == ["2020.10", "2020.1"]


def test_a_ready_sweep_s_launcher_and_other_settings_are_obeyed(bare_lab):
    Path("mine/sweep").mkdir(parents=True)
    Path("mine/sweep/slow.yaml").write_text(
        "# @package _global_\nmax_iter: 7\n"
        "hydra: {mode: MULTIRUN, launcher: {n_jobs: 1}, sweeper: {params: {seed: '0,1'}}}\n"
    )
    composer = Composer(Path("mine"))
    assert Launcher(composer, ["sweep=slow"], Path("logs")).threads(9) == joblib.cpu_count()
    job = plan(composer, ["sweep=slow"])[1]
    alone = bare_lab(f"{job.command.removeprefix('ntdlab')} --cfg job")
    assert "max_iter: 7" in alone and "\nseed: 1" in alone


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ntdlab solv", ["solver="]),
        ("ntdlab -m solver=mu,h", ["mu,hals"]),
        ("ntdlab dataset=file dataset.she", ["dataset.sheet="]),
        ("ntdlab experiment=fig3 experiment.th", ["experiment.theta="]),
        ("ntdlab hydra/sweeper=o", ["optuna"]),
        ("ntdlab pictures=f", ["false"]),
    ],
)
def test_tab_completion(bare_lab, monkeypatch, line, expected):
    monkeypatch.setenv("COMP_LINE", line)
    assert bare_lab("-sc query=bash").split() == expected


def test_only_hydra_s_public_modules_are_imported():
    sources = Path(compose.__file__).parents[1].rglob("*.py")
    assert not [file for file in sources if "hydra._" in file.read_text(encoding="utf-8")]


def test_the_command_overrides_a_ready_sweep_and_names_say_what_differs(composer):
    jobs = plan(composer, ["sweep=theta", "model.theta=0.1,0.2", "seed=7"])
    assert [job.name for job in jobs] == ["theta=0.1", "theta=0.2"]
    assert [(job.config.model.theta, job.config.seed) for job in jobs] == [(0.1, 7), (0.2, 7)]


def test_every_ready_sweep_composes(composer):
    assert all(len(plan(composer, [f"sweep={name}"])) > 1 for name in composer.options("sweep"))


def test_matrix_models_get_a_column_per_sample(composer):
    dataset = composer.config(["dataset=orl", "dataset.noise_density=0.2"]).dataset
    data, faces = dataset.prepare(unfold=True), ntdlab.datasets.faces()
    np.testing.assert_array_equal(data.clean[:, 7], faces[:, :, 7].ravel())
    assert (data.x != data.clean).mean() == pytest.approx(0.2, abs=0.01)


def test_labels_stay_text_in_tables(tmp_path):
    table = pd.DataFrame({"@a": [-1.0, 2.0, 3.0]}, pd.Index(["=1+1", "-3", "x"], name="+name"))
    write_table(table, tmp_path / "t.csv", index=True)
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["'+name,'@a", "'=1+1,-1.0", "-3,2.0", "x,3.0"]
