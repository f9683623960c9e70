"""One row of the comparison: how much sooner ntdlab reaches the losses that the peers reach."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf, nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ntdlab

from . import inputs
from .environments import publishable, run_peer
from .peers import blas, common_start
from .rows import Peer, Row, held_out
from .scoring import independent_loss

ROUNDING = 1e-9
"""A loss within this share of the peer's has reached it."""
SMALL_MEGABYTES = 1.0
"""Up to this size a peer runs from each of its starts; above it, from the first."""
Record = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """The command line's choices. ``scratch`` is an ignored folder."""

    scratch: Path
    quick: bool = False
    tuning: bool = False
    reuse_peers: bool = False
    data: Path | None = None

    @property
    def seeds(self) -> list[int]:
        return [0] if self.quick else [0, 1, 2]

    def cases(self, row: Row) -> Iterator[tuple[str, Any, Any]]:
        """Yield the name, data and rank of each of the row's inputs that this run covers."""
        names = [name for name in row.ranks if self.data or name not in inputs.FILES]
        names = [name for name in names if not (self.tuning and held_out(name))]
        for name in names[: 1 if self.quick else None]:
            yield name, inputs.load(name, self.data or Path()), row.ranks[name]


def race(row: Row, plan: Plan) -> dict[str, pd.DataFrame]:
    """Return the row's ``races``, a line per input, peer, seed and budget, and its ``curves``."""
    races, curves = [], []
    for name, x, rank in plan.cases(row):
        size = inputs.megabytes(x)
        about = {"input": name, "shape": "x".join(map(str, x.shape)), "megabytes": round(size, 2)}
        about |= {"sparse": hasattr(x, "nnz"), "rank": str(rank), "held_out": held_out(name)}
        goals = []
        for peer in (peer for peer in row.peers if name not in peer.spared):
            for start in peer.starts[: None if size <= SMALL_MEGABYTES else 1]:
                budget = 8 if plan.quick else peer.budget
                task = {"rank": rank, "loss": row.loss, "budget": budget, "start": start}
                who = {"peer": peer.name, "package": peer.package, "start": start}
                try:
                    points = _peer_points(peer, name, x, task, plan)
                except (ChildProcessError, FileNotFoundError) as error:
                    races.append(about | who | {"failure": publishable(error)})
                    continue
                if _most_threads(points[0]["blas"]) < _most_threads(blas()):
                    raise RuntimeError(f"{peer.name} had fewer threads than ntdlab")
                label = {"input": name, "contestant": f"{peer.name}, {start}"}
                curves += [label | point for point in points if point["seed"] == 0]
                goals += [about | who | goal for goal in _goals(points, budget)]
        for seed in plan.seeds if goals else []:
            mine = [goal for goal in goals if goal["seed"] == seed]
            history = (_repeat_steps if row.same_steps else _chase)(row, x, rank, seed, mine)
            if seed == 0:
                kept = np.unique(np.geomspace(1, len(history), 40).round().astype(int)) - 1
                points = history.iloc[kept].to_dict("records")
                curves += [{"input": name, "contestant": "ntdlab"} | point for point in points]
        races += goals
    columns = ["input", "contestant", "iteration", "seconds", "loss"]
    return {"races": pd.DataFrame(races), "curves": pd.DataFrame(curves, columns=columns)}


def _most_threads(description: str) -> int:
    return max(map(int, re.findall(r"(\d+) threads", description)), default=1)


def _peer_points(peer: Peer, name: str, x: Any, task: Record, plan: Plan) -> list[Record]:
    key = "-".join(map(str, (name, peer.function, *task.values(), len(plan.seeds))))
    file = plan.scratch / "peers" / f"{key}.json"
    if not (plan.reuse_peers and file.exists()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(run_peer(peer, x, task, plan.seeds)))
    return json.loads(file.read_text())


def _goals(points: list[Record], budget: int) -> Iterator[Record]:
    names = {budget: "final", budget // 4: "quarter"}
    for point in points:
        if point["iteration"] in names:
            yield {
                "seed": point["seed"],
                "budget": names[point["iteration"]],
                **{f"peer_{key}": point[key] for key in ("iteration", "seconds", "loss", "blas")},
                **{"our_seconds": inf, "our_loss": nan, "past_default_stop": False},
            }


def _chase(row: Row, x: Any, rank: Any, seed: int, goals: list[Record]) -> pd.DataFrame:
    """Fill in when ntdlab reaches each goal, and return the history of the timed run.

    A first run finds the iterations, with each loss confirmed independently, and warms up. A second
    repeats it undisturbed for the times. Goals beyond the default stop are tried again without it.
    """
    call = partial(ntdlab.decompose, x, row.model, rank, loss=row.loss, seed=seed, progress=False)
    call = partial(call, prior=None)  # with gaps, the race is to the plain minimum, like the peers'
    call(max_iter=2)
    patience = 1 + 2 * max(goal["peer_seconds"] for goal in goals)
    for tol in (None, 0):
        searched = call(tol=tol, max_seconds=patience, callback=_confirmer(x, row.loss, goals))
        reached = [goal for goal in goals if "our_iteration" in goal]
        goals = [goal for goal in goals if "our_iteration" not in goal]
        history = searched.history
        if reached:
            # One iteration more, since a history's last row includes building the fit.
            last = max(goal["our_iteration"] for goal in reached)
            history = call(tol=tol, callback=lambda step, last=last: step.iteration > last).history
        for goal in reached:
            seconds = history["seconds"][goal["our_iteration"] - 1]
            goal |= {"our_seconds": seconds, "past_default_stop": tol == 0}
        if not goals or searched.status != "converged":
            break
    for goal in goals:
        goal["our_loss"] = independent_loss(x, searched.core, searched.factors, row.loss)
    return searched.history if goals else history


def _confirmer(x: Any, loss: str, goals: list[Record]) -> Callable[[Any], bool]:
    def confirm(step: Any) -> bool:
        waiting = [goal for goal in goals if "our_iteration" not in goal]
        if any(step.loss <= goal["peer_loss"] * (1 + ROUNDING) for goal in waiting):
            fit = step.fit()
            true = independent_loss(x, fit.core, fit.factors, loss)
            for goal in waiting:
                if true <= goal["peer_loss"] * (1 + ROUNDING):
                    goal |= {"our_iteration": step.iteration, "our_loss": true}
        return all("our_iteration" in goal for goal in goals)

    return confirm


def _repeat_steps(row: Row, x: Any, rank: Any, seed: int, goals: list[Record]) -> pd.DataFrame:
    """Fill in the time of a whole call that takes as many steps as the peer, from its start."""
    options = {"solver": "mu", "init": common_start(x.shape, rank, seed), "progress": False}
    call = partial(ntdlab.decompose, x, row.model, rank, tol=0, **options)
    call(max_iter=2)
    for goal in goals:
        fit = call(max_iter=goal["peer_iteration"])
        goal["our_loss"] = independent_loss(x, fit.core, fit.factors, row.loss)
        goal["our_iteration"] = fit.n_iter
        if goal["our_loss"] <= goal["peer_loss"] * (1 + 1e-6):
            goal["our_seconds"] = fit.rows[-1].seconds
    return fit.history
