from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ntdlab.experiments import load_runs
from ntdlab.experiments.figures import fig1, fig2, fig4, fig5, negative_energy
from ntdlab.experiments.figures.claims import Claim, spread
from omegaconf import OmegaConf

import ntdlab

ROOT = Path(__file__).parents[2]


def test_a_claim_without_checks_cannot_pass():
    with pytest.raises(ValueError, match="at least one check"):
        Claim("", "", "", "", {})


def test_a_spread_is_the_median_and_the_range():
    assert spread(pd.Series([9, 1, 2]), 1) == "2.0 (1.0 to 9.0)"
    assert spread(pd.Series([1.01, 1.02]), 1) == "1.0"
    assert spread(pd.Series([1, 2, np.inf]), 0) == "2 (1 to inf)"


@pytest.mark.parametrize(
    ("errors", "arrival", "held"),
    [([np.nan, 0.4, 0.1, 0.1], 2, 1 / 3), ([np.nan, 0.9, 0.8, 0.7], np.inf, 0)],
)
def test_a_start_is_charged_for_its_unscored_iterations(errors, arrival, held):
    shared = {"iteration": [1, 2, 3, 4], "model": "ntd", "seed": 0}
    random = {"start": "random", "phase": "solve", "relative_error": [0.8, 0.7, 0.6, 0.5]}
    paper = {"start": "kim_choi", "phase": ["init"] * 3 + ["solve"], "relative_error": errors}
    table = fig1.arrivals(pd.concat(pd.DataFrame(shared | trace) for trace in (random, paper)))
    assert tuple(table.iloc[-1][["random_iterations", "paper_iterations"]]) == (4, arrival)
    assert np.mean([*fig1.claims({"arrivals": table})[0].checks.values()]) == held


def test_the_published_sparseness_passes_its_own_checks():
    rows = fig2.PUBLISHED.assign(images=[0.3, 0.2, 0.1]).rename_axis("theta").reset_index()
    table = rows.melt("theta", var_name="block", value_name="unit")
    table = table.assign(as_left=table.unit, mean=table.unit, relative_error=0.1, iterations=1)
    table = pd.concat(table.assign(protocol=protocol) for protocol in fig2.PROTOCOLS)
    verdicts = [claim.verdict for claim in fig2.claims({"sparseness": table})]
    assert verdicts == ["reproduced", "not", "reproduced", "holds"]


@pytest.mark.parametrize(("model", "shape"), [("nmf", (6, 7)), ("ntd", (5, 6, 7))])
def test_the_solutions_for_exact_data_are_the_model_s_own_blocks(model, shape, rng):
    fit = ntdlab.decompose(rng.random(shape), model, 2, solver="mu", max_iter=20, tol=0)
    found = list(negative_energy.solutions(fit, fit.reconstruct()).values())
    unit = fit.normalized()
    for solution, block in zip(found, [*unit.factors, unit.core], strict=False):
        np.testing.assert_allclose(solution, block, atol=1e-8)
    assert negative_energy.negative_share(np.array([3, -4])) == 16 / 25


def test_the_density_depends_on_nmf_alone():
    nmf = pd.DataFrame({"method": "nmf", "density": [0, 0.1, 0.2], "psnr": [26, 23.16, 19.16]})
    assert fig4.fair_density(pd.concat([nmf, nmf.assign(method="ntd", psnr=24.12)])) == 0.125
    with pytest.raises(ValueError, match="widen"):
        fig4.fair_density(nmf[:2])


def test_figure_5_has_the_density_that_figure_4_found():
    found = pd.read_csv(ROOT / "results/tables/fig4_main.csv").density[0]
    assert OmegaConf.load(ROOT / "conf/experiment/fig5.yaml").density == pytest.approx(
        found, abs=0.002
    )


def test_speckle_counts_lone_pixels_and_not_edges():
    edge = np.zeros((1, 8, 8))
    edge[:, 4:] = 1
    assert fig5.speckle(edge) == 0
    edge[0, 1, 1] = 1
    assert fig5.speckle(edge) == pytest.approx(33**-0.5)


def test_the_toy_figure_runs_from_an_empty_folder(lab):
    rough = "quick=true experiment.seeds=1 experiment.iterations=20"
    lab(f"experiment=fig3 {rough} hydra.launcher.n_jobs=1")
    (parent,), page = lab.runs(), Path("results/quick/README.md").read_text(encoding="utf-8")
    scores = pd.read_csv("results/quick/tables/fig3_scores.csv")
    tracked = [run.metrics["congruence"] for run in parent.children()]
    np.testing.assert_allclose(sorted(scores.congruence), sorted(tracked))
    for text in (parent.run_id, "(figures/fig3.pdf)", "the quick set", f"{tracked[0]:.3f}"):
        assert text in page
    assert "with seeds=1, iterations=20" in page and "| **reproduced** |" not in page
    assert {run.name for run in parent.children()} == {"NTF, seed 0", "nsNTF, seed 0"}
    assert all((run.folder / "fit.png").exists() for run in parent.children())


@pytest.mark.slow
def test_a_figure_takes_another_model_loss_and_solver(lab):
    changes = "model=nsntd loss=kl solver=auto experiment.seeds=1 experiment.iterations=5"
    lab(f"experiment=fig3 {changes} hydra.launcher.n_jobs=1")
    fits = load_runs().dropna(subset="parent_id")
    assert set(fits["model.name"]) == {"ntf", "nsntd"}
    assert (set(fits["loss.name"]), set(fits["solver.name"])) == ({"kl"}, {"auto"})
    assert not Path("results/figures").exists()
    assert len(list(Path("results/variants").glob("fig3-*/figures/fig3.pdf"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fig1", "fig2", "fig4", "fig5", "negative_energy"])
def test_a_quick_figure_is_drawn_and_judged(lab, name):
    lab(f"experiment={name} quick=true")
    assert Path(f"results/quick/figures/{name}.png").stat().st_size > 30_000
    assert f"| [{name}]" in Path("results/quick/README.md").read_text(encoding="utf-8")
