"""Whether the data determines the components."""

from typing import TYPE_CHECKING

from ...fit import Fit
from ...result.decomposition import DETERMINED

if TYPE_CHECKING:
    import pandas as pd


def ambiguity(fit: Fit) -> "pd.DataFrame":
    """Return how far each component can turn, in degrees, while the loss stays equal.

    There is a row per block and component, in the order of `Fit.factor_table`; a block is named by
    its mode, or is the core. A component is ``determined`` if it can turn by under 5 degrees. The
    angles are lower bounds, and count nonnegativity as the only constraint. CP of three or more
    modes, and blocks beside a frozen or penalised one, cannot be mixed, and so get zero.
    """
    import pandas as pd

    if not isinstance(fit, Fit):
        raise TypeError(f"the argument must be a Fit, got {type(fit).__name__}")
    model, angles, rows = fit.model, fit.as_tabled().turning_angles, []
    for bond in model.bonds:
        for key, axis in (end for end in bond if end[0] not in model.redundant):
            name = fit.modes[key].name if isinstance(key, int) else key
            if sum(key in dict(other) for other in model.bonds) > 1:
                name += f", axis {axis}"
            own = angles.get((key, axis), [0.0] * model.shapes[key][axis])
            rows += [(name, n, float(angle), angle < DETERMINED) for n, angle in enumerate(own)]
    return pd.DataFrame(rows, columns=["block", "component", "degrees", "determined"])
