"""From the user's constraints, penalties, frozen blocks and scaling to the terms of each block."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..algebra.arrays import Key, other_axes
from ..checks.arguments import as_mode, number
from ..models import Model
from ..models.scaling import Scaling
from ..problem import Terms
from ..regularizers.constraints import BUILT_IN, NONNEGATIVE, Constraint, Simplex, UnitNorm, is_cone


@dataclass(frozen=True)
class Objective:
    """What is asked of each block.

    Attributes:
        asked: The user's terms, for the blocks that have any.
        free: The terms of every block to be learned, in the order of a sweep.
        frozen: The blocks kept as given.
        scaling: The convention for the scale, if any.
    """

    asked: dict[Key, Terms]
    free: dict[Key, Terms]
    frozen: tuple[Key, ...] = ()
    scaling: Scaling | None = None

    @property
    def scalable(self) -> list[Key]:
        """The free blocks that may take any scale."""
        return [key for key, terms in self.free.items() if is_cone(terms.constraint)]


def as_key(key: Any, model: Model, name: str) -> Key:
    """Return ``key`` as the name of one of the model's blocks."""
    key = key if isinstance(key, str) else as_mode(key, len(model.shape), f"a key of {name}")
    if key not in model.shapes:
        known = ", ".join(map(repr, model.shapes))
        raise ValueError(f"{name} names the block {key!r}, but this model's blocks are {known}")
    return key


def build_objective(
    model: Model, constraints: Any, l1: Any, l2: Any, frozen: Any, scaling: Scaling | None
) -> Objective:
    """Check those arguments of `decompose` against the model, and fix the scales that need it."""
    asked: dict[Key, Terms] = {}
    for name, field, values in (("constraints", "constraint", constraints), *_both(l1, l2)):
        for key, value in _by_block(values, model, name).items():
            what = f"{name}[{key!r}]"
            shape = model.shapes[key]
            checked = _checked(value, shape, what) if field == "constraint" else number(value, what)
            asked[key] = replace(asked.get(key, Terms()), **{field: checked})  # type: ignore[arg-type]
    asked = {key: terms for key, terms in asked.items() if terms != Terms()}

    listed = frozen if isinstance(frozen, Iterable) and not isinstance(frozen, str) else [frozen]
    frozen = tuple(as_key(key, model, "frozen") for key in listed if key is not None)
    if both := [key for key in frozen if key in asked]:
        raise ValueError(f"block {both[0]!r} is frozen, so it can have no constraint or penalty")

    free = {key: asked.get(key, Terms()) for key in model.shapes if key not in frozen}
    penalised = [key for key, terms in free.items() if terms.l1 or terms.l2]
    if scaling is not None:
        scaling = _checked_scaling(scaling, model, bool(penalised))
        if scaling.when == "projection":
            _fix_scales(
                model, free, [scaling.carrier], Simplex if scaling.norm == "l1" else UnitNorm
            )
    if shrinking := [
        k for k in penalised if not isinstance(free[k].constraint, Simplex | UnitNorm)
    ]:
        _fix_scales(model, free, shrinking, UnitNorm, spare=penalised)
    if model.has_weights and "core" not in asked and not _needs_weights(free):
        free.pop("core", None)
    if not free:
        raise ValueError("every block is frozen, so there is nothing to fit")
    return Objective(asked, free, frozen, scaling)


def _both(l1: Any, l2: Any) -> tuple[tuple[str, str, Any], ...]:
    return ("l1", "l1", l1), ("l2", "l2", l2)


def _by_block(values: Any, model: Model, name: str) -> dict[Key, Any]:
    """Return a mapping with checked keys; one value stands for every block but CP's weights."""
    if values is None:
        return {}
    if isinstance(values, Mapping):
        return {as_key(key, model, name): value for key, value in values.items()}
    return {key: values for key in model.shapes if not (key == "core" and model.has_weights)}


def _checked(constraint: Any, shape: tuple[int, ...], what: str) -> Constraint:
    """Return ``constraint``, having tried it on a block of this shape."""
    if not isinstance(constraint, Constraint):
        raise TypeError(
            f"{what} must be an instance of {', '.join(BUILT_IN)} or your own subclass of "
            f"ntdlab.Constraint; got {constraint!r}"
        )
    if is_cone(constraint):
        return NONNEGATIVE
    try:
        point = constraint.project(np.random.default_rng(0).normal(size=shape))
    except np.exceptions.AxisError as error:
        raise ValueError(f"{what} does not suit a block of shape {shape}: {error}") from None
    if np.shape(point) != shape or not (point >= 0).all():
        raise ValueError(f"the projection of {what} must return a nonnegative array of its shape")
    return constraint


def _checked_scaling(scaling: Any, model: Model, penalised: bool) -> Scaling:
    if not isinstance(scaling, Scaling):
        raise TypeError(f"scaling must be a ntdlab.Scaling, got {scaling!r}")
    if penalised and scaling.when != "projection":
        raise ValueError("rescaling would change the penalties; use Scaling(when='projection')")
    if scaling.carrier == "core" and "core" not in model.shapes:
        return replace(scaling, carrier=list(model.shapes)[-1])
    return replace(scaling, carrier=as_key(scaling.carrier, model, "the scaling's carrier"))


def _fix_scales(
    model: Model,
    free: dict[Key, Terms],
    carriers: list[Key],
    kind: type[Simplex] | type[UnitNorm],
    spare: Iterable[Key] = (),
) -> None:
    """Give unit norms to the other unconstrained blocks, so that scale cannot hide in them."""
    bonds = [dict(bond) for bond in model.bonds(dict.fromkeys(model.shapes))]
    for key, terms in free.items():
        weights = key == "core" and model.has_weights
        if key in carriers or key in spare or weights or not is_cone(terms.constraint):
            continue
        own = [bond for bond in bonds if key in bond]
        shared = [bond for bond in own if bond.keys() & set(carriers)] or own
        axes = other_axes(len(model.shapes[key]), shared[0][key]) if shared else None
        free[key] = replace(terms, constraint=kind(axes[0] if axes and len(axes) == 1 else axes))


def _needs_weights(free: dict[Key, Terms]) -> bool:
    """Whether no free factor of a CP model can carry the components' sizes."""
    return all(
        isinstance(terms.constraint, Simplex | UnitNorm) and terms.constraint.axis not in (1, -1)
        for key, terms in free.items()
        if key != "core"
    )
