"""Losses, regularisers and models as plain data, for a file that holds no code.

A built-in one is saved by its class and fields. A user's own is saved by name, and comes back as a
placeholder that says so when it is asked to compute.
"""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NoReturn

from .. import losses, regularizers
from ..algebra.arrays import Array, Blocks, Key
from ..losses import Loss
from ..models import PRESETS, Model, ModelFamily
from ..models.parts import Identity, Part
from ..regularizers import Constraint, Nonnegative, Penalty, Terms

Description = list[Any]
_BUILT_IN: dict[str, Any] = losses.BUILT_IN | regularizers.CONSTRAINTS | regularizers.PENALTIES
_NETWORKS = {family.network.__name__: family.network for family in PRESETS.values()}


class NeedsCodeError(ValueError):
    """A saved fit was asked for something that only the user's own code can compute."""


@dataclass(frozen=True, repr=False)
class Unstored:
    """Stands for a user's own object."""

    name: str

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NeedsCodeError(
            f"this fit was saved with your own {self.name}, which a file cannot hold; restore it "
            "by decompose(x, ..., init=fit, max_iter=0) with that object among the arguments"
        )

    def __repr__(self) -> str:
        return self.name


class _UnstoredLoss(Unstored, Loss):
    value = derivative = Unstored._refuse


class _UnstoredConstraint(Unstored, Constraint):
    project = Unstored._refuse


class _UnstoredPenalty(Unstored, Penalty):
    value = prox = Unstored._refuse


class _AssembledPart(Unstored, Part):
    """A user's own part, as the array that it gave."""

    array: Array
    pull_back = gram = Unstored._refuse

    def assemble(self, blocks: Blocks) -> Array:
        return self.array


def describe(thing: Any) -> Description:
    """Return a loss or a regulariser as its kind and its fields."""
    kind = type(thing)
    if _BUILT_IN.get(kind.__name__) is not kind:
        return ["Unstored", {"name": repr(thing)}]
    own = fields(thing) if is_dataclass(thing) and kind is not Nonnegative else ()
    return [kind.__name__, {field.name: getattr(thing, field.name) for field in own}]


def _restore(description: Description, placeholder: type[Unstored]) -> Any:
    name, values = description
    kind: Any = placeholder if name == "Unstored" else _BUILT_IN[name]
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in values.items()})


def restore_loss(description: Description) -> Loss:
    """Undo `describe`."""
    return _restore(description, _UnstoredLoss)


def describe_terms(terms: dict[Key, Terms]) -> Description:
    """Return each block's key, constraint and penalties."""
    return [[k, describe(t.constraint), [*map(describe, t.penalties)]] for k, t in terms.items()]


def restore_terms(description: Description) -> dict[Key, Terms]:
    """Undo `describe_terms`."""
    return {
        key: Terms(
            _restore(constraint, _UnstoredConstraint),
            tuple(_restore(penalty, _UnstoredPenalty) for penalty in penalties),
        )
        for key, constraint, penalties in description
    }


def describe_family(model: Model, blocks: Blocks) -> tuple[Description | None, dict[str, Array]]:
    """Return the network and the parts of a model that no name stands for, with their arrays."""
    if PRESETS.get(model.name) == model.family:
        return None, {}
    parts, arrays = [], {}
    for name, part in model.bare.items():
        is_own = type(part) is not Identity and name not in model.structure
        shapes = list(part.shapes.items()) if name not in model.structure else [(name, part.shape)]
        parts.append([name, shapes, is_own])
        if is_own:
            arrays[f"part_{name}"] = part.assemble(blocks)
    return [type(model.network).__name__, parts], arrays


def restore_family(name: str, description: Description | None, arrays: Any) -> ModelFamily:
    """Undo `describe_family`, well enough to give the factors, the core and the tensor."""
    if description is None and name in PRESETS:
        return PRESETS[name]
    if description is None or description[0] not in _NETWORKS:
        raise NeedsCodeError(f"this fit has your own model, {name!r}; pass it as load(path, model)")
    parts: dict[Key, Part] = {}
    for key, shapes, is_own in description[1]:
        if is_own:
            parts[key] = part = _AssembledPart(f"model {name!r}")
            part.array = arrays[f"part_{key}"]
            part.shape, part.shapes = part.array.shape, {k: tuple(s) for k, s in shapes}
        else:
            parts[key] = Identity(shapes[0][0], tuple(shapes[0][1]))
    return ModelFamily(_NETWORKS[description[0]], lambda rank, _: rank, lambda *_: parts, name=name)
