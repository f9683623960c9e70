"""The benchmarks' arithmetic. Nothing here is timed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sparse
from ntdlab.experiments.benchmarks import report
from ntdlab.experiments.benchmarks.__main__ import PAGE, SUITES
from ntdlab.experiments.benchmarks.peers import Task, Trace, tensorly_cp
from ntdlab.experiments.benchmarks.rows import ROWS, held_out
from ntdlab.experiments.benchmarks.scoring import independent_loss

import ntdlab

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize(
    ("model", "store"), [("ntd", np.array), ("ntf", np.array), ("ntf", sparse.COO)]
)
def test_the_independent_loss_agrees_with_the_solvers(rng, model, store, loss):
    x = store(rng.poisson(1, (6, 5, 4)).astype(float))
    fit = ntdlab.decompose(x, model, 2, loss=loss, max_iter=5)
    assert independent_loss(x, fit.core, fit.factors, loss) == pytest.approx(fit.loss)


def test_a_ratio_is_the_median_against_the_peer_hardest_to_beat():
    times = {"slow": [(90, 1), (80, 1), (70, 1)], "close": [(6, 1), (6, 2), (6, np.inf)]}
    races = pd.DataFrame(
        {"peer": peer, "peer_seconds": theirs, "our_seconds": ours}
        for peer, pairs in times.items()
        for theirs, ours in pairs
    ).assign(budget="final", input="x", start="", peer_loss=1, past_default_stop=False)
    final = report.ratios(races).loc["final"]
    assert (final.peer["x"], final.ratio["x"]) == ("close", 3)


@pytest.mark.parametrize(
    ("ratios", "seconds", "verdict"),
    [
        ((1, 200), 0.01, "met"),
        ((1, 200), 1, "under 2 on a"),
        ((4, 16), 1, "mean below target"),
        ((0, 200), 1, "never on a"),
    ],
)
def test_a_row_meets_its_target_only_on_every_count(ratios, seconds, verdict):
    final = pd.DataFrame({"ratio": ratios, "peer_seconds": seconds}, ["a", "b"])
    assert verdict in report.verdict(final, 10)


def test_watching_a_peer_sees_the_iterates_of_its_shorter_runs(rng):
    x, trace = rng.random((6, 5, 4)), Trace([3])
    tensorly_cp(x, Task(2, "ls", 6, "random", 0), trace)
    _, factors = tensorly_cp(x, Task(2, "ls", 3, "random", 0), Trace([]))
    np.testing.assert_array_equal(trace.points[3][1][1], factors[0])


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_each_row_has_four_inputs_of_which_two_are_held_out(row):
    assert len(row.ranks) >= 4
    assert sum(map(held_out, row.ranks)) >= 2


def test_the_page_follows_from_the_committed_tables():
    titles, text = {k: title for k, (title, _) in SUITES.items()}, (ROOT / PAGE).read_text("utf-8")
    parts = report.sections(ROOT / "results/benchmarks", ROOT / PAGE, titles)
    assert report.fill(text, parts) == text
