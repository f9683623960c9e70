"""Stopping, the history, restarts, warm starts and interruptions."""

import numpy as np
import pytest
import reference as ref

import ntdlab
from ntdlab import decompose


@pytest.fixture
def x(rng):
    return ref.noisy("ntd", rng)[0]


@pytest.fixture(scope="module")
def faces():
    return np.ascontiguousarray(ntdlab.datasets.faces()[::2, ::2, ::4])


@pytest.mark.parametrize("solver", ["auto", "mu"])
def test_the_plateau_of_a_random_start_is_not_taken_for_the_end(faces, solver):
    plateau = decompose(faces, "ntd", 1).relative_error
    limit = 1500 if solver == "mu" else None
    fit = decompose(faces, "ntd", (10, 10, 12), solver=solver, init="random", max_iter=limit)
    assert fit.relative_error < 0.75 * plateau


@pytest.mark.parametrize(("model", "rank"), [("ntf", 12), ("ntd", (8, 8, 10)), ("nsntd", 8)])
def test_the_default_rule_ends_near_the_error_of_a_long_run(faces, model, rank):
    fit = decompose(faces, model, rank)
    longer = decompose(faces, model, rank, init=fit, max_iter=1000, tol=0)
    assert fit.status == "converged"
    assert fit.relative_error <= 1.005 * longer.relative_error


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["auto", "mu"])
def test_the_papers_ntd_of_the_faces_leaves_its_plateau_at_0_228(solver):
    settings = {"solver": solver, "init": "random", "max_iter": 1500}
    assert decompose(ntdlab.datasets.faces(), "ntd", (24, 24, 30), **settings).relative_error < 0.15


@pytest.mark.parametrize("solver", ref.SOLVERS)
def test_tol_zero_runs_every_iteration_even_on_an_exact_fit(solver):
    fit = decompose(np.ones((4, 3)), "nmf", 1, solver=solver, max_iter=30, tol=0)
    assert (fit.status, fit.n_iter) == ("max_iter", 30)


def test_the_status_says_why_the_run_stopped(x):
    assert decompose(x, "ntd", 2).status == "converged"
    assert decompose(x, "ntd", 2, max_iter=2).status == "max_iter"
    timed = decompose(x, "ntd", 2, max_seconds=0, restarts=1000)
    assert (timed.status, len(timed.restart_losses)) == ("max_seconds", 1)
    stopped = decompose(x, "ntd", 2, callback=lambda step: step.iteration == 3)
    assert (stopped.status, len(stopped.history)) == ("interrupted", 3)


@pytest.mark.parametrize("init", ref.INITS)
def test_the_history_has_a_row_per_iteration_and_ends_on_the_fit(x, init):
    steps = []
    fit = decompose(x, "ntd", 2, init=init, max_iter=7, tol=0, callback=steps.append)
    history = fit.history
    assert list(history) == [
        *("iteration", "phase", "seconds", "loss", "relative_error", "current_loss", "restart")
    ]
    assert list(history.iteration) == [step.iteration for step in steps]
    assert list(history.iteration) == list(range(1, len(history) + 1))
    assert list(history.phase[-7:]) == ["solve"] * fit.n_iter
    assert history.phase[:-7].str.startswith("init").all()
    assert history.seconds.is_monotonic_increasing
    error = ref.relative_error(x, fit.reconstruct())
    assert history.relative_error.iloc[-1] == fit.relative_error == pytest.approx(error)


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_each_step_reports_the_fit_that_it_can_build_and_building_changes_nothing(
    rng, x, loss, missing
):
    seen = rng.random(x.shape) >= missing
    settings = {"loss": loss, "max_iter": 12, "tol": 0, "mask": seen if missing else None}

    def check(step):
        model = step.fit().reconstruct()
        if step.phase != "solve" and np.isnan(step.loss):
            return
        assert step.loss == pytest.approx(ref.divergence(x, model, loss, seen))
        assert step.relative_error == pytest.approx(ref.relative_error(x[seen], model[seen]))

    watched = decompose(x, "ntd", 2, callback=check, **settings)
    ref.assert_blocks(watched, decompose(x, "ntd", 2, **settings).blocks())


@pytest.mark.parametrize(("init", "when"), [("auto", 5), ("kim_choi", 5), ("kim_choi", 130)])
def test_ctrl_c_raises_with_the_fit_so_far(x, init, when):
    def press(step):
        if step.iteration == when:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        decompose(x, "ntd", 2, init=init, tol=0, callback=press)
    fit = caught.value.fit
    assert (fit.status, len(fit.history)) == ("interrupted", when)
    assert fit.relative_error == pytest.approx(ref.relative_error(x, fit.reconstruct()))


def test_restarts_keep_the_best_of_different_starts(x):
    single, fit = (decompose(x, "ntf", 4, max_iter=5, restarts=n) for n in (1, 6))
    assert len(set(fit.restart_losses)) == 6
    assert fit.restart_losses[0] == pytest.approx(single.loss)
    assert ref.divergence(x, fit.reconstruct(), "ls") == pytest.approx(min(fit.restart_losses))


@pytest.mark.parametrize("model", ref.EIGHT)
def test_a_warm_start_continues_the_same_run(rng, model):
    x, rank = ref.noisy(model, rng)
    whole, half = (decompose(x, model, rank, solver="mu", max_iter=n) for n in (10, 5))
    ref.assert_blocks(decompose(x, model, rank, solver="mu", max_iter=5, init=half), whole.blocks())
    assert decompose(x, model, rank, init=half.normalized(), max_iter=1).loss < half.loss


def test_progress_shows_only_when_asked_for_off_a_terminal(x, capsys):
    decompose(x, "ntd", 2)
    assert capsys.readouterr() == ("", "")
    decompose(x, "ntd", 2, progress=True, max_iter=17)
    shown = capsys.readouterr()
    assert "/17" in shown.err
    assert not shown.out
