"""The one place where a fit's stages are chosen. It looks at the problem, never at the machine."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..algebra.arrays import Blocks
from ..initializers import NAMED, Start, compression, embedding, surrogates
from ..initializers.overfactor import MOST_MERGED, overfactor, with_surplus
from ..initializers.skeleton import skeleton
from ..losses import LEAST_SQUARES, Loss
from ..models import Model, recast
from ..models.parts import Identity
from ..models.tucker import Tucker
from ..problem import Problem
from ..problem.contractions.compressed import LEAST_WORK, compressed_sizes
from ..problem.curvature import slice_curvatures
from ..result.record import SOLVE
from ..solvers import Auto, Solver
from ..solvers.loop import Loop
from ..storage.dense import Dense
from ..storage.observations import Observations, Storage
from . import common_part, repair, rotation
from .stages import Attempt, Stage, as_start, call_start, solve, solve_with_prior, take_given

# These were tuned on the faces, Indian Pines, the flights and the tuning half of `make accuracy`.
SAMPLE_PER_RANK, SAMPLE_SHARE = 50, 1 / 16
"""A sample has at least this many slices per column of its factor, and this share of them all."""
LEAST_SAVING = 4
"""Sampling, and compressing after it, must each make a sweep this many times cheaper."""
UNEVEN = 1e3
"""A mode is equilibrated when the loss weighs some slices this many times more than others."""
SKELETON_FILL = 0.25
"""With a smaller share of the cells observed, the subspaces show the gaps and not the data."""
WARM_UP = {"least squares": 15, "sample": 30, "relax": 50, "embed": 30}
"""How many sweeps each kind of surrogate gets, at most."""
CHEAP_SWEEP = 2e7
"""A problem whose passes take fewer multiplications, about a millisecond, may be started afresh."""


def data_stages(data: Observations, model: Model, loss: Loss, solver: Solver) -> list[str]:
    """Name the changes to how the data is held, which come before all else."""
    if not isinstance(solver, Auto):
        return []
    wanted = {
        "double precision": data.has_dominant_cells,
        "list nonzeros": loss.is_poisson and model.is_cp and data.is_mostly_zeros,
    }
    return [name for name, applies in wanted.items() if applies and name not in solver.without]


class Wants(NamedTuple):
    """What the call asks of the default solver, beyond a low loss.

    Attributes:
        keeps_components: Whether they have names, so that none may be merged or replaced.
    """

    prior: bool
    rotation: str | list[int] | None
    keeps_components: bool


def choose_stages(
    problem: Problem, loop: Loop, init: str | Start | Blocks, wants: Wants
) -> list[Stage]:
    """Return the stages of one start. Any solver but the default gets nothing but its start."""
    solver = loop.solver
    if isinstance(init, dict):
        stages = [Stage("given", partial(take_given, init))]
    elif init == "auto" and isinstance(solver, Auto):
        stages = _default_start(problem, solver, _suits_least_squares(problem))
    else:
        start = NAMED[init] if isinstance(init, str) else init
        stages = [Stage(start_name(init), partial(call_start, start))]
    if not isinstance(solver, Auto):
        return [*stages, Stage(SOLVE, solve, SOLVE, repr(solver).strip("'"))]

    minimising = _minimising(problem, loop, solver, may_restart=init == "auto")
    stages += minimising[: 1 if wants.keeps_components else None]
    if wants.prior:
        stages = [
            Stage("plain fit" if s.name == SOLVE else s.name, partial(as_start, s), note=s.note)
            for s in stages
        ]
        stages.append(Stage(SOLVE, solve_with_prior, SOLVE, "variational Bayes", learns_prior=True))
    if loop.tol and loop.max_iter and (bonds := rotation.rotatable(problem, wants.rotation)):
        if (
            common_part.may_hide_one(problem)
            and not (wants.prior or wants.keeps_components)
            and "common part" not in solver.without
        ):
            stages.append(Stage("common part", common_part.common_part, "rotation"))
        stages.append(Stage("rotation", partial(rotation.rotate, bonds), "rotation"))
    return stages


def start_name(init: str | Start | Blocks) -> str:
    """Return what the plan and the settings call a start."""
    if isinstance(init, str | dict):
        return init if isinstance(init, str) else "given"
    return getattr(init, "__name__", None) or repr(init)


def _minimising(problem: Problem, loop: Loop, solver: Auto, may_restart: bool) -> list[Stage]:
    """Return the solver's own stage, and those that look for a lower minimum after it."""
    stages = [Stage(SOLVE, solve, SOLVE, ", ".join(solver.methods(problem, loop.momentum)))]
    if not (loop.tol and loop.max_iter and repair.wider_model(problem)):
        return stages
    if "repair" not in solver.without:
        stages.append(Stage("repair", repair.repair, "repair"))
    if may_restart and problem.pass_work < CHEAP_SWEEP and "restart" not in solver.without:
        same = stages.copy()

        def plan(number: int) -> list[Stage]:
            # What misled the first start may be least squares, or the lack of it; so take turns.
            by_squares = _suits_least_squares(problem) == bool(number % 2)
            return _default_start(problem, solver, by_squares) + same

        stages.append(Stage("restart", partial(repair.restart, plan), "restart"))
    return stages


def _suits_least_squares(problem: Problem) -> bool:
    """Below KL's degree the data's troughs rule the loss, and least squares ignores them."""
    degree = problem.loss.degree
    return degree is None or degree >= 1 or not _can_overfactor(problem.model)


class _Route:
    """The stages of a start as they are chosen, less those that the solver does without."""

    def __init__(self, solver: Auto) -> None:
        self.without = solver.without
        self.stages: list[Stage] = []

    def add(self, name: str, applies: object, run: Callable[..., Any], note: str = "") -> bool:
        """Append the stage if it applies and is allowed, and return whether it was."""
        if chosen := bool(applies) and name not in self.without:
            self.stages.append(Stage(name, run, note=note))
        return chosen

    def has(self, name: str) -> bool:
        """Return whether a stage of this name was chosen."""
        return any(stage.name == name for stage in self.stages)


def _default_start(problem: Problem, solver: Auto, by_squares: bool) -> list[Stage]:
    """Go down to the simplest surrogate that applies, start there, and come back."""
    route = _Route(solver)
    surrogate = _simplify(route, problem, by_squares)
    sizes = _start_on(route, surrogate, problem.storage)
    route.stages[-1] = replace(route.stages[-1], run=partial(_then_finish, route.stages[-1]))

    if problem.is_frobenius and "compressed sweeps" not in solver.without:
        compressed, sampled = route.has("compress"), route.has("sample")
        if not compressed or sampled or surrogate.model.network != problem.model.network:
            sizes = compressed_sizes(problem.storage, problem.model)
            pays = sizes and (not sampled or compression.saving(problem, sizes) >= LEAST_SAVING)
            run = partial(compression.compress, sizes)
            compressed = route.add("compress", pays, run, f"modes to {sizes}")
        route.add("compressed sweeps", compressed, partial(compression.compressed_sweeps, sizes))
    return route.stages


def _simplify(route: _Route, problem: Problem, by_squares: bool) -> Problem:
    """Add the stages that simplify the constraints, loss and model, and return what is left."""
    surrogate = problem
    if route.add("relax", not _is_unconstrained(problem), surrogates.relax):
        surrogate = surrogates.relaxed(problem)
    by_squares &= "least squares" not in route.without
    if by_squares and not (problem.is_sparse or problem.loss.is_squared_error):
        scales = _equilibrating_scales(surrogate)
        equilibrate = partial(surrogates.equilibrate, scales)
        route.add("equilibrate", scales, equilibrate, f"modes {list(scales)}")
        route.add("least squares", True, surrogates.least_squares)
        surrogate = surrogate.changed(loss=LEAST_SQUARES)
    simpler = _is_unconstrained(surrogate) and embedding.simpler_model(surrogate.model)
    if route.add("embed", simpler, embedding.embed):
        surrogate = surrogate.changed(model=simpler)
    return surrogate


def _start_on(route: _Route, surrogate: Problem, storage: Storage) -> dict[int, int]:
    """Add the stages that shrink the data and find first blocks; return the compressed sizes."""
    is_free, model = _is_unconstrained(surrogate), surrogate.model
    mode, count = _sample(surrogate)
    if route.add("sample", is_free and count, partial(surrogates.sample, mode, count)):
        model = recast(model, (*model.shape[:mode], count, *model.shape[mode + 1 :]))

    merges = is_free and _can_overfactor(model) and "overfactor" not in route.without
    widest = recast(with_surplus(surrogate), model.shape) if merges else model
    sizes = compressed_sizes(storage, widest) if surrogate.is_frobenius else {}
    route.add("compress", sizes, partial(compression.compress, sizes), f"modes to {sizes}")
    if not route.add("overfactor", merges, overfactor) and not route.add(
        "skeleton", is_free and _has_skeleton(surrogate), skeleton
    ):
        route.add("random", True, surrogates.draw)
    sweeps = max((WARM_UP.get(stage.name, 0) for stage in route.stages), default=0)
    route.add("warm-up", sweeps, partial(surrogates.warm_up, sweeps))
    return sizes


def _then_finish(stage: Stage, attempt: Attempt) -> Iterator:
    yield from stage.run(attempt)
    attempt.finish()


def _is_unconstrained(problem: Problem) -> bool:
    return all(terms.is_default for terms in problem.free.values()) and not problem.model.redundant


def _equilibrating_scales(problem: Problem) -> dict[int, np.ndarray]:
    """Return the root of the loss's curvature in each slice, for the modes where it is uneven."""
    return {
        mode: np.sqrt(curvatures)
        for mode, curvatures in enumerate(slice_curvatures(problem))
        if curvatures.max() > UNEVEN * curvatures.min() and problem.model.slice_axis(mode)
    }


def _sample(problem: Problem) -> tuple[int, int]:
    """Return the longest mode and how many of its slices to keep; none, if it would not pay."""
    storage, model = problem.storage, problem.model
    mode = int(np.argmax(model.shape))
    on_host = isinstance(storage, Dense) and storage.tile.xp is np
    if not (on_host and problem.loss.is_squared_error and model.has_rows(mode)):
        return mode, 0
    size = model.shape[mode]
    count = max(SAMPLE_PER_RANK * prod(model.shapes[mode]) // size, round(SAMPLE_SHARE * size))
    return mode, count * (problem.pass_work >= LEAST_WORK and size >= LEAST_SAVING * count)


def _can_overfactor(model: Model) -> bool:
    return model.is_cp and model.is_direct and 1 < model.shapes[0][1] <= MOST_MERGED


def _has_skeleton(problem: Problem) -> bool:
    model = problem.model
    bare = all(type(part) is Identity for part in model.bare.values())
    return isinstance(model.network, Tucker) and bare and problem.fill >= SKELETON_FILL
