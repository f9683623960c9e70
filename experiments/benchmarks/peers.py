"""Runs one peer in its own environment: ``python peers.py FOLDER``. It never imports ntdlab.

The folder holds request.json and data.npz, and gets answer.json and the model's blocks at chosen
iterations. Each peer's function takes (x, task, trace) and returns the final (core, factors).
"""

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_info

Blocks = tuple[Any, list[Any]]


@dataclass(frozen=True)
class Task:
    """One run. A ``budget`` of None leaves every setting at the peer's default."""

    rank: Any
    loss: str
    budget: int | None
    start: str
    seed: int

    def tuned(self, **settings: Any) -> dict[str, Any]:
        """Return ``settings``, or none for a run at the defaults."""
        return settings if self.budget else {}


@dataclass
class Trace:
    """Copies of the model after the iterations in ``marks``; the clock stops for the copying."""

    marks: list[int]
    points: dict[int, tuple[float, list[np.ndarray]]] = field(default_factory=dict)
    began: float = field(default_factory=perf_counter)

    def keep(self, iteration: int, blocks: Blocks) -> None:
        """Record the time and the blocks; a core of None stands for unit weights."""
        now, (core, factors) = perf_counter(), blocks
        core = np.ones(factors[0].shape[1]) if core is None else core
        self.points[iteration] = (now - self.began, [np.array(b) for b in (core, *factors)])
        self.began += perf_counter() - now

    @contextmanager
    def watching(self, function: Any, blocks: Callable[[dict[str, Any]], Blocks]) -> Iterator[None]:
        """Start the clock, and read ``blocks(locals)`` between turns of ``function``'s main loop.

        The peers offer no callback, so that loop's ``range`` is replaced by one that pauses.
        """
        source, first = inspect.getsourcelines(function)
        loops = (re.search("for (iteration|n_iter) in range", line) for line in source)
        loop = first + next(n for n, found in enumerate(loops) if found)

        def turns(frame: Any, steps: range) -> Iterator[int]:
            for done, step in enumerate(steps, 1):
                yield step
                if done in self.marks:
                    self.keep(done, blocks(frame.f_locals))

        def pausing_range(*limits: int) -> Any:
            frame = sys._getframe(1)
            return turns(frame, range(*limits)) if frame.f_lineno == loop else range(*limits)

        with patch.object(inspect.getmodule(function), "range", pausing_range, create=True):
            self.began = perf_counter()
            yield


def common_start(shape: tuple[int, ...], rank: Any, seed: int) -> Blocks:
    """Return the uniform Tucker blocks from which both sides take the same steps."""
    rng = np.random.default_rng(seed)
    return rng.random(rank), [rng.random(size) for size in zip(shape, rank, strict=True)]


def tensorly_tucker(x: Any, task: Task, trace: Trace, name: str = "_hals") -> Blocks:
    solve = getattr(import_module("tensorly.decomposition"), "non_negative_tucker" + name)
    start = common_start(x.shape, task.rank, task.seed) if task.start == "common" else task.start
    settings = task.tuned(n_iter_max=task.budget, tol=0, init=start)
    with trace.watching(solve, lambda now: (now["nn_core"], now["nn_factors"])):
        return solve(x, task.rank, random_state=task.seed, **settings)


def tensorly_tucker_mu(x: Any, task: Task, trace: Trace) -> Blocks:
    return tensorly_tucker(x, task, trace, name="")


def tensorly_cp(x: Any, task: Task, trace: Trace) -> Blocks:
    from tensorly.decomposition import non_negative_parafac, non_negative_parafac_hals

    solve, settings = non_negative_parafac_hals, {}
    if (missing := np.isnan(x)).any():  # Only the multiplicative solver takes a mask.
        solve, settings, x = non_negative_parafac, {"mask": 1.0 - missing}, np.nan_to_num(x)
    settings |= task.tuned(n_iter_max=task.budget, tol=0, init=task.start)
    with trace.watching(solve, lambda now: (now["weights"], now["factors"])):
        return solve(x, task.rank, random_state=task.seed, **settings)


def nn_fac(x: Any, task: Task, trace: Trace) -> Blocks:
    from nn_fac.ntd import compute_ntd, ntd

    rule = {"update_rule": "mu", "beta": 1} if task.loss == "kl" else {}
    settings = task.tuned(n_iter_max=task.budget, tol=0, init=task.start)
    with trace.watching(compute_ntd, lambda now: (now["core"], now["factors"])):
        return ntd(x, list(task.rank), deterministic=True, seed=task.seed, **rule, **settings)


def tensortools(x: Any, task: Task, trace: Trace) -> Blocks:
    from tensortools.optimize import FitResult, ncp_hals

    def update(result: Any, objective: float, original: Any = FitResult.update) -> None:
        original(result, objective)
        if result.iterations in trace.marks:
            trace.keep(result.iterations, (None, result.factors.factors))

    mask = ~missing if (missing := np.isnan(x)).any() else None
    # It makes one iteration more than max_iter.
    settings = task.tuned(max_iter=(task.budget or 0) - 1, tol=-np.inf, init=task.start)
    with patch.object(FitResult, "update", update):
        trace.began = perf_counter()
        result = ncp_hals(x, task.rank, mask, task.seed, verbose=False, **settings)
        return None, result.factors.factors


def scikit_learn(x: Any, task: Task, trace: Trace) -> Blocks:
    from scipy.sparse import csr_array
    from sklearn.decomposition import _nmf

    if isinstance(x, dict):
        x = csr_array((x["values"], tuple(x["coords"].astype(np.int32))), tuple(x["shape"]))
    kl = task.loss == "kl"
    rule = {"solver": "mu", "beta_loss": "kullback-leibler"} if kl else {}
    settings = task.tuned(max_iter=task.budget, tol=0, init=task.start)
    model = _nmf.NMF(task.rank, random_state=task.seed, **rule, **settings)
    loop = _nmf._fit_multiplicative_update if kl else _nmf._fit_coordinate_descent
    with trace.watching(loop, lambda now: (None, [now["W"], now["H"].T if kl else now["Ht"]])):
        return None, [model.fit_transform(x), model.components_.T]


def pyttb(x: Any, task: Task, trace: Trace) -> Blocks:
    from pyttb import cp_apr, sptensor

    tensor = sptensor(x["coords"].T, x["values"][:, None], tuple(x["shape"].tolist()))
    np.random.seed(task.seed)  # noqa: NPY002 (pyttb draws from the global generator.)
    settings = task.tuned(algorithm="pdnr", maxiters=task.budget, stoptol=0)
    loop = import_module("pyttb.cp_apr").tt_cp_apr_pdnr
    with trace.watching(loop, lambda now: (now["M"].weights, now["M"].factor_matrices)):
        model = cp_apr(tensor, task.rank, printitn=0, **settings)[0]
        return model.weights, model.factor_matrices


def pygenten(x: Any, task: Task, trace: Trace) -> Blocks:
    from pygenten import Sptensor, gcp_sgd

    tensor = Sptensor(tuple(x["shape"].tolist()), x["coords"].T.copy(), x["values"])

    def solve(epochs: int | None) -> Blocks:
        trace.began = perf_counter()
        seeds = {"seed": task.seed + 1, "gcp_seed": task.seed + 1}
        # Left alone, it draws more samples per step the fewer epochs it is given.
        samples = {"num_samples_nonzeros_grad": 1000, "num_samples_zeros_grad": 1000}
        settings = task.tuned(maxiters=epochs, **samples)
        model = gcp_sgd(tensor, rank=task.rank, type="poisson", printitn=0, **seeds, **settings)[0]
        return np.array(model.weights), [np.array(f) for f in model.factor_matrices]

    if task.budget and (quarter := task.budget // 4):  # Compiled, so it takes a second run.
        trace.keep(quarter, solve(quarter))
    return solve(task.budget)


def blas() -> str:
    """Return the version, kernel and thread count of each BLAS that this process has loaded."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    text = "{0[internal_api]} {0[version]}, {1} kernel, {0[num_threads]} threads"
    return "; ".join(sorted({text.format(p, p.get("architecture", "default")) for p in pools}))


def main(folder: Path) -> None:
    """Warm up, then run the request once per seed."""
    request = json.loads((folder / "request.json").read_text())
    data = dict(np.load(folder / "data.npz"))
    x, solve, points = data.get("dense", data), globals()[request["function"]], []
    tasks = [Task(**request["task"], seed=seed) for seed in request["seeds"]]
    solve(x, replace(tasks[0], budget=1, start=request["cheap_start"]), Trace([]))
    for task in tasks:
        budget = task.budget or 0
        trace = Trace([1, *(budget * part // 32 for part in (1, 2, 4, 8, 16))] if budget else [])
        trace.keep(budget, solve(x, task, trace))
        # A run that stops by itself within a quarter of its budget has its final model then.
        trace.points.setdefault(budget // 4, trace.points[budget])
        for iteration, (seconds, blocks) in sorted(trace.points.items()):
            np.savez(folder / f"{task.seed}-{iteration}.npz", *blocks)
            points.append({"seed": task.seed, "iteration": iteration, "seconds": seconds})
    (folder / "answer.json").write_text(json.dumps({"points": points, "blas": blas()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
