"""What a run reports about its fit: scores, tables and pictures."""

from pathlib import Path

import ntdlab
from ntdlab import metrics, selection
from ntdlab.fit import Fit

from ..config.schema import Config
from ..datasets import Data

MOST_BASIS_IMAGES = 60


def scores(
    fit: Fit, config: Config, data: Data, held: selection.Holdout | None
) -> dict[str, float]:
    """Return the metrics of a fit. Sparseness is of each whole block, as the solver left it."""
    found = {
        "relative_error": fit.relative_error,
        "loss": fit.loss,
        "iterations": fit.n_iter,
        "seconds": fit.history.seconds.iloc[-1],
    }
    for key, block in fit.blocks().items():
        if block.ndim > 1:
            found[f"sparseness_{key}"] = metrics.sparseness(block)
    if held is not None:
        found["holdout_error"] = held.error(fit)
        if config.loss.name != "ls":
            found["holdout_loss"] = held.loss(fit)
    if data.clean is not None:
        peak = config.dataset.peak
        found["psnr"] = metrics.psnr(data.clean, fit.reconstruct(), peak, data.sample_mode)
    if data.factors is not None and fit.model.has_weights:
        found["congruence"] = metrics.congruence(data.factors, fit.factors)
    return {key: float(value) for key, value in found.items()}


def draw(fit: Fit, config: Config, data: Data, folder: Path) -> None:
    """Draw the factors and the convergence, and the basis images where the samples are images."""
    fit.plot().savefig(folder / "fit.png", dpi=120)
    if config.dataset.image_shape and fit.core is not None:
        plots = ntdlab.plots
        images = plots.basis_images(fit, config.dataset.image_shape, data.sample_mode)
        plots.image_grid(images[:MOST_BASIS_IMAGES]).savefig(folder / "basis.png")
