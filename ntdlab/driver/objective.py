"""From the user's constraints, penalties, frozen blocks and scaling to the terms of each block."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, Key, other_axes
from ..checks.arguments import number
from ..models import Model
from ..models.network import Bond
from ..models.scaling import Scaling
from ..regularizers import (
    CONSTRAINTS,
    L1,
    L2,
    Constraint,
    Normalized,
    Penalty,
    Simplex,
    Terms,
    UnitNorm,
)

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Objective:
    """What is asked of each block.

    Attributes:
        asked: The user's terms, for the blocks that have any.
        added: The norms that fix the scale of other blocks.
        free: The terms of every block to be learned, in the order of a sweep.
        scalable: The free blocks that may take any scale.
        frozen: The blocks kept as given.
        scaling: The convention for the scale, if any.
    """

    asked: dict[Key, Terms]
    added: dict[Key, Terms]
    free: dict[Key, Terms]
    scalable: list[Key]
    frozen: tuple[Key, ...]
    scaling: Scaling | None

    def rescaled(self, model: Model, moment: str, blocks: Blocks) -> Blocks:
        """Return ``blocks`` in the `scaling`, if that applies at this ``"sweep"`` or ``"end"``."""
        if self.scaling is None or self.scaling.when not in (moment, "sweep"):
            return blocks
        return self.scaling.rescale(model, blocks, [*self.asked, *self.frozen])

    def settings(self) -> dict[str, Any]:
        """Return what a fit's settings keep of this."""
        scale = {"scale": [self.scaling.norm, self.scaling.carrier]} if self.scaling else {}
        return {"frozen": list(self.frozen), **scale}


def asked_terms(
    model: Model, constraints: Any, penalties: Any, l1: Any, l2: Any
) -> dict[Key, Terms]:
    """Check those arguments of `decompose` against the model, and gather them by block."""
    asked = dict.fromkeys(model.shapes, Terms())
    for key, constraint in _by_block(constraints, model, "constraints").items():
        _check_constraint(constraint, model.shapes[key], f"constraints[{key!r}]")
        asked[key] = Terms(constraint)
    for name, kind, strengths in (("l1", L1, l1), ("l2", L2, l2)):
        for key, strength in _by_block(strengths, model, name).items():
            if number(strength, f"{name}[{key!r}]"):
                asked[key] = replace(asked[key], penalties=(*asked[key].penalties, kind(strength)))
    for key, own in _by_block(penalties, model, "penalties").items():
        for penalty in own if isinstance(own, list | tuple) else [own]:
            _check_penalty(penalty, model.shapes[key], f"penalties[{key!r}]")
            asked[key] = replace(asked[key], penalties=(*asked[key].penalties, penalty))
    return {key: terms for key, terms in asked.items() if not terms.is_default}


def build_objective(
    model: Model, asked: dict[Key, Terms], frozen: Any, scaling: Scaling | None
) -> Objective:
    """Decide which blocks are learned, and fix the scales that need it."""
    listed = frozen if isinstance(frozen, Iterable) and not isinstance(frozen, str) else [frozen]
    frozen = tuple(model.as_key(key, "frozen") for key in listed if key is not None)
    if both := [key for key in frozen if key in asked]:
        raise ValueError(f"block {both[0]!r} is frozen, so it can have no constraint or penalty")

    idle = [key for key in model.redundant if key not in asked]
    free = {key: asked.get(key, Terms()) for key in model.shapes if key not in (*frozen, *idle)}
    penalised = [key for key, terms in free.items() if terms.penalties]
    added: dict[Key, Terms] = {}
    if scaling is not None:
        scaling = _checked_scaling(scaling, model, bool(penalised))
        if scaling.when == "projection":
            others = {k: t for k, t in free.items() if k != scaling.carrier and t.clips_at_zero}
            added = _unit_norms(model, others, [scaling.carrier], model.bonds, scaling.norm)
    if shrinking := [k for k in penalised if not free[k].traits(model.shapes[k]).fixes_scale]:
        others = {k: t for k, t in free.items() if k not in (*penalised, *added)}
        added |= _unit_norms(model, others, shrinking, model.scalable_bonds, "l2")
    free |= {key: replace(free[key], constraint=t.constraint) for key, t in added.items()}
    if all(terms.traits(model.shapes[key]).fixes_scale for key, terms in free.items()):
        # Nothing else could carry the components' sizes.
        free |= {key: Terms() for key in idle if key not in frozen}
    if not free:
        raise ValueError("every block is frozen, so there is nothing to fit")
    scalable = [key for key, terms in free.items() if terms.traits(model.shapes[key]).is_cone]
    return Objective(asked, added, free, scalable, frozen, scaling)


def _by_block(values: Any, model: Model, name: str) -> dict[Key, Any]:
    """Return a mapping with checked keys; one value stands for all but the redundant blocks."""
    if values is None:
        return {}
    if isinstance(values, Mapping):
        return {model.as_key(key, name): value for key, value in values.items()}
    return {key: values for key in model.shapes if key not in model.redundant}


def _check_constraint(constraint: Any, shape: Shape, what: str) -> None:
    if not isinstance(constraint, Constraint):
        raise TypeError(
            f"{what} must be an instance of {', '.join(CONSTRAINTS)} or your own subclass of "
            f"ntdlab.Constraint; got {constraint!r}"
        )
    try:
        point = constraint.project(np.random.default_rng(0).normal(size=shape))
    except np.exceptions.AxisError as error:
        raise ValueError(f"{what} does not suit a block of shape {shape}: {error}") from None
    if np.shape(point) != shape or not (point >= 0).all():
        raise ValueError(f"the projection of {what} must return a nonnegative array of its shape")


def _check_penalty(penalty: Any, shape: Shape, what: str) -> None:
    if not isinstance(penalty, Penalty):
        raise TypeError(
            f"{what} must be an instance of a subclass of ntdlab.Penalty; got {penalty!r}"
        )
    block = np.random.default_rng(0).random(shape)
    if np.shape(penalty.prox(block.copy(), 1.0)) != shape or np.ndim(penalty.value(block)):
        raise ValueError(f"{what} must have one number as its value, and a block as its prox")


def _checked_scaling(scaling: Any, model: Model, penalised: bool) -> Scaling:
    if not isinstance(scaling, Scaling):
        raise TypeError(f"scaling must be a ntdlab.Scaling, got {scaling!r}")
    if penalised and scaling.when != "projection":
        raise ValueError("rescaling would change the penalties; use Scaling(when='projection')")
    if scaling.carrier == "core" and "core" not in model.shapes:
        return replace(scaling, carrier=list(model.shapes)[-1])
    return replace(scaling, carrier=model.as_key(scaling.carrier, "the scaling's carrier"))


def _unit_norms(
    model: Model, others: dict[Key, Terms], carriers: list[Key], bonds: list[Bond], norm: str
) -> dict[Key, Terms]:
    """Return unit norms for those ``others`` that could take any scale from the ``carriers``.

    A norm is set for each component along a bond, and otherwise for the whole block, so that it
    takes away only a freedom that the tensor does not see.
    """
    added = {}
    for key, terms in others.items():
        shape = model.shapes[key]
        if not (traits := terms.traits(shape)).is_cone:
            continue
        own = [ends for ends in map(dict, bonds) if ends.get(key) in traits.scalable_axes]
        shared = [ends for ends in own if ends.keys() & set(carriers)] or own
        axes = other_axes(len(shape), shared[0][key]) if shared else None
        axis = axes[0] if axes and len(axes) == 1 else axes
        unit = Simplex(axis) if norm == "l1" else UnitNorm(axis)
        added[key] = Terms(unit if terms.clips_at_zero else Normalized(terms.constraint, axis))
    return added
