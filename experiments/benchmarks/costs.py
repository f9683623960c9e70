"""The solver's own costs: quality at the defaults, sweeps, memory, growth and threads."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import ntdlab

from . import inputs
from .environments import publishable, run_peer
from .measuring import Measurement, sweep_seconds, warm_seconds
from .race import Plan
from .rows import ROWS
from .scoring import independent_loss

LEAST: dict[str, Any] = {"prior": None, "rotation": None}
"""These two give up a little of the loss on purpose, for answers that `make accuracy` scores."""


def quality(plan: Plan, small: bool = True) -> Iterator[Measurement]:
    """Our loss over the peer's, with every other setting of both at its default."""
    for row in ROWS.values():
        for name, x, rank in [] if row.same_steps else plan.cases(row):
            size, (middling, largest) = inputs.megabytes(x), _quality_limits(x)
            if (size <= middling) != small or size > largest:
                continue
            fit = ntdlab.decompose(x, row.model, rank, loss=row.loss, progress=False, **LEAST)
            ours = independent_loss(x, fit.core, fit.factors, row.loss)
            task = {"rank": rank, "loss": row.loss, "budget": None, "start": ""}
            for peer in (peer for peer in row.peers if name not in peer.spared):
                title = f"{row.title}; {name}; {peer.package.partition('==')[0]}"
                try:
                    theirs = run_peer(peer, x, task, [0])[-1]["loss"]
                    yield Measurement(title, ours / theirs, "times its loss", at_most=1)
                except (ChildProcessError, FileNotFoundError) as error:
                    yield Measurement(title, note=publishable(error))


def _quality_limits(x: Any) -> tuple[float, float]:
    """Return, in megabytes, the largest input that counts as small and the largest that is run."""
    # By default the peers for sparse tensors make a thousand iterations or more.
    return (0.1, 1) if hasattr(x, "nnz") and x.ndim > 2 else (4, 50)


def sweep(plan: Plan) -> Iterator[Measurement]:
    """A least-squares sweep against its two bare matrix products, each in its quickest layout."""
    rank, rng = 20, np.random.default_rng(0)
    cube = rng.random((30 if plan.quick else 320,) * 3)
    size = len(cube)
    tall, wide = cube.reshape(-1, size), cube.reshape(size, -1)

    def product(matrix: np.ndarray) -> float:
        factor = rng.random((matrix.shape[1], rank))
        layouts = (lambda: matrix @ factor, lambda: factor.T @ matrix.T)
        return min(map(warm_seconds, layouts))

    for model, x, pair in (("ntf", cube, wide.T), ("ntd", cube, wide.T), ("nmf", tall, tall.T)):
        ratio = sweep_seconds(x, model, rank) / (product(tall) + product(pair))
        yield Measurement(f"{model}, {_sized(x)}, rank {rank}", ratio, "times", at_most=1.3)


def memory(plan: Plan) -> Iterator[Measurement]:
    """The peak that a fit allocates beyond the data, as a share of the data's size."""
    cube = np.random.default_rng(0).random((20 if plan.quick else 240,) * 3)
    for model, x in (("nmf", cube.reshape(-1, 10 * len(cube))), ("ntf", cube), ("ntd", cube)):
        mask = ~np.isnan(inputs.hidden(x, 0.3))
        kinds: dict[str, Any] = {"least squares": {}, "KL": {"loss": "kl"}, "mask": {"mask": mask}}
        for kind, options in kinds.items():
            call = partial(ntdlab.decompose, x, model, 10, max_iter=3, progress=False, **options)
            call()
            tracemalloc.start()
            call()
            share = tracemalloc.get_traced_memory()[1] / x.nbytes
            tracemalloc.stop()
            limit = 1.5 if options else 0.25
            yield Measurement(f"{model}, {kind}, {_sized(x)}", share, "times", at_most=limit)


def growth(plan: Plan) -> Iterator[Measurement]:
    """The time per sweep at ten times the cells or nonzeros."""
    for name, small, large, call in _workloads(plan):
        yield Measurement(name, call(large) / call(small), "times", at_most=12)


def threads(plan: Plan) -> Iterator[Measurement]:
    """How many times quicker a sweep is on two threads than on one."""
    for name, _, x, call in _workloads(plan):
        with threadpool_limits(1):
            one = call(x)
        with threadpool_limits(2):
            two = call(x)
        yield Measurement(name, one / two, "times", at_least=1)


def _workloads(plan: Plan) -> Iterator[tuple[str, Any, Any, Any]]:
    """Yield a name, an input, one ten times its size, and the function that times a sweep."""
    size, events = (10, 2_000) if plan.quick else (130, 2_000_000)
    cube = np.random.default_rng(0).random((10 * size, size, size))
    counts = inputs.planted_counts(events, size=1000)
    tenth = type(counts)(counts.coords[:, ::10], counts.data[::10], counts.shape)
    for small, large, models in ((cube[:size], cube, ("ntf", "ntd")), (tenth, counts, ("ntf",))):
        for model in models:
            for loss in ("ls", "kl"):
                call = partial(sweep_seconds, model=model, rank=10, sweeps=6, loss=loss)
                yield f"{model}, {loss}, {_sized(large)}", small, large, call


def _sized(x: Any) -> str:
    return f"{x.nnz:,} nonzeros" if hasattr(x, "nnz") else f"{inputs.megabytes(x):.0f} MB"
