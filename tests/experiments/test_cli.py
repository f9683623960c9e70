import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ntdlab.experiments import load_runs
from ntdlab.experiments.tracking.tracker import Tracker

import ntdlab
from ntdlab import selection

TOY = "dataset=toy pictures=false"
MODELS = ["nmf", "nsnmf", "ntf", "nsntf", "ntd", "nsntd"]
STARTS = ["auto", "random", "kim_choi", "nndsvd"]


def test_a_run_gives_the_library_s_fit_and_tracks_it(lab):
    output = lab("dataset=toy model=nsntd model.theta=0.3 solver=mu loss=kl max_iter=20 seed=4")
    toy, (run,) = ntdlab.datasets.toy(), lab.runs()
    fit = ntdlab.decompose(
        toy.data, "nsntd", (3, 3, 3), theta=0.3, solver="mu", loss="kl", max_iter=20, seed=4
    )
    np.testing.assert_array_equal(run.fit.reconstruct(), fit.reconstruct())
    assert run.folder.name in output

    tracked = lab.client.get_run(run.run_id)
    assert tracked.info.status == "FINISHED"
    assert (tracked.data.params["model.theta"], tracked.data.params["seed"]) == ("0.3", "4")
    assert {"data_hash", "git_commit", "version.numpy"} <= set(tracked.data.tags)
    assert tracked.data.metrics["relative_error"] == fit.relative_error
    core = np.einsum("ijk,i,j,k->ijk", fit.core, *(np.linalg.norm(f, axis=0) for f in fit.factors))
    assert tracked.data.metrics["sparseness_core"] == pytest.approx(ntdlab.sparseness(core))
    assert tracked.data.metrics["psnr"] == ntdlab.psnr(toy.clean, fit.reconstruct(), 1, 2)
    curve = lab.client.get_metric_history(run.run_id, "relative_error")
    known = fit.history.dropna(subset="relative_error")
    assert sorted(point.step for point in curve) == list(known.iteration)
    artifacts = {file.path for file in lab.client.list_artifacts(run.run_id)}
    assert {"fit.npz", "fit.png", "factor_0.csv", "history.csv", "config.yaml"} <= artifacts


@pytest.mark.parametrize(
    "dataset", [TOY, pytest.param("dataset=orl max_iter=3 pictures=false", marks=pytest.mark.slow)]
)
def test_every_model_runs_from_every_start(lab, dataset):
    lab(
        f"-m {dataset} model={','.join(MODELS)} initializer={','.join(STARTS)} hydra/launcher=basic"
    )
    (sweep,) = lab.runs("sweeps")
    errors = [run.metrics["relative_error"] for run in sweep.children()]
    assert len(errors) == 24
    assert max(errors) < 0.6


def test_a_labelled_file_with_a_mask_gives_labelled_tables(lab, rng):
    x = pd.DataFrame(rng.random((6, 2)) @ rng.random((2, 5)), list("abcdef"), list("vwxyz"))
    mask = pd.DataFrame(1, x.index, x.columns)
    x.loc["a", "v"], mask.loc["a", "v"] = 1e6, 0
    x.to_csv("my data.csv")
    mask.iloc[::-1].to_csv("mask.csv")
    lab("dataset=file 'dataset.path=my data.csv' dataset.mask=mask.csv model=nmf model.rank=2")
    (run,) = lab.runs()
    expected = ntdlab.decompose(x, "nmf", 2, mask=mask).reconstruct()
    np.testing.assert_allclose(run.fit.reconstruct(), expected, rtol=1e-6)
    assert run.fit.n_missing == 1
    assert list(pd.read_csv(run.folder / "factor_1.csv", index_col=0).index) == list("vwxyz")


def test_the_readers_advice_can_be_typed_as_it_is_given(lab):
    Path("x.csv").write_text("code,name,unit,a,b\nF,fox,kg,1,2\nG,gnu,kg,3,5\nH,hen,kg,2,1\n")
    command = "dataset.path=x.csv model=nmf model.rank=1 pictures=false"
    assert "add dataset=file" in lab(command, status=1)
    advice = lab(f"dataset=file {command}", status=1)
    assert all(word in advice for word in ("'name'", "'unit'", "dataset.row_labels="))
    lab(f"dataset=file {command} dataset.row_labels=name dataset.drop=[code,unit]")
    assert list(lab.runs()[-1].fit.factor_table(0).index) == ["fox", "gnu", "hen"]


def test_an_unfolded_long_table_keeps_its_labels(lab):
    Path("x.csv").write_text("who,day,hour,n\nann,mon,9,1\nann,tue,17,2\nbo,mon,9,4\nbo,tue,9,1\n")
    table = "dataset=file dataset.path=x.csv dataset.index=[who,day,hour] dataset.value=n"
    assert "50.00% of cells" in lab(f"{table} model=nmf model.rank=1")
    rows = pd.read_csv(lab.runs()[0].folder / "factor_0.csv", index_col=["day", "hour"])["0"]
    assert rows.idxmax() == ("mon", 9)


def test_restarts_and_held_out_cells_score_as_in_the_library(lab):
    lab("dataset=toy model=ntf restarts=3 holdout=0.2 seed=1")
    x, (run,) = ntdlab.datasets.toy().data, lab.runs()
    held = selection.holdout(x, 0.2, seed=1)
    stability = selection.stability(x, "ntf", 3, restarts=3, seed=1, mask=held.mask)
    assert run.metrics["stability"] == stability.score
    assert run.metrics["holdout_error"] == held.error(stability.best)
    assert run.metrics["core_consistency"] == selection.core_consistency(stability.best, x)
    assert {"stability.png", "residuals.png", "components.csv"} <= {f.name for f in run.files()}


def test_the_rank_is_chosen_and_an_outlier_named(lab, rng):
    x = np.einsum("ir,jr,kr->ijk", *rng.random((3, 15, 2)) ** 3) + 1e-3 * rng.random((15, 15, 15))
    x[4] += 0.03 * rng.random((15, 15))
    np.save("x.npy", x)
    command = "dataset=file dataset.path=x.npy model=ntf pictures=false"
    assert "no default rank" in lab(command, status=1)
    output = lab(f"{command} model.rank=auto selection.ranks=[1,2,3,4,5]")
    run = lab.runs()[-1]
    assert len(run.fit.core) == 2
    assert list(pd.read_csv(run.folder / "rank.csv")["rank"]) == [1, 2, 3, 4, 5]
    assert re.search(r"outliers +4\b", output)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "dataset=bass model=ntf",
        "dataset=basin constraints.0={kind:simplex,axis:1} constraints.core={kind:simplex,axis:2}",
        "dataset=basin model=nmf",
        "dataset=orl model=nmf dataset.noise_density=0.1 dataset.missing_values=[0,1]",
        "dataset=toy model=tt",
        "dataset=toy model=triple model.core_rank=2",
        "dataset=toy model=ntf loss=beta loss.beta=0.5 scaling.norm=l1 scaling.carrier=2",
    ],
)
def test_the_other_choices_run(lab, command):
    lab(f"{command} max_iter=20")
    assert lab.runs()[0].metrics["relative_error"] < 0.6


def test_a_saved_fit_is_the_next_start_and_is_not_overwritten(lab):
    lab(f"{TOY} model=ntf solver=mu initializer=random max_iter=5")
    (first,) = lab.runs()
    lab(f"{TOY} model=ntf initializer=saved initializer.path={first.folder} frozen=0 max_iter=5")
    _, second = lab.runs()
    np.testing.assert_allclose(second.fit.factors[0], first.fit.factors[0])
    assert second.fit.relative_error < first.fit.relative_error


def test_a_refused_fit_is_marked_failed_with_the_reason(lab):
    assert "needs loss='ls'" in lab(f"{TOY} solver=als loss=kl", status=1)
    (row,) = load_runs().itertuples()
    assert row.status == "FAILED"
    assert "needs loss='ls'" in row.error


def test_a_run_is_repeated_from_its_id_unless_the_data_changed(lab, rng):
    np.save("x.npy", rng.random((5, 6, 7)))
    lab("dataset=file dataset.path=x.npy model=ntf model.rank=2 seed=3 l1.0=0.01 pictures=false")
    (first,) = lab.runs()
    lab(f"repeat={first.run_id}")
    np.testing.assert_array_equal(lab.runs()[1].fit.factors[0], first.fit.factors[0])
    lab(f"repeat={first.run_id} model.rank=3")
    runs = load_runs()
    assert list(runs["model.rank"]) == [3, 2, 2]
    assert "rank=3" in runs.name[0] and "rank=2" not in runs.name[0]
    assert runs.command[2].startswith("ntdlab dataset=file dataset.path=x.npy")
    np.save("x.npy", rng.random((5, 6, 7)))
    assert "data have changed" in lab(f"repeat={first.run_id}", status=1)
    assert "cannot fetch" in lab("repeat=0123", status=1)


def test_a_long_curve_is_thinned_and_sent_in_few_batches(lab, monkeypatch):
    batches, log = [], Tracker.log
    monkeypatch.setattr(Tracker, "log", lambda *a: batches.append(a[2]) or log(*a))
    lab(f"{TOY} model=ntf solver=mu initializer=random tol=0 max_iter=5000")
    steps = [point.step for point in batches[-1] if point.metric == "relative_error"]
    assert steps[:500] == list(range(1, 501))
    assert steps[-1] == 5000
    assert len(steps) < 1200
    assert len(batches) < 20


def test_a_dataset_class_and_configs_outside_the_package(lab, tmp_path):
    mine = tmp_path / "mine"
    (mine / "dataset").mkdir(parents=True)
    (mine / "ramps.py").write_text(
        "from dataclasses import dataclass\n"
        "import numpy as np\n"
        "from ntdlab.experiments import Data, Dataset\n"
        "@dataclass\n"
        "class Ramps(Dataset):\n"
        "    size: int = 4\n"
        "    def load(self):\n"
        "        return Data(np.outer(np.arange(1.0, self.size + 1), [1, 2, 3]))\n"
    )
    (mine / "dataset" / "ramps.yaml").write_text("_target_: ramps.Ramps\nranks: {matrix: 1}\n")
    lab(f"-cd {mine} dataset=ramps dataset.size=7 model=nmf pictures=false")
    assert lab.runs()[0].fit.factors[0].shape == (7, 1)
    assert "dataset.size?" in lab(f"-cd {mine} dataset=ramps +dataset.sise=7", status=1)


FIGURE = """
import numpy as np, pandas as pd
from matplotlib.figure import Figure

def run(study):
    commands = [f"dataset=toy model=ntf seed={seed}" for seed in range(study.settings.seeds)]
    runs = study.fits(commands) if study.settings.parallel else list(map(study.fit, commands))
    own = study.fit(study.dataset("ones", np.ones((3, 4))) + " model=nmf model.rank=1")
    scores = pd.DataFrame(run.metrics for run in runs)
    return {"scores": scores, "_private": scores, "model": own.fit.reconstruct()}

def draw(stored):
    figure = Figure((2, 2))
    figure.subplots().plot(stored["scores"].relative_error * stored["model"].mean())
    return figure
"""


@pytest.mark.parametrize("parallel", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_figure_is_tracked_and_redrawn_without_fitting(lab, parallel):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/my_figure.py").write_text(FIGURE)
    Path("conf/experiment/mine.yaml").write_text(
        f"module: my_figure\nparallel: {parallel}\nseeds: 9\nquick: {{seeds: 2}}\n"
    )
    command = "-cd conf experiment=mine quick=true"
    assert "no tracked run" in lab(f"{command} redraw=latest", status=1)
    assert "does not apply" in lab(f"{command} seed=1", status=1)
    assert "no setting 'sedes'" in lab(f"{command} experiment.sedes=1", status=1)
    lab(command)
    (parent,) = lab.runs()
    assert list(load_runs().parent_id).count(parent.run_id) == 3
    assert not Path("results/figures").exists()
    tables = Path("results/quick/tables")
    assert {file.name for file in tables.glob("*.csv")} == {"mine_scores.csv", "mine_runs.csv"}
    assert set(pd.read_csv(tables / "mine_runs.csv").run_id) == set(load_runs().run_id)
    assert Path("results/quick/README.md").exists()
    assert "/" not in (tables / "mine_runs.csv").read_text()

    picture = Path("results/quick/figures/mine.png")
    drawn = picture.read_bytes()
    assert parent.run_id.encode() in drawn
    for wanted in "latest", parent.run_id:
        picture.unlink()
        lab(f"{command} redraw={wanted}")
        assert picture.read_bytes() == drawn
    assert len(load_runs()) == 4
