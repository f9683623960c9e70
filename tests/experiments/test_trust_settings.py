import numpy as np
import pandas as pd
import pytest

import ntdlab
from ntdlab import selection


def test_each_check_has_a_setting_a_table_and_a_picture(lab, tmp_path):
    x = ntdlab.datasets.toy().data
    new = ntdlab.datasets.toy(seed=1).data[:, :, :3]
    new[:, :, 1] += 3 * np.eye(10)[::-1]
    np.save(tmp_path / "new.npy", new)
    checks = "trust.leverage=true trust.split_half=true trust.bootstrap=3 trust.consensus=2"
    hide = "holdout=0.1 hide.pattern=fibre hide.mode=0"
    lab(f"dataset=toy model=ntf {hide} {checks} trust.mode=2 trust.new_samples={tmp_path}/new.npy")
    run = lab.runs()[-1]
    names = ("leverage", "split_half", "bootstrap", "consensus", "new_samples")
    assert {f"{n}.{kind}" for n in names for kind in ("csv", "png")} <= {
        f.name for f in run.files()
    }
    held = selection.holdout(x, pattern="fibre", mode=0)
    assert run.metrics["baseline_error"] == held.baseline_error
    assert run.tags["holdout"] == held.report(run.fit)
    assert run.metrics["split_half"] == pytest.approx(ntdlab.split_half(x, "ntf", 3, 2).score)
    assert run.tags["new_outliers"] == "1"


@pytest.mark.parametrize(
    "model", ["ntf", "nsntd model.rank=[2,null,3]", "ntd model.rank=2 scaling={norm:l1,carrier:0}"]
)
def test_the_tables_rebuild_the_model(lab, model):
    lab(f"dataset=toy model={model} max_iter=5 pictures=false")
    run = lab.runs()[-1]
    tables = {file.stem: pd.read_csv(file) for file in run.folder.glob("*.csv")}
    factors = [tables.get(f"factor_{n}") for n in range(3)]
    factors = [np.eye(10) if table is None else table.to_numpy()[:, 1:] for table in factors]
    if "weights" in tables:
        rebuilt = np.einsum("r,ir,jr,kr->ijk", tables["weights"].weight, *factors)
    else:
        theta = tables["smoothing"].theta[0] if "smoothing" in tables else 0
        for n in (0, 2):
            factors[n] = (1 - theta) * factors[n] + theta * factors[n].mean(1, keepdims=True)
        core = tables["core"].value.to_numpy().reshape([factor.shape[1] for factor in factors])
        rebuilt = np.einsum("abc,ia,jb,kc->ijk", core, *factors)
    np.testing.assert_allclose(rebuilt, run.fit.reconstruct())
