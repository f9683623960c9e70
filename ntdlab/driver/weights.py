"""CP's weights, which add no freedom: folded into a factor on entry, and taken out on exit."""

from dataclasses import dataclass, field

import numpy as np

from ..algebra.arrays import Blocks, Key
from ..models import Model, recast
from ..models.scaling import scaled_along
from .objective import Objective


@dataclass(frozen=True)
class Folding:
    """The model that the solver sees. Weights that it keeps are an ordinary block, free or fixed.

    Attributes:
        given: The user's start, for that model.
        folded: The weights that the result gets back.
        holder: The block and axis that hold them meanwhile.
    """

    model: Model
    given: Blocks
    folded: Blocks = field(default_factory=dict)
    holder: tuple[Key, int] | None = None

    @classmethod
    def choose(cls, model: Model, objective: Objective, given: Blocks) -> "Folding":
        """Fold the weights, unless they are learned, frozen, rescaled, or have nowhere to go."""
        if not model.redundant:
            return cls(model, given)
        (key,), rest = model.redundant, dict(given)
        ones = np.ones(model.shapes[key], model.dtype)
        weights, holder = rest.pop(key, ones), _holder(model, objective)
        rescaled = objective.scaling is not None and objective.scaling.when == "sweep"
        stuck = (weights != 1).any() and (key in objective.frozen or holder is None)
        if key in objective.free or rescaled or stuck:
            return cls(model, given)
        unweighted = recast(model, weighted=False)
        if holder is None or holder[0] not in rest or (weights == 1).all():
            return cls(unweighted, rest, {key: ones})
        rest[holder[0]] = scaled_along(rest[holder[0]].astype(float), weights, holder[1])
        if objective.free[holder[0]].penalties:  # which must see the whole scale, in the result too
            return cls(unweighted, rest, {key: ones})
        restored = np.where(weights > 0, weights, 1).astype(model.dtype)
        return cls(unweighted, rest, {key: restored}, holder)

    def unfold(self, blocks: Blocks) -> Blocks:
        """Return the blocks of the user's model."""
        blocks = {**blocks, **{key: weights.copy() for key, weights in self.folded.items()}}
        if self.holder:
            (key, axis), (weights,) = self.holder, self.folded.values()
            blocks[key] = scaled_along(blocks[key], 1 / weights.astype(float), axis)
        return blocks


def _holder(model: Model, objective: Objective) -> tuple[Key, int] | None:
    """Return a free factor whose columns may take any scale; under smoothing, only the last."""
    for mode in list(reversed(model.bare))[: 1 if model.theta else None]:
        end = model.bare[mode].end(1)
        if end and end[0] in objective.free:
            traits = objective.free[end[0]].traits(model.shapes[end[0]])
            if end[1] in traits.scalable_axes:
                return end
    return None
