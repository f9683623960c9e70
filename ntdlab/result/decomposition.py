"""A fit's data, and what follows from it without solving, saving or drawing."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, along, as_host_array, is_foreign
from ..checks.memory import require_memory
from ..checks.modes import block_key, mode_number
from ..losses import Loss
from ..models import Dictionary, Model
from ..models.ambiguity import turning_angles
from ..models.freedom import EQUAL, freedoms
from ..models.scaling import Scaling, sort_components
from ..regularizers import Terms
from ..solvers.prior import Prior
from ..storage.labels import Mode, aligned, is_from, layer_of, unlabel
from ..storage.matching import with_labels_of
from ..storage.observations import as_mask
from ..storage.sparse_input import is_sparse
from .record import SOLVE, Plan, Row
from .tables import labelled

if TYPE_CHECKING:
    import pandas as pd

EMPTY_SLICES = "Slices with no observed cell are not modelled"
DETERMINED = 5.0
"""A component that can turn by fewer degrees keeps a cosine of 0.996, and so reads the same."""


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """A fitted model with the record of its run; a `Fit` is one.

    Attributes:
        model: The model's name, shape, rank and theta.
        learned: Every block by its key; `core` and `factors` are made from these.
        status: Why the run ended: converged, stalled, max_iter, max_seconds or interrupted.
        rows: The rows of `history`.
        nash_distance: How far one block could still move, relative to its size; 0 at a Nash point.
        modes: The name and the labels of each mode.
        n_missing: How many cells of the data were missing.
        empty_slices: By mode, the slices with no observed cell. The model knows nothing of them.
        terms: The constraint and penalties of each block that had any.
        settings: The other arguments of the call, with defaults filled in.
        restart_losses: The loss that each start reached.
        loss_function: The `Loss` that was minimised.
        plan: The stages that ran, with their iterations and seconds.
        added: By block, the constraints that ntdlab added to those in `terms`.
        prior: The `Prior` that was learned for the missing cells, if any. `loss` leaves it out.
        starts: With several restarts, the fit that each one reached. They are not saved.
        component_names: By mode, the names that a labelled start gave its components.
        atom_names: By mode, the names of a labelled `Dictionary`'s columns.
    """

    model: Model
    learned: Blocks
    status: str
    rows: tuple[Row, ...]
    nash_distance: float
    modes: tuple[Mode, ...]
    n_missing: int
    empty_slices: dict[int, np.ndarray]
    terms: dict[Key, Terms]
    settings: dict[str, Any]
    restart_losses: tuple[float, ...]
    loss_function: Loss
    plan: Plan = field(default_factory=Plan)
    added: dict[Key, Terms] = field(default_factory=dict)
    prior: Prior | None = None
    starts: tuple[Any, ...] = ()
    component_names: dict[int, Any] = field(default_factory=dict)
    atom_names: dict[int, Any] = field(default_factory=dict)

    @property
    def core(self) -> Array:
        """CP's weights, Tucker's core, or None for a tensor train; before any smoothing."""
        bare = self.model.bare
        return bare["core"].assemble(self.learned) if "core" in bare else self.learned.get("core")

    @property
    def factors(self) -> list[Array]:
        """A (size, rank) matrix per mode, None for a mode left whole, or the TT cores."""
        bare = self.model.bare
        return [
            bare[n].assemble(self.learned) if n in bare else None for n in range(len(self.modes))
        ]

    @property
    def relative_error(self) -> float:
        """``||x - model|| / ||x||`` over the observed cells, computed directly."""
        return self.rows[-1].relative_error

    @property
    def loss(self) -> float:
        """The divergence plus any penalties; least squares is ``||x - model||^2 / 2``."""
        return self.rows[-1].loss

    @property
    def n_iter(self) -> int:
        """How many iterations the solver made from the best start, outside the other stages."""
        best = int(np.argmin(self.restart_losses))
        return sum(row.phase == SOLVE and row.restart == best for row in self.rows)

    @cached_property
    def history(self) -> "pd.DataFrame":
        """A row per iteration of every stage and start, with the best and the current loss."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=Row._fields)

    def blocks(self) -> Blocks:
        """Return the learned arrays by key: the mode numbers, then ``"core"``."""
        return dict(self.learned)

    def blocks_for(self, modes: tuple[Mode, ...]) -> Blocks:
        """Return `blocks` with rows in the order of ``modes``, where those have the same labels."""
        blocks = self.blocks()
        for n, (own, new) in enumerate(zip(self.modes, modes, strict=False)):
            if (order := own.positions_of(new)) is not None and (end := self.model.slice_axis(n)):
                key, axis = end
                blocks[key] = blocks[key].take(order, axis)
        return blocks

    def _named(self, components: dict[int, Any], atoms: dict[int, Any], layer: str | None) -> Self:
        """Return this fit and its `starts` with these names, as fitted to an AnnData's layer."""
        starts = tuple(start._named(components, atoms, layer) for start in self.starts)
        settings = self.settings | ({"layer": layer} if layer else {})
        return replace(
            self, component_names=components, atom_names=atoms, settings=settings, starts=starts
        )

    def reconstruct(self) -> Array:
        """Return the model's tensor, with smoothing applied."""
        size = prod(self.model.shape) * self.model.dtype.itemsize
        require_memory(size, "The whole reconstruction", "predict() gives chosen cells.")
        return self.model.reconstruct(self.learned)

    def predict(self, cells: Any) -> Array:
        """Return the model at an (order, n) integer array of cells; NaN in an empty slice."""
        cells, shape = as_host_array(cells), self.model.shape
        if cells.ndim != 2 or len(cells) != len(shape) or cells.dtype.kind not in "iu":
            raise ValueError(
                f"cells must be integers of shape ({len(shape)}, n), got {cells.shape}"
            )
        if ((cells < 0) | (cells >= np.array(shape)[:, None])).any():
            raise ValueError(f"some cells lie outside the shape {shape}")
        values = self.model.network.at(self.model.assemble(self.learned), cells)
        for mode, indices in self.empty_slices.items():
            values[np.isin(cells[mode], indices)] = np.nan
        return values.astype(self.model.dtype)

    def impute(self, x: Any, mask: Any = None) -> Any:
        """Return a copy of dense ``x`` with the model in its missing cells, bar empty slices."""
        x = layer_of(x, self.settings.get("layer"))
        if is_sparse(unlabel(x)[0]):
            raise TypeError(
                "impute needs dense data, with NaN or a mask for the gaps; for sparse data, "
                "predict() gives any cells"
            )
        x, mask = aligned(x, self.modes, "the data"), with_labels_of(mask, x)
        values = as_host_array(array) if is_foreign(array := unlabel(x)[0]) else array
        values = np.ma.filled(np.ma.asarray(values, self.model.dtype), np.nan)
        if values.shape != self.model.shape:
            raise ValueError(f"x has shape {values.shape}, but the fit has {self.model.shape}")
        model, observed = self.reconstruct(), ~np.isnan(values)
        for mode, indices in self.empty_slices.items():
            model[along(mode, indices)] = np.nan
        if mask is not None:
            observed &= as_host_array(as_mask(mask, values, self.modes)).astype(bool)
        filled = np.where(observed, values, model)
        if is_from(x, "pandas", "DataFrame"):
            return type(x)(filled, x.index, x.columns)
        return x.copy(data=filled) if is_from(x, "xarray", "DataArray") else filled

    def normalized(self, norm: str = "l2", carrier: Key = "core") -> Self:
        """Return the same model with components in order of size and their scale in ``carrier``.

        The other blocks' columns get unit ``norm``, ``"l2"`` or ``"l1"``. A block with a constraint
        or a penalty keeps its scale, and smoothing allows unit norms only on average. Named
        components keep their order.
        """
        carrier = block_key(carrier, self.modes)
        carrier = carrier if carrier == "core" else self.model.as_key(carrier, "carrier")
        blocks = Scaling(norm, carrier).rescale(self.model, self.learned, pinned=self.terms)
        settings = self.settings | {"scale": [norm, carrier]}
        order = partial(sort_components, self.model, kept=self.component_names, like=blocks)
        prior = self.prior and self.prior.following(self.learned, blocks).reordered(order)
        return replace(self, learned=order(blocks), prior=prior, settings=settings)

    def as_tabled(self) -> Self:
        """Return the model as its tables show it: `normalized`, in the scale last asked for."""
        return self.normalized(*self.settings.get("scale", ()))

    def factor_table(self, mode: int | str) -> "pd.DataFrame":
        """Return a factor `as_tabled`, labelled, by mode number or name; NaN for empty slices."""
        mode = self.mode_number(mode)
        if (factor := self.as_tabled().factors[mode]) is None:
            raise ValueError(f"mode {mode} was left whole, so it has no factor; see the core")
        unseen = None if mode in self.model.structure else self.empty_slices.get(mode)
        rows = self.model.network.rows(factor)
        return labelled(rows, self.modes[mode], unseen, self.component_names.get(mode))

    def atom_table(self, mode: int | str) -> "pd.DataFrame":
        """Return the amount of each atom of a mode's `Dictionary` in each `factor_table` column."""
        if not isinstance(self.model.structure.get(mode := self.mode_number(mode)), Dictionary):
            raise ValueError(f"mode {mode} has no Dictionary, so it has no atoms")
        atoms, rows = Mode("atom", self.atom_names.get(mode)), self.as_tabled().learned[mode]
        return labelled(rows, atoms, names=self.component_names.get(mode))

    def mode_number(self, mode: int | str) -> int:
        """Return the number of the mode with this name or number."""
        return mode_number(mode, self.modes)

    @cached_property
    def turning_angles(self) -> dict[tuple[Key, int], Array]:
        """By block and axis, how many degrees each component can turn; see `ambiguity`."""
        pinned = [*self.settings.get("frozen", ())]
        pinned += [key for key, terms in self.terms.items() if terms.penalties]
        share = EQUAL * max(self.relative_error, 1e-6) ** 2
        angles: dict[tuple[Key, int], Array] = {}
        for bond in freedoms(self.model, pinned):
            angles.update(zip(bond.ends, turning_angles(bond, self.learned, share), strict=True))
        return angles

    def describe_ambiguity(self) -> str:
        """Return a sentence if some components are not determined by the loss, or else nothing."""
        worst = {}
        for (key, _), angles in self.turning_angles.items():
            if isinstance(key, int) and angles.max() >= DETERMINED:
                worst[self.modes[key].name] = angles.max()
        if not worst:
            return ""
        notes = [stage.note for stage in self.plan if stage.name == "rotation"]
        chosen = any(note.startswith(("made sparsest", "no sparser")) for note in notes)
        return (
            f"The components along {', '.join(worst)} are not determined: some can turn by "
            f"{max(worst.values()):.0f} degrees at equal loss."
            + " These are the sparsest."
            * chosen
        )

    def describe_empty_slices(self) -> str:
        """Return a sentence that names the slices with no observed cell."""
        found = []
        for mode, indices in self.empty_slices.items():
            name, labels = self.modes[mode]
            shown = (indices if labels is None else labels[indices])[:5].tolist()
            shown += ["..."] * (len(indices) > len(shown))
            found.append(f"{len(indices):,} along {name} ({', '.join(map(str, shown))})")
        return f"{EMPTY_SLICES}: {'; '.join(found)}."

    def __repr__(self) -> str:
        model, settings = self.model, self.settings
        sizes = " x ".join(
            f"{size:,}" + f" {mode.name}" * (mode.labels is not None)
            for size, mode in zip(model.shape, self.modes, strict=True)
        )
        rank = model.rank[0] if model.is_cp else model.rank
        lines = [
            f"{model.name} of {sizes}, rank {rank}"
            + f", theta {model.theta:g}" * bool(model.theta),
            f"relative error {self.relative_error:.4g}, {settings['loss']} loss {self.loss:.6g}, "
            f"{model.n_parameters:,} parameters",
            f"{self.status} after {self.n_iter:,} iterations of solver {settings['solver']} "
            f"in {self.rows[-1].seconds:.3g} s"
            + f", best of {len(self.restart_losses)} starts"
            * (len(self.restart_losses) > 1),
        ]
        if self.n_missing:
            lines.append(
                f"{self.n_missing:,} cells missing ({self.n_missing / prod(model.shape):.1%})"
            )
        lines += [f"block {key!r}: {terms}" for key, terms in self.terms.items()]
        lines += [
            f"block {key!r}: {terms}, added so that scale cannot hide there"
            for key, terms in self.added.items()
        ]
        if self.prior:
            lines.append(f"with {self.prior}")
        if settings.get("ridge"):  # in fits saved in format 1
            lines.append("A light ridge was added, since the missing cells ran away without one.")
        if doubt := self.describe_ambiguity():
            lines.append(doubt)
        if self.empty_slices:
            lines.append(self.describe_empty_slices())
        return "\n  ".join(lines)
