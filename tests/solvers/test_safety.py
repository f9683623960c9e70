"""Inputs on which a solver is easily wrong in silence: each gives the right fit, or a warning."""

import resource

import numpy as np
import pytest
import reference as ref
import sparse
import xarray as xr

import ntdlab
from ntdlab import ConvergenceWarning, Scaling, Simplex, UnitNorm, decompose
from ntdlab.checks import memory

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def exact(model, rng):
    truth = ref.draw(model, rng, power=2)
    return ref.tensor(model, truth), ref.EIGHT[model][1], truth


@pytest.mark.parametrize("decades", [5, 8])
def test_itakura_saito_does_not_depend_on_the_rows_scales(rng, decades):
    flat = (rng.gamma(0.5, 1, (40, 3)) + 0.01) @ (rng.gamma(0.5, 1, (3, 50)) + 0.01)
    flat *= rng.gamma(20, 1 / 20, flat.shape)
    tilted = flat * np.logspace(0, -decades, 40)[:, None]
    fits = [decompose(x, "nmf", 3, loss="is") for x in (flat, tilted)]
    assert fits[1].status == "converged"
    assert fits[1].loss == pytest.approx(fits[0].loss, rel=0.01)


@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_a_converged_fit_has_solved_its_smallest_slices_too(rng, loss):
    x = ref.noisy("ntf", rng, (12, 10, 8))[0] * np.logspace(0, -8, 12)[:, None, None]
    fit = decompose(x, "ntf", 3, loss=loss, rotation=None)
    best = ref.tensor("ntf", {**fit.blocks(), 0: fit.transform(x)})
    assert fit.status == "converged"
    for data, ours, least in zip(x[4:], fit.reconstruct()[4:], best[4:], strict=True):
        assert ref.divergence(data, ours, loss) <= 1.1 * ref.divergence(data, least, loss)


@pytest.mark.parametrize("loss", ["ls", "kl", "is"])
@pytest.mark.parametrize("constraints", [None, {0: Simplex(axis=1)}])
def test_a_rows_coefficients_do_not_depend_on_its_batch(rng, loss, constraints):
    x, rank = ref.noisy("nmf", rng, (30, 20), 4)
    fit = decompose(x, "nmf", rank, loss=loss, constraints=constraints)
    new = x[:6].copy()
    new[0, 2:] = np.nan  # fewer cells than coefficients
    beside = fit.transform(np.vstack([new, 1e6 * x[7], 1e-6 * x[8]]))[:6]
    alone = np.vstack([fit.transform(row[None]) for row in new])
    np.testing.assert_allclose(beside, alone, atol=1e-5 * alone.max())


def test_transform_warns_if_it_cannot_solve(rng, monkeypatch):
    x, rank = ref.noisy("nmf", rng)
    fit = decompose(x, "nmf", rank, loss="is")
    monkeypatch.setattr("ntdlab.solvers.rows.MOST_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="transform"):
        fit.transform(x)


def test_a_fit_that_is_not_the_minimum_warns_with_the_cause(rng):
    x, rank, start = exact("nmf", rng)
    start[0][:4] = 0
    with pytest.warns(ConvergenceWarning, match="stalled.*zero"):
        assert decompose(x, "nmf", rank, solver="mu", init=start).status == "stalled"
    with pytest.warns(ConvergenceWarning, match="empty.*penalty on block 0"):
        decompose([[1, 2], [3, 4]], "nmf", 1, l1={0: 10})
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        decompose(x, "nmf", rank, max_iter=2)


@pytest.mark.filterwarnings("error")
def test_a_run_of_a_chosen_length_does_not_warn(rng):
    x, rank, _ = exact("nmf", rng)
    assert decompose(x, "nmf", rank, max_iter=3, tol=0).n_iter == 3


def test_rescaling_each_sweep_beside_frozen_blocks(rng):
    x, rank, truth = exact("ntf", rng)
    settings = {"init": {1: truth[1], 2: truth[2]}, "frozen": [1, 2], "solver": "mu"}
    fit = decompose(x, "ntf", rank, scaling=Scaling(when="sweep"), max_iter=300, **settings)
    assert ref.relative_error(x, fit.reconstruct()) < 0.02


def test_a_penalty_does_not_depend_on_where_the_start_keeps_its_scale(rng):
    x, rank = ref.noisy("ntf", rng)
    fit = decompose(100 * x, "ntf", rank)
    losses = [
        decompose(100 * x, "ntf", rank, l1={0: 5}, init=f).loss for f in (fit, fit.normalized())
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_the_weights_of_a_start_come_back_as_they_were(rng):
    x, rank = ref.noisy("ntf", rng)
    start = decompose(x, "ntf", rank).normalized()
    ref.assert_blocks(decompose(x, "ntf", rank, init=start, max_iter=0), start.blocks())


class Delegating(ntdlab.Constraint):
    def __init__(self, inner):
        self.inner = inner

    def project(self, block):
        return self.inner.project(block)


@pytest.mark.parametrize("first", [Delegating(UnitNorm()), Simplex(axis=1)], ids=repr)
def test_cp_learns_its_weights_when_no_factor_can_change_size(rng, first):
    _, rank, truth = exact("ntf", rng)
    x = 50 * ref.tensor("ntf", {**truth, 0: truth[0] / truth[0].sum(axis=1, keepdims=True)})
    constraints = {0: first, 1: Delegating(UnitNorm()), 2: UnitNorm()}
    assert decompose(x, "ntf", rank, constraints=constraints).relative_error < 1e-4


def test_a_penalty_bites_beside_a_users_cone_and_the_fit_lists_what_was_added(rng):
    x, rank = ref.noisy("nmf", rng)
    plain, cone = (
        decompose(10 * x, "nmf", rank, l1={0: 2}, constraints=constraints)
        for constraints in (None, {1: Delegating(ntdlab.Nonnegative())})
    )
    assert cone.loss == pytest.approx(plain.loss, rel=0.02)
    assert list(cone.added) == [1]
    assert "L1(strength=2.0)" in str(plain) and "UnitNorm(axis=0), added" in str(plain)


def test_a_vanishing_penalty_leaves_a_smoothed_model_exact(rng):
    x, rank, _ = exact("nsnmf", rng)
    assert decompose(x, "nsnmf", rank, l1={0: 1e-12}).relative_error < 1e-4


def test_als_solves_its_first_block_from_a_start_far_too_small(rng):
    x, rank, truth = exact("ntf", rng)
    start = {**truth, 0: 1e-4 * rng.random(truth[0].shape)}
    assert decompose(x, "ntf", rank, solver="als", init=start, max_iter=1).relative_error < 1e-4


@pytest.mark.parametrize("model", ["nmf", "ntf"])
def test_hals_is_one_step_on_each_column(rng, model):
    (x, rank), blocks = ref.noisy(model, rng), ref.draw(model, rng)
    fit = decompose(x, model, rank, solver="hals", init=blocks, max_iter=3)
    for key in 3 * list(blocks):
        design, block = ref.design(model, blocks, key), blocks[key].copy()
        for r in range(rank):
            own = design[:, r::rank]
            step = own.T @ (x.ravel() - design @ block.ravel()) / (own**2).sum(axis=0)
            block[:, r] = np.maximum(block[:, r] + step, 0)
        blocks[key] = block
    ref.assert_blocks(fit, blocks)
    assert fit.plan.names == ["given", "solve"]


def test_a_labelled_triple_fit_with_a_whole_mode_is_a_start(rng):
    cube = xr.DataArray(ref.noisy("ntd", rng)[0], {"a": range(7), "b": range(6), "c": range(5)})
    fit = decompose(cube, "triple", (3, None, 2), max_iter=5)
    again = decompose(cube[:, ::-1], "triple", (3, None, 2), init=fit, max_iter=0)
    assert again.loss == pytest.approx(fit.loss)


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(
    ("model", "rank"), [("nsntd", 2), ("ntd", (2, None, 2)), ("nsntf", 3), ("triple", 2)]
)
def test_every_model_comes_back_from_tensorly(rng, model, rank, edited):
    x, _ = ref.noisy("ntd", rng)
    converted = decompose(x, model, rank, max_iter=10).to_tensorly()
    if edited:
        converted.factors[0] = 2 * converted.factors[0]
    back = decompose(x, model, rank, init=converted, max_iter=0).reconstruct()
    limit = 1e-4 if not edited else 0.02
    assert ref.relative_error(converted.to_tensor(), back) < limit


def test_an_absurd_rank_is_refused_and_a_long_start_can_be_stopped(rng):
    x = rng.random((20, 20, 20))
    with pytest.raises(ValueError, match=r"far lower rank|GB"):
        decompose(x, "tt", 3000)
    high_order = sparse.random((6,) * 8, nnz=500, random_state=0)
    for data, model, rank in ((x, "ntf", 800), (high_order, "ntd", 2), (x, "tt", 5)):
        fit = decompose(data, model, rank, max_seconds=0)
        assert (fit.status, len(fit.history)) == ("max_seconds", 1)
        assert np.isfinite(fit.loss)


@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_every_step_of_every_stage_can_be_stopped_at_the_best_fit_so_far(rng, loss):
    x, _ = ref.noisy("ntd", rng)
    steps, last = [], {}

    def check(step):
        steps.append(step)
        if last.get("phase") != step.phase:
            fit = step.fit()
            assert fit.loss == pytest.approx(ref.divergence(x, fit.reconstruct(), loss))
            assert not abs(fit.loss - step.loss) > 1e-6 * fit.loss
        last["phase"] = step.phase

    fit = decompose(x, "ntd", 2, loss=loss, restarts=2, callback=check)
    assert {"init", "solve", "repair"} <= set(fit.history.phase)
    assert len(steps) == len(fit.history) and set(fit.history.restart) == {0, 1}
    assert [start.loss for start in fit.starts] == pytest.approx(fit.restart_losses)


def test_the_plan_does_not_depend_on_the_free_memory(rng, monkeypatch):
    x = rng.poisson(0.05, (30, 30, 30))
    roomy = decompose(x, "ntf", 2, loss="kl", max_iter=5)
    monkeypatch.setattr(memory, "available_memory", lambda: 1000)
    ref.assert_blocks(decompose(x, "ntf", 2, loss="kl", max_iter=5), roomy.blocks(), rtol=0)


def test_free_memory_heeds_nested_cgroups_and_not_cached_files(tmp_path):
    files = {
        "proc/self/cgroup": "0::/slurm/job/step\n",
        "sys/fs/cgroup/slurm/job/memory.max": "1000\n",
        "sys/fs/cgroup/slurm/job/memory.stat": "anon 300\nfile 650\n",
        "sys/fs/cgroup/slurm/job/step/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory.room_in_cgroups(tmp_path)) == [700]


def test_free_memory_heeds_a_limit_on_the_address_space():
    import psutil

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, before[1]))
    try:
        assert memory.available_memory() <= 10**9
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
