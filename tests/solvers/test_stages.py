"""Each stage and method of the default solver, on an input that goes worse without that one."""

import numpy as np
import pytest
import reference as ref
from ntdlab.experiments.accuracy.planted import plant

import ntdlab
from ntdlab import Auto, decompose
from ntdlab.solvers.auto import STAGES
from ntdlab.storage.tile import Tile

pytestmark = pytest.mark.filterwarnings("ignore::ntdlab.ConvergenceWarning")
SAFETY_NETS = ("repair", "restart", "gauss-newton")
"""These would make up for the stage that is left out, so they are left out too."""
PLANTED = {
    "relax": ("simplex rows", "ntf", "ls", 30),
    "equilibrate": ("decades", "ntd", "is", 30),
    "least squares": ("weak", "ntf", "kl", 30),
    "embed": ("blocks", "tt", "ls", 30),
    "overfactor": ("blocks", "ntf", "ls", 30),
    "skeleton": ("blocks", "ntd", "ls", 30),
    "warm-up": ("simplex rows", "ntf", "ls", 1),
    "gauss-newton": ("unequal", "nsntf", "ls", 200),
    "line search": ("blocks", "nmf", "is", 30),
    "restart": ("blocks", "tt", "is", 100),
}


def test_every_stage_is_tested():
    others = {"double precision", "list nonzeros", "sample", "compress", "compressed sweeps"}
    assert set(STAGES) == {*PLANTED, *others, "rebalancing", "repair", "common part"}


@pytest.mark.parametrize("stage", PLANTED)
def test_a_planted_truth_is_missed_by_more_without_it(stage):
    *problem, max_iter = PLANTED[stage]
    nets = [net for net in SAFETY_NETS if net != stage]
    ratios = []
    for case in (plant(*problem, seed) for seed in range(100, 104)):
        options = case.options | {"max_iter": max_iter, "rotation": None}
        fit, without = (
            decompose(case.x, case.model, solver=Auto(left_out), **options)
            for left_out in (nets, [*nets, stage])
        )
        assert stage in str(fit.plan) and stage not in str(without.plan)
        ratios.append(without.loss / fit.loss)
    assert np.mean(np.log(ratios)) > np.log(1.2)


@pytest.mark.parametrize("model", ["ntf", "ntd", "tt"])
def test_repair_puts_back_a_lost_block(rng, model):
    member = np.repeat(np.eye(4), [2, 4, 8, 12], axis=0)
    factors = member * rng.uniform(0.5, 1.5, (3, *member.shape))
    x = np.einsum("ir,jr,kr->ijk", *factors) + 0.001 * rng.standard_normal((26, 26, 26))
    lost = x.copy()
    lost[:2], lost[:, :2], lost[:, :, :2] = 0, 0, 0
    lost[-6:, -6:, -6:] *= 2  # which takes the component
    start = decompose(lost, model, 4)
    fit, without = (
        decompose(x, model, 4, init=start, solver=Auto(left_out)) for left_out in ((), "repair")
    )
    assert without.loss > 5 * fit.loss


def test_rebalancing_revives_a_dead_component(rng):
    true = rng.random((3, 10, 3)) ** 4
    x, start = np.einsum("ir,jr,kr->ijk", *true), (None, list(true * [1, 1, 0]))
    fit, without = (
        decompose(x, "ntf", 3, init=start, solver=Auto((*SAFETY_NETS, *left_out)))
        for left_out in ((), ("rebalancing",))
    )
    assert fit.relative_error < 1e-6 < 0.05 < without.relative_error


def test_double_precision_fits_the_cells_beside_a_huge_one(rng):
    x = ref.tensor("ntf", ref.draw("ntf", rng, (20, 16, 12), 3)) * rng.lognormal(
        0, 0.01, (20, 16, 12)
    )
    x[3, 4, 5], rest = 1e9, np.arange(x.size).reshape(x.shape) != 3 * 192 + 4 * 12 + 5
    fit, without = (
        decompose(x.astype(np.float32), "ntf", 4, solver=Auto(left_out), max_iter=200)
        for left_out in ((), "double precision")
    )
    errors = [ref.relative_error(x[rest], own.reconstruct()[rest]) for own in (fit, without)]
    assert fit.core.dtype == np.float32
    assert errors[0] < 0.011 and errors[1] > 1.5 * errors[0]


def cells_read(monkeypatch, x, *arguments, goal, **options):
    """How many cells of dense data a fit reads before its loss is under ``goal``."""
    counts, matrix = [], Tile._matrix
    with monkeypatch.context() as patch:
        patch.setattr(Tile, "_matrix", lambda t, s: counts.append(t.values.size) or matrix(t, s))
        fit = decompose(x, *arguments, callback=lambda step: step.loss <= goal, **options)
    assert fit.loss <= goal
    return sum(counts)


@pytest.mark.parametrize("stage", ["sample", "compress", "compressed sweeps", "list nonzeros"])
def test_more_of_the_data_is_read_without_it(rng, monkeypatch, stage):
    x, call, options = ntdlab.datasets.faces(), ("ntf", 15), {}
    if stage == "sample":
        x, call = (
            rng.random((12_000, 8)) ** 4 @ rng.random((8, 60)) + rng.random((12_000, 60)),
            ("nmf", 8),
        )
    elif stage == "list nonzeros":
        x, call, options = rng.poisson(0.05, (30, 30, 30)), ("ntf", 2), {"loss": "kl"}
    goal = 1.03 * decompose(x, *call, max_iter=30, rotation=None, **options).loss
    left_out = ("compress", "compressed sweeps") if stage == "sample" else ()
    ours, without = (
        cells_read(monkeypatch, x, *call, goal=goal, solver=Auto(names), **options)
        for names in (left_out, (*left_out, stage))
    )
    assert without > 1.2 * ours


def test_the_plan_accounts_for_the_history_and_prints_as_a_table(rng):
    x, rank = ref.noisy("ntf", rng)
    fit = decompose(x, "ntf", rank, loss="kl", restarts=2)
    assert fit.plan.names[:4] == ["least squares", "overfactor", "warm-up", "solve"]
    assert sum(stage.iterations for stage in fit.plan) == len(fit.history)
    assert sum(stage.seconds for stage in fit.plan) <= fit.history.seconds.iloc[-1]
    assert str(fit.plan).splitlines()[0].split() == ["stage", "iterations", "seconds"]
    known = fit.history.dropna()[:-1]
    assert (known.loss <= known.current_loss).all() and (known.loss < known.current_loss).any()
    with pytest.raises(ValueError, match="unknown stage"):
        Auto(without="polish")
