"""What users wait for: small jobs, a new process, tracking, the other calls and the readers."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import zarr
from PIL import Image

import ntdlab

from . import inputs
from .environments import run
from .measuring import Measurement, seconds, warm_seconds
from .race import Plan


def small(plan: Plan) -> Iterator[Measurement]:
    """The toy tensor, warm and in a new process."""
    x = inputs.load("toy")
    for model in ("ntf", "ntd"):
        time = 1e3 * warm_seconds(partial(ntdlab.decompose, x, model, 3), repeats=25)
        yield Measurement(f"{model}, warm", time, "ms", at_most=10)
    script = "import ntdlab; ntdlab.decompose(ntdlab.datasets.toy().data, 'ntd', 3)"
    with TemporaryDirectory() as cache:
        call = partial(
            run, sys.executable, "-c", script, env=os.environ | {"NUMBA_CACHE_DIR": cache}
        )
        yield Measurement("import and fit, the very first time", seconds(call), "s", at_most=10)
        yield Measurement("import and fit, in a new process", warm_seconds(call), "s", at_most=1.5)


def tracking(plan: Plan) -> Iterator[Measurement]:
    """The `ntdlab` command against a script that makes the same iterations, as whole processes."""
    length = 1 if plan.quick else 30
    script = (
        "import ntdlab; x = ntdlab.read('x.npy'); "
        f"print(ntdlab.decompose(x, 'ntd', 24, tol=0, max_iter=10**9, max_seconds={length}).n_iter)"
    )
    command = "from ntdlab.experiments.cli import main; raise SystemExit(main())"
    settings = ("dataset=file", "dataset.path=x.npy", "model=ntd", "model.rank=24", "tol=0")
    local = {key: value for key, value in os.environ.items() if not key.startswith("MLFLOW_")}
    with TemporaryDirectory() as folder:
        np.save(Path(folder) / "x.npy", inputs.load("faces"))
        python, printed = partial(run, sys.executable, "-c", cwd=folder, env=local), []
        tracked = partial(python, command, *settings, "pictures=false")
        tracked("max_iter=2")  # Creates the store.
        bare = seconds(lambda: printed.append(python(script)))
        added = seconds(partial(tracked, f"max_iter={int(printed[0])}")) / bare - 1
    yield Measurement(f"added to a {length}-second run", 100 * added, "%", at_most=5)


def calls(plan: Plan) -> Iterator[Measurement]:
    """One whole call on the faces, at the defaults."""
    toy = inputs.load("toy")
    x, core, rank = (toy, 3, 3) if plan.quick else (inputs.load("faces"), (24, 24, 30), 30)
    warm_up = _calls(toy, 3, 3)
    for name, call in _calls(x, core, rank).items():
        warm_up[name]()
        yield Measurement(name, seconds(call), "s")


def _calls(x: np.ndarray, core: Any, rank: int) -> dict[str, Callable[[], Any]]:
    fit, flat = partial(ntdlab.decompose, progress=False), x.reshape(-1, x.shape[-1])
    tucker, cp = partial(fit, x, "ntd", core), partial(fit, x, "ntf", rank)
    fitted = tucker(max_iter=20)
    return {
        "nmf": partial(fit, flat, "nmf", rank),
        "nsnmf": partial(fit, flat, "nsnmf", rank),
        "ntf": cp,
        "nsntf": partial(fit, x, "nsntf", rank),
        "ntd": tucker,
        "nsntd": partial(fit, x, "nsntd", core),
        "ntf, a Simplex factor": partial(cp, constraints={2: ntdlab.Simplex(axis=1)}),
        "ntf, a Box factor": partial(cp, constraints={0: ntdlab.Box(0, 1)}),
        "ntf, a UnitNorm factor": partial(cp, constraints={0: ntdlab.UnitNorm()}),
        "ntd, l1 on the core": partial(tucker, l1={"core": 0.1}),
        "ntd, the kim_choi start": partial(tucker, init="kim_choi", max_iter=1),
        "ntd, the nndsvd start": partial(tucker, init="nndsvd", max_iter=1),
        "transform": partial(fitted.transform, x, mode=2),
        **{
            f"select_rank, ntf 1 to 6, {method}": lambda method=method: ntdlab.select_rank(  # type: ignore[misc]
                x, "ntf", ranks=range(1, 7), method=method
            )
            for method in ("curvature", "holdout")
        },
    }


def readers(plan: Plan) -> Iterator[Measurement]:
    """`ntdlab.read` on a matrix of a million cells, or a tenth of that for .xlsx."""
    x = np.random.default_rng(0).random((40, 25) if plan.quick else (10_000, 100))
    table = pd.DataFrame(x).add_prefix("c").add_prefix("r", axis=0)
    long = table.rename_axis(index="row", columns="column").stack().rename("value").reset_index()
    cells = np.column_stack([*(np.indices(x.shape).reshape(2, -1) + 1), x.ravel()])

    def hdf5(path: Path) -> None:
        with h5py.File(path, "w") as file:
            file["x"] = x

    def images(folder: Path) -> None:
        folder.mkdir()
        for n, image in enumerate(np.split((255 * x).astype(np.uint8), len(x) // x.shape[1] or 1)):
            Image.fromarray(image).save(folder / f"{n}.png")

    writers: dict[str, Callable[[Path], Any]] = {
        "x.npy": lambda path: np.save(path, x),
        "x.npz": lambda path: np.savez(path, x=x),
        "x.mat": lambda path: scipy.io.savemat(path, {"x": x}),
        "x.h5": hdf5,
        "x.zarr": lambda path: zarr.create_array(path, data=x),
        "x.mtx": lambda path: scipy.io.mmwrite(path, scipy.sparse.coo_array(x)),
        "x.tns": lambda path: np.savetxt(path, cells, "%d %d %.8g"),
        "x.csv": table.to_csv,
        "long.csv": partial(long.to_csv, index=False),
        "x.xlsx": table[: len(x) // 10].to_excel,
        "x.parquet": table.to_parquet,
        "images": images,
    }
    with TemporaryDirectory() as folder:
        for name, write in writers.items():
            write(path := Path(folder) / name)
            options = {"index": ["row", "column"], "value": "value"} if "long" in name else {}
            yield Measurement(name, warm_seconds(partial(ntdlab.read, path, **options), 1), "s")
