"""Every check of every figure fails on some control: the wrong method, or noise."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ntdlab.experiments.figures import bass, sediment

import ntdlab

RESULTS = Path(__file__).parents[2] / "results"


def published(name, folder=RESULTS):
    if folder == RESULTS and not (folder / f"figures/{name}.pdf").exists():
        pytest.skip(f"`make {name}` has not published this figure")
    files = folder.glob(f"tables/{name}_*.csv")
    return {file.stem.removeprefix(f"{name}_"): pd.read_csv(file) for file in files}


def checks(name, tables):
    claims = importlib.import_module(f"ntdlab.experiments.figures.{name}").claims(tables)
    return np.array([bool(held) for claim in claims for held in claim.checks.values()])


def scored_as(table, column, source, values):
    """Give each label of ``column`` in ``source`` the measurements of the label it maps to."""
    control = table.copy()
    for label, other in source.items():
        rows = table.loc[table[column] == other, values].to_numpy()
        control.loc[table[column] == label, values] = rows
    return control


def fig1(tables):
    """The random start, raced against itself."""
    rows = tables["arrivals"]
    yield {"arrivals": rows.assign(paper_iterations=rows.random_iterations)}


def fig2(tables):
    """Smoothing that does nothing, and blocks of uniform noise."""
    rows, measures = tables["sparseness"], ["unit", "as_left", "mean"]
    yield {"sparseness": scored_as(rows, "theta", {0.5: 0, 0.8: 0}, measures)}
    noise = ntdlab.sparseness(np.random.default_rng(0).random((48, 24)))
    yield {"sparseness": rows.assign(**dict.fromkeys(measures, noise))}


def fig3(tables):
    """Each model in the other's place."""
    swap = {"ntf": "nsntf", "nsntf": "ntf"}
    yield {"scores": scored_as(tables["scores"], "model", swap, ["congruence", "sparseness"])}


def fig4(tables):
    """NMF in the place of every NTD."""
    wrong = {"ntd": "nmf", "ntd_fast": "nmf_fast", "ntd_missing": "nmf"}
    yield {key: scored_as(tables[key], "method", wrong, ["psnr"]) for key in ("main", "sweep")}


def fig5(tables):
    """NMF in NTD's place, and faces with no noise on them."""
    rows = tables["speckle"]
    yield {"speckle": scored_as(rows, "model", {"ntd": "nmf"}, ["speckle"])}
    yield {"speckle": rows.assign(speckle=rows.groupby("model").speckle.transform("last"))}


def negative_energy(tables):
    """Solutions of pure noise."""
    from ntdlab.experiments.figures.negative_energy import negative_share

    noise = np.random.default_rng(0).normal(size=(48, 24))
    yield {"shares": tables["shares"].assign(negative_share=negative_share(noise))}


def compression(tables):
    """CP in the place of every model, and numbers of eight bytes."""
    wrong = dict.fromkeys(["ntd", "tt", "triple", "structured"], "ntf")
    compared = scored_as(tables["compared"], "model", wrong, ["relative_error", "components"])
    yield {"compared": compared, "bytes": tables["bytes"].eval("bytes = 8 * numbers")}


def constraints(tables):
    """The fits that were made without the constraints."""
    rows = tables["fits"]
    free = {"block_violation": rows.unconstrained_block_violation}
    yield {"fits": rows.assign(**free, model_violation=rows.unconstrained_violation)}


def solvers(tables):
    """Projected gradient in the place of BCD, and BCD's paths walked backwards."""
    wrong = dict.fromkeys(["bcd", "bcd with momentum"], "pgd")
    race = scored_as(tables["race"], "solver", wrong, ["relative_error", "seconds_to_target"])
    yield {"race": race, "paths": tables["paths"].iloc[::-1]}


def sundell(tables):
    """The curve of data with no structure, and proportions that are guessed."""
    from ntdlab.experiments.figures.rank import scan

    rng = np.random.default_rng(0)
    curve = scan(rng.dirichlet(np.ones(8), (20, 7)), "ntd", 6, max_iter=20)
    guessed, true = rng.dirichlet(np.ones(3), (2, 20))
    error = ntdlab.datasets.match_proportions(guessed, true).error
    yield {"ranks": curve, "summary": tables["summary"].assign(proportion_error=error)}


def rank(tables):
    """A curve of noise in the place of each planted one."""
    from ntdlab.experiments.figures.rank import scan

    curve = scan(np.random.default_rng(0).random((8, 8, 8)), "ntf", 8, max_iter=20)
    cases = tables["curves"].groupby("data", sort=False).planted.first()
    yield {"curves": pd.concat(curve.assign(data=key, planted=rank) for key, rank in cases.items())}


def rank_recovery(tables):
    """Each choice, held against the rank that was planted in another trial."""
    rows = tables["trials"]
    other = np.random.default_rng(0).permutation(rows.planted)
    yield {"trials": rows.assign(found=rows.chosen == other)}


def uniqueness(tables):
    """One fit in the place of both, with the true factors; then without them, at twice the loss."""
    rows = tables["fits"]
    yield {"fits": rows.assign(cosine=1.0)}
    yield {"fits": rows.assign(cosine=0.9, loss=rows.loss * np.where(rows.way == "sparsest", 2, 1))}


CONTROLS = [fig1, fig2, fig3, fig4, fig5, negative_energy]
CONTROLS += [compression, constraints, solvers, sundell, rank, rank_recovery, uniqueness]


@pytest.mark.parametrize("controls", CONTROLS, ids=lambda controls: controls.__name__)
def test_every_check_fails_on_a_control(controls):
    name = controls.__name__
    tables = published(name)
    held = [checks(name, tables | control) for control in controls(tables)]
    assert len(held[0]) == len(checks(name, tables)) > 0
    assert not np.logical_and.reduce(held).any()


@pytest.mark.slow
def test_no_check_of_the_bass_lines_holds_for_a_fit_of_noise(lab, monkeypatch, rng):
    from ntdlab.experiments import Study

    keep = Study.dataset
    monkeypatch.setattr(
        Study, "dataset", lambda study, name, x: keep(study, name, rng.random(x.shape))
    )
    monkeypatch.setattr(bass, "draw", lambda stored: {})
    lab("experiment=bass quick=true")
    held = checks("bass", published("bass", Path("results/quick")))
    assert len(held) == 10
    assert not held.any()


@pytest.mark.slow
def test_no_check_of_the_sediment_holds_for_densities_of_noise(lab, monkeypatch, rng):
    analyse = sediment.analyse

    def of_noise(study, origin, grains, densities, truth):
        noise = rng.dirichlet(np.ones(densities.shape[2]), densities.shape[:2])
        return analyse(study, origin, grains, densities.copy(data=noise), truth)

    monkeypatch.setattr(sediment, "analyse", of_noise)
    lab("experiment=sediment quick=true")
    held = checks("sediment", published("sediment", Path("results/quick")))
    assert len(held) == 3
    assert not held.any()


@pytest.mark.parametrize("name", [*(each.__name__ for each in CONTROLS), "bass", "sediment"])
def test_the_published_verdicts_follow_from_the_published_tables(name):
    page = (RESULTS / "README.md").read_text(encoding="utf-8")
    module = importlib.import_module(f"ntdlab.experiments.figures.{name}")
    for claim in module.claims(published(name)):
        assert f") | {claim.statement} | **{claim.verdict}** |" in page
