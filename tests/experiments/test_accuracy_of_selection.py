import numpy as np
import pytest
from ntdlab.experiments.accuracy import holdouts, planted_ranks, ranks
from ntdlab.experiments.accuracy.suite import Settings


def test_a_wrong_rank_is_scored_as_wrong():
    case = planted_ranks.recovery("CP", 0.05, 0)
    right, wrong = (ranks.trial("CP", case._replace(rank=case.rank + n)) for n in (0, 1))
    assert (right["found"], right["peer"], wrong["found"], wrong["listed"]) == (
        True,
        1,
        False,
        False,
    )


@pytest.mark.slow
@pytest.mark.parametrize("suite", [ranks, holdouts])
def test_the_quick_suites_give_figures_and_keep_their_trials(suite, tmp_path):
    results = list(suite.run(Settings(tmp_path, quick=True)))
    assert np.isfinite(results[0].value)
    assert len(list(tmp_path.glob("*.csv"))) == 1
