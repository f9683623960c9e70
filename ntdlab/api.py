"""The public call."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any

from .algebra.arrays import Key
from .checks.arguments import as_mode, choice
from .driver.job import Job, Step
from .driver.mode_names import numbered, numbered_keys
from .driver.notices import warn_about
from .driver.objective import asked_terms, build_objective
from .driver.options import Options
from .fit import Fit
from .initializers import NAMED, given_blocks
from .initializers.labelled import check_frozen_labels, matched_start, matched_structure
from .losses import Loss
from .models import Dictionary, ModelFamily, Templates, build_model
from .models.scaling import Scaling
from .regularizers import Constraint, Penalty
from .solvers import Solver
from .storage.labels import Labelled, Mode, is_from, layer_of
from .storage.observations import as_array, as_data, precision


def decompose(
    x: Any,
    model: str | ModelFamily,
    rank: int | Sequence[int | None],
    *,
    theta: float | None = None,
    loss: str | float | Loss = "ls",
    solver: str | Solver = "auto",
    init: Any = "auto",
    mask: Any = None,
    absent: str = "zero",
    layer: str | None = None,
    constraints: Mapping[Key, Constraint] | Constraint | None = None,
    penalties: Mapping[Key, Penalty | Sequence[Penalty]] | Penalty | None = None,
    l1: Mapping[Key, float] | float | None = None,
    l2: Mapping[Key, float] | float | None = None,
    frozen: Iterable[Key] | Key = (),
    scaling: Scaling | None = None,
    structure: Mapping[Any, Dictionary | Templates] | None = None,
    core_rank: int | None = None,
    rotation: str | int | Sequence[int | str] | None = "auto",
    prior: str | None = "auto",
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
        x: An array, masked array, DataFrame, DataArray or AnnData; a SciPy or ``sparse`` array; a
            memory map, HDF5 dataset or Zarr array; a Dask, torch or CuPy array. NaN is missing.
        model: ``"nmf"`` or ``"nsnmf"`` for a matrix; ``"ntf"``, ``"nsntf"`` (CP), ``"ntd"``,
            ``"nsntd"`` (Tucker) or ``"tt"`` for any order; ``"triple"`` for order 3; or a
            `ModelFamily`.
        rank: An integer, or one per mode, where None leaves a mode of a Tucker model whole. For
            ``"tt"``, one per pair of neighbouring modes.
        theta: The smoothing of the ``ns`` models, in [0, 1]; 0.5 by default.
        loss: ``"ls"``, ``"kl"``, ``"is"`` (Itakura-Saito), a beta from -1 to 4, or a `Loss`.
        solver: ``"auto"``, a plan of stages; a textbook method, ``"mu"``, ``"hals"``, ``"bcd"``,
            ``"als"`` or ``"pgd"``; or a `Solver`.
        init: ``"auto"``, ``"random"``, ``"kim_choi"``, ``"nndsvd"``, or a function
            ``(problem, rng) -> blocks``; an earlier fit, a ``(core, factors)`` pair or a mapping by
            block, where blocks left as None are drawn at random.
        mask: True, or a positive weight, where a cell is observed.
        absent: Whether the cells that sparse data does not list are ``"zero"`` or ``"missing"``.
        layer: Which of an AnnData's layers to fit in place of ``X``, or ``"raw"``.
        constraints: A `Constraint` by block: a mode's number or name, or ``"core"``.
        penalties: A `Penalty`, or several, by block. The other blocks then get unit norms, so that
            rescaling cannot dodge it; ``fit.added`` lists them.
        l1: Shorthand for the penalty ``l1 * sum(B)``, by block.
        l2: Shorthand for the penalty ``l2 * ||B||^2 / 2``, by block.
        frozen: Blocks of ``init`` to keep as given.
        scaling: Where the result keeps its scale; by default, where the solver leaves it.
        structure: A `Dictionary` or `Templates` by mode, which that mode's factor is made from.
        core_rank: The inner rank of the ``"triple"`` core; by default, that which halves its size.
        rotation: Where several fits have the same loss, the default solver takes the sparsest.
            Name the modes whose factors are the sparse ones, or give None to leave it as found.
        prior: With missing cells, the default solver learns a prior on the blocks, which keeps the
            gaps sane and fades with the noise. None gives the plain minimum of the loss.
        allow_negative: Fit even data whose negative cells hold over a quarter of its magnitude.
        momentum: Extrapolate between iterations; on by default for auto and bcd.
        max_iter: The solver's limit: 2,000 by default, and 10,000 for the slower methods.
        tol: The stopping threshold; 0 runs all ``max_iter`` iterations.
        stop: ``"loss"`` stops when the last third of the run gained under ``tol`` (1e-3) of the
            loss, and no slice could shed ten times that share of its own; ``"nash"`` when the
            distance from a Nash point is under ``tol`` (1e-5).
        max_seconds: Stop after the iteration that passes this time, restarts included.
        restarts: How many starts to try, keeping the lowest loss.
        seed: Decides the random starts; None gives new ones on every call.
        progress: Show a progress bar; by default, on a terminal after two seconds.
        callback: Called with a `Step` after each iteration. Returning True interrupts the run.

    Warns:
        ConvergenceWarning: If the fit stalls, runs out of iterations, or is empty.

    Raises:
        ValueError: For data or arguments that cannot be fitted, with the reason.
        KeyboardInterrupt: On Ctrl-C, with the best fit so far as its ``fit`` attribute.
    """
    began = perf_counter()
    absent = choice(absent, "absent", ("zero", "missing"))
    if layer is not None and not (isinstance(x, Labelled) or is_from(x, "anndata", "AnnData")):
        raise TypeError(f"layer= chooses a layer of an AnnData, but got {type(x).__name__}")
    x, modes = as_array(layer_of(x, layer))
    options = Options(
        loss=loss,
        solver=solver,
        rotation=_modes_to_rotate(rotation, modes),
        prior=prior,
        momentum=momentum,
        allow_negative=allow_negative,
        max_iter=max_iter,
        tol=tol,
        stop=stop,
        max_seconds=max_seconds,
        restarts=restarts,
        seed=seed,
        progress=progress,
        callback=callback,
    )
    by_mode = init, constraints, penalties, l1, l2, scaling, structure
    init, constraints, penalties, l1, l2, scaling, structure = (numbered(a, modes) for a in by_mode)
    frozen = numbered_keys(frozen, modes)
    structure, components, atoms = matched_structure(structure, modes)
    shaped = build_model(model, tuple(x.shape), rank, theta, core_rank, structure, precision(x))
    asked = asked_terms(shaped, constraints, penalties, l1, l2)
    objective = build_objective(shaped, asked, frozen, scaling)
    if isinstance(init, Fit):
        check_frozen_labels(init.modes, modes, objective.frozen)
        init, components = init.blocks_for(modes), init.component_names | components
    init, components = matched_start(init, shaped, modes, components, atoms)
    if isinstance(init, str):
        init = choice(init, "init", NAMED)
    elif not callable(init):
        init = given_blocks(init, shaped)
    for key in objective.frozen:
        if not (isinstance(init, dict) and key in init) and key not in shaped.redundant:
            raise ValueError(f"block {key!r} is frozen, so init must give it")

    rescale = bool(objective.scalable) and options.loss_function.degree is not None
    data = as_data(x, modes, mask, absent, rescale)
    fit = Job(data, shaped, objective, init, options, began, bool(components)).run()
    fit = fit._named(components, atoms, layer)
    warn_about(fit, options.method)
    return fit


def _modes_to_rotate(rotation: Any, modes: tuple[Mode, ...]) -> str | list[int] | None:
    if rotation is None or (isinstance(rotation, str) and rotation == "auto"):
        return rotation
    listed = numbered_keys(rotation if isinstance(rotation, list | tuple) else [rotation], modes)
    return [as_mode(mode, len(modes), "a mode of rotation") for mode in listed]
