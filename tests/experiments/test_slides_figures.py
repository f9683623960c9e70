from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ntdlab.experiments.figures import rank, rank_recovery, solvers


@pytest.mark.parametrize("solver", ["pgd", "als", "bcd"])
def test_every_path_ends_at_the_minimum_known_in_closed_form(solver):
    two, one = (solvers.trace(problem, solver).iloc[-1] for problem in solvers.PROBLEMS)
    np.testing.assert_allclose([two.a, two.b], np.sqrt(1 - solvers.PENALTY), atol=0.01)
    exact = np.linalg.solve(solvers.MIXING, solvers.MIXED).ravel()
    np.testing.assert_allclose([one.a, one.b], exact, atol=0.01)


def test_the_slides_curvature_of_a_unit_circle_is_one():
    arc = 1 - np.sqrt(1 - np.linspace(-1, 0, 201) ** 2)
    np.testing.assert_allclose(rank.slides_curvature(arc)[40:-1], 1, rtol=1e-3)


@pytest.mark.parametrize("kind", rank_recovery.MODELS)
def test_a_planted_tensor_has_the_stated_noise(kind):
    clean, noisy = (rank_recovery.plant(kind, (8, 7, 6), noise, 3)[0] for noise in (0, 0.2))
    assert np.linalg.norm(noisy - clean) / np.linalg.norm(clean) == pytest.approx(0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "bass",
        "compression",
        "constraints",
        "rank",
        "rank_recovery",
        "sediment",
        "solvers",
        "uniqueness",
    ],
)
def test_a_quick_figure_is_drawn_and_judged(lab, name):
    lab(f"experiment={name} quick=true")
    assert Path(f"results/quick/figures/{name}.png").stat().st_size > 30_000
    assert f"| [{name}]" in Path("results/quick/README.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_sundells_zircons_give_the_authors_numbers(lab, shared):
    lab(f"experiment=sundell experiment.path={shared}/sediment")
    page = Path("results/README.md").read_text(encoding="utf-8")
    assert "✓" in page and "✗" not in page


@pytest.mark.slow
def test_a_workbook_with_sinks_of_unequal_size(lab, shared):
    lab(f"experiment=sediment experiment.path={shared}/sediment/lee2021.xlsx quick=true")
    labels = pd.read_csv("results/quick/tables/sediment_labels.csv")
    shares = pd.read_csv("results/quick/tables/sediment_proportions.csv", index_col="sink")
    assert labels.groupby("sink").size().nunique() > 1
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)


@pytest.mark.slow
def test_lines_sequenced_from_real_notes_are_separated(lab, shared):
    lab(f"experiment=bass experiment.notes={shared}/audio/bass experiment.name=real")
    notes = pd.read_csv("results/tables/real_notes.csv")
    assert notes.correct.mean() >= 0.9
