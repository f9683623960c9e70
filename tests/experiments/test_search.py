import signal

import pandas as pd
import pytest
from ntdlab.experiments.running import sweep_report
from ntdlab.experiments.running.monitor import Monitor

SEARCH = (
    "-m hydra/sweeper=optuna hydra.launcher.n_jobs=1 dataset=toy model=nsntf solver=mu max_iter=20 "
    "pictures=false 'model.theta=interval(0,0.9)' 'model.rank=range(1,4)'"
)


def table_of(search):
    return pd.read_csv(search.folder / "table.csv")


def test_an_interrupted_search_carries_on_with_the_same_trials(lab, monkeypatch):
    monkeypatch.setattr(sweep_report.Report, "_draw", lambda report: None)
    command, step, seen = f"{SEARCH} hydra.sweeper.n_trials=4", Monitor.__call__, set()

    def interrupted_in_the_third_trial(monitor, state):
        seen.add(monitor.run.name)
        if len(seen) == 3 and state.iteration == 2:
            signal.raise_signal(signal.SIGINT)
        return step(monitor, state)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "__call__", interrupted_in_the_third_trial)
        lab(command, status=130)
    assert "2 jobs are already done" in lab(command)
    (search,) = lab.runs("sweeps")
    table = table_of(search)
    assert seen < {run.name for run in search.children()}
    assert table["model.theta"].between(0, 0.9).all() and table["model.theta"].nunique() == 4
    best = table.loc[table.relative_error.idxmin()]
    assert f"model.theta={best['model.theta']}" in (search.folder / "best.txt").read_text()


@pytest.mark.slow
def test_a_search_learns_grows_and_repeats(lab):
    worst = f"{SEARCH} seed=0,1 model.rank=3 maximize=true"  # The error grows with theta.
    lab(f"{worst} hydra.sweeper.n_trials=10")
    assert "20 jobs are already done" in lab(f"{worst} hydra.sweeper.n_trials=16")
    (search,) = lab.runs("sweeps")
    scores = table_of(search).relative_error
    assert scores[20:].median() > scores[:20].median()  # The first ten trials are drawn at random.
    assert (search.folder / "search.pdf").exists()
    lab(f"repeat={search.run_id} hydra.sweeper.n_trials=2")
    assert list(table_of(lab.runs("sweeps")[-1]).relative_error) == list(scores[:4])
