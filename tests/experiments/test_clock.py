"""What is on a fit's clock, and the curves that are scored off it."""

from types import SimpleNamespace

import numpy as np
import pytest
from ntdlab.experiments.running import clock, monitor, outputs

import ntdlab

FIT = "dataset=toy model=ntd solver=mu initializer=random tol=0 pictures=false"


def test_time_spent_between_iterations_is_deducted(monkeypatch):
    now = SimpleNamespace(perf_counter=iter([0, 10, 0, 100]).__next__)
    fit = ntdlab.decompose(np.eye(3), "nmf", 2, solver="mu", init="random", tol=0, max_iter=3)
    rows = tuple(r._replace(seconds=s) for r, s in zip(fit.rows, (1, 12, 113), strict=True))
    monkeypatch.setattr(clock, "time", now)
    own = clock.Clock()
    for seconds, expected in (1, 1), (12, 2):
        with own.stopped():
            assert own.read(seconds) == expected
    retimed = own.retimed(clock.replace(fit, rows=rows))
    assert list(retimed.history.seconds) == [1, 2, 3]


def test_compiling_a_kernel_stops_the_clock():
    import numba

    own = clock.Clock()
    with own.stopping_for_numba():
        kernel = numba.njit(lambda: 1)
        assert kernel() == 1
        compiled = own.stopped_for
        kernel()
    assert own.stopped_for == compiled > 0


def test_sparseness_and_psnr_are_curves_with_their_own_times(lab, monkeypatch):
    monkeypatch.setattr(monitor, "SCORING_FLOOR", 1e9)
    lab(f"{FIT} max_iter=40")
    (run,) = lab.runs()
    for metric in "psnr", "sparseness_core":
        curve = sorted(lab.client.get_metric_history(run.run_id, metric), key=lambda p: p.step)
        assert {1, 2, 40} < {point.step for point in curve}
        assert curve[0].timestamp < curve[-1].timestamp
        assert curve[0].value < curve[-1].value == run.metrics[metric]


def test_scoring_stops_when_its_share_is_spent(lab, monkeypatch):
    monkeypatch.setattr(monitor, "SCORING_FLOOR", 0)
    monkeypatch.setattr(monitor, "SCORING_SHARE", 0)
    lab(f"{FIT} max_iter=40")
    curve = lab.client.get_metric_history(lab.runs()[0].run_id, "psnr")
    assert sorted(point.step for point in curve) == [1, 40]


@pytest.mark.parametrize("model", ["ntf", "ntd", "tt"])
def test_sparseness_does_not_depend_on_the_scale_of_columns(model, rng):
    fit = ntdlab.decompose(rng.random((5, 6, 7)), model, 3, max_iter=5, tol=0)
    blocks, scale = fit.blocks(), np.array([1e-3, 1, 50])
    blocks[0] = blocks[0] * scale
    partner = 1 if model == "tt" else "core"
    blocks[partner] = (blocks[partner].T / scale).T
    rescaled = clock.replace(fit, learned=blocks)
    np.testing.assert_allclose(rescaled.reconstruct(), fit.reconstruct())
    for key, block in outputs.unit_scaled(fit).items():
        np.testing.assert_allclose(outputs.unit_scaled(rescaled)[key], block)
