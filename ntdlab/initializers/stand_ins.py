"""Simpler least-squares problems on the same data, which initialisers solve first."""

from ..models import Model, assemble_model
from ..problem import Problem, Terms
from ..storage.observations import Storage


def relaxed(
    problem: Problem, model: Model | None = None, storage: Storage | None = None
) -> Problem:
    """Return the least-squares problem of ``model`` with every block free and unconstrained."""
    model = model or problem.model
    free = {key: Terms() for key in model.shapes if not (key == "core" and model.has_weights)}
    stand_in = Problem(storage or problem.storage, problem.summary, model, 2.0, free)
    stand_in.require_memory("This initialiser", "init='auto' needs less.")
    return stand_in


def unfolded(problem: Problem, mode: int, rank: int) -> tuple[Problem, int]:
    """Return the NMF of the data's unfolding along ``mode``, and the key of its left factor.

    That is a Tucker model with every other mode left whole, so dense data is never unfolded.
    """
    storage, mode = problem.storage.along(mode)
    ranks = tuple(rank if n == mode else None for n in range(len(storage.shape)))
    model = assemble_model("ntd", storage.shape, ranks, dtype=storage.dtype)
    return relaxed(problem, model, storage), mode
