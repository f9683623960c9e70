"""The public call."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any

from .algebra.arrays import Key
from .checks.arguments import choice
from .driver.job import Job, Step
from .driver.objective import build_objective
from .driver.options import Options
from .fit import Fit
from .initializers import INITIALIZERS, given_blocks
from .models import Dictionary, Templates, build_model
from .models.scaling import Scaling
from .regularizers.constraints import Constraint
from .storage.observations import as_array, as_data, precision


def decompose(
    x: Any,
    model: str,
    rank: int | Sequence[int | None],
    *,
    theta: float | None = None,
    loss: str | float = "ls",
    solver: str = "auto",
    init: Any = "auto",
    mask: Any = None,
    absent: str = "zero",
    constraints: Mapping[Key, Constraint] | Constraint | None = None,
    l1: Mapping[Key, float] | float | None = None,
    l2: Mapping[Key, float] | float | None = None,
    frozen: Iterable[Key] | Key = (),
    scaling: Scaling | None = None,
    structure: Mapping[int, Dictionary | Templates] | None = None,
    core_rank: int | None = None,
    allow_negative: bool = False,
    momentum: bool | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    stop: str = "loss",
    max_seconds: float | None = None,
    restarts: int = 1,
    seed: int | None = 0,
    progress: bool | None = None,
    callback: Callable[[Step], bool | None] | None = None,
) -> Fit:
    """Fit a nonnegative model to ``x``, which is never changed.

    Args:
        x: An array, masked array, DataFrame or DataArray; a SciPy or ``sparse`` array; a memory
            map, HDF5 dataset or Zarr array; a Dask, torch or CuPy array. NaN means missing.
        model: ``"nmf"`` or ``"nsnmf"`` for a matrix; ``"ntf"``, ``"nsntf"`` (CP), ``"ntd"``,
            ``"nsntd"`` (Tucker) or ``"tt"`` for any order; ``"triple"`` for order 3.
        rank: An integer, or one per mode, where None leaves a mode of a Tucker model whole. For
            ``"tt"``, one per pair of neighbouring modes.
        theta: The smoothing of the ``ns`` models, in [0, 1]; 0.5 by default.
        loss: ``"ls"``, ``"kl"``, ``"is"`` (Itakura-Saito), or a beta from -1 to 4.
        solver: ``"auto"`` (the fastest that suits), ``"mu"`` (the paper's updates, exactly),
            ``"hals"``, ``"bcd"``, ``"als"`` or ``"pgd"``.
        init: ``"auto"``, ``"random"``, ``"kim_choi"``, ``"nndsvd"``, an earlier fit, a
            ``(core, factors)`` pair or a mapping by block. Blocks left as None are drawn at random.
        mask: True, or a positive weight, where a cell is observed.
        absent: Whether the cells that sparse data does not list are ``"zero"`` or ``"missing"``.
        constraints: A `Constraint` by block: a mode number, or ``"core"``.
        l1: Penalties ``l1 * sum(B)`` by block. Blocks with no penalty and no constraint then get
            unit norms, so that rescaling cannot dodge it.
        l2: Penalties ``l2 * ||B||^2 / 2``, likewise.
        frozen: Blocks of ``init`` to keep as given.
        scaling: Where the result keeps its scale; by default, where the solver leaves it.
        structure: A `Dictionary` or `Templates` by mode, which that mode's factor is made from.
        core_rank: The inner rank of the ``"triple"`` core; by default, that which halves its size.
        allow_negative: Fit even data whose negative cells hold over a quarter of its magnitude.
        momentum: Extrapolate between iterations; on by default for auto, hals and bcd.
        max_iter: The solver's limit: 2,000 by default, and 10,000 for mu, bcd and pgd.
        tol: The stopping threshold; 0 runs all ``max_iter`` iterations.
        stop: ``"loss"`` stops when the last third of the run gained under ``tol`` (1e-3) of the
            loss, or less in a short run; ``"nash"`` when the distance from a Nash point is under
            ``tol`` (1e-5).
        max_seconds: Stop after the iteration that passes this time, restarts included.
        restarts: How many starts to try, keeping the lowest loss.
        seed: Decides the random starts; None gives new ones on every call.
        progress: Show a progress bar; by default, on a terminal after two seconds.
        callback: Called with a `Step` after each iteration. Returning True interrupts the run.

    Raises:
        ValueError: For data or arguments that cannot be fitted, with the reason.
        KeyboardInterrupt: On Ctrl-C, with the best fit so far as its ``fit`` attribute.
    """
    began = perf_counter()
    options = Options(
        *(loss, solver, momentum, allow_negative, max_iter, tol, stop, max_seconds),
        *(restarts, seed, progress, callback),
    )
    absent = choice(absent, "absent", ("zero", "missing"))
    x, modes = as_array(x)
    if isinstance(init, Fit):
        init = init.blocks_for(modes)
    shaped = build_model(model, tuple(x.shape), rank, theta, core_rank, structure, precision(x))
    objective = build_objective(shaped, constraints, l1, l2, frozen, scaling)
    start = (
        choice(init, "init", INITIALIZERS) if isinstance(init, str) else given_blocks(init, shaped)
    )
    for key in objective.frozen:
        if (isinstance(start, str) or key not in start) and not (
            key == "core" and shaped.has_weights
        ):
            raise ValueError(f"block {key!r} is frozen, so init must give it")

    data = as_data(x, modes, mask, absent, rescale=bool(objective.scalable))
    fit = Job(data, shaped, objective, start, options, began).run()
    if fit.empty_slices:
        warnings.warn(fit.describe_empty_slices(), stacklevel=2)
    return fit
